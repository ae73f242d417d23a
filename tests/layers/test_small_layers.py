"""Resize, PyramidPooling, Unpooling and PairInteraction."""

import caffe
import numpy as np
import pytest
import torch.nn.functional as F
from harness import assert_matches_torch, assert_numerical_gradient, build, layer, noise, run
from hypothesis import given, settings
from hypothesis import strategies as st

sizes = st.tuples(st.integers(1, 40), st.integers(1, 40))
channels = st.integers(1, 70)
PYRAMID = layer("PyramidPooling", "x", "a b c d", "pyramid_pooling_param { bins: [1, 2, 3, 6] }")
POOL = layer("Pooling", "x", "small mask", "pooling_param { kernel_size: 2 stride: 2 }")
UNPOOL = layer("Unpooling", "v mask like", "y")


@settings(max_examples=40)
@given(channels, sizes, sizes, st.booleans())
def test_resize_matches_torch(channels, source, target, corners):
    options = f"resize_param {{ align_corners: {str(corners).lower()} }}"
    inputs = {"x": noise(2, channels, *source), "like": noise(1, 1, *target)}
    assert_matches_torch(
        build(layer("Resize", "x like", "y", options), inputs),
        lambda x, like: F.interpolate(x, target, mode="bilinear", align_corners=corners),
    )


@pytest.mark.parametrize(("size", "rounded"), [((20, 21), (14, 28)), ((3, 28), (14, 28))])
def test_resize_rounds_to_a_multiple(size, rounded):
    text = layer("Resize", "x", "y", "resize_param { multiple_of: 14 }")
    net = build(text, {"x": noise(1, 3, *size)})
    assert_matches_torch(net, lambda x: F.interpolate(x, rounded, mode="bilinear"))


@pytest.mark.parametrize(("corners", "rows"), [("false", [4, 12, 20]), ("true", [0, 12, 23])])
def test_nearest_resize_takes_the_pixel_at_each_centre(corners, rows):
    options = f"resize_param {{ height: 3 width: 1 mode: NEAREST align_corners: {corners} }}"
    ours = run(build(layer("Resize", "x", "y", options), {"x": np.arange(24).reshape(1, 1, 24, 1)}))
    assert ours.outputs["y"].ravel().tolist() == rows
    assert not ours.gradients["x"].any()


@settings(max_examples=30)
@given(channels, sizes)
def test_pyramid_pooling_matches_torch(channels, size):
    assert_matches_torch(
        build(PYRAMID, {"x": noise(2, channels, *size)}),
        lambda x: [F.adaptive_avg_pool2d(x, bins) for bins in (1, 2, 3, 6)],
    )


@settings(max_examples=20)
@given(channels, sizes)
def test_unpooling_matches_torch(channels, size):
    def unpool(x):
        small, places = F.max_pool2d(x, 2, 2, ceil_mode=True, return_indices=True)
        return x.new_zeros(x.shape).flatten(2).scatter(2, places.flatten(2), small.flatten(2))

    inputs = {"x": noise(2, channels, size[0] + 1, size[1] + 1)}
    net = build(POOL + layer("Unpooling", "small mask x", "y"), inputs)
    assert_matches_torch(net, lambda x: unpool(x).view(x.shape))


def test_unpooling_passes_over_places_outside_the_plane():
    mask = np.array([3, -1, 4, np.nan, 1e30, 3]).reshape(1, 1, 2, 3)
    inputs = {"v": np.ones_like(mask), "mask": mask, "like": noise(1, 1, 2, 2)}
    ours = run(build(UNPOOL, inputs))
    assert ours.outputs["y"].ravel().tolist() == [0, 0, 0, 2]
    assert np.flatnonzero(ours.gradients["v"]).tolist() == [0, 5]


@pytest.mark.parametrize("alpha_shape", [(3,), (3, 1, 1, 1), (1, 3)])
@pytest.mark.parametrize("mode", ["BLEND", "ADD"])
def test_pair_interaction(alpha_shape, mode):
    def interact(a, b, alpha):
        alpha = alpha.detach().view(-1, 1, 1, 1)
        return (1 - alpha if mode == "BLEND" else 1) * a + alpha * b

    inputs = {"a": noise(3, 5, 4, 7), "b": noise(3, 5, 4, 7, seed=1)}
    inputs["alpha"] = np.reshape([0, 0.3, 1], alpha_shape)
    options = f"pair_interaction_param {{ mode: {mode} }}"
    net = build(layer("PairInteraction", "a b alpha", "y", options), inputs)
    assert_matches_torch(net, interact)


@pytest.mark.parametrize(
    "layers",
    [
        PYRAMID,
        layer("Resize", "x", "y", "resize_param { height: 11 width: 3 }"),
        layer("TanH", "x", "b") + layer("PairInteraction", "x b alpha", "y"),
    ],
)
def test_numerical_gradient(layers):
    net = build(layers, {"x": noise(2, 3, 7, 5), "alpha": np.array([0.2, 0.9])})
    assert_numerical_gradient(net, [net.blobs["x"]])


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (layer("Resize", "x", "y"), "just one of: a second bottom"),
        (layer("Resize", "x x", "y", "resize_param { height: 2 }"), "just one of"),
        (layer("Resize", "x", "x", "resize_param { height: 2 width: 2 }"), "cannot run in place"),
        (layer("Resize", "x alpha", "y"), "needs N x C x H x W values in 'alpha'"),
        (layer("Resize", "x", "y", "resize_param { height: 99999 width: 99999 }"), "more than"),
        (layer("PyramidPooling", "x", "y"), "1 tops for 0 entries"),
        (layer("PairInteraction", "x x alpha", "y"), "one alpha for each of its 2 samples, not 3"),
        (layer("PairInteraction", "x alpha alpha", "y"), "two bottoms of one shape"),
        (POOL + layer("Unpooling", "x mask x", "y"), "but a mask of"),
    ],
)
def test_mistakes_are_named(layers, message):
    with pytest.raises(caffe.Error, match=message):
        build(layers, {"x": noise(2, 3, 4, 4), "alpha": noise(3)})
