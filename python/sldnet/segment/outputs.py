"""One photo's results on disk: whether they are done, and writing them.

Each mask carries a note of what it was made from, and is written after its photo's other results.
So the folder itself says what is done, and which files are ours to replace.
"""

import hashlib
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sldnet.errors import SldnetError
from sldnet.files import not_ours, read_json, write_json
from sldnet.images import (
    check_replaceable_image,
    is_edited,
    open_image,
    read_note,
    write_jpeg,
    write_mask,
    write_png,
)
from sldnet.segment.plan import CUTOUTS, JSON, MASK, OVERLAY, Job, file_names
from sldnet.segment.result import Segmentation
from sldnet.segment.segmenter import Segmenter

JSON_KEYS = {"photo", "width", "height", "garments"}


@dataclass(frozen=True)
class Extras:
    """What to write beside each mask."""

    overlay: bool = False
    cutouts: bool = False
    json: bool = False

    def suffixes(self) -> list[str]:
        wanted = {OVERLAY: self.overlay, CUTOUTS: self.cutouts, JSON: self.json}
        return [suffix for suffix, is_wanted in wanted.items() if is_wanted]


class Note(NamedTuple):
    """Digests of what a mask was made from."""

    content: str
    places: str  # Where the photo has been seen, with commas between.
    settings: str


class Outputs:
    def __init__(self, segmenter: Segmenter, extras: Extras) -> None:
        self._extras = extras
        self._settings = segmenter.fingerprint() + "".join(extras.suffixes())
        self._file_names = file_names(segmenter.labels)

    def note(self, job: Job) -> Note:
        with job.photo.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        place = hashlib.sha256(os.fsencode(job.photo.resolve())).hexdigest()[:16]
        return Note(content, place, self._settings)

    def keep_if_done(self, job: Job, note: Note) -> bool:
        """Whether the results are current. If they are not, it checks that the mask may go."""
        path = job.result(MASK)
        if not path.exists():
            return False
        if (text := read_note(path)) is None:
            raise not_ours(path)
        old = Note(*words) if len(words := text.split()) == len(note) else Note("", "", "")
        # The same photo has kept its bytes, if it was moved, or its place, if it was edited.
        has_moved = note.places not in old.places.split(",")
        if old.content != note.content and has_moved:
            raise SldnetError(f"{job.photo}: {path} is another photo's mask; use another --out")
        is_current = (old.content, old.settings) == (note.content, note.settings)
        if not is_current or not all(job.result(s).exists() for s in self._extras.suffixes()):
            check_replaceable_image(path)
            return False
        if has_moved:
            _follow_move(job, note._replace(places=f"{old.places},{note.places}"))
        return True

    def write(self, job: Job, note: Note, found: Segmentation) -> None:
        if self._extras.overlay:
            check_replaceable_image(job.result(OVERLAY))
            write_jpeg(job.result(OVERLAY), found.overlay(), "overlay")
        if self._extras.json:
            _write_json(job, found)
        if self._extras.cutouts:
            self._write_cutouts(job.result(CUTOUTS), found)
        write_mask(job.result(MASK), found.mask, " ".join(note))

    def has_leftovers(self, job: Job) -> bool:
        """Whether it has extras of an earlier command. They stay: the user may have edited them."""
        return (
            (not self._extras.overlay and read_note(job.result(OVERLAY)) is not None)
            or (not self._extras.json and _our_json(job.result(JSON)) is not None)
            or (not self._extras.cutouts and job.result(CUTOUTS).is_dir())
        )

    def _write_cutouts(self, folder: Path, found: Segmentation) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        earlier = [path for path in folder.glob("*.png") if read_note(path) == "cut-out"]
        for path in earlier:
            check_replaceable_image(path)
        for path in earlier:
            path.unlink()  # Its garment may be gone now.
        for garment in found.garments:
            path = folder / f"{self._file_names[garment.label]}.png"
            check_replaceable_image(path)
            write_png(path, found.cutout(garment.label), "cut-out")


def _write_json(job: Job, found: Segmentation) -> None:
    path = job.result(JSON)
    if path.exists() and path.stat().st_size and _our_json(path) is None:
        raise not_ours(path)
    height, width = found.mask.shape
    document = {"photo": str(job.photo), "width": width, "height": height}
    write_json(path, document | {"garments": [*map(asdict, found.garments)]})


def _follow_move(job: Job, note: Note) -> None:
    """Records the photo's new place, so that it is still known if it is edited there."""
    if document := _our_json(job.result(JSON)):
        write_json(job.result(JSON), document | {"photo": str(job.photo)})
    if not is_edited(path := job.result(MASK)):
        with open_image(path) as image:
            mask = image.copy()
        write_png(path, mask, " ".join(note))


def _our_json(path: Path) -> dict[str, Any] | None:
    with suppress(SldnetError):
        document = read_json(path) if path.is_file() else None
        if isinstance(document, dict) and document.keys() == JSON_KEYS:
            return document
    return None
