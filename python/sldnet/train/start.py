"""Starting from a model that sldnet trained, perhaps for other labels."""

from collections.abc import Sequence
from pathlib import Path

import caffe

from sldnet.errors import SldnetError
from sldnet.model import Model
from sldnet.nets import SCORE


def trained_model(weights: Path | None) -> Model | None:
    """The model in a file of starting weights, unless it holds a bare trunk or the like."""
    try:
        return Model.load(weights) if weights else None
    except SldnetError:  # Importing the file tells what is wrong with it, if anything.
        return None


def keep_known_labels(net: caffe.Net, labels: Sequence[str], model: Model) -> list[str]:
    """Copies the classifier's rows for the labels that the model knows, and returns those.

    The two backgrounds match, whatever their names.
    """
    known = {name: row for row, name in enumerate(model.labels) if row}
    rows = {0: 0} | {row: known[name] for row, name in enumerate(labels) if row and name in known}
    # DeepLab adds up several classifiers.
    for layer in [name for name in model.weights if name.startswith(SCORE)]:
        blobs, learnt = net.params.get(layer, []), model.weights[layer]
        if [tuple(blob.shape)[1:] for blob in blobs] != [array.shape[1:] for array in learnt]:
            return []
        for blob, array in zip(blobs, learnt, strict=True):
            blob.data[list(rows)] = array[list(rows.values())]
    return [labels[row] for row in rows]
