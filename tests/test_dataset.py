import shutil
import unicodedata

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from small_datasets import (
    LABELS,
    exif,
    random_mask,
    random_photo,
    save,
    stems_by_split,
    write_folder,
)

from sldnet.dataset import Dataset, draw_splits, mirrored_labels
from sldnet.dataset_check import Problems, check_dataset, find_problems
from sldnet.errors import SldnetError
from sldnet.images import IGNORE, mask_image

MASK = random_mask(0)
MASK[0, :3] = IGNORE


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "shop", train="ab", val="c", test="d")


def first_mask(folder):
    return Dataset.open(folder).split("train")[0].load()[1]


def with_palette(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.asarray(colours, np.uint8).tobytes())
    return image


def optimised(mask):
    greys, indices = np.unique(mask, return_inverse=True)
    return with_palette(len(greys) - 1 - indices.reshape(mask.shape), greys[::-1].repeat(3))


@pytest.mark.parametrize(
    "pixels",
    [
        pytest.param(MASK, id="grey"),
        pytest.param(mask_image(MASK), id="palette"),
        pytest.param(optimised(MASK), id="grey made into a palette by an optimiser"),
        pytest.param(with_palette(MASK, (np.arange(256) * 60 % 256).repeat(3)), id="grey palette"),
        pytest.param(MASK.astype(np.uint16), id="16-bit"),
        pytest.param(MASK.astype(np.uint16) * 257, id="16-bit, scaled"),
        pytest.param(np.dstack([MASK] * 3), id="RGB"),
        pytest.param(Image.fromarray(MASK).convert("RGBA"), id="RGBA"),
        pytest.param(Image.fromarray(MASK).convert("LA"), id="grey with alpha"),
    ],
)
def test_every_plain_way_to_save_a_mask(folder, pixels):
    save(folder / "masks/a.png", pixels)
    np.testing.assert_array_equal(first_mask(folder), MASK)


def test_sixteen_bit_rgb_mask(folder):
    cv2.imwrite(str(folder / "masks/a.png"), np.dstack([MASK] * 3).astype(np.uint16))
    np.testing.assert_array_equal(first_mask(folder), MASK)


@pytest.mark.parametrize("mode", ["1", "L", "RGB", "P"])
def test_white_is_the_garment_where_there_is_only_one(tmp_path, mode):
    folder = write_folder(tmp_path, labels=["background", "dress"], train="ab")
    save(folder / "masks/a.png", Image.fromarray(MASK == 1).convert("L").convert(mode))
    np.testing.assert_array_equal(first_mask(folder), MASK == 1)
    assert not find_problems(Dataset.open(folder)).errors
    save(folder / "masks/b.png", np.where(MASK == 2, IGNORE, MASK % 2).astype(np.uint8))
    (error,) = find_problems(Dataset.open(folder)).errors
    assert "a.png: holds only 0 and 255, while other masks" in error


def test_black_and_white_masks_are_refused_where_white_could_be_any_garment(folder):
    save(folder / "masks/a.png", MASK == 1)
    problems = find_problems(Dataset.open(folder))
    assert not problems.errors and "a.png: holds only 0 and 255" in problems.warnings[0]
    for stem in "bcd":
        save(folder / f"masks/{stem}.png", MASK == 1)
    assert len(find_problems(Dataset.open(folder)).errors) == 4


@pytest.mark.parametrize("drawn_on", ["stored", "shown"])
@pytest.mark.parametrize(("orientation", "turns"), [(6, -1), (8, 1)])
def test_a_mask_follows_its_photo_round(folder, orientation, turns, drawn_on):
    save(folder / "images/a.png", np.dstack([MASK] * 3), exif=exif(orientation))
    save(folder / "masks/a.png", MASK if drawn_on == "stored" else np.rot90(MASK, turns))
    photo, mask = Dataset.open(folder).split("train")[0].load()
    assert mask.shape == (8, 12)
    np.testing.assert_array_equal(mask, photo[..., 0])
    assert find_problems(Dataset.open(folder)) == Problems()


def test_every_problem_is_told_at_once_by_file(tmp_path, capsys):
    stems = ["colour", "jpeg", "beyond", "size", "missing", "short", "both", "leak", "twin"]
    stems += ["ignored", "turned", "copy", "ok", "v"]
    train = [*stems[:-1], "ghost"]
    train.remove("leak")
    folder = write_folder(tmp_path, stems, train=train, val=["v"], test=["both", "leak"])
    images, masks = folder / "images", folder / "masks"
    save(masks / "colour.png", random_photo(0))
    save(masks / "jpeg.png", MASK, format="JPEG")
    save(masks / "beyond.png", MASK.clip(0, 3) + 6)
    save(masks / "size.png", MASK.T)
    (masks / "missing.png").unlink()
    (images / "short.png").write_bytes((images / "short.png").read_bytes()[:99])
    save(images / "leak.png", Image.open(images / "ok.png"), compress_level=0)
    save(images / "twin.tif", random_photo(99))
    save(masks / "ignored.png", np.full_like(MASK, IGNORE))
    save(images / "turned.png", random_photo(98), exif=exif(3))
    shutil.copy(images / "colour.png", images / "copy.png")

    with pytest.raises(SldnetError, match="has 10 problems") as raised:
        check_dataset(Dataset.open(folder))
    for expected in [
        "colour.png: is a colour picture",
        "jpeg.png: is a JPEG",
        "beyond.png: holds label 6, 7, 8, 9, but there are only 4 labels",
        "size.png: its size is 12x8, but its photo's is 8x12",
        "missing.png: missing",
        "short.png: damaged or cut short",
        "both.png: is in both train.txt and test.txt",
        "leak.png: is a duplicate of ok.png, so one photo is in both train and test",
        "twin.tif: has the same stem as twin.png",
        "train.txt: lists 'ghost'",
    ]:
        assert expected in str(raised.value)
    warnings = capsys.readouterr().err
    for expected in ["ignored.png: is all 255", "turned.png: has an EXIF", "copy.png: is a dupl"]:
        assert expected in warnings


def test_masks_that_teach_nothing_are_refused(folder):
    for stem, value in [("a", 0), ("b", IGNORE)]:
        save(folder / f"masks/{stem}.png", np.full_like(MASK, value))
    (error,) = find_problems(Dataset.open(folder)).errors
    assert "no training mask holds anything but background" in error


def test_names_and_lists_as_people_save_them(tmp_path):
    decomposed = unicodedata.normalize("NFD", "été")
    folder = write_folder(tmp_path, ["my photo", "v1.2", decomposed, "春/一", "UP"])
    (folder / "images/UP.png").rename(folder / "images/UP.PNG")
    (folder / "masks/UP.png").rename(folder / "masks/UP.PNG")
    save(folder / "images/v1.2.png", random_photo(9, (5, 31)))
    save(folder / "masks/v1.2.png", random_mask(9, (5, 31)))
    for junk in ("images/.DS_Store", "images/._UP.png", "masks/._UP.png", "images/Thumbs.db"):
        (folder / junk).write_text("junk")
    (folder / "labels.txt").write_bytes(("\ufeff" + " \r\n\r\n".join(LABELS)).encode())
    (folder / "train.txt").write_bytes("\ufeffmy photo.jpg\r\n\r\nv1.2\r\nété\r\nv1.2".encode())
    (folder / "val.txt").write_bytes("images\\春\\一.png\nUP.PNG\n".encode())
    dataset = Dataset.open(folder)
    assert dataset.labels == LABELS
    expected = {"train": ["my photo", "v1.2", "été"], "val": ["春/一", "UP"], "test": []}
    assert stems_by_split(dataset) == expected
    assert find_problems(dataset) == Problems()


@pytest.mark.parametrize(
    ("count", "sizes"), [(1, [1, 0, 0]), (2, [2, 0, 0]), (4, [2, 1, 1]), (30, [24, 3, 3])]
)
def test_a_dataset_without_lists_gets_a_seeded_split(tmp_path, count, sizes):
    dataset = Dataset.open(write_folder(tmp_path, map(str, range(count))))
    assert [len(dataset.split(name)) for name in ("train", "val", "test")] == sizes
    assert not find_problems(dataset).errors


def test_a_seeded_split_keeps_copies_together(tmp_path):
    folder = write_folder(tmp_path, [f"{n}{copy}" for n in range(10) for copy in "ab"])
    for n in range(10):
        shutil.copy(folder / f"images/{n}a.png", folder / f"images/{n}b.png")
    problems = find_problems(Dataset.open(folder))
    assert not problems.errors and len(problems.warnings) == 10


def test_what_a_lone_test_list_leaves_is_train_and_val(tmp_path):
    splits = stems_by_split(Dataset.open(write_folder(tmp_path, "abcde", test="b")))
    assert (splits["test"], len(splits["val"])) == (["b"], 1)
    assert sorted(splits["train"] + splits["val"]) == list("acde")


@settings(max_examples=50)
@given(st.lists(st.text("abcé春", min_size=1), unique=True, max_size=40), st.integers(0, 9))
def test_a_drawn_split_is_a_partition_that_ignores_order(stems, seed):
    splits = draw_splits([[stem] for stem in stems], ["val", "test"], seed)
    assert sorted(splits["train"] + splits["val"] + splits["test"]) == sorted(stems)
    assert len(splits["train"]) >= min(2, len(stems))
    assert splits == draw_splits([[stem] for stem in reversed(stems)], ["val", "test"], seed)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["background"], "at least one more label"),
        (["background", "top", "top"], "'top' stands 2 times"),
        (map(str, range(256)), "256 labels is over the limit of 255"),
    ],
)
def test_bad_label_lists(folder, labels, cause):
    (folder / "labels.txt").write_text("\n".join(labels))
    with pytest.raises(SldnetError, match=f"labels.txt: .*{cause}"):
        Dataset.open(folder)


@pytest.mark.parametrize(
    "pair",
    [
        ("left-shoe", "right-shoe"),
        ("Left arm", "Right_arm"),
        ("leftLeg", "rightLeg"),
        ("upperleftarm", "upperrightarm"),
        ("l_ear", "r_ear"),
        ("sleeve (L)", "sleeve (R)"),
    ],
)
def test_left_and_right_swap_in_a_mirror(pair):
    labels = ["background", pair[0], "bright top", "left glove", pair[1]]
    assert mirrored_labels(labels) == [0, 4, 2, 3, 1]
