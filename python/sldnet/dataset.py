"""A dataset folder: images/, masks/, labels.txt and, optionally, a list for each split."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PurePosixPath

from sldnet.dataset_masks import fit_mask, read_mask
from sldnet.errors import SldnetError
from sldnet.files import normal, read_lines, visible_files
from sldnet.images import MAX_LABELS, Mask, Photo, is_photo, read_oriented_photo

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Sample:
    stem: str  # The path below images/, without its suffix.
    photo_path: Path
    mask_path: Path
    label_count: int

    def load(self) -> tuple[Photo, Mask]:
        """The upright photo and its mask, checked."""
        photo, orientation = read_oriented_photo(self.photo_path)
        return photo, fit_mask(self.load_mask(), photo, orientation, self.mask_path)

    def load_mask(self) -> Mask:
        """The mask as it is stored, which `load` may yet have to turn."""
        if not self.mask_path.exists():
            raise SldnetError(f"{self.mask_path}: missing; {self.photo_path.name} has no mask")
        return read_mask(self.mask_path, self.label_count)


@dataclass(frozen=True)
class Dataset:
    folder: Path  # Absolute.
    labels: list[str]
    splits: Mapping[str, list[Sample]]
    unlisted: list[Sample]  # Photos that are in no split.
    listing_errors: list[str]  # What is wrong with names and lists; `check_dataset` tells it.

    @classmethod
    def open(cls, folder: Path | str) -> "Dataset":
        """Lists a dataset. It decodes no image and writes nothing."""
        folder = Path(os.path.abspath(folder))  # noqa: PTH100 (a link keeps its own name)
        if not folder.is_dir():
            raise SldnetError(
                f"{folder}: no such dataset folder; make one with tools/prepare_dataset.py"
            )
        for part in ("labels.txt", "images", "masks"):
            if not (folder / part).exists():
                raise SldnetError(
                    f"{folder}: not a dataset folder, since it has no {part}; "
                    "convert it with tools/prepare_dataset.py"
                )
        labels = read_lines(folder / "labels.txt")
        check_labels(labels, folder / "labels.txt")
        errors: list[str] = []
        samples = _find_samples(folder, len(labels), errors)
        splits = _read_splits(folder, samples, errors)
        listed = {sample for split in splits.values() for sample in split}
        return cls(folder, labels, splits, [s for s in samples.values() if s not in listed], errors)

    @property
    def name(self) -> str:
        return self.folder.name

    def split(self, name: str) -> list[Sample]:
        """The samples of train, val or test. A small dataset's val and test may be empty."""
        if name not in SPLITS:
            raise SldnetError(f"there is no split {name!r}; choose from {', '.join(SPLITS)}")
        return list(self.splits[name])


def check_labels(labels: Sequence[str], source: object) -> None:
    if len(labels) < 2:
        raise SldnetError(
            f"{source}: needs the background and at least one more label, one name a line"
        )
    if len(labels) > MAX_LABELS:
        raise SldnetError(f"{source}: {len(labels)} labels is over the limit of {MAX_LABELS}")
    for label, count in Counter(labels).items():
        if count > 1:
            raise SldnetError(f"{source}: the label {label!r} stands {count} times")
        if not label or label != label.strip() or re.search(r"[\x00-\x08\x0a-\x1f]", label):
            raise SldnetError(f"{source}: {label!r} cannot be a label's name")


def mirrored_labels(labels: Sequence[str]) -> list[int]:
    """The label that each one becomes in a mirror: left-shoe and right-shoe swap, and so on."""
    other_side = {"left": "right", "right": "left", "l": "r", "r": "l"}
    names = [_words(label) for label in labels]
    mirrored = list(range(len(labels)))
    for index, name in enumerate(names):
        twin = [other_side.get(word, word) for word in name]
        if names.count(name) == names.count(twin) == 1:
            mirrored[index] = names.index(twin)
    return mirrored


def draw_splits(
    groups: Iterable[Sequence[str]], held_out: Collection[str], seed: int = 0
) -> dict[str, list[str]]:
    """Cuts a tenth for test and then a tenth for val, if they are in `held_out`. The rest is train.

    A group of stems stays together. At least two groups stay in train.
    """

    def rank(group: Sequence[str]) -> bytes:  # A hash is the same with every version of NumPy.
        return hashlib.sha256(os.fsencode(f"{seed}/{min(group)}")).digest()

    rest = sorted(groups, key=rank)
    drawn = {}
    for split in ("test", "val"):
        if split in held_out:
            count = max(1, round(len(rest) / 10)) if len(rest) > 2 else 0
            drawn[split], rest = rest[:count], rest[count:]
    drawn["train"] = rest
    return {split: sorted(chain.from_iterable(chosen)) for split, chosen in drawn.items()}


def files_by_stem(folder: Path, errors: list[str]) -> dict[str, Path]:
    """The images below a folder, by their path there without its suffix."""
    found: dict[str, Path] = {}
    for path in filter(is_photo, visible_files(folder)):
        stem = normal(path.relative_to(folder).with_suffix("").as_posix())
        if found.setdefault(stem, path) != path:
            errors.append(f"{path}: has the same stem as {found[stem].name}; rename or remove one")
    return found


def match_stem(line: str, stems: Mapping[str, object]) -> str | None:
    """The stem that a line of a split list means. It may have a suffix, or begin with images/."""
    name = normal(line).replace("\\", "/").removeprefix("./")
    names = [name, name.removeprefix("images/")]
    names += [n.removesuffix(PurePosixPath(n).suffix) for n in names if is_photo(Path(n))]
    return next((name for name in names if name in stems), None)


def _words(label: str) -> list[str]:
    """The words of left-shoe, LeftShoe, leftshoe or shoe_L, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).lower()
    return re.findall(r"[^\W_]+", re.sub("left|right", r" \g<0> ", spaced))


def _find_samples(folder: Path, label_count: int, errors: list[str]) -> dict[str, Sample]:
    photos = files_by_stem(folder / "images", errors)
    if not photos:
        raise SldnetError(f"{folder / 'images'}: holds no photos")
    masks = files_by_stem(folder / "masks", errors)
    return {
        stem: Sample(stem, path, masks.get(stem, folder / "masks" / f"{stem}.png"), label_count)
        for stem, path in photos.items()
    }


def _read_splits(
    folder: Path, samples: Mapping[str, Sample], errors: list[str]
) -> dict[str, list[Sample]]:
    stems: dict[str, list[str]] = {}
    for split in SPLITS:
        if (path := folder / f"{split}.txt").exists():
            matches = {line: match_stem(line, samples) for line in read_lines(path)}
            stems[split] = list(dict.fromkeys(filter(None, matches.values())))
            errors += (
                f"{path}: lists {line!r}, but images/ has no such photo"
                for line, stem in matches.items()
                if stem is None
            )
    if "train" not in stems:
        listed = {stem for split in stems.values() for stem in split}
        copies = _group_copies([s for s in samples.values() if s.stem not in listed])
        stems |= draw_splits(copies, held_out=set(SPLITS) - set(stems))
    return {split: [samples[stem] for stem in stems.get(split, [])] for split in SPLITS}


def _group_copies(samples: Sequence[Sample]) -> list[list[str]]:
    """The stems, with those of identical files together."""
    sizes = [s.photo_path.stat().st_size if s.photo_path.exists() else 0 for s in samples]
    counts = Counter(sizes)
    groups: dict[object, list[str]] = {}
    for sample, size in zip(samples, sizes, strict=True):
        may_be_copy = size > 0 and counts[size] > 1
        key = hashlib.sha256(sample.photo_path.read_bytes()).digest() if may_be_copy else sample
        groups.setdefault(key, []).append(sample.stem)
    return list(groups.values())
