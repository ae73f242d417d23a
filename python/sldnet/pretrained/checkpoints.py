"""A .safetensors file's trunk, under our names: timm's ResNet or VGG-16, or DINOv2."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from sldnet.caffemodel import Array
from sldnet.errors import SldnetError
from sldnet.nets.vgg import VGG16

Layers = Iterator[tuple[str, list[Array]]]
# Those of a module's tensors, by name, that the file has.
Tensors = Callable[..., list[Array]]

_BASIC_PARTS = {"conv1": "3x3a", "conv2": "3x3b"}
_BOTTLENECK_PARTS = {"conv1": "1x1_reduce", "conv2": "3x3", "conv3": "1x1_increase"}


def is_safetensors(path: Path) -> bool:
    """Such a file begins with the length of its JSON header."""
    with path.open("rb") as file:
        return file.read(10)[4:] == b'\0\0\0\0{"'


def read_safetensors(path: Path) -> dict[str, list[Array]]:
    """Only the trunk is read: most of a VGG file is its classifier."""
    try:
        with safe_open(path, framework="numpy") as file:
            keys = set(file.keys())

            def tensors(module: str, *names: str) -> list[Array]:
                found = [f"{module}.{name}" for name in names if f"{module}.{name}" in keys]
                return [file.get_tensor(key).astype(np.float32) for key in found]

            layers = [*_resnet(tensors, keys), *_vgg(tensors), *_dinov2(tensors)]
    except (SafetensorError, TypeError, ValueError) as error:
        raise SldnetError(f"{path}: cut short, damaged or not in fp32 or fp16 ({error})") from None
    return {name: blobs for name, blobs in layers if blobs}


def _resnet(tensors: Tensors, keys: set[str]) -> Layers:
    parts = _BOTTLENECK_PARTS if "layer1.0.conv3.weight" in keys else _BASIC_PARTS
    modules = [("conv1", "conv1", "bn1")] if "conv1.weight" in keys else []
    for key in sorted(keys):
        if match := re.fullmatch(r"(layer(\d)\.(\d+))\.(conv[123]|downsample\.0)\.weight", key):
            block, stage, index, conv = match.groups()
            norm = conv.replace("conv", "bn").replace(".0", ".1")
            name = f"conv{int(stage) + 1}_{int(index) + 1}_{parts.get(conv, '1x1_proj')}"
            modules.append((name, f"{block}.{conv}", f"{block}.{norm}"))
    for name, conv, norm in modules:
        yield name, tensors(conv, "weight")
        yield f"{name}/bn", [*tensors(norm, "running_mean", "running_var"), np.ones(1, np.float32)]
        yield f"{name}/scale", tensors(norm, "weight", "bias")


def _vgg(tensors: Tensors) -> Layers:
    """`features` numbers each convolution, its ReLU, and each stage's pooling."""
    position = 0
    for stage, (count, _) in enumerate(VGG16, start=1):
        for index in range(1, count + 1):
            yield f"conv{stage}_{index}", tensors(f"features.{position}", "weight", "bias")
            position += 2
        position += 1


def _dinov2(tensors: Tensors) -> Layers:
    """The names are those of the transformers library."""

    def linear(*modules: str) -> list[Array]:
        """Linear layers side by side, as one 1x1 convolution."""
        weights, biases = zip(*(tensors(m, "weight", "bias") for m in modules), strict=True)
        return [np.concatenate(weights)[:, :, None, None], np.concatenate(biases)]

    if not (embeddings := tensors("embeddings", "cls_token", "position_embeddings")):
        return
    token, (positions,) = embeddings
    side = math.isqrt(len(positions) - 1)
    yield "tokens", [token.ravel() + positions[0], positions[1:].reshape(side, side, -1)]
    yield "patches", tensors("embeddings.patch_embeddings.projection", "weight", "bias")
    for block in itertools.count(1):
        name, module = f"block{block}", f"encoder.layer.{block - 1}"
        if not (norm := tensors(f"{module}.norm1", "weight", "bias")):
            return
        attention = f"{module}.attention.attention"
        yield f"{name}_norm1", norm
        yield f"{name}_qkv", linear(f"{attention}.query", f"{attention}.key", f"{attention}.value")
        yield f"{name}_proj", linear(f"{module}.attention.output.dense")
        yield f"{name}_proj/scale", tensors(f"{module}.layer_scale1", "lambda1")
        yield f"{name}_norm2", tensors(f"{module}.norm2", "weight", "bias")
        yield f"{name}_fc1", linear(f"{module}.mlp.fc1")
        yield f"{name}_fc2", linear(f"{module}.mlp.fc2")
        yield f"{name}_fc2/scale", tensors(f"{module}.layer_scale2", "lambda1")
        # Whichever blocks are tapped start with the final norm, as in DINOv2's own heads.
        yield f"tap{block}_norm", tensors("layernorm", "weight", "bias")
