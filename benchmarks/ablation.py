"""Adds the runs of `sldnet ablate` to docs/results/, and remakes the summary of Table 2.

It times each new run's step, so the machine must be idle. Each photo's scores are kept too, so
that later runs can be compared with these after their folders are gone.
"""

import argparse
import os
from pathlib import Path

os.environ.setdefault("GLOG_minloglevel", "2")

from benchmarks import results
from benchmarks.ablation_tables import PHOTOS, RESAMPLED, paper_summary, search_summary, summary
from benchmarks.results import Record
from benchmarks.training_time import idle_minutes
from sldnet.ablation import run_folder
from sldnet.files import read_json, write_csv

RUNS = results.RESULTS / "ablation.csv"
SETTING = ("dataset", "backbone", "split", "iterations")


def is_new(row: Record, published: list[Record]) -> bool:
    """Refuses a run that cannot be averaged with the others, or that another has the name of."""
    for other in published:
        twin = (other["variant"], other["seed"]) == (row["variant"], row["seed"])
        for column in (*SETTING, *(RESAMPLED if twin else ())):
            if row[column] != other[column]:
                raise SystemExit(
                    f"{row['variant']}, seed {row['seed']}: its {column} is {row[column]}, "
                    f"but {RUNS} has {other[column]}"
                )
        if twin:
            return False
    return True


def publish(folder: Path) -> None:
    published = results.read(RUNS) if RUNS.exists() else []
    for row in results.read(folder / "ablation.csv"):
        if not is_new(row, published):
            continue
        run = run_folder(folder, int(row["seed"]), row["variant"])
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
        "paper": paper_summary(rows),
    }
    for name, lines in tables.items():
        path = results.RESULTS / f"ablation_{name}.csv"
        write_csv(path, list(lines))
        print(results.table(path))
    results.render()


if __name__ == "__main__":
    main()
