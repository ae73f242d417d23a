"""PyTorch with torchvision, in eager mode."""

import itertools
import pickle

import numpy as np
import torch
import torch.nn.functional as F
from torchvision.ops import deform_conv2d

from benchmarks.harness import Answer, Work
from benchmarks.tasks import DeployTask, LayerTask, StepTask
from benchmarks.torch_net import TorchNet
from sldnet.caffemodel import Caffemodel
from sldnet.model import Model
from sldnet.nets.pruning import SCORE, keep_only
from sldnet.predict import prepare


def layer(task: LayerTask, precision: str, deformable: bool, channels_last: bool = False) -> Work:
    data, offset, weight, gradient = (
        torch.from_numpy(values).contiguous(memory_format=_layout(channels_last))
        for values in task.arrays().values()
    )
    leaves = [data, offset, weight] if deformable else [data, weight]
    for leaf in leaves:
        leaf.requires_grad_(task.backward)

    def run() -> Answer:
        if deformable:
            output = deform_conv2d(data, offset, weight, padding=1)
        else:
            output = F.conv2d(data, weight, padding=1)
        results = [
            output,
            *(torch.autograd.grad(output, leaves, gradient) if task.backward else []),
        ]
        return [result.detach().numpy() for result in results]

    return Work(run)


def step(task: StepTask, precision: str, channels_last: bool) -> Work:
    """Its batches are ready in memory, so it pays nothing for data."""
    file = Caffemodel(task.weights)
    net = TorchNet(task.net(), file.weights, training=True, memory_format=_layout(channels_last))
    file.release()
    optimizer = net.adam(task.solver())
    batches = itertools.cycle(pickle.loads(task.batches.read_bytes()))

    def run() -> Answer:
        with _autocast(precision):
            loss = net.loss(**{name: torch.from_numpy(top) for name, top in next(batches).items()})
        torch.autograd.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        return [np.array([loss.item()])]

    return Work(run)


def deploy(task: DeployTask, precision: str, channels_last: bool) -> Work:
    model, photo = Model.load(task.model), np.load(task.photo)
    graph, description = keep_only(model.graph, SCORE), model.description
    net = TorchNet(graph, model.weights, training=False, memory_format=_layout(channels_last))
    del model
    if precision == "bf16":
        net.round_to_bf16()

    @torch.inference_mode()
    def run() -> Answer:
        with _autocast(precision):
            scores = net(data=torch.from_numpy(prepare(photo, description))[None])[SCORE]
        scores = F.interpolate(scores, photo.shape[:2], mode="bilinear")
        return [scores.max(1).indices[0].to(torch.uint8).numpy()]  # Faster than argmax.

    return Work(run)


def _layout(channels_last: bool) -> torch.memory_format:
    return torch.channels_last if channels_last else torch.contiguous_format


def _autocast(precision: str) -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16")
