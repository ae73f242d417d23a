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
        f"{path.relative_to(dataset.folder)} ({split})": file_digest(path)
        for split, samples in splits.items()
        for path in sample_files(samples)
    }
