"""Checksums of the files that pairs and runs are made from, to tell when they have changed."""

import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from sldnet.dataset import Sample


def checksum(path: Path) -> int:
    """zlib's CRC-32, which the data layer can work out too."""
    value = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            value = zlib.crc32(chunk, value)
    return value


def sample_files(samples: Iterable[Sample]) -> Iterator[Path]:
    for sample in samples:
        yield sample.photo_path
        yield sample.mask_path
