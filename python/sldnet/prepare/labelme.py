"""LabelMe: one JSON file of shapes for each photo."""

import base64
import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from sldnet.console import warn
from sldnet.errors import SldnetError
from sldnet.files import as_stored, normal, read_json, read_lines
from sldnet.images import IGNORE, check_size, open_image
from sldnet.prepare.download import Download
from sldnet.prepare.source import (
    Annotated,
    Item,
    Source,
    expecting,
    is_background,
    split_named_by,
    unsplit_if_alone,
    whole_number,
)

IGNORED = "__ignore__"
LINE_WIDTH, POINT_RADIUS = 10, 5  # As LabelMe's own converter draws them.


def read_labelme(download: Download) -> Source:
    """Labels are in the order of a labels.txt, if there is one, and else of the alphabet."""
    names: set[str] = set()
    paths, errors = [], []
    for path in download.find("*.json"):
        try:
            document = read_json(path)
            if not isinstance(document, dict) or "shapes" not in document:
                warn(f"{path}: holds no LabelMe shapes, so it is left out")
                continue
            with expecting("LabelMe JSON", path):
                names.update(map(_label, document["shapes"]))
            paths.append(path)
        except SldnetError as error:
            errors.append(str(error))
    if not names and not errors:
        raise SldnetError(f"{download.source}: holds no LabelMe JSON with shapes")
    listed = [name for file in download.find("labels.txt") for name in read_lines(file)]
    ordered = dict.fromkeys([*listed, *sorted(names)])
    reserved = dict.fromkeys(filter(is_background, ordered), 0) | {IGNORED: IGNORE}
    background = next(filter(is_background, ordered), "_background_")
    labels = [background, *(name for name in ordered if name not in reserved)]
    index_of = {name: index for index, name in enumerate(labels)} | reserved

    is_flat = len({path.stem for path in paths}) == len(paths)
    items = []
    for path in paths:
        relative = path.absolute().relative_to(download.root.absolute())
        stem = path.stem if is_flat else relative.with_suffix("").as_posix()
        load = partial(_load, path, index_of, download.images)
        items.append(Item(stem, path, load, split_named_by(relative.parent)))
    return Source(download.source, labels, unsplit_if_alone(items), errors)


def _load(path: Path, index_of: Mapping[str, int], images: Path | None) -> Annotated:
    document = read_json(path)  # Again, since all the embedded photos may not fit in memory.
    size = whole_number(document, "imageWidth"), whole_number(document, "imageHeight")
    check_size(*size, path)
    mask = Image.new("L", size)
    for shape in document["shapes"]:  # Later shapes paint over earlier ones.
        _draw(ImageDraw.Draw(mask), shape, index_of[_label(shape)], path)
    if document.get("imageData"):
        return base64.b64decode(document["imageData"]), np.array(mask)
    name = Path(document["imagePath"].replace("\\", "/"))
    return as_stored(images / name.name if images else path.parent / name), np.array(mask)


def _label(shape: Mapping[str, Any]) -> str:
    return normal(shape["label"].strip())


def _draw(draw: ImageDraw.ImageDraw, shape: Mapping[str, Any], index: int, path: Path) -> None:
    points = [(float(x), float(y)) for x, y in shape["points"]]
    if not np.isfinite(points).all():
        raise SldnetError(f"{path}: a point of {shape['label']!r} is not a number")
    match shape.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle":
            draw.polygon(points, fill=index, outline=index)
        case "rectangle":
            xs, ys = zip(*points, strict=True)
            draw.rectangle((min(xs), min(ys), max(xs), max(ys)), fill=index)
        case "circle":
            draw.circle(points[0], math.dist(*points), fill=index)
        case "line" | "linestrip":
            draw.line(points, fill=index, width=LINE_WIDTH)
        case "point" | "points":
            for point in points:
                draw.circle(point, POINT_RADIUS, fill=index)
        case "mask":
            with open_image(path, base64.b64decode(shape["mask"])) as patch:
                inside = Image.fromarray(np.asarray(patch.convert("L")) > 0)
            left, top = (int(min(axis)) for axis in zip(*points, strict=True))
            draw.bitmap((left, top), inside, fill=index)
        case other:
            raise SldnetError(f"{path}: has a shape of the unknown type {other!r}")
