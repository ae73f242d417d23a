"""Caffe's layers as ONNX nodes."""

from collections.abc import Sequence

import numpy as np
from caffe.proto.caffe_pb2 import LayerParameter, PoolingParameter
from onnx import TensorProto

from sldnet.caffemodel import Array
from sldnet.errors import SldnetError
from sldnet.export.graph import Graph
from sldnet.export.transformer import convert_on_tokens
from sldnet.model import Model
from sldnet.nets.pruning import SCORE, keep_only


def add_layers(graph: Graph, data: str, model: Model) -> str:
    """Adds the model's layers, and returns the name of its scores."""
    first, *layers = keep_only(model.graph, SCORE).layer
    blobs, tokens = {first.top[0]: data}, set()
    for layer, weights in _merge_norms(layers, model):
        inputs = [blobs[name] for name in layer.bottom]
        if layer.type == "Tokens" or inputs[0] in tokens:
            outputs = [convert_on_tokens(graph, layer, inputs, weights)]
            tokens.update(outputs if layer.type != "TokenMap" else [])
        else:
            outputs = _convert(graph, layer, inputs, weights)
        blobs.update(zip(layer.top, outputs, strict=True))
    return blobs[SCORE]


def _merge_norms(
    layers: Sequence[LayerParameter], model: Model
) -> list[tuple[LayerParameter, list[Array]]]:
    """Each layer with its weights. Frozen BatchNorm and Scale fold into the layer before."""
    merged: list[tuple[LayerParameter, list[Array]]] = []
    for layer in layers:
        weights = list(model.weights.get(layer.name, []))
        if layer.type == "BatchNorm" and _is_per_photo(layer):
            merged.append((layer, [np.ones_like(weights[0])]))
            continue
        if layer.type == "BatchNorm":
            mean, variance = (blob / weights[2] for blob in weights[:2])
            gain = 1 / np.sqrt(variance + layer.batch_norm_param.eps)
            weights = [gain, -mean * gain]
        elif layer.type != "Scale":
            merged.append((layer, weights))
            continue
        previous, (kernel, *bias) = merged.pop()
        if not (previous.top == layer.bottom == layer.top):
            raise SldnetError(f"{model.source}: cannot export {layer.name}, which is not in place")
        gain, *shift = weights
        offset = sum([*(b * gain for b in bias), *shift], np.zeros_like(gain))
        merged.append((previous, [(kernel.T * gain).T, offset]))
    return merged


def _is_per_photo(layer: LayerParameter) -> bool:
    settings = layer.batch_norm_param
    return settings.HasField("use_global_stats") and not settings.use_global_stats


def _convert(
    graph: Graph, layer: LayerParameter, inputs: list[str], weights: list[Array]
) -> list[str]:
    """Adds one layer's nodes, and returns the names of its tops."""
    x, constants = inputs[0], [graph.constant(values) for values in weights]
    match layer.type:
        case "Convolution" | "DeformableConvolution":
            conv = layer.convolution_param
            return [
                graph.add(
                    "Conv" if layer.type == "Convolution" else "DeformConv",
                    *[x, constants[0], *inputs[1:], *constants[1:]],
                    kernel_shape=weights[0].shape[2:],
                    strides=list(conv.stride or [1]) * 2,
                    pads=list(conv.pad or [0]) * 4,
                    dilations=list(conv.dilation or [1]) * 2,
                    group=conv.group,
                )
            ]
        case "BatchNorm":
            epsilon = layer.batch_norm_param.eps
            return [graph.add("InstanceNormalization", x, *constants, epsilon=epsilon)]
        case "ReLU":
            return [graph.add("Relu", x)]
        case "Dropout":
            return [x]
        case "Eltwise":
            for term in inputs[1:]:
                x = graph.add("Add", x, term)
            return [x]
        case "Concat":
            return [graph.add("Concat", *inputs, axis=1)]
        case "Resize":
            mode = "align_corners" if layer.resize_param.align_corners else "half_pixel"
            size = graph.size(inputs[-1])
            if unit := layer.resize_param.multiple_of:
                rounded_up = graph.add("Add", size, graph.integers(unit // 2))
                cells = graph.add("Div", rounded_up, graph.integers(unit))
                size = graph.add(
                    "Mul", graph.add("Max", cells, graph.integers(1)), graph.integers(unit)
                )
            return [graph.resize(x, size, coordinate_transformation_mode=mode)]
        case "Pooling":
            return _max_pool(graph, x, layer.pooling_param, with_indices=len(layer.top) == 2)
        case "Unpooling":
            return [_unpool(graph, *inputs)]
        case "PyramidPooling":
            return [_pool_to_bins(graph, x, bins) for bins in layer.pyramid_pooling_param.bins]
    raise SldnetError(f"cannot export {layer.name}: there is no rule for {layer.type} layers")


def _max_pool(graph: Graph, x: str, pool: PoolingParameter, *, with_indices: bool) -> list[str]:
    pooled = graph.add(
        "MaxPool",
        x,
        kernel_shape=[pool.kernel_size] * 2,
        strides=[pool.stride] * 2,
        pads=[pool.pad] * 4,
        ceil_mode=int(pool.round_mode == PoolingParameter.CEIL),
    )
    if with_indices:
        graph.nodes[-1].output.append(f"{pooled}_indices")
    return list(graph.nodes[-1].output)


def _unpool(graph: Graph, x: str, indices: str, like: str) -> str:
    """ONNX Runtime's MaxUnpool fails on odd sizes. The indices count through the whole tensor."""
    shape, flat = graph.add("Shape", like), graph.integers([-1])
    zeros = graph.add("ConstantOfShape", graph.add("ReduceProd", shape))
    updates = [graph.add("Reshape", tensor, flat) for tensor in (indices, x)]
    return graph.add("Reshape", graph.add("ScatterElements", zeros, *updates), shape)


def _pool_to_bins(graph: Graph, x: str, bins: int) -> str:
    """ONNX has no adaptive pooling, but a matrix on each side averages the same cells."""
    rows, columns = (_averaging_matrix(graph, x, axis, bins) for axis in (2, 3))
    return graph.add("MatMul", rows, graph.add("MatMul", x, graph.add("Transpose", columns)))


def _averaging_matrix(graph: Graph, x: str, axis: int, bins: int) -> str:
    """bins x length. Pixel p is in cell i if [p, p + 1) / length meets [i, i + 1) / bins."""
    length = graph.add("Gather", graph.add("Shape", x), graph.integers(axis))
    count = graph.integers(bins)
    pixel_starts = graph.add("Range", graph.integers(0), graph.add("Mul", length, count), count)
    cell_starts = graph.add("Mul", graph.integers(np.arange(bins)[:, None]), length)
    inside = graph.add(
        "And",
        graph.add("Less", pixel_starts, graph.add("Add", cell_starts, length)),
        graph.add("Less", cell_starts, graph.add("Add", pixel_starts, count)),
    )
    ones = graph.add("Cast", inside, to=TensorProto.FLOAT)
    return graph.add("Div", ones, graph.add("ReduceSum", ones, graph.integers([1])))
