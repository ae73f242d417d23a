"""The figures show what the search found and what the model did."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from small_datasets import refusal, sldnet, write_folder
from tiny_runs import tiny_project

from sldnet.dataset import Dataset
from sldnet.evaluate import evaluate
from sldnet.figures.exemplars import draw_embedding, draw_pairs
from sldnet.figures.predictions import draw_predictions
from sldnet.figures.sampling import trace
from sldnet.images import read_photo
from sldnet.model import Model
from sldnet.predict import Predictor
from sldnet.retrieve.pairs_lmdb import build_pairs
from sldnet.retrieve.search import Search
from sldnet.train.offsets import Sampling

project = pytest.fixture(tiny_project, name="project", autouse=True)

MODEL = "run/model.caffemodel"


@pytest.fixture
def trained():
    assert sldnet("train", "--solver", "solver.prototxt", "--iterations", 12) == 0


def test_pairs_show_each_photo_beside_its_own_exemplar_by_falling_alpha():
    samples, figure = Dataset.open("drawn").split("train"), Figure()
    pairs = Search("masks").pairs(samples)
    draw_pairs(figure, samples, Search("masks"), count=3)
    stems = [sample.stem for sample in samples]
    shown = [stems.index(axes.get_title()) for axes in figure.axes[::2]]
    assert pairs.alphas[shown[::2]].tolist() == [pairs.alphas.max(), pairs.alphas.min()]
    for index, axes in zip(shown, figure.axes[1::2], strict=True):
        exemplar = read_photo(samples[pairs.exemplars[index]].photo_path)
        np.testing.assert_array_equal(axes.images[0].get_array(), exemplar)
        assert axes.get_title().endswith(f"α = {pairs.alphas[index]:.2f}")


@pytest.mark.parametrize("stems", ["ab", "abcdefg"])
def test_the_embedding_joins_each_photo_to_its_exemplar(project, stems):
    samples = Dataset.open(write_folder(project / "few", stems, train=stems)).split("train")
    figure = Figure()
    draw_embedding(figure, samples, Search("masks"))
    lines, points = figure.axes[0].collections[:2]
    place = points.get_offsets().tolist()
    joined = sorted([place.index(end) for end in line.tolist()] for line in lines.get_segments())
    assert joined == [list(pair) for pair in enumerate(Search("masks").pairs(samples).exemplars)]


def test_a_trace_adds_up_the_offsets_of_each_layer():
    taps = np.argwhere(np.ones((3, 3))) - 1
    fixed = np.float32(taps[:, None, None] + np.indices((12, 10)).transpose(1, 2, 0))
    shifts = ([0.25, -1], [1.5, 0.5])
    layers = [Sampling("x", (12, 10), fixed, np.float32(shift)) for shift in shifts]
    plain, moved = (trace(layers, np.array([5, 4]), deformed=flag) for flag in (False, True))
    assert np.unique(plain, axis=0).tolist() == [[y, x] for y in range(3, 8) for x in range(2, 7)]
    np.testing.assert_allclose(moved - plain, [[1.75, -0.5]] * 81)
    assert len(trace(layers, np.array([0, 0]), deformed=False)) == 4 * 9  # The rest is padding.


def test_predictions_are_the_best_and_the_worst(trained):
    dataset, predictor, figure = Dataset.open("drawn"), Predictor(Model.load(MODEL)), Figure()
    figure.set_layout_engine("constrained")
    ranked = sorted(evaluate(predictor, dataset, "train").by_photo, key=lambda s: s.foreground_iou)
    draw_predictions(figure, {"ours": predictor}, dataset, "train", count=2)
    assert [axes.get_title() for axes in figure.axes[::3]] == [
        f"{rank}: {ranked[index].stem}"
        for rank, index in (("best", -1), ("worst", 0), ("best", -2), ("worst", 1))
    ]


@pytest.mark.parametrize(
    "words",
    [
        ("pairs", "drawn", "--exemplars", "masks", "--count", 1),
        ("sampling", "--weights", MODEL),
        ("predictions", "--weights", MODEL, "--baseline", MODEL, "--crf"),
    ],
)
def test_each_command_draws_again_over_its_own_picture_whatever_the_labels(words):
    labels = Path("drawn/labels.txt")
    labels.write_text(labels.read_text().replace("skin", r"_肌 $\bad{$"))
    build_pairs(Dataset.open("drawn"), Path("pairs.lmdb"), Search("masks"))
    assert sldnet("train", "--solver", "solver.prototxt", "--iterations", 1) == 0
    for _ in range(2):
        assert sldnet("figure", *words, "--out", "new/figure.png") == 0
    assert len(Image.open("new/figure.png").getcolors(2**24)) > 500


def test_refusals(project, capsys):
    mask = Dataset.open("drawn").split("train")[0].mask_path
    assert "did not write it" in refusal(capsys, "figure", "pairs", "drawn", "--out", mask)
    assert "end in .png" in refusal(capsys, "figure", "pairs", "drawn", "--out", "a.pdf")
    single = write_folder(project / "single", "a")
    words = ("figure", "tsne", single, "--exemplars", "masks", "--out", "a.png")
    assert "two different training photos" in refusal(capsys, *words)
