"""Exact nearest neighbours among more descriptors than fit in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import cv2
import numpy as np
from numpy.typing import NDArray

from sldnet.images import Photo

Vector = NDArray[np.float32]

THUMBNAIL_SIDE = 12
THUMBNAIL_LENGTH = THUMBNAIL_SIDE**2 * 3
# Root mean square, in grey levels. On Fashionista, saving a photo again at a sixth of its size
# moves its thumbnail by under 4, and the two most alike photos are 25 apart.
DUPLICATE_DISTANCE = 5.0
BLOCK_VALUES = 1 << 23  # Descriptor values in memory at a time, for each of two blocks.
MAX_BLOCK_ROWS = 1024


@dataclass(frozen=True)
class Pairs:
    """For each photo, its exemplar's index and their similarity.

    A photo with no possible exemplar points to itself with alpha 0, which mixes nothing in.
    """

    exemplars: NDArray[np.intp]
    alphas: Vector

    @classmethod
    def unpaired(cls, count: int) -> "Pairs":
        return cls(np.arange(count), np.zeros(count, np.float32))

    def ranked(self) -> NDArray[np.intp]:
        """The photos that have an exemplar, by falling alpha."""
        paired = np.flatnonzero(self.exemplars != np.arange(len(self.exemplars)))
        return paired[np.argsort(-self.alphas[paired], kind="stable")]

    def spread(self, count: int) -> NDArray[np.intp]:
        """Photos at even steps through that ranking, so that none is hand-picked."""
        ranked = self.ranked()
        places = np.linspace(0, len(ranked) - 1, min(count, len(ranked)))
        return ranked[np.rint(places).astype(np.intp)]


@dataclass(frozen=True)
class _Block:
    start: int
    descriptors: Vector
    thumbnails: Vector

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + len(self.descriptors))


def thumbnail(photo: Photo) -> Vector:
    """What tells duplicates: it survives resizing and compression, as a checksum would not."""
    small = cv2.resize(photo, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)
    return small.astype(np.float32).ravel() - 128


class DescriptorFile:
    """Each photo's descriptor and thumbnail, kept in a file and compared block by block."""

    def __init__(self, file: BinaryIO, rows: Iterable[tuple[Vector, Vector]]) -> None:
        self._file = file
        self.count = self._width = 0
        for descriptor, small in rows:
            row = np.concatenate([descriptor, small])
            file.write(row.astype(np.float16).tobytes())
            self.count += 1
            self._width = len(row)

    def descriptors(self, indices: Iterable[int]) -> Vector:
        return np.concatenate([self._read(index, 1).descriptors for index in indices])

    def nearest(self) -> Pairs:
        """Each photo's nearest other photo that is not its duplicate, and the alpha of Eq. 2."""
        exemplars = np.arange(self.count)
        best = np.full(self.count, np.inf, np.float32)
        norms = np.zeros(self.count, np.float32)

        def offer(block: _Block, candidates: _Block, distances: Vector) -> None:
            closest = distances.min(axis=1)
            closer = closest < best[block.rows]
            best[block.rows][closer] = closest[closer]
            exemplars[block.rows][closer] = candidates.start + distances[closer].argmin(axis=1)

        for first in self._blocks():
            norms[first.rows] = np.linalg.norm(first.descriptors, axis=1)
            for second in self._blocks(first.start):
                distances = _squared_distances(first.descriptors, second.descriptors)
                distances[_duplicates(first, second)] = np.inf
                offer(first, second, distances)
                offer(second, first, distances.T)
        with np.errstate(divide="ignore", invalid="ignore"):
            alphas = 1 - np.sqrt(best) / norms
        return Pairs(exemplars, np.nan_to_num(alphas).clip(0, 1))

    def random(self, seed: int) -> NDArray[np.intp]:
        """For each photo any other that is not its duplicate, or itself if there is none."""
        generator = np.random.default_rng(seed)
        exemplars = np.arange(self.count)
        for index in range(self.count):
            photo = self._read(index, 1)
            order = np.roll(np.arange(self.count), generator.integers(self.count))
            others = (i for i in map(int, order) if not _duplicates(photo, self._read(i, 1)).item())
            exemplars[index] = next(others, index)
        return exemplars

    def _blocks(self, start: int = 0) -> Iterator[_Block]:
        rows = max(1, min(MAX_BLOCK_ROWS, BLOCK_VALUES // self._width))
        return (self._read(first, rows) for first in range(start, self.count, rows))

    def _read(self, start: int, rows: int) -> _Block:
        row_bytes = self._width * np.dtype(np.float16).itemsize
        self._file.seek(start * row_bytes)
        stored = np.frombuffer(self._file.read(rows * row_bytes), np.float16)
        values = stored.reshape(-1, self._width).astype(np.float32)
        return _Block(start, values[:, :-THUMBNAIL_LENGTH], values[:, -THUMBNAIL_LENGTH:])


def _duplicates(first: _Block, second: _Block) -> NDArray[np.bool_]:
    distances = _squared_distances(first.thumbnails, second.thumbnails)
    return distances < DUPLICATE_DISTANCE**2 * THUMBNAIL_LENGTH


def _squared_distances(first: Vector, second: Vector) -> Vector:
    distances: Vector = first @ second.T
    distances *= -2
    distances += np.einsum("ij,ij->i", first, first)[:, None]
    distances += np.einsum("ij,ij->i", second, second)
    return distances.clip(min=0, out=distances)
