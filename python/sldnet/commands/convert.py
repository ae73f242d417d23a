"""Write a model as a standard .caffemodel, or as a compact one of a quarter of the size.

Plain Caffe reads only the standard kind. Either holds one stream, whatever it is made from, and
leaves out where the dataset was, so that it can be passed on.
"""

import argparse
from pathlib import Path

from sldnet.commands import add_model_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    parser.add_argument("--compact", action="store_true", help="store large kernels in 8 bits")


def run(args: argparse.Namespace) -> None:
    from sldnet.model import Model

    Model.load(args.weights).publish(args.out, compact=args.compact)
    print(f"wrote {args.out}, {args.out.stat().st_size / 1e6:.1f} MB")
