"""The paper's datasets, and what holds for every format."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from downloads import LABEL_TABLES, save_v5, save_v73, table, write_cfpd, write_fashionista
from small_datasets import (
    assert_masks,
    contents,
    prepared,
    random_mask,
    refusal,
    sldnet,
    stems_by_split,
    write_folder,
)

from sldnet.dataset import Dataset
from sldnet.dataset_check import Problems, find_problems
from sldnet.images import IGNORE
from sldnet.prepare import prepare_sample


@pytest.mark.parametrize("packing", ["folder", "file", "zip", "gztar"])
def test_cfpd(tmp_path, packing):
    source = tmp_path / "download"
    masks = write_cfpd(source / "top folder", count=20)
    if packing == "file":
        source = source / "top folder" / "fashon_parsing_data.mat"
    elif packing != "folder":
        source = shutil.make_archive(tmp_path / "cfpd", packing, source)
    dataset = prepared("cfpd", source, tmp_path / "out")
    assert dataset.labels == table("cfpd")
    assert [len(split) for split in dataset.splits.values()] == [16, 2, 2]
    assert_masks(dataset, masks)
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize("save", [save_v5, save_v73])
@pytest.mark.parametrize("name", ["fashionista", "refined-fashionista"])
@pytest.mark.parametrize(
    ("count", "test_index", "val"), [(13, [2, 5], ["000012"]), (2, [2], []), (1, [1], [])]
)
def test_fashionista(tmp_path, name, save, count, test_index, val):
    masks = write_fashionista(tmp_path / "in", name, save, count, test_index)
    dataset = prepared(name, tmp_path / "in", tmp_path / "out")
    assert dataset.labels == table(name)
    assert stems_by_split(dataset)["test"] == [f"{index:06}" for index in test_index]
    assert stems_by_split(dataset)["val"] == val
    assert_masks(dataset, masks)


def test_real_ccp(tmp_path, real_data):
    ccp, source = real_data / "ccp", tmp_path / "ccp"
    annotations = sorted((ccp / "annotations/pixel-level").iterdir())[:20]
    (source / "annotations/pixel-level").mkdir(parents=True)
    for path in [*annotations, ccp / "photos", ccp / "label_list.mat"]:
        (source / path.relative_to(ccp)).symlink_to(path)
    dataset = prepared("ccp", source, tmp_path / "out")
    assert (len(dataset.labels), dataset.labels[0], dataset.labels[-1]) == (59, "null", "wedges")
    assert {stem[-1] for stem in stems_by_split(dataset)["test"]} == {"0"}
    assert {stem[-1] for stem in stems_by_split(dataset)["val"]} == {"5"}
    assert_masks(dataset, {a.stem: scipy.io.loadmat(a)["groundtruth"] for a in annotations})


def test_the_sample_is_clean_varied_and_follows_its_seed(tmp_path):
    dataset = prepare_sample(tmp_path / "a", count=16, size=(96, 64))
    assert find_problems(dataset) == Problems()
    found = {int(v) for sample in dataset.split("train") for v in np.unique(sample.load()[1])}
    assert found == set(range(len(dataset.labels)))
    same, other = (prepare_sample(tmp_path / str(s), 16, s, (96, 64)).folder for s in (0, 1))
    assert contents(same) == contents(dataset.folder) != contents(other)


def test_repeating_succeeds_beside_a_pairs_lmdb(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cfpd(Path("download"), 4)
    Path("data/cfpd/pairs.lmdb").mkdir(parents=True)
    Path("data/cfpd/pairs.lmdb/data.mdb").write_text("pairs")
    assert sldnet("prepare", "cfpd", "download") == 0
    before = contents(Path("data/cfpd"))
    assert sldnet("prepare_dataset", "cfpd", "download") == 0
    assert contents(Path("data/cfpd")) == before
    assert Path("pairs.lmdb/data.mdb") in before and Path("labels.txt") in before


def test_another_dataset_is_never_overwritten(tmp_path, capsys):
    before = contents(write_folder(tmp_path))
    message = refusal(capsys, "prepare", "sample", "--count", 2, "--out", tmp_path)
    assert "already exists, with other contents" in message and "remove" not in message
    assert contents(tmp_path) == before


def test_every_bad_photo_is_told_and_nothing_is_left(tmp_path, capsys):
    write_cfpd(tmp_path / "in", 4)
    (tmp_path / "in/image/100.jpg").unlink()
    os.truncate(tmp_path / "in/image/114.jpg", 700)
    archive = shutil.make_archive(tmp_path / "cfpd", "zip", tmp_path / "in")
    message = refusal(capsys, "prepare", "cfpd", archive, "--out", tmp_path / "out")
    assert "cfpd.zip/image/100.jpg: missing" in message
    assert "cfpd.zip/image/114.jpg: damaged or cut short" in message
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cfpd.zip", "in"]


@pytest.mark.parametrize("packing", ["zip", "gztar", "v73", "v5"])
@pytest.mark.parametrize("damage", ["cut short", "a web page"])
def test_a_bad_download_is_named(tmp_path, capsys, packing, damage):
    write_fashionista(
        tmp_path / "in", "fashionista", save_v73 if packing == "v73" else save_v5, 3, [1]
    )
    (source,) = (tmp_path / "in").iterdir()
    if packing in ("zip", "gztar"):
        source = Path(shutil.make_archive(tmp_path / "download", packing, tmp_path / "in"))
    half = source.read_bytes()[: source.stat().st_size // 2]
    source.write_bytes(half if damage == "cut short" else b"<html>Quota exceeded</html>" * 20)
    message = refusal(capsys, "prepare", "fashionista", source, "--out", tmp_path / "out")
    assert f"{source.name}: not a whole" in message


def test_the_wrong_format_is_named(tmp_path, capsys):
    write_cfpd(tmp_path / "in", 1)
    words = [tmp_path / "in/fashon_parsing_data.mat", "--out", tmp_path / "out"]
    assert "lacks 'truths'" in refusal(capsys, "prepare", "fashionista", *words)
    assert "choose from sample, cfpd" in refusal(capsys, "prepare", "cfdp", *words)


def test_a_photo_in_no_list_is_left_out_with_a_warning(tmp_path, capsys):
    prepared("folder", write_folder(tmp_path / "in", "abc", train="ab"), tmp_path / "out")
    assert "c.png: is in no split list, so it is left out" in capsys.readouterr().err


def test_the_seed_splits_only_a_folder_that_has_no_lists(tmp_path):
    def splits(source, seed):
        out = tmp_path / f"{source.name}{seed}"
        return stems_by_split(prepared("folder", source, out, "--seed", seed))

    source = write_folder(tmp_path / "in", "abcdefghijkl")
    assert stems_by_split(Dataset.open(source)) == splits(source, 0) != splits(source, 1)
    assert splits(tmp_path / "in1", 2) == splits(source, 1)


def test_a_photo_in_two_splits_stays_in_the_one_held_out(tmp_path, capsys):
    source = write_folder(tmp_path / "in", train="abc", test="d")
    shutil.copy(source / "images/d.png", source / "images/a.png")
    dataset = prepared("folder", source, tmp_path / "out")
    assert stems_by_split(dataset) == {"train": ["b", "c"], "val": [], "test": ["d"]}
    assert "a: left out of train, since test has the same photo" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("entries", "labels", "lookup"),
    [
        (
            {"bg": ["background"], "cloth": ["top", "long skirt"]},
            ["bg", "cloth"],
            [0, 1, 1, IGNORE],
        ),
        ({"shoes": [], "upper": "top"}, ["background", "shoes", "upper"], [0, 2, IGNORE, 1]),
        ({"top": ["top"], "background": ["shoes"]}, ["background", "top"], [0, 1, IGNORE, 0]),
    ],
)
def test_a_table_merges_and_drops_labels(tmp_path, entries, labels, lookup):
    (tmp_path / "table.json").write_text(json.dumps(entries))
    source = write_folder(tmp_path / "in", "a")
    dataset = prepared("folder", source, tmp_path / "out", "--labels", tmp_path / "table.json")
    assert dataset.labels == labels
    assert_masks(dataset, {"a": np.take(lookup, random_mask(0))})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": ["top"], "b": ["top"]}', "'top' is in both 'a' and 'b'"),
        ('{"a": ["tpo"]}', "keeps none of the dataset's labels"),
        ('{"a": [1]}', "must list names"),
        ('["top"]', "looks like"),
        ('{"a": ["top"],}', "not valid JSON"),
    ],
)
def test_bad_tables(tmp_path, capsys, text, cause):
    (path := tmp_path / "table.json").write_text(text)
    source = write_folder(tmp_path / "in", "a")
    message = refusal(
        capsys, "prepare", "folder", source, "--out", tmp_path / "o", "--labels", path
    )
    assert "table.json: " in message and cause in message


def test_the_label_tables_fit_real_fashionista(real_data):
    labels = Dataset.open(real_data / "fashionista").labels
    assert labels == table("fashionista")
    garments = json.loads((LABEL_TABLES / "garments.json").read_text())
    merged = {name for names in garments.values() for name in names}
    assert set(labels) - merged == {"accessories", "earrings", "ring"}
