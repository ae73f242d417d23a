"""Find the garments in photos.

Writes DIR/labels.txt and, for each photo, a mask DIR/<stem>.png whose pixels are label indices.
Subfolders are kept. The same command again does only the photos that are not done.
Under `mpirun -n N`, the ranks share out the photos.
"""

import argparse
from pathlib import Path

from sldnet.commands import add_gpu_argument, add_model_argument
from sldnet.ranks import Ranks, run_on_ranks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", metavar="PHOTO_OR_FOLDER", type=Path, nargs="+")
    parser.add_argument("--out", metavar="DIR", type=Path, required=True)
    add_model_argument(parser)
    add_gpu_argument(parser)
    parser.add_argument("--crf", action="store_true", help="refine the masks with a dense CRF")
    parser.add_argument(
        "--only",
        metavar="LABELS",
        action="append",
        help="keep only these labels, as in skirt,dress; the rest becomes background",
    )
    parser.add_argument(
        "--overlay", action="store_true", help="also <stem>.overlay.jpg, with a legend"
    )
    parser.add_argument(
        "--cutouts", action="store_true", help="also <stem>.cutouts/<label>.png, transparent"
    )
    parser.add_argument(
        "--json",
        action="store_true",
        help="also <stem>.json: each garment's label, confidence, area, box and main colour",
    )


def run(args: argparse.Namespace) -> int | None:
    return run_on_ranks(lambda ranks: _segment(args, ranks))


def _segment(args: argparse.Namespace, ranks: Ranks) -> int:
    from sldnet.console import counted, warn
    from sldnet.segment import Segmenter
    from sldnet.segment.batch import segment_files
    from sldnet.segment.outputs import Extras

    segmenter = Segmenter(args.weights, crf=args.crf, only=args.only, gpu=args.gpu)
    extras = Extras(args.overlay, args.cutouts, args.json)
    tally = segment_files(segmenter, args.inputs, args.out, extras, ranks)
    if tally.with_leftovers:
        warn(
            f"{args.out}: earlier results lie beside {counted(tally.with_leftovers, 'new mask')}, "
            "and may not fit; --overlay, --cutouts and --json make them again"
        )
    summary = [f"{counted(tally.written, 'photo')} segmented"]
    summary += [f"{tally.already_done} done before"] if tally.already_done else []
    summary += [f"{tally.failed} failed"] if tally.failed else []
    print(f"{args.out}: {', '.join(summary)}")
    return 1 if tally.failed else 0
