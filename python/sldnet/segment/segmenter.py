"""The model as something to call on a photo."""

import os
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import caffe
import numpy as np
from caffe.proto.caffe_pb2 import NetParameter
from numpy.typing import NDArray
from PIL import Image, ImageOps

from sldnet.caffemodel import Array
from sldnet.crf import DEFAULT, refined_mask
from sldnet.device import on_device
from sldnet.errors import SldnetError
from sldnet.images import Photo, check_size, decoding, read_photo, to_rgb
from sldnet.model import Model
from sldnet.predict import Predictor, prepare
from sldnet.segment.result import Segmentation

PhotoLike = str | os.PathLike[str] | Image.Image | NDArray[Any]


class Segmenter:
    """Finds the garments in photos.

    Several threads may call one at once. A pickle of it holds the weights, so a worker on another
    machine needs no file.

    Args:
        weights: a model, or any snapshot of a training run. The default is the bundled model.
        crf: refine the masks with a dense CRF.
        only: the labels to keep, as a list or as "skirt,dress". The rest becomes background.
        gpu: the number of a GPU to run the net on. It needs a CUDA build.
    """

    def __init__(
        self,
        weights: str | os.PathLike[str] | None = None,
        *,
        crf: bool = False,
        only: str | Iterable[str] | None = None,
        gpu: int | None = None,
    ) -> None:
        model = Model.load() if weights is None else Model.load(Path(weights))
        self._set_up(model, crf, None if only is None else _chosen(only, model.labels), gpu)

    def __call__(self, photo: PhotoLike) -> Segmentation:
        """Takes a path, a PIL image or an array of RGB bytes."""
        pixels = _as_photo(photo)
        return self.finish(pixels, self.prepare(pixels))

    def prepare(self, photo: Photo) -> Array:
        """The first half of a call, which needs no net and so can run beside it."""
        return prepare(photo, self._predictor.model.description)

    def finish(self, photo: Photo, prepared: Array) -> Segmentation:
        scores = self._predictor.forward(prepared)
        if self._crf:
            mask = refined_mask(self._predictor, photo, scores)
        else:
            mask = self._predictor.decode(scores, photo.shape[:2])
        if self._only is not None:
            indices = np.arange(len(self.labels), dtype=np.uint8)
            mask = (indices * np.isin(indices, self._only))[mask]
        return Segmentation(mask, list(self.labels), photo, scores)

    def fingerprint(self) -> str:
        """Changes with whatever changes the masks."""
        model = self._predictor.model
        digest = zlib.crc32(repr([self._crf and DEFAULT, self._only]).encode())
        digest = zlib.crc32(model.graph.SerializeToString(deterministic=True), digest)
        for arrays in model.weights.values():
            for array in arrays:
                digest = zlib.crc32(np.ascontiguousarray(array).data, digest)
        return f"{digest:08x}"

    def __getstate__(self) -> tuple[Any, ...]:
        model = self._predictor.model
        weights = {name: list(arrays) for name, arrays in model.weights.items()}
        options = self._crf, self._only, self._predictor.gpu
        return model.graph.SerializeToString(), weights, model.source, *options

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        graph, weights, source, *options = state
        self._set_up(Model(NetParameter.FromString(graph), weights, source), *options)

    def _set_up(
        self, model: Model, crf: bool, only: list[int] | None, gpu: int | None = None
    ) -> None:
        self.labels, self._crf, self._only = model.labels, crf, only
        try:
            with on_device(gpu):
                self._predictor = Predictor(model)
        except caffe.Error as error:
            raise SldnetError(str(error)) from None


def _chosen(only: str | Iterable[str], labels: Sequence[str]) -> list[int]:
    """The indices of the named labels. A name may itself hold commas, as Fashionpedia's do."""

    def parts(text: str) -> list[str]:
        return [part.strip() for part in text.split(",") if part.strip()]

    chosen = set()
    for text in [only] if isinstance(only, str) else only:
        rest = parts(str(text))
        while rest:
            fitting = [name for name in labels if parts(name) == rest[: len(parts(name)) or 1]]
            if not fitting:
                names = ", ".join(map(repr, labels[1:]))
                raise SldnetError(f"the model has no label {rest[0]!r}; choose from {names}")
            longest = max(fitting, key=len)
            chosen.add(labels.index(longest))
            rest = rest[len(parts(longest)) :]
    if not chosen:
        raise SldnetError("--only names no label")
    return sorted(chosen)


def _as_photo(photo: PhotoLike) -> Photo:
    if isinstance(photo, Image.Image):
        check_size(*photo.size, "the image")
        with decoding(getattr(photo, "filename", "") or "the image"):
            return to_rgb(ImageOps.exif_transpose(photo))
    if isinstance(photo, str | os.PathLike):
        return read_photo(Path(photo))
    if not isinstance(photo, np.ndarray):
        raise SldnetError(f"a photo is a path, a PIL image or an array, not {type(photo).__name__}")
    if photo.dtype != np.uint8 or photo.ndim < 2 or photo.shape[2:] not in [(), (3,), (4,)]:
        raise SldnetError(
            f"a photo is an array of uint8, height x width x RGB, not {photo.dtype} {photo.shape}"
        )
    check_size(photo.shape[1], photo.shape[0], "the array")
    return to_rgb(Image.fromarray(photo))
