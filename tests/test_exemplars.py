"""The search: neighbours, alpha, duplicates and the descriptors."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from benchmarks.descriptors import agreement
from caffe.proto.caffe_pb2 import NetParameter
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.distance import cdist
from small_datasets import random_photo
from tiny_runs import tiny_project

from sldnet.caffemodel import write_caffemodel
from sldnet.dataset import Dataset
from sldnet.errors import SldnetError
from sldnet.retrieve import neighbours, openpose
from sldnet.retrieve.descriptors import mask_layout
from sldnet.retrieve.joints import GRID, Joints
from sldnet.retrieve.maps import join, on_grid
from sldnet.retrieve.neighbours import DescriptorFile, thumbnail
from sldnet.retrieve.search import Search

project = pytest.fixture(tiny_project, name="project")


def stored(descriptors, photo_ids):
    """Photos with the same id are duplicates."""
    thumbnails = (thumbnail(random_photo(photo_id)) for photo_id in photo_ids)
    return DescriptorFile(io.BytesIO(), zip(np.float32(descriptors), thumbnails, strict=True))


@hypothesis_settings(max_examples=40)
@given(st.lists(st.integers(0, 9), min_size=1, max_size=20), st.integers(1, 7), st.integers(0, 99))
def test_search_in_blocks_equals_brute_force(photo_ids, block_rows, seed):
    descriptors = np.random.default_rng(seed).integers(0, 5, (len(photo_ids), 6))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbours, "MAX_BLOCK_ROWS", block_rows)
        file = stored(descriptors, photo_ids)
        pairs, random = file.nearest(), file.random(seed)
    distances = cdist(descriptors, descriptors)
    distances[np.equal.outer(photo_ids, photo_ids)] = np.inf
    for index, row in enumerate(distances):
        if np.isinf(row).all():
            assert (pairs.exemplars[index], pairs.alphas[index], random[index]) == (index, 0, index)
            continue
        assert pairs.exemplars[index] == row.argmin()
        assert np.isfinite(row[random[index]])
        norm = np.linalg.norm(descriptors[index])
        expected = max(0, 1 - row.min() / norm) if norm else 0
        assert pairs.alphas[index] == pytest.approx(expected, abs=1e-5)


def test_pairs_are_not_symmetric():
    pairs = stored([[10], [13], [14]], range(3)).nearest()
    assert pairs.exemplars.tolist() == [1, 2, 1]
    np.testing.assert_allclose(pairs.alphas, [7 / 10, 12 / 13, 13 / 14], rtol=1e-6)


def test_parts_get_equal_weight_and_an_empty_one_stays_empty():
    np.testing.assert_allclose(
        join(np.array([300.0, 400]), np.array([0.01]), np.zeros(2)), [0.6, 0.8, 1, 0, 0]
    )


@given(st.integers(1, 11), st.integers(1, 11), st.integers(1, 5), st.integers(1, 5))
def test_grid_cells_are_exact_averages(height, width, rows, columns):
    maps = np.random.default_rng(0).random((2, height, width), np.float32)
    fine = maps.repeat(rows, axis=1).repeat(columns, axis=2)
    expected = fine.reshape(2, rows, height, columns, width).mean(axis=(2, 4))
    np.testing.assert_allclose(on_grid(maps, (rows, columns)), expected, rtol=1e-5)


@pytest.mark.parametrize("exemplars", ["nearest", "random", "masks"])
def test_a_copy_that_was_resized_and_saved_again_is_never_the_exemplar(project, exemplars):
    original = Dataset.open("drawn").split("train")[0]
    Image.open(original.photo_path).resize((72, 108)).save("drawn/images/copy.jpg", quality=60)
    Image.open(original.mask_path).resize((72, 108)).save("drawn/masks/copy.png")
    Path("drawn/train.txt").write_text("copy\n" + Path("drawn/train.txt").read_text())
    pairs = Search(exemplars).pairs(Dataset.open("drawn").split("train"))
    assert min(pairs.exemplars[:2]) >= 2
    assert (pairs.exemplars != np.arange(len(pairs.exemplars))).all()


def test_the_random_control_changes_the_exemplars_and_keeps_alpha(project):
    samples = Dataset.open("drawn").split("train")
    nearest, first, second = (
        search.pairs(samples) for search in (Search(), Search("random"), Search("random", seed=1))
    )
    assert nearest.alphas.min() > 0
    np.testing.assert_array_equal(first.alphas, nearest.alphas)
    assert len({tuple(pairs.exemplars) for pairs in (nearest, first, second)}) == 3


def test_mask_layout_counts_each_label_in_its_cell_and_skips_ignore(project):
    sample = Dataset.open("drawn").split("train")[0]
    mask = np.zeros((24, 16), np.uint8)
    mask[2:4, 6:8], mask[:2, :2] = 5, 255
    layout = mask_layout(sample, None, mask).reshape(-1, 12, 8)
    assert np.argwhere(layout[1:]).tolist() == [[4, 1, 3]]
    assert np.argwhere(layout[0] == 0).tolist() == [[0, 0], [1, 3]]


def test_real_exemplars_beat_random_ones_and_keep_alpha_alive(project, real_data):
    samples = Dataset.open(real_data / "fashionista").split("train")[:80]
    masks = [sample.load_mask() for sample in samples]
    pairs = Search().pairs(samples)
    found, *chance = (
        np.mean([agreement(mask, masks[i]) for mask, i in zip(masks, exemplars, strict=True)])
        for exemplars in (pairs.exemplars, *(np.roll(np.arange(80), n) for n in range(7, 80, 8)))
    )
    assert found > max(chance)
    assert np.median(pairs.alphas) > 0.2


class TestJoints:
    @pytest.fixture
    def samples(self, project):
        return Dataset.open("drawn").split("train")[:3]

    @staticmethod
    def table(samples, *poses):
        entries = dict(zip((s.photo_path.name for s in samples), poses, strict=False))
        Path("poses.json").write_text(json.dumps({"points_xy": entries}), encoding="utf-8-sig")
        return Path("poses.json")

    def test_both_formats_put_a_peak_on_each_joint_that_was_seen(self, samples):
        ours = self.table(samples, [[6, 42], None], [[30, 2], [14, 22]], [])
        bystander = [1, 1, 0.1, 2, 2, 0.1]
        people = [[bystander, [6, 42, 0.9, 0, 0, 0]], [[30, 2, 0.5, 14, 22, 0.8]], []]
        Path("found").mkdir()
        for sample, poses in zip(samples, people, strict=True):
            content = {"people": [{"pose_keypoints_2d": pose} for pose in poses]}
            Path(f"found/{sample.stem}_keypoints.json").write_text(json.dumps(content))
        for source in (ours, Path("found")):
            joints = Joints(source, samples)
            maps = np.array([joints.heat_maps(sample.stem, (48, 32)) for sample in samples])
            assert maps.shape == (3, 2, *GRID)
            peaks = [[0, 0, 10, 1], [1, 0, 0, 7], [1, 1, 5, 3]]
            assert np.argwhere(maps > 0.99).tolist() == peaks
            assert not maps[0, 1].any() and not maps[2].any()

    @pytest.mark.parametrize("twin", [1, 2])
    def test_the_same_pose_decides_the_exemplar(self, samples, twin):
        poses = [[[4, 4]] if index in (0, twin) else [[28, 44]] for index in range(3)]
        assert Search(joints=self.table(samples, *poses)).pairs(samples).exemplars[0] == twin

    @pytest.mark.parametrize(
        ("poses", "message"),
        [
            ([[[5, 5]], [[5, 5, 5]]], "2 problems:\n.*not a list of .x, y.*\n.*is not listed"),
            ([[[5, 5]], [[5, 5], [6, 6]], []], "equally many joints"),
            ([[[0.5, 0.5]]] * 3, "give them in pixels"),
        ],
    )
    def test_mistakes_are_named(self, samples, poses, message):
        with pytest.raises(SldnetError, match=message):
            Joints(self.table(samples, *poses), samples)


class TestOpenPose:
    """On random weights in the layout of pose_deploy_linevec.prototxt, but narrower."""

    @staticmethod
    def layout():
        """Each convolution, as (name, inputs, outputs, kernel)."""
        trunk = ["1_1", "1_2", "2_1", "2_2", "3_1", "3_2", "3_3", "3_4", "4_1", "4_2"]
        for name in [*trunk, "4_3_CPM", "4_4_CPM"]:
            yield f"conv{name}", 3 if name == "1_1" else 8, 8, 3
        for branch, maps in (("L1", 38), ("L2", 19)):
            for i, kernel in enumerate([3, 3, 3, 1, 1], start=1):
                yield f"conv5_{i}_CPM_{branch}", 8, maps if i == 5 else 8, kernel
            for stage in range(2, 7):
                for i, kernel in enumerate([7, 7, 7, 7, 7, 1, 1], start=1):
                    inputs, outputs = 38 + 19 + 8 if i == 1 else 8, maps if i == 7 else 8
                    yield f"Mconv{i}_stage{stage}_{branch}", inputs, outputs, kernel

    def write(self, path, without=None):
        rng = np.random.default_rng(0)
        weights = {
            name: [
                np.float32(rng.normal(0, (2 / inputs) ** 0.5 / k, (outputs, inputs, k, k))),
                np.float32(rng.normal(0, 0.01, (1, 1, 1, outputs))),
            ]
            for name, inputs, outputs, k in self.layout()
            if name != without
        }
        write_caffemodel(path, NetParameter(layer=[{"name": name} for name in weights]), weights)
        return weights

    def test_descriptor_matches_pytorch(self, tmp_path):
        torch = pytest.importorskip("torch")
        functional = torch.nn.functional
        weights = self.write(tmp_path / "pose.caffemodel")
        photo = random_photo(0, openpose.FRAME)

        def run(x, names):
            for name in names:
                kernel, bias = map(torch.from_numpy, weights[name])
                x = functional.conv2d(x, kernel, bias.ravel(), padding="same")
                x = x if name.startswith(("conv5_5", "Mconv7")) else x.relu()
                x = functional.max_pool2d(x, 2) if name in ("conv1_2", "conv2_2", "conv3_4") else x
            return x

        bgr = torch.from_numpy(photo[..., ::-1].transpose(2, 0, 1).copy())[None] / 256 - 0.5
        x = features = run(bgr, list(weights)[:12])
        for stage in ["CPM", *(f"stage{n}" for n in range(2, 7))]:
            limbs, joints = (run(x, [n for n in weights if f"{stage}_L{i}" in n]) for i in (1, 2))
            x = torch.cat([limbs, joints, features], dim=1)
        expected = join(
            on_grid(joints[0, :18].numpy(), openpose.POSE_GRID),
            on_grid(features[0].numpy(), openpose.APPEARANCE_GRID),
        )
        found = openpose.OpenPose(tmp_path / "pose.caffemodel")(None, photo, None)
        assert np.linalg.norm(found - expected) < 0.05  # Of 1.41. It may have run in bf16.

    def test_it_serves_the_search(self, project):
        self.write(Path("pose.caffemodel"))
        pairs = Search(openpose=Path("pose.caffemodel")).pairs(Dataset.open("drawn").split("train"))
        assert (pairs.exemplars != np.arange(len(pairs.exemplars))).all()
        assert pairs.alphas.min() > 0

    def test_another_model_is_refused(self, tmp_path):
        self.write(tmp_path / "mpi.caffemodel", without="Mconv3_stage5_L1")
        with pytest.raises(SldnetError, match=r"mpi\.caffemodel: has no layer Mconv3_stage5_L1"):
            openpose.OpenPose(tmp_path / "mpi.caffemodel")
