import zlib

import caffe
import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_training import AUGMENTED, LABELS, data_layer, net_of, random_samples, write_pairs

sizes = st.tuples(st.integers(1, 40), st.integers(1, 40))


def open_net(pairs, *arguments, **options):
    return caffe.Net(net_of(data_layer(pairs, *arguments, **options)), caffe.TRAIN)


def draw(net, passes):
    batches = [{top: blob.copy() for top, blob in net.forward().items()} for _ in range(passes)]
    return {top: np.concatenate([batch[top] for batch in batches]) for top in batches[0]}


def indices(drawn):
    return np.rint(drawn["alpha"] * 100).astype(int).tolist()


@pytest.fixture
def pairs(tmp_path):
    return write_pairs(tmp_path / "pairs", random_samples(7))


@pytest.mark.parametrize("order", ["RGB", "BGR"])
def test_gives_each_record_and_its_exemplar_normalised(pairs, order):
    model = f"height: 12 width: 8 mean: [10, 20, 30] scale: [1, 2, 4] channel_order: {order}"
    drawn = draw(open_net(pairs, "shuffle: false batch_size: 7", model), 1)
    photos, masks = map(np.stack, zip(*random_samples(7), strict=True))
    photos = photos[..., ::-1] if order == "BGR" else photos
    expected = ((photos - np.array([10, 20, 30])) * [1, 2, 4]).transpose(0, 3, 1, 2)
    assert indices(drawn) == list(range(7))
    np.testing.assert_array_equal(drawn["data"], expected)
    np.testing.assert_array_equal(drawn["label"][:, 0], masks)
    np.testing.assert_array_equal(drawn["exemplar"], np.roll(expected, -1, axis=0))
    np.testing.assert_array_equal(drawn["exemplar_label"][:, 0], np.roll(masks, -1, axis=0))


@settings(max_examples=60)
@given(size=sizes, frame=sizes)
def test_fits_the_frame_as_opencv_would(tmp_path_factory, size, frame):
    ((photo, mask),) = samples = random_samples(1, size)
    pairs = write_pairs(tmp_path_factory.mktemp("pairs"), samples)
    drawn = draw(open_net(pairs, model="height: {} width: {}".format(*frame), tops=2), 1)

    scale = min(frame[0] / size[0], frame[1] / size[1])
    height, width = (max(1, int(side * scale + 0.5)) for side in size)
    top, left = (frame[0] - height) // 2, (frame[1] - width) // 2
    inside = np.s_[top : top + height, left : left + width]
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    expected = np.zeros((*frame, 3))
    expected[inside] = cv2.resize(photo.astype("f4"), (width, height), interpolation=method)
    np.testing.assert_allclose(drawn["data"][0].transpose(1, 2, 0), expected, atol=0.02)

    rows = ((np.arange(height) + 0.5) * (size[0] / height)).astype(int)
    columns = ((np.arange(width) + 0.5) * (size[1] / width)).astype(int)
    expected = np.full(frame, 255)
    expected[inside] = mask[np.ix_(rows, columns)]
    np.testing.assert_array_equal(drawn["label"][0, 0], expected)


def test_paints_some_backgrounds_and_no_garment(pairs):
    options = "shuffle: false batch_size: 7 plain_background_chance: 0.5"
    drawn = draw(open_net(pairs, options, "height: 12 width: 8"), 10)
    photos = np.tile(np.stack([photo for photo, _ in random_samples(7)]), (10, 1, 1, 1))
    painted = 0
    for data, label, photo in zip(drawn["data"], drawn["label"], photos, strict=True):
        data, background = data.transpose(1, 2, 0), label[0] == 0
        np.testing.assert_array_equal(data[~background], photo[~background])
        painted += len(np.unique(data[background], axis=0)) == 1
    assert 20 < painted < 50


def test_reframes_to_small_figures_and_to_crops(pairs):
    drawn = draw(open_net(pairs, "batch_size: 7 reframe_chance: 1", "height: 48 width: 32"), 10)
    covered = drawn["data"].any(1).mean((1, 2))
    assert 0.24 < covered.min() < 0.35
    assert (covered > 0.95).mean() > 0.4


def test_reads_jpeg(tmp_path):
    photo = cv2.resize(random_samples(1, (3, 2))[0][0], (32, 48))
    jpeg = cv2.imencode(".jpg", photo, [cv2.IMWRITE_JPEG_PROGRESSIVE, 1])[1]
    pairs = write_pairs(tmp_path, [(jpeg.tobytes(), np.zeros((48, 32), "u1"))])
    drawn = draw(open_net(pairs, model="height: 48 width: 32 channel_order: BGR"), 1)
    expected = cv2.imdecode(jpeg, cv2.IMREAD_COLOR).transpose(2, 0, 1)
    np.testing.assert_allclose(drawn["data"][0], expected, atol=3)


def test_mirror_swaps_left_and_right_labels_in_both_streams(tmp_path):
    ((photo, mask),) = samples = random_samples(1)
    mask[0, 0] = 255
    drawn = draw(open_net(write_pairs(tmp_path, samples), "mirror: true batch_size: 40"), 1)
    plain = (drawn["data"] == photo.transpose(2, 0, 1)).all(axis=(1, 2, 3))
    swapped = np.select([mask == 1, mask == 2], [2, 1], mask.astype(int))[:, ::-1]
    assert 10 < plain.sum() < 30
    assert (drawn["data"][~plain] == photo[:, ::-1].transpose(2, 0, 1)).all()
    assert (drawn["label"][plain] == mask).all()
    assert (drawn["label"][~plain] == swapped).all()
    np.testing.assert_array_equal(drawn["exemplar"], drawn["data"])
    np.testing.assert_array_equal(drawn["exemplar_label"], drawn["label"])


def test_warp_keeps_its_limits_and_moves_mask_and_exemplar_with_the_photo(tmp_path):
    rows, columns = np.mgrid[:60, :40]
    photo = np.dstack([rows * 4, columns * 4, np.full_like(rows, 255)]).astype("u1")
    pairs = write_pairs(tmp_path, [(photo, (rows >= 30).astype("u1"))])
    limits = "batch_size: 50 min_zoom: 0.7 max_zoom: 1.4 max_shift: 0.1 max_rotation_degrees: 20"
    drawn = draw(open_net(pairs, limits, "height: 60 width: 40"), 1)
    np.testing.assert_array_equal(drawn["exemplar"], drawn["data"])

    # Each pixel's colour says where in the photo it came from.
    y, x, covered = (drawn["data"] / 4).transpose(1, 0, 2, 3)
    label = drawn["label"][:, 0]
    np.testing.assert_array_equal(label == 255, covered == 0)
    clear = (covered > 0) & (abs(y - 29.5) > 0.5)
    np.testing.assert_array_equal(label[clear], y[clear] > 29.5)
    down, across = y[:, 38, 20] - y[:, 22, 20], x[:, 38, 20] - x[:, 22, 20]
    zoom, degrees = 16 / np.hypot(down, across), np.degrees(np.arctan2(across, down))
    assert 0.68 < zoom.min() < 0.8 < 1.25 < zoom.max() < 1.43
    assert -21 < degrees.min() < -15 < 15 < degrees.max() < 21
    assert 4 < (np.hypot(y[:, 30, 20] - 30, x[:, 30, 20] - 20) * zoom).max() < 9


def test_colour_jitter_changes_colours_within_its_limit(tmp_path):
    pairs = write_pairs(tmp_path, [(np.full((12, 8, 3), 100, "u1"), np.ones((12, 8), "u1"))])
    drawn = draw(open_net(pairs, "batch_size: 50 colour_jitter: 0.2"), 1)
    assert 80 <= drawn["data"].min() < 85 < 115 < drawn["data"].max() <= 120
    assert (drawn["label"] == 1).all()


def test_each_epoch_shows_every_photo_once_in_a_new_order(pairs):
    epochs = np.reshape(indices(draw(open_net(pairs, "batch_size: 3"), 7)), (3, 7))
    assert (np.sort(epochs) == np.arange(7)).all()
    assert len(set(map(tuple, epochs))) == 3
    assert indices(draw(open_net(pairs, "seed: 1"), 7)) != epochs[0].tolist()


def test_batches_and_ranks_cut_one_stream(pairs):
    whole = draw(open_net(pairs, f"batch_size: 4 {AUGMENTED}"), 3)["data"]
    np.testing.assert_array_equal(draw(open_net(pairs, AUGMENTED), 12)["data"], whole)
    try:
        caffe.set_solver_count(2)
        for rank in range(2):
            caffe.set_solver_rank(rank)
            np.testing.assert_array_equal(
                draw(open_net(pairs, AUGMENTED), 6)["data"], whole[rank::2]
            )
    finally:
        caffe.set_solver_count(1)
        caffe.set_solver_rank(0)


def test_saved_layer_describes_the_dataset_and_reading_writes_nothing(pairs):
    net = open_net(pairs)
    net.forward()
    model = net.to_proto().layer[0].model_param
    assert (model.dataset, model.label) == ("toy", LABELS)
    assert [path.name for path in pairs.iterdir()] == ["data.mdb"]
    assert net.layers[0].seconds_waited > 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.unlink(), "no pairs LMDB here"),
        (lambda file: file.write_bytes(b""), "damaged"),
        (lambda file: file.write_bytes(b"<html>" * 4000), "damaged"),
        (lambda file: file.write_bytes(file.read_bytes()[:-4096]), "cut short"),
    ],
)
def test_refuses_a_missing_or_damaged_lmdb(pairs, damage, message):
    damage(pairs / "data.mdb")
    with pytest.raises(caffe.Error, match=f"{pairs}: .*{message}.*build_pairs_lmdb.py"):
        open_net(pairs)


@pytest.mark.parametrize(
    ("header", "labels", "message"),
    [
        ({"format_version": 2}, [], "format version 2"),
        ({"mirrored_label": [0, 1, 3]}, [], "header is not valid"),
        ({}, LABELS[:2], "other labels.*it has 3 and the net has 2"),
        ({}, ["background", "hat", "bag"], 'its label 1 is "left-shoe"'),
    ],
)
def test_refuses_a_foreign_lmdb(tmp_path, header, labels, message):
    pairs = write_pairs(tmp_path, random_samples(1), **header)
    with pytest.raises(caffe.Error, match=f"{message}.*build_pairs_lmdb.py"):
        open_net(pairs, model=f"height: 4 width: 4 label: {labels}")


@pytest.mark.parametrize(
    "change",
    [
        lambda dataset: (dataset / "masks/a.png").write_bytes(b"MASK"),
        lambda dataset: (dataset / "masks/a.png").unlink(),
        lambda dataset: (dataset / "masks/b.png").touch(),
        lambda dataset: (dataset / "train.txt").touch(),
    ],
)
def test_refuses_a_stale_lmdb_while_its_dataset_is_there(tmp_path, change):
    dataset = tmp_path / "my photos"
    (dataset / "masks").mkdir(parents=True)
    (dataset / "masks/a.png").write_bytes(b"mask")
    (dataset / "masks/.DS_Store").touch()
    sources = [
        {"path": b"masks/a.png", "size": 4, "crc32": zlib.crc32(b"mask")},
        {"path": b"masks", "size": 1},
        {"path": b"train.txt"},
    ]
    pairs = write_pairs(
        tmp_path / "pairs", random_samples(1), dataset_folder=str(dataset), source=sources
    )
    open_net(pairs)
    change(dataset)
    with pytest.raises(caffe.Error, match=f"stale.*build_pairs_lmdb.py '{dataset}'"):
        open_net(pairs)
    dataset.rename(tmp_path / "elsewhere")
    open_net(pairs)


@pytest.mark.parametrize(
    ("photo", "mask", "message"),
    [
        (b"no picture", np.zeros((2, 2), "u1"), "photo0 cannot be decoded"),
        (np.zeros((2, 3, 3), "u1"), np.zeros((3, 2), "u1"), "photo0 does not fit"),
        (np.zeros((2, 2, 3), "u1"), np.full((2, 2), 3, "u1"), "photo0 holds 3"),
    ],
)
def test_a_bad_record_raises_in_the_pass_that_needs_it(tmp_path, photo, mask, message):
    net = open_net(write_pairs(tmp_path, [(photo, mask)]))
    for _ in range(2):
        with pytest.raises(caffe.Error, match=message):
            net.forward()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"tops": 3}, "2, 4 or 5 tops"),
        ({"data": "batch_size: 0"}, "batch_size"),
        ({"data": "min_zoom: 2"}, "min_zoom <= max_zoom"),
        ({"data": "max_shift: nan"}, "max_shift"),
        ({"model": "height: 4"}, "a height and a width"),
        ({"model": "height: 4 width: 4 mean: 1"}, "three values"),
    ],
)
def test_refuses_bad_settings(pairs, setting, message):
    with pytest.raises(caffe.Error, match=f"Layer data: .*{message}"):
        open_net(pairs, **setting)
