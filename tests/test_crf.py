from dataclasses import replace

import cv2
import numpy as np
import pytest
from colour_model import COLOURS, agreement, outfit
from hypothesis import given, settings
from hypothesis import strategies as st
from pydensecrf.densecrf import DenseCRF2D
from pydensecrf.utils import unary_from_softmax
from scipy.special import softmax

from sldnet.crf import DEFAULT, refine


def blurred_scores(mask, label_count=4):
    """What a net might answer: coarse, and a little off to one side."""
    maps = [np.roll(mask == label, mask.shape[1] // 40, 1) for label in range(label_count)]
    coarse = [cv2.resize(np.float32(m), (16, 24), interpolation=cv2.INTER_AREA) for m in maps]
    return 5 * np.stack(coarse)


def upsampled(scores, shape):
    return np.stack([cv2.resize(plane, shape[::-1]) for plane in scores])


def refined(photo, scores, crf_settings=DEFAULT):
    labels, beliefs = refine(photo, scores, crf_settings)
    return labels[upsampled(beliefs, photo.shape[:2]).argmax(0)]


@pytest.mark.parametrize("zoom", [2, 6, 12])
def test_edges_move_onto_the_photo_at_any_size(zoom):
    photo, truth = outfit(zoom)
    scores = blurred_scores(truth)
    errors = 1 - agreement(upsampled(scores, truth.shape).argmax(0), truth)
    assert 1 - agreement(refined(photo, scores), truth) < errors / 3


def test_it_agrees_with_a_plain_call_on_all_labels_and_pixels():
    photo, truth = outfit(3)
    scores = blurred_scores(truth, label_count=9)[[0, 4, 1, 5, 6, 2, 7, 3, 8]]
    zoom = (truth.size / (600 * 400)) ** 0.5
    plain = DenseCRF2D(truth.shape[1], truth.shape[0], len(scores))
    plain.setUnaryEnergy(unary_from_softmax(softmax(upsampled(scores, truth.shape), 0)))
    plain.addPairwiseGaussian(sxy=DEFAULT.smoothness_width * zoom, compat=DEFAULT.smoothness_weight)
    plain.addPairwiseBilateral(
        sxy=DEFAULT.reach * zoom,
        srgb=DEFAULT.colour_width,
        rgbim=photo,
        compat=DEFAULT.appearance_weight,
    )
    expected = np.argmax(plain.inference(10), 0).reshape(truth.shape)
    assert refine(photo, scores)[0].tolist() == [0, 2, 5, 7]
    assert agreement(refined(photo, scores), expected) > 0.998


def test_a_huge_photo_costs_what_a_usual_one_does():
    photo, truth = outfit(30)
    _, beliefs = refine(photo, blurred_scores(truth[::10, ::10]))
    assert beliefs[0].size == pytest.approx(DEFAULT.max_area, rel=0.01)


def test_an_empty_street_stays_background():
    mask = np.zeros((24, 16), np.uint8)
    assert not refined(COLOURS[mask], blurred_scores(mask)).any()


@settings(max_examples=40)
@given(*[st.integers(1, 30)] * 2, *[st.integers(1, 6)] * 2, st.integers(2, 40), st.integers(0, 9))
def test_without_kernels_it_keeps_the_nets_answer(height, width, rows, columns, count, spread):
    rng = np.random.default_rng(0)
    photo = rng.integers(256, size=(height, width, 3), dtype=np.uint8)
    scores = spread * rng.standard_normal((count, rows, columns), np.float32)
    idle = replace(DEFAULT, appearance_weight=0, smoothness_weight=0, plausible=0)
    expected = upsampled(scores, (height, width)).argmax(0)
    np.testing.assert_array_equal(refined(photo, scores, idle), expected)
    np.testing.assert_allclose(refine(photo, scores)[1].sum(0), 1, atol=1e-4)
