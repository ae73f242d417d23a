"""The photos that a report shows, as URLs that hold them."""

import base64
import io
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from sldnet.dataset import Dataset
from sldnet.evaluate import LabelMatch, best_and_worst, predict_mask
from sldnet.images import Photo, overlay, palette, prominent_labels, read_oriented_photo, shrink
from sldnet.predict import Predictor
from sldnet.retrieve.neighbours import Pairs
from sldnet.retrieve.pairs_lmdb import read_records
from sldnet.scores import PhotoScore, Scores

AREA = 360 * 240
PHOTOS_AT_EACH_END = 4
PAIRS = 8


@dataclass(frozen=True)
class ScoredPhoto:
    score: PhotoScore
    pictures: dict[str, str]  # URLs, by caption.
    labels: list[int]  # Those that show in the truth or the prediction.


@dataclass(frozen=True)
class Pair:
    alpha: float
    photos: list[tuple[str, str]]  # The photo's stem and URL, and its exemplar's.


def extreme_photos(
    predictor: Predictor, dataset: Dataset, split: str, scores: Scores, crf: bool
) -> dict[str, list[ScoredPhoto]]:
    match = LabelMatch.between(predictor.model, dataset)
    shown: dict[str, list[ScoredPhoto]] = {}
    for rank, chosen in best_and_worst(dataset.split(split), scores, PHOTOS_AT_EACH_END).items():
        for sample, score in chosen:
            photo, truth = sample.load()
            prediction = match.index_of[predict_mask(predictor, photo, crf)]
            small = shrink(photo, AREA)
            pictures = {"photo": _url(small)} | {
                name: _url(overlay(small, shrink(mask, AREA, is_mask=True), opacity=0.85))
                for name, mask in (("truth", truth), ("prediction", prediction))
            }
            labels = sorted({*prominent_labels(truth), *prominent_labels(prediction)})
            shown.setdefault(rank, []).append(ScoredPhoto(score, pictures, labels))
    return shown


def retrieved_pairs(path: Path) -> list[Pair]:
    """Pairs of a pairs LMDB, at even steps from the highest alpha to the lowest."""
    links = [(int(record.exemplar_key), record.alpha) for record in read_records(path)]
    pairs = Pairs(*map(np.array, zip(*links, strict=True)))
    chosen = pairs.spread(PAIRS)
    wanted = {*chosen, *pairs.exemplars[chosen]}
    photos = {
        index: (os.fsdecode(record.stem), _url(read_oriented_photo(path, record.photo)[0]))
        for index, record in enumerate(read_records(path))
        if index in wanted
    }
    return [Pair(pairs.alphas[i], [photos[i], photos[pairs.exemplars[i]]]) for i in chosen]


def colour(label: int) -> str:
    return f"#{palette()[label].tobytes().hex()}"


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _url(photo: Photo) -> str:
    content = io.BytesIO()
    Image.fromarray(shrink(photo, AREA)).save(content, "JPEG", quality=85)
    return data_url("image/jpeg", content.getvalue())
