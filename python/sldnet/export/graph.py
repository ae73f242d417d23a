"""An ONNX graph that is written one node at a time."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper


class Graph:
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

    def resize(self, x: str, size: str, mode: str = "linear", **attributes: Any) -> str:
        shape = self.add("Concat", self.add("Shape", x, end=2), size, axis=0)
        return self.add("Resize", x, "", "", shape, mode=mode, **attributes)
