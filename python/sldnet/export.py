"""A model as standard ONNX: photos of any size in, masks out."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from caffe.proto.caffe_pb2 import LayerParameter, ModelParameter, PoolingParameter
from google.protobuf.message import DecodeError
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, helper, numpy_helper

from sldnet.caffemodel import Array
from sldnet.errors import SldnetError
from sldnet.files import atomic_file
from sldnet.model import Model
from sldnet.nets.pruning import SCORE, keep_only
from sldnet.predict import GRID

OPSET = 19  # The first with DeformConv.
IR_VERSION = 9  # Its contemporary. The onnx package's newest is often too new for runtimes.
PRODUCER = "sldnet"


def export_onnx(model: Model, path: Path) -> None:
    if path.exists() and not _is_export(path):
        raise SldnetError(f"{path}: exists, and is not an earlier export; choose another --out")
    content = to_onnx(model).SerializeToString()
    with atomic_file(path) as temporary:
        temporary.write_bytes(content)


def to_onnx(model: Model) -> onnx.ModelProto:
    """The graph does all that `Predictor.mask` does: resize, normalise, score, resize, choose."""
    graph = _Graph()
    photo = graph.add("Transpose", "photo", perm=[0, 3, 1, 2])
    data, *layers = keep_only(model.graph, SCORE).layer
    blobs = {data.top[0]: _prepare(graph, photo, model.description)}
    for layer, weights in _merge_norms(layers, model):
        inputs = [blobs[name] for name in layer.bottom]
        blobs.update(zip(layer.top, _convert(graph, layer, inputs, weights), strict=True))
    graph.add("Identity", blobs[SCORE], output="scores")
    best = graph.add("ArgMax", graph.resize("scores", graph.size(photo)), axis=1, keepdims=0)
    graph.add("Cast", best, to=TensorProto.UINT8, output="mask")

    tensor = helper.make_tensor_value_info
    score_shape: list[str | int] = ["batch", len(model.labels), "score_height", "score_width"]
    result = helper.make_model(
        helper.make_graph(
            graph.nodes,
            model.graph.name or PRODUCER,
            [tensor("photo", TensorProto.UINT8, ["batch", "height", "width", 3], "Upright RGB")],
            [
                tensor("mask", TensorProto.UINT8, ["batch", "height", "width"], "Label indices"),
                tensor("scores", TensorProto.FLOAT, score_shape, "Logits, on a coarse grid"),
            ],
            graph.constants,
        ),
        producer_name=PRODUCER,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    notes = {"labels": json.dumps(model.labels), "dataset": model.dataset}
    helper.set_model_props(result, notes | {"backbone": model.backbone})
    return result


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def integers(self, values: ArrayLike) -> str:
        return self.constant(values, np.int64)

    def size(self, x: str) -> str:
        """Height and width."""
        return self.add("Shape", x, start=2)

    def resize(self, x: str, size: str, **attributes: Any) -> str:
        shape = self.add("Concat", self.add("Shape", x, end=2), size, axis=0)
        return self.add("Resize", x, "", "", shape, mode="linear", **attributes)


def _prepare(graph: _Graph, photo: str, description: ModelParameter) -> str:
    """`predict.prepare`, in ONNX. An antialiased Resize is Pillow's bilinear filter."""

    def number(value: float) -> str:
        return graph.constant(value, np.float64)

    area = description.height * description.width
    size = graph.add("Cast", graph.size(photo), to=TensorProto.DOUBLE)
    zoom = graph.add("Sqrt", graph.add("Div", number(area), graph.add("ReduceProd", size)))
    size = graph.add("Min", graph.add("Mul", size, zoom), number(area / GRID))
    cells = graph.add("Max", graph.add("Round", graph.add("Div", size, number(GRID))), number(1))
    size = graph.add("Cast", graph.add("Mul", cells, number(GRID)), to=TensorProto.INT64)
    x = graph.add("Cast", graph.resize(photo, size, antialias=1), to=TensorProto.FLOAT)
    if description.channel_order == ModelParameter.BGR:
        x = graph.add("Gather", x, graph.integers([2, 1, 0]), axis=1)
    x = graph.add("Sub", x, graph.constant(np.reshape(description.mean, (3, 1, 1))))
    return graph.add("Mul", x, graph.constant(np.reshape(description.scale, (3, 1, 1))))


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
    graph: _Graph, layer: LayerParameter, inputs: list[str], weights: list[Array]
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
            return [graph.resize(x, graph.size(inputs[1]), coordinate_transformation_mode=mode)]
        case "Pooling":
            return _max_pool(graph, x, layer.pooling_param, with_indices=len(layer.top) == 2)
        case "Unpooling":
            return [_unpool(graph, *inputs)]
        case "PyramidPooling":
            return [_pool_to_bins(graph, x, bins) for bins in layer.pyramid_pooling_param.bins]
    raise SldnetError(f"cannot export {layer.name}: there is no rule for {layer.type} layers")


def _max_pool(graph: _Graph, x: str, pool: PoolingParameter, *, with_indices: bool) -> list[str]:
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


def _unpool(graph: _Graph, x: str, indices: str, like: str) -> str:
    """ONNX Runtime's MaxUnpool fails on odd sizes. The indices count through the whole tensor."""
    shape, flat = graph.add("Shape", like), graph.integers([-1])
    zeros = graph.add("ConstantOfShape", graph.add("ReduceProd", shape))
    updates = [graph.add("Reshape", tensor, flat) for tensor in (indices, x)]
    return graph.add("Reshape", graph.add("ScatterElements", zeros, *updates), shape)


def _pool_to_bins(graph: _Graph, x: str, bins: int) -> str:
    """ONNX has no adaptive pooling, but a matrix on each side averages the same cells."""
    rows, columns = (_averaging_matrix(graph, x, axis, bins) for axis in (2, 3))
    return graph.add("MatMul", rows, graph.add("MatMul", x, graph.add("Transpose", columns)))


def _averaging_matrix(graph: _Graph, x: str, axis: int, bins: int) -> str:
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


def _is_export(path: Path) -> bool:
    try:
        return str(onnx.ModelProto.FromString(path.read_bytes()).producer_name) == PRODUCER
    except DecodeError:
        return False
