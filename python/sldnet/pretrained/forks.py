"""The PSPNet and DeepLab authors' .caffemodel files, in stock Caffe's layers and for our input."""

import numpy as np

from sldnet.caffemodel import Array, Weights
from sldnet.nets.graphs import DEVIATION, MEAN

# The first convolution of each, and the mean that is taken from its BGR input of 0 to 255.
_BGR_MEANS = {
    "conv1_1_3x3_s2": (103.939, 116.779, 123.68),
    "conv1_1": (104.008, 116.669, 122.675),
}


def from_fork(saved: Weights) -> dict[str, list[Array]]:
    weights: dict[str, list[Array]] = {}
    for name, blobs in saved.items():
        # Old files give every blob four axes.
        vectors = [blob.ravel() for blob in blobs]
        if name.endswith("/bn") and len(blobs) == 4:
            scale, shift, mean, variance = vectors
            weights[name] = [mean, variance, np.ones(1, np.float32)]
            weights[name.removesuffix("/bn") + "/scale"] = [scale, shift]
        else:
            weights[name] = [blobs[0], *vectors[1:]]
    for name, bgr_mean in _BGR_MEANS.items():
        if name in weights and weights[name][0].shape[1:] == (3, 3, 3):
            _take_our_input(weights, name, bgr_mean)
    return weights


def _take_our_input(
    weights: dict[str, list[Array]], name: str, bgr_mean: tuple[float, ...]
) -> None:
    """Folds the change of channel order, range and mean into the first convolution.

    Only the border can tell: its zero padding stands for a colour up to one grey level away.
    """
    kernel, *bias = weights[name]
    kernel = kernel[:, ::-1]
    shift = np.einsum("ochw,c->o", kernel, np.subtract(MEAN, bgr_mean[::-1])).astype(np.float32)
    weights[name] = [kernel * np.array(DEVIATION, np.float32)[:, None, None], *bias]
    norm = weights.get(f"{name}/bn")
    if bias and bias[0].shape == shift.shape:
        weights[name][1] = bias[0] + shift
    elif norm and norm[0].shape == shift.shape:
        norm[0] = norm[0] - shift
