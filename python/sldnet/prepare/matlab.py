"""MATLAB files of either kind, v5 or v7.3, as the same mappings, lists and arrays.

A v7.3 file is read on demand: CFPD's would take 2.6 GB at once.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from sldnet.errors import SldnetError

Struct = Mapping[str, Any]


@contextmanager
def open_mat(path: Path, variables: Sequence[str]) -> Iterator[Struct]:
    try:
        if not h5py.is_hdf5(path):
            with path.open("rb") as stream:
                contents = scipy.io.loadmat(stream, variable_names=variables, simplify_cells=True)
        else:
            contents = h5py.File(path, "r", locking=False)
    except (OSError, ValueError, TypeError, IndexError, zlib.error, scipy.io.matlab.MatReadError):
        raise SldnetError(f"{path}: not a whole MATLAB file; download it again") from None
    if isinstance(contents, dict):
        yield contents
    else:
        with contents:
            yield _Hdf5Struct(contents, {name: contents[name].ref for name in contents})


def elements(value: Any) -> list[Any]:
    """Of a cell or struct array, even one that has lost its only dimension."""
    return [value] if isinstance(value, Mapping | str) else list(value)


def text(value: Any) -> str:
    """v7.3 stores a string as UTF-16 code units."""
    return (
        value if isinstance(value, str) else np.asarray(value, "<u2").tobytes().decode("utf-16le")
    )


def file_bytes(value: Any) -> bytes:
    return np.asarray(value, np.uint8).tobytes()


class _Hdf5Struct(Struct):
    def __init__(self, file: h5py.File, fields: Mapping[str, h5py.Reference]) -> None:
        self._file, self._fields = file, fields

    def __getitem__(self, name: str) -> Any:
        try:
            return _decode(self._file, self._file[self._fields[name]])
        except OSError as error:
            raise SldnetError(f"{self._file.filename}: {name} is damaged ({error})") from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)


def _decode(file: h5py.File, node: h5py.Group | h5py.Dataset) -> Any:
    if _holds_references(node):
        return [_decode(file, file[reference]) for reference in node[()].ravel()]
    if isinstance(node, h5py.Dataset):
        # MATLAB's arrays run down columns. An empty one stores its shape in place of data.
        return np.empty(0) if node.attrs.get("MATLAB_empty") else node[()].T
    fields = dict(node.items())
    if all(_holds_references(f) and "MATLAB_class" not in f.attrs for f in fields.values()):
        # A struct array has, for each field, one reference for each element.
        rows = zip(*(field[()].ravel() for field in fields.values()), strict=True)
        return [_Hdf5Struct(file, dict(zip(fields, row, strict=True))) for row in rows]
    return _Hdf5Struct(file, {name: field.ref for name, field in fields.items()})


def _holds_references(node: h5py.Group | h5py.Dataset) -> bool:
    return isinstance(node, h5py.Dataset) and h5py.check_ref_dtype(node.dtype) is not None
