"""Whole nets, solvers and commands on a GPU, against the CPU."""

import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import caffe
import numpy as np
import pytest
from caffe.proto.caffe_pb2 import BalancedLossParameter
from PIL import Image
from random_nets import distance, input_graph, random_inputs, random_model, random_net, random_photo
from tiny_runs import NET, results, write_solver
from toy_training import (
    random_samples,
    refusal,
    run_caffe,
    solver_of,
    start_caffe,
    training_net,
    write_pairs,
)

from sldnet import Segmenter
from sldnet.caffemodel import Caffemodel
from sldnet.cli import main
from sldnet.device import on_device
from sldnet.nets import Architecture
from sldnet.nets.prototxts import COMMITTED_BACKBONES
from sldnet.prepare import prepare_sample
from sldnet.retrieve.pairs_lmdb import build_pairs
from sldnet.retrieve.search import Search

GPU = caffe.current_gpu()
pytestmark = pytest.mark.skipif(GPU is None, reason="needs pytest --gpu N")


@pytest.fixture
def pairs(tmp_path):
    return write_pairs(tmp_path / "pairs", random_samples(10))


@pytest.fixture
def two_gpus():
    if run_caffe("device_query", "-gpu", "1").returncode:
        pytest.skip("there is one GPU")


def weights(net):
    return np.concatenate([blob.data.ravel() for blobs in net.params.values() for blob in blobs])


def saved(path):
    return np.concatenate(
        [a.ravel() for arrays in Caffemodel(path).weights.values() for a in arrays]
    )


def solver_file(folder, net, **settings):
    folder.mkdir(exist_ok=True)
    (folder / "solver").write_text(str(solver_of(net, folder, **settings)))
    return folder / "solver"


@pytest.mark.parametrize("backbone", COMMITTED_BACKBONES)
def test_a_step_matches_the_cpu_and_stays_on_the_device(backbone):
    balance = BalancedLossParameter(dice_weight=1) if backbone == "dinov2" else None
    graph = input_graph(Architecture(backbone), (67, 45), balance=balance)
    inputs = random_inputs(graph)

    def step():
        net = random_net(graph)
        losses = {name: float(value) for name, value in net.forward(**inputs).items()}
        net._backward(len(net.layers) - 1, 0)
        return net, losses

    with on_device(None):
        on_cpu, expected = step()
    net, losses = step()
    assert losses == pytest.approx(expected, rel=1e-3)
    # The host checks the labels, and adds up the losses.
    copied = [name for name, blob in net.blobs.items() if not blob.only_on_gpu]
    assert {name for name in copied if not name.startswith((*inputs, "loss"))} == set()
    for name, blobs in on_cpu.params.items():
        for ours, theirs in zip(net.params[name], blobs, strict=True):
            # Rounding flips a ReLU or a maximum here and there.
            assert not theirs.diff.any() or distance(ours.diff, theirs.diff) < 0.03, name


@pytest.mark.parametrize("decay", ["L2", "decoupled"])
def test_adam_matches_the_cpu(pairs, tmp_path, decay):
    net = training_net(pairs, dropout=1e-9)
    del net.layer[2]  # Before BatchNorm, a bias's gradient is rounding noise, which Adam follows.

    def trained():
        solver = caffe.get_solver(solver_of(net, tmp_path, regularization_type=decay, iter_size=2))
        solver.step(5)
        return weights(solver.net)

    with on_device(None):
        expected = trained()
    assert distance(trained(), expected) < 1e-4


def test_a_run_that_diverges_stops(pairs, tmp_path):
    solver = caffe.get_solver(solver_of(training_net(pairs), tmp_path, base_lr=1e38))
    with pytest.raises(caffe.Error, match="diverged"):
        solver.step(10)


def test_caffe_train_resumes_exactly(pairs, tmp_path):
    command = (
        "train",
        "-solver",
        solver_file(tmp_path, training_net(pairs), snapshot=5),
        "-gpu",
        "0",
    )
    assert run_caffe(*command).returncode == 0
    whole = saved(tmp_path / "toy_iter_12.caffemodel")
    assert run_caffe(*command, "-snapshot", tmp_path / "toy_iter_5.solverstate").returncode == 0
    np.testing.assert_array_equal(saved(tmp_path / "toy_iter_12.caffemodel"), whole)
    assert "Cannot use GPU 99" in refusal(run_caffe(*command[:-1], "0,99"))


def shared_net(pairs, batch):
    net = training_net(pairs, width=3, batch=batch, dropout=1e-9)
    net.layer[1].convolution_param.bias_term = False  # The next weights are then not aligned.
    del net.layer[2]
    net.layer[-1].loss_param.normalization = net.layer[-1].loss_param.FULL
    net.layer[1].param.add(name="shared")
    twin = net.layer.add()
    twin.CopyFrom(net.layer[1])
    twin.name = twin.top[0] = "twin"
    return net


def test_two_gpus_match_one_at_twice_the_batch(pairs, tmp_path, two_gpus):
    models = []
    for gpus, batch in (("0", 4), ("0,1", 2)):
        solver = solver_file(tmp_path / str(batch), shared_net(pairs, batch))
        result = run_caffe("train", "-solver", solver, "-gpu", gpus)
        assert result.returncode == 0, result.stderr
        models.append(saved(solver.with_name("toy_iter_12.caffemodel")))
    assert distance(*models) < 1e-4


def test_all_gpus_stop_when_asked(pairs, tmp_path):
    solver = solver_file(tmp_path, shared_net(pairs, 2), max_iter=10**8, display=1)
    with start_caffe("train", "-solver", solver, "-gpu", "all") as process:
        try:
            assert any("Iteration 3 " in line for line in process.stderr)
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=30)
        finally:
            process.kill()
    assert process.returncode == 0
    assert len(list(tmp_path.glob("*.solverstate"))) == 1


def test_train_and_test_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build_pairs(
        prepare_sample(Path("drawn"), 12, size=(48, 32)), Path("pairs.lmdb"), Search("masks")
    )
    Path("net.prototxt").write_text(NET)
    write_solver(solver_mode="GPU", max_iter=30)
    with on_device(None):
        for out in ("first", "second"):
            assert (
                main(["train", "--solver", "solver.prototxt", "--out", out, "--gpu", str(GPU)]) == 0
            )
        assert main(["test", "--weights", "first/model.caffemodel", "--gpu", str(GPU)]) == 0
    assert results("first") == results("second")
    history = results("first")["history.csv"]
    assert history[-1]["loss"] < history[0]["loss"] / 2


def test_segmenting_from_threads_a_pickle_and_the_command(tmp_path):
    model, photo = tmp_path / "model.caffemodel", random_photo(50, 30)
    random_model().save(model)
    Image.fromarray(photo).save(tmp_path / "a.png")
    with on_device(None):
        expected = Segmenter(model)(photo).mask
        segmenter = pickle.loads(pickle.dumps(Segmenter(model, gpu=GPU)))
        with ThreadPoolExecutor(2) as threads:
            masks = [result.mask for result in threads.map(segmenter, [photo] * 4)]
        words = ["segment", tmp_path / "a.png", "--weights", model, "--out", tmp_path / "out"]
        assert main([*map(str, words), "--gpu", str(GPU)]) == 0
        assert caffe.current_gpu() is None
    for mask in [*masks, np.asarray(Image.open(tmp_path / "out/a.png"))]:
        assert np.mean(mask == expected) > 0.95
    assert segmenter._predictor._net.blobs["pool1"].only_on_gpu
