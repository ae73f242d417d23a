"""Which photos a batch has, and where the results of each go."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from sldnet.console import explain, warn
from sldnet.errors import SldnetError
from sldnet.files import visible_files
from sldnet.images import is_photo, open_image, read_note

MASK, OVERLAY, JSON, CUTOUTS = ".png", ".overlay.jpg", ".json", ".cutouts"


@dataclass(frozen=True, slots=True)
class Job:
    photo: Path
    base: str  # Each result's path is this and a suffix.

    def result(self, suffix: str) -> Path:
        return Path(self.base + suffix)


def plan_jobs(inputs: Sequence[Path], out: Path) -> tuple[list[Job], list[str]]:
    """A job for each photo, and what is wrong with the inputs. No two results share a path."""
    photos: dict[str, tuple[Path, PurePosixPath]] = {}
    errors = []
    for given in inputs:
        try:
            for path, name in _photos_in(given, out):
                photos.setdefault(_place(path), (path, name))
        except (SldnetError, OSError) as error:
            errors.append(str(explain(error)))
    stems = Counter(_stem(name) for _, name in photos.values())
    taken = {*photos, *map(os.path.realpath, photos)}
    taken |= {_place(out / folder) for _, name in photos.values() for folder in name.parents}
    jobs = []
    # Photos with a stem of their own come first, so that none loses it to a longer name.
    for path, name in sorted(photos.values(), key=lambda p: stems[_stem(p[1])] > 1):
        stem = _stem(name)
        numbered = (f"{name}-{number}" for number in itertools.count(2))
        for choice in itertools.chain([stem] * (stems[stem] == 1), [str(name)], numbered):
            place = _place(out / choice)
            results = {place + suffix for suffix in (MASK, OVERLAY, JSON, CUTOUTS)}
            if results.isdisjoint(taken):
                break
        taken.add(place + MASK)
        jobs.append(Job(path, str(out / choice)))
        if choice != stem:
            warn(f"{path}: {stem}{MASK} would be taken twice, so its mask is {choice}{MASK}")
    return jobs, errors


def file_names(labels: Sequence[str]) -> dict[str, str]:
    """For each label a name that is safe on any system, and like no other label's."""
    names: dict[str, str] = {}
    for index, label in enumerate(labels):
        name = re.sub(r'[\s/\\:*?"<>|,]+', "_", label).strip("._-")[:50] or "label"
        while name.casefold() in {other.casefold() for other in names.values()}:
            name += f"-{index}"
        names[label] = name
    return names


def _photos_in(given: Path, out: Path) -> Iterator[tuple[Path, PurePosixPath]]:
    """Each photo, with its name below `given`. Earlier results are not photos."""
    if given.is_dir():
        for path in filter(is_photo, visible_files(given)):
            if not _is_result(path):
                yield path, PurePosixPath(path.relative_to(given))
    elif not given.exists():
        raise SldnetError(f"{given}: no such file or folder")
    elif Path(_place(given)).is_relative_to(out.resolve()) and _is_result(given):
        if given.parent.suffix == CUTOUTS:  # The others are what a shell's *.jpg names too.
            yield given, PurePosixPath(given.name)
    elif is_photo(given) or _opens(given):
        yield given, PurePosixPath(given.name)
    else:
        warn(f"{given}: not a photo, so it is passed over")


def _is_result(path: Path) -> bool:
    return path.name.endswith((MASK, OVERLAY)) and read_note(path) is not None


def _stem(name: PurePosixPath) -> str:
    return str(name.with_suffix(""))


def _opens(path: Path) -> bool:
    try:
        with open_image(path):
            return True
    except SldnetError:
        return False


def _place(path: Path) -> str:
    """The same for all spellings of one entry in a folder."""
    return str(path.parent.resolve() / path.name)
