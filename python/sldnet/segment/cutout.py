"""A garment on a transparent ground, with edges that follow the photo's."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sldnet.images import Photo

Floats = NDArray[np.floating[Any]]

FIT_AREA = 600 * 400  # The filter is fitted on the photo at this size, and applied at full size.
RADIUS = 6  # How far an edge may move, in pixels at that size.
NOISE = 6.0**2  # Differences in colour below this, as a variance, are no edge.
EDGE = 0.58  # Above a half, so that the edge lies a little inside and shows no fringe.
STEEPNESS = 5  # Narrows the filter's wide blend to a crisp edge.


def cut_out(photo: Photo, region: NDArray[np.uint8]) -> Image.Image:
    """RGBA, cropped to the box of `region`, which is 1 on the garment and 0 elsewhere."""
    left, top, width, height = cv2.boundingRect(region)
    zoom = min(1, math.sqrt(FIT_AREA / region.size))
    margin = math.ceil(2 * RADIUS / zoom)
    x, y = max(0, left - margin), max(0, top - margin)
    around = np.s_[y : top + height + margin, x : left + width + margin]
    soft = _guided_filter(photo[around], region[around], zoom)
    box = np.s_[top : top + height, left : left + width]
    soft = soft[top - y :, left - x :][:height, :width]
    soft -= EDGE - 0.5 / STEEPNESS
    soft *= 255 * STEEPNESS
    alpha = soft.clip(0, 255, out=soft).astype(np.uint8)
    if 4 * np.count_nonzero(alpha > 127) < np.count_nonzero(region[box]):
        alpha = region[box] * np.uint8(255)  # A thin garment with no edge of its own would vanish.
    pixels = np.dstack([photo[box], alpha])
    pixels[alpha == 0] = 0  # Or the file would still hold the rest of the photo.
    return Image.fromarray(pixels)


def _guided_filter(photo: Photo, region: NDArray[np.uint8], zoom: float) -> Floats:
    """He, Sun and Tang's: in each window, the linear function of colour that best fits `region`."""

    def resized(values: NDArray[Any], size: tuple[int, ...], method: int) -> Floats:
        return np.asarray(cv2.resize(values, size[::-1], interpolation=method), np.float32)

    def mean(values: Floats) -> Floats:
        planes = values.reshape(*values.shape[:2], -1)
        return np.asarray(cv2.blur(planes, (2 * RADIUS + 1,) * 2), np.float32).reshape(values.shape)

    small = tuple(max(1, round(side * zoom)) for side in region.shape)
    colour = resized(photo, small, cv2.INTER_AREA)[..., None]  # A column vector in each pixel.
    inside = resized(region * np.uint8(255), small, cv2.INTER_AREA)[..., None, None] / 255
    mean_colour, mean_inside = mean(colour), mean(inside)
    variance = mean(colour * colour.swapaxes(2, 3)) - mean_colour * mean_colour.swapaxes(2, 3)
    covariance = mean(colour * inside) - mean_colour * mean_inside
    slope = np.linalg.solve(variance + NOISE * np.eye(3, dtype=np.float32), covariance)
    offset = mean_inside - (slope * mean_colour).sum(2, keepdims=True)

    fitted = resized(mean(offset)[..., 0, 0], region.shape, cv2.INTER_LINEAR)
    for channel in range(3):
        term = resized(mean(slope[..., channel, 0]), region.shape, cv2.INTER_LINEAR)
        term *= photo[..., channel]
        fitted += term
    return fitted
