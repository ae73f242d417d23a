"""timm's and torchvision's ResNet and VGG-16, read from a .safetensors file, under our names."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from sldnet.caffemodel import Array
from sldnet.errors import SldnetError
from sldnet.nets.vgg import VGG16

_BASIC_PARTS = {"conv1": "3x3a", "conv2": "3x3b"}
_BOTTLENECK_PARTS = {"conv1": "1x1_reduce", "conv2": "3x3", "conv3": "1x1_increase"}


def is_safetensors(path: Path) -> bool:
    """Such a file begins with the length of its JSON header."""
    with path.open("rb") as file:
        return file.read(10)[4:] == b'\0\0\0\0{"'


def read_timm(path: Path) -> dict[str, list[Array]]:
    """Only the trunk is read: most of a VGG file is its classifier."""
    try:
        with safe_open(path, framework="numpy") as file:
            keys = set(file.keys())

            def tensors(module: str, *names: str) -> list[Array]:
                found = [f"{module}.{name}" for name in names if f"{module}.{name}" in keys]
                return [file.get_tensor(key).astype(np.float32) for key in found]

            weights = {name: tensors(module, "weight", "bias") for name, module in _vgg_layers()}
            for name, conv, norm in _resnet_layers(keys):
                statistics = tensors(norm, "running_mean", "running_var")
                weights[name] = tensors(conv, "weight")
                weights[f"{name}/bn"] = [*statistics, np.ones(1, np.float32)]
                weights[f"{name}/scale"] = tensors(norm, "weight", "bias")
    except (SafetensorError, TypeError) as error:
        raise SldnetError(f"{path}: cut short, damaged or not in fp32 or fp16 ({error})") from None
    return {name: blobs for name, blobs in weights.items() if blobs}


def _resnet_layers(keys: set[str]) -> Iterator[tuple[str, str, str]]:
    """Our name for each convolution, with the modules that hold it and its BatchNorm."""
    parts = _BOTTLENECK_PARTS if "layer1.0.conv3.weight" in keys else _BASIC_PARTS
    if "conv1.weight" in keys:
        yield "conv1", "conv1", "bn1"
    for key in sorted(keys):
        if match := re.fullmatch(r"(layer(\d)\.(\d+))\.(conv[123]|downsample\.0)\.weight", key):
            block, stage, index, conv = match.groups()
            norm = conv.replace("conv", "bn").replace(".0", ".1")
            name = f"conv{int(stage) + 1}_{int(index) + 1}_{parts.get(conv, '1x1_proj')}"
            yield name, f"{block}.{conv}", f"{block}.{norm}"


def _vgg_layers() -> Iterator[tuple[str, str]]:
    """`features` numbers each convolution, its ReLU, and each stage's pooling."""
    position = 0
    for stage, (count, _) in enumerate(VGG16, start=1):
        for index in range(1, count + 1):
            yield f"conv{stage}_{index}", f"features.{position}"
            position += 2
        position += 1
