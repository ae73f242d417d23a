"""The one generator of graphs and solvers."""

from sldnet.nets.backbones import BACKBONES, find_backbone
from sldnet.nets.builder import Rates
from sldnet.nets.graphs import (
    PAPER_FRAME,
    Architecture,
    deploy_net,
    training_net,
    trunk_net,
)
from sldnet.nets.pruning import SCORE, prune
from sldnet.nets.solvers import paper_solver
from sldnet.nets.text import to_text

__all__ = [
    "BACKBONES",
    "PAPER_FRAME",
    "SCORE",
    "Architecture",
    "Rates",
    "deploy_net",
    "find_backbone",
    "paper_solver",
    "prune",
    "to_text",
    "training_net",
    "trunk_net",
]
