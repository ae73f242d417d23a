"""The sample dataset: dressed figures, drawn from a seed, so that nothing needs downloading."""

import io
import math
import random
from dataclasses import dataclass
from functools import partial

import numpy as np

from sldnet.prepare.canvas import Canvas, Cloth, Point, colour
from sldnet.prepare.source import Annotated, Item, Source

SIZE = (288, 192)  # Height, width.
LABELS = [
    *("background", "skin", "hair", "hat", "sunglasses", "top", "jacket"),
    *("dress", "skirt", "pants", "shorts", "shoes", "bag"),
]

# Each garment's usual hue, in turns. As in the street, colour is a hint but no proof: hues
# overlap, and one garment in ten takes any.
HUES = {
    **{"top": 0.16, "jacket": 0.38, "dress": 0.97, "skirt": 0.8},
    **{"pants": 0.61, "shorts": 0.5, "hat": 0.72, "bag": 0.06},
}
DOWN = 1j  # Points are complex numbers, x + iy, in units of the figure's height.


@dataclass(frozen=True)
class Pose:
    """Joints around the middle of the hips. A limb runs from the trunk outwards."""

    neck: Point
    head: Point
    arms: list[list[Point]]
    legs: list[list[Point]]

    def trunk(self, hem: float) -> list[Point]:
        """The outline from the shoulders down to `hem` below the hips."""
        left, right = self.arms[0][0], self.arms[1][0]
        waist = [-0.068 - 0.08j, -0.085 + hem * DOWN, 0.085 + hem * DOWN, 0.068 - 0.08j]
        return [left - 0.01 - 0.025j, *waist, right + 0.01 - 0.025j, self.neck]


def drawn_source(count: int, seed: int, size: tuple[int, int]) -> Source:
    items = [
        Item(f"{index:04}", "the sample", partial(_draw, f"{seed}/{index}", size))
        for index in range(count)
    ]
    return Source("the sample", LABELS, items)


def _draw(seed: str, size: tuple[int, int]) -> Annotated:
    rng = random.Random(seed)
    canvas = Canvas(size, LABELS, rng)
    _dress(canvas, _pose(rng), rng)
    photo, mask = canvas.finish()
    file = io.BytesIO()
    photo.save(file, "JPEG", quality=90)
    return file.getvalue(), np.array(mask)


def _pose(rng: random.Random) -> Pose:
    def limb(start: Point, side: int, length: float, swing: float, bend: float) -> list[Point]:
        joints = [start]
        for angle in (swing, swing + bend):
            joints.append(joints[-1] + length * complex(side * math.sin(angle), math.cos(angle)))
        return joints

    neck = complex(rng.uniform(-0.03, 0.03), -0.31)
    arms, legs = [], []
    for side in (-1, 1):
        swing = rng.uniform(0.15, 0.6) if rng.random() < 0.8 else rng.uniform(0.6, 2.2)
        arms.append(limb(neck + side * 0.095 + 0.04j, side, 0.15, swing, rng.uniform(-1.1, 0.6)))
        legs.append(limb(side * 0.045, side, 0.23, rng.uniform(-0.03, 0.3), rng.uniform(-0.3, 0)))
    return Pose(neck, neck + complex(rng.uniform(-0.015, 0.015), -0.085), arms, legs)


def _cloth(label: str, rng: random.Random) -> Cloth:
    hue = rng.gauss(HUES[label], 0.045) if rng.random() < 0.9 else rng.random()
    ground = colour(hue, rng.uniform(0.5, 0.95), rng.uniform(0.5, 0.95))
    pattern = rng.choice(["stripes", "dots", None, None]) if label != "pants" else None
    return Cloth(label, ground, pattern)


def _part(limb: list[Point], share: float) -> list[Point]:
    """The first `share` of a limb."""
    start, middle, end = limb
    if share <= 0.5:
        return [start, start + (middle - start) * 2 * share]
    return [start, middle, middle + (end - middle) * (2 * share - 1)]


def _dress(canvas: Canvas, pose: Pose, rng: random.Random) -> None:
    tone = rng.random()
    skin = Cloth("skin", colour(0.065, 0.55 - 0.3 * tone, 0.42 + 0.55 * tone))
    hair = Cloth("hair", colour(rng.uniform(0.03, 0.12), 0.65, rng.uniform(0.08, 0.45)))
    if rng.random() < 0.6:
        canvas.stroke(hair, [pose.head, pose.head + rng.uniform(0.04, 0.12) * DOWN], 0.16)
    for leg in pose.legs:
        canvas.stroke(skin, leg, 0.062)
    bottom = rng.choice(["dress", "skirt", "pants", "shorts"])
    _draw_bottom(canvas, pose, cloth := _cloth(bottom, rng), rng)
    shoes = Cloth("shoes", colour(rng.random(), 0.5, rng.uniform(0.05, 0.3)))
    for side, leg in zip((-1, 1), pose.legs, strict=True):
        shaft = leg[2] + (leg[1] - leg[2]) * rng.uniform(0.05, 0.25)
        canvas.stroke(shoes, [shaft, leg[2] + 0.02j, leg[2] + side * 0.04 + 0.03j], 0.068)
    _draw_top(canvas, pose, skin, cloth if bottom == "dress" else _cloth("top", rng), rng)
    _draw_head(canvas, pose, skin, hair, rng)
    if rng.random() < 0.5:
        bag, hand = _cloth("bag", rng), rng.choice(pose.arms)[2]
        canvas.stroke(bag, [hand - 0.035 + 0.06j, hand, hand + 0.035 + 0.06j], 0.012)
        corners = [-0.06 + 0.05j, 0.06 + 0.05j, 0.075 + 0.17j, -0.075 + 0.17j]
        canvas.polygon(bag, [hand + corner for corner in corners])


def _draw_bottom(canvas: Canvas, pose: Pose, cloth: Cloth, rng: random.Random) -> None:
    if cloth.label in ("pants", "shorts"):
        length = rng.uniform(0.85, 1) if cloth.label == "pants" else rng.uniform(0.2, 0.35)
        for leg in pose.legs:
            canvas.stroke(cloth, _part(leg, length), 0.088)
        canvas.polygon(cloth, [-0.07 - 0.08j, 0.07 - 0.08j, 0.088 + 0.04j, -0.088 + 0.04j])
    else:
        length, flare = rng.uniform(0.35, 0.75), rng.uniform(0.05, 0.11)
        left, right = (_part(leg, length)[-1] for leg in pose.legs)
        canvas.polygon(cloth, [-0.07 - 0.08j, 0.07 - 0.08j, right + flare, left - flare])


def _draw_top(canvas: Canvas, pose: Pose, skin: Cloth, top: Cloth, rng: random.Random) -> None:
    canvas.polygon(top, pose.trunk(rng.uniform(-0.06, -0.01)))
    canvas.stroke(skin, [pose.head, pose.neck + 0.01j], 0.052)
    sleeves, length = top, rng.choice([0.12, 0.3, 0.55, 0.9])
    if rng.random() < 0.4:
        sleeves, length, hem = _cloth("jacket", rng), 0.9, rng.uniform(-0.03, 0.1) * DOWN
        for side, arm in zip((-1, 1), pose.arms, strict=True):
            front = [pose.neck + side * 0.03, side * 0.03 + hem, side * 0.105 + hem]
            canvas.polygon(sleeves, [*front, arm[0] + side * 0.015 - 0.025j])
    for arm in pose.arms:
        canvas.stroke(skin, arm, 0.046)
        canvas.stroke(sleeves, _part(arm, length - 0.04), 0.062)


def _draw_head(canvas: Canvas, pose: Pose, skin: Cloth, hair: Cloth, rng: random.Random) -> None:
    head = pose.head
    canvas.ellipse(hair, head - 0.018j, 0.07, 0.07)
    canvas.ellipse(skin, head + 0.008j, 0.052, 0.06)
    canvas.stroke(Cloth("skin", (150, 70, 70)), [head - 0.012 + 0.04j, head + 0.012 + 0.04j], 0.006)
    eyes = [head - 0.024, head + 0.024]
    if rng.random() < 0.4:
        canvas.stroke(Cloth("sunglasses", (15, 15, 25)), [eyes[0] - 0.012, eyes[1] + 0.012], 0.036)
    else:
        for eye in eyes:
            canvas.ellipse(Cloth("skin", (50, 35, 30)), eye, 0.006, 0.006)
    if rng.random() < 0.4:
        hat = _cloth("hat", rng)
        canvas.ellipse(hat, head - 0.075j, 0.066, 0.048)
        canvas.ellipse(hat, head - 0.048j, rng.uniform(0.08, 0.125), 0.02)
