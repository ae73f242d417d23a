"""Where a model's deformable convolutions sample a photo."""

from dataclasses import dataclass

import caffe
import numpy as np
from caffe.proto.caffe_pb2 import ConvolutionParameter, LayerParameter
from numpy.typing import NDArray

from sldnet.caffemodel import Array
from sldnet.images import Photo
from sldnet.model import Model, fill
from sldnet.nets.pruning import SCORE, keep_only
from sldnet.predict import prepare


@dataclass(frozen=True)
class Sampling:
    """One layer's samples, as taps x output height x output width x (y, x), in input pixels."""

    layer: str
    input_size: tuple[int, int]
    fixed: Array  # Where a plain convolution would sample.
    offsets: Array

    @property
    def deformed(self) -> Array:
        return self.fixed + self.offsets

    def lost(self) -> NDArray[np.bool_]:
        """Of the samples that start on the map, which have left it, and so get no gradient."""

        def on_map(points: Array) -> NDArray[np.bool_]:
            return np.asarray(((points > -1) & (points < self.input_size)).all(axis=-1))

        return ~on_map(self.deformed)[on_map(self.fixed)]


class SamplingProbe:
    def __init__(self, model: Model) -> None:
        graph = keep_only(model.graph, SCORE)
        graph.compute.reuse_memory = False
        self._description = model.description
        self._layers = deformable_layers(model)
        self._net = caffe.Net(graph, caffe.TEST)
        fill(self._net, model.weights, model.source)

    def __call__(self, photo: Photo) -> list[Sampling]:
        """Each deformable layer's sampling, from the first to the last."""
        data = prepare(photo, self._description)
        self._net.blobs["data"].reshape(1, *data.shape)
        self._net.blobs["data"].data[0] = data
        self._net.forward()
        samplings = []
        for layer in self._layers:
            features, offset = (self._net.blobs[name] for name in layer.bottom)
            fixed = _fixed_grid(layer.convolution_param, offset.height, offset.width)
            offsets = offset.data.reshape(-1, 2, offset.height, offset.width).transpose(0, 2, 3, 1)
            for_each_group = np.tile(fixed, (len(offsets) // len(fixed), 1, 1, 1))
            size = (features.height, features.width)
            samplings.append(Sampling(layer.name, size, for_each_group, offsets.copy()))
        return samplings


def deformable_layers(model: Model) -> list[LayerParameter]:
    return [layer for layer in model.graph.layer if layer.type == "DeformableConvolution"]


def _fixed_grid(convolution: ConvolutionParameter, height: int, width: int) -> Array:
    def per_axis(name: str, default: int) -> NDArray[np.int64]:
        prefix = name.removesuffix("_size")
        pair = [getattr(convolution, f"{prefix}_{axis}", 0) for axis in "hw"]
        return np.broadcast_to(pair if any(pair) else getattr(convolution, name) or default, 2)

    taps = np.argwhere(np.ones(per_axis("kernel_size", 1))) * per_axis("dilation", 1)
    corners = np.indices((height, width)).transpose(1, 2, 0) * per_axis("stride", 1)
    return np.asarray(taps[:, None, None] + corners - per_axis("pad", 0), np.float32)
