"""A transformer's layers as ONNX nodes, on batch x tokens x channels, as runtimes like them."""

import numpy as np
from caffe.proto.caffe_pb2 import LayerParameter
from onnx import TensorProto

from sldnet.caffemodel import Array
from sldnet.errors import SldnetError
from sldnet.export.graph import Graph


def convert_on_tokens(
    graph: Graph, layer: LayerParameter, inputs: list[str], weights: list[Array]
) -> str:
    x = inputs[0]
    match layer.type:
        case "Tokens":
            return _tokens(graph, x, *weights)
        case "Convolution":
            kernel, bias = weights
            product = graph.add("MatMul", x, graph.constant(kernel[:, :, 0, 0].T))
            return graph.add("Add", product, graph.constant(bias))
        case "LayerNorm":
            constants = map(graph.constant, weights)
            return graph.add(
                "LayerNormalization", x, *constants, epsilon=layer.layer_norm_param.eps
            )
        case "GELU":
            return graph.add("Gelu", x)
        case "Eltwise":
            return graph.add("Add", *inputs)
        case "Attention":
            return _attention(graph, x, layer.attention_param.heads)
        case "TokenMap":
            # Every token but the first, along axis 1.
            patches = graph.add("Slice", x, *map(graph.integers, ([1], [2**62], [1])))
            planes = graph.add("Transpose", patches, perm=[0, 2, 1])
            return graph.add("Reshape", planes, graph.add("Shape", inputs[1]))
    raise SldnetError(f"cannot export {layer.name}: there is no rule for {layer.type} on tokens")


def _tokens(graph: Graph, patches: str, token: Array, positions: Array) -> str:
    # Resizing two identity matrices, and multiplying by them, beats resizing every channel.
    side = len(positions)
    identity = graph.constant(np.eye(side)[None, None])
    rows, columns = (
        graph.resize(identity, graph.add("Concat", *size, axis=0), mode="cubic")
        for size in (
            [graph.add("Shape", patches, start=2, end=3), graph.integers([side])],
            [graph.integers([side]), graph.add("Shape", patches, start=3)],
        )
    )
    wide = graph.add("MatMul", graph.constant(positions.transpose(2, 0, 1)), columns)
    x = graph.add("Add", patches, graph.add("MatMul", rows, wide))
    x = graph.add("Transpose", graph.add("Reshape", x, graph.integers([0, 0, -1])), perm=[0, 2, 1])
    shape = graph.add("Concat", graph.add("Shape", x, end=1), graph.integers([1, 1]), axis=0)
    return graph.add("Concat", graph.add("Expand", graph.constant(token), shape), x, axis=1)


def _attention(graph: Graph, x: str, heads: int) -> str:
    x = graph.add("Reshape", x, graph.integers([0, 0, 3, heads, -1]))
    query, key, value = (
        graph.add("Transpose", graph.add("Gather", x, graph.integers(part), axis=2), perm=order)
        for part, order in enumerate(([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
    )
    width = graph.add("Cast", graph.add("Shape", query, start=3), to=TensorProto.FLOAT)
    query = graph.add("Div", query, graph.add("Sqrt", width))
    shares = graph.add("Softmax", graph.add("MatMul", query, key))
    x = graph.add("Transpose", graph.add("MatMul", shares, value), perm=[0, 2, 1, 3])
    return graph.add("Reshape", x, graph.integers([0, 0, -1]))
