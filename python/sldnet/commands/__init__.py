"""One module for each subcommand of `sldnet`.

A module has a docstring, `add_arguments(parser)` and `run(args)`. It imports anything heavy
inside `run`, so that `--help` is quick.
"""

import argparse
from pathlib import Path

from sldnet.models import BUNDLED


def positive_int(text: str) -> int:
    """An argparse type for counts."""
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def weights_file(text: str) -> Path:
    """An argparse type for weights: a file, or the word `bundled`."""
    return BUNDLED if text == "bundled" else Path(text)


def add_gpu_argument(parser: argparse.ArgumentParser) -> None:
    """The command line's own code then runs the whole command on that device."""

    def number(text: str) -> int:
        if not text.isdecimal() or int(text) > 999:
            raise argparse.ArgumentTypeError(f"{text!r} is not the number of a GPU, such as 0")
        return int(text)

    parser.add_argument(
        "--gpu",
        type=number,
        metavar="N",
        help="run on this GPU, in a CUDA build (default: the CPU)",
    )


def add_report_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--report", type=Path, metavar="FILE", help="write one HTML page: curves, scores and photos"
    )


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weights",
        type=weights_file,
        default="bundled",
        metavar="FILE",
        help="a model, or any snapshot (default: the bundled model)",
    )
