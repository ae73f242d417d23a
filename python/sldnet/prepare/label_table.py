"""Merging and dropping labels by a JSON table: {"new name": ["old name", ...], ...}."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sldnet.console import warn
from sldnet.dataset import check_labels
from sldnet.errors import SldnetError
from sldnet.files import normal, read_json
from sldnet.images import IGNORE


@dataclass(frozen=True)
class LabelTable:
    path: Path
    labels: list[str]
    new_name: dict[str, str]  # By old name.

    @classmethod
    def read(cls, path: Path) -> "LabelTable":
        table = read_json(path)
        if not isinstance(table, dict) or not table:
            raise SldnetError(f'{path}: a label table looks like {{"shoes": ["boots", "heels"]}}')
        new_name: dict[str, str] = {}
        for new, entry in table.items():
            for old in entry if isinstance(entry, list) else [entry]:
                if not isinstance(old, str):
                    raise SldnetError(f"{path}: {new!r} must list names in quotes, not {old!r}")
                if (first := new_name.setdefault(normal(old), normal(new))) != normal(new):
                    raise SldnetError(f"{path}: {old!r} is in both {first!r} and {new!r}")
        return cls(path, list(map(normal, table)), new_name)

    def apply(self, old_labels: Sequence[str]) -> tuple[list[str], NDArray[np.uint8]]:
        """The new labels, and the new index for each old one. The background stays first."""
        old_labels = list(map(normal, old_labels))
        new_name = {name: name for name in self.labels} | self.new_name
        background = new_name.setdefault(old_labels[0], "background")
        labels = [background, *(label for label in self.labels if label != background)]
        check_labels(labels, self.path)
        lookup = np.full(256, IGNORE, np.uint8)
        for index, old in enumerate(old_labels):
            if old in new_name:
                lookup[index] = labels.index(new_name[old])
        if np.isin(lookup, [0, IGNORE]).all():
            raise SldnetError(
                f"{self.path}: keeps none of the dataset's labels, which are: "
                + "; ".join(old_labels)
            )
        if dropped := [old for old in old_labels if old not in new_name]:
            warn(f"{self.path}: does not list these, so they become ignore: " + "; ".join(dropped))
        return labels, lookup
