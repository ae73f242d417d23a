import json
import shutil

import numpy as np
import pytest
from colour_model import COLOURS, LABELS, outfit, write_model
from PIL import Image
from small_datasets import refusal, save, sldnet

from sldnet.dataset import Dataset
from sldnet.images import IGNORE
from sldnet.train.identity import sample_digests
from sldnet.train.run_folder import RunFolder


def write_dataset(folder, labels=LABELS, lookup=(0, 1, 2, 3)):
    """Photos of two sizes. `lookup` gives the dataset's index for each label of the model."""
    for stem, zoom, shift in [("a", 1, 0), ("b", 2, 2), ("c", 1, 4)]:
        photo, mask = outfit(zoom, shift)
        save(folder / f"images/{stem}.png", photo)
        save(folder / f"masks/{stem}.png", np.array(lookup, np.uint8)[mask])
    (folder / "labels.txt").write_text("\n".join(labels))
    (folder / "train.txt").write_text("c")
    (folder / "test.txt").write_text("a\nb")
    return folder


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "m.caffemodel", dataset_folder=write_dataset(tmp_path / "shop"))


def scored(model, *options):
    path = model.with_name("scores.json")
    assert sldnet("test", "--weights", model, "--json", path, *options) == 0
    return json.loads(path.read_text())


def headline(scores):
    return [scores[key] for key in ("accuracy", "mean_iou", "foreground_iou")]


def test_it_scores_the_test_split_of_the_models_own_dataset(model, tmp_path, capsys):
    scores = scored(model, "--save-masks", tmp_path / "masks")
    hits = [
        np.equal(*(np.array(Image.open(tmp_path / f / name)) for f in ("masks", "shop/masks")))
        for name in ("a.png", "b.png")
    ]
    assert scores["accuracy"] == pytest.approx(100 * np.concatenate(hits, None).mean())
    assert min(headline(scores)) > 90
    printed = capsys.readouterr().out
    assert f"{scores['mean_iou']:.2f}" in printed and "shirt, blouse" in printed
    assert scored(model, "--save-masks", tmp_path / "masks") == scores


def test_a_training_photo_that_a_new_split_holds_out_is_not_scored(model, tmp_path, capsys):
    shop, run = Dataset.open(tmp_path / "shop"), RunFolder(tmp_path / "run")
    run.commit_to({}, sample_digests(shop, {"train": shop.split("train")}))
    model.rename(run.model)

    def stems(train, test, *options):
        (shop.folder / "train.txt").write_text("\n".join(train))
        (shop.folder / "test.txt").write_text("\n".join(test))
        return [photo["stem"] for photo in scored(run.model, *options)["by_photo"]]

    assert stems("c", "ab", "--split", "train") == ["c"]
    assert stems("a", "bc") == ["b"]
    assert "left out 1 test photo that" in capsys.readouterr().err
    (shop.folder / "test.txt").write_text("c")
    assert "trained on all its test photos" in refusal(capsys, "test", "--weights", run.model)
    save(shop.folder / "images/c.png", outfit(1, 6)[0])
    assert stems("a", "bc") == ["b", "c"]
    (run.path / "run.json").write_text("[]")
    assert stems("a", "bc") == ["b", "c"]


def test_the_crf_helps(model):
    assert scored(model, "--crf")["foreground_iou"] > scored(model)["foreground_iou"]


def test_labels_are_matched_by_name(model, tmp_path):
    labels = ["null", "shirt, blouse", "dress", "hat/headband"]
    other = write_dataset(tmp_path / "other", labels, (0, 2, 3, 1))
    scores = scored(model, "--dataset", other, "--save-masks", tmp_path / "masks")
    assert headline(scores) == pytest.approx(headline(scored(model)))
    assert Image.open(tmp_path / "masks/a.png").getpixel((32, 64)) == labels.index("dress")


def test_a_label_that_only_the_model_has_is_wrong_unless_ignored(model, tmp_path):
    labels = ["background", "dress", "shirt, blouse"]
    wrong = scored(model, "--dataset", write_dataset(tmp_path / "a", labels, (0, 1, 0, 2)))
    ignored = scored(model, "--dataset", write_dataset(tmp_path / "b", labels, (0, 1, IGNORE, 2)))
    assert ignored["accuracy"] - wrong["accuracy"] == pytest.approx(100 * 192 / 6144, abs=0.4)


def test_a_label_that_the_model_lacks_is_refused_or_missed(model, tmp_path, capsys):
    other = write_dataset(tmp_path / "other", ["background", "gown", *LABELS[2:]])
    message = refusal(capsys, "test", "--weights", model, "--dataset", other)
    assert "m.caffemodel: made for other labels" in message and "lacks 'gown'" in message
    assert scored(model, "--dataset", other, "--other-labels")["by_label"][1]["iou"] == 0


def test_nothing_of_the_users_is_overwritten(model, tmp_path, capsys):
    truth = (tmp_path / "shop/masks/a.png").read_bytes()
    shutil.copytree(tmp_path / "shop/masks", tmp_path / "mine")
    for option, path, cause in [
        ("--save-masks", "shop/masks", "is part of the dataset"),
        ("--save-masks", "shop/images/guesses", "is part of the dataset"),
        ("--save-masks", "mine", "this command did not write it"),
        ("--json", "shop/labels.txt", "this command did not write it"),
    ]:
        assert cause in refusal(capsys, "test", "--weights", model, option, tmp_path / path)
    assert (tmp_path / "shop/masks/a.png").read_bytes() == truth


def test_a_moved_dataset_is_found_under_data_or_asked_for(model, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = scored(model)
    shutil.move("shop", "elsewhere")
    assert "name the folder with --dataset" in refusal(capsys, "test", "--weights", model)
    shutil.copytree("elsewhere", "data/shop")
    assert scored(model) == expected


def test_an_empty_split_and_bad_masks_are_told(model, tmp_path, capsys):
    message = refusal(capsys, "test", "--weights", model, "--split", "val")
    assert "has no val photos; try --split train or --split test" in message
    save(tmp_path / "shop/masks/a.png", COLOURS[outfit()[1]])
    (tmp_path / "shop/masks/b.png").unlink()
    assert "has 2 problems" in refusal(capsys, "test", "--weights", model)
