"""What stands in for stock layers on a GPU, and what only a GPU could get wrong."""

import caffe
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import assert_close, assert_matches_torch, assert_same_pass, build, layer, noise, run
from hypothesis import given, settings
from test_deformable_convolution import CASES, Case, cases

from sldnet.device import on_device

pytestmark = pytest.mark.skipif(caffe.current_gpu() is None, reason="needs pytest --gpu N")


def check_convolution(case, precision, tolerance):
    # A top that is not the net's output may be rounded to bf16.
    text = case.layer("Convolution", "x").replace("engine: CAFFE", "")
    text += layer("Attention", "y", "z") * (precision == "BF16")

    def reference(x, weight, bias=None):
        y = F.conv2d(x, weight, bias, case.stride, case.pad, case.dilation, case.groups)
        if precision != "BF16":
            return y
        mixed = F.scaled_dot_product_attention(*y.flatten(2).mT.chunk(3, 2))
        return mixed.mT.unflatten(2, y.shape[2:])

    net = build(text, {"x": noise(*case.shape)}, f"precision: {precision}")
    assert_matches_torch(net, reference, tolerance)
    return net


@settings(max_examples=25)
@given(cases())
def test_convolution_matches_torch_on_any_shape(case):
    check_convolution(case, "FP32", 1e-4)


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("FP32", 1e-4), ("TF32", 3e-3), ("BF16", 3e-2)]
)
def test_convolution_in_each_precision_adds_to_its_weight_gradient(precision, tolerance):
    if (
        precision == "BF16"
        and torch.cuda.is_available()
        and torch.cuda.get_device_capability()[0] < 8
    ):
        pytest.skip("this GPU has no bf16")
    case = Case((2, 32, 9, 11), 48, groups=1)
    net = check_convolution(case, precision, tolerance)
    once = [blob.diff.copy() for blob in net.params["conv"]]
    net.backward()
    for blob, gradient in zip(net.params["conv"], once, strict=True):
        assert_close(blob.diff, 2 * gradient)


def test_the_deformable_backward_pass_repeats_bit_for_bit():
    net = CASES[3].net()
    assert_same_pass(run(net), run(net), tolerance=0)


@pytest.mark.parametrize("size", [0, 1e-30, 1e30])
def test_the_deformable_input_gradient_holds_at_any_scale(size):
    net = CASES[0].net()
    usual = run(net)
    scaled = net.backward(y=size * usual.output_gradients["y"])["x"].astype(float)
    assert_close(scaled, size * usual.gradients["x"].astype(float), floor=0)


def softmax_loss(scores, labels):
    text = layer("SoftmaxWithLoss", "scores labels", "loss", "loss_param { ignore_label: 255 }")
    return build(text, {"scores": scores, "labels": labels})


def test_the_softmax_loss_matches_the_cpu():
    inputs = 40 * noise(2, 5, 9, 31), np.random.default_rng(0).choice([0, 1, 4, 255], (2, 1, 9, 31))
    with on_device(None):
        expected = run(softmax_loss(*inputs))
    assert_same_pass(run(softmax_loss(*inputs)), expected)


def test_the_softmax_loss_hides_neither_nan_nor_a_bad_label():
    scores, labels = noise(1, 3, 2, 2), np.zeros((1, 1, 2, 2))
    with pytest.raises(caffe.Error, match="got the label 3"):
        softmax_loss(scores, labels + 3).forward()
    scores[0, 1, 0, 0] = np.nan
    assert np.isnan(softmax_loss(scores, labels).forward()["loss"])


def test_a_shared_gamma_learns_from_both_streams_at_batch_one():
    text = "".join(layer("Scale", x, f"{x}s", "param { name: 'gamma' }") for x in "ab")
    inputs = {"a": noise(1, 3, 4, 5), "b": noise(1, 3, 4, 5, seed=1)}
    ours = run(build(text, inputs))
    expected = sum((inputs[x] * ours.output_gradients[f"{x}s"]).sum((0, 2, 3)) for x in "ab")
    assert_close(ours.weight_gradients["Scale_as", 0], expected)
