"""The paper's descriptor: OpenPose's pose maps and its shared convolutional features."""

from collections.abc import Sequence
from pathlib import Path

import caffe
from caffe.net_spec import Top
from caffe.proto.caffe_pb2 import ComputeParameter, ModelParameter, NetParameter

from sldnet.caffemodel import Caffemodel, Weights, check_finite
from sldnet.dataset import Sample
from sldnet.errors import SldnetError
from sldnet.images import Mask, Photo
from sldnet.model import fill
from sldnet.nets.builder import Builder
from sldnet.nets.pruning import keep_only
from sldnet.retrieve.maps import join, net_input, on_grid
from sldnet.retrieve.neighbours import Vector

FRAME = (368, 256)
INPUT = ModelParameter(channel_order=ModelParameter.BGR, mean=[128] * 3, scale=[1 / 256] * 3)
FEATURES = "conv4_4_CPM"
HEAT_MAPS = "Mconv7_stage6_L2"
POSE_GRID = (12, 8)
APPEARANCE_GRID = (6, 4)

# Max pooling comes between these.
_TRUNK_STAGES = (
    ("conv1_1", "conv1_2"),
    ("conv2_1", "conv2_2"),
    ("conv3_1", "conv3_2", "conv3_3", "conv3_4"),
    ("conv4_1", "conv4_2", "conv4_3_CPM", FEATURES),
)


class OpenPose:
    """Runs pose_iter_440000.caffemodel, the COCO model."""

    def __init__(self, path: Path) -> None:
        saved = Caffemodel(path).weights
        check_finite(saved, path)
        # Old files give every blob four axes.
        weights = {
            name: [blobs[0], *(b.ravel() for b in blobs[1:])] for name, blobs in saved.items()
        }
        self._net = caffe.Net(_graph(weights, path), caffe.TEST)
        fill(self._net, weights, path)

    def __call__(self, sample: Sample, photo: Photo, mask: Mask) -> Vector:
        self._net.blobs["image"].data[0] = net_input(photo, FRAME, INPUT)
        joints = self._net.forward()[HEAT_MAPS][0, :-1]  # The last map is the background's.
        features = self._net.blobs[FEATURES].data[0]
        return join(on_grid(joints, POSE_GRID), on_grid(features, APPEARANCE_GRID))


def _graph(weights: Weights, source: Path) -> NetParameter:
    """OpenPose's graph up to its last heat maps. Widths and kernels follow from the weights."""
    builder = Builder()

    def convolutions(x: Top, names: Sequence[str], *, last_relu: bool) -> Top:
        for name in names:
            if name not in weights or weights[name][0].ndim != 4:
                raise SldnetError(
                    f"{source}: has no layer {name}, so it is cut short or not OpenPose's COCO "
                    "model; give pose_iter_440000.caffemodel"
                )
            channels, _, kernel, _ = weights[name][0].shape
            x = builder.conv(name, x, channels, kernel, filler={"type": "constant"})
            if last_relu or name != names[-1]:
                x = builder.relu(name, x)
        return x

    x = builder.add("image", caffe.layers.Input(shape={"dim": [1, 3, *FRAME]}))
    for stage, names in enumerate(_TRUNK_STAGES):
        if stage:
            x = builder.add(f"pool{stage}_stage1", caffe.layers.Pooling(x, kernel_size=2, stride=2))
        x = features = convolutions(x, names, last_relu=True)
    for stage in range(1, 7):
        pattern, depth = ("conv5_{}_CPM", 5) if stage == 1 else (f"Mconv{{}}_stage{stage}", 7)
        limbs, joints = (
            convolutions(
                x, [f"{pattern.format(i + 1)}_{branch}" for i in range(depth)], last_relu=False
            )
            for branch in ("L1", "L2")
        )
        x = builder.add(f"concat_stage{stage + 1}", caffe.layers.Concat(limbs, joints, features))
    graph = keep_only(builder.spec.to_proto(), HEAT_MAPS)
    graph.compute.precision = ComputeParameter.AUTO
    return graph
