"""What a run has measured so far: each step's loss, and each validation's scores."""

import csv
import math
import statistics
from collections.abc import Mapping
from pathlib import Path

from sldnet.errors import SldnetError
from sldnet.files import read_lines, write_csv

Row = dict[str, float]

LOSSES_FILE = "losses.csv"
HISTORY_FILE = "history.csv"
CHOSEN_BY = "foreground_iou"


class History:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.steps = read_rows(folder / LOSSES_FILE)
        self.validations = read_rows(folder / HISTORY_FILE)

    @property
    def validated_up_to(self) -> int:
        return int(self.validations[-1]["iteration"]) if self.validations else 0

    @property
    def best(self) -> Row:
        """The validation whose model is kept: the latest of the best, or just the latest."""
        return max(reversed(self.validations), key=lambda row: row.get(CHOSEN_BY, 0))

    def rewind(self, iteration: int) -> None:
        """Forgets the steps that were lost with a killed process."""
        self.steps = [step for step in self.steps if step["iteration"] <= iteration]

    def add_step(self, iteration: int, loss: float, seconds: float) -> None:
        self.steps.append(_rounded({"iteration": iteration, "loss": loss, "seconds": seconds}))

    def add_validation(self, iteration: int, measures: Mapping[str, float]) -> Row:
        losses = [step["loss"] for step in self.steps if step["iteration"] > self.validated_up_to]
        row = {
            "iteration": iteration,
            "minutes": math.fsum(step["seconds"] for step in self.steps) / 60,
            "loss": statistics.fmean(losses or [math.nan]),
            **measures,
        }
        self.validations.append(_rounded(row))
        return self.validations[-1]

    def save_steps(self) -> None:
        write_csv(self._folder / LOSSES_FILE, self.steps)

    def save_validations(self) -> None:
        write_csv(self._folder / HISTORY_FILE, self.validations)


def read_rows(path: Path) -> list[Row]:
    if not path.exists():
        return []
    try:
        return [
            {key: float(text) for key, text in row.items() if text}
            | {"iteration": int(row["iteration"])}
            for row in csv.DictReader(read_lines(path))
        ]
    except (KeyError, TypeError, ValueError):
        raise SldnetError(f"{path}: was changed, so the run cannot read it; put it back") from None


def _rounded(row: Mapping[str, float]) -> Row:
    """Short enough to read, and the same in memory as in the file, which a resumed run reads."""
    return {key: round(value, 4) for key, value in row.items() if not math.isnan(value)}
