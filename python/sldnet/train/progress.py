"""What a run shows: a bar on a terminal, and now and then a line in a log."""

import statistics
import sys
import time
from collections.abc import Mapping, Sequence

from tqdm import tqdm

from sldnet.train.history import Row

RECENT_STEPS = 50
LOG_SECONDS = 60


class Progress:
    def __init__(self, start: int, total: int) -> None:
        self._total = total
        self._logged_at = time.monotonic()
        self._bar = tqdm(
            initial=start, total=total, leave=False, disable=None, bar_format="{l_bar}{bar}|"
        )

    def show(self, steps: Sequence[Row]) -> None:
        """Shows the loss and the time left, given every step so far."""
        recent, iteration = steps[-RECENT_STEPS:], steps[-1]["iteration"]
        loss = statistics.fmean(step["loss"] for step in recent)
        pace = statistics.fmean(step["seconds"] for step in recent)
        left = tqdm.format_interval(pace * (self._total - iteration))
        status = f"{iteration}/{self._total}, loss {loss:.3f}, {pace:.2f} s a step, {left} left"
        self._bar.set_description(status, refresh=False)
        self._bar.update()
        if self._bar.disable and time.monotonic() - self._logged_at > LOG_SECONDS:
            self._logged_at = time.monotonic()
            say(f"Iteration {status}")

    def close(self) -> None:
        self._bar.close()


def say(line: str) -> None:
    tqdm.write(line)
    sys.stdout.flush()


def describe(row: Mapping[str, float]) -> str:
    """A validation, in words."""
    phrases = {
        "loss": "loss {:.3f}",
        "accuracy": "accuracy {:.2f}",
        "mean_iou": "mean IoU {:.2f}",
        "foreground_iou": "foreground IoU {:.2f}",
        "mean_offset": "mean offset {:.2f}",
        "percent_outside": "{:.1f}% of samples outside",
    }
    return ", ".join(phrase.format(row[key]) for key, phrase in phrases.items() if key in row)
