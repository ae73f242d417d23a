"""The paper's Table 2: each idea on and off, at equal iterations, with and without the CRF."""

import csv
import itertools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from sldnet.dataset import Dataset
from sldnet.errors import SldnetError
from sldnet.evaluate import evaluate, samples_to_score
from sldnet.files import (
    locked,
    not_ours,
    read_json,
    read_lines,
    read_text,
    write_csv,
    write_json,
    write_lines,
)
from sldnet.model import Model
from sldnet.predict import Predictor
from sldnet.retrieve.pairs_lmdb import read_records
from sldnet.retrieve.search import Search
from sldnet.train.from_dataset import train_on_dataset
from sldnet.train.identity import file_digest, sample_digests
from sldnet.train.loop import Outcome
from sldnet.train.progress import say
from sldnet.train.recipe import Recipe
from sldnet.train.run_folder import RunFolder

Row = dict[str, Any]

SCORES = {"accuracy": "Accuracy", "mean_iou": "Mean IoU", "foreground_iou": "Foreground IoU"}
CSV_START = "variant,seed,"
TABLE_START = "| Variant |"


@dataclass(frozen=True)
class Variant:
    interaction: bool
    deformable: bool
    control: Literal["random", "masks"] | None = None  # Takes the nearest exemplar's place.

    def search(self, search: Search) -> Search:
        if self.control == "masks":
            return Search("masks")
        return replace(search, exemplars=self.control or search.exemplars)


VARIANTS = {
    "baseline": Variant(interaction=False, deformable=False),
    "interaction": Variant(interaction=True, deformable=False),
    "deformable": Variant(interaction=False, deformable=True),
    "both": Variant(interaction=True, deformable=True),
    "both-random": Variant(interaction=True, deformable=True, control="random"),
    "both-masks": Variant(interaction=True, deformable=True, control="masks"),
}


def ablate(
    dataset: Dataset,
    out: Path,
    recipe: Recipe,
    search: Search,
    *,
    variants: Sequence[str],
    seeds: Sequence[int],
    split: str,
) -> list[str]:
    """Trains and scores what is not yet done, writes the CSV and the table, and returns that."""
    samples_to_score(dataset, split)
    csv_path, table_path = out / "ablation.csv", out / "ablation.md"
    rows: list[Row] = []
    with locked(out):
        for path, start in ((csv_path, CSV_START), (table_path, TABLE_START)):
            if path.exists() and not read_text(path).startswith(start):
                raise not_ours(path)
        earlier = _earlier_runs(csv_path)
        asked = list(itertools.product(seeds, variants))
        for run in earlier:
            model = RunFolder(run_folder(out, *run)).model
            if run not in asked and not model.exists():
                raise SldnetError(
                    f"{model}: is gone, but {csv_path} has its row; delete that row, "
                    "or remove the run's folder and name its variant and seed"
                )
        for seed, name in dict.fromkeys([*earlier, *asked]):
            say(f"== {name}, seed {seed}")
            variant = VARIANTS[name]
            outcome = train_on_dataset(
                dataset,
                run_folder(out, seed, name),
                replace(
                    recipe,
                    interaction=variant.interaction,
                    deformable=variant.deformable,
                    seed=seed,
                ),
                variant.search(search),
            )
            outcome.folder.remove_snapshots()  # Each is several times the model's size.
            setting = {"dataset": dataset.name, "backbone": recipe.backbone, "split": split}
            measures = _measures(outcome, dataset, split)
            rows.append({"variant": name, "seed": seed} | measures | setting)
            if len(rows) >= len(earlier):  # So that a stop loses no row.
                write_csv(csv_path, rows)
                write_lines(table_path, table(rows))
    return list(table(rows))


def run_folder(out: Path, seed: int, variant: str) -> Path:
    return out / f"{variant}-seed{seed}"


def _earlier_runs(csv_path: Path) -> list[tuple[int, str]]:
    """The seed and variant of each row."""
    rows = csv.DictReader(read_lines(csv_path) if csv_path.exists() else [], restval="")
    return [
        (int(row["seed"]), row["variant"])
        for row in rows
        if row["variant"] in VARIANTS and row["seed"].isdecimal()
    ]


def table(rows: Sequence[Row]) -> Iterator[str]:
    """Markdown. Each cell is the mean over seeds, and half the range between them."""

    def cell(runs: Sequence[Row], column: str) -> str:
        values = [run[column] for run in runs if run[column] is not None]
        if not values:
            return ""
        spread = f" ± {(max(values) - min(values)) / 2:.2f}" if len(values) > 1 else ""
        return f"{statistics.fmean(values):.2f}{spread}"

    yield f"{TABLE_START} {' | '.join(SCORES.values())} | Minutes | Seeds |"
    yield "| --- |" + " ---: |" * (len(SCORES) + 2)
    for name in dict.fromkeys(row["variant"] for row in rows):
        runs = [row for row in rows if row["variant"] == name]
        for title, prefix in ((name, ""), (f"{name} + CRF", "crf_")):
            cells = [cell(runs, prefix + score) for score in SCORES]
            yield f"| {' | '.join([title, *cells, cell(runs, 'minutes')])} | {len(runs)} |"
    yield ""
    yield f"Scored on the {rows[0]['split']} split."


def _measures(outcome: Outcome, dataset: Dataset, split: str) -> Row:
    scores = _scores(outcome, dataset, split)
    alphas = [record.alpha for record in read_records(outcome.folder.pairs)]
    measures = {
        **{name: scores["plain"][name] for name in SCORES},
        **{f"crf_{name}": scores["crf"][name] for name in SCORES},
        "iterations": outcome.iterations,
        "minutes": outcome.minutes,
        # A null result means little if alpha was near 0, or if the offsets never moved.
        "median_alpha": statistics.median(alphas),
        "mean_offset": outcome.best.get("mean_offset"),
    }
    return {name: value and round(value, 3) for name, value in measures.items()}


def _scores(outcome: Outcome, dataset: Dataset, split: str) -> Any:
    """All scores, photo by photo too. They are kept in the run's folder, since the CRF is slow."""
    path = outcome.folder.path / f"ablation-{split}.json"
    inputs = sample_digests(dataset, {split: dataset.split(split)})
    inputs["model"] = file_digest(outcome.folder.model)
    if not path.exists() or read_json(path).get("inputs") != inputs:
        predictor = Predictor(Model.load(outcome.folder.model))
        plain, crf = (evaluate(predictor, dataset, split, crf).to_json() for crf in (False, True))
        write_json(path, {"plain": plain, "crf": crf, "inputs": inputs})
    return read_json(path)
