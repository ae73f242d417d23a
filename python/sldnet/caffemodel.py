"""Reading and writing .caffemodel files, from any fork of Caffe and without copying weights.

A protobuf parser would copy every weight twice, and trip over the field numbers that forks reuse.
So this walks the few fields that hold names and blobs, and leaves the rest as bytes.

In a compact file, a quantised blob has its shape and two fields of ours, but no `data`. Caffe
counts a blob's values, so it refuses the file and cannot misread it.
"""

import contextlib
import math
import mmap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from caffe.proto.caffe_pb2 import BlobProto, LayerParameter, NetParameter, V1LayerParameter
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from sldnet.errors import SldnetError
from sldnet.files import atomic_file
from sldnet.quantise import ExpandedBlobs, Quantised, is_worth_quantising

Array = NDArray[np.float32]
Weights = Mapping[str, Sequence[Array]]  # Each layer's blobs, by the layer's name.

_VARINT, _LENGTH_DELIMITED = 0, 2  # Protobuf's wire types,
_FIXED_SIZES = {1: 8, 5: 4}  # and the sizes of the others.
_LAYER_MESSAGES = {
    NetParameter.LAYER_FIELD_NUMBER: LayerParameter,
    NetParameter.LAYERS_FIELD_NUMBER: V1LayerParameter,
}
_VALUE_TYPES = {BlobProto.DATA_FIELD_NUMBER: "<f4", BlobProto.DOUBLE_DATA_FIELD_NUMBER: "<f8"}
_CODES_FIELD_NUMBER, _SCALES_FIELD_NUMBER = 7001, 7002


@dataclass(frozen=True)
class SavedLayer:
    name: str
    blobs: Sequence[Array]  # Read-only views of the file, unless it is compact.
    definition: bytes  # The layer's message, less its blobs.


class Caffemodel:
    """A file, mapped into memory. It stays readable after it is deleted or replaced."""

    def __init__(self, path: Path) -> None:
        if path.is_dir():
            raise SldnetError(f"{path}: is a folder, where a .caffemodel file is needed")
        check_download(path)
        with path.open("rb") as file:
            self._memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.name = ""
        self.layers: list[SavedLayer] = []
        with contextlib.suppress(ValueError, IndexError, DecodeError):
            for number, value, _ in _fields(memoryview(self._memory)):
                if number == NetParameter.NAME_FIELD_NUMBER:
                    self.name = str(value, "utf-8")
                elif number in _LAYER_MESSAGES:
                    self.layers.append(_layer(value, _LAYER_MESSAGES[number]))
            if self.layers:
                return
        hint = "; give the .caffemodel beside it" if path.suffix == ".solverstate" else ""
        raise SldnetError(f"{path}: cut short, damaged or not a .caffemodel{hint}")

    @property
    def weights(self) -> dict[str, Sequence[Array]]:
        return {layer.name: layer.blobs for layer in self.layers if layer.blobs}

    @property
    def is_ours(self) -> bool:
        """Whether its first layer describes the model."""
        fields = _fields(memoryview(self.layers[0].definition))
        return any(number == LayerParameter.MODEL_PARAM_FIELD_NUMBER for number, _, _ in fields)

    def release(self) -> None:
        """Gives back the memory of what was read. Reading it again still works."""
        self._memory.madvise(mmap.MADV_DONTNEED)


def check_download(path: Path) -> None:
    """Refuses what a failed download leaves in place of weights."""
    if not path.exists():
        raise SldnetError(f"{path}: no such file")
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise SldnetError(f"{path}: is empty; fetch or copy the weights again")
    if start.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        raise SldnetError(f"{path}: is a web page, not weights; download the file that it links to")
    if start.startswith(b"version https://git-lfs"):
        raise SldnetError(f"{path}: is a Git LFS pointer, not weights; run `git lfs pull`")


def check_finite(weights: Weights, source: object) -> None:
    for name, blobs in weights.items():
        if not all(np.isfinite(blob).all() for blob in blobs):
            raise SldnetError(f"{source}: the weights of {name} hold NaN or infinity")


def write_caffemodel(
    path: Path, graph: NetParameter, weights: Weights, *, compact: bool = False
) -> None:
    """Writes a .caffemodel, whole or not at all, one layer at a time."""
    with atomic_file(path) as temporary, temporary.open("wb") as file:
        # Serialised messages merge when they are joined.
        file.write(NetParameter(name=graph.name).SerializeToString())
        for layer in graph.layer:
            part = NetParameter(layer=[layer])
            for values in weights.get(layer.name, []):
                blob = part.layer[0].blobs.add(shape={"dim": values.shape})
                blob.MergeFromString(_stored(values, compact))
            file.write(part.SerializeToString())


def _stored(values: Array, compact: bool) -> bytes:
    if not (compact and is_worth_quantising(values)):
        return _field(BlobProto.DATA_FIELD_NUMBER, values.astype("<f4").tobytes())
    kernel = Quantised.of(values)
    codes, scales = kernel.codes.tobytes(), kernel.scales.astype("<f4").tobytes()
    return _field(_CODES_FIELD_NUMBER, codes) + _field(_SCALES_FIELD_NUMBER, scales)


def _layer(data: memoryview, message: type[LayerParameter]) -> SavedLayer:
    name, blobs, rest = "", [], []
    for number, value, whole in _fields(data):
        if number == message.BLOBS_FIELD_NUMBER:
            blobs.append(_blob(value))
        else:
            rest.append(whole)
        if number == message.NAME_FIELD_NUMBER:
            name = str(value, "utf-8")
    return SavedLayer(name, ExpandedBlobs(blobs), b"".join(rest))


def _blob(data: memoryview) -> Array | Quantised:
    values, scales, codes = np.empty(0, np.float32), np.empty(0, np.float32), np.empty(0, np.int8)
    header = BlobProto()
    for number, value, whole in _fields(data):
        if number in _VALUE_TYPES:
            values = np.frombuffer(value, _VALUE_TYPES[number]).astype(np.float32, copy=False)
        elif number == _CODES_FIELD_NUMBER:
            codes = np.frombuffer(value, np.int8)
        elif number == _SCALES_FIELD_NUMBER:
            scales = np.frombuffer(value, "<f4")
        elif number != BlobProto.DIFF_FIELD_NUMBER:
            header.MergeFromString(bytes(whole))
    if codes.size:
        outputs, inputs, height, width = header.shape.dim
        kernel = codes.reshape(outputs, inputs, height, width)
        return Quantised(kernel, scales.reshape(outputs, 1, 1, 1))
    legacy = [header.num, header.channels, header.height, header.width]
    return values.reshape(legacy if math.prod(legacy) else list(header.shape.dim))


def _fields(data: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each field of a message: its number, its value's bytes, and all its bytes."""
    end = 0
    while end < len(data):
        start = end
        tag, position = _varint(data, start)
        number, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            end = _varint(data, position)[1]
        elif wire_type == _LENGTH_DELIMITED:
            size, position = _varint(data, position)
            end = position + size
        elif wire_type in _FIXED_SIZES:
            end = position + _FIXED_SIZES[wire_type]
        else:
            raise ValueError("not a wire type")
        if number == 0 or end > len(data):
            raise ValueError("not a whole field")
        yield number, data[position:end], data[start:end]


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte, position = data[position], position + 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise ValueError("not a varint")


def _field(number: int, content: bytes) -> bytes:
    """A packed field. Filling one through protobuf would visit every value in Python."""
    header = bytearray()
    for value in (number * 8 + _LENGTH_DELIMITED, len(content)):
        while value >= 0x80:
            header.append(value & 0x7F | 0x80)
            value >>= 7
        header.append(value)
    return bytes(header) + content
