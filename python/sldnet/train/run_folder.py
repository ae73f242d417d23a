"""A run's folder: which files in it are ours, and what the run was started with."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sldnet.console import counted
from sldnet.errors import SldnetError
from sldnet.files import PARTIAL, locked, read_json, visible_files, write_text
from sldnet.train.history import HISTORY_FILE, LOSSES_FILE

FORMAT = "sldnet run 1"
MODEL_FILE = "model.caffemodel"
PAIRS_FOLDER = "pairs.lmdb"
RECORD_FILE = "run.json"
SNAPSHOT_FOLDER = "snapshots"
MOST_LISTED = 10


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    @contextmanager
    def lock(cls, path: Path) -> Iterator["RunFolder"]:
        """Keeps other runs out of a folder that is ours, or has none of our files' names."""
        folder = cls(path.resolve())
        if re.search("[\ud800-\udfff]", str(folder.path)):
            raise SldnetError(f"{path}: Caffe needs a path that is valid UTF-8")
        with locked(path):
            if folder._record() is None:
                folder._check_vacant()
            for leftover in path.glob(f"{PARTIAL}-*"):
                if leftover.is_file():
                    leftover.unlink()
            yield folder

    @classmethod
    def holding(cls, weights: Path) -> "RunFolder | None":
        """The run that a model or a snapshot lies in, if any."""
        folder = weights.resolve().parent
        if folder.name == SNAPSHOT_FOLDER:
            folder = folder.parent
        elif weights.name != MODEL_FILE:
            return None
        return cls(folder) if (folder / RECORD_FILE).exists() else None

    @property
    def pairs(self) -> Path:
        return self.path / PAIRS_FOLDER

    @property
    def model(self) -> Path:
        return self.path / MODEL_FILE

    @property
    def snapshot_prefix(self) -> Path:
        return self.path / SNAPSHOT_FOLDER / "snapshot"

    def snapshots(self) -> list[Path]:
        """The solver states, newest first. Each is written after its model, so both are whole."""
        pattern = re.compile(rf"{self.snapshot_prefix.name}_iter_(\d+)\.solverstate")
        paths = self.snapshot_prefix.parent.glob("*.solverstate")
        found = {int(match[1]): path for path in paths if (match := pattern.fullmatch(path.name))}
        return [found[iteration] for iteration in sorted(found, reverse=True)]

    def remove_snapshots(self) -> None:
        for state in self.snapshots():
            state.unlink()
            state.with_suffix(".caffemodel").unlink(missing_ok=True)

    def settings_so_far(self) -> Mapping[str, Any]:
        """What the run was started with. Empty if it has nothing to lose yet."""
        record = self._record()
        return record["settings"] if record and (self.snapshots() or self.model.exists()) else {}

    def file_digests(self) -> Mapping[str, object]:
        """Of the data that the run was started with, as `sample_digests` names them."""
        with suppress(SldnetError):  # Another tool's run.json tells nothing.
            return (self._record() or {}).get("files", {})
        return {}

    def commit_to(self, settings: Mapping[str, object], files: Mapping[str, str]) -> None:
        """Records a new run's settings and data, or refuses to resume a run that had others."""
        old = self._record()
        new = json.loads(json.dumps({"format": FORMAT, "settings": settings, "files": files}))
        if old == new:
            return
        if old is None or not self.settings_so_far():
            write_text(self.path / RECORD_FILE, json.dumps(new, indent=1) + "\n")
            return
        differences = [
            *_setting_changes(old["settings"], new["settings"]),
            *_file_changes(old["files"], new["files"]),
        ]
        if len(differences) > MOST_LISTED:
            differences[MOST_LISTED:] = [f"and {counted(len(differences) - MOST_LISTED, 'other')}"]
        raise SldnetError(
            "\n  ".join([f"{self.path}: holds a run with other settings or data:", *differences])
            + "\nUndo that to resume it, or choose another --out."
        )

    def _record(self) -> dict[str, dict[str, object]] | None:
        path = self.path / RECORD_FILE
        if not path.exists():
            return None
        record = read_json(path)
        if not isinstance(record, dict) or record.get("format") != FORMAT:
            raise _foreign(path)
        return record

    def _check_vacant(self) -> None:
        for name in (MODEL_FILE, HISTORY_FILE, LOSSES_FILE, SNAPSHOT_FOLDER):
            path = self.path / name
            if visible_files(path) if path.is_dir() else path.exists():
                raise _foreign(path)


def _foreign(path: Path) -> SldnetError:
    return SldnetError(f"{path}: exists, and is not from a run; move it, or choose another --out")


def _setting_changes(old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[str]:
    for name in {**old, **new}:
        if old.get(name) != new.get(name):
            yield f"{name} was {old.get(name, 'not set')}, and is now {new.get(name, 'not set')}"


def _file_changes(old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[str]:
    for name in {**old, **new}:
        if old.get(name) != new.get(name):
            change = "is new" if name not in old else "has changed" if name in new else "is gone"
            yield f"{name} {change}"
