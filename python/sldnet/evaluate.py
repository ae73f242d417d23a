"""Scoring a model on a split of a dataset."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sldnet.console import progress
from sldnet.crf import refined_mask
from sldnet.dataset import SPLITS, Dataset, Sample, check_labels
from sldnet.errors import SldnetError
from sldnet.images import Mask, Photo, check_replaceable_image, write_mask
from sldnet.model import Model
from sldnet.predict import Predictor
from sldnet.scores import PhotoScore, Scorer, Scores
from sldnet.threads import thread_map


@dataclass(frozen=True)
class LabelMatch:
    """A model's labels among a dataset's. The two backgrounds match, whatever their names."""

    labels: list[str]  # The dataset's, and then those that only the model has.
    index_of: NDArray[np.uint8]  # In `labels`, for each label of the model.
    unknown: list[str]  # Those that only the dataset has.

    @classmethod
    def between(cls, model: Model, dataset: Dataset) -> "LabelMatch":
        garments = model.labels[1:]
        labels = dataset.labels + [name for name in garments if name not in dataset.labels]
        check_labels(labels, f"{model.source} together with {dataset.folder}")
        index_of = np.array([0, *map(labels.index, garments)], np.uint8)
        return cls(labels, index_of, [name for name in dataset.labels[1:] if name not in garments])


def samples_to_score(dataset: Dataset, split: str) -> list[Sample]:
    if samples := dataset.split(split):
        return samples
    others = " or ".join(f"--split {name}" for name in SPLITS if dataset.split(name))
    raise SldnetError(f"{dataset.folder}: has no {split} photos" + (others and f"; try {others}"))


def evaluate(
    predictor: Predictor,
    dataset: Dataset,
    split: str,
    crf: bool = False,
    *,
    save_masks: Path | None = None,
) -> Scores:
    """Scores each photo at its mask's own size. Labels are matched by name.

    Saved masks count labels as the dataset does, so that they compare with its own.
    """
    samples = samples_to_score(dataset, split)
    match = LabelMatch.between(predictor.model, dataset)
    if save_masks:
        for sample in samples:
            check_replaceable_image(save_masks / f"{sample.stem}.png")
    scorer = Scorer(match.labels)
    loaded = progress(thread_map(Sample.load, samples, workers=1), "Scoring", len(samples))
    for sample, (photo, truth) in zip(samples, loaded, strict=True):
        mask = match.index_of[predict_mask(predictor, photo, crf)]
        scorer.add(truth, mask, sample.stem)
        if save_masks:
            write_mask(save_masks / f"{sample.stem}.png", mask, note="prediction")
    return scorer.scores()


def best_and_worst(
    samples: Sequence[Sample], scores: Scores, count: int
) -> dict[str, list[tuple[Sample, PhotoScore]]]:
    """Up to `count` photos from each end, by foreground IoU. None is at both."""
    ranked = sorted(
        zip(samples, scores.by_photo, strict=True),
        # A photo with nothing to find, and nothing found, tells little either way.
        key=lambda pair: -50 if math.isnan(pair[1].foreground_iou) else -pair[1].foreground_iou,
    )
    count = min(count, math.ceil(len(ranked) / 2))
    return {"best": ranked[:count], "worst": ranked[: count - 1 : -1][:count]}


def predict_mask(predictor: Predictor, photo: Photo, crf: bool) -> Mask:
    return refined_mask(predictor, photo, predictor.scores(photo)) if crf else predictor.mask(photo)


def training_dataset(model: Model) -> Path:
    """Where it was then, or else under data/, in case the project has moved."""
    for folder in (model.dataset_folder, Path("data", model.dataset)):
        if folder and (folder / "labels.txt").exists():
            return folder
    state = f"is no longer at {model.dataset_folder}" if model.dataset_folder else "is not here"
    raise SldnetError(f"{model.source}: its dataset {state}; name the folder with --dataset")
