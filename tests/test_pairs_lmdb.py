"""build_pairs_lmdb.py: what it stores, when it builds again, and what it leaves alone."""

import io
import os
import shutil
from pathlib import Path

import lmdb
import numpy as np
import pytest
from caffe.proto.caffe_pb2 import PairRecord, PairsHeader
from PIL import Image
from small_datasets import exif, random_mask, random_photo, refusal, save, sldnet, write_folder
from tiny_runs import contents, tiny_project

from sldnet.dataset import Dataset
from sldnet.errors import SldnetError
from sldnet.retrieve import pairs_lmdb, records
from sldnet.retrieve.pairs_lmdb import build_pairs, read_header, read_records
from sldnet.retrieve.search import Search

project = pytest.fixture(tiny_project, name="project")

PAIRS = Path("pairs.lmdb")
COMMAND = ("pairs", "drawn", "--backbone", "pspnet18")


def build(folder="drawn", exemplars="masks"):
    return build_pairs(Dataset.open(folder), PAIRS, Search(exemplars))


def pixels(content):
    return np.array(Image.open(io.BytesIO(content)))


def test_the_command_stores_each_training_photo_once(project, capsys):
    assert sldnet(*COMMAND) == 0
    samples = Dataset.open("drawn").split("train")
    with lmdb.open("data/drawn/pairs.lmdb", readonly=True, lock=False) as db, db.begin() as txn:
        entries = dict(txn.cursor())
    header = PairsHeader.FromString(entries.pop(b"header"))
    assert (header.dataset, header.dataset_folder) == ("drawn", str(project / "drawn"))
    assert header.count == len(samples) == len(entries)
    for sample, (key, value) in zip(samples, entries.items(), strict=True):
        record = PairRecord.FromString(value)
        assert record.photo == sample.photo_path.read_bytes()
        assert Image.open(io.BytesIO(record.mask)).mode == "L"
        np.testing.assert_array_equal(pixels(record.mask), sample.load_mask())
        assert record.exemplar_key.encode() in entries.keys() - {key}
        assert 0 < record.alpha < 1
    capsys.readouterr()
    assert sldnet(*COMMAND) == 0
    assert "up to date" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("mode", "suffix", "orientation"),
    [
        ("RGB", "jpg", 6),
        ("L", "jpg", 1),
        ("CMYK", "JPG", 1),
        ("RGBA", "png", 1),
        ("RGB", "webp", 1),
    ],
)
def test_other_photos_are_stored_upright_with_the_same_pixels(tmp_path, mode, suffix, orientation):
    write_folder(tmp_path, "a")
    (tmp_path / "images/a.png").unlink()
    image = Image.fromarray(random_photo(0)).convert(mode)
    save(tmp_path / f"images/a.{suffix}", image, exif=exif(orientation))
    (sample,) = Dataset.open(tmp_path).split("train")
    for content, expected in zip(records.encode(sample), sample.load(), strict=True):
        np.testing.assert_array_equal(pixels(content), expected)


def test_a_huge_photo_is_shrunk_and_its_mask_gains_no_labels(tmp_path):
    write_folder(tmp_path, "a")
    save(tmp_path / "images/a.png", np.zeros((2400, 1600, 3), np.uint8))
    save(tmp_path / "masks/a.png", 3 * random_mask(0, label_count=2).repeat(200, 0).repeat(200, 1))
    photo, mask = map(pixels, records.encode(*Dataset.open(tmp_path).split("train")))
    assert photo.shape[:2] == mask.shape
    assert mask.size == pytest.approx(records.MAX_AREA, rel=0.01)
    assert np.unique(mask).tolist() == [0, 3]


@pytest.mark.parametrize(("stems", "expected"), [("a", [0]), ("ab", [1, 0])])
def test_one_or_two_photos(project, stems, expected):
    build(write_folder(project / "few", stems), "nearest")
    found = list(read_records(PAIRS))
    assert [int(record.exemplar_key) for record in found] == expected
    assert (found[0].alpha == 0) == (len(stems) == 1)


def test_it_is_built_again_exactly_when_the_records_would_differ(project):
    before = list(read_records(PAIRS))
    assert not build()
    Path("drawn/train.txt").write_text(Path("drawn/train.txt").read_text(), newline="\r\n")
    Path("drawn").rename("moved")
    assert not build("moved")
    assert read_header(PAIRS).dataset_folder == str(project / "moved")
    assert list(read_records(PAIRS)) == before

    save(Dataset.open("moved").split("train")[0].mask_path, random_mask(0, (48, 32)))
    assert build("moved")
    np.testing.assert_array_equal(pixels(next(read_records(PAIRS)).mask), random_mask(0, (48, 32)))
    Path("moved/labels.txt").write_text(Path("moved/labels.txt").read_text().replace("hat", "cap"))
    assert build("moved")
    assert build("moved", "none")


def test_left_and_right_labels_are_noted_for_the_mirror(project):
    build(write_folder(project / "sided", labels=["bg", "left-shoe", "hat", "right-shoe"]))
    assert read_header(PAIRS).mirrored_label == [0, 3, 2, 1]


def test_a_failure_leaves_the_old_pairs_and_no_litter(project, monkeypatch):
    def fail(sample):
        raise SldnetError("unreadable")

    before, names = contents(PAIRS), sorted(project.iterdir())
    monkeypatch.setattr(pairs_lmdb, "encode", fail)
    with pytest.raises(SldnetError, match="unreadable"):
        build(exemplars="none")
    assert (contents(PAIRS), sorted(project.iterdir())) == (before, names)


@pytest.mark.parametrize("kind", ["extra file", "other database", "not a database", "cut short"])
def test_what_is_not_our_whole_database_is_left_alone(project, kind):
    if kind == "extra file":
        (PAIRS / "notes.txt").write_text("mine")
    elif kind == "other database":
        shutil.rmtree(PAIRS)
        with lmdb.open(str(PAIRS)) as db, db.begin(write=True) as txn:
            txn.put(b"00000000", b"mine")
    elif kind == "not a database":
        (PAIRS / "data.mdb").write_bytes(b"mine" * 5000)
    else:
        os.truncate(PAIRS / "data.mdb", 3 * 4096)
    before = contents(PAIRS)
    with pytest.raises(SldnetError, match=r"pairs\.lmdb: is (damaged|cut short)"):
        build(exemplars="none")
    assert contents(PAIRS) == before


def test_mistakes_get_a_message_and_write_nothing(project, capsys):
    assert "data/cfpd: no such dataset folder" in refusal(capsys, "pairs")
    assert "absent.json" in refusal(capsys, *COMMAND, "--joints", "absent.json")
    save(Dataset.open("drawn").split("train")[0].mask_path, np.full((48, 32), 99, np.uint8))
    assert "holds label 99" in refusal(capsys, *COMMAND)
    assert not Path("data/drawn/pairs.lmdb").exists()
