"""COCO JSON with polygons or either kind of RLE, as ModaNet and Fashionpedia have it."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as rle

from sldnet.console import counted, warn
from sldnet.errors import SldnetError
from sldnet.files import normal, read_json
from sldnet.images import check_size
from sldnet.prepare.coco_photos import Listing, PhotoFinder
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

# Fashionpedia's sleeves, zippers and the like lie on top of garments, and would hide them.
PARTS = "garment parts"
PART_SUPERCATEGORIES = {PARTS, "closures", "decorations"}

Shape = tuple[int, Any]  # A label's index and a segmentation.


def read_coco(download: Download) -> Source:
    """Reads every JSON file of the download. A file's name or folder may tell its split."""
    labels = ["background"]
    outlined: list[tuple[Listing, Any, list[Shape]]] = []
    for path in download.find("*.json"):
        coco = _read(path)
        if not isinstance(coco, dict) or not coco.get("annotations"):
            warn(f"{path}: holds no COCO annotations, so it is left out")
            continue
        split = split_named_by(path.absolute().relative_to(download.root.absolute()))
        with expecting("COCO JSON", path):
            indices = _index_categories(coco["categories"], labels, path)
            shapes = _shapes_by_image(coco, indices, path)
            for image in coco["images"]:
                if image["id"] in shapes:
                    listing = Listing.of(path, image["file_name"], split)
                    outlined.append((listing, image, shapes[image["id"]]))
            if bare := len(coco["images"]) - len(shapes):
                warn(f"{path}: left out {counted(bare, 'photo')} with no outline")
    if not outlined:
        raise SldnetError(
            f"{download.source}: holds no COCO JSON with outlines (boxes will not do)"
        )
    if not download.photos:
        raise SldnetError(f"{download.source}: has no photos with it; name them with --images")
    listings = [listing for listing, _, _ in outlined]
    finder = PhotoFinder(download.photos, listings)
    stems = _stems(listings, finder)
    items = [
        Item(stem, f"{x.json_path}, {x.name}", partial(_load, finder, x, image, shapes), x.split)
        for stem, (x, image, shapes) in zip(stems, outlined, strict=True)
    ]
    return Source(download.source, labels, unsplit_if_alone(items))


def _stems(listings: Sequence[Listing], finder: PhotoFinder) -> list[str]:
    """Where each split or folder numbers its photos afresh, its name goes in front."""
    stems = [str(listing.name.with_suffix("")) for listing in listings]
    if len(set(stems)) == len(stems) or finder.has_shared_photo():
        return stems
    folders = (x.split or x.json_path.absolute().parent.name for x in listings)
    longer = [f"{folder}/{stem}" for folder, stem in zip(folders, stems, strict=True)]
    return longer if len(set(longer)) == len(longer) else stems


def _read(path: Path) -> Any:
    if path.stat().st_size < 1024 and b"git-lfs" in path.read_bytes():
        raise SldnetError(f"{path}: is a Git LFS pointer; run `git lfs pull` to fetch the file")
    return read_json(path)


def _index_categories(
    categories: Sequence[Any], labels: list[str], path: Path
) -> dict[Any, int | None]:
    """The label of each category id, or None for a part. Adds new names to `labels`."""
    parts = []
    if any(category.get("supercategory") == PARTS for category in categories):
        parts = [c for c in categories if c.get("supercategory") in PART_SUPERCATEGORIES]
        warn(f"{path}: left out these parts of garments: {'; '.join(c['name'] for c in parts)}")
    indices: dict[Any, int | None] = {}
    for category in categories:
        name = normal(category["name"].strip())
        if category in parts:
            indices[category["id"]] = None
        elif is_background(name):
            labels[0], indices[category["id"]] = name, 0
        else:
            if name not in labels:
                labels.append(name)
            indices[category["id"]] = labels.index(name)
    return indices


def _shapes_by_image(
    coco: Mapping[str, Any], indices: Mapping[Any, int | None], path: Path
) -> dict[Any, list[Shape]]:
    images = {image["id"] for image in coco["images"]}
    shapes: dict[Any, list[Shape]] = {}
    boxes = 0
    for annotation in coco["annotations"]:
        for key, known in (("category_id", indices), ("image_id", images)):
            if annotation[key] not in known:
                raise SldnetError(
                    f"{path}: an annotation has the unknown {key} {annotation[key]!r}"
                )
        if not annotation.get("segmentation"):
            boxes += 1
        elif (index := indices[annotation["category_id"]]) is not None:
            shapes.setdefault(annotation["image_id"], []).append(
                (index, annotation["segmentation"])
            )
    if boxes:
        warn(f"{path}: left out {counted(boxes, 'annotation')} with no outline")
    return shapes


def _load(
    finder: PhotoFinder, listing: Listing, image: Mapping[str, Any], shapes: list[Shape]
) -> Annotated:
    """COCO gives no depth order. The smaller of two shapes goes on top, as a belt on a dress."""
    photo = finder.find(listing)
    height, width = whole_number(image, "height"), whole_number(image, "width")
    check_size(width, height, photo)
    regions = [(index, _runs(shape, height, width)) for index, shape in shapes]
    mask = np.zeros(width * height, np.uint8)
    for index, runs in sorted(regions, key=lambda region: -sum(region[1][1::2])):
        mask[np.repeat(np.arange(len(runs)) % 2 == 1, runs)] = index
    return photo, mask.reshape(width, height).T


def _runs(segmentation: Any, height: int, width: int) -> list[int]:
    """The lengths of the runs down the columns, outside and inside by turns."""
    if not isinstance(segmentation, dict):
        segmentation = _rasterise(segmentation, height, width)
    if list(segmentation["size"]) != [height, width]:
        raise ValueError(f"an RLE has the size {segmentation['size']}, not {[height, width]}")
    counts = segmentation["counts"]
    runs = _unpack_counts(counts) if isinstance(counts, str) else list(counts)
    if sum(runs) != height * width or min(runs) < 0:
        raise ValueError("an RLE's runs do not add up to its size")
    return runs


def _rasterise(polygons: Sequence[Any], height: int, width: int) -> dict[str, Any]:
    """To the very pixels that COCO's tools give. Their C code trusts its input, so check it."""
    flat = [np.ravel(np.asarray(polygon, float)) for polygon in polygons]
    if any(len(p) % 2 or not (abs(p) < 4 * max(height, width)).all() for p in flat):
        raise ValueError("a polygon lacks a coordinate, or lies far outside its photo")
    # Fewer than three corners enclose nothing, and pycocotools would take two for a box.
    corners = [polygon.tolist() for polygon in flat if len(polygon) >= 6] or [[0.0] * 6]
    merged = rle.merge(rle.frPyObjects(corners, height, width))
    return {"size": merged["size"], "counts": merged["counts"].decode()}


def _unpack_counts(packed: str) -> list[int]:
    """Five bits a character, lowest first. From the fourth on, a count is a difference."""
    counts: list[int] = []
    value = shift = 0
    for code in (ord(character) - 48 for character in packed):
        value |= (code & 0x1F) << shift
        shift += 5
        if not code & 0x20:
            value -= (1 << shift) if code & 0x10 else 0
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts
