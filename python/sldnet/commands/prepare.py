"""Turn a download, an export or the drawn sample into a dataset folder.

formats:
  sample               dressed figures that sldnet draws; needs no SOURCE
  cfpd                 Colorful Fashion Parsing Data
  fashionista          Fashionista v0.2
  refined-fashionista  Refined Fashionista v1.0
  ccp                  Clothing Co-Parsing
  atr, lip, cihp       the human parsing datasets
  coco                 COCO JSON: ModaNet, Fashionpedia and exports of labelling tools
  voc, cvat            colour masks, with a labelmap.txt or Pascal VOC's classes
  labelme              one LabelMe JSON for each photo
  folder               a dataset folder, to merge or drop its labels
"""

import argparse
from pathlib import Path

from sldnet.commands import positive_int
from sldnet.errors import SldnetError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("format", metavar="FORMAT", help="one of the formats above")
    parser.add_argument(
        "source", metavar="SOURCE", type=Path, nargs="?", help="a zip, a tar, a folder or a file"
    )
    parser.add_argument("--out", metavar="DIR", type=Path, help="default: data/FORMAT")
    parser.add_argument(
        "--labels",
        metavar="TABLE",
        type=Path,
        help='merge or drop labels by a JSON table: {"new name": ["old name", ...], ...}',
    )
    parser.add_argument(
        "--images", metavar="DIR", type=Path, help="the photos, where SOURCE does not hold them"
    )
    parser.add_argument("--count", type=positive_int, help="how many photos the sample has")
    parser.add_argument(
        "--seed", type=int, default=0, help="for the sample, and for a split that SOURCE lacks"
    )


def run(args: argparse.Namespace) -> None:
    from sldnet.console import counted
    from sldnet.prepare import SAMPLE_COUNT, prepare, prepare_sample

    out = args.out or Path("data", args.format)
    if args.format == "sample":
        if args.source or args.images:
            raise SldnetError("the sample is drawn and reads no files; name its folder with --out")
        dataset = prepare_sample(out, args.count or SAMPLE_COUNT, args.seed, table=args.labels)
    elif args.count:
        raise SldnetError("--count is only for the sample")
    else:
        dataset = prepare(
            args.format, args.source, out, images=args.images, table=args.labels, seed=args.seed
        )
    sizes = ", ".join(f"{len(samples)} {split}" for split, samples in dataset.splits.items())
    print(f"{out}: {sizes}; {counted(len(dataset.labels), 'label')}")
