"""Exports of labelling tools, and the human parsing datasets."""

import base64
import json
import shutil
import unicodedata

import numpy as np
import pytest
from downloads import encoded
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from pycocotools import mask as rle
from small_datasets import (
    assert_masks,
    exif,
    prepared,
    random_mask,
    random_photo,
    refusal,
    save,
    stems_by_split,
)

from sldnet.dataset import mirrored_labels
from sldnet.images import IGNORE
from sldnet.prepare.coco import _runs

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def packed(region):
    encoding = rle.encode(np.asfortranarray(region, np.uint8))
    return {"size": encoding["size"], "counts": encoding["counts"].decode()}


def write_coco(path, annotations, name="a.jpg"):
    categories = [
        {"id": 0, "name": "shirt, blouse", "supercategory": "upperbody"},
        {"id": 7, "name": "sleeve", "supercategory": "garment parts"},
        {"id": 3, "name": "belt"},
    ]
    document = {
        "images": [{"id": 5, "file_name": name, "height": 12, "width": 8}],
        "categories": categories,
        "annotations": [
            {"image_id": 5, "category_id": category, "segmentation": shape, "iscrowd": 0}
            for category, shape in annotations
        ],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


SHIRT = (0, [[1, 2, 7, 2, 7, 10, 1, 10]])


def test_coco_polygons_and_both_kinds_of_rle(tmp_path):
    expected = np.zeros((12, 8), np.uint8)
    expected[2:10, 1:7] = 1
    expected[5, :] = expected[1:3, 1] = 2
    row = np.zeros((12, 8))
    row[5] = 1
    shapes = [(3, packed(row)), SHIRT, (3, {"size": [12, 8], "counts": [13, 2, 81]})]
    shapes += [(7, [[0, 0, 4, 0, 4, 4]]), (3, [[1, 1, 5, 5]]), (3, [])]
    path = write_coco(tmp_path / "in/annotations/shop.json", shapes)
    save(tmp_path / "in/photos/a.jpg", random_photo(0))
    dataset = prepared("coco", path, tmp_path / "out")
    assert dataset.labels == ["background", "shirt, blouse", "belt"]
    assert_masks(dataset, {"a": expected})


@settings(max_examples=50)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=70)), st.booleans())
def test_string_rle_agrees_with_pycocotools(region, inverted):
    runs = _runs(packed(region ^ inverted), *region.shape)
    decoded = np.repeat(np.arange(len(runs)) % 2, runs).reshape(region.shape, order="F")
    np.testing.assert_array_equal(decoded, region ^ inverted)


def test_coco_splits_come_from_names_and_repeating_inside_the_source_works(tmp_path):
    for seed, split in enumerate(["train", "valid"]):
        write_coco(tmp_path / f"instances_{split}2020.json", [SHIRT], f"{seed}.jpg")
        save(tmp_path / "photos" / f"{seed}.jpg", random_photo(seed))
    for _ in range(2):
        dataset = prepared("coco", tmp_path, tmp_path / "data/coco")
    assert stems_by_split(dataset) == {"train": ["0"], "val": ["1"], "test": []}


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((3, {"size": [12, 8], "counts": [13, 2]}), "runs do not add up"),
        ((3, {"size": [8, 12], "counts": [96]}), "has the size [8, 12]"),
        ((3, [[0, 0, 1e30, 0, 1, 1]]), "far outside"),
        ((4, SHIRT[1]), "unknown category_id 4"),
        ((3, []), "boxes will not do"),
    ],
)
def test_bad_coco(tmp_path, capsys, shape, cause):
    path = write_coco(tmp_path / "in/shop.json", [shape])
    save(tmp_path / "in/a.jpg", random_photo(0))
    message = refusal(capsys, "prepare", "coco", path, "--out", tmp_path / "out")
    assert "shop.json" in message and cause in message


@pytest.mark.parametrize(
    ("listed", "photo"),
    [
        ({"a.json": "summer/1.jpg", "b.json": "winter/1.jpg"}, "summer/1.jpg"),
        ({"a.json": "summer/1.jpg", "b.json": "winter/1.jpg"}, "photos/1.jpg"),
        ({"train/a.json": "1.jpg", "valid/b.json": "1.jpg"}, "train/1.jpg"),
        ({"a_train.json": "1.jpg", "b_val.json": "1.jpg"}, "train2020/1.jpg"),
    ],
)
def test_a_lost_coco_photo_is_not_replaced_by_its_namesake(tmp_path, capsys, listed, photo):
    for path, name in listed.items():
        write_coco(tmp_path / "in" / path, [SHIRT], name)
    save(tmp_path / "in" / photo, random_photo(0))
    message = refusal(capsys, "prepare", "coco", tmp_path / "in", "--out", tmp_path / "out")
    assert f"{path}: lists {name}, but there is no such photo" in message


def test_a_coco_photo_is_sought_elsewhere_only_if_its_folder_is_not_there(tmp_path, capsys):
    path = write_coco(tmp_path / "in/shop.json", [SHIRT], "summer/1.jpg")
    save(tmp_path / "in/winter/1.jpg", random_photo(0))
    assert stems_by_split(prepared("coco", path, tmp_path / "out"))["train"] == ["summer/1"]
    save(tmp_path / "in/summer/2.jpg", random_photo(1))
    assert "no such photo" in refusal(capsys, "prepare", "coco", path, "--out", tmp_path / "other")


def test_another_splits_folder_serves_only_a_file_that_has_none_of_its_own(tmp_path, capsys):
    path = write_coco(tmp_path / "in/instances_val.json", [SHIRT], "1.jpg")
    coco = json.loads(path.read_text())
    coco["images"].append(coco["images"][0] | {"id": 6, "file_name": "2.jpg"})
    coco["annotations"].append(coco["annotations"][0] | {"image_id": 6})
    path.write_text(json.dumps(coco))
    for number in (1, 2):
        save(tmp_path / f"in/train2017/{number}.jpg", random_photo(number))
    assert stems_by_split(prepared("coco", path, tmp_path / "out"))["train"] == ["1", "2"]
    save(tmp_path / "in/val2017/2.jpg", random_photo(3))
    message = refusal(capsys, "prepare", "coco", path, "--out", tmp_path / "other")
    assert "lists 1.jpg, but there is no such photo" in message


def test_one_photo_with_two_sets_of_outlines_is_refused(tmp_path, capsys):
    for version in ("v1", "v2"):
        write_coco(tmp_path / f"in/{version}/shop.json", [SHIRT])
    save(tmp_path / "in/photos/a.jpg", random_photo(0))
    message = refusal(capsys, "prepare", "coco", tmp_path / "in", "--out", tmp_path / "out")
    assert "2 photos have the stem 'a'" in message


@pytest.mark.parametrize("path", ["{}/_annotations.json", "annotations/instances_{}.json"])
def test_coco_splits_may_each_number_their_photos_from_one(tmp_path, path):
    photos = {}
    for seed, split in enumerate(["train", "val"]):
        write_coco(tmp_path / "in" / path.format(split), [SHIRT], "1.jpg")
        photos[split] = save(tmp_path / f"in/{split}/1.jpg", random_photo(seed))
    dataset = prepared("coco", tmp_path / "in", tmp_path / "out")
    for split, photo in photos.items():
        [sample] = dataset.split(split)
        assert (sample.stem, sample.photo_path.read_bytes()) == (f"{split}/1", photo.read_bytes())


def test_an_earlier_import_inside_the_source_is_not_taken_for_photos(tmp_path):
    path = write_coco(tmp_path / "shop.json", [SHIRT], "a.png")
    photo = save(tmp_path / "images/a.png", random_photo(0))
    for out in ("data/first", "data/second"):
        [sample] = prepared("coco", path, tmp_path / out).split("train")
        assert sample.photo_path.read_bytes() == photo.read_bytes()


def test_decorations_are_parts_only_beside_garment_parts(tmp_path, capsys):
    path = write_coco(tmp_path / "in/shop.json", [SHIRT])
    save(tmp_path / "in/a.jpg", random_photo(0))
    assert "sleeve" not in prepared("coco", path, tmp_path / "parts").labels
    assert "left out these parts of garments: sleeve" in capsys.readouterr().err
    path.write_text(path.read_text().replace("garment parts", "decorations"))
    assert "sleeve" in prepared("coco", path, tmp_path / "own").labels


@pytest.mark.parametrize("kind", ["coco", "labelme"])
@pytest.mark.parametrize("forms", [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_may_be_composed_or_apart(tmp_path, kind, forms):
    in_json, on_disk = (unicodedata.normalize(form, "café") for form in forms)
    save(tmp_path / f"in/{on_disk}.jpg", random_photo(0))
    path = write_coco(tmp_path / f"in/{on_disk}.json", [SHIRT], f"{in_json}.jpg")
    document = json.loads(path.read_text())
    document["categories"] = [{"id": 0, "name": in_json}, {"id": 1, "name": on_disk}]
    document["shapes"] = [{"label": in_json, "points": [[1, 1], [5, 1], [5, 5]]}]
    document |= {"imagePath": f"{in_json}.jpg", "imageHeight": 12, "imageWidth": 8}
    path.write_text(json.dumps(document))
    (tmp_path / "in/labels.txt").write_text(on_disk)
    dataset = prepared(kind, tmp_path / "in", tmp_path / "out")
    assert dataset.labels[1:] == stems_by_split(dataset)["train"] == ["café"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_a_zip_that_does_not_name_its_encoding(tmp_path, encoding):
    stored = "café".encode(encoding)
    stand_in = "Q" * len(stored)
    write_coco(tmp_path / "in/shop.json", [SHIRT], "café.jpg")
    save(tmp_path / f"in/{stand_in}.jpg", random_photo(0))
    shutil.make_archive(tmp_path / "shop", "zip", tmp_path / "in")
    archive = tmp_path / "shop.zip"
    archive.write_bytes(archive.read_bytes().replace(stand_in.encode(), stored))
    assert stems_by_split(prepared("coco", archive, tmp_path / "out"))["train"] == ["café"]


def test_a_size_that_is_no_number_and_cvats_xml_are_named(tmp_path, capsys):
    path = write_coco(tmp_path / "shop.json", [SHIRT])
    save(tmp_path / "a.jpg", random_photo(0))
    path.write_text(path.read_text().replace('"width": 8', '"width": null'))
    out = ["--out", tmp_path / "out"]
    assert "its width is not a number" in refusal(capsys, "prepare", "coco", path, *out)
    xml = path.rename(tmp_path / "annotations.xml")
    assert "export Segmentation mask" in refusal(capsys, "prepare", "cvat", xml, *out)


def test_a_git_lfs_pointer_is_recognised(tmp_path, capsys):
    (tmp_path / "train.json").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal(capsys, "prepare", "coco", tmp_path, "--out", tmp_path / "o")


def test_real_fashionpedia(tmp_path, real_data):
    dataset = prepared("coco", real_data / "fashionpedia", tmp_path)
    assert len(dataset.labels) == 29 and "sleeve" not in dataset.labels
    coco = json.loads((real_data / "fashionpedia/sample.json").read_text())
    (dress,) = (a["segmentation"] for a in coco["annotations"] if a["category_id"] == 10)
    expected = rle.decode(rle.merge(rle.frPyObjects(dress, 1000, 618)))
    mask = dataset.split("train")[0].load()[1]
    np.testing.assert_array_equal(mask == dataset.labels.index("dress"), expected)


@pytest.fixture
def cvat(tmp_path):
    """An export whose background is neither first nor black, with masks of all three kinds."""
    root = tmp_path / "export"
    colours = np.array([(250, 0, 0), (9, 9, 9), (0, 0, 0)], np.uint8)
    indices = random_mask(0, label_count=3)
    with_palette = Image.fromarray(indices)
    with_palette.putpalette(colours.tobytes())
    for seed, mask in enumerate([colours[indices], with_palette, indices]):
        save(root / f"SegmentationClass/{seed}.png", mask)
        save(root / f"SegmentationObject/{seed}.png", indices * 0)
        save(tmp_path / f"photos/{seed}.jpg", random_photo(seed))
    (root / "labelmap.txt").write_text(
        "# label:color_rgb:parts:actions\nhat:250,0,0::\nbackground:9,9,9::\nblack tie:0,0,0::\n"
    )
    (root / "ImageSets/Segmentation").mkdir(parents=True)
    (root / "ImageSets/Segmentation/Train.txt").write_text("0\n1\n")
    (root / "ImageSets/Segmentation/Validation.txt").write_text("2\n")
    return root, dict.fromkeys("012", np.take([1, 0, 2], indices))


def test_cvat(tmp_path, cvat):
    archive = shutil.make_archive(tmp_path / "task", "zip", cvat[0])
    dataset = prepared("cvat", archive, tmp_path / "out", "--images", tmp_path / "photos")
    assert dataset.labels == ["background", "hat", "black tie"]
    assert stems_by_split(dataset) == {"train": ["0", "1"], "val": ["2"], "test": []}
    assert_masks(dataset, cvat[1])


def test_cvat_without_photos_or_with_a_stray_colour(tmp_path, cvat, capsys):
    words = ["prepare", "cvat", cvat[0], "--out", tmp_path / "out"]
    assert "--images" in refusal(capsys, *words)
    save(cvat[0] / "SegmentationClass/0.png", np.full((12, 8, 3), (1, 2, 3), np.uint8))
    message = refusal(capsys, *words, "--images", tmp_path / "photos")
    assert "0.png: has the colour 1,2,3" in message


def write_voc(folder, values, colours=None, **lists):
    mask = Image.fromarray(np.array([values], np.uint8))
    if colours:
        mask.putpalette(np.uint8(colours).tobytes())
    save(folder / "SegmentationClass/a.png", mask)
    save(folder / "JPEGImages/a.jpg", random_photo(0, (1, len(values))))
    for name, text in lists.items():
        (folder / f"{name}.txt").write_text(text)
    return folder


def test_a_palette_is_for_show_unless_it_contradicts_the_indices(tmp_path, capsys):
    labelmap = "background:0,0,0::\nshirt:250,0,0::\nskirt:0,0,250::"
    padded = [0, 0, 0, 9, 8, 7, 7, 8, 9] + [0] * 3 * 253
    source = write_voc(tmp_path / "in", [0, 1, 2, IGNORE], padded, labelmap=labelmap)
    assert_masks(prepared("voc", source, tmp_path / "out"), {"a": [[0, 1, 2, IGNORE]]})
    write_voc(source, [0, 1, 2], [0, 0, 0, 0, 0, 250, 251, 0, 0])
    message = refusal(capsys, "prepare", "voc", source, "--out", tmp_path / "other")
    assert "a.png: has the colour 251,0,0" in message


@pytest.mark.parametrize(
    ("other", "white"), [([0, 0], 2), ([1, 255], IGNORE)], ids=["colours", "indices"]
)
def test_white_means_the_same_in_all_grey_masks(tmp_path, other, white):
    labelmap = "background:0,0,0::\nskirt:0,0,250::\nshirt:255,255,255::"
    source = write_voc(tmp_path / "in", [0, 255], labelmap=labelmap)
    save(source / "SegmentationClass/b.png", np.uint8([other]))
    save(source / "JPEGImages/b.jpg", random_photo(1, (1, 2)))
    assert_masks(prepared("voc", source, tmp_path / "out"), {"a": [[0, white]], "b": [other]})


@pytest.mark.parametrize("start", ["_background_", "__ignore__\n_background_"])
def test_labelmes_voc_folder_keeps_its_names(tmp_path, capsys, start):
    colours = [0, 0, 0, 128, 0, 0, 0, 128, 0]
    source = write_voc(tmp_path / "in", [2, 1], colours, class_names=f"{start}\nshirt\nskirt")
    dataset = prepared("voc", source, tmp_path / "out")
    assert dataset.labels == ["_background_", "shirt", "skirt"]
    assert_masks(dataset, {"a": [[2, 1]]})
    (source / "class_names.txt").write_text("shirt\nskirt")
    assert "must begin with" in refusal(capsys, "prepare", "voc", source, "--out", tmp_path / "o")


def test_voc_has_standard_colours(tmp_path, capsys):
    colours = [[(0, 0, 0), (128, 0, 0), (192, 128, 128), (0, 64, 128), (224, 224, 192)]]
    save(tmp_path / "in/VOC2012/SegmentationClass/a.png", np.array(colours, np.uint8))
    save(tmp_path / "in/VOC2012/JPEGImages/a.jpg", random_photo(0, (1, 5)))
    dataset = prepared("voc", tmp_path / "in", tmp_path / "out")
    assert dataset.labels[15] == "person" and "labels are Pascal VOC's" in capsys.readouterr().err
    assert_masks(dataset, {"a": [[0, 1, 15, 20, IGNORE]]})


@pytest.mark.parametrize("background", ["_background_", "Background"])
def test_labelme(tmp_path, background):
    def text(pixels, kind):
        return base64.b64encode(encoded(pixels, kind)).decode()

    patch = np.array([[1, 0], [1, 1]], np.uint8)
    shapes = [
        {"label": "top", "points": [[1, 1], [9, 1], [9, 6], [1, 6]]},
        {"label": "bag", "points": [[5, 4], [3, 2]], "shape_type": "rectangle"},
        {"label": "__ignore__", "points": [[0, 0], [11, 0]], "shape_type": "rectangle"},
        {"label": background, "points": [[8, 5], [8, 6]], "shape_type": "circle"},
        {"label": "bag", "points": [[10, 6], [11, 7]], "shape_type": "mask"},
    ]
    shapes[-1]["mask"] = text(patch, "PNG")
    expected = np.zeros((8, 12), np.uint8)
    expected[1:7, 1:10], expected[2:5, 3:6], expected[0] = 2, 1, IGNORE
    expected[5, 7:10] = expected[4:7, 8] = 0
    expected[6:8, 10:12] = patch
    save(tmp_path / "in/photos/turned.jpg", random_photo(0), exif=exif(6))
    for stem, data in [("turned", None), ("embedded", text(random_photo(1, (8, 12)), "JPEG"))]:
        document = {"shapes": shapes, "imagePath": f"photos\\{stem}.jpg", "imageData": data}
        document |= {"imageHeight": 8, "imageWidth": 12}
        (tmp_path / f"in/{stem}.json").write_text(json.dumps(document))
    dataset = prepared("labelme", tmp_path / "in", tmp_path / "out")
    assert dataset.labels == [background, "bag", "top"]
    assert_masks(dataset, {"turned": expected, "embedded": expected})


@pytest.mark.parametrize(("point", "cause"), [("NaN", "not a number"), ("", "not valid JSON")])
def test_bad_labelme(tmp_path, capsys, point, cause):
    shape = f'{{"label": "top", "points": [[1, 1], [5, 1], [5, {point}]]}}'
    (tmp_path / "a.json").write_text(f'{{"shapes": [{shape}], "imageHeight": 8, "imageWidth": 8}}')
    message = refusal(capsys, "prepare", "labelme", tmp_path, "--out", tmp_path / "out")
    assert "a.json: " in message and cause in message


@pytest.mark.parametrize(
    ("kind", "photos", "masks", "swapped"),
    [
        ("atr", "humanparsing/JPEGImages", "humanparsing/SegmentationClassAug", [9, 12, 14]),
        (
            "lip",
            "TrainVal_images/{0}_images",
            "TrainVal_parsing_annotations/{0}_segmentations",
            [14, 16, 18],
        ),
        ("lip", "{0}_images", "{0}_segmentations", [14, 16, 18]),
        ("cihp", "parsing/{1}/Images", "parsing/{1}/Category_ids", [14, 16, 18]),
    ],
)
def test_human_parsing(tmp_path, kind, photos, masks, swapped):
    expected = {str(seed): random_mask(seed, label_count=18) for seed in range(2)}
    for seed, names in enumerate([("train", "Training"), ("val", "Validation")]):
        mask_folder = tmp_path / "in" / masks.format(*names)
        save(tmp_path / "in" / photos.format(*names) / f"{seed}.jpg", random_photo(seed))
        save(mask_folder / f"{seed}.png", expected[str(seed)])
        save(mask_folder.with_name("Human_ids") / f"{seed}.png", random_mask(9))
    dataset = prepared(kind, tmp_path / "in", tmp_path / "out")
    assert_masks(dataset, expected)
    assert stems_by_split(dataset)["val"] == ([] if kind == "atr" else ["1"])
    assert [i for i, twin in enumerate(mirrored_labels(dataset.labels)) if twin > i] == swapped


def test_real_cihp(tmp_path, real_data):
    dataset = prepared("cihp", real_data / "cihp", tmp_path)
    assert dataset.labels[10] == "torso-skin"
    masks = {path.stem: Image.open(path) for path in (real_data / "cihp/labels").iterdir()}
    assert_masks(dataset, masks)
