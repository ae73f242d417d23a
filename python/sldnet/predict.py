"""Photo in, mask out."""

import math
import threading

import caffe
import numpy as np
from caffe.proto.caffe_pb2 import ModelParameter, NetParameter
from PIL import Image

from sldnet.caffemodel import Array
from sldnet.device import on_device
from sldnet.errors import SldnetError
from sldnet.images import MAX_LABELS, Mask, Photo
from sldnet.model import Model
from sldnet.nets.backbones import BACKBONES
from sldnet.nets.builder import ConvNet
from sldnet.nets.pruning import SCORE

# A Caffe blob holds at most 2^31 - 1 values. Larger masks are made at this size, then enlarged.
MAX_DECODED_PIXELS = (2**31 - 1) // MAX_LABELS


class Predictor:
    """Runs a model, on the device that was in use when it was made. Threads may share one."""

    def __init__(self, model: Model, precision: str = "AUTO") -> None:
        self.model, self.gpu = model, caffe.current_gpu()
        self._net, self._net_lock = model.net(SCORE, precision), threading.Lock()
        self._decoder, self._decoder_lock = _decoder(), threading.Lock()

    def mask(self, photo: Photo) -> Mask:
        """The best label for each pixel of an RGB photo."""
        return self.decode(self.scores(photo), photo.shape[:2])

    def scores(self, photo: Photo) -> Array:
        """Logits, labels x height x width, on a coarse grid whose outer edges are the photo's.

        So `cv2.resize` with INTER_LINEAR takes any of these maps to the photo's size.
        """
        return self.forward(prepare(photo, self.model.description))

    def forward(self, data: Array) -> Array:
        """The logits for what `prepare` returned."""
        with self._net_lock, on_device(self.gpu):
            _feed(self._net, "data", data)
            scores: Array = self._net.forward()[SCORE][0].copy()
        if not np.isfinite(scores).all():
            raise SldnetError(f"{self.model.source}: its scores overflow; its training diverged")
        return scores

    def decode(self, scores: Array, size: tuple[int, ...]) -> Mask:
        """The best label at each pixel, once the scores are resized to (height, width)."""
        shrink = min(1, math.sqrt(MAX_DECODED_PIXELS / math.prod(size)))
        decoded = [min(max(1, int(side * shrink)), MAX_DECODED_PIXELS) for side in size]
        with self._decoder_lock, on_device(None):
            _feed(self._decoder, SCORE, scores)
            self._decoder.blobs["like"].reshape(1, 1, *decoded)
            mask: Mask = self._decoder.forward()["mask"][0, 0].astype(np.uint8)
        if mask.shape == size:
            return mask
        return np.array(Image.fromarray(mask).resize((size[1], size[0]), Image.Resampling.NEAREST))


def input_grid(description: ModelParameter) -> int:
    """The sides of the net's input are multiples of this, so that its maps line up with it."""
    return BACKBONES.get(description.backbone, ConvNet).grid


def input_size(photo_size: tuple[int, ...], description: ModelParameter) -> tuple[int, int]:
    """The size that has the photo's shape and the frame's area, to the nearest step of the grid."""
    area, grid = description.height * description.width, input_grid(description)
    zoom = math.sqrt(area / math.prod(photo_size))
    height, width = (grid * max(1, round(min(n * zoom, area / grid) / grid)) for n in photo_size)
    return height, width


def prepare(photo: Photo, description: ModelParameter) -> Array:
    """What the net takes for an RGB photo: 3 x height x width, resized and normalised."""
    height, width = input_size(photo.shape[:2], description)
    if photo.shape[:2] != (height, width):
        resized = Image.fromarray(photo).resize((width, height), Image.Resampling.BILINEAR)
        photo = np.asarray(resized)
    return normalise(photo, description)


def normalise(photo: Photo, description: ModelParameter) -> Array:
    """An RGB photo as 3 x height x width, in the model's channel order and range."""
    planes = photo.transpose(2, 0, 1)
    if description.channel_order == ModelParameter.BGR:
        planes = planes[::-1]
    data = planes.astype(np.float32, order="C")
    data -= np.array(description.mean, np.float32)[:, None, None]
    data *= np.array(description.scale, np.float32)[:, None, None]
    return data


def _feed(net: caffe.Net, name: str, values: Array) -> None:
    net.blobs[name].reshape(1, *values.shape)
    net.blobs[name].data[0] = values


def _decoder() -> caffe.Net:
    """Resize and ArgMax, which the engine runs as one step, with no full-size scores between."""
    graph = NetParameter(compute={"reuse_memory": True})
    shape = {"dim": [1, 1, 2, 2]}  # The engine leaves a single pixel to the stock layers.
    for name in (SCORE, "like"):
        graph.layer.add(name=name, type="Input", top=[name], input_param={"shape": [shape]})
    graph.layer.add(name="upscore", type="Resize", bottom=[SCORE, "like"], top=["upscore"])
    graph.layer.add(
        name="mask", type="ArgMax", bottom=["upscore"], top=["mask"], argmax_param={"axis": 1}
    )
    return caffe.Net(graph, caffe.TEST)
