"""The descriptors that need nothing but the dataset. docs/exemplars.md compares them."""

from collections.abc import Sequence
from dataclasses import dataclass

import caffe
import cv2
import numpy as np
from caffe.proto.caffe_pb2 import ComputeParameter

from sldnet.dataset import Sample
from sldnet.images import IGNORE, Mask, Photo
from sldnet.model import Model
from sldnet.nets import trunk_net
from sldnet.predict import Predictor
from sldnet.pretrained import load_starting_weights, loadable_weights
from sldnet.retrieve.joints import Joints
from sldnet.retrieve.maps import Descriptor, Size, join, net_input, on_grid, placement
from sldnet.retrieve.neighbours import Vector

TRUNK = "pspnet18"
TRUNK_FRAME = (288, 192)
MASK_GRID = (12, 8)
MASK_CELL = 8  # Samples along each side of a cell.


@dataclass(frozen=True)
class Level:
    """One feature map of the trunk, as a part of a descriptor."""

    stage: int  # Its stride is 2 to this power.
    grid: Size
    # Deep features are sparse, so no two photos share many and alpha falls to 0. Adding up
    # channels in groups of this size makes them denser, and the search quicker.
    fold: int = 1


DEFAULT_LEVELS = (Level(5, (9, 6), fold=4), Level(4, (3, 2)))


class TrunkFeatures:
    """An ImageNet ResNet-18's feature maps on coarse grids, which keep the body's layout."""

    def __init__(self, levels: Sequence[Level] = DEFAULT_LEVELS) -> None:
        graphs = {
            level.stage: trunk_net(TRUNK, stage=level.stage, frame=TRUNK_FRAME, dilated=False)
            for level in levels
        }
        self._levels = [(level, graphs[level.stage].layer[-1].top[0]) for level in levels]
        graph = graphs[max(graphs)]
        graph.compute.reuse_memory = False
        graph.compute.precision = ComputeParameter.AUTO
        self._description = graph.layer[0].model_param
        self._net = caffe.Net(graph, caffe.TEST)
        weights = loadable_weights(TRUNK)
        assert weights is not None
        load_starting_weights(self._net, TRUNK, weights)

    def __call__(self, sample: Sample, photo: Photo, mask: Mask) -> Vector:
        self._net.blobs["data"].data[0] = net_input(photo, TRUNK_FRAME, self._description)
        self._net.forward()
        parts = []
        for level, blob in self._levels:
            maps = self._net.blobs[blob].data[0]
            folded = maps.reshape(-1, level.fold, *maps.shape[1:]).sum(axis=1)
            parts.append(on_grid(folded, level.grid))
        return join(*parts)


class PredictedLayout:
    """`mask_layout` of what a trained model sees in the photo, in that model's own labels."""

    def __init__(self, model: Model) -> None:
        self._predictor = Predictor(model)

    def __call__(self, sample: Sample, photo: Photo, mask: Mask) -> Vector:
        data = net_input(photo, TRUNK_FRAME, self._predictor.model.description)
        scores = self._predictor.forward(data)
        odds = np.exp(scores - scores.max(axis=0))
        shares = on_grid(odds / odds.sum(axis=0), MASK_GRID)
        return join(shares[0], shares[1:])


def with_joints(joints: Joints, appearance: Descriptor) -> Descriptor:
    def describe(sample: Sample, photo: Photo, mask: Mask) -> Vector:
        pose = joints.heat_maps(sample.stem, (photo.shape[0], photo.shape[1]))
        return join(pose, appearance(sample, photo, mask))

    return describe


def mask_layout(sample: Sample, photo: Photo, mask: Mask) -> Vector:
    """Each label's share of each cell. The background stands for pose, the rest for appearance."""
    size = (MASK_GRID[0] * MASK_CELL, MASK_GRID[1] * MASK_CELL)
    frame = np.zeros(size, np.uint8)
    area = frame[placement((mask.shape[0], mask.shape[1]), size)]
    area[...] = cv2.resize(mask, area.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    rows, columns = np.nonzero(frame != IGNORE)
    shares = np.zeros((sample.label_count, *MASK_GRID), np.float32)
    np.add.at(shares, (frame[rows, columns], rows // MASK_CELL, columns // MASK_CELL), 1)
    return join(shares[0], shares[1:])
