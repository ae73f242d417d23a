"""Convert a backbone's starting weights, and put them where the solvers look.

The file may be timm's or DINOv2's model.safetensors, pspnet50_ADE20K.caffemodel, DeepLab's VGG-16
.caffemodel, or a model that sldnet trained. Without one, the public weights are downloaded.
"""

import argparse
from pathlib import Path

from sldnet.commands import weights_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "backbone", help="pspnet50, pspnet50_ade20k, pspnet18, deeplab_vgg16 or dinov2"
    )
    parser.add_argument("file", nargs="?", type=weights_file)
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="default: data/pretrained/BACKBONE.caffemodel"
    )


def run(args: argparse.Namespace) -> None:
    from sldnet.nets.solvers import starting_weights_path
    from sldnet.pretrained import import_weights, save_starting_weights
    from sldnet.pretrained.store import download

    imported = import_weights(args.backbone, args.file or download(args.backbone))
    out = args.out or starting_weights_path(args.backbone)
    save_starting_weights(imported, out)
    print(f"{imported}\nwrote {out}")
