"""ONNX Runtime, with every graph optimisation. It has no bf16 convolution for x86."""

import os

import numpy as np
import onnxruntime

from benchmarks.harness import Work
from benchmarks.tasks import DeployTask, LayerTask


def layer(task: LayerTask, precision: str) -> Work:
    from onnx import TensorProto, helper, numpy_helper

    from sldnet.export import IR_VERSION, OPSET

    arrays = task.arrays()
    inputs = {name: arrays[name] for name in ("data", "offset")}
    tensor = helper.make_tensor_value_info
    graph = helper.make_graph(
        [helper.make_node("DeformConv", ["data", "weight", "offset"], ["conv"], pads=[1] * 4)],
        "layer",
        [tensor(name, TensorProto.FLOAT, values.shape) for name, values in inputs.items()],
        [tensor("conv", TensorProto.FLOAT, arrays["data"].shape)],
        [numpy_helper.from_array(arrays["weight"], "weight")],
    )
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets)
    session = _session(model.SerializeToString())
    return Work(lambda: session.run(["conv"], inputs))


def deploy(task: DeployTask, precision: str) -> Work:
    session, photos = _session(str(task.onnx)), np.load(task.photo)[None]
    return Work(lambda: [session.run(["mask"], {"photo": photos})[0][0]])


def _session(model: bytes | str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
