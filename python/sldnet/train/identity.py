"""Digests of what a run depends on. None holds a folder's place, so folders can move."""

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from google.protobuf.message import Message

from sldnet.dataset import Dataset, Sample
from sldnet.retrieve.sources import checksum, sample_files


def digest(message: Message) -> str:
    return f"{zlib.crc32(message.SerializeToString(deterministic=True)):08x}"


def file_digest(path: Path) -> str:
    return f"{checksum(path):08x}"


def sample_digests(dataset: Dataset, splits: Mapping[str, Sequence[Sample]]) -> dict[str, str]:
    """A digest of each photo and mask, under a name that a message can show."""
    return {
        _name(dataset, path, split): file_digest(path)
        for split, samples in splits.items()
        for path in sample_files(samples)
    }


def was_trained_on(dataset: Dataset, sample: Sample, digests: Mapping[str, object]) -> bool:
    """Whether a run's `sample_digests` have a training photo of this name and these bytes."""
    recorded = digests.get(_name(dataset, sample.photo_path, "train"))
    return recorded is not None and recorded == file_digest(sample.photo_path)


def _name(dataset: Dataset, path: Path, split: str) -> str:
    return f"{path.relative_to(dataset.folder)} ({split})"
