"""What was found in one photo."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sldnet.crf import Maps, softmax
from sldnet.errors import SldnetError
from sldnet.images import Mask, Photo
from sldnet.segment.cutout import cut_out
from sldnet.segment.legend import overlay_with_legend

SAMPLES = 4096  # Confidence and colour are measured on at most this many pixels.
COLOUR_RADIUS = 48  # Shades this near in RGB count as one colour.


@dataclass(frozen=True)
class Garment:
    """All the pixels of one label, so a pair of shoes is one garment."""

    label: str
    confidence: float  # The net's mean probability for the label there, from 0 to 1.
    area: int  # In pixels.
    box: tuple[int, int, int, int]  # Left, top, width and height, as in COCO.
    colour: str  # The main one, as #rrggbb.


@dataclass(frozen=True, eq=False)
class Segmentation:
    mask: Mask = field(repr=False)  # An index into `labels` for each pixel of the upright photo.
    labels: list[str]  # All the model's. The first is the background.
    photo: Photo = field(repr=False)
    scores: Maps = field(repr=False)  # The net's coarse logits.

    @cached_property
    def garments(self) -> list[Garment]:
        """Every label in the mask but the background, largest first."""
        probabilities = softmax(self.scores)
        garments = [self._describe(index, probabilities[index]) for index in self._found]
        return sorted(garments, key=lambda garment: -garment.area)

    def overlay(self) -> Image.Image:
        """A preview: the photo under the labels' colours, beside a legend."""
        return overlay_with_legend(self.photo, self.mask, {i: self.labels[i] for i in self._found})

    def cutout(self, label: str) -> Image.Image:
        """One garment on a transparent ground, cropped to its box."""
        if label not in (found := [self.labels[index] for index in self._found]):
            raise SldnetError(f"this photo has no {label!r}, only {found}")
        return cut_out(self.photo, self._region(self.labels.index(label)))

    @cached_property
    def _found(self) -> list[int]:
        counts = Image.fromarray(self.mask).histogram()
        return [index for index in range(1, len(self.labels)) if counts[index]]

    def _region(self, index: int) -> NDArray[np.uint8]:
        return np.equal(self.mask, index).view(np.uint8)

    def _describe(self, index: int, probability: Maps) -> Garment:
        region = self._region(index)
        left, top, width, height = cv2.boundingRect(region)
        places = np.flatnonzero(region)
        # At random, since every nth pixel might fall on the same stripe.
        chosen = np.random.default_rng(0).choice(places, min(SAMPLES, len(places)), replace=False)
        rows, columns = np.divmod(chosen, region.shape[1])
        on_grid = [
            ((axis + 0.5) * coarse / fine - 0.5).astype(np.float32)[None]
            for axis, coarse, fine in zip(
                (rows, columns), probability.shape, region.shape, strict=True
            )
        ]
        sampled = cv2.remap(
            probability, on_grid[1], on_grid[0], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        return Garment(
            label=self.labels[index],
            confidence=round(float(sampled.mean()), 3),
            area=len(places),
            box=(left, top, width, height),
            colour=main_colour(self.photo[rows, columns]),
        )


def main_colour(pixels: NDArray[np.uint8]) -> str:
    """The commonest colour, found by mean shift. The mean of red and white stripes is pink."""
    cells = np.ravel_multi_index(tuple(pixels.T // 32), (8, 8, 8))
    centre = pixels[cells == np.bincount(cells).argmax()].mean(0)
    for _ in range(4):
        centre = pixels[np.linalg.norm(pixels - centre, axis=1) <= COLOUR_RADIUS].mean(0)
    return "#" + bytes(round(channel) for channel in centre).hex()
