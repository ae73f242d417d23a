import itertools
import math
from dataclasses import dataclass

import caffe
import numpy as np
import pytest
from harness import (
    assert_close,
    assert_matches_torch,
    assert_numerical_gradient,
    assert_same_pass,
    build,
    convolution,
    layer,
    needs_bf16,
    noise,
    run,
)
from hypothesis import given, settings
from hypothesis import strategies as st


@dataclass(frozen=True)
class Case:
    """Lopsided by default, so that swapped axes or groups fail."""

    shape: tuple = (2, 6, 7, 5)
    outputs: int = 4
    kernel: tuple = (3, 2)
    stride: tuple = (2, 1)
    pad: tuple = (1, 0)
    dilation: tuple = (2, 1)
    groups: int = 2
    offset_groups: int = 3
    bias: bool = True

    def layer(self, kind="DeformableConvolution", bottoms="x offset"):
        pairs = {"kernel_size": self.kernel, "stride": self.stride, "pad": self.pad}
        pairs["dilation"] = self.dilation
        options = " ".join(f"{key}: {list(pair)}" for key, pair in pairs.items())
        options += f" num_output: {self.outputs} group: {self.groups}"
        options += f" bias_term: {str(self.bias).lower()} engine: CAFFE"
        return layer(kind, bottoms, "y", f"convolution_param {{ {options} }}", name="conv")

    def offsets(self, spread=2.0):
        windows = zip(
            self.shape[2:], self.kernel, self.stride, self.pad, self.dilation, strict=True
        )
        size = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in windows]
        channels = self.offset_groups * math.prod(self.kernel) * 2
        # Clear of whole pixels, where the slope jumps.
        values = spread * noise(self.shape[0], channels, *size, seed=1)
        return np.floor(values) + np.clip(values % 1, 0.05, 0.95)

    def net(self, offsets=None, **options):
        offsets = self.offsets() if offsets is None else offsets
        return build(self.layer(), {"x": noise(*self.shape), "offset": offsets}, **options)

    def torchvision(self, x, offset, weight, bias=None):
        from torchvision.ops import deform_conv2d

        return deform_conv2d(x, offset, weight, bias, self.stride, self.pad, self.dilation)


def plain_loops(case, x, offset, weight, bias):
    y = np.zeros((x.shape[0], case.outputs, *offset.shape[2:])) + bias[:, None, None]
    for (n, o, row, column), (c, i, j) in itertools.product(
        np.ndindex(y.shape), np.ndindex(weight.shape[1:])
    ):
        channel = o // (case.outputs // case.groups) * weight.shape[1] + c
        group = channel // (x.shape[1] // case.offset_groups)
        k = 2 * ((group * case.kernel[0] + i) * case.kernel[1] + j)
        dy, dx = offset[n, k : k + 2, row, column]
        at_y = row * case.stride[0] - case.pad[0] + i * case.dilation[0] + dy
        at_x = column * case.stride[1] - case.pad[1] + j * case.dilation[1] + dx
        rows = np.maximum(0, 1 - abs(np.arange(x.shape[2]) - at_y))
        columns = np.maximum(0, 1 - abs(np.arange(x.shape[3]) - at_x))
        y[n, o, row, column] += weight[o, c, i, j] * (rows @ x[n, channel] @ columns)
    return y


SQUARE = {"kernel": (3, 3), "stride": (1, 1), "pad": (2, 2), "dilation": (2, 2)}
CASES = [
    Case(),
    Case(groups=1, offset_groups=1, bias=False),
    Case(kernel=(1, 1), outputs=6, groups=6, offset_groups=2),
    Case((1, 80, 23, 17), 40, groups=1, offset_groups=1, **SQUARE),
    Case((3, 144, 9, 11), 34, groups=2, offset_groups=3, **SQUARE),
]


def test_matches_plain_loops():
    case = Case()
    net = case.net()
    arrays = [net.blobs["x"].data, net.blobs["offset"].data, *(b.data for b in net.params["conv"])]
    assert_close(net.forward()["y"], plain_loops(case, *arrays))


@pytest.mark.parametrize("case", CASES)
def test_matches_torchvision(case):
    assert_matches_torch(case.net(), case.torchvision)


@st.composite
def cases(draw):
    def pair(low, high):
        return draw(st.tuples(st.integers(low, high), st.integers(low, high)))

    groups, offset_groups = pair(1, 3)
    kernel, dilation, extra = pair(1, 3), pair(1, 3), pair(0, 9)
    size = [d * (k - 1) + 1 + e for k, d, e in zip(kernel, dilation, extra, strict=True)]
    channels = math.lcm(groups, offset_groups) * draw(st.integers(1, 20))
    shape = (draw(st.integers(1, 2)), channels, *size)
    outputs = groups * draw(st.integers(1, 20))
    return Case(shape, outputs, kernel, pair(1, 3), pair(0, 3), dilation, groups, offset_groups)


@settings(max_examples=40)
@given(cases())
def test_matches_torchvision_on_any_shape(case):
    assert_matches_torch(case.net(), case.torchvision, tolerance=1e-4)


@needs_bf16
@pytest.mark.parametrize("case", CASES)
def test_bf16_follows_torchvision(case):
    assert_matches_torch(case.net(compute="precision: BF16"), case.torchvision, tolerance=1e-2)


def test_numerical_gradient():
    net = Case().net()
    assert_numerical_gradient(net, [net.blobs["x"], net.blobs["offset"], *net.params["conv"]])


@pytest.mark.parametrize("case", CASES)
def test_zero_offsets_equal_convolution_and_get_a_gradient(case):
    net = case.net(np.zeros_like(case.offsets()))
    ours = run(net)
    stock = build(case.layer("Convolution", "x"), {"x": noise(*case.shape)})
    assert_same_pass(ours, run(stock))
    assert np.abs(ours.gradients["offset"]).mean() > 0.01
    assert_matches_torch(net, case.torchvision)


@pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf, 3e9, -3e9, 1e38])
def test_wild_offsets_sample_nothing(wild):
    case = CASES[3]
    offsets = case.offsets()
    chosen = noise(*offsets.shape, seed=5) > 1
    ours = run(case.net(np.where(chosen, wild, offsets)))
    assert_same_pass(ours, run(case.net(np.where(chosen, 1000, offsets))), tolerance=0)


def test_backward_adds_to_weight_gradients_and_overwrites_the_others():
    net = Case().net()
    once = run(net)
    again = net.backward()
    for name, gradient in once.gradients.items():
        assert_close(again[name], gradient)
    for index, blob in enumerate(net.params["conv"]):
        assert_close(blob.diff, 2 * once.weight_gradients["conv", index])


@pytest.mark.parametrize("shape", [(1, 18, 5, 4), (1, 16, 4, 5), (1, 54, 4, 5), (2, 18, 4, 5)])
def test_refuses_offsets_of_the_wrong_shape(shape):
    inputs = {"x": noise(1, 4, 4, 5), "offset": noise(*shape)}
    with pytest.raises(caffe.Error, match=r"Layer 'y' needs offsets of 1 x \(G \* 18\) x 4 x 5"):
        build(convolution("x offset", "y", 2), inputs)
