"""Times sldnet beside its peers, on an otherwise idle machine.

Each benchmark writes docs/results/<name>.csv, and the tables in the docs are made from those.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("GLOG_minloglevel", "2")

from benchmarks import results
from benchmarks.contests import Contests
from benchmarks.data_wait import data_wait
from benchmarks.harness import Disagreement, compete
from benchmarks.tasks import Workshop
from sldnet.errors import SldnetError
from sldnet.nets.prototxts import COMMITTED_BACKBONES

NAMES = ("deformable", "step", "plain", "deploy", "avx2", "shapes", "data_wait")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(NAMES)}")
    parser.add_argument(
        "--backbone", action="append", choices=COMMITTED_BACKBONES, help="for step, plain, deploy"
    )
    parser.add_argument("--patience", type=float, default=1, help="multiplies the repeats")
    parser.add_argument("--peer-nchw", action="store_true", help="PyTorch's other memory layout")
    parser.add_argument("--only", metavar="TEXT", help="sldnet, and peers whose names hold this")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to try the machinery")
    parser.add_argument("--tables", action="store_true", help="only remake the tables")
    args = parser.parse_args()
    if unknown := set(args.names) - set(NAMES):
        parser.error(f"there is no benchmark {min(unknown)!r}; choose from {', '.join(NAMES)}")

    is_trial = args.quick or args.only or args.peer_nchw  # Such figures are shown, but not kept.
    with tempfile.TemporaryDirectory() as scratch:
        workshop = Workshop(Path(scratch))
        backbones = args.backbone or COMMITTED_BACKBONES
        contests = Contests(workshop, backbones, args.patience, args.quick, not args.peer_nchw)
        folder = workshop.folder if is_trial else results.RESULTS
        for name in [] if args.tables else args.names or NAMES:
            if name == "data_wait":
                results.save(name, data_wait(workshop, args.quick), folder)
            else:
                for case in getattr(contests, name)():
                    results.save(name, compete(case.only(args.only or "")), folder)
            print(f"\n{name}\n\n{results.table(folder / f'{name}.csv')}", flush=True)
    if not is_trial:
        results.render()


if __name__ == "__main__":
    try:
        main()
    except (Disagreement, SldnetError) as error:
        sys.exit(f"benchmarks: {error}")
