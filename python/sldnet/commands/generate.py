"""Write prototxt files for `caffe train`.

With no arguments, in the project's root, it writes the committed files in prototxt/. With a
dataset it writes one training graph, deploy graph and solver.
"""

import argparse
from pathlib import Path

from sldnet.errors import SldnetError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", nargs="?", type=Path, help="a dataset folder")
    parser.add_argument("--out", type=Path, metavar="DIR", help="needed with a dataset")
    parser.add_argument("--backbone", help="default: pspnet50")
    parser.add_argument("--no-interaction", action="store_true", help="one stream, no exemplar")
    parser.add_argument("--no-deformable", action="store_true", help="plain convolutions")
    parser.add_argument(
        "--frame", nargs=2, type=int, metavar=("HEIGHT", "WIDTH"), help="default: 600 400"
    )


def run(args: argparse.Namespace) -> None:
    from sldnet.dataset import Dataset
    from sldnet.nets import PAPER_FRAME, Architecture
    from sldnet.nets import prototxts as files

    if args.dataset is None:
        if args.backbone or args.no_interaction or args.no_deformable or args.frame:
            raise SldnetError("name the dataset folder that this graph is for")
        texts = files.committed_prototxts(Path("data/labels"), args.out or Path("prototxt"))
    else:
        if args.out is None:
            raise SldnetError("say where the files go, with --out DIR")
        dataset = Dataset.open(args.dataset)
        architecture = Architecture(
            args.backbone or files.PAPER_BACKBONE, not args.no_interaction, not args.no_deformable
        )
        height, width = args.frame or PAPER_FRAME
        labels = {dataset.name: dataset.labels}
        texts = files.prototxts(architecture, labels, args.out, (height, width))
    files.write_prototxts(texts)
    print(*texts, sep="\n")
