"""From a download, an export or the drawn sample to a dataset folder."""

import importlib
from pathlib import Path

from sldnet.dataset import Dataset
from sldnet.errors import SldnetError
from sldnet.prepare import sample
from sldnet.prepare.download import open_download
from sldnet.prepare.label_table import LabelTable
from sldnet.prepare.writer import staged_dataset, write_dataset

SAMPLE_COUNT = 200

# Each format's reader, as (module, function). Some need libraries that are slow to import.
READERS = {
    "cfpd": ("paper_datasets", "read_cfpd"),
    "fashionista": ("paper_datasets", "read_fashionista"),
    "refined-fashionista": ("paper_datasets", "read_refined_fashionista"),
    "ccp": ("paper_datasets", "read_ccp"),
    "atr": ("mask_folders", "read_atr"),
    "lip": ("mask_folders", "read_lip"),
    "cihp": ("mask_folders", "read_cihp"),
    "coco": ("coco", "read_coco"),
    "voc": ("voc", "read_voc"),
    "cvat": ("voc", "read_voc"),
    "labelme": ("labelme", "read_labelme"),
    "folder": ("mask_folders", "read_dataset_folder"),
}


def prepare(
    format_name: str,
    source: Path | None,
    out: Path,
    *,
    images: Path | None = None,
    table: Path | None = None,
    seed: int = 0,
) -> Dataset:
    """Converts `source`. Repeating it succeeds; it never replaces a file that differs."""
    if format_name not in READERS:
        names = ", ".join(["sample", *READERS])
        raise SldnetError(f"there is no format {format_name!r}; choose from {names}")
    if source is None:
        raise SldnetError(
            f"name the {format_name} archive or folder; data/README.md says where to get it"
        )
    module, function = READERS[format_name]
    read = getattr(importlib.import_module(f"{__name__}.{module}"), function)
    label_table = LabelTable.read(table) if table else None
    with (
        staged_dataset(out) as staging,
        open_download(source, images, staging.with_name("download"), out) as download,
    ):
        write_dataset(read(download), staging, label_table, seed)
    return Dataset.open(out)


def prepare_sample(
    out: Path,
    count: int = SAMPLE_COUNT,
    seed: int = 0,
    size: tuple[int, int] = sample.SIZE,
    *,
    table: Path | None = None,
) -> Dataset:
    """Draws `count` dressed figures, each of `size` (height, width)."""
    label_table = LabelTable.read(table) if table else None
    with staged_dataset(out) as staging:
        write_dataset(sample.drawn_source(count, seed, size), staging, label_table, seed)
    return Dataset.open(out)
