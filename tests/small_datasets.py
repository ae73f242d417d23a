"""Tiny dataset folders, and checks on them."""

import numpy as np
from PIL import Image

from sldnet.cli import main
from sldnet.dataset import Dataset

LABELS = ["background", "top", "long skirt", "shoes"]


def random_photo(seed, shape=(12, 8)):
    return np.random.default_rng(seed).integers(256, size=(*shape, 3), dtype=np.uint8)


def random_mask(seed, shape=(12, 8), label_count=4):
    return np.random.default_rng(seed).integers(label_count, size=shape, dtype=np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags.tobytes()


def write_folder(folder, stems="abcd", labels=LABELS, **lists):
    for seed, stem in enumerate(stems):
        save(folder / "images" / f"{stem}.png", random_photo(seed))
        save(folder / "masks" / f"{stem}.png", random_mask(seed, label_count=len(labels)))
    (folder / "labels.txt").write_text("\n".join(labels))
    for split, listed in lists.items():
        (folder / f"{split}.txt").write_text("\n".join(listed))
    return folder


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def stems_by_split(dataset):
    return {split: [s.stem for s in samples] for split, samples in dataset.splits.items()}


def assert_masks(dataset, expected):
    found = {s.stem: s.load()[1] for samples in dataset.splits.values() for s in samples}
    assert found.keys() == expected.keys()
    for stem, mask in expected.items():
        np.testing.assert_array_equal(found[stem], mask, stem)


def sldnet(*words):
    return main([str(word) for word in words])


def prepared(kind, source, out, *options):
    assert sldnet("prepare", kind, source, "--out", out, *options) == 0
    return Dataset.open(out)


def refusal(capsys, *words):
    """What a command that must fail says."""
    capsys.readouterr()
    assert sldnet(*words) == 1
    return capsys.readouterr().err
