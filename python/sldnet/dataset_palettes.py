"""Finding masks whose palette an editor or a PNG optimiser has renumbered.

Such a mask looks as it did, but its pixels now name other labels.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sldnet.dataset import Sample
from sldnet.errors import SldnetError
from sldnet.images import IGNORE, open_image, palette

Colour = tuple[int, ...]
MOST_COMPARED = 8  # Every mask may have a palette of its own.


def renumbered_masks(samples: Sequence[Sample]) -> Iterator[str]:
    """An error for each mask that has our colours, or the other masks', at other indices."""
    masks: dict[bytes, list[Path]] = {}
    for sample in samples:
        masks.setdefault(_read_palette(sample.mask_path), []).append(sample.mask_path)
    masks.pop(b"", None)
    if not masks:
        return

    def label_colours(table: bytes) -> dict[Colour, int]:
        count = samples[0].label_count
        return {colour: i for colour, i in _indices(table).items() if i < count or i == IGNORE}

    commonest = sorted(masks, key=lambda table: -len(masks[table]))[:MOST_COMPARED]
    usual = [(label_colours(table), len(masks[table])) for table in commonest]
    ours = label_colours(palette().tobytes())
    for table, paths in masks.items():
        own = _indices(table)
        references = [colours for colours, count in usual if count >= len(paths)]
        # Anyone might choose pure red or green, so those alone do not show the palette to be ours.
        if own.keys() <= ours.keys() and any(set(colour) - {0, 255} for colour in own):
            references = [ours]
        if faults := [fault for other in references if (fault := _moved_colour(own, other))]:
            yield from (f"{path}: {faults[0]}" for path in paths)


def _moved_colour(own: Mapping[Colour, int], expected: Mapping[Colour, int]) -> str | None:
    if own.keys() <= expected.keys():  # Otherwise it is another palette altogether.
        for colour, index in own.items():
            if index != expected[colour]:
                return (
                    f"its palette was renumbered, so the colour {','.join(map(str, colour))} is "
                    f"label {index} and not {expected[colour]}; save it with its first palette, or "
                    "convert the masks by colour with `prepare_dataset.py voc`"
                )
    return None


def _read_palette(path: Path) -> bytes:
    """From the header alone. Empty if there is none, or if the file is bad, which others tell."""
    with suppress(SldnetError), open_image(path) as image:
        if image.format == "PNG" and image.mode == "P" and image.palette:
            return bytes(image.palette.palette)
    return b""


def _indices(table: bytes) -> dict[Colour, int]:
    """Where each colour is, if it stands once. A palette of greys holds the labels themselves."""
    colours = list(zip(table[0::3], table[1::3], table[2::3], strict=False))
    if all(len(set(colour)) == 1 for colour in colours):
        return {}
    counts = Counter(colours)
    return {colour: index for index, colour in enumerate(colours) if counts[colour] == 1}
