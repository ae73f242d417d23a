"""Train and score the rows of the paper's Table 2.

Each variant and seed gets a run in DIR, and a row in DIR/ablation.csv; DIR/ablation.md is the
table. The same command again goes on where it stopped, and more seeds or variants add to it.
"""

import argparse
from pathlib import Path

from sldnet.commands.pairs import add_search_arguments
from sldnet.commands.train import PUBLIC, add_recipe_arguments, recipe_from, seed
from sldnet.errors import SldnetError

PAPER_VARIANTS = ["baseline", "interaction", "deformable", "both"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", type=Path, help="a dataset folder")
    parser.add_argument("--out", type=Path, metavar="DIR", required=True)
    parser.add_argument(
        "--variants",
        nargs="+",
        default=PAPER_VARIANTS,
        metavar="NAME",
        help=f"default: {' '.join(PAPER_VARIANTS)}; the controls are both-random and both-masks",
    )
    parser.add_argument(
        "--seeds", nargs="+", type=seed, default=[0], metavar="N", help="default: 0"
    )
    parser.add_argument(
        "--split", choices=["train", "val", "test"], default="test", help="default: test"
    )
    add_recipe_arguments(parser, PUBLIC)
    add_search_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from sldnet.ablation import VARIANTS, ablate
    from sldnet.dataset import Dataset
    from sldnet.dataset_check import check_dataset
    from sldnet.retrieve.search import Search

    for name in args.variants:
        if name not in VARIANTS:
            raise SldnetError(f"there is no variant {name!r}; choose from {', '.join(VARIANTS)}")
    search = Search(args.exemplars, args.openpose, args.joints)
    dataset = Dataset.open(args.dataset)
    check_dataset(dataset)
    table = ablate(
        dataset,
        args.out,
        recipe_from(args),
        search,
        variants=args.variants,
        seeds=args.seeds,
        split=args.split,
    )
    print("", *table, sep="\n")
