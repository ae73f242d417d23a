"""Pixel accuracy, mean IoU and foreground IoU, all in percent."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sldnet.images import IGNORE, Mask

CHUNK = 1 << 20  # Pixels counted at a time, since bincount widens each one to 8 bytes.


@dataclass(frozen=True)
class LabelScore:
    """A score is NaN where it would be 0/0."""

    label: str
    pixels: int  # In the truth.
    iou: float
    precision: float
    recall: float


@dataclass(frozen=True)
class PhotoScore:
    stem: str
    accuracy: float
    foreground_iou: float  # NaN where neither truth nor prediction has any foreground.


@dataclass(frozen=True)
class Scores:
    accuracy: float  # Over all pixels, background included.
    mean_iou: float  # Over the labels that are present in the truth.
    foreground_iou: float  # Pooled across non-background labels, then averaged over photos.
    background_accuracy: float  # What answering "background" everywhere would score.
    by_label: list[LabelScore]
    by_photo: list[PhotoScore]
    confusion: list[list[int]]  # Pixels, by true label and then by predicted label.

    def to_json(self) -> dict[str, Any]:
        """Plain data, with None for NaN, which JSON lacks."""
        return asdict(
            self,
            dict_factory=lambda fields: {
                key: None if isinstance(value, float) and math.isnan(value) else value
                for key, value in fields
            },
        )

    def table(self) -> str:
        """The labels that occur in the truth, and then the three scores, for a terminal."""
        rows = [f"{'IoU':>7}{'precision':>11}{'recall':>8}{'pixels':>9}  label"]
        total = sum(score.pixels for score in self.by_label)
        rows += (
            f"{_shown(s.iou):>7}{_shown(s.precision):>11}{_shown(s.recall):>8}"
            f"{s.pixels / total:>9.2%}  {s.label}"
            for s in self.by_label
            if s.pixels
        )
        baseline = f"all background would get {_shown(self.background_accuracy)}"
        rows += [
            "",
            f"pixel accuracy {_shown(self.accuracy):>7}  ({baseline})",
            f"mean IoU       {_shown(self.mean_iou):>7}",
            f"foreground IoU {_shown(self.foreground_iou):>7}",
        ]
        return "\n".join(rows)


class Scorer:
    """Adds up predictions. The first label is the background; IGNORE in the truth is left out."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = list(labels)
        self._confusion = np.zeros((len(labels), len(labels)), np.int64)
        self._photos: list[PhotoScore] = []

    def add(self, truth: Mask, prediction: NDArray[np.integer[Any]], stem: str = "") -> PhotoScore:
        if truth.shape != prediction.shape:
            raise ValueError(f"the truth is {truth.shape}, but the prediction {prediction.shape}")
        confusion = self._count(truth.ravel(), prediction.ravel())
        self._confusion += confusion
        hits, unions = _hits_and_unions(confusion)
        score = PhotoScore(
            stem, _percent(hits.sum(), confusion.sum()), _percent(hits[1:].sum(), unions[1:].sum())
        )
        self._photos.append(score)
        return score

    def scores(self) -> Scores:
        hits, unions = _hits_and_unions(self._confusion)
        true, predicted = self._confusion.sum(1), self._confusion.sum(0)
        by_label = [
            LabelScore(
                label,
                pixels=int(true[i]),
                iou=_percent(hits[i], unions[i]),
                precision=_percent(hits[i], predicted[i]),
                recall=_percent(hits[i], true[i]),
            )
            for i, label in enumerate(self.labels)
        ]
        return Scores(
            accuracy=_percent(hits.sum(), true.sum()),
            mean_iou=_mean([score.iou for score in by_label if score.pixels]),
            foreground_iou=_mean([score.foreground_iou for score in self._photos]),
            background_accuracy=_percent(true[0], true.sum()),
            by_label=by_label,
            by_photo=list(self._photos),
            confusion=self._confusion.tolist(),
        )

    def _count(self, truth: Mask, prediction: NDArray[np.integer[Any]]) -> NDArray[np.int64]:
        confusion = np.zeros_like(self._confusion)
        for start in range(0, truth.size, CHUNK):
            true, predicted = truth[start : start + CHUNK], prediction[start : start + CHUNK]
            scored = true != IGNORE
            cells = np.ravel_multi_index((true[scored], predicted[scored]), confusion.shape)
            confusion += np.bincount(cells, minlength=confusion.size).reshape(confusion.shape)
        return confusion


def _hits_and_unions(confusion: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    hits = confusion.diagonal()
    return hits, confusion.sum(0) + confusion.sum(1) - hits


def _percent(part: int, whole: int) -> float:
    return 100 * int(part) / int(whole) if whole else math.nan


def _shown(percent: float) -> str:
    return "-" if math.isnan(percent) else f"{percent:.2f}"


def _mean(values: Sequence[float]) -> float:
    defined = [value for value in values if not math.isnan(value)]
    return math.fsum(defined) / len(defined) if defined else math.nan
