"""Write a model as ONNX, with its resizing, normalisation and labels inside.

It takes `photo` (batch x height x width x RGB, uint8, any size) and gives `mask` and `scores`.
"""

import argparse
from pathlib import Path

from sldnet.commands import add_model_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")


def run(args: argparse.Namespace) -> None:
    from sldnet.export import export_onnx
    from sldnet.model import Model

    export_onnx(Model.load(args.weights), args.out)
    print(f"wrote {args.out}")
