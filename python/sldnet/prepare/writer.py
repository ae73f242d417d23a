"""Writing a dataset folder, whole or not at all."""

import filecmp
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from sldnet.console import progress, warn
from sldnet.dataset import SPLITS, check_labels, draw_splits
from sldnet.dataset_check import raise_all
from sldnet.dataset_masks import as_mask, fit_mask
from sldnet.errors import SldnetError
from sldnet.files import normal, scratch_folder, sync_tree, visible_files, write_lines
from sldnet.images import mask_image, open_image, photo_digest, read_oriented_photo
from sldnet.prepare.download import stays_inside
from sldnet.prepare.label_table import LabelTable
from sldnet.prepare.source import Item, Source, expecting
from sldnet.threads import thread_map

# labels.txt comes last: without it, a folder is not a dataset.
PARTS = ("images", "masks", *(f"{split}.txt" for split in SPLITS), "labels.txt")


@contextmanager
def staged_dataset(out: Path) -> Iterator[Path]:
    """Yields a folder to write a dataset in, and then moves that to `out`.

    Whatever else `out` holds, such as a pairs LMDB, stays. So does an identical dataset.
    """
    out = out.resolve()
    if out.is_file():
        raise SldnetError(f"{out}: is a file; choose another --out")
    with scratch_folder(out / "dataset" if out.exists() else out) as scratch:
        staging = scratch / "dataset"
        staging.mkdir()
        yield staging
        sync_tree(staging)
        if not out.exists():
            staging.rename(out)
            return
        for part in PARTS:
            if (out / part).exists() and not _is_same(staging / part, out / part):
                raise SldnetError(
                    f"{out / part}: already exists, with other contents; choose another --out"
                )
        for part in PARTS:
            if not (out / part).exists():
                (staging / part).rename(out / part)


def write_dataset(source: Source, folder: Path, table: LabelTable | None, seed: int) -> None:
    """Photos are copied byte for byte. Every bad item is told at once."""
    if len(source.labels) < 2:  # The errors may be why.
        raise_all(source.errors, source.name)
    check_labels(list(map(normal, source.labels)), source.name)
    labels, lookup = table.apply(source.labels) if table else (source.labels, None)
    if not source.items and not source.errors:
        raise SldnetError(f"{source.name}: holds no annotated photo")
    raise_all(list(_bad_stems(source.items)), source.name)
    write = partial(_write_item, folder=folder, label_count=len(source.labels), lookup=lookup)
    results = progress(thread_map(write, source.items), "Preparing", len(source.items))
    errors = list(source.errors)
    copies: dict[bytes, list[Item]] = {}
    for item, result in zip(source.items, results, strict=True):
        if isinstance(result, SldnetError):
            errors.append(str(result))
        else:
            copies.setdefault(result, []).append(item)
    raise_all(errors, source.name)
    for split, stems in _split(list(copies.values()), seed).items():
        write_lines(folder / f"{split}.txt", sorted(stems))
    write_lines(folder / "labels.txt", labels)


def _bad_stems(items: Sequence[Item]) -> Iterator[str]:
    counts = Counter(normal(item.stem) for item in items)
    for item in items:
        parts = PurePosixPath(item.stem).parts
        is_hidden = not parts or any(part.startswith(".") for part in parts)
        fits_a_line = item.stem == item.stem.strip() and not any(
            c < " " or "\ud800" <= c <= "\udfff" for c in item.stem
        )
        if is_hidden or not fits_a_line or not stays_inside(item.stem):
            yield f"{item.origin}: {item.stem!r} cannot be a photo's name in a dataset; rename it"
        elif (count := counts[normal(item.stem)]) > 1:
            yield f"{item.origin}: {count} photos have the stem {item.stem!r}; rename or remove one"


def _write_item(
    item: Item, folder: Path, label_count: int, lookup: NDArray[np.uint8] | None
) -> bytes | SldnetError:
    """Returns the photo's digest, or what is wrong with the item."""
    try:
        with expecting("a valid annotation", item.origin):
            file, values = item.load()
        name = file if isinstance(file, Path) else Path(str(item.origin))
        if isinstance(file, Path) and not file.is_file():
            raise SldnetError(f"{file}: missing; it is the photo of {item.origin}")
        content = file.read_bytes() if isinstance(file, Path) else file
        photo, orientation = read_oriented_photo(name, content)
        if values.ndim != 2:
            raise SldnetError(f"{item.origin}: its mask has the shape {values.shape}")
        mask = fit_mask(as_mask(values, label_count, item.origin), photo, orientation, item.origin)
    except SldnetError as error:
        return error
    photo_path = folder / "images" / f"{item.stem}{_suffix(name, content)}"
    mask_path = folder / "masks" / f"{item.stem}.png"
    for path in (photo_path, mask_path):
        path.parent.mkdir(parents=True, exist_ok=True)
    photo_path.write_bytes(content)
    mask_image(mask if lookup is None else lookup[mask]).save(mask_path)
    return photo_digest(photo)


def _suffix(name: Path, content: bytes) -> str:
    with open_image(name, content) as image:
        return ".jpg" if image.format in ("JPEG", "MPO") else f".{image.format}".lower()


def _split(copies: Sequence[Sequence[Item]], seed: int) -> dict[str, list[str]]:
    """The source's split, or a seeded one. Copies of one photo never end up on both sides."""
    stems: dict[str, list[str]] = {split: [] for split in SPLITS}
    undecided = []
    for group in copies:
        given = [item.split for item in group if item.split]
        if not given:
            undecided.append([item.stem for item in group])
            continue
        split = max(given, key=SPLITS.index)
        for item in group:
            if item.split in (split, None):
                stems[split].append(item.stem)
            else:
                warn(f"{item.stem}: left out of {item.split}, since {split} has the same photo")
    empty = [split for split in SPLITS if not stems[split]]
    for split, drawn in draw_splits(undecided, empty, seed).items():
        stems[split] += drawn
    return stems


def _is_same(fresh: Path, existing: Path) -> bool:
    if fresh.is_file():
        return filecmp.cmp(fresh, existing, shallow=False)
    if not existing.is_dir():
        return False
    names = [path.relative_to(fresh) for path in visible_files(fresh)]
    return names == [path.relative_to(existing) for path in visible_files(existing)] and all(
        _is_same(fresh / name, existing / name) for name in names
    )
