"""Whole graphs: the paper's Figure 2 for training, and one stream of it for use."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from caffe import layers as L
from caffe.net_spec import Top
from caffe.proto.caffe_pb2 import (
    BalancedLossParameter,
    ComputeParameter,
    ModelParameter,
    NetParameter,
    PairDataParameter,
    ResizeParameter,
)

from sldnet.errors import SldnetError
from sldnet.images import IGNORE
from sldnet.nets.backbones import Backbone, find_backbone
from sldnet.nets.builder import Builder, Rates
from sldnet.nets.pruning import keep_only, prune
from sldnet.nets.pspnet import PSPNet

PAPER_FRAME = (600, 400)  # Height and width.
SMALL_STRIDE = 8  # Of the interaction's prediction,
SMALL_LOSS_WEIGHT = 0.125  # and lambda in Eq. 5.
EXEMPLAR = "exemplar/"
MAX_BLOB_SIZE = 2**31 - 1

# ImageNet's, for RGB from 0 to 255. Weights that expect other input are converted on import.
MEAN = (123.675, 116.28, 103.53)
DEVIATION = (58.395, 57.12, 57.375)


@dataclass(frozen=True)
class Architecture:
    """A row of the paper's Table 2."""

    backbone: str = "pspnet50"
    interaction: bool = True
    deformable: bool = True

    def __post_init__(self) -> None:
        find_backbone(self.backbone)

    @property
    def name(self) -> str:
        ideas = ["interaction"] * self.interaction + ["deformable"] * self.deformable
        return " + ".join([self.backbone, *ideas])


def training_net(
    architecture: Architecture,
    labels: Sequence[str],
    source: Path | str,
    *,
    frame: tuple[int, int] = PAPER_FRAME,
    data: PairDataParameter | None = None,
    precision: str = "FP32",
    rates: Rates | None = None,
    exemplar_loss: float = 0.0,
    balance: BalancedLossParameter | None = None,
) -> NetParameter:
    """The graph that learns from the pairs LMDB `source`.

    `frame` is (height, width). `data` gives the batch size, the seed and the augmentation.
    `precision` is FP32, BF16 or AUTO. With an `exemplar_loss`, the interaction's second stream is
    decoded too, and a loss of that weight compares it with the exemplar's own mask. With `balance`,
    each loss is a BalancedLoss, in place of the paper's softmax loss.
    """
    backbone = find_backbone(architecture.backbone)
    description = _description(architecture.backbone, labels, frame)
    data = PairDataParameter() if data is None else data
    builder = Builder(
        rates=rates or Rates(),
        deformable=architecture.deformable,
        batch_size=data.batch_size,
        shared=architecture.interaction,
    )
    decodes_both = architecture.interaction and exemplar_loss > 0
    head = replace(builder.for_head(), shared=decodes_both)
    names = ["data", "label"]
    names += ["exemplar", "alpha"] * architecture.interaction + ["exemplar_label"] * decodes_both
    photo, label, *pair = map(builder.add, names, L.PairData(ntop=len(names)))

    # The deployed stream comes first, so it owns the shared parameters.
    stages = backbone.encode(builder, photo)
    _add_loss(head, "", backbone.decode(head, photo, stages, len(labels)), label)
    if architecture.interaction:
        exemplar, alpha = pair[:2]
        second = backbone.encode(replace(builder, prefix=EXEMPLAR, decoded=decodes_both), exemplar)
        if decodes_both:
            twin = replace(head, prefix=EXEMPLAR)
            score = backbone.decode(twin, exemplar, second, len(labels))
            _add_loss(twin, "", score, pair[2], loss_weight=float(exemplar_loss))
        mixed = builder.add("interaction", L.PairInteraction(stages[-1], second[-1], alpha))
        _add_small_prediction(
            replace(head, shared=False), backbone, mixed, label, len(labels), frame
        )

    net = builder.spec.to_proto()
    net.name = architecture.name
    net.compute.reuse_memory = True
    net.compute.precision = ComputeParameter.Precision.Value(precision)
    if balance is not None:
        _balance_losses(net, balance)
    net.layer[0].model_param.CopyFrom(description)
    net.layer[0].pair_data_param.CopyFrom(data)
    net.layer[0].pair_data_param.source = str(source)
    return net


def deploy_net(
    architecture: Architecture, labels: Sequence[str], *, frame: tuple[int, int] = PAPER_FRAME
) -> NetParameter:
    """The graph from `data`, of any size, to the probabilities `prob`, at that size."""
    return prune(training_net(architecture, labels, "", frame=frame))


def trunk_net(
    backbone: str,
    *,
    stage: int | None = None,
    frame: tuple[int, int] = PAPER_FRAME,
    dilated: bool = True,
) -> NetParameter:
    """The plain trunk up to the end of a stage, by default its last, which is its one output.

    Unless `dilated`, a ResNet keeps its ImageNet strides: 2 to the power of `stage`.
    """
    design = find_backbone(backbone)
    if isinstance(design, PSPNet) and not dilated:
        design = replace(design, output_stride=32)
    builder = Builder()
    photo = builder.add("data", L.Input(shape={"dim": [1, 3, *frame]}))
    output = design.encode(builder, photo)[(stage or design.depth) - 1]
    net = builder.spec.to_proto()
    net.name = f"{backbone} trunk"
    net.compute.reuse_memory = True
    net.layer[0].model_param.CopyFrom(_description(backbone, [], frame))
    last = next(name for name, top in builder.spec.tops.items() if top is output)
    return keep_only(net, next(layer.top[0] for layer in net.layer if layer.name == last))


def _add_small_prediction(
    builder: Builder,
    backbone: Backbone,
    mixed: Top,
    label: Top,
    label_count: int,
    frame: tuple[int, int],
) -> None:
    """Eq. 1: the photo's labels at an eighth of its size, from both streams' features."""
    x = builder.conv_relu("interaction_1x1", mixed, backbone.interaction_width, 1)
    x = builder.conv_relu("interaction_3x3", x, backbone.interaction_width)
    score = builder.classifier("score_small", x, label_count)
    height, width = (math.ceil(side / SMALL_STRIDE) for side in frame)
    small = L.Resize(label, height=height, width=width, mode=ResizeParameter.NEAREST)
    builder.add("label_small", small)
    _add_loss(builder, "_small", score, small, loss_weight=SMALL_LOSS_WEIGHT)


def _add_loss(builder: Builder, suffix: str, score: Top, label: Top, **weight: float) -> None:
    resized = builder.add(f"upscore{suffix}", L.Resize(score, label))
    loss = L.SoftmaxWithLoss(resized, label, loss_param={"ignore_label": IGNORE}, **weight)
    builder.add(f"loss{suffix}", loss)


def _balance_losses(net: NetParameter, balance: BalancedLossParameter) -> None:
    """BalancedLoss enlarges its scores itself, so it also replaces the Resize before a loss."""
    for resize, loss in list(itertools.pairwise(net.layer)):
        if loss.type == "SoftmaxWithLoss":
            loss.type, loss.bottom[0] = "BalancedLoss", resize.bottom[0]
            loss.balanced_loss_param.CopyFrom(balance)
            net.layer.remove(resize)


def _description(backbone: str, labels: Sequence[str], frame: tuple[int, int]) -> ModelParameter:
    if min(frame) < 1 or math.prod(frame) * max(len(labels), 64) > MAX_BLOB_SIZE:
        raise SldnetError(f"no net can have a frame {frame[0]} high and {frame[1]} wide")
    return ModelParameter(
        backbone=backbone,
        label=labels,
        height=frame[0],
        width=frame[1],
        mean=MEAN,
        scale=[1 / deviation for deviation in DEVIATION],
    )
