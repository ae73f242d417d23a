"""Caffe: our engine, through pycaffe or `caffe train`, or the stock layers."""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import caffe
import numpy as np
from caffe.proto.caffe_pb2 import ComputeParameter, NetParameter, SolverParameter

from benchmarks.harness import Answer, Work
from benchmarks.tasks import DeployTask, LayerTask, StepTask
from sldnet.model import Model
from sldnet.nets import to_text
from sldnet.predict import Predictor, prepare


def layer(task: LayerTask, precision: str, gpu: int | None = None) -> Work:
    """On the CPU, copying the inputs in and reading the results out is part of the time."""
    _use(gpu)
    arrays = task.arrays()
    graph = NetParameter(force_backward=task.backward, compute={"precision": precision.upper()})
    inputs = {name: arrays[name] for name in ("data", "offset")}
    for name, values in inputs.items():
        graph.layer.add(name=name, type="Input", top=[name]).input_param.shape.add(dim=values.shape)
    geometry = {"num_output": task.channels, "kernel_size": [3], "pad": [1], "bias_term": False}
    graph.layer.add(
        name="conv",
        type="DeformableConvolution",
        bottom=list(inputs),
        top=["conv"],
        convolution_param=geometry,
    )
    net = caffe.Net(graph, caffe.TRAIN if task.backward else caffe.TEST)
    (weight,) = net.params["conv"]
    weight.data[...] = arrays["weight"]

    def run() -> Answer:
        output = net.forward(**inputs)["conv"]
        if not task.backward:
            return [output]
        net.clear_param_diffs()
        gradients = net.backward(conv=arrays["gradient"])
        return [output, gradients["data"], gradients["offset"], weight.diff]

    return Work(run, repeat=None if gpu is None else partial(_passes, net, task.backward))


def step(task: StepTask, precision: str, engine: str = "DEFAULT", gpu: int | None = None) -> Work:
    _use(gpu)
    solver = caffe.get_solver(_solver(task, precision, engine))

    def run() -> Answer:
        solver.step(1)
        return [np.array([solver.smoothed_loss])]

    return Work(run)


def caffe_train(task: StepTask, precision: str) -> Work:
    """A step is the time from one line of the log to the next."""
    path = task.weights.with_name("solver.prototxt")
    path.write_text(to_text(_solver(task, precision, "DEFAULT")))
    process = subprocess.Popen(
        [Path(sys.executable).with_name("caffe"), "train", "-solver", path],
        env=os.environ | {"GLOG_minloglevel": "0", "GLOG_logtostderr": "1"},
        stderr=subprocess.PIPE,
        text=True,
    )

    def run() -> Answer:
        line = ""
        for line in process.stderr or []:
            if match := re.search(r"Iteration \d+.*, loss = (\S+)", line):
                return [np.array([float(match[1])])]
        raise RuntimeError(f"caffe train stopped: {line}")

    def close() -> None:
        process.kill()
        process.wait()

    return Work(run, process.pid, close)


def deploy(task: DeployTask, precision: str) -> Work:
    predictor, photo = Predictor(Model.load(task.model), precision.upper()), np.load(task.photo)
    return Work(lambda: [predictor.mask(photo)])


def graph(task: DeployTask, precision: str, gpu: int) -> Work:
    """The deploy graph alone, from an input on the device to probabilities there."""
    _use(gpu)
    model = Model.load(task.model)
    net, data = (
        model.net("prob", precision.upper()),
        prepare(np.load(task.photo), model.description),
    )
    return Work(lambda: [net.forward(data=data[None])["prob"]], repeat=partial(_passes, net, False))


def _use(gpu: int | None) -> None:
    if gpu is not None:
        caffe.set_device(gpu)
        caffe.set_mode_gpu()


def _passes(net: caffe.Net, backward: bool) -> Answer:
    """pycaffe's own `forward` and `backward` would fetch their results."""
    net._forward(0, len(net.layers) - 1)
    if backward:
        net.clear_param_diffs()
        net._backward(len(net.layers) - 1, 0)
    caffe.synchronize()
    return []


def _solver(task: StepTask, precision: str, engine: str) -> SolverParameter:
    solver = task.solver()
    solver.weights.append(str(task.weights))
    solver.net_param.CopyFrom(task.net())
    solver.net_param.compute.precision = ComputeParameter.Precision.Value(precision.upper())
    solver.net_param.compute.engine = ComputeParameter.Engine.Value(engine)
    return solver
