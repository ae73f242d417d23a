"""Starting the classifiers at how common each label is.

Otherwise the first steps learn that most pixels are background, by inflating the head's
activations, and nearly half of its channels die on the way.
"""

import math
from collections.abc import Sequence

import caffe
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sldnet.dataset import Sample
from sldnet.nets import SCORE

MOST_MASKS = 500
RAREST_SHARE = 1e-4
SMALL_SCORE = f"{SCORE}_small"


def label_shares(samples: Sequence[Sample]) -> NDArray[np.float64]:
    """Each label's share of the pixels, kept above zero."""
    label_count = samples[0].label_count
    shares = np.zeros(label_count)
    for sample in samples[:: math.ceil(len(samples) / MOST_MASKS)]:
        mask = sample.load_mask()
        shares += np.divide(Image.fromarray(mask).histogram()[:label_count], mask.size)
    return shares / (shares.sum() or 1) + RAREST_SHARE


def start_from_prior(net: caffe.Net, shares: NDArray[np.float64]) -> None:
    """Sets the biases so that a net with no other knowledge predicts these shares."""
    logits = np.log(shares)
    # DeepLab adds up several classifiers, of which one is enough.
    main = next(name for name in net.params if name.startswith(SCORE))
    for name in {main, SMALL_SCORE} & net.params.keys():
        net.params[name][1].data[...] = logits - logits.mean()
