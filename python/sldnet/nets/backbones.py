"""The backbones by name."""

from typing import Protocol

from caffe.net_spec import Top

from sldnet.errors import SldnetError
from sldnet.nets.builder import Builder
from sldnet.nets.dinov2 import DINOv2
from sldnet.nets.pspnet import PSPNet
from sldnet.nets.vgg import DeepLab, SegNet


class Backbone(Protocol):
    @property
    def checkpoint(self) -> str | None:
        """The Hugging Face model that the encoder starts from."""

    @property
    def interaction_width(self) -> int:
        """Channels of the convolutions after the interaction."""

    @property
    def depth(self) -> int:
        """The number of stages in the trunk, which is the part that starting weights must fill."""

    @property
    def grid(self) -> int:
        """Its maps line up best with an input whose sides are multiples of this."""

    def encode(self, builder: Builder, photo: Top) -> list[Top]:
        """Adds one stream's encoder, and returns each stage's output. The last is its result."""

    def decode(self, builder: Builder, photo: Top, stages: list[Top], label_count: int) -> Top:
        """Adds the layers that end in the blob SCORE, which covers the photo at any stride."""


BACKBONES: dict[str, Backbone] = {
    "pspnet50": PSPNet((3, 4, 6, 3), bottleneck=True, checkpoint="timm/resnet50.a1_in1k"),
    "pspnet50_ade20k": PSPNet((3, 4, 6, 3), bottleneck=True, checkpoint=None, original=True),
    # Ours, for CPUs: stride 16 costs a third of stride 8, and two skips win the detail back.
    "pspnet18": PSPNet(
        (2, 2, 2, 2),
        bottleneck=False,
        checkpoint="timm/resnet18.a1_in1k",
        output_stride=16,
        bin_width=64,
        head_width=128,
        interaction_width=128,
        skips=((3, 128), (2, 64)),
        live_head=True,
    ),
    "deeplab_vgg16": DeepLab(checkpoint="timm/vgg16.tv_in1k"),
    "segnet": SegNet(),
    "dinov2": DINOv2(checkpoint="facebook/dinov2-small"),
}


def find_backbone(name: str) -> Backbone:
    if name not in BACKBONES:
        raise SldnetError(f"there is no backbone {name!r}; choose from {', '.join(BACKBONES)}")
    return BACKBONES[name]


def needs_starting_weights(name: str) -> bool:
    return not isinstance(find_backbone(name), SegNet)
