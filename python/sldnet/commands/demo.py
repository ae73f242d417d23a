"""Run the whole chain on a drawn sample: pairs, training, scores and a report.

It starts from the bundled model, and so downloads nothing.
"""

import argparse
from pathlib import Path

from sldnet.commands import positive_int
from sldnet.models import BUNDLED

PHOTOS = 120
SIZE = (210, 140)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("runs/demo"), metavar="DIR", help="default: %(default)s"
    )
    parser.add_argument(
        "--iterations", type=positive_int, default=200, metavar="N", help="default: %(default)s"
    )


def run(args: argparse.Namespace) -> None:
    from sldnet.evaluate import evaluate
    from sldnet.model import Model
    from sldnet.predict import Predictor
    from sldnet.prepare import prepare_sample
    from sldnet.report import check_replaceable_report, write_report
    from sldnet.retrieve.search import Search
    from sldnet.train.from_dataset import train_on_dataset
    from sldnet.train.recipe import Recipe

    report = args.out / "report.html"
    check_replaceable_report(report)
    print(f"Drawing dressed figures into {args.out / 'sample'}", flush=True)
    dataset = prepare_sample(args.out / "sample", PHOTOS)
    recipe = Recipe(
        backbone=Model.load().backbone,
        weights=BUNDLED,
        interaction=True,
        size=SIZE,
        batch_size=1,
        iterations=args.iterations,
        validate_every=max(1, args.iterations // 4),
    )
    folder = train_on_dataset(dataset, args.out, recipe, Search()).folder
    predictor = Predictor(Model.load(folder.model))
    scores = evaluate(predictor, dataset, "test")
    print(f"\nOn {len(scores.by_photo)} figures that it has not seen:\n\n{scores.table()}")
    write_report(report, predictor, dataset, "test", scores, run=folder)
    print(f"\nThe model:  {folder.model}\nThe report: {report.resolve().as_uri()}")
