"""Adds the runs of `sldnet ablate` to docs/results/, and remakes the summary of Table 2.

It times each new run's step, so the machine must be idle. Each photo's scores are kept too, so
that later runs can be compared with these after their folders are gone.
"""

import argparse
import os
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

os.environ.setdefault("GLOG_minloglevel", "2")

import numpy as np
from numpy.typing import NDArray

from benchmarks import results
from benchmarks.results import Record
from benchmarks.training_time import idle_minutes
from sldnet.ablation import VARIANTS, run_folder
from sldnet.files import read_json, write_csv

RUNS = results.RESULTS / "ablation.csv"
PHOTOS = results.RESULTS / "ablation_photos"
# Both are means over photos, since Fashionista's all have one size. Mean IoU is not.
RESAMPLED = ("accuracy", "foreground_iou")
DRAWS = 10_000
# The variant that shows whether the search matters, and those that differ from it in that alone.
CONTROL, SEARCHES = "both-random", ("both", "both-masks")


def publish(folder: Path) -> None:
    known = {row["case"] for row in results.read(RUNS)} if RUNS.exists() else set()
    for row in results.read(folder / "ablation.csv"):
        run = run_folder(folder, int(row["seed"]), row["variant"])
        if run.name in known:
            continue
        scores = read_json(run / f"ablation-{row['split']}.json")
        photos = zip(scores["plain"]["by_photo"], scores["crf"]["by_photo"], strict=True)
        PHOTOS.mkdir(exist_ok=True)
        write_csv(
            PHOTOS / f"{run.name}.csv",
            [
                {"stem": plain["stem"]}
                | {name: f"{plain[name]:.2f}" for name in RESAMPLED}
                | {f"crf_{name}": f"{crf[name]:.2f}" for name in RESAMPLED}
                for plain, crf in photos
            ],
        )
        results.save(RUNS.stem, [{**row, "minutes": idle_minutes(run), "case": run.name}])


def interval(gains: NDArray[np.float64]) -> tuple[float, float]:
    """Where 95% of the means lie, when the photos are drawn again with replacement."""
    means = np.random.default_rng(0).choice(gains, (DRAWS, len(gains))).mean(1)
    low, high = np.percentile(means, [2.5, 97.5])
    return low, high


def summary(rows: Sequence[Record], prefix: str) -> Iterator[dict[str, object]]:
    for name in VARIANTS:
        if not (runs := _runs(rows, name)):
            continue
        line: dict[str, object] = {"variant": name, "seeds": len(runs)}
        # Times compare only on one kind of CPU: the first run's.
        minutes = [float(run["minutes"]) for run in runs if run["cpu"] == rows[0]["cpu"]]
        line["minutes"] = f"{statistics.fmean(minutes):.1f}" if minutes else ""
        for score in ("accuracy", "mean_iou", "foreground_iou"):
            values = [float(run[prefix + score]) for run in runs]
            spread = f" ± {(max(values) - min(values)) / 2:.2f}" if len(values) > 1 else ""
            line[score] = f"{statistics.fmean(values):.2f}{spread}"
        yield line | _gains(runs, _runs(rows, "baseline"), prefix)


def search_summary(rows: Sequence[Record]) -> Iterator[dict[str, object]]:
    for name in SEARCHES:
        for crf, prefix in (("no", ""), ("yes", "crf_")):
            gains = _gains(_runs(rows, name), _runs(rows, CONTROL), prefix)
            yield {"variant": name, "crf": crf, **gains}


def _runs(rows: Sequence[Record], variant: str) -> list[Record]:
    return [row for row in rows if row["variant"] == variant]


def _gains(runs: Sequence[Record], baselines: Sequence[Record], prefix: str) -> dict[str, str]:
    return {f"gain in {score}": _gain(runs, baselines, prefix + score) for score in RESAMPLED}


def _gain(runs: Sequence[Record], baselines: Sequence[Record], column: str) -> str:
    """Photo by photo, over the seeds that both have."""
    pairs = [(a, b) for a in runs for b in baselines if a["seed"] == b["seed"] and a is not b]
    if not pairs:
        return ""
    gains = np.mean([_by_photo(a, column) - _by_photo(b, column) for a, b in pairs], axis=0)
    # A cell that began with an ASCII sign would be quoted, lest it pass for a formula.
    return "{:z.2f} ({:z.2f} to {:z.2f})".format(gains.mean(), *interval(gains)).replace("-", "−")


def _by_photo(run: Record, column: str) -> NDArray[np.float64]:
    return np.array([float(row[column]) for row in results.read(PHOTOS / f"{run['case']}.csv")])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ablation", description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, metavar="DIR", help="its --out")
    for folder in parser.parse_args().folders:
        publish(folder)
    rows = results.read(RUNS)
    tables = {
        "plain": summary(rows, ""),
        "crf": summary(rows, "crf_"),
        "search": search_summary(rows),
    }
    for name, lines in tables.items():
        path = results.RESULTS / f"ablation_{name}.csv"
        write_csv(path, list(lines))
        print(results.table(path))
    results.render()


if __name__ == "__main__":
    main()
