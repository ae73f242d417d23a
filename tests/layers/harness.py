"""Small nets written inline, and one pass through them."""

from dataclasses import dataclass

import caffe
import numpy as np
import pytest
from caffe.proto import caffe_pb2
from google.protobuf import text_format

needs_bf16 = pytest.mark.skipif(
    caffe.current_gpu() is None and not caffe.has_native_bf16(), reason="this CPU has no bf16"
)


def layer(kind, bottoms, tops, options="", name=None):
    wires = [f"bottom: '{blob}'" for blob in bottoms.split()]
    wires += [f"top: '{blob}'" for blob in tops.split()]
    name = name or f"{kind}_{tops.split()[0]}"
    return f"layer {{ name: '{name}' type: '{kind}' {' '.join(wires)} {options} }}\n"


def convolution(bottoms, top, outputs, kernel=3, options="pad: 1"):
    kind = "DeformableConvolution" if " " in bottoms else "Convolution"
    options = f"convolution_param {{ num_output: {outputs} kernel_size: {kernel} {options} }}"
    return layer(kind, bottoms, top, options, name=top)


def normalise(blob, frozen=True):
    stats = f"batch_norm_param {{ use_global_stats: {str(frozen).lower()} }}"
    return layer("BatchNorm", blob, blob, stats) + layer(
        "Scale", blob, blob, "scale_param { bias_term: true }"
    )


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def build(layers, inputs, compute="", backward=True, phase=caffe.TRAIN):
    """A net with `inputs` in place and weights that follow from their shapes."""
    text = f"force_backward: {str(backward).lower()} compute {{ {compute} }}\n"
    for name, values in inputs.items():
        dims = " ".join(f"dim: {size}" for size in values.shape)
        text += layer("Input", "", name, f"input_param {{ shape {{ {dims} }} }}")
    net = caffe.Net(text_format.Parse(text + layers, caffe_pb2.NetParameter()), phase)
    for name, values in inputs.items():
        net.blobs[name].data[...] = values
    for seed, (name, blobs) in enumerate(net.params.items()):
        for index, blob in enumerate(blobs):
            values = noise(*blob.shape, seed=3 * seed + index)
            if values.ndim == 4:
                values /= np.sqrt(values[0].size)
            elif net.layer_dict[name].type == "BatchNorm" and index > 0:
                values = 0.5 + np.abs(values)
            blob.data[...] = values
    return net


@dataclass
class Pass:
    outputs: dict
    output_gradients: dict
    gradients: dict
    weights: dict
    weight_gradients: dict


def run(net):
    """Forward, and backward from seeded gradients."""
    net.clear_param_diffs()
    outputs = {name: values.copy() for name, values in net.forward().items()}
    given = {name: noise(*values.shape, seed=99) for name, values in outputs.items()}
    for name, values in given.items():
        net.blobs[name].diff[...] = values
    gradients = {name: values.copy() for name, values in net.backward().items()}
    blobs = {(name, i): b for name, blobs in net.params.items() for i, b in enumerate(blobs)}
    return Pass(
        outputs,
        given,
        gradients,
        {key: blob.data.copy() for key, blob in blobs.items()},
        {key: blob.diff.copy() for key, blob in blobs.items()},
    )


def assert_close(actual, expected, tolerance=2e-5, what="", floor=1e-6):
    """Compares whole arrays by their norm, so that small gradients count too."""
    expected = np.asarray(expected, dtype=np.float64)
    assert actual.shape == expected.shape, what
    error = np.linalg.norm(actual - expected)
    assert error <= tolerance * np.linalg.norm(expected) + floor, what


def assert_same_pass(actual, expected, tolerance=2e-5):
    for field in ("outputs", "gradients", "weights", "weight_gradients"):
        arrays = getattr(expected, field)
        # Some gradients are sums that cancel, such as a bias's before live BatchNorm.
        floor = tolerance * max((np.abs(values).max() for values in arrays.values()), default=0)
        for key, values in arrays.items():
            assert_close(getattr(actual, field)[key], values, tolerance, (field, key), floor)


def assert_matches_torch(net, function, tolerance=2e-5):
    """`function` takes the net's inputs and then its weights, and gives its outputs."""
    import torch

    ours = run(net)
    arrays = [net.blobs[name].data for name in net.inputs] + list(ours.weights.values())
    leaves = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays]
    outputs = function(*leaves)
    outputs = outputs if isinstance(outputs, list) else [outputs]
    torch.autograd.backward(
        outputs, [torch.tensor(ours.output_gradients[name]).double() for name in net.outputs]
    )
    for name, output in zip(net.outputs, outputs, strict=True):
        assert_close(ours.outputs[name], output.detach().numpy(), tolerance, name)
    gradients = {name: ours.gradients[name] for name in net.inputs} | ours.weight_gradients
    for (name, gradient), leaf in zip(gradients.items(), leaves, strict=True):
        expected = np.zeros(leaf.shape) if leaf.grad is None else leaf.grad.numpy()
        assert_close(gradient, expected, tolerance, name)


def assert_numerical_gradient(net, blobs, step=1e-2):
    """Checks the slope along a few random directions in each blob."""
    ours = run(net)

    def objective():
        return sum(
            np.vdot(values.astype(np.float64), ours.output_gradients[name])
            for name, values in net.forward().items()
        )

    for blob in blobs:
        start, gradient = blob.data.copy(), blob.diff.copy()
        for seed in range(3):
            direction = np.sign(noise(*start.shape, seed=seed + 7))
            blob.data[...] = start + step * direction
            above = objective()
            blob.data[...] = start - step * direction
            slope = (above - objective()) / (2 * step)
            tolerance = 2e-3 * float(np.linalg.norm(gradient))
            assert np.vdot(gradient, direction) == pytest.approx(slope, abs=tolerance)
        blob.data[...] = start
