"""Colour masks, as CVAT exports them and as Pascal VOC has them."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from sldnet.console import warn
from sldnet.dataset import check_labels, files_by_stem, match_stem
from sldnet.dataset_masks import read_mask, refuse_lossy
from sldnet.errors import SldnetError
from sldnet.files import read_lines
from sldnet.images import BLACK, IGNORE, WHITE, Colour, Mask, open_image
from sldnet.prepare.download import Download
from sldnet.prepare.source import (
    SPLIT_WORDS,
    Annotated,
    Item,
    Source,
    is_background,
    unsplit_if_alone,
)

VOC_LABELS = [
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat"),
    *("chair", "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant"),
    *("sheep", "sofa", "train", "tvmonitor"),
]


def read_voc(download: Download) -> Source:
    roots = {f.parent for path in download.files for f in path.parents if _is_mask_folder(f)}
    if len(roots) != 1:
        raise SldnetError(f"{download.source}: must hold one folder named SegmentationClass")
    root = roots.pop()
    colours = _read_colours(root)
    labels = _background_first(colours)
    check_labels(labels, root / "labelmap.txt")
    photo_folder = download.images or root / "JPEGImages"
    if not photo_folder.is_dir():
        raise SldnetError(f"{download.source}: has no JPEGImages; name the photos with --images")

    errors: list[str] = []
    photos = files_by_stem(photo_folder, errors)
    masks = files_by_stem(root / "SegmentationClass", errors)
    splits = _read_splits(root / "ImageSets" / "Segmentation", masks, errors)
    # White in a grey mask is a label's colour or the index for ignore, and the same in all masks.
    grey_is_colour = WHITE in colours.values() and all(
        (grey,) * 3 in (BLACK, *colours.values())
        for path in masks.values()
        for grey in _greys(path)
    )

    def load(stem: str) -> Annotated:
        if stem not in photos:
            raise SldnetError(f"{masks[stem]}: has no photo in {photo_folder}")
        return photos[stem], _read_colour_mask(masks[stem], colours, labels, grey_is_colour)

    items = [Item(stem, masks[stem], partial(load, stem), splits.get(stem)) for stem in masks]
    return Source(download.source, labels, unsplit_if_alone(items), errors)


def _is_mask_folder(folder: Path) -> bool:
    return folder.name == "SegmentationClass"


def _voc_colour(index: int) -> Colour:
    """VOC deals an index's bits out to red, green and blue, from their highest bit down."""
    return tuple(
        sum((index >> (3 * place + channel) & 1) << (7 - place) for place in range(3))
        for channel in range(3)
    )


def _read_colours(root: Path) -> dict[str, Colour]:
    if (labelmap := root / "labelmap.txt").exists():
        return _read_labelmap(labelmap)
    names = VOC_LABELS
    if (listed := root / "class_names.txt").exists():  # LabelMe's converter writes this.
        names = [name for name in read_lines(listed) if name != "__ignore__"]
        check_labels(names, listed)
        if not is_background(names[0]):
            raise SldnetError(f"{listed}: must begin with _background_, not {names[0]!r}")
    else:
        warn(f"{labelmap}: missing, so the labels are Pascal VOC's: {', '.join(names[1:4])} ...")
    return {name: _voc_colour(index) for index, name in enumerate(names)}


def _read_labelmap(path: Path) -> dict[str, Colour]:
    colours: dict[str, Colour] = {}
    for line in read_lines(path):
        if line.startswith("#"):
            continue
        name, _, rest = (part.strip() for part in line.partition(":"))
        channels = [channel.strip() for channel in rest.partition(":")[0].split(",")]
        if len(channels) != 3 or not all(c.isdecimal() and int(c) < 256 for c in channels):
            raise SldnetError(f"{path}: {line!r} is not like `skirt:128,0,0::`")
        colour = tuple(map(int, channels))
        if name in colours or colour in colours.values():
            raise SldnetError(f"{path}: {line!r} repeats an earlier name or colour")
        colours[name] = colour
    return colours


def _background_first(colours: dict[str, Colour]) -> list[str]:
    named = [name for name in colours if is_background(name)]
    black = [name for name, colour in colours.items() if colour == BLACK]
    background = [*named, *black, "background"][0]
    return [background, *(name for name in colours if name != background)]


def _read_splits(folder: Path, masks: dict[str, Path], errors: list[str]) -> dict[str, str]:
    splits: dict[str, str] = {}
    for path in sorted(folder.glob("*.txt")):
        if split := SPLIT_WORDS.get(path.stem.lower()):
            for line in read_lines(path):
                if (stem := match_stem(line, masks)) is None:
                    errors.append(f"{path}: lists {line!r}, but there is no such mask")
                elif splits.setdefault(stem, split) != split:
                    errors.append(f"{path}: lists {line!r}, which is in {splits[stem]} too")
    return splits


def _greys(path: Path) -> list[int]:
    """The values of a grey mask. A bad file is told when it is read."""
    with suppress(SldnetError), open_image(path) as image:
        if image.mode in ("1", "L"):
            return [value for value, count in enumerate(image.histogram()) if count]
    return []


def _read_colour_mask(
    path: Path, colours: dict[str, Colour], labels: list[str], grey_is_colour: bool
) -> Mask:
    """By its colours if all are labels', and else by the values of its one channel."""
    with open_image(path) as image:
        refuse_lossy(image, path)
        ImageOps.exif_transpose(image, in_place=True)
        mode = image.mode
        if mode not in ("P", "RGB", "RGBA") and not (grey_is_colour and mode in ("1", "L")):
            return _read_index_mask(path, colours, labels)
        label_of = {_voc_colour(IGNORE): IGNORE}
        label_of |= {colours.get(name, BLACK): index for index, name in enumerate(labels)}
        by_colour, unknown = _look_up(np.asarray(image.convert("RGB")), label_of)
    if not unknown:
        return by_colour
    if mode == "P":
        by_index = _read_index_mask(path, colours, labels)
        # The palette is only for show, unless a label's colour in it contradicts its index.
        if ((by_colour == by_index) | (by_colour == IGNORE) | (by_index == IGNORE)).all():
            return by_index
    raise SldnetError(
        f"{path}: has the colour {','.join(map(str, unknown[0]))}, which is no "
        "label's; add it to labelmap.txt, or export the masks without smoothing"
    )


def _read_index_mask(path: Path, colours: dict[str, Colour], labels: list[str]) -> Mask:
    """Its values count the lines of labelmap.txt."""
    names = list(colours) if labels[0] in colours else labels
    lookup = np.full(256, IGNORE, np.uint8)
    lookup[: len(names)] = [labels.index(name) for name in names]
    return lookup[read_mask(path, len(names))]


def _look_up(pixels: NDArray[np.uint8], label_of: dict[Colour, int]) -> tuple[Mask, list[Colour]]:
    """Each pixel's label, and the colours that have none."""
    codes = pixels @ np.array([1 << 16, 1 << 8, 1], np.uint32)
    used = np.unique(codes)
    colours = [tuple(int(code).to_bytes(3, "big")) for code in used]
    indices = np.array([label_of.get(colour, IGNORE) for colour in colours], np.uint8)
    return indices[np.searchsorted(used, codes)], [c for c in colours if c not in label_of]
