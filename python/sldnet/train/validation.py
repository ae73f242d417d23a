"""Measuring a model on the validation photos, through its deploy graph."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from sldnet.dataset import Sample
from sldnet.images import read_photo
from sldnet.model import Model
from sldnet.predict import Predictor
from sldnet.scores import Scorer
from sldnet.threads import thread_map
from sldnet.train.offsets import SamplingProbe, deformable_layers

MOST_PHOTOS = 500  # More would hardly change which model is the best.
PROBED_PHOTOS = 4


def validation_photos(samples: Sequence[Sample]) -> list[Sample]:
    return list(samples[:: max(1, math.ceil(len(samples) / MOST_PHOTOS))])


def validate(
    model: Model, samples: Sequence[Sample], check_stop: Callable[[], None]
) -> dict[str, float]:
    if not samples:
        return {}
    return _scores(model, samples, check_stop) | _offset_measures(model, samples[:PROBED_PHOTOS])


def _scores(
    model: Model, samples: Sequence[Sample], check_stop: Callable[[], None]
) -> dict[str, float]:
    predictor, scorer = Predictor(model), Scorer(model.labels)
    for photo, truth in thread_map(Sample.load, samples):
        check_stop()
        scorer.add(truth, predictor.mask(photo))
    scores = scorer.scores()
    return {name: getattr(scores, name) for name in ("accuracy", "mean_iou", "foreground_iou")}


def _offset_measures(model: Model, samples: Sequence[Sample]) -> dict[str, float]:
    """How far the deformable samples have moved, and the share of them that left the map."""
    if not deformable_layers(model):
        return {}
    probe = SamplingProbe(model)
    samplings = [layer for sample in samples for layer in probe(read_photo(sample.photo_path))]
    lengths = [np.linalg.norm(sampling.offsets, axis=-1).mean() for sampling in samplings]
    return {
        "mean_offset": float(np.mean(lengths)),
        "percent_outside": 100 * float(np.mean([sampling.lost().mean() for sampling in samplings])),
    }
