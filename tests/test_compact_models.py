"""8-bit model files, the bundled one, and training that starts from a model."""

import json
import pickle
from pathlib import Path

import caffe
import numpy as np
import pytest
from caffe.proto.caffe_pb2 import NetParameter
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from small_datasets import random_photo, refusal, save, sldnet, write_folder

from sldnet import Segmenter
from sldnet.commands import train
from sldnet.dataset import Dataset
from sldnet.errors import SldnetError
from sldnet.evaluate import evaluate
from sldnet.model import Model
from sldnet.models import BUNDLED
from sldnet.predict import Predictor
from sldnet.pretrained import store
from sldnet.quantise import Quantised
from sldnet.retrieve.pairs_lmdb import read_header

GARMENTS = list(json.loads((Path(__file__).parents[1] / "data/labels/garments.json").read_text()))


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(store, "download", lambda name: pytest.fail(f"downloads {name}"))


@pytest.fixture
def model():
    """One kernel that is large enough to be quantised, and one that is not."""
    description = {"label": ["no", "yes"], "height": 32, "width": 32, "dataset_folder": "/home/me"}
    graph = NetParameter()
    graph.layer.add(name="data", type="Input", top=["data"], model_param=description)
    shapes, bottom, weights = {"wide": (400, 3, 8, 8), "score": (2, 400, 1, 1)}, "data", {}
    for name, shape in shapes.items():
        layer = graph.layer.add(name=name, type="Convolution", bottom=[bottom], top=[name])
        layer.convolution_param.num_output = shape[0]
        layer.convolution_param.kernel_size.append(shape[2])
        rng, bottom = np.random.default_rng(0), name
        weights[name] = [rng.standard_normal(size, np.float32) for size in (shape, shape[0])]
    Model(graph, weights).save(Path("full"))
    return Model.load("full")


@settings(max_examples=30)
@given(st.integers(0, 999), st.lists(st.sampled_from([0, 1e-42, 1e-9, 1, 1e30]), min_size=1))
def test_each_value_is_within_half_a_step_of_its_own_channel(seed, sizes):
    kernel = np.random.default_rng(seed).standard_normal((len(sizes), 2, 3, 1), np.float32)
    kernel *= np.float32(sizes)[:, None, None, None]
    steps = np.abs(kernel).max(axis=(1, 2, 3), keepdims=True) / 127
    assert (np.abs(Quantised.of(kernel).expanded() - kernel) <= 0.501 * steps + 1e-37).all()


def test_a_compact_file_is_small_private_and_exact_but_for_large_kernels(model):
    for _ in range(2):
        assert sldnet("convert", "--weights", "full", "--out", "small", "--compact") == 0
    assert Path("small").stat().st_size < 0.3 * Path("full").stat().st_size
    assert b"/home/me" not in Path("small").read_bytes()
    small = Model.load("small").weights
    np.testing.assert_allclose(small["wide"][0], model.weights["wide"][0], atol=0.02)
    np.testing.assert_array_equal(small["wide"][1], model.weights["wide"][1])
    np.testing.assert_array_equal(small["score"][0], model.weights["score"][0])


def test_caffe_refuses_a_compact_file_and_reads_its_expansion(model):
    model.publish(Path("small"), compact=True)
    net = caffe.Net(model.graph, caffe.TEST)
    with pytest.raises(caffe.Error, match=r"^small: "):
        net.copy_from("small")
    with pytest.raises(caffe.Error, match="data_size"):  # This way only stock code checks it.
        net.copy_from(NetParameter.FromString(Path("small").read_bytes()))
    assert sldnet("convert", "--weights", "small", "--out", "expanded") == 0
    net.copy_from("expanded")
    np.testing.assert_array_equal(
        net.params["wide"][0].data, Model.load("small").weights["wide"][0]
    )


def test_converting_never_replaces_a_model(model, capsys):
    before = Path("full").read_bytes()
    assert "move it away" in refusal(capsys, "convert", "--weights", "full", "--out", "full")
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_a_compact_file_that_is_cut_short_is_refused(model):
    model.publish(Path("small"), compact=True)
    Path("small").write_bytes(Path("small").read_bytes()[:50_000])
    with pytest.raises(SldnetError, match="cut short"):
        Model.load("small")


def test_the_bundled_model_is_small_and_names_no_place():
    model = Model.load()
    assert BUNDLED.stat().st_size <= 30_000_000
    assert (model.labels, model.dataset_folder) == (GARMENTS, None)


def test_the_bundled_model_is_the_default(capsys):
    save(Path("photo.png"), random_photo(0))
    assert sldnet("segment", "photo.png", "--out", "masks") == 0
    copy = pickle.loads(pickle.dumps(Segmenter()))
    np.testing.assert_array_equal(Image.open("masks/photo.png"), copy("photo.png").mask)
    assert "name the folder with --dataset" in refusal(capsys, "test")
    write_folder(Path("shop"), "a", GARMENTS, test="a")
    assert sldnet("test", "--dataset", "shop") == 0


def test_the_bundled_model_finds_garments_in_real_photos(real_data):
    table = Path(__file__).parents[1] / "data/labels/garments.json"
    merged = {old: new for new, olds in json.loads(table.read_text()).items() for old in olds}
    source = Dataset.open(real_data / "fashionista")
    index = np.full(256, 255, np.uint8)
    for old, name in enumerate(source.labels):
        index[old] = GARMENTS.index(merged[name]) if name in merged else 255
    for sample in source.split("val")[:6]:
        photo, mask = sample.load()
        save(Path("real/images", f"{sample.stem}.png"), photo)
        save(Path("real/masks", f"{sample.stem}.png"), index[mask])
    Path("real/labels.txt").write_text("\n".join(GARMENTS))
    Path("real/test.txt").write_text("\n".join(path.stem for path in Path("real/masks").iterdir()))
    scores = evaluate(Predictor(Model.load()), Dataset.open("real"), "test")
    assert scores.foreground_iou > 30


def test_training_from_the_bundled_model_keeps_all_but_the_rows_of_new_labels():
    write_folder(Path("shop"), "abc", ["nothing", "kimono", "hair"], train="abc")
    options = ("--interaction", "--size", "56x42", "--iterations", 1, "--learning-rate", 1e-12)
    assert sldnet("train", "shop", "--out", "run", "--weights", "bundled", *options) == 0
    old, new = Model.load().weights, Model.load("run/model.caffemodel").weights
    for name in [name for name in old if not name.endswith("/bn")]:  # Statistics need no rate.
        for before, after in zip(old[name], new[name], strict=True):
            if name.startswith("score"):
                assert not np.allclose(after[1], before[1], atol=1e-4)
                before, after = before[[0, GARMENTS.index("hair")]], after[[0, 2]]
            assert np.abs(after - before).max() < 1e-8
    assert read_header(Path("run/pairs.lmdb")).descriptor_name.startswith("model ")


@pytest.mark.parametrize(
    ("default", "words", "weights"),
    [
        ("public", [], None),
        ("public", ["--weights", "bundled"], BUNDLED),
        ("public", ["--weights", "./public"], Path("public")),
        ("bundled", [], BUNDLED),
        ("bundled", ["--weights", "public"], None),
        ("bundled", ["--backbone", "pspnet50"], None),
    ],
)
def test_where_training_starts(monkeypatch, default, words, weights):
    monkeypatch.setattr(train, "DEFAULT_START", default)
    monkeypatch.setattr(train, "run", lambda args: recipes.append(train.recipe_from(args)))
    recipes = []
    assert sldnet("train", "shop", *words) == 0
    assert recipes[0].weights == weights
