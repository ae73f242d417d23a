"""train_net.py: what a run leaves, how it resumes, and what it refuses."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import caffe
import numpy as np
import pytest
from caffe.proto.caffe_pb2 import NetParameter
from google.protobuf import text_format
from small_datasets import random_mask, refusal, save, sldnet, write_folder
from tiny_runs import SMALL, contents, results, tiny_project, weights_digest, write_solver

from sldnet import commands
from sldnet.caffemodel import Caffemodel
from sldnet.dataset import Dataset
from sldnet.evaluate import evaluate
from sldnet.files import locked
from sldnet.model import Model
from sldnet.nets import BACKBONES
from sldnet.predict import Predictor
from sldnet.train import from_dataset, loop
from sldnet.train.history import History, read_rows
from sldnet.train.identity import file_digest
from sldnet.train.offsets import Sampling, SamplingProbe
from sldnet.train.prior import label_shares, start_from_prior
from sldnet.train.recipe import Recipe

project = pytest.fixture(tiny_project, name="project", autouse=True)

BY_SOLVER = ("train", "--solver", "solver.prototxt")


def stop_at(iteration, monkeypatch, *words):
    """Runs a command, which gets SIGTERM during that iteration."""
    add_step = History.add_step

    def add_step_and_signal(history, current, *rest):
        add_step(history, current, *rest)
        if current == iteration:
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setattr(History, "add_step", add_step_and_signal)
        sldnet(*words)


def test_the_recipe_resumes_exactly_after_both_folders_moved(monkeypatch, capsys):
    options = ("--backbone", "pspnet18", "--size", "48x32")
    options += ("--iterations", 4, "--validate-every", 2)
    assert sldnet("train", "drawn", "--out", "alone", *options) == 0
    stop_at(3, monkeypatch, "train", "drawn", "--out", "stopped", *options)
    Path("stopped").rename("moved, ünd so")
    Path("elsewhere").mkdir()
    dataset = Path("drawn").rename("elsewhere/drawn")
    command = ("train", dataset, "--out", "moved, ünd so", *options)
    assert sldnet(*command) == 0
    assert "Resuming at iteration 3" in capsys.readouterr().out
    assert results("moved, ünd so") == results("alone")

    model = Model.load("alone/model.caffemodel")
    assert (model.dataset, model.size, model.backbone) == ("drawn", (48, 32), "pspnet18")
    assert not any(name.startswith("exemplar") for name in model.weights)
    assert sldnet(*command) == 0
    assert "Training" not in capsys.readouterr().out

    message = refusal(capsys, *command, "--seed", 7, "--no-deformable")
    assert "seed was 0, and is now 7" in message
    assert "deformable was True, and is now False" in message
    changed = Dataset.open(dataset).split("train")[0].mask_path
    save(changed, random_mask(0, (48, 32)))
    assert f"masks/{changed.name} (train) has changed" in refusal(capsys, *command)


def test_a_run_keeps_what_it_began_with_when_the_defaults_change(monkeypatch):
    options = ("--size", "56x42", "--interaction")
    former = ("--no-balanced", "--iterations", 3, "--validate-every", 2)
    assert sldnet("train", "drawn", "--out", "alone", *options, *former) == 0
    stop_at(1, monkeypatch, "train", "drawn", "--out", "stopped", *options, *former)
    assert "balanced" not in Path("stopped/run.json").read_text()  # As 0.1.0 wrote it.

    successor = Path("successor.caffemodel")
    Model.load("alone/model.caffemodel").save(successor)
    monkeypatch.setattr(from_dataset, "EARLIER_BUNDLED", (file_digest(from_dataset.BUNDLED),))
    for module in (from_dataset, commands):
        monkeypatch.setattr(module, "BUNDLED", successor)
    assert sldnet("train", "drawn", "--out", "stopped", *options) == 0
    assert results("stopped") == results("alone")


def test_the_balanced_loss_weighs_rare_labels_more():
    assert sldnet("train", "drawn", "--out", "run", *SMALL, "--iterations", 1, "--balanced") == 0
    net = text_format.Parse(Path("run/train.prototxt").read_text(), NetParameter())
    losses = [layer for layer in net.layer if layer.type.endswith("Loss")]
    assert [(loss.type, loss.bottom[0], list(loss.loss_weight)) for loss in losses] == [
        ("BalancedLoss", "score", []),
        ("BalancedLoss", "score_small", [0.125]),
    ]
    masks = np.ravel([sample.load_mask() for sample in Dataset.open("drawn").split("train")])
    expected = (np.bincount(masks, minlength=13) / masks.size + 1e-4) ** -0.3
    np.testing.assert_allclose(losses[0].balanced_loss_param.label_weight, expected, atol=0.01)


def test_one_photo_is_enough_and_the_last_model_is_kept(project):
    write_folder(project / "single", "a")
    options = ("--iterations", 2, "--validate-every", 1, "--no-deformable", *SMALL)
    assert sldnet("train", "single", "--out", "run", *options) == 0
    kept = Model.load("run/model.caffemodel").weights
    last = Model.load("run/snapshots/snapshot_iter_2.caffemodel").weights
    np.testing.assert_array_equal(kept["score"][0], last["score"][0])


def test_a_run_needs_to_write_only_in_its_own_folder():
    Path("data/pretrained").unlink()
    Path("data").rmdir()
    Path("data").write_text("mine")  # Stops root too, as a read-only folder would not.
    assert sldnet("train", "drawn", "--out", "run", "--iterations", 1, *SMALL) == 0
    assert Model.load("run/model.caffemodel").backbone == "pspnet18"


def test_a_solver_run_learns_and_computes_what_caffe_train_does():
    assert sldnet(*BY_SOLVER) == 0
    history = read_rows(Path("run/history.csv"))
    assert [row["iteration"] for row in history] == list(range(6, 61, 6))
    assert history[-1]["loss"] < history[0]["loss"] / 2
    assert len(list(Path("run/snapshots").glob("snapshot*"))) == 4

    write_solver(snapshot_prefix='"plain/snapshot"')
    binary = Path(sys.executable).with_name("caffe")
    subprocess.run([binary, "train", "-solver", "solver.prototxt"], check=True, capture_output=True)
    plain = Caffemodel(Path("plain/snapshot_iter_60.caffemodel"))
    assert weights_digest(plain) == results("run")["last snapshot"]


def test_the_history_holds_the_kept_model_s_real_scores():
    assert sldnet(*BY_SOLVER) == 0
    best = max(read_rows(Path("run/history.csv")), key=lambda row: row["foreground_iou"])
    scores = evaluate(Predictor(Model.load("run/model.caffemodel")), Dataset.open("drawn"), "val")
    assert scores.foreground_iou == pytest.approx(best["foreground_iou"], abs=1e-4)
    assert best["mean_offset"] > 0
    assert 0 <= best["percent_outside"] < 100


@pytest.mark.parametrize("iteration", [1, 12, 13, 17])
def test_an_early_best_model_outlives_a_stop(monkeypatch, iteration):
    def validate(model, samples, check_stop):
        check_stop()
        return {"foreground_iou": next(scores)}

    monkeypatch.setattr(loop, "validate", validate)
    scores = iter([10, 30, 20])
    stop_at(iteration, monkeypatch, *BY_SOLVER, "--iterations", 18)
    assert sldnet(*BY_SOLVER, "--iterations", 18) == 0
    scores = iter([10, 30])
    assert sldnet(*BY_SOLVER, "--iterations", 12, "--out", "short") == 0
    assert results("run")["model"] == results("short")["model"]
    assert [row["iteration"] for row in results("run")["losses.csv"]] == list(range(1, 19))


def test_a_damaged_snapshot_gives_way_to_the_one_before(monkeypatch, capsys):
    assert sldnet(*BY_SOLVER, "--out", "alone") == 0
    stop_at(19, monkeypatch, *BY_SOLVER)
    Path("run/snapshots/snapshot_iter_19.solverstate").write_bytes(b"")
    assert sldnet(*BY_SOLVER) == 0
    assert "going back to the snapshot before it" in capsys.readouterr().err
    assert results("run") == results("alone")


def test_another_solver_or_net_is_refused_by_name(monkeypatch, capsys):
    stop_at(2, monkeypatch, *BY_SOLVER)
    before = contents("run")
    write_solver(base_lr=0.5)
    net = Path("net.prototxt")
    net.write_text(net.read_text().replace("loss_weight: 0.125", "loss_weight: 1"))
    message = refusal(capsys, *BY_SOLVER)
    assert "base_lr was 0.02, and is now 0.5" in message
    assert "layer loss_small has changed" in message
    assert contents("run") == before


def test_a_run_that_diverges_keeps_its_last_good_snapshot(capsys):
    write_solver(type='"SGD"', lr_policy='"step"', stepsize=10, gamma=1e30)
    message = refusal(capsys, *BY_SOLVER)
    assert "diverged" in message
    snapshot = Path(message.partition("last good snapshot is kept: ")[2].strip())
    for path in (snapshot.with_suffix(".caffemodel"), "run/model.caffemodel"):
        assert np.isfinite(Predictor(Model.load(path)).scores(np.zeros((9, 9, 3), np.uint8))).all()


@pytest.mark.parametrize(
    "name", ["model.caffemodel", "history.csv", "run.json", "snapshots/a", "solver.prototxt"]
)
def test_a_user_s_file_is_never_replaced(capsys, name):
    path = Path("run", name)
    path.parent.mkdir(parents=True)
    path.write_text("{}")
    assert name.partition("/")[0] in refusal(capsys, "train", "drawn", "--out", "run", *SMALL)
    assert path.read_text() == "{}"


def test_a_user_s_other_files_stay(monkeypatch):
    stop_at(5, monkeypatch, *BY_SOLVER)
    shutil.copy("run/snapshots/snapshot_iter_4.caffemodel", "run/snapshots/keep.caffemodel")
    Path("run/notes.txt").write_text("mine")
    assert sldnet(*BY_SOLVER) == 0
    assert Path("run/snapshots/keep.caffemodel").exists()
    assert Path("run/notes.txt").read_text() == "mine"


def test_two_runs_cannot_share_a_folder(capsys):
    with locked(Path("run")):
        assert "another run is using this folder" in refusal(capsys, *BY_SOLVER)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("absent", "--out", "run"), "absent: no such dataset folder"),
        (("drawn",), "with --out RUN"),
        (("drawn", "--out", "run", "--backbone", "resnet"), "choose from pspnet50"),
        (
            ("drawn", "--out", "run", "--weights", "net.prototxt"),
            "net.prototxt: cut short, damaged",
        ),
        (
            ("drawn", "--out", "run", "--no-interaction", "--exemplars", "masks"),
            "they need --interaction",
        ),
        (("drawn", "--out", "net.prototxt"), "is a file, where a folder is needed"),
        (("--solver", "net.prototxt"), "net.prototxt: not a valid SolverParameter"),
        (("--solver", "solver.prototxt", "--no-deformable"), "and nothing else"),
        (("--solver", "solver.prototxt", "--batch-size", 2), "and nothing else"),
        (("--solver", "solver.prototxt", "--backbone", "dinov2"), "and nothing else"),
    ],
)
def test_mistakes_get_one_message(capsys, words, message):
    assert message in refusal(capsys, "train", *words)


def test_a_run_that_never_started_does_not_hold_its_folder(capsys):
    refusal(capsys, "train", "drawn", "--out", "run", "--weights", "net.prototxt")
    assert sldnet(*BY_SOLVER, "--iterations", 1) == 0


@pytest.mark.parametrize("backbone", BACKBONES)
def test_the_recipe_covers_every_backbone_and_grows_with_the_dataset(backbone):
    few, many, most = (Recipe(backbone).solver(count) for count in (2, 1000, 10_000))
    assert few.max_iter < many.max_iter == most.max_iter / 10
    assert Recipe(backbone).graph(["a", "b"], Path("x")).layer[0].model_param.backbone == backbone


def test_the_classifier_starts_at_each_label_s_share():
    net = caffe.Net("net.prototxt", caffe.TRAIN)
    samples = Dataset.open("drawn").split("train")
    start_from_prior(net, label_shares(samples))
    counts = np.bincount(np.ravel([sample.load_mask() for sample in samples]), minlength=13)
    odds = np.exp(net.params["score"][1].data)
    np.testing.assert_allclose(odds / odds.sum(), counts / counts.sum(), atol=2e-3)


def test_the_probe_reports_where_the_layer_really_samples():
    assert sldnet(*BY_SOLVER, "--iterations", 1) == 0
    model = Model.load("run/model.caffemodel")
    shift = np.zeros(18, np.float32)
    shift[2:4] = (2, -3)  # The second tap, which is the one above the middle.
    weights = {**model.weights, "offset": [np.zeros((18, 16, 3, 3), np.float32), shift]}
    (sampling,) = SamplingProbe(Model(model.graph, weights))(np.zeros((48, 32, 3), np.uint8))
    assert sampling.fixed[1, 10, 20].tolist() == [9, 20]
    assert sampling.deformed[1, 10, 20].tolist() == [11, 17]
    assert sampling.lost().sum() == 47 * 3 + 29  # Three columns on the left, and the last row.


def test_samples_in_the_padding_do_not_count_as_lost():
    fixed = np.float32([[-1, 0], [0, 0], [1, 1]]).reshape(3, 1, 1, 2)
    offsets = np.float32([[0, 0], [-0.5, 0], [np.nan, 0]]).reshape(3, 1, 1, 2)
    assert Sampling("x", (2, 2), fixed, offsets).lost().tolist() == [False, True]
