"""What every reader hands to the writer."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from sldnet.errors import SldnetError

# A photo, as a file or as a file's bytes, and the label index of each pixel.
Annotated = tuple[Path | bytes, NDArray[Any]]

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass(frozen=True)
class Item:
    stem: str
    origin: object  # Where its annotation is, for messages.
    load: Callable[[], Annotated]
    split: str | None = None  # None leaves it to the seeded split.


@dataclass(frozen=True)
class Source:
    name: object
    labels: list[str]
    items: list[Item]
    errors: list[str] = field(default_factory=list)  # Told along with those of the items.


@contextmanager
def expecting(layout: str, origin: object) -> Iterator[None]:
    """Names the file when its contents turn out to have another structure than `layout`."""
    try:
        yield
    except KeyError as error:
        raise SldnetError(f"{origin}: not {layout}, since it lacks {error}") from None
    except (TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
        raise SldnetError(f"{origin}: not {layout} ({error})") from None


def whole_number(record: Mapping[str, Any], key: str) -> int:
    try:
        return int(record[key])
    except (TypeError, ValueError):
        raise ValueError(f"its {key} is not a number") from None


def is_background(label: str) -> bool:
    """Tools spell it background, Background, _background_ or __background__."""
    return label.strip("_").lower() == "background"


def split_named_by(path: Path) -> str | None:
    """The split that the last telling part of a path names, as in instances_val2020.json."""
    for part in reversed(path.parts):
        words = re.findall("[a-z]+", part.lower())
        if len(splits := {SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS}) == 1:
            return splits.pop()
    return None


def unsplit_if_alone(items: Sequence[Item]) -> list[Item]:
    """A source that is all train, or all val, has no split of its own."""
    if len({item.split for item in items}) > 1:
        return list(items)
    return [replace(item, split=None) for item in items]
