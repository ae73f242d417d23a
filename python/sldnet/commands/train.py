"""Train a model on a dataset, or run a solver file.

Keeps the model that scores best on the validation photos as RUN/model.caffemodel. Ctrl-C saves
a snapshot and stops. The same command again resumes, and ends as if it had never stopped.
Under `mpirun -n N`, each rank takes a batch and their gradients are averaged.
"""

import argparse
import math
import re
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sldnet.commands import add_gpu_argument, add_report_argument, positive_int, weights_file
from sldnet.commands.pairs import add_search_arguments
from sldnet.errors import SldnetError
from sldnet.ranks import Ranks, run_on_ranks

if TYPE_CHECKING:
    from sldnet.train.recipe import Recipe
    from sldnet.train.run_folder import RunFolder

PUBLIC = "public"
DEFAULT_START = "bundled"  # A backbone other than the bundled model's starts public.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("dataset", nargs="?", type=Path, help="a dataset folder")
    what.add_argument("--solver", type=Path, metavar="FILE", help="a solver's prototxt")
    parser.add_argument("--out", type=Path, metavar="RUN", help="the folder for this run")
    parser.add_argument("--seed", type=seed, metavar="N", help="default: 0")
    add_report_argument(parser)
    recipe = add_recipe_arguments(parser, DEFAULT_START)
    for idea, meaning in (
        ("interaction", "a second stream for an exemplar (default: on, but for dinov2)"),
        ("deformable", "deformable convolutions (default: on)"),
    ):
        recipe.add_argument(f"--{idea}", action=argparse.BooleanOptionalAction, help=meaning)
    add_search_arguments(parser)


def add_recipe_arguments(parser: argparse.ArgumentParser, start: str) -> argparse._ArgumentGroup:
    parser.set_defaults(default_start=start)
    add_gpu_argument(parser)
    group = parser.add_argument_group("recipe")
    group.add_argument(
        "--iterations",
        type=_count,
        metavar="N",
        help="default: about six passes over the photos",
    )
    group.add_argument(
        "--backbone",
        help="dinov2 (default), pspnet18, pspnet50, pspnet50_ade20k, deeplab_vgg16 or segnet",
    )
    group.add_argument(
        "--size",
        type=_size,
        metavar="HEIGHTxWIDTH",
        help="default: 476x322 for dinov2, else 384x256",
    )
    group.add_argument(
        "--varied",
        action="store_true",
        default=None,
        help="also train on crops, small figures and plain backgrounds",
    )
    group.add_argument(
        "--balanced",
        action=argparse.BooleanOptionalAction,
        help="a loss that favours small and rare labels (default: on for dinov2)",
    )
    group.add_argument(
        "--weights",
        metavar="START",
        help=f"`bundled`, `public` for the backbone's public trunk, or a file (default: {start})",
    )
    group.add_argument("--batch-size", type=_count, metavar="N", help="default: 2")
    group.add_argument(
        "--learning-rate", type=_rate, metavar="RATE", help="default: what suits the backbone"
    )
    group.add_argument(
        "--validate-every", type=_count, metavar="N", help="default: a third of the iterations"
    )
    return group


def recipe_from(args: argparse.Namespace) -> "Recipe":
    from sldnet.nets import BACKBONES
    from sldnet.train.recipe import Recipe
    from sldnet.train.start import trained_model

    given = _given(args)
    start = args.weights or (args.default_start if args.dataset else PUBLIC)
    given["weights"] = None if start == PUBLIC else weights_file(start)
    model = trained_model(given["weights"])
    if model and model.backbone in BACKBONES:
        given["backbone"] = args.backbone or model.backbone
        if given["backbone"] != model.backbone and not args.weights:
            given["weights"] = None
    return Recipe(**given)


def _given(args: argparse.Namespace) -> dict[str, Any]:
    """The fields of a recipe that the command line names."""
    from sldnet.train.recipe import Recipe

    values = {field.name: getattr(args, field.name, None) for field in fields(Recipe)}
    return {name: value for name, value in values.items() if value is not None}


def run(args: argparse.Namespace) -> None:
    run_on_ranks(lambda ranks: _train(args, ranks))


def _train(args: argparse.Namespace, ranks: Ranks) -> None:
    from sldnet.dataset import Dataset
    from sldnet.dataset_check import check_dataset
    from sldnet.report import check_replaceable_report
    from sldnet.retrieve.search import Search
    from sldnet.train.from_dataset import train_on_dataset
    from sldnet.train.from_solver import train_with_solver
    from sldnet.train.progress import describe

    if args.report:
        check_replaceable_report(args.report)
    recipe, search = recipe_from(args), Search(args.exemplars, args.openpose, args.joints)
    if args.solver:
        if _given(args).keys() - {"iterations", "seed"} or search != Search():
            raise SldnetError(
                "--solver takes --out, --iterations, --seed, --gpu, --report and nothing else"
            )
        outcome = train_with_solver(args.solver, args.out, args.iterations, args.seed, ranks)
    elif args.out is None:
        raise SldnetError("say where the run goes, with --out RUN")
    elif not recipe.architecture.interaction and search != Search():
        raise SldnetError("the search options choose exemplars, so they need --interaction")
    else:
        dataset = Dataset.open(args.dataset)
        check_dataset(dataset)
        outcome = train_on_dataset(dataset, args.out, recipe, search, ranks)
    print(f"{outcome.folder.model}: from iteration {outcome.best['iteration']}")
    print(f"  {describe(outcome.best)}")
    if args.report:
        _report(args.report, outcome.folder, args.dataset)


def _report(path: Path, run: "RunFolder", dataset_folder: Path | None) -> None:
    from sldnet.dataset import Dataset
    from sldnet.evaluate import evaluate, training_dataset
    from sldnet.model import Model
    from sldnet.predict import Predictor
    from sldnet.report import write_report

    predictor = Predictor(Model.load(run.model))
    dataset = Dataset.open(dataset_folder or training_dataset(predictor.model))
    split = "val" if dataset.split("val") else "train"
    write_report(path, predictor, dataset, split, evaluate(predictor, dataset, split), run=run)
    print(f"{path}: the report")


def seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to 2^31 - 1")
    return int(text)


def _count(text: str) -> int:
    if positive_int(text) > 10**9:
        raise argparse.ArgumentTypeError(f"{text} is over the limit of a billion")
    return int(text)


def _size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)[xX×](\d+)", text)
    if not match or min(map(int, match.groups())) < 32:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 384x256, from 32x32 up")
    return int(match[1]), int(match[2])


def _rate(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
