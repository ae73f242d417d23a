"""Starting weights: from Hugging Face, from the papers' Caffe forks, or from one of our models."""

from sldnet.pretrained.importing import Imported, import_weights, load_starting_weights
from sldnet.pretrained.store import loadable_weights, save_starting_weights, starting_weights

__all__ = [
    "Imported",
    "import_weights",
    "load_starting_weights",
    "loadable_weights",
    "save_starting_weights",
    "starting_weights",
]
