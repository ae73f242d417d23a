"""Tunes the CRF on a validation split, or times and scores it beside plain pydensecrf.

python -m benchmarks.crf tune --weights FILE [--only reach iterations]
python -m benchmarks.crf compare --weights FILE [--only usual]
"""

import argparse
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydensecrf.densecrf import DenseCRF2D
from pydensecrf.utils import unary_from_softmax

from benchmarks import results
from sldnet.crf import DEFAULT, CrfSettings, Maps, refined_mask, softmax
from sldnet.dataset import Dataset
from sldnet.evaluate import training_dataset
from sldnet.images import Mask, Photo
from sldnet.model import Model
from sldnet.predict import Predictor
from sldnet.scores import Scorer

# Each setting in turn takes these values, while the others keep their defaults.
CANDIDATES: Mapping[str, Sequence[Any]] = {
    "reach": (20, 40, 80),
    "colour_width": (5, 10, 20),
    "appearance_weight": (2.5, 5, 10),
    "smoothness_weight": (0, 3),
    "iterations": (2, 5, 10),
    "plausible": (0.1, 0.3, 0.5),
    "margin": (4, 16),
    "max_area": (120_000, 240_000),
}
# The kernels of pydensecrf's own README, and ours.
PLAIN_KERNELS = {
    "usual": CrfSettings(80, 13, appearance_weight=10, smoothness_width=3, smoothness_weight=3),
    "tuned": DEFAULT,
}
PLAIN_ITERATIONS = 10

Row = dict[str, object]
Method = Callable[[Photo, Maps], tuple[Mask, float]]  # To the mask and the seconds that it took.


class Validation:
    """The validation photos, and the net's scores for them."""

    def __init__(self, weights: Path, folder: Path | None) -> None:
        model = Model.load(weights)
        self._dataset = Dataset.open(folder or training_dataset(model))
        model.check_labels(self._dataset.labels, self._dataset.folder)
        self._predictor = Predictor(model)
        loaded = (sample.load() for sample in self._dataset.split("val"))
        self._cases = [(photo, truth, self._predictor.scores(photo)) for photo, truth in loaded]

    def ours(self, settings: CrfSettings | None, photo: Photo, scores: Maps) -> tuple[Mask, float]:
        """Times everything from the coarse scores to the mask. None is for no CRF."""
        start = time.perf_counter()
        if settings is None:
            mask = self._predictor.decode(scores, photo.shape[:2])
        else:
            mask = refined_mask(self._predictor, photo, scores, settings)
        return mask, time.perf_counter() - start

    def measure(self, methods: Sequence[Method]) -> list[Row]:
        """The methods take turns on each photo, so that a busy moment slows them alike."""
        scorers = [Scorer(self._dataset.labels) for _ in methods]
        seconds = [0.0] * len(methods)
        for photo, truth, scores in self._cases:
            for index, method in enumerate(methods):
                mask, taken = method(photo, scores)
                scorers[index].add(truth, mask)
                seconds[index] += taken
        return [self._row(*pair) for pair in zip(scorers, seconds, strict=True)]

    def _row(self, scorer: Scorer, seconds: float) -> Row:
        scores = scorer.scores()
        return {
            "ms": round(1000 * seconds / len(self._cases), 1),
            "accuracy": round(scores.accuracy, 2),
            "mean_iou": round(scores.mean_iou, 2),
            "foreground_iou": round(scores.foreground_iou, 2),
            "photos": f"{len(self._cases)} of {self._dataset.name} val",
            "backbone": self._predictor.model.backbone,
        }


def plain(kernels: CrfSettings, photo: Photo, scores: Maps) -> tuple[Mask, float]:
    """All labels and all pixels. It gets its full-size unary energy for free."""
    height, width = photo.shape[:2]
    unary = unary_from_softmax(softmax(np.stack([cv2.resize(s, (width, height)) for s in scores])))
    start = time.perf_counter()
    crf = DenseCRF2D(width, height, len(scores))
    crf.setUnaryEnergy(unary)
    if kernels.smoothness_weight:
        crf.addPairwiseGaussian(kernels.smoothness_width, kernels.smoothness_weight)
    crf.addPairwiseBilateral(kernels.reach, kernels.colour_width, photo, kernels.appearance_weight)
    beliefs = crf.inference(PLAIN_ITERATIONS)
    taken = time.perf_counter() - start
    return np.argmax(beliefs, 0).reshape(height, width).astype(np.uint8), taken


def tune(validation: Validation, names: Sequence[str]) -> Iterator[Row]:
    @cache
    def measured(settings: CrfSettings) -> Row:
        return validation.measure([partial(validation.ours, settings)])[0]

    for name in names or CANDIDATES:
        for value in CANDIDATES[name]:
            settings = replace(DEFAULT, **{name: value})
            row = {"case": name, "value": value, "chosen": settings == DEFAULT} | measured(settings)
            del row["ms"]  # Tuning need not wait for an idle machine.
            yield row


def compare(validation: Validation, names: Sequence[str]) -> Iterator[Row]:
    for name in names or PLAIN_KERNELS:
        methods: dict[str, Method] = {
            "no CRF": partial(validation.ours, None),
            "sldnet": partial(validation.ours, DEFAULT),
            "plain pydensecrf": partial(plain, PLAIN_KERNELS[name]),
        }
        for method, row in zip(methods, validation.measure(list(methods.values())), strict=True):
            yield {"case": f"{name} kernels", "method": method} | row


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=["tune", "compare"])
    parser.add_argument("--weights", type=Path, required=True)
    parser.add_argument("--dataset", type=Path, help="default: the one that it was trained on")
    parser.add_argument("--only", nargs="+", default=[], choices=[*CANDIDATES, *PLAIN_KERNELS])
    args = parser.parse_args()
    job = tune if args.job == "tune" else compare
    rows = []
    for row in job(Validation(args.weights, args.dataset), args.only):
        print(*row.values(), sep="\t", flush=True)
        rows.append(row)
    results.save(f"crf_{args.job}", rows)
    results.render()


if __name__ == "__main__":
    main()
