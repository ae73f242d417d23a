"""Snapshots and weights, through pycaffe."""

import os
import shutil

import caffe
import numpy as np
import pytest
from caffe.proto import caffe_pb2
from toy_training import file_names, random_samples, solver_of, training_net, write_pairs


@pytest.fixture
def pairs(tmp_path):
    return write_pairs(tmp_path / "pairs", random_samples(5))


@pytest.fixture
def make_solver(pairs, tmp_path):
    def make(net=None, folder="run", **settings):
        net = net or training_net(pairs)
        return caffe.get_solver(solver_of(net, tmp_path / folder, **settings))

    return make


@pytest.fixture
def saved(make_solver, tmp_path):
    """The model and the state of iteration 4."""
    make_solver(snapshot=4).step(4)
    return tmp_path / "run/toy_iter_4.caffemodel", tmp_path / "run/toy_iter_4.solverstate"


def snapshot_names(*iterations):
    return sorted(
        f"toy_iter_{i}.{end}" for i in iterations for end in ["caffemodel", "solverstate"]
    )


@pytest.mark.parametrize(
    ("settings", "state"),
    [
        ({}, "solverstate"),
        ({"iter_size": 2, "warmup_iter": 6, "regularization_type": "decoupled"}, "solverstate"),
        ({"type": "SGD", "lr_policy": "multistep", "stepvalue": [2], "gamma": 0.5}, "solverstate"),
        ({"snapshot_format": "HDF5"}, "solverstate.h5"),
    ],
)
def test_resumes_bit_for_bit_from_a_moved_folder(make_solver, tmp_path, settings, state):
    straight = make_solver(snapshot=4, **settings)
    straight.step(7)
    (tmp_path / "run").rename(tmp_path / "moved")
    resumed = make_solver(folder="moved", **settings)
    resumed.restore(tmp_path / f"moved/toy_iter_4.{state}")
    resumed.step(3)
    assert resumed.net.to_proto() == straight.net.to_proto()


def test_a_copied_state_takes_the_model_beside_it(make_solver, saved, tmp_path):
    copy = shutil.copytree(tmp_path / "run", tmp_path / "copy")
    solver = make_solver()
    solver.net.save(saved[0])
    solver.restore(copy / saved[1].name)
    assert solver.net.to_proto().SerializeToString() == (copy / saved[0].name).read_bytes()


def test_state_has_the_history_that_stock_caffe_expects(make_solver, saved):
    state = caffe_pb2.SolverState.FromString(saved[1].read_bytes())
    counts = [blob.count for blobs in make_solver().net.params.values() for blob in blobs]
    assert (state.iter, state.learned_net) == (4, str(saved[0]))
    assert [len(blob.data) for blob in state.history] == counts * 2


def test_prunes_only_the_run_s_own_snapshots(make_solver, saved, tmp_path):
    theirs = ["toy_iter_1.caffemodel", "toy_iter_02.solverstate", "toy_iter_3.solverstate.bak"]
    for name in theirs:
        (tmp_path / "run" / name).touch()
    solver = make_solver(snapshot=2, snapshot_keep=2)
    solver.restore(saved[1])
    solver.step(6)
    del solver
    assert file_names(tmp_path / "run") == sorted(theirs + snapshot_names(8, 10))

    make_solver(snapshot=3, snapshot_keep=1).step(6)
    assert file_names(tmp_path / "run") == sorted(theirs + snapshot_names(6, 8, 10))


def test_finishes_a_snapshot_that_was_killed_between_its_renames(make_solver, saved, tmp_path):
    saved[1].rename(tmp_path / "run/.toy_iter_4.solverstate.partial")
    (tmp_path / "run/.toy_iter_8.caffemodel.partial").touch()
    (tmp_path / "run/.toy_iter_8.solverstate.partial").touch()
    make_solver(snapshot=4).restore(saved[1])
    assert file_names(tmp_path / "run") == snapshot_names(4)


@pytest.mark.parametrize(("seconds", "iterations"), [(1e-9, [1, 2, 3]), (1000, [])])
def test_snapshots_by_the_clock(make_solver, tmp_path, seconds, iterations):
    make_solver(snapshot_seconds=seconds).step(3)
    assert file_names(tmp_path / "run") == snapshot_names(*iterations)


@pytest.mark.parametrize("action", [lambda solver: solver.step(1), caffe.SGDSolver.snapshot])
def test_divergence_spoils_no_snapshot(make_solver, tmp_path, action):
    solver = make_solver(snapshot=1, snapshot_keep=1)
    solver.step(2)
    solver.net.params["score"][0].data[0] = np.nan
    with pytest.raises(caffe.Error, match=r"diverged at iteration 2.*toy_iter_2\.solverstate"):
        action(solver)
    make_solver().restore(tmp_path / "run/toy_iter_2.solverstate")


DAMAGES = {
    "is empty": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "web page": lambda content: b"\n<!DOCTYPE html><html>Quota exceeded</html>",
    "Git LFS pointer": lambda content: b"version https://git-lfs.example/spec/v1\n",
}


@pytest.mark.parametrize("message", DAMAGES)
@pytest.mark.parametrize("damaged", [0, 1], ids=["model", "state"])
def test_refuses_a_damaged_snapshot_and_changes_nothing(make_solver, saved, damaged, message):
    saved[damaged].write_bytes(DAMAGES[message](saved[damaged].read_bytes()))
    solver = make_solver()
    before = solver.net.to_proto()
    with pytest.raises(caffe.Error, match=f"{saved[damaged]}: .*{message}"):
        solver.restore(saved[1])
    assert (solver.iter, solver.net.to_proto()) == (0, before)


@pytest.mark.parametrize("damaged", [0, 1], ids=["model", "state"])
def test_refuses_a_snapshot_cut_at_any_byte(make_solver, saved, damaged):
    content, solver = saved[damaged].read_bytes(), make_solver()
    # The model ends with a loss layer, which has no weights to lose.
    needed = content.index(b"\x0a\x04loss") - 3 if damaged == 0 else len(content)
    for length in reversed(range(needed)):
        os.truncate(saved[damaged], length)
        with pytest.raises(caffe.Error, match=saved[damaged].name):
            solver.restore(saved[1])


def test_refuses_another_run_s_state_and_swapped_files(make_solver, pairs, saved):
    model, state = saved
    for solver in [make_solver(training_net(pairs, width=4)), make_solver(type="SGD")]:
        with pytest.raises(caffe.Error, match="another backbone, other labels or another type"):
            solver.restore(state)
    with pytest.raises(caffe.Error, match="not a solver state"):
        make_solver().restore(model)
    with pytest.raises(caffe.Error, match="not a caffemodel"):
        make_solver(weights=[str(state)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 4}, "another backbone.*layer conv has another shape"),
        ({"prefix": "other_"}, "another backbone.*None of its layers"),
    ],
)
def test_refuses_weights_for_another_net(make_solver, pairs, saved, change, message):
    with pytest.raises(caffe.Error, match=f"{saved[0]}: .*{message}"):
        make_solver(training_net(pairs, **change), weights=[str(saved[0])])


def test_weights_for_other_labels_load_only_without_the_classifier(make_solver, saved, tmp_path):
    others = write_pairs(tmp_path / "others", random_samples(2), label=["background", "a", "b"])
    net = training_net(others)
    with pytest.raises(caffe.Error, match='other labels: its label 1 is "left-shoe"'):
        make_solver(net, weights=[str(saved[0])])
    net.layer[-2].name = "new_score"
    loaded = make_solver(net, weights=[str(saved[0])]).net.to_proto()
    assert loaded.layer[1] == caffe_pb2.NetParameter.FromString(saved[0].read_bytes()).layer[1]


def test_frozen_batch_norm_needs_statistics(make_solver, pairs, saved):
    net = training_net(pairs)
    net.layer[2].batch_norm_param.use_global_stats = True
    with pytest.raises(caffe.Error, match="norm is frozen, and no weights gave it statistics"):
        make_solver(net).step(1)
    make_solver(net, weights=[str(saved[0])]).step(1)
