"""The inputs and weights that the contenders of one case share."""

import functools
import pickle
from dataclasses import dataclass
from pathlib import Path

import caffe
import numpy as np
from caffe.proto.caffe_pb2 import NetParameter, PairDataParameter, SolverParameter

from sldnet.caffemodel import Array, write_caffemodel
from sldnet.model import Model
from sldnet.nets import Architecture, paper_solver, training_net

LABEL_COUNT = 56  # As in Fashionista.
PHOTO_COUNT = 8


@dataclass(frozen=True)
class LayerTask:
    """One 3x3 deformable convolution that keeps its input's shape."""

    channels: int
    size: tuple[int, int]
    backward: bool
    batch: int = 1

    def arrays(self) -> dict[str, Array]:
        """The offsets are about a pixel long, and independent of one another."""
        shapes = {
            "data": (self.batch, self.channels, *self.size),
            "offset": (self.batch, 18, *self.size),
            "weight": (self.channels, self.channels, 3, 3),
            "gradient": (self.batch, self.channels, *self.size),
        }
        rng = np.random.default_rng(0)
        return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


@dataclass(frozen=True)
class StepTask:
    graph: bytes
    weights: Path
    batches: Path  # What the data layer gives at first, for a peer that has none.

    def net(self) -> NetParameter:
        return NetParameter.FromString(self.graph)

    def solver(self) -> SolverParameter:
        solver = paper_solver("", self.weights.with_name("snapshot"))
        for name in ("net", "snapshot_seconds", "average_loss"):
            solver.ClearField(name)
        solver.display = 1
        return solver


@dataclass(frozen=True)
class DeployTask:
    model: Path
    onnx: Path
    photo: Path


class Workshop:
    """Makes tasks in a scratch folder, from drawn photos: what they show does not affect speed."""

    def __init__(self, folder: Path, pretrained: bool = True) -> None:
        self.folder, self._pretrained = folder, pretrained

    @functools.cached_property
    def pairs(self) -> Path:
        # Imported here, to stay out of the contenders' memory.
        from sldnet.dataset import Dataset
        from sldnet.files import write_lines
        from sldnet.prepare import prepare_sample
        from sldnet.retrieve.pairs_lmdb import build_pairs
        from sldnet.retrieve.search import Search

        folder = prepare_sample(self.folder / "sample", PHOTO_COUNT, size=(600, 400)).folder
        write_lines(folder / "labels.txt", self.labels)
        search = Search() if self._pretrained else Search("masks")
        build_pairs(Dataset.open(folder), self.folder / "pairs.lmdb", search)
        return self.folder / "pairs.lmdb"

    @property
    def labels(self) -> list[str]:
        return [f"label {index}" for index in range(LABEL_COUNT)]

    def step(self, architecture: Architecture, frame: tuple[int, int], batch: int = 1) -> StepTask:
        data = PairDataParameter(batch_size=batch, mirror=True)
        graph = training_net(architecture, self.labels, self.pairs, frame=frame, data=data)
        for layer in graph.layer:
            if layer.type == "Dropout":  # Does its work, but drops nothing: the losses must agree.
                layer.dropout_param.dropout_ratio = 1e-7
        task = StepTask(
            graph.SerializeToString(),
            self.folder / "step.caffemodel",
            self.folder / "batches.pickle",
        )
        net = self.filled(graph)
        write_caffemodel(
            task.weights, graph, {n: [b.data for b in p] for n, p in net.params.items()}
        )
        reader = caffe.Net(NetParameter(layer=graph.layer[:1]), caffe.TRAIN)
        batches = [{name: top.copy() for name, top in reader.forward().items()} for _ in range(2)]
        task.batches.write_bytes(pickle.dumps(batches))
        return task

    def deploy(
        self, backbone: str, frame: tuple[int, int], photo_size: tuple[int, int]
    ) -> DeployTask:
        from PIL import Image

        from sldnet.export import export_onnx

        task = DeployTask(*(self.folder / name for name in ("m.caffemodel", "m.onnx", "photo.npy")))
        # The default recipe trains pspnet18 on batches, so its head deploys running averages.
        data = PairDataParameter(batch_size=2 if backbone == "pspnet18" else 1)
        architecture = Architecture(backbone, interaction=False)
        net = self.filled(
            training_net(architecture, self.labels, self.pairs, frame=frame, data=data)
        )
        if data.batch_size > 1:
            net.forward()
        model = Model.from_net(net)
        model.save(task.model)
        export_onnx(model, task.onnx)
        with Image.open(min((self.folder / "sample/images").iterdir())) as photo:
            np.save(task.photo, np.asarray(photo.resize(photo_size[::-1])))
        return task

    def filled(self, graph: NetParameter) -> caffe.Net:
        """A net as it might be part-way through training, with offsets of about a pixel."""
        from sldnet.pretrained import load_starting_weights, starting_weights

        caffe.set_random_seed(0)
        net = caffe.Net(graph, caffe.TRAIN)
        backbone = graph.layer[0].model_param.backbone
        if self._pretrained and (path := starting_weights(backbone)):
            load_starting_weights(net, backbone, path)
        rng = np.random.default_rng(0)
        for name, (weight, *rest) in net.params.items():
            if name.endswith("/offset"):
                weight.data[...] = rng.normal(0, 0.001, weight.data.shape)
                rest[0].data[...] = rng.normal(0, 1, rest[0].data.shape)
            elif name.endswith("/bn") and not self._pretrained:
                variance, count = rest
                variance.data[...], count.data[...] = 2, 1  # Keeps a ResNet's sums from growing.
        return net
