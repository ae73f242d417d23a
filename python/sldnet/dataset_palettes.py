"""Masks whose palette an editor or a PNG optimiser has renumbered.

Such a mask looks as it did, but its pixels now name other labels.
"""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import ImageOps

from sldnet.dataset import Sample
from sldnet.errors import SldnetError
from sldnet.images import BLACK, IGNORE, WHITE, Colour, Mask, open_image, palette

MOST_COMPARED = 8  # Every mask may have a palette of its own.


def renumbered_masks(samples: Sequence[Sample]) -> Iterator[str]:
    """An error for each mask that has our colours, or the other masks', at other indices."""
    masks: dict[bytes, list[Path]] = {}
    for sample in samples:
        if table := _read_palette(sample.mask_path):
            masks.setdefault(table, []).append(sample.mask_path)
    commonest = sorted(masks, key=lambda table: -len(masks[table]))[:MOST_COMPARED]
    for table, paths in masks.items():
        own, count = _indices(table), samples[0].label_count
        if ours := _our_labels(table, count):
            references, remedy = [ours], "`prepare_dataset.py folder` makes a mended copy"
        else:
            references = [_labels(t, count) for t in commonest if len(masks[t]) >= len(paths)]
            remedy = "save it with the other masks' palette"
        if faults := [fault for other in references if (fault := _moved_colour(own, other))]:
            yield from (f"{path}: {faults[0]}; {remedy}" for path in paths)


def mended_mask(sample: Sample) -> Mask | None:
    """The mask by its colours, if they are ours and have been renumbered."""
    table = _read_palette(sample.mask_path)
    ours = _our_labels(table, sample.label_count)
    if not ours or not _moved_colour(_indices(table), ours):
        return None
    lookup = np.full(256, IGNORE, np.uint8)
    lookup[: len(table) // 3] = [ours[colour] for colour in _colours(table)]
    with open_image(sample.mask_path) as image:
        return lookup.take(np.asarray(ImageOps.exif_transpose(image), np.uint8))


@functools.lru_cache(MOST_COMPARED)  # Most masks share one palette.
def _our_labels(table: bytes, label_count: int) -> Mapping[Colour, int] | None:
    """The label of each of our colours, if the palette has no other."""
    own, ours = _indices(table), _labels(palette().tobytes(), label_count)
    # Anyone might choose black, white and pure green for three labels.
    is_plain = own.get(BLACK) == 0 and WHITE in own and all(set(c) <= {0, 255} for c in own)
    return ours if own and not is_plain and ours.keys() >= set(_colours(table)) else None


def _moved_colour(own: Mapping[Colour, int], expected: Mapping[Colour, int]) -> str | None:
    if own.keys() <= expected.keys():  # Otherwise it is another palette altogether.
        for colour, index in own.items():
            if index != expected[colour]:
                return (
                    f"its palette was renumbered, so the colour {','.join(map(str, colour))} is "
                    f"label {index} and not {expected[colour]}"
                )
    return None


def _read_palette(path: Path) -> bytes:
    """From the header alone. Empty if there is none, or if the file is bad, which others tell."""
    with suppress(SldnetError), open_image(path) as image:
        if image.format == "PNG" and image.mode == "P" and image.palette:
            return bytes(image.palette.palette)
    return b""


def _labels(table: bytes, label_count: int) -> dict[Colour, int]:
    return {colour: i for colour, i in _indices(table).items() if i < label_count or i == IGNORE}


def _indices(table: bytes) -> dict[Colour, int]:
    """Where each colour is, if it stands once. A palette of greys holds the labels themselves."""
    colours = _colours(table)
    if all(len(set(colour)) == 1 for colour in colours):
        return {}
    counts = Counter(colours)
    return {colour: index for index, colour in enumerate(colours) if counts[colour] == 1}


def _colours(table: bytes) -> list[Colour]:
    return list(zip(table[0::3], table[1::3], table[2::3], strict=False))
