"""Drawing a photo and its mask in the same strokes, for the sample dataset."""

import cmath
import colorsys
import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

Point = complex
Colour = tuple[int, int, int]

OVERSAMPLING = 2  # Smooths the photo's edges.


def colour(hue: float, saturation: float, value: float) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(hue % 1, saturation, value)
    return round(255 * red), round(255 * green), round(255 * blue)


@dataclass(frozen=True)
class Cloth:
    label: str
    colour: Colour
    pattern: str | None = None  # "stripes" or "dots".


class Canvas:
    """A street, and somewhere on it the origin of a figure whose height is 1."""

    def __init__(self, size: tuple[int, int], labels: Sequence[str], rng: random.Random) -> None:
        self._labels, self._rng = labels, rng
        height, width = (OVERSAMPLING * side for side in size)
        self._photo = _street(width, height, rng)
        self._mask = Image.new("L", (width, height))
        self._origin = complex(width * rng.uniform(0.38, 0.62), height * rng.uniform(0.47, 0.53))
        scale = min(height, 1.5 * width) * rng.uniform(0.7, 0.92)
        self._axis = cmath.rect(scale, rng.uniform(-0.07, 0.07))

    def polygon(self, cloth: Cloth, corners: Sequence[Point]) -> None:
        shape = Image.new("1", self._mask.size)
        ImageDraw.Draw(shape).polygon([self._place(corner) for corner in corners], fill=1)
        self._fill(cloth, shape)

    def ellipse(self, cloth: Cloth, centre: Point, half_width: float, half_height: float) -> None:
        rim = (cmath.rect(1, step * cmath.tau / 24) for step in range(24))
        self.polygon(cloth, [centre + half_width * p.real + half_height * p.imag * 1j for p in rim])

    def stroke(self, cloth: Cloth, points: Sequence[Point], width: float) -> None:
        """A line with round ends and joints."""
        shape = Image.new("1", self._mask.size)
        draw = ImageDraw.Draw(shape)
        pixels, radius = [self._place(point) for point in points], width * abs(self._axis) / 2
        draw.line(pixels, fill=1, width=round(2 * radius))
        for pixel in pixels:
            draw.circle(pixel, radius, fill=1)
        self._fill(cloth, shape)

    def finish(self) -> tuple[Image.Image, Image.Image]:
        """The photo, under uneven light and with a sensor's noise, and its mask."""
        photo = self._photo.reduce(OVERSAMPLING)
        noise = np.random.default_rng(self._rng.getrandbits(32))
        lamps = Image.fromarray(noise.uniform(0.82, 1.12, (5, 4)).astype(np.float32))
        light = np.asarray(lamps.resize(photo.size, Image.Resampling.BICUBIC))[..., None]
        lit = np.asarray(photo) * light + 4 * noise.standard_normal(light.shape, np.float32)
        mask = self._mask.resize(photo.size, Image.Resampling.NEAREST)
        return Image.fromarray(lit.clip(0, 255).astype(np.uint8)), mask

    def _place(self, point: Point) -> tuple[float, float]:
        pixel = self._origin + point * self._axis
        return pixel.real, pixel.imag

    def _fill(self, cloth: Cloth, shape: Image.Image) -> None:
        if (box := shape.getbbox()) is None:
            return
        shape = shape.crop(box)
        self._mask.paste(self._labels.index(cloth.label), box, shape)
        self._photo.paste(cloth.colour, box, shape)
        if cloth.pattern:
            period = 0.04 * abs(self._axis)
            y, x = (axis / period % 1 for axis in np.ogrid[box[1] : box[3], box[0] : box[2]])
            motif = y < 0.3 if cloth.pattern == "stripes" else np.hypot(x - 0.5, y - 0.5) < 0.22
            pale = tuple((channel + 2 * 255) // 3 for channel in cloth.colour)
            self._photo.paste(pale, box, Image.fromarray(motif & np.asarray(shape)))


def _street(width: int, height: int, rng: random.Random) -> Image.Image:
    def muted() -> Colour:
        return colour(rng.random(), rng.uniform(0, 0.3), rng.uniform(0.5, 0.95))

    street = Image.new("RGB", (width, height), muted())
    draw = ImageDraw.Draw(street)
    horizon = height * rng.uniform(0.55, 0.85)
    for _ in range(rng.randint(2, 7)):
        left, top = width * rng.uniform(-0.2, 1), horizon * rng.uniform(-0.1, 0.9)
        right, bottom = left + width * rng.uniform(0.1, 0.4), top + height * rng.uniform(0.1, 0.6)
        rng.choice([draw.rectangle, draw.rectangle, draw.ellipse])(
            (left, top, right, bottom), fill=muted()
        )
    draw.rectangle((0, horizon, width, height), fill=muted())
    return street
