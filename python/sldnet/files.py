"""Reading users' text files, and writing outputs that are whole or absent."""

import csv
import fcntl
import json
import os
import secrets
import shutil
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sldnet.errors import SldnetError

PARTIAL = ".sldnet-partial"  # Begins the name of everything that is still being written.


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, with or without a byte order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SldnetError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank, stripped."""
    return [line.strip() for line in normal(read_text(path)).split("\n") if line.strip()]


def normal(name: str) -> str:
    """One spelling for each accented letter. macOS often keeps the accent apart."""
    return unicodedata.normalize("NFC", name)


def as_stored(path: Path) -> Path:
    """The path with its file's name as the folder spells it, if that differs only in accents."""
    spellings = (path.name, normal(path.name), unicodedata.normalize("NFD", path.name))
    return next((path.parent / name for name in spellings if (path.parent / name).exists()), path)


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise SldnetError(f"{path}: not valid JSON: {error}") from None


def visible_files(folder: Path) -> list[Path]:
    """Every file below a folder, sorted, but for hidden ones. Links are followed, once each."""

    def fail(error: OSError) -> None:
        raise error

    found: list[Path] = []
    seen = {os.path.realpath(folder)}
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        wanted = sorted(n for n in folders if not n.startswith(".") and n != "__MACOSX")
        folders.clear()
        for name in wanted:
            if (real := os.path.realpath(Path(parent, name))) not in seen:
                seen.add(real)
                folders.append(name)
        found += (Path(parent, name) for name in names if not name.startswith("."))
    return sorted(found)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, document: object) -> None:
    write_text(path, json.dumps(document, indent=2, allow_nan=False) + "\n")


def check_replaceable_json(path: Path, key: str) -> None:
    """Refuses a path that is taken, unless by an empty file or by JSON of ours, which has `key`."""
    if not path.exists() or (path.is_file() and path.stat().st_size == 0):
        return
    with suppress(SldnetError):
        if path.is_file() and isinstance(document := read_json(path), dict) and key in document:
            return
    raise not_ours(path)


def not_ours(path: Path) -> SldnetError:
    return SldnetError(
        f"{path}: exists, and this command did not write it; move it away, or write elsewhere"
    )


def write_lines(path: Path, lines: Iterable[str]) -> None:
    write_text(path, "".join(f"{line}\n" for line in lines))


def write_csv(path: Path, rows: Iterable[Mapping[str, object]]) -> None:
    """Writes rows under a header of their keys. No text becomes a spreadsheet's formula."""

    def cell(value: object) -> object:
        is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if is_formula else value

    rows = list(rows)
    columns = list(dict.fromkeys(key for row in rows for key in row))
    with (
        atomic_file(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(cell, columns))
        writer.writerows([cell(row.get(key)) for key in columns] for row in rows)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yields a path to write to, with the same suffix, which then replaces `path` in one step."""
    if path.exists() and not path.is_file():
        raise SldnetError(f"{path}: exists, and is not a plain file")
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{PARTIAL}-{secrets.token_hex(6)}{path.suffix}")
    try:
        with _blaming(path):
            yield temporary
            _sync(temporary)
            temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path, *, replace: bool = False) -> Iterator[Path]:
    """Yields a folder to fill, which then becomes `path` in one step.

    `path` must be absent or empty, unless the caller knows it to be ours and says `replace`.
    """
    path = path.resolve()
    if path.exists() and not (path.is_dir() and (replace or not any(path.iterdir()))):
        raise SldnetError(f"{path}: already exists; move it away, or choose another place")
    with scratch_folder(path) as scratch:
        fresh = scratch / "new"
        fresh.mkdir()
        yield fresh
        sync_tree(fresh)
        if replace and path.exists():
            path.rename(scratch / "old")
        fresh.rename(path)
        _sync(path.parent)


@contextmanager
def scratch_folder(beside: Path) -> Iterator[Path]:
    """An empty, hidden, locked folder next to a path. Clears what a killed process left there."""
    scratch = beside.with_name(f"{PARTIAL}-{beside.name}")
    with locked(scratch, name=beside):
        for leftover in scratch.iterdir():
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        try:
            with _blaming(beside):
                yield scratch
        finally:
            shutil.rmtree(scratch)


@contextmanager
def locked(folder: Path, *, name: Path | None = None) -> Iterator[None]:
    """Creates a folder if need be, and keeps other runs out. The lock dies with its process."""
    if folder.exists() and not folder.is_dir():
        raise SldnetError(f"{folder}: is a file, where a folder is needed")
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SldnetError(f"{name or folder}: another run is using this folder") from None
        yield
    finally:
        os.close(descriptor)


def remove_partial_files(folder: Path) -> None:
    """Removes what a killed `atomic_file` left below a folder. Hold the folder's lock."""
    for path in folder.rglob(f"{PARTIAL}-*"):
        if path.is_file():
            path.unlink()


def sync_tree(folder: Path) -> None:
    """Waits until everything below a folder is on the disk."""
    for path in [*folder.rglob("*"), folder]:
        _sync(path)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Names `path` in an error that names a temporary file, or none, as a full disk's does."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or PARTIAL in str(error.filename)):
            error.filename = str(path)
        raise


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
