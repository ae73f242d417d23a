"""Scores a finished model on a test split, with and without the CRF, for docs/results.md.

It also times the run's step, so the machine must be idle.
"""

import argparse
import os
from pathlib import Path

os.environ.setdefault("GLOG_minloglevel", "2")

from benchmarks import results
from benchmarks.training_time import idle_minutes
from sldnet.dataset import Dataset
from sldnet.evaluate import evaluate
from sldnet.model import Model
from sldnet.models import BUNDLED
from sldnet.predict import Predictor
from sldnet.train.run_folder import RunFolder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the row")
    parser.add_argument("dataset", type=Path)
    parser.add_argument("run", type=Path, help="the folder of the run that made the model")
    parser.add_argument("--command", required=True, help="the one that started the run")
    parser.add_argument("--bundled", action="store_true", help="score the file that is shipped")
    parser.add_argument("--by-label", action="store_true", help="also the model card's table")
    args = parser.parse_args()
    run, dataset = RunFolder(args.run), Dataset.open(args.dataset)
    predictor = Predictor(Model.load(BUNDLED if args.bundled else run.model))
    training = {name: run.settings_so_far()[name] for name in ("seed", "iterations")}
    training |= {"minutes": idle_minutes(args.run), "command": args.command}
    rows = []
    for crf in (False, True):
        scores = evaluate(predictor, dataset, "test", crf).to_json()
        figures = {key: f"{scores[key]:.2f}" for key in ("accuracy", "mean_iou", "foreground_iou")}
        rows.append({"case": args.name, "crf": "yes" if crf else "no", **figures, **training})
    results.save("accuracy", rows)
    if args.by_label:
        results.save(
            "bundled_by_label",
            (
                {"case": label["label"]}
                | {key: _percent(label[key]) for key in ("iou", "precision", "recall")}
                for label in scores["by_label"]
            ),
        )
    results.render()
    print(results.table(results.RESULTS / "accuracy.csv"))


def _percent(value: float | None) -> str:
    return "" if value is None else f"{value:.1f}"


if __name__ == "__main__":
    main()
