import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from small_datasets import LABELS, assert_masks, prepared, random_mask, refusal, save, write_folder

from sldnet.dataset import Dataset
from sldnet.dataset_check import find_problems
from sldnet.images import IGNORE, palette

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


@pytest.mark.parametrize("count", [2, 3, 4])
def test_our_colours_are_known_and_mended_even_if_every_mask_was_renumbered(tmp_path, count):
    source = write_folder(tmp_path / "in", labels=LABELS[:count])
    masks = {stem: random_mask(seed, label_count=count) for seed, stem in enumerate("abcd")}
    masks["a"][0] = IGNORE
    for stem, mask in masks.items():
        image = Image.fromarray(palette()[mask]).convert("P", palette=Image.Palette.ADAPTIVE)
        save(source / f"masks/{stem}.png", image)
    assert sum("renumbered" in error for error in errors(source)) == 4
    assert_masks(prepared("folder", source, tmp_path / "out"), masks)


def test_other_colours_are_not_mended(tmp_path, capsys):
    source = write_masks(tmp_path / "in", [THEIRS[::-1], *[THEIRS] * 3])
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
