"""PyTorch with torchvision, in eager mode."""

import itertools
import pickle
from collections.abc import Callable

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


def layer(
    task: LayerTask,
    precision: str,
    deformable: bool,
    channels_last: bool = False,
    device: str = "cpu",
) -> Work:
    _allow_tf32(precision)
    data, offset, weight, gradient = (
        torch.from_numpy(values).to(device).contiguous(memory_format=_layout(channels_last))
        for values in task.arrays().values()
    )
    leaves = [data, offset, weight] if deformable else [data, weight]
    for leaf in leaves:
        leaf.requires_grad_(task.backward)

    def compute() -> list[torch.Tensor]:
        if deformable:
            output = deform_conv2d(data, offset, weight, padding=1)
        else:
            output = F.conv2d(data, weight, padding=1)
        return [
            output,
            *(torch.autograd.grad(output, leaves, gradient) if task.backward else []),
        ]

    return _work(compute, device)


def step(task: StepTask, precision: str, channels_last: bool, device: str = "cpu") -> Work:
    """Its batches are ready in memory, so it pays nothing for data."""
    _allow_tf32(precision)
    file = Caffemodel(task.weights)
    net = TorchNet(
        task.net(), file.weights, training=True, memory_format=_layout(channels_last), device=device
    )
    file.release()
    optimizer = net.adam(task.solver())
    batches = itertools.cycle(
        {name: torch.from_numpy(top).to(device) for name, top in batch.items()}
        for batch in pickle.loads(task.batches.read_bytes())
    )

    def run() -> Answer:
        with _autocast(precision, device):
            loss = net.loss(**next(batches))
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


def graph(task: DeployTask, precision: str, channels_last: bool, device: str) -> Work:
    _allow_tf32(precision)
    model, layout = Model.load(task.model), _layout(channels_last)
    net = TorchNet(model.graph, model.weights, training=False, memory_format=layout, device=device)
    data = torch.from_numpy(prepare(np.load(task.photo), model.description))[None].to(device)
    if precision == "bf16":
        net.round_to_bf16()

    @torch.inference_mode()
    def compute() -> list[torch.Tensor]:
        with _autocast(precision, device):
            return [net(data=data)["prob"].float()]

    return _work(compute, device)


def _work(compute: Callable[[], list[torch.Tensor]], device: str) -> Work:
    def run() -> Answer:
        return [result.detach().cpu().numpy() for result in compute()]

    def on_device() -> Answer:
        compute()
        torch.cuda.synchronize(device)
        return []

    return Work(run, repeat=None if device == "cpu" else on_device)


def _allow_tf32(precision: str) -> None:
    """These settings matter on a GPU alone."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision != "fp32"


def _layout(channels_last: bool) -> torch.memory_format:
    return torch.channels_last if channels_last else torch.contiguous_format


def _autocast(precision: str, device: str = "cpu") -> torch.autocast:
    return torch.autocast(torch.device(device).type, torch.bfloat16, enabled=precision == "bf16")
