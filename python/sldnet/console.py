"""Progress bars and warnings, on standard error."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], title: str, total: int) -> Iterable[Item]:
    """Counts photos in a bar, which shows only on a terminal."""
    yield from tqdm(items, desc=title, total=total, unit="photo", leave=False, disable=None)


def warn(message: str) -> None:
    tqdm.write(f"sldnet: warning: {message}", file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
