"""What pycaffe reads is right, or an error says why it cannot be read."""

import os
import subprocess
import sys
from pathlib import Path

import caffe
import numpy as np
import pytest
from harness import assert_close, assert_same_pass, build, convolution, noise, run
from test_fast_engine import FUSED, GRAPHS, STOCK

INPUTS = {"x": noise(1, 24, 19, 14)}
GRAPH = GRAPHS["deformable residual"]


def test_every_blob_and_diff_of_a_plain_net_is_stock_caffes():
    ours, stock = build(GRAPH, INPUTS), build(GRAPH, INPUTS, STOCK)
    run(ours), run(stock)
    for name, blob in stock.blobs.items():
        assert_close(ours.blobs[name].data, blob.data, 1e-4, name)
        assert_close(ours.blobs[name].diff, blob.diff, 1e-4, name)


@pytest.mark.parametrize("name", ["shortcut", "offset", "a"])
@pytest.mark.parametrize("part", ["data", "diff"])
def test_a_recycled_blob_says_so(name, part):
    net = build(GRAPH, INPUTS, FUSED)
    run(net)
    with pytest.raises(caffe.Error, match=f"Blob '{name}' was not kept.*reuse_memory"):
        getattr(net.blobs[name], part)


def test_a_partial_pass_keeps_its_blobs():
    ours, stock = build(GRAPH, INPUTS, FUSED), build(GRAPH, INPUTS, STOCK)
    run(ours)
    for end in ("a", "BatchNorm_a", "Scale_a"):
        assert_close(ours.forward(end=end)["a"], stock.forward(end=end)["a"], 1e-4)
    assert_same_pass(run(ours), run(stock), 1e-4)


def test_whole_passes_work_after_a_partial_one():
    ours, stock = (build(GRAPHS["pyramid"], INPUTS, compute) for compute in (FUSED, STOCK))
    ours.forward(start=ours._layer_names[1])
    ours.backward()
    for _ in range(2):
        assert_same_pass(run(ours), run(stock), 1e-4)


def test_only_pyramid_bins_are_multiplied_before_they_are_enlarged():
    net = build(GRAPHS["decoder"], INPUTS, FUSED)
    net.forward()
    net.backward(start="Concat_joined")
    net = build(GRAPHS["pyramid"], INPUTS, FUSED)
    net.forward()
    with pytest.raises(caffe.Error, match="ran as one step"):
        net.backward(start="Concat_joined")


def test_backward_cannot_start_inside_a_fused_step():
    net = build(GRAPH, INPUTS, FUSED)
    net.forward()
    with pytest.raises(caffe.Error, match=r"'a' to 'ReLU_y' ran as one step.*fuse: false"):
        net.backward(start="Scale_a")


def test_backward_needs_a_forward_pass():
    with pytest.raises(caffe.Error, match="needs a forward pass"):
        build(GRAPH, INPUTS).backward()


def test_views_kept_across_passes_stay_live():
    net = build(convolution("x", "y", 4, options="bias_term: false"), INPUTS, FUSED, False)
    weights, x = net.params["y"][0].data, net.blobs["x"].data
    y = net.forward()["y"]
    first = y.copy()
    weights *= 2
    x *= 3
    net._forward(0, len(net.layers) - 1)
    assert_close(y, 6 * first)
    weights *= 0.5
    del weights
    assert_close(net.forward()["y"], 3 * first)


def test_packed_weights_follow_every_way_of_changing_them(tmp_path):
    def fresh():
        return build(GRAPHS["frozen"], INPUTS, FUSED, False, caffe.TEST)

    net, other = fresh(), fresh()
    first = net.forward()["y"].copy()
    net.save(str(tmp_path / "first.caffemodel"))
    other.params["Scale_y"][0].data[...] *= 2
    other.params["Scale_y"][1].data[...] *= 2
    net.share_with(other)
    assert_close(net.forward()["y"], 2 * first)
    other.copy_from(str(tmp_path / "first.caffemodel"))
    assert_close(net.forward()["y"], first)


@pytest.mark.parametrize("graph", GRAPHS)
def test_two_runs_give_the_same_bits(graph):
    inputs = {"x": noise(2, 96, 37, 29)}
    first, second = (run(build(GRAPHS[graph], inputs, FUSED + " precision: AUTO")) for _ in "12")
    assert_same_pass(first, second, tolerance=0)


@pytest.mark.parametrize(("isa", "threads"), [("AVX2", "3"), ("SSE41", "1")])
def test_other_instruction_sets_and_thread_counts(isa, threads):
    result = subprocess.run(
        [sys.executable, __file__],
        env=os.environ | {"ONEDNN_MAX_CPU_ISA": isa, "OMP_NUM_THREADS": threads},
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    assert not caffe.has_native_bf16()
    for text in GRAPHS.values():
        inputs = {"x": np.tile(INPUTS["x"], (1, 4, 1, 1))}
        ours = run(build(text, inputs, FUSED + " precision: AUTO"))
        assert_same_pass(ours, run(build(text, inputs, STOCK)), 1e-4)
