"""A model as standard ONNX: photos of any size in, masks out."""

import json
from pathlib import Path

import numpy as np
import onnx
from caffe.proto.caffe_pb2 import ModelParameter
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper

from sldnet.errors import SldnetError
from sldnet.export.graph import Graph
from sldnet.export.layers import add_layers
from sldnet.files import atomic_file
from sldnet.model import Model
from sldnet.predict import input_grid

OPSET = 20  # The first with both DeformConv and Gelu.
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
    graph = Graph()
    photo = graph.add("Transpose", "photo", perm=[0, 3, 1, 2])
    x = _prepare(graph, photo, model.description)
    graph.add("Identity", add_layers(graph, x, model), output="scores")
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


def _prepare(graph: Graph, photo: str, description: ModelParameter) -> str:
    """`predict.prepare`, in ONNX. An antialiased Resize is Pillow's bilinear filter."""

    def number(value: float) -> str:
        return graph.constant(value, np.float64)

    area, grid = description.height * description.width, input_grid(description)
    size = graph.add("Cast", graph.size(photo), to=TensorProto.DOUBLE)
    zoom = graph.add("Sqrt", graph.add("Div", number(area), graph.add("ReduceProd", size)))
    size = graph.add("Min", graph.add("Mul", size, zoom), number(area / grid))
    cells = graph.add("Max", graph.add("Round", graph.add("Div", size, number(grid))), number(1))
    size = graph.add("Cast", graph.add("Mul", cells, number(grid)), to=TensorProto.INT64)
    x = graph.add("Cast", graph.resize(photo, size, antialias=1), to=TensorProto.FLOAT)
    if description.channel_order == ModelParameter.BGR:
        x = graph.add("Gather", x, graph.integers([2, 1, 0]), axis=1)
    x = graph.add("Sub", x, graph.constant(np.reshape(description.mean, (3, 1, 1))))
    return graph.add("Mul", x, graph.constant(np.reshape(description.scale, (3, 1, 1))))


def _is_export(path: Path) -> bool:
    try:
        return str(onnx.ModelProto.FromString(path.read_bytes()).producer_name) == PRODUCER
    except DecodeError:
        return False
