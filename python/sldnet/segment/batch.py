"""Segmenting many files: reading, the net and writing, side by side."""

import errno
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from sldnet.caffemodel import Array
from sldnet.console import complain, explain, progress
from sldnet.dataset_check import raise_all
from sldnet.errors import SldnetError
from sldnet.files import locked, read_lines, remove_partial_files, write_lines
from sldnet.images import Photo, read_photo
from sldnet.ranks import ALONE, Ranks
from sldnet.segment.outputs import Extras, Note, Outputs
from sldnet.segment.plan import Job, plan_jobs
from sldnet.segment.result import Segmentation
from sldnet.segment.segmenter import Segmenter
from sldnet.threads import thread_map

Before = TypeVar("Before")
After = TypeVar("After")


@dataclass
class Tally:
    written: int = 0
    already_done: int = 0
    failed: int = 0
    with_leftovers: int = 0


class Failure(NamedTuple):
    message: str


class Written(NamedTuple):
    has_leftovers: bool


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
            tally.with_leftovers += outcome.has_leftovers
    return tally


class _Pipeline:
    def __init__(self, segmenter: Segmenter, extras: Extras) -> None:
        self._segmenter, self._outputs = segmenter, Outputs(segmenter, extras)

    def run(self, jobs: Iterable[Job]) -> Iterator[Stopped | Written]:
        """The net stays on the calling thread, so that it has one team of threads, not several."""
        read = thread_map(_step(self._read), jobs)
        return thread_map(_step(self._write), map(_step(self._segment), read))

    def _read(self, job: Job) -> tuple[Job, Note, Photo, Array] | AlreadyDone:
        note = self._outputs.note(job)
        if self._outputs.keep_if_done(job, note):
            return AlreadyDone()
        photo = read_photo(job.photo)
        return job, note, photo, self._segmenter.prepare(photo)

    def _segment(self, read: tuple[Job, Note, Photo, Array]) -> tuple[Job, Note, Segmentation]:
        job, note, photo, prepared = read
        return job, note, self._segmenter.finish(photo, prepared)

    def _write(self, segmented: tuple[Job, Note, Segmentation]) -> Written:
        job, note, found = segmented
        self._outputs.write(job, note, found)
        return Written(self._outputs.has_leftovers(job))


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
