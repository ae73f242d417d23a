"""The `caffe` tool, under real signals, kills and full disks."""

import os
import random
import resource
import shlex
import signal
import time

import caffe
import pytest
from toy_training import (
    file_names,
    random_samples,
    refusal,
    run_caffe,
    solver_of,
    start_caffe,
    training_net,
    write_pairs,
)

KILLS = int(os.environ.get("SLDNET_KILLS", 15))
FOREVER = 10**9


class Run:
    def __init__(self, root, name="run", width=8, **settings):
        self.folder, self.file = root / name, root / f"{name}.prototxt"
        net = training_net(write_pairs(root / f"{name}.lmdb", random_samples(5)), width)
        self.solver = solver_of(net, self.folder, **settings)

    def command(self, resume=False):
        self.file.write_text(str(self.solver))
        states = self.states() if resume else []
        return ["train", "-solver", self.file, *(["-snapshot", states[-1]] if states else [])]

    def states(self):
        return sorted(self.folder.glob("toy_iter_*.solverstate"), key=iteration_of)

    def finish(self, iterations):
        """Trains to that iteration, from the newest snapshot, and returns the weights."""
        self.solver.max_iter = iterations
        result = run_caffe(*self.command(resume=True))
        assert result.returncode == 0, result.stderr
        net = caffe.Net(self.solver.net_param, caffe.TRAIN)
        net.copy_from(self.folder / f"toy_iter_{iterations}.caffemodel")
        return [blob.data.tobytes() for blobs in net.params.values() for blob in blobs]

    def start(self):
        """Returns once the process has begun to train."""
        process = start_caffe(*self.command(resume=True))
        assert any("Learning Rate Policy" in line for line in process.stderr)
        return process


def iteration_of(state):
    return int(state.stem.rpartition("_")[2])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_a_snapshot_that_resumes_exactly(tmp_path, stop):
    run = Run(tmp_path, max_iter=FOREVER)
    with run.start() as process:
        process.send_signal(stop)
        assert "stopped early" in process.stderr.read()
    assert process.returncode == 0
    (state,) = run.states()
    end = iteration_of(state) + 5
    assert run.finish(end) == Run(tmp_path, "straight").finish(end)


def test_kills_at_any_moment_lose_nothing(tmp_path):
    # With a snapshot at every step, most kills land inside one.
    run = Run(tmp_path, width=256, max_iter=FOREVER, snapshot=1, snapshot_keep=2)
    reader = caffe.get_solver(solver_of(run.solver.net_param, tmp_path))
    moments, reached, torn = random.Random(0), 0, 0
    for _ in range(KILLS):
        with run.start() as process:
            time.sleep(moments.uniform(0, 0.03))
            process.kill()
        torn += any(run.folder.glob(".*.partial"))
        assert len(run.states()) <= 3
        if reached or run.states():
            reader.restore(run.states()[-1])
            assert reader.iter >= reached
            reached = reader.iter
    print(f"{KILLS} kills, {torn} while writing, {reached} iterations")
    end = reached + 3
    assert run.finish(end) == Run(tmp_path, "straight", width=256).finish(end)
    assert len(run.states()) == 2
    assert not any(run.folder.glob(".*"))


def assert_survives_no_room(run, cause, **options):
    before = {path: path.read_bytes() for path in run.folder.iterdir()}
    run.solver.max_iter = 8
    message = refusal(run_caffe(*run.command(resume=True), **options))
    assert cause in message
    assert f"is kept: {run.folder}/toy_iter_4.solverstate" in message
    assert {path: path.read_bytes() for path in run.folder.iterdir()} == before


@pytest.mark.parametrize("room", [0, 16, 48, 80])  # The model takes 35 kB, and the state 69.
def test_a_full_disk_keeps_the_earlier_snapshot(tmp_path, small_disk, room):
    run = Run(tmp_path, width=256, snapshot_keep=1)
    run.finish(4)
    space = os.statvfs(small_disk)
    ballast = small_disk / "ballast"
    ballast.write_bytes(bytes(space.f_bavail * space.f_frsize - room * 1024))
    assert_survives_no_room(run, "No space left on device")
    ballast.unlink()
    assert run.finish(8) == Run(tmp_path, "straight", width=256).finish(8)


@pytest.mark.parametrize("limit", [1000, 50_000])
def test_a_file_size_limit_keeps_the_earlier_snapshot(tmp_path, limit):
    run = Run(tmp_path, width=256, snapshot_keep=1)
    run.finish(4)
    assert_survives_no_room(
        run,
        "File too large",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )


def test_two_live_runs_cannot_share_a_prefix(tmp_path):
    run = Run(tmp_path, max_iter=FOREVER)
    with run.start() as process:
        try:
            assert "another run is writing" in refusal(run_caffe(*run.command()))
        finally:
            process.kill()
    run.finish(2)


def test_a_fresh_run_overwrites_nothing_and_says_how_to_resume(tmp_path):
    run = Run(tmp_path, "my run")
    run.finish(4)
    written = {path: path.stat().st_mtime_ns for path in run.folder.iterdir()}
    again = run_caffe(*run.command())
    assert again.returncode == 0
    assert "finished already" in again.stderr

    run.solver.base_lr = 0.5
    message = refusal(run_caffe(*run.command()))
    assert {path: path.stat().st_mtime_ns for path in run.folder.iterdir()} == written
    assert run_caffe(*run.command(), *shlex.split(message.split("add: ")[1])).returncode == 0

    other = Run(tmp_path, "other")
    other.finish(2)
    assert "earlier run" in refusal(run_caffe(*run.command(), "-snapshot", other.states()[0]))


def test_a_diverging_run_stops(tmp_path):
    run = Run(tmp_path, type="SGD", base_lr=1e6, weight_decay=1, max_iter=100, snapshot=1)
    message = refusal(run_caffe(*run.command()))
    assert "diverged" in message
    assert message.endswith(str(run.states()[-1]))


def test_reads_a_solver_as_windows_saves_it(tmp_path):
    run = Run(tmp_path)
    run.file.write_text(str(run.solver), encoding="utf-8-sig", newline="\r\n")
    assert run_caffe("train", "-solver", run.file).returncode == 0
    assert file_names(run.folder) == ["toy_iter_12.caffemodel", "toy_iter_12.solverstate"]


@pytest.mark.parametrize(
    ("arguments", "solver", "message"),
    [
        ("trian", "", "Unknown action: trian"),
        ("train", "", "Need a solver definition"),
        ("train -solver none", "", "none: No such file"),
        ("train -solver .", "", ".: is a folder"),
        ("train -solver s", "\nbase_rate: 1", "s:2:10: Message type"),
        ("train -solver s", "net: 'none'", "none: No such file"),
        ("train -solver s", "net_param { layer { type: 'Interp' } }", "Unknown layer type: Interp"),
        ("train -solver s -weights none", "net_param {}", "none: No such file"),
        ("train -solver s -snapshot none", "net_param {}", "none: No such file"),
        ("train -solver s -snapshot none.h5", "net_param {}", "none.h5"),
        ("train -solver s -gpu 99", "net_param {}", "Cannot use GPU"),
        ("train -solver s", "net_param {} snapshot_prefix: 's/x'", "cannot be made a folder"),
        ("test -model s -weights s", "name: 'net'", "not a caffemodel"),
    ],
)
def test_mistakes_get_one_line(tmp_path, arguments, solver, message):
    (tmp_path / "s").write_text(solver)
    assert message in refusal(run_caffe(*arguments.split(), cwd=tmp_path))
