"""Run the whole chain on a drawn sample: pairs, training, scores and a picture."""

import argparse
from pathlib import Path

from sldnet.commands import positive_int

PHOTOS = 200
SIZE = (192, 128)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("runs/demo"), metavar="DIR", help="default: %(default)s"
    )
    parser.add_argument(
        "--iterations", type=positive_int, default=200, metavar="N", help="default: %(default)s"
    )


def run(args: argparse.Namespace) -> None:
    from sldnet.evaluate import evaluate
    from sldnet.figures.canvas import drawing
    from sldnet.figures.predictions import draw_predictions
    from sldnet.model import Model
    from sldnet.predict import Predictor
    from sldnet.prepare import prepare_sample
    from sldnet.retrieve.search import Search
    from sldnet.train.from_dataset import train_on_dataset
    from sldnet.train.recipe import Recipe

    print(f"Drawing dressed figures into {args.out / 'sample'}", flush=True)
    dataset = prepare_sample(args.out / "sample", PHOTOS)
    recipe = Recipe(size=SIZE, iterations=args.iterations)
    model = train_on_dataset(dataset, args.out, recipe, Search()).folder.model
    predictor = Predictor(Model.load(model))
    print(f"\nOn {len(dataset.split('test'))} figures that it has not seen:\n")
    print(evaluate(predictor, dataset, "test").table())
    picture = args.out / "predictions.png"
    with drawing(picture) as figure:
        draw_predictions(figure, {"prediction": predictor}, dataset, "test", count=3)
    print(f"\nThe model:       {model}\nIts predictions: {picture}")
