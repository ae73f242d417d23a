"""The CSVs in docs/results/, and the tables in the docs that are made from them."""

import csv
import os
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import distributions
from pathlib import Path

import caffe

from benchmarks.harness import OURS
from sldnet.files import read_text, write_csv, write_text

DOCS = Path(__file__).parents[1] / "docs"
RESULTS = DOCS / "results"
PACKAGES = ("sldnet", "torch", "torchvision", "onnxruntime")
UNSHOWN_COLUMNS = ("command", "cpu", "cores", "versions")
# <!-- table: step --> shows times, and <!-- table: step peak_mb --> memory, up to <!-- end -->.
TABLE = re.compile(r"(<!-- table: (\w+)(?: (\w+))? -->\n).*?(<!-- end -->)", re.DOTALL)

Record = Mapping[str, str]


def save(name: str, rows: Iterable[Mapping[str, object]], folder: Path = RESULTS) -> None:
    """Writes a benchmark's CSV. Earlier rows stay if they are of cases that did not run now."""
    fresh = [{**row, **_machine()} for row in rows]
    path = folder / f"{name}.csv"
    cases: dict[object, list[Mapping[str, object]]] = {}
    for record in read(path) if path.exists() else []:
        cases.setdefault(record.get("case"), []).append(record)
    for case in dict.fromkeys(row.get("case") for row in fresh):
        cases[case] = [row for row in fresh if row.get("case") == case]
    write_csv(path, [row for case_rows in cases.values() for row in case_rows])


def render(docs: Path = DOCS, folder: Path = RESULTS) -> None:
    def fill(match: re.Match[str]) -> str:
        opening, name, column, closing = match.groups()
        path = folder / f"{name}.csv"
        return opening + table(path, column or "ms") + closing if path.exists() else match[0]

    for page in docs.glob("*.md"):
        text = read_text(page)
        if (filled := TABLE.sub(fill, text)) != text:
            write_text(page, filled)


def table(path: Path, column: str = "ms") -> str:
    """A contest has a column for each contender. Any other CSV is shown as it is."""
    records = read(path)
    if not {"case", "precision", "contender", column} <= records[0].keys():
        header = [key for key in records[0] if key not in UNSHOWN_COLUMNS]
        return _markdown(header, [[record[key] for key in header] for record in records])

    names = list(dict.fromkeys(record["contender"] for record in records))
    values = {(r["case"], r["precision"], r["contender"]): float(r[column]) for r in records}

    def cell(case: str, precision: str, name: str) -> str:
        # A peer that has no bf16 competes with its fp32.
        used = precision if (case, precision, name) in values else "fp32"
        if (value := values.get((case, used, name))) is None:
            return ""
        figure = f"{value:.1f}" if value < 100 else f"{value:.0f}"
        if name == OURS:
            return f"**{figure}**"
        note = "" if used == precision else f", in {used}"
        return f"{figure} ({value / values[case, precision, OURS]:.2f}×{note})"

    lines = dict.fromkeys((record["case"], record["precision"]) for record in records)
    body = [[*line, *(cell(*line, name) for name in names)] for line in lines]
    return _markdown(["Case", "Precision", *names], body)


def _markdown(header: Sequence[str], body: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *body]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def read(path: Path) -> list[Record]:
    return list(csv.DictReader(read_text(path).splitlines()))


def _machine() -> dict[str, object]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = model[1] if model else platform.machine()
    return {
        # A virtual machine may give several generations one name.
        "cpu": name if caffe.has_native_bf16() else f"{name}, no bf16",
        "cores": len(os.sched_getaffinity(0)),
        "versions": ", ".join(
            f"{name} {found.version}"
            for name in PACKAGES
            for found in list(distributions(name=name))[:1]
        ),
    }
