"""The files that a user points to: an archive, its unpacked folder, or one file in that."""

import gzip
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path, PurePosixPath

from sldnet.errors import SldnetError
from sldnet.files import visible_files
from sldnet.images import is_photo

ANNOTATION_SUFFIXES = (".mat", ".json", ".txt")
DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error),
    *(EOFError, RuntimeError),  # The latter is a zip with a password or an unknown compression.
)


@dataclass
class Download:
    source: Path  # As the user named it.
    root: Path
    images: Path | None  # Where the user says that the photos are.
    out: Path
    resources: ExitStack = field(default_factory=ExitStack)  # Open until the dataset is written.

    @cached_property
    def files(self) -> list[Path]:
        """All below the root, but for what an earlier run of this command wrote there."""
        root, out = self.root.resolve(), self.out.resolve()
        files = visible_files(self.root)
        if root not in out.parents:
            return files
        written = self.root / out.relative_to(root)
        return [path for path in files if not path.is_relative_to(written)]

    @cached_property
    def photos(self) -> list[Path]:
        return list(filter(is_photo, visible_files(self.images) if self.images else self.files))

    def find(self, pattern: str) -> list[Path]:
        """The files whose name matches. A file that the user named stands for all of its kind."""
        if self.source.is_file() and self.source.suffix.lower() == Path(pattern).suffix:
            return [self.source]
        return [path for path in self.files if fnmatch(path.name.lower(), pattern)]

    def find_one(self, pattern: str) -> Path:
        found = self.find(pattern)
        if not found:
            raise SldnetError(f"{self.source}: holds no {pattern}; is the format the right one?")
        if len(found) > 1:
            raise SldnetError(f"{self.source}: holds both {found[0]} and {found[1]}; name one")
        return found[0]


@contextmanager
def open_download(
    source: Path, images: Path | None, scratch: Path, out: Path
) -> Iterator[Download]:
    """Unpacks an archive into `scratch`. Errors inside name the archive rather than that."""
    if not source.exists():
        raise SldnetError(f"{source}: no such file or folder")
    if source.is_dir():
        root = source
    elif source.suffix.lower() == ".xml":
        raise SldnetError(
            f"{source}: no format reads XML; from CVAT, export Segmentation mask or COCO"
        )
    elif source.suffix.lower() in ANNOTATION_SUFFIXES:
        root = source.parent
    else:
        root = scratch
        _unpack(source, scratch)
    if root == source.parent and root.absolute().name == "annotations":
        root = root.absolute().parent  # COCO's photos lie beside that folder.
    download = Download(source, root, images, out)
    try:
        with download.resources:
            yield download
    except SldnetError as error:
        raise SldnetError(str(error).replace(str(scratch), str(source))) from None


def stays_inside(name: str) -> bool:
    path = PurePosixPath(name)
    return not path.is_absolute() and ".." not in path.parts


def _unpack(archive: Path, folder: Path) -> None:
    folder.mkdir()
    try:
        if zipfile.is_zipfile(archive):
            with _open_zip(archive) as zipped:
                zipped.extractall(folder)  # It keeps every name inside the folder.
        else:
            _unpack_tar(archive, folder)
    except DAMAGE:
        raise SldnetError(
            f"{archive}: not a whole zip or tar archive; download it again, "
            "or unpack it yourself and name the folder"
        ) from None


def _open_zip(archive: Path) -> zipfile.ZipFile:
    """The format's names are code page 437 unless flagged, but `zip` leaves UTF-8 unflagged."""
    try:
        return zipfile.ZipFile(archive, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(archive)


def _unpack_tar(archive: Path, folder: Path) -> None:
    """Plain files only. Debian 12's Python has no extraction filter to leave this to."""
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.isfile() and stays_inside(member.name) and (data := tar.extractfile(member)):
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                with (folder / member.name).open("wb") as file:
                    shutil.copyfileobj(data, file)
