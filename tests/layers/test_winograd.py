"""Winograd's convolution, against stock Caffe. It needs a process that is held to AVX2."""

import os
import subprocess
import sys
from pathlib import Path

import caffe
import numpy as np
import pytest
from harness import assert_close, assert_same_pass, build, convolution, layer, noise, normalise, run
from hypothesis import given, settings
from hypothesis import strategies as st

STOCK, FUSED = "engine: CAFFE", "reuse_memory: true"


@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="needs AVX2")
@pytest.mark.parametrize(
    ("check", "threads", "some_are_direct"),
    [
        ("any_shape", "1", False),
        ("any_shape", "3", False),
        ("part_of_a_pyramid_filter", "2", False),
        ("a_fused_block_as_its_size_and_weights_change", "2", True),
        ("flat_regions_keep_their_pooling_mask", "2", True),
    ],
)
def test_winograd(check, threads, some_are_direct):
    cap = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ONEDNN_VERBOSE": "1", "OMP_NUM_THREADS": threads}
    result = subprocess.run(
        [sys.executable, __file__, check],
        env=os.environ | cap | {"OMP_WAIT_POLICY": "passive"},
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    # oneDNN names what it ran: products for Winograd's method, or its own convolution.
    assert ",matmul," in result.stdout
    assert (",convolution," in result.stdout) == some_are_direct


axes = st.tuples(st.integers(36, 55), st.integers(0, 7), st.integers(1, 3))
widths = st.sampled_from([(130, 18), (17, 131), (64, 64), (67, 41)])


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(axes, axes, widths, st.integers(1, 2))
def check_any_shape(y, x, channels, batch):
    options = f"pad: [{y[1]}, {x[1]}] dilation: [{y[2]}, {x[2]}]"
    text = convolution("x", "y", channels[1], 3, options)
    inputs = {"x": noise(batch, channels[0], y[0], x[0])}
    ours = build(text, inputs, FUSED)
    first = run(ours)
    assert_same_pass(first, run(build(text, inputs, STOCK)), tolerance=5e-6)
    assert_same_pass(run(ours), first, tolerance=0)


def check_a_fused_block_as_its_size_and_weights_change():
    text = convolution("x", "a", 48) + normalise("a") + layer("Eltwise", "x a", "y")
    text += layer("ReLU", "y", "y")
    inputs = {"x": noise(1, 48, 33, 30)}
    assert_same_pass(run(build(text, inputs, FUSED)), run(build(text, inputs, STOCK)), 1e-4)
    nets = [build(text, inputs, compute, False, caffe.TEST) for compute in (FUSED, STOCK)]
    for size, factor in [((33, 30), None), ((5, 4), None), ((101, 67), None), ((33, 30), -2)]:
        for net in nets:
            net.blobs["x"].reshape(1, 48, *size)
            if factor:
                net.params["a"][0].data[...] *= factor
        assert_close(*(net.forward(x=noise(1, 48, *size))["y"] for net in nets))


def check_part_of_a_pyramid_filter():
    text = layer("PyramidPooling", "x", "bins", "pyramid_pooling_param { bins: 3 }")
    text += layer("Resize", "bins x", "enlarged") + layer("Concat", "x enlarged", "joined")
    text += convolution("joined", "y", 40)
    inputs = {"x": noise(2, 48, 33, 30)}
    assert_same_pass(run(build(text, inputs, FUSED)), run(build(text, inputs, STOCK)))


def check_flat_regions_keep_their_pooling_mask():
    text = convolution("x", "a", 48) + normalise("a") + convolution("a", "b", 48)
    pooling = "pooling_param { kernel_size: 2 stride: 2 }"
    text += layer("Pooling", "b", "peaks mask", pooling)
    text += convolution("peaks", "y", 128)
    inputs = {"x": noise(1, 48, 1, 1).repeat(40, 2).repeat(48, 3)}
    # A tie goes to the window's first pixel. Stock Caffe's own rounding breaks a few.
    firsts = np.arange(40 * 48).reshape(40, 48)[::2, ::2]
    for compute in ("", FUSED):
        mask = build(text, inputs, compute, False).forward()["mask"]
        assert (mask == firsts)[..., 1:-1, 1:-1].all()


if __name__ == "__main__":
    globals()[f"check_{sys.argv[1]}"]()
