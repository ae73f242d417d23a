"""Fitting a file of weights to a backbone, and saying what it filled."""

from dataclasses import dataclass
from pathlib import Path

import caffe
import numpy as np
from caffe.proto.caffe_pb2 import NetParameter

from sldnet.caffemodel import Array, Caffemodel, check_download, check_finite
from sldnet.errors import SldnetError
from sldnet.nets import SCORE, Architecture, deploy_net, trunk_net
from sldnet.nets.backbones import needs_starting_weights
from sldnet.pretrained.checkpoints import is_safetensors, read_safetensors
from sldnet.pretrained.forks import from_fork

BATCH_NORM_EPSILON = 1e-5
# A channel whose variance is below this never fired while its net was trained.
DEAD_VARIANCE = 1e-3


@dataclass(frozen=True)
class Imported:
    backbone: str
    source: Path
    weights: dict[str, list[Array]]
    trunk: list[str]  # Layers that were filled: all of the trunk's,
    others: list[str]  # and these of the head and the offsets.
    unused: list[str]  # The file's layers that have no place in the graph.

    def __str__(self) -> str:
        count = sum(blob.size for blobs in self.weights.values() for blob in blobs)
        unused = [name for name in self.unused if not name.startswith(SCORE)]
        return (
            f"{self.backbone}: filled all {len(self.trunk)} trunk layers and {len(self.others)} "
            f"others ({count:,} values) from {self.source}"
            + (f"; not used: {_some(unused)}" if unused else "")
        )


def import_weights(backbone: str, source: Path) -> Imported:
    """Reads what a backbone can use from a file. Fails unless that is its whole trunk.

    The classifier is always left out, so the result serves for any labels.
    """
    found = _read(source)
    possible = _shapes(deploy_net(Architecture(backbone), ["any"], frame=(32, 32)))
    required = [layer.name for layer in trunk_net(backbone).layer if layer.name in possible]
    weights = {
        name: found[name]
        for name, shapes in possible.items()
        if not name.startswith(SCORE) and [blob.shape for blob in found.get(name, [])] == shapes
    }
    if empty := [name for name in required if name not in weights]:
        raise SldnetError(
            f"{source}: not weights for {backbone}, or cut short: {len(empty)} of its "
            f"{len(required)} trunk layers would stay empty ({_some(empty)})"
        )
    check_finite(weights, source)
    if needs_starting_weights(backbone):  # Else its statistics are live.
        _tame_frozen_norms(weights, source)
    others = [name for name in weights if name not in required]
    unused = [name for name in found if name not in weights and not name.startswith("tap")]
    return Imported(backbone, source, weights, required, others, unused)


def load_starting_weights(net: caffe.Net, backbone: str, source: Path) -> Imported:
    """Fills a live net of this backbone, in any variant and for any labels, from a file."""
    imported = import_weights(backbone, source)
    for name, blobs in net.params.items():
        for blob, values in zip(blobs, imported.weights.get(name, []), strict=False):
            blob.data[...] = values
    return imported


def _read(source: Path) -> dict[str, list[Array]]:
    if source.suffix in (".pth", ".pt", ".bin"):
        raise SldnetError(f"{source}: a PyTorch pickle; give the model's .safetensors file instead")
    if source.is_file():
        check_download(source)
        if is_safetensors(source):
            return read_safetensors(source)
    file = Caffemodel(source)
    if not file.is_ours:
        return from_fork(file.weights)
    return {name: list(blobs) for name, blobs in file.weights.items()}


def _shapes(graph: NetParameter) -> dict[str, list[tuple[int, ...]]]:
    """Each layer's blobs' shapes."""
    net = caffe.Net(graph, caffe.TEST)
    return {name: [tuple(blob.shape) for blob in blobs] for name, blobs in net.params.items()}


def _tame_frozen_norms(weights: dict[str, list[Array]], source: Path) -> None:
    """Rescales dead channels, without changing what they compute.

    Frozen BatchNorm multiplies them by up to 316, so Adam's first steps would blow them up.
    timm's ResNets have them by the hundred, with denormal weights that are slow to multiply.
    """
    for norm in [name for name in weights if name.endswith("/bn")]:
        conv = norm.removesuffix("/bn")
        mean, variance, count = weights[norm]
        if count[0] <= 0 or variance.min() < 0 or conv not in weights:
            raise SldnetError(f"{source}: {norm} holds no usable statistics")
        mean, variance = mean / count, variance / count
        tamed = np.where(variance < DEAD_VARIANCE, np.maximum(variance.mean(), variance), variance)
        gain = np.sqrt((tamed + BATCH_NORM_EPSILON) / (variance + BATCH_NORM_EPSILON))
        weights[conv] = [_flush(weights[conv][0] * gain[:, None, None, None])]
        weights[norm] = [_flush(mean * gain), tamed, np.ones(1, np.float32)]


def _flush(values: Array) -> Array:
    return np.where(np.abs(values) < 1e-20, np.float32(0), values)


def _some(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
