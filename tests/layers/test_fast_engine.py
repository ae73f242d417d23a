"""Every stand-in and every fused step, against Caffe's stock layers."""

import caffe
import numpy as np
import pytest
from harness import (
    assert_close,
    assert_same_pass,
    build,
    convolution,
    layer,
    needs_bf16,
    noise,
    normalise,
    run,
)
from hypothesis import given, settings
from hypothesis import strategies as st

STOCK, FUSED = "engine: CAFFE", "reuse_memory: true"


def relu(blob):
    return layer("ReLU", blob, blob)


def residual_block(bottoms):
    return (
        convolution(bottoms, "a", 20)
        + normalise("a")
        + layer("Eltwise", "shortcut a", "y")
        + relu("y")
    )


def pyramid_head(corners):
    text = layer("PyramidPooling", "x", "p1 p3 p6", "pyramid_pooling_param { bins: [1, 3, 6] }")
    for level, width in (("1", 5), ("3", 8), ("6", 3)):
        text += convolution(f"p{level}", f"q{level}", width, 1, "")
    for level in "136":
        text += layer("Resize", f"q{level} x", f"r{level}", f"resize_param {{ {corners} }}")
    text += layer("Concat", "x r6 r3 r1", "joined")
    return text + convolution("joined", "y", 12) + normalise("y") + relu("y")


SHORTCUT = convolution("x", "shortcut", 20, 1, "")
GRAPHS = {
    "frozen": convolution("x", "y", 18) + normalise("y") + relu("y"),
    "live": convolution("x", "y", 18) + normalise("y", frozen=False) + relu("y"),
    "residual": SHORTCUT + residual_block("x"),
    "deformable residual": SHORTCUT + convolution("x", "offset", 18) + residual_block("x offset"),
    "wide": convolution("x", "a", 256, 1, "")
    + convolution("a", "b", 256, 1, "")
    + convolution("b", "y", 40, 3, "pad: [4, 0] dilation: [3, 1]"),
    "grouped": convolution("x", "y", 9, 3, "group: 3 stride: 2 bias_term: false") + normalise("y"),
    "pyramid": pyramid_head(""),
    "pyramid by corners": pyramid_head("align_corners: true"),
    "norm alone": layer("BatchNorm", "x", "a", "batch_norm_param { use_global_stats: true }")
    + layer("Scale", "a", "y")
    + layer("ReLU", "y", "z", "relu_param { negative_slope: 0.1 }"),
    "decoder": convolution("x", "low", 4, 3, "stride: 2")
    + layer("Resize", "low x", "up")
    + layer("Concat", "x up", "joined")
    + convolution("joined", "y", 5),
    "in place after stock": layer("Pooling", "x", "p", "pooling_param { pool: AVE kernel_size: 2 }")
    + normalise("p")
    + layer("ReLU", "p", "y"),
    "branches": layer("ReLU", "x", "a")
    + layer("TanH", "x", "b")
    + layer("Eltwise", "a b x", "c")
    + layer("Concat", "c a", "y"),
    "stock between": convolution("x", "a", 6)
    + layer("TanH", "a", "a")
    + convolution("a", "b", 4)
    + layer("Reshape", "b", "c", "reshape_param { shape { dim: [0, 2, -1, 0] } }")
    + convolution("c", "y", 3),
}


@pytest.mark.parametrize("shape", [(1, 6, 13, 9), (2, 21, 5, 34)])
@pytest.mark.parametrize("compute", ["", FUSED, FUSED + " fuse: false"])
@pytest.mark.parametrize("graph", GRAPHS)
def test_matches_stock(graph, compute, shape):
    inputs = {"x": noise(*shape)}
    ours, stock = build(GRAPHS[graph], inputs, compute), build(GRAPHS[graph], inputs, STOCK)
    for _ in range(2):
        assert_same_pass(run(ours), run(stock), tolerance=1e-4)


@pytest.mark.parametrize("compute", ["", FUSED])
@pytest.mark.parametrize("graph", GRAPHS)
def test_inference_matches_stock_as_the_size_changes(graph, compute):
    nets = [
        build(GRAPHS[graph], {"x": noise(1, 6, 8, 8)}, option, False, caffe.TEST)
        for option in (compute, STOCK)
    ]
    for size in [(8, 8), (31, 17), (5, 7), (31, 17)]:
        for net in nets:
            net.blobs["x"].reshape(1, 6, *size)
        ours, stock = (net.forward(x=noise(1, 6, *size)) for net in nets)
        for name in stock:
            assert_close(ours[name], stock[name], 1e-4)


@needs_bf16
@pytest.mark.parametrize("graph", GRAPHS)
def test_bf16_follows_fp32(graph):
    inputs = {"x": noise(2, 21, 19, 14)}
    ours = run(build(GRAPHS[graph], inputs, FUSED + " precision: BF16"))
    exact = run(build(GRAPHS[graph], inputs, STOCK))
    for name, values in exact.outputs.items():
        assert_close(ours.outputs[name], values, 2e-2)
    # Rounding flips some ReLU gates, which moves gradients more than values.
    assert_same_pass(ours, exact, tolerance=0.15)


@st.composite
def windows(draw, most_dilation):
    kernel, stride, dilation = (draw(st.integers(1, most)) for most in (4, 3, most_dilation))
    pad = draw(st.integers(0, dilation * kernel - 1))
    return dilation * (kernel - 1) + draw(st.integers(1, 12)), kernel, stride, pad, dilation


def window_options(y, x):
    pairs = zip(("kernel", "stride", "pad"), y[1:], x[1:], strict=False)
    return " ".join(f"{name}_h: {down} {name}_w: {across}" for name, down, across in pairs)


@settings(max_examples=60)
@given(windows(4), windows(4), st.sampled_from([1, 3, 17, 260]), st.integers(1, 33), st.booleans())
def test_any_convolution_matches_stock(y, x, channels, outputs, grouped):
    group = 1 + grouped
    options = f"{window_options(y, x)} dilation: [{y[4]}, {x[4]}] group: {group}"
    options = f"convolution_param {{ num_output: {outputs * group} {options} }}"
    text, inputs = layer("Convolution", "x", "y", options), noise(2, channels * group, y[0], x[0])
    ours, stock = (run(build(text, {"x": inputs}, compute)) for compute in (FUSED, STOCK))
    assert_same_pass(ours, stock, tolerance=1e-4)
    if caffe.has_native_bf16():
        assert_same_pass(run(build(text, {"x": inputs}, "precision: BF16")), stock, tolerance=2e-2)


@pytest.mark.parametrize(("width", "options"), [(1, "pad: 1 stride: 2"), (2, "stride: 2")])
def test_inputs_narrower_than_the_stride_or_the_kernel(width, options):
    text, inputs = convolution("x", "y", 16, 3, options), {"x": noise(1, 16, 12, width)}
    ours, stock = (run(build(text, inputs, compute)) for compute in ("precision: AUTO", STOCK))
    assert_same_pass(ours, stock, tolerance=2e-2)


def test_a_batch_of_no_samples():
    net = build(convolution("x", "y", 4) + relu("y"), {"x": noise(1, 3, 5, 5)}, backward=False)
    net.blobs["x"].reshape(0, 3, 5, 5)
    net.reshape()
    assert net.forward()["y"].shape == (0, 4, 5, 5)


def test_a_masked_score_leaves_its_neighbours_alone():
    x = noise(1, 3, 2, 4)
    x[0, 1, 1, 2] = -np.inf
    nets = (build(layer("Softmax", "x", "y"), {"x": x}, c, backward=False) for c in ("", STOCK))
    assert_close(*(net.forward()["y"] for net in nets))


@settings(max_examples=60)
@given(windows(1), windows(1), st.integers(1, 40), st.sampled_from(["CEIL", "FLOOR"]))
def test_any_max_pooling_matches_stock(y, x, channels, rounding):
    if y[2] > y[1] or x[2] > x[1]:
        rounding = "FLOOR"  # Else stock Caffe's last window is empty, and it writes at -1.
    options = f"pooling_param {{ {window_options(y, x)} round_mode: {rounding} }}"
    text = layer("Pooling", "x", "y mask", options)
    inputs = {"x": noise(2, channels, y[0], x[0]).round(1)}
    assert_same_pass(run(build(text, inputs, FUSED)), run(build(text, inputs, STOCK)))


sizes = st.tuples(st.integers(1, 70), st.integers(2, 70))


@settings(max_examples=40)
@given(
    sizes,
    sizes,
    st.integers(1, 57),
    st.booleans(),
    st.sampled_from(["VALID", "FULL", "BATCH_SIZE", "NONE"]),
)
def test_enlarged_scores_match_stock(small, large, labels, corners, normalization):
    truth = np.random.default_rng(0).integers(labels + 1, size=(2, 1, *large))
    inputs = {"x": 3 * noise(2, labels, *small), "truth": np.where(truth == labels, 255, truth)}
    options = f"resize_param {{ align_corners: {str(corners).lower()} }}"
    resize = layer("Resize", "x truth", "scores", options)
    options = f"loss_param {{ ignore_label: 255 normalization: {normalization} }}"
    loss = resize + layer("SoftmaxWithLoss", "scores truth", "loss", options)
    stock = run(build(loss, inputs, STOCK))
    for compute in ("", FUSED):
        assert_same_pass(run(build(loss, inputs, compute)), stock, tolerance=2e-4)

    def answer(kind, options, compute):
        net = build(resize + layer(kind, "scores", "y", options), inputs, compute, backward=False)
        return net.forward()["y"]

    probabilities = answer("Softmax", "", STOCK)
    for compute in ("", FUSED):
        assert_close(answer("Softmax", "", compute), probabilities)
        best = answer("ArgMax", "argmax_param { axis: 1 }", compute).astype(int)
        assert_close(np.take_along_axis(probabilities, best, 1)[:, 0], probabilities.max(1))


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (np.full((1, 1, 4, 5), 3), "got the label 3, but scores only labels 0 to 2"),
        (np.full((1, 1, 4, 5), -1), "got the label -1"),
        (np.full((1, 1, 4, 5), np.nan), "got the label nan"),
        (np.zeros((1, 1, 5, 4)), "scores of 4 x 5 but labels of 5 x 4"),
    ],
)
def test_loss_refuses_bad_labels(truth, message):
    net = build(layer("SoftmaxWithLoss", "x t", "loss"), {"x": noise(1, 3, 4, 5), "t": truth})
    with pytest.raises(caffe.Error, match=message):
        net.forward()


def test_loss_shows_nan_scores():
    inputs = {"x": noise(1, 3, 4, 5), "t": np.zeros((1, 1, 4, 5))}
    inputs["x"][0, 2, 1, 1] = np.nan
    assert np.isnan(build(layer("SoftmaxWithLoss", "x t", "loss"), inputs).forward()["loss"])


def test_dropout_thins_values_and_gradients_alike_and_follows_the_seed():
    text = layer("Dropout", "x", "y", "dropout_param { dropout_ratio: 0.25 }")
    inputs = {"x": np.ones((2, 50, 40, 30))}
    net, passes = build(text, inputs), []
    for seed in (1, 1, 2):
        caffe.set_random_seed(seed)
        passes.append(run(net))
    first, same, other = (each.outputs["y"] for each in passes)
    assert np.unique(first) == pytest.approx([0, 4 / 3])
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.01)
    assert ((first == 0) & (other == 0)).mean() == pytest.approx(0.25**2, abs=0.01)
    assert np.array_equal(first, same)
    assert_close(passes[0].gradients["x"], first * passes[0].output_gradients["y"])
    assert (build(text, inputs, phase=caffe.TEST).forward()["y"] == 1).all()
