from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import caffe
import cv2
import numpy as np
import pytest
from caffe.proto.caffe_pb2 import ModelParameter, NetParameter
from hypothesis import given, settings
from hypothesis import strategies as st
from random_nets import FRAME, LABELS, input_graph, random_net, random_photo, weights_of

from sldnet import predict
from sldnet.caffemodel import Caffemodel, write_caffemodel
from sldnet.errors import SldnetError
from sldnet.model import Model
from sldnet.nets import Architecture, deploy_net
from sldnet.predict import Predictor, input_size, normalise


@pytest.fixture(scope="module")
def net():
    return random_net(input_graph(Architecture("pspnet18")))


@pytest.fixture(scope="module")
def snapshot(net, tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "snapshot_iter_5.caffemodel"
    net.save(str(path))
    return path


@pytest.fixture(scope="module")
def model(snapshot):
    return Model.load(snapshot)


@pytest.fixture(scope="module")
def predictor(model):
    return Predictor(model, "FP32")


def assert_same_weights(actual, expected):
    for name, blobs in actual.items():
        for blob, values in zip(blobs, expected[name], strict=True):
            assert np.array_equal(blob, values), name


def test_a_snapshot_describes_itself(net, model):
    assert (model.labels, model.size, model.backbone) == (LABELS, FRAME, "pspnet18")
    generated = deploy_net(Architecture("pspnet18"), LABELS, frame=FRAME)
    wiring = [
        [(x.name, x.type, x.bottom, x.top) for x in g.layer] for g in (model.graph, generated)
    ]
    assert wiring[0] == wiring[1]
    assert_same_weights(model.weights, weights_of(net))


def test_a_saved_model_has_one_stream_and_is_standard(snapshot, model, tmp_path):
    path = tmp_path / "model.caffemodel"
    model.save(path)
    assert path.stat().st_size < 0.6 * snapshot.stat().st_size
    stock = caffe.Net(deploy_net(Architecture("pspnet18"), LABELS), caffe.TEST, weights=str(path))
    assert_same_weights(weights_of(stock), model.weights)
    again = Model.load(path)
    path.unlink()  # As when a run prunes its snapshots.
    assert again.graph == model.graph
    assert_same_weights(again.weights, model.weights)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\n<!DOCTYPE html><html>Quota exceeded</html>", "is a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b'layer { name: "data" }', "not a .caffemodel"),
        (bytes(100), "not a .caffemodel"),
        (NetParameter(layer=[{"name": "conv1"}]).SerializeToString(), "not a model that sldnet"),
    ],
)
def test_files_that_are_no_model(tmp_path, content, cause):
    path = tmp_path / "weights.caffemodel"
    path.write_bytes(content)
    with pytest.raises(SldnetError, match=f"weights.caffemodel: .*{cause}"):
        Model.load(path)


def test_paths_that_are_no_file(tmp_path):
    for path, cause in [(tmp_path, "is a folder"), (tmp_path / "absent", "no such file")]:
        with pytest.raises(SldnetError, match=cause):
            Model.load(path)


def test_a_file_that_is_cut_short(snapshot, tmp_path):
    content, path = snapshot.read_bytes()[:3_000_000], tmp_path / "cut.caffemodel"
    whole_layers = NetParameter(layer=NetParameter.FromString(snapshot.read_bytes()).layer[:9])
    cuts = [content[:size] for size in (1, 50, 999, 70_001, 3_000_000)]
    for cut in [*cuts, whole_layers.SerializeToString()]:
        path.write_bytes(cut)
        with pytest.raises(SldnetError, match="cut short"):
            Model.load(path)


def test_weights_that_are_not_finite_or_do_not_fit(model, tmp_path):
    path = tmp_path / "bad.caffemodel"
    kernel, bias = model.weights["score"]
    replace(model, weights={**model.weights, "score": [kernel, bias * np.nan]}).save(path)
    with pytest.raises(SldnetError, match="score hold NaN"):
        Model.load(path)
    with pytest.raises(SldnetError, match="score are missing, or do not fit"):
        Predictor(replace(model, weights={**model.weights, "score": [kernel[1:], bias[1:]]}))


def test_other_labels_are_refused(model):
    model.check_labels(tuple(LABELS), "mine")
    with pytest.raises(SldnetError, match="other labels than mine: it has 5, not 4"):
        model.check_labels(LABELS[:4], "mine")
    with pytest.raises(SldnetError, match="label 4 is 'shoe', not 'boot'"):
        model.check_labels([*LABELS[:4], "boot"], "mine")


@settings(max_examples=40)
@given(st.lists(st.integers(1, 40), max_size=3), st.data())
def test_the_reader_agrees_with_protobuf_and_survives_damage(tmp_path_factory, shape, data):
    path = tmp_path_factory.mktemp("files") / "any.caffemodel"
    values = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    write_caffemodel(path, NetParameter(layer=[{"name": "é"}]), {"é": [values]})
    (blob,) = NetParameter.FromString(path.read_bytes()).layer[0].blobs
    assert (blob.shape.dim, blob.data) == (shape, values.ravel().tolist())
    assert np.array_equal(Caffemodel(path).weights["é"][0], values)

    damaged = bytearray(path.read_bytes())
    damaged[data.draw(st.integers(0, 15))] = data.draw(st.integers(0, 255))
    path.write_bytes(damaged)
    with pytest.raises(SldnetError):
        Model.load(path)


@given(st.integers(1, 20_000), st.integers(1, 20_000))
def test_a_photo_keeps_its_shape_and_costs_about_one_frame(height, width):
    rows, columns = input_size((height, width), ModelParameter(height=600, width=400))
    assert rows % 8 == columns % 8 == 0
    assert 0.6 < rows * columns / (600 * 400) < 1.4
    if min(rows, columns) > 8:  # One zoom takes both sides to within 4 pixels.
        assert (rows - 4) / height <= (columns + 4) / width
        assert (columns - 4) / width <= (rows + 4) / height


def test_normalisation_follows_the_model():
    description = ModelParameter(mean=[1, 2, 3], scale=[1, 0.5, 2], channel_order="BGR")
    photo = np.array([[[10, 20, 30]]], np.uint8)
    assert normalise(photo, description).ravel().tolist() == [29, 9, 14]


@pytest.mark.parametrize("size", [FRAME, (90, 201), (1, 1), (2, 3000), (3000, 1)])
def test_the_mask_is_the_best_label_at_the_photos_size(predictor, size):
    photo = random_photo(*size)
    maps = [cv2.resize(score, size[::-1]) for score in predictor.scores(photo)]
    mask = predictor.mask(photo)
    assert (mask.shape, mask.dtype) == (size, np.uint8)
    assert np.mean(mask == np.argmax(maps, axis=0)) > 0.999


def test_full_size_scores_are_never_made(predictor):
    predictor.mask(random_photo(90, 60))
    with pytest.raises(caffe.Error):
        predictor._decoder.blobs["upscore"].data  # noqa: B018


def test_a_huge_mask_is_made_smaller_and_enlarged(predictor, monkeypatch):
    scores = np.random.default_rng(0).standard_normal((5, 6, 4), np.float32)
    exact = predictor.decode(scores, (900, 600))
    monkeypatch.setattr(predict, "MAX_DECODED_PIXELS", 450 * 300)
    assert 0.98 < np.mean(predictor.decode(scores, (900, 600)) == exact) < 1


def test_threads_can_share_a_predictor(predictor):
    photos = [random_photo(40 + 9 * seed, 50, seed) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        masks = list(pool.map(predictor.mask, photos))
    assert all(map(np.array_equal, masks, map(predictor.mask, photos)))
