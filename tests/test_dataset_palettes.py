import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from small_datasets import random_mask, refusal, save, write_folder

from sldnet.dataset import Dataset
from sldnet.dataset_check import find_problems
from sldnet.images import palette

OURS = palette()[:4]
THEIRS = np.uint8([(0, 0, 0), (255, 0, 255), (0, 255, 0), (0, 0, 255)])


def write_masks(folder, palettes):
    write_folder(folder)
    for seed, (stem, colours) in enumerate(zip("abcd", palettes, strict=True)):
        mask = Image.fromarray(random_mask(seed))
        mask.putpalette(np.uint8(colours).tobytes())
        save(folder / f"masks/{stem}.png", mask)
    return folder


def errors(folder):
    return find_problems(Dataset.open(folder)).errors


@settings(max_examples=20)
@given(st.permutations(range(4)), st.booleans())
def test_only_the_renumbered_mask_is_named(tmp_path_factory, order, is_ours):
    colours = OURS if is_ours else THEIRS
    found = errors(write_masks(tmp_path_factory.mktemp("d"), [colours[order], *[colours] * 3]))
    assert len(found) == (order != sorted(order))
    assert all("a.png: its palette was renumbered" in error for error in found)


def test_our_colours_are_known_even_if_every_mask_was_renumbered(tmp_path, capsys):
    source = write_masks(tmp_path / "in", [palette()] * 4)
    assert not errors(source)
    for path in (source / "masks").iterdir():
        Image.open(path).convert("RGB").convert("P", palette=Image.Palette.ADAPTIVE).save(path)
    assert len(errors(source)) == 4
    assert "renumbered" in refusal(capsys, "prepare", "folder", source, "--out", tmp_path / "out")


@pytest.mark.parametrize(
    "palettes",
    [
        [OURS, palette(), THEIRS, THEIRS],
        np.random.default_rng(0).integers(256, size=(4, 256, 3)),
        [[(0, 0, 0), *[(255, 0, 0)] * 3]] * 4,
        [np.roll([(n, n, n) for n in range(4)], shift, 0) for shift in range(4)],
    ],
    ids=["two tools", "random", "one colour for all garments", "greys"],
)
def test_other_palettes_are_no_fault(tmp_path, palettes):
    assert not errors(write_masks(tmp_path, palettes))
