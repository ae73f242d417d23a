"""A trained network: its deploy graph, its weights, and what it says about itself."""

import filecmp
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import caffe
from caffe.proto.caffe_pb2 import ComputeParameter, LayerParameter, ModelParameter, NetParameter
from google.protobuf.message import DecodeError

from sldnet.caffemodel import Caffemodel, Weights, check_finite, write_caffemodel
from sldnet.errors import SldnetError
from sldnet.files import scratch_folder
from sldnet.models import BUNDLED
from sldnet.nets.pruning import SCORE, keep_only, prune


@dataclass(frozen=True)
class Model:
    graph: NetParameter  # The deploy graph.
    weights: Weights = field(repr=False)
    source: str = "the model"  # Names it in messages.
    # Lets go of memory that a net no longer needs once it has its own copy of the weights.
    _release: Callable[[], None] = field(default=lambda: None, repr=False)

    @classmethod
    def load(cls, path: Path | str = BUNDLED) -> Self:
        """Reads a model, standard or compact, or any snapshot of a training run."""
        file = Caffemodel(Path(path))
        saved = file.layers if file.is_ours else []
        try:
            layers = [LayerParameter.FromString(layer.definition) for layer in saved]
        except DecodeError:
            raise SldnetError(f"{path}: damaged") from None
        graph = _deploy_graph(NetParameter(name=file.name, layer=layers), path)
        weights = _only_for(graph, file.weights)
        check_finite(weights, path)
        return cls(graph, weights, str(path), file.release)

    @classmethod
    def from_net(cls, net: caffe.Net) -> Self:
        """A copy of a live training net's deployed stream."""
        graph = _deploy_graph(layer_definitions(net), "the net")
        blobs = _only_for(graph, {name: [b.data for b in bs] for name, bs in net.params.items()})
        return cls(graph, {name: [a.copy() for a in arrays] for name, arrays in blobs.items()})

    @property
    def description(self) -> ModelParameter:
        return self.graph.layer[0].model_param

    @property
    def labels(self) -> list[str]:
        return list(self.description.label)

    @property
    def backbone(self) -> str:
        return str(self.description.backbone)

    @property
    def dataset(self) -> str:
        return str(self.description.dataset)

    @property
    def dataset_folder(self) -> Path | None:
        return Path(self.description.dataset_folder) if self.description.dataset_folder else None

    @property
    def size(self) -> tuple[int, int]:
        """The height and width of the frame that it was trained on."""
        return self.description.height, self.description.width

    def check_labels(self, labels: Sequence[str], owner: object) -> None:
        """Refuses labels, those of `owner`, that are not the ones that the model learnt."""
        ours = self.labels
        if list(labels) == ours:
            return
        difference = f"it has {len(ours)}, not {len(labels)}"
        if len(labels) == len(ours):
            index = next(i for i, label in enumerate(labels) if label != ours[i])
            difference = f"its label {index} is {ours[index]!r}, not {labels[index]!r}"
        raise SldnetError(f"{self.source}: made for other labels than {owner}: {difference}")

    def save(self, path: Path) -> None:
        """Writes the one-stream model."""
        write_caffemodel(path, self.graph, self.weights)

    def publish(self, path: Path, *, compact: bool = False) -> None:
        """Writes a copy for others, without the dataset's place. It replaces no other model."""
        graph = NetParameter()
        graph.CopyFrom(self.graph)
        graph.layer[0].model_param.ClearField("dataset_folder")
        with scratch_folder(path) as scratch:
            write_caffemodel(scratch / path.name, graph, self.weights, compact=compact)
            if path.exists() and not filecmp.cmp(path, scratch / path.name, shallow=False):
                raise SldnetError(f"{path}: exists, and differs; move it away, or write elsewhere")
            (scratch / path.name).replace(path)

    def net(self, output: str = SCORE, precision: str = "AUTO") -> caffe.Net:
        """A new net with these weights, from `data` to the blob `output`."""
        graph = keep_only(self.graph, output)
        graph.compute.precision = ComputeParameter.Precision.Value(precision)
        net = caffe.Net(graph, caffe.TEST)
        fill(net, self.weights, self.source)
        self._release()
        return net


def layer_definitions(net: caffe.Net) -> NetParameter:
    """A live net's layers, without their weights."""
    saved = net.to_proto()
    for layer in saved.layer:
        layer.ClearField("blobs")
    return NetParameter.FromString(saved.SerializeToString())  # Frees the weights.


def fill(net: caffe.Net, weights: Weights, source: object) -> None:
    """Sets every parameter of a net. Caffe's own `copy_from` passes over those that are missing."""
    for name, blobs in net.params.items():
        arrays = weights.get(name, [])
        if [array.shape for array in arrays] != [tuple(blob.shape) for blob in blobs]:
            raise SldnetError(f"{source}: the weights of {name} are missing, or do not fit it")
        for blob, array in zip(blobs, arrays, strict=True):
            blob.data[...] = array


def _deploy_graph(saved: NetParameter, source: object) -> NetParameter:
    if not (saved.layer and saved.layer[0].model_param.label):
        raise SldnetError(
            f"{source}: names no labels, so it is not a model that sldnet trained; "
            "give a snapshot or a run's model.caffemodel"
        )
    if not any(SCORE in layer.top for layer in saved.layer):
        raise SldnetError(f"{source}: cut short, or its graph has no blob named {SCORE!r}")
    return prune(saved)


def _only_for(graph: NetParameter, weights: Weights) -> Weights:
    return {layer.name: weights[layer.name] for layer in graph.layer if layer.name in weights}
