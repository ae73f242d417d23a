"""CFPD, the two Fashionistas and CCP, from their MATLAB files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sldnet.errors import SldnetError
from sldnet.images import open_image
from sldnet.prepare.download import Download
from sldnet.prepare.matlab import Struct, elements, file_bytes, open_mat, text
from sldnet.prepare.source import Annotated, Item, Source, expecting


def read_cfpd(download: Download) -> Source:
    """The file has no split, so the seeded one gives the paper's 90/10."""
    path = download.find_one("fash*on_parsing_data.mat")
    mat = download.resources.enter_context(open_mat(path, ["fashion_dataset", "all_category_name"]))
    photos = download.images or path.parent / "image"

    def load(record: Struct, name: str) -> Annotated:
        return photos / name, _paint(record["segmentation"], record["category_label"])

    with expecting("CFPD's file", path):
        named = [(record, text(record["img_name"])) for record in elements(mat["fashion_dataset"])]
        items = [
            Item(Path(name).stem, f"{path}, {name}", partial(load, record, name))
            for record, name in named
        ]
        return Source(path, _names(mat["all_category_name"]), items)


def read_fashionista(download: Download) -> Source:
    def mask(annotation: Struct, origin: Path) -> NDArray[Any]:
        superpixels = _first_channel(annotation["superpixel_map"], origin).astype(np.int64) - 1
        return _paint(superpixels, annotation["superpixel_labels"])

    def labels(mat: Struct) -> Any:
        return elements(mat["truths"])[0]["annotation"]["labels"]

    path = download.find_one("fashionista*v0.2*.mat")
    return _read_truths(download, path, "Fashionista v0.2", labels, mask)


def read_refined_fashionista(download: Download) -> Source:
    path = download.find_one("fashionista*v1.0*.mat")
    return _read_truths(
        download, path, "Refined Fashionista v1.0", lambda mat: mat["labels"], _first_channel
    )


def read_ccp(download: Download) -> Source:
    """CCP has no split of its own. Ours goes by the last digit: 0 is test and 5 is val."""
    path = download.find_one("label_list.mat")
    photos = download.images or path.parent / "photos"

    def load(annotation: Path) -> Annotated:
        with open_mat(annotation, ["groundtruth"]) as mat:
            return photos / f"{annotation.stem}.jpg", mat["groundtruth"]

    splits = {"0": "test", "5": "val"}
    items = [
        Item(file.stem, file, partial(load, file), splits.get(file.stem[-1], "train"))
        for file in download.files
        if file.suffix == ".mat" and file.parent.name == "pixel-level"
    ]
    with open_mat(path, ["label_list"]) as mat, expecting("CCP's list of labels", path):
        return Source(download.source, _names(mat["label_list"]), items)


def _read_truths(
    download: Download,
    path: Path,
    version: str,
    labels: Callable[[Struct], Any],
    mask: Callable[[Any, Path], NDArray[Any]],
) -> Source:
    mat = download.resources.enter_context(open_mat(path, ["truths", "test_index", "labels"]))

    def load(truth: Struct, origin: Path) -> Annotated:
        return file_bytes(truth["image"]), mask(truth["annotation"], origin)

    with expecting(f"the file of {version}", path):
        truths = elements(mat["truths"])
        test = {int(position) - 1 for position in np.ravel(mat["test_index"])}
        if not test <= set(range(len(truths))):
            raise SldnetError(f"{path}: test_index goes beyond its {len(truths)} photos")
        val = [position for position in range(len(truths)) if position not in test][9::10]
        splits = dict.fromkeys(val, "val") | dict.fromkeys(test, "test")
        items = []
        for position, truth in enumerate(truths):
            stem = f"{int(np.ravel(truth['index'])[0]):06}"
            origin = Path(f"{path}, photo {stem}")
            split = splits.get(position, "train")
            items.append(Item(stem, origin, partial(load, truth, origin), split))
        return Source(path, _names(labels(mat)), items)


def _names(cell: Any) -> list[str]:
    return [text(name).strip() for name in elements(cell)]


def _paint(superpixels: NDArray[Any], classes: Any) -> NDArray[Any]:
    """Each pixel's label, from superpixels that count from 0 and classes that count from 1."""
    classes = np.ravel(classes).astype(np.int64)
    if not 0 <= superpixels.min() <= superpixels.max() < len(classes):
        raise ValueError(f"a superpixel is not among the {len(classes)} that have a class")
    return np.take(classes - 1, superpixels.astype(np.intp))


def _first_channel(png: Any, origin: Path) -> NDArray[Any]:
    with open_image(origin, file_bytes(png)) as image:
        return np.atleast_3d(np.array(image))[..., 0]
