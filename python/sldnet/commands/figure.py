"""Draw one of the paper's figures, from any dataset and model."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from sldnet.commands import add_model_argument, positive_int, weights_file
from sldnet.commands.pairs import add_search_arguments
from sldnet.errors import SldnetError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sldnet.dataset import Dataset
    from sldnet.model import Model

MOST_SHOWN = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    figures = parser.add_subparsers(dest="figure", metavar="FIGURE", required=True)

    def add(name: str, meaning: str, count: int | None = None) -> argparse.ArgumentParser:
        figure = figures.add_parser(name, help=meaning, description=meaning)
        figure.add_argument("--out", type=Path, metavar="FILE.png", required=True)
        if count:
            figure.add_argument(
                "--count", type=positive_int, default=count, metavar="N", help=f"default: {count}"
            )
        return figure

    pairs = add("pairs", "Fig. 3: photos beside their exemplars, with alpha", count=8)
    tsne = add("tsne", "Fig. 4: a t-SNE of the descriptors, with pairs joined")
    for figure in (pairs, tsne):
        figure.add_argument("dataset", type=Path, help="a dataset folder")
        add_search_arguments(figure)
        figure.set_defaults(draw=_draw_exemplars)

    sampling = add("sampling", "Fig. 5: deformable samples beside the fixed grid", count=4)
    sampling.add_argument("photos", nargs="*", type=Path, help="default: the dataset's first")
    sampling.set_defaults(draw=_draw_sampling)
    predictions = add("predictions", "Figs. 6 and 7: the best and worst predictions", count=3)
    predictions.add_argument(
        "--baseline", type=weights_file, metavar="FILE", help="a model to show too"
    )
    predictions.add_argument("--crf", action="store_true", help="refine with a dense CRF")
    predictions.set_defaults(draw=_draw_predictions)
    for figure in (sampling, predictions):
        add_model_argument(figure)
        figure.add_argument(
            "--dataset", type=Path, metavar="DIR", help="default: the one that it was trained on"
        )
        figure.add_argument(
            "--split", choices=["train", "val", "test"], default="val", help="default: val"
        )


def run(args: argparse.Namespace) -> None:
    from sldnet.figures.canvas import drawing

    if getattr(args, "count", 0) > MOST_SHOWN:
        raise SldnetError(f"--count {args.count} is more than the {MOST_SHOWN} that a figure holds")
    with drawing(args.out) as figure:
        args.draw(figure, args)
    print(args.out)


def _draw_exemplars(figure: "Figure", args: argparse.Namespace) -> None:
    from sldnet.figures.exemplars import draw_embedding, draw_pairs
    from sldnet.retrieve.search import Search

    search = Search(args.exemplars, args.openpose, args.joints)
    samples = _checked(args.dataset, "train").split("train")
    if args.figure == "pairs":
        draw_pairs(figure, samples, search, args.count)
    else:
        draw_embedding(figure, samples, search)


def _draw_sampling(figure: "Figure", args: argparse.Namespace) -> None:
    from sldnet.figures.sampling import draw_sampling
    from sldnet.model import Model

    model = Model.load(args.weights)
    photos = args.photos or [
        sample.photo_path for sample in _dataset(model, args).split(args.split)[: args.count]
    ]
    draw_sampling(figure, model, photos[:MOST_SHOWN])


def _draw_predictions(figure: "Figure", args: argparse.Namespace) -> None:
    from sldnet.figures.predictions import draw_predictions
    from sldnet.model import Model
    from sldnet.predict import Predictor
    from sldnet.train.held_out import without_training_photos

    paths = {"baseline": args.baseline, "prediction": args.weights}
    predictors = {name: Predictor(Model.load(path)) for name, path in paths.items() if path}
    dataset = _dataset(predictors["prediction"].model, args)
    dataset = without_training_photos(dataset, args.split, args.weights)
    draw_predictions(figure, predictors, dataset, args.split, count=args.count, crf=args.crf)


def _dataset(model: "Model", args: argparse.Namespace) -> "Dataset":
    from sldnet.evaluate import training_dataset

    return _checked(args.dataset or training_dataset(model), args.split)


def _checked(folder: Path, split: str) -> "Dataset":
    from sldnet.dataset import Dataset
    from sldnet.dataset_check import check_dataset
    from sldnet.evaluate import samples_to_score

    dataset = Dataset.open(folder)
    samples_to_score(dataset, split)
    check_dataset(dataset, [split])
    return dataset
