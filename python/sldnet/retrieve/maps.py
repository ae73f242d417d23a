"""The arithmetic that turns feature maps into descriptors."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from caffe.proto.caffe_pb2 import ModelParameter
from numpy.typing import NDArray

from sldnet.dataset import Sample
from sldnet.images import Mask, Photo
from sldnet.predict import normalise
from sldnet.retrieve.neighbours import Vector

Size = tuple[int, int]  # Height, width.
Descriptor = Callable[[Sample, Photo, Mask], Vector]


def join(*parts: NDArray[Any]) -> Vector:
    """One vector in which every part has the same weight."""
    return np.concatenate(
        [part.ravel() / (np.linalg.norm(part) or 1) for part in parts], dtype=np.float32
    )


def on_grid(maps: Vector, grid: Size) -> Vector:
    """Averages maps of channels x height x width over equal cells."""
    averages: Vector = _cells(maps.shape[1], grid[0]) @ maps @ _cells(maps.shape[2], grid[1]).T
    return averages


def placement(size: Size, frame: Size) -> tuple[slice, slice]:
    """Where a photo lies when it is centred in a frame and keeps its shape, as in training."""
    scale = min(frame[0] / size[0], frame[1] / size[1])
    height, width = (max(1, round(side * scale)) for side in size)
    top, left = (frame[0] - height) // 2, (frame[1] - width) // 2
    return slice(top, top + height), slice(left, left + width)


def net_input(photo: Photo, frame: Size, description: ModelParameter) -> Vector:
    """The normalised photo in a frame of zeros, channels first."""
    rows, columns = placement((photo.shape[0], photo.shape[1]), frame)
    size = (columns.stop - columns.start, rows.stop - rows.start)
    resized = np.asarray(cv2.resize(photo, size, interpolation=cv2.INTER_AREA), np.uint8)
    framed = np.zeros((3, *frame), np.float32)
    framed[:, rows, columns] = normalise(resized, description)
    return framed


def _cells(length: int, count: int) -> Vector:
    """Count x length: each pixel's weight in each cell's average."""
    edges = np.linspace(0, length, count + 1)
    covered = (edges[:, None] - np.arange(length)).clip(0, 1)
    return np.asarray(np.diff(covered, axis=0) * count / length, np.float32)
