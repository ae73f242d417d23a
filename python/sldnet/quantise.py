"""Convolution kernels in 8 bits, which makes a model's file a quarter of the size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, overload

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]

# Smaller blobs would save little, and the classifier and the offsets are among them.
FEWEST_VALUES = 1 << 16
LARGEST_CODE = 127


@dataclass(frozen=True)
class Quantised:
    """A kernel whose values are their codes times their output channel's scale."""

    codes: NDArray[np.int8]
    scales: Array  # Output channels x 1 x 1 x 1.

    @classmethod
    def of(cls, kernel: Array) -> Self:
        scales = np.abs(kernel).max(axis=(1, 2, 3), keepdims=True) / np.float32(LARGEST_CODE)
        scales = scales.clip(min=np.finfo(np.float32).tiny)
        return cls(np.rint(kernel / scales).astype(np.int8), scales)

    def expanded(self) -> Array:
        values = self.codes.astype(np.float32)
        values *= self.scales
        return values


def is_worth_quantising(blob: Array) -> bool:
    return blob.ndim == 4 and blob.size >= FEWEST_VALUES


class ExpandedBlobs(Sequence[Array]):
    """A layer's blobs, expanded on each use, so that only the net keeps them at full size."""

    def __init__(self, stored: Sequence[Array | Quantised]) -> None:
        self._stored = stored

    def __len__(self) -> int:
        return len(self._stored)

    @overload
    def __getitem__(self, index: int) -> Array: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[Array]: ...

    def __getitem__(self, index: int | slice) -> Array | Sequence[Array]:
        if isinstance(index, slice):
            return ExpandedBlobs(self._stored[index])
        blob = self._stored[index]
        return blob.expanded() if isinstance(blob, Quantised) else blob
