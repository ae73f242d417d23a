import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sldnet import scores as scores_module
from sldnet.images import IGNORE
from sldnet.scores import Scorer

LABELS = ["background", "top", "skirt", "hat"]


def score(pairs):
    scorer = Scorer(LABELS)
    for truth, prediction in pairs:
        scorer.add(np.array(truth, np.uint8), np.array(prediction, np.uint8))
    return scorer.scores()


def test_a_worked_example(monkeypatch):
    monkeypatch.setattr(scores_module, "CHUNK", 4)
    scores = score([([0, 0, 1, 1, 2, IGNORE], [0, 3, 1, 2, 2, 1]), ([0, 1], [0, 1])])
    assert scores.accuracy == pytest.approx(100 * 5 / 7)
    assert scores.background_accuracy == pytest.approx(100 * 3 / 7)
    # The hat is not in the truth, so it is no part of the mean.
    assert scores.mean_iou == pytest.approx(100 * (2 / 3 + 2 / 3 + 1 / 2) / 3)
    # The top that was taken for a skirt counts twice in the first photo's divisor.
    assert scores.foreground_iou == pytest.approx(100 * (2 / 5 + 1) / 2)
    assert (scores.by_label[2].precision, scores.by_label[2].recall) == (50, 100)


def test_a_photo_without_foreground_is_left_out_and_json_stays_valid():
    scores = score([([0, 0], [0, 0]), ([1, 1], [1, 0])])
    assert scores.foreground_iou == 50
    written = json.loads(json.dumps(scores.to_json(), allow_nan=False))
    assert written["by_photo"][0]["foreground_iou"] is None


def masks(values):
    return arrays(np.uint8, 12, elements=st.sampled_from(values))


@settings(max_examples=60)
@given(st.lists(st.tuples(masks([0, 1, 2, IGNORE]), masks([0, 1, 2, 3])), min_size=1, max_size=3))
def test_scores_agree_with_sets_of_pixels(pairs):
    def pixels(side, labels, photos):
        return {
            (photo, place, pairs[photo][side][place])
            for photo in photos
            for place in range(12)
            if pairs[photo][side][place] in labels and pairs[photo][0][place] != IGNORE
        }

    def iou(labels, photos):
        true, predicted = pixels(0, labels, photos), pixels(1, labels, photos)
        return 100 * len(true & predicted) / len(true | predicted) if true | predicted else None

    def mean(values):
        defined = [value for value in values if value is not None]
        return pytest.approx(np.mean(defined) if defined else np.nan, nan_ok=True)

    photos, scores = range(len(pairs)), score(pairs)
    assert scores.mean_iou == mean(iou([n], photos) for n in range(4) if pixels(0, [n], photos))
    assert scores.foreground_iou == mean(iou([1, 2, 3], [photo]) for photo in photos)
    assert scores.accuracy == mean(
        100 * (t == p) for pair in pairs for t, p in zip(*pair, strict=True) if t != IGNORE
    )
