"""Find each training photo's exemplar, and store the pairs for `caffe train`.

Writes data/<the dataset's name>/pairs.lmdb, and puts the solver's starting weights in
data/pretrained/. It does nothing when they are up to date.
"""

import argparse
import statistics
from pathlib import Path

from sldnet.commands import weights_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "dataset", nargs="?", type=Path, default=Path("data/cfpd"), help="default: %(default)s"
    )
    parser.add_argument(
        "--backbone",
        default="pspnet50",
        help="whose starting weights to put in place (default: %(default)s, the paper's)",
    )
    parser.add_argument(
        "--weights",
        type=weights_file,
        metavar="FILE",
        help="convert these, and download none for it",
    )
    add_search_arguments(parser)


def add_search_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("exemplar search")
    group.add_argument(
        "--exemplars",
        choices=["nearest", "random", "masks"],
        default="nearest",
        help="the most alike photo (the default), any photo, or the one with the most alike mask",
    )
    poses = group.add_mutually_exclusive_group()
    poses.add_argument(
        "--openpose",
        type=Path,
        metavar="FILE",
        help="describe photos with OpenPose's COCO caffemodel, as the paper does",
    )
    poses.add_argument(
        "--joints",
        type=Path,
        metavar="PATH",
        help="add poses from a JSON of joints, or from a folder of OpenPose's --write_json",
    )


def run(args: argparse.Namespace) -> None:
    from sldnet.console import counted
    from sldnet.dataset import Dataset
    from sldnet.dataset_check import check_dataset
    from sldnet.nets.solvers import starting_weights_path
    from sldnet.pretrained import import_weights, save_starting_weights, starting_weights
    from sldnet.retrieve.pairs_lmdb import build_pairs, read_records, solver_pairs
    from sldnet.retrieve.search import Search

    search = Search(args.exemplars, args.openpose, args.joints)
    dataset = Dataset.open(args.dataset)
    check_dataset(dataset)
    if args.weights:
        imported = import_weights(args.backbone, args.weights)
        save_starting_weights(imported, starting_weights_path(args.backbone))
        print(imported)
    weights = starting_weights(args.backbone)
    path = solver_pairs(dataset.name)
    state = "written" if build_pairs(dataset, path, search) else "up to date"
    alphas = [record.alpha for record in read_records(path)]
    median = statistics.median(alphas)
    print(f"{path}: {state}, {counted(len(alphas), 'pair')}, median alpha {median:.2f}")
    if weights:
        print(f"{weights}: starting weights")
