"""Choosing each photo's exemplar: the paper's search, and the controls that test it."""

import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sldnet.console import progress
from sldnet.dataset import Sample
from sldnet.errors import SldnetError
from sldnet.images import Mask, Photo
from sldnet.model import Model
from sldnet.retrieve.descriptors import PredictedLayout, TrunkFeatures, mask_layout, with_joints
from sldnet.retrieve.joints import Joints, joint_files
from sldnet.retrieve.maps import Descriptor
from sldnet.retrieve.neighbours import DescriptorFile, Pairs, Vector, thumbnail
from sldnet.retrieve.openpose import OpenPose
from sldnet.retrieve.sources import checksum
from sldnet.threads import thread_map


@dataclass(frozen=True)
class Search:
    # "random" keeps the alpha that "nearest" finds, so that the exemplar is all that differs.
    exemplars: Literal["nearest", "random", "masks", "none"] = "nearest"
    openpose: Path | None = None  # OpenPose's COCO caffemodel.
    joints: Path | None = None  # Our JSON, or a folder of OpenPose's output.
    seed: int = 0  # For "random".
    model: Path | None = None  # One of ours, to describe photos in place of the ImageNet trunk.
    model_digest: str = ""  # Set for pairs that were found with an earlier file of that name.

    def __post_init__(self) -> None:
        if self.openpose and self.joints:
            raise SldnetError("give --openpose or --joints, not both")
        if (self.openpose or self.joints) and self.exemplars in ("masks", "none"):
            raise SldnetError("--openpose and --joints have no effect unless photos are searched")

    def name(self, samples: Sequence[Sample]) -> str:
        """Says how exemplars are chosen. It changes whenever their choice may."""
        if self.exemplars in ("masks", "none"):
            return self.exemplars
        name = "resnet18"
        if self.model:
            name = f"model {self.model_digest or format(checksum(self.model), '08x')}"
        if self.openpose:
            name = f"openpose {checksum(self.openpose):08x}"
        elif self.joints:
            sums = [checksum(path) for path in joint_files(self.joints, samples) if path.exists()]
            name += f" and joints {zlib.crc32(repr(sums).encode()):08x}"
        return f"random {self.seed}, alpha of {name}" if self.exemplars == "random" else name

    def descriptor(self, samples: Sequence[Sample]) -> Descriptor:
        if self.exemplars == "masks":
            return mask_layout
        if self.openpose:
            return OpenPose(self.openpose)
        joints = Joints(self.joints, samples) if self.joints else None
        appearance = PredictedLayout(Model.load(self.model)) if self.model else TrunkFeatures()
        return with_joints(joints, appearance) if joints else appearance

    def pairs(self, samples: Sequence[Sample], scratch: Path | None = None) -> Pairs:
        if self.exemplars == "none":
            return Pairs.unpaired(len(samples))
        with described(samples, self.descriptor(samples), scratch) as descriptors:
            return self.choose(descriptors)

    def choose(self, descriptors: DescriptorFile) -> Pairs:
        pairs = descriptors.nearest()
        if self.exemplars == "random":
            return Pairs(descriptors.random(self.seed), pairs.alphas)
        return pairs


@contextmanager
def described(
    samples: Sequence[Sample], descriptor: Descriptor, scratch: Path | None = None
) -> Iterator[DescriptorFile]:
    """Every sample's descriptor, in a nameless file in the folder `scratch`."""

    def load(sample: Sample) -> tuple[Sample, Photo, Mask, Vector]:
        photo, mask = sample.load()
        return sample, photo, mask, thumbnail(photo)

    loaded = progress(thread_map(load, samples), "Describing", len(samples))
    rows = ((descriptor(sample, photo, mask), small) for sample, photo, mask, small in loaded)
    with tempfile.TemporaryFile(dir=scratch) as file:
        yield DescriptorFile(file, rows)
