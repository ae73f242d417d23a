"""Progress bars, warnings and errors, on standard error."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

from sldnet.errors import SldnetError

Item = TypeVar("Item")


def progress(items: Iterable[Item], title: str, total: int) -> Iterable[Item]:
    """Counts photos in a bar, which shows only on a terminal."""
    yield from tqdm(items, desc=title, total=total, unit="photo", leave=False, disable=None)


def warn(message: str) -> None:
    tqdm.write(f"sldnet: warning: {message}", file=sys.stderr)


def complain(message: str) -> None:
    tqdm.write(f"sldnet: error: {message}", file=sys.stderr)


def explain(error: Exception) -> str | None:
    """What to tell the user about an error, or None if it is a bug of ours."""
    caffe_error = getattr(sys.modules.get("caffe"), "Error", SldnetError)
    if isinstance(error, (SldnetError, caffe_error)):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    return None


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
