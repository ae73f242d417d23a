"""The dense CRF of Krähenbühl and Koltun, which moves a mask's edges onto the photo's.

Its cost is pixels x labels x iterations, so it gets only the box around the person and only the
labels that are plausible in this photo.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from pydensecrf.densecrf import DenseCRF2D

from sldnet.images import Mask, Photo, shrink
from sldnet.predict import Predictor

Maps = NDArray[np.float32]  # Labels x height x width.

REFERENCE_AREA = 600 * 400


@dataclass(frozen=True)
class CrfSettings:
    """benchmarks/crf.py tries other values on a validation split.

    Lengths are in the pixels of a 600x400 photo, and scale with the photo's size.
    """

    # The appearance kernel: near pixels of like colour share a label.
    reach: float = 40
    colour_width: float = 10
    appearance_weight: float = 5
    # The smoothness kernel: neighbours share a label.
    smoothness_width: float = 3
    smoothness_weight: float = 3
    iterations: int = 5
    # A label takes part if its probability reaches this somewhere.
    plausible: float = 0.3
    # Background around the box of all plausible garments, which shows the CRF its colours.
    margin: float = 16
    # Larger photos are refined at this many pixels, which bounds the cost.
    max_area: int = REFERENCE_AREA


DEFAULT = CrfSettings()


def refined_mask(
    predictor: Predictor, photo: Photo, scores: Maps, settings: CrfSettings = DEFAULT
) -> Mask:
    """The mask at the photo's size, from the net's coarse scores."""
    labels, beliefs = refine(photo, scores, settings)
    return labels[predictor.decode(beliefs, photo.shape[:2])]


def refine(
    photo: Photo, scores: Maps, settings: CrfSettings = DEFAULT
) -> tuple[NDArray[np.uint8], Maps]:
    """The plausible labels, and the probability of each over the photo, shrunk if it is large."""
    photo = shrink(photo, settings.max_area)
    height, width = photo.shape[:2]
    zoom = math.sqrt(height * width / REFERENCE_AREA)
    probabilities = softmax(scores)
    # The best label counts as plausible, however unsure the net is.
    plausible = probabilities >= np.minimum(settings.plausible, probabilities.max(0))
    plausible[0] = True
    labels = np.flatnonzero(plausible.any((1, 2))).astype(np.uint8)
    beliefs = np.zeros((len(labels), height, width), np.float32)
    beliefs[0] = 1
    if len(labels) > 1:
        garments, margin = plausible[1:].any(0), settings.margin * zoom
        box = _span(garments.any(1), height, margin), _span(garments.any(0), width, margin)
        logits = np.stack([cv2.resize(scores[label], (width, height))[box] for label in labels])
        beliefs[:, *box] = mean_field(photo[box], logits, settings, zoom)
    return labels, beliefs


def mean_field(photo: Photo, logits: Maps, settings: CrfSettings, zoom: float) -> Maps:
    """One call of pydensecrf. `zoom` turns the settings' lengths into this photo's pixels."""
    count, height, width = logits.shape
    crf = DenseCRF2D(width, height, count)
    # Negative logits differ from -log p by a constant for each pixel, which changes nothing.
    crf.setUnaryEnergy(-logits.reshape(count, -1))
    if settings.smoothness_weight:
        crf.addPairwiseGaussian(settings.smoothness_width * zoom, settings.smoothness_weight)
    crf.addPairwiseBilateral(
        settings.reach * zoom, settings.colour_width, photo.copy(), settings.appearance_weight
    )
    return np.array(crf.inference(settings.iterations), np.float32).reshape(logits.shape)


def softmax(scores: Maps) -> Maps:
    probabilities: Maps = np.exp(scores - scores.max(0))
    probabilities /= probabilities.sum(0)
    return probabilities


def _span(cells: NDArray[np.bool_], length: int, margin: float) -> slice:
    """The pixels, out of `length`, that the marked cells' scores reach, and a margin."""
    marked, step = np.flatnonzero(cells), length / len(cells)
    first, last = (marked[0] - 0.5) * step - margin, (marked[-1] + 1.5) * step + margin
    return slice(max(0, math.floor(first)), math.ceil(last))
