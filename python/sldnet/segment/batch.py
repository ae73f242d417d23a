"""Segmenting many files: reading, the net and writing, side by side.

Each mask carries a note of what it was made from, and is written after its photo's other results.
So the folder itself says what is done, and which files are ours to replace.
"""

import errno
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, astuple, dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from sldnet.caffemodel import Array
from sldnet.console import complain, explain, progress
from sldnet.dataset_check import raise_all
from sldnet.errors import SldnetError
from sldnet.files import (
    check_replaceable_json,
    locked,
    read_lines,
    remove_partial_files,
    write_json,
    write_lines,
)
from sldnet.images import (
    Photo,
    check_replaceable_image,
    read_note,
    read_photo,
    write_jpeg,
    write_mask,
    write_png,
)
from sldnet.ranks import ALONE, Ranks
from sldnet.segment.plan import CUTOUTS, JSON, MASK, OVERLAY, Job, file_names, plan_jobs
from sldnet.segment.result import Segmentation
from sldnet.segment.segmenter import Segmenter
from sldnet.threads import thread_map

Before = TypeVar("Before")
After = TypeVar("After")


@dataclass(frozen=True)
class Extras:
    """What to write beside each mask."""

    overlay: bool = False
    cutouts: bool = False
    json: bool = False

    def suffixes(self) -> list[str]:
        wanted = {OVERLAY: self.overlay, CUTOUTS: self.cutouts, JSON: self.json}
        return [suffix for suffix, is_wanted in wanted.items() if is_wanted]


@dataclass
class Tally:
    written: int = 0
    already_done: int = 0
    failed: int = 0


class Note(NamedTuple):
    """Digests of what a mask was made from."""

    content: str
    place: str
    settings: str


class Failure(NamedTuple):
    message: str


class AlreadyDone:
    pass


Stopped = Failure | AlreadyDone  # Either passes through the later steps untouched.


def segment_files(
    segmenter: Segmenter, inputs: Sequence[Path], out: Path, extras: Extras, ranks: Ranks = ALONE
) -> Tally:
    """Writes the results of each photo that lacks them. A bad file is told and counted."""
    jobs, errors = plan_jobs(inputs, out)
    if not jobs:
        raise_all(errors, "the input")
        raise SldnetError(f"{', '.join(map(str, inputs))}: holds no photos")
    for error in errors:
        complain(error)
    with locked(out):
        remove_partial_files(out)
        _write_labels(out / "labels.txt", segmenter.labels)
        tallies = ranks.each(partial(_segment_share, segmenter, extras, jobs))
    return Tally(*map(sum, zip(*map(astuple, [*tallies, Tally(failed=len(errors))]), strict=True)))


def _segment_share(segmenter: Segmenter, extras: Extras, jobs: list[Job], ranks: Ranks) -> Tally:
    share, tally = jobs[ranks.rank :: ranks.size], Tally()
    outcomes = _Pipeline(segmenter, extras).run(share)
    for outcome in outcomes if ranks.rank else progress(outcomes, "Segmenting", len(share)):
        if isinstance(outcome, Failure):
            complain(outcome.message)
            tally.failed += 1
        elif isinstance(outcome, AlreadyDone):
            tally.already_done += 1
        else:
            tally.written += 1
    return tally


class _Pipeline:
    def __init__(self, segmenter: Segmenter, extras: Extras) -> None:
        self._segmenter, self._extras = segmenter, extras
        self._settings = segmenter.fingerprint() + "".join(extras.suffixes())
        self._file_names = file_names(segmenter.labels)

    def run(self, jobs: Iterable[Job]) -> Iterator[Stopped | None]:
        """The net stays on the calling thread, so that it has one team of threads, not several."""
        read = thread_map(_step(self._read), jobs)
        return thread_map(_step(self._write), map(_step(self._segment), read))

    def _read(self, job: Job) -> tuple[Job, Note, Photo, Array] | AlreadyDone:
        with job.photo.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        place = hashlib.sha256(os.fsencode(job.photo.resolve())).hexdigest()[:16]
        note = Note(content, place, self._settings)
        if self._is_done(job, note):
            return AlreadyDone()
        photo = read_photo(job.photo)
        return job, note, photo, self._segmenter.prepare(photo)

    def _is_done(self, job: Job, note: Note) -> bool:
        path = job.result(MASK)
        if not path.exists():
            return False
        check_replaceable_image(path)
        words = (read_note(path) or "").split()
        old = Note(*words) if len(words) == len(note) else Note("", "", "")
        # The same photo has kept its bytes, if it was moved, or its place, if it was edited.
        if old.content != note.content and old.place != note.place:
            raise SldnetError(f"{job.photo}: {path} is another photo's mask; use another --out")
        is_current = (old.content, old.settings) == (note.content, note.settings)
        return is_current and all(job.result(s).exists() for s in self._extras.suffixes())

    def _segment(self, read: tuple[Job, Note, Photo, Array]) -> tuple[Job, Note, Segmentation]:
        job, note, photo, prepared = read
        return job, note, self._segmenter.finish(photo, prepared)

    def _write(self, segmented: tuple[Job, Note, Segmentation]) -> None:
        job, note, found = segmented
        if self._extras.overlay:
            check_replaceable_image(job.result(OVERLAY))
            write_jpeg(job.result(OVERLAY), found.overlay(), "overlay")
        if self._extras.json:
            check_replaceable_json(job.result(JSON), "garments")
            height, width = found.mask.shape
            document = {"photo": str(job.photo), "width": width, "height": height}
            write_json(job.result(JSON), document | {"garments": [*map(asdict, found.garments)]})
        if self._extras.cutouts:
            self._write_cutouts(job.result(CUTOUTS), found)
        write_mask(job.result(MASK), found.mask, " ".join(note))

    def _write_cutouts(self, folder: Path, found: Segmentation) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for path in folder.glob("*.png"):
            if read_note(path) == "cut-out":
                path.unlink()  # Its garment may be gone now.
        for garment in found.garments:
            path = folder / f"{self._file_names[garment.label]}.png"
            check_replaceable_image(path)
            write_png(path, found.cutout(garment.label), "cut-out")


def _step(
    function: Callable[[Before], After | AlreadyDone],
) -> Callable[[Before | Stopped], After | Stopped]:
    """Makes one photo's error a Failure. A full disk stops the batch: all the rest would fail."""

    def guarded(value: Before | Stopped) -> After | Stopped:
        if isinstance(value, Stopped):
            return value
        try:
            return function(value)
        except (SldnetError, OSError) as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise
            return Failure(str(explain(error)))

    return guarded


def _write_labels(path: Path, labels: list[str]) -> None:
    if not path.exists():
        write_lines(path, labels)
    elif read_lines(path) != labels:
        raise SldnetError(f"{path}: lists other labels than this model's; use another --out")
