"""Training and segmenting on two real ranks of this machine."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from colour_model import outfit, write_model
from small_datasets import refusal, save, sldnet
from tiny_runs import NET, results, tiny_project, write_solver

from sldnet.caffemodel import Caffemodel
from sldnet.train.history import read_rows

project = pytest.fixture(tiny_project, name="project", autouse=True)

BY_SOLVER = ("train", "--solver", "solver.prototxt")


def launch(*words):
    mpirun = Path(sys.executable).with_name("mpirun")  # From the mpich package.
    return subprocess.Popen(
        [mpirun, "-n", "2", sys.executable, "-m", "sldnet", *map(str, words)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(job):
    try:
        output = job.communicate(timeout=120)[0]
    finally:
        job.kill()
    assert "Traceback" not in output
    return job.returncode, output


def rank_processes(job):
    """The launcher's grandchildren, by rank."""

    def children(pid):
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()

    return sorted(int(rank) for proxy in children(job.pid) for rank in children(proxy))


def wait_for(iteration, job):
    while not any(row["iteration"] >= iteration for row in read_rows(Path("run/history.csv"))):
        assert job.poll() is None, finish(job)
        time.sleep(0.01)


@pytest.mark.parametrize("loss", ["SoftmaxWithLoss", "BalancedLoss"])
def test_two_ranks_match_one_process_at_twice_the_batch(loss):
    # Each rank draws its own dropout. SGD, unlike Adam, shows a gradient's scale.
    net = NET.replace('top: "drop" }', 'top: "drop" dropout_param { dropout_ratio: 0 } }')
    net = net.replace("SoftmaxWithLoss", loss)
    write_solver(type='"SGD"', max_iter=8, snapshot=0, base_lr=0.005)
    Path("net.prototxt").write_text(net)
    status, output = finish(launch(*BY_SOLVER, "--out", "two"))
    assert (status, output.count("Iteration 8:")) == (0, 1)
    Path("net.prototxt").write_text(net.replace("batch_size: 2", "batch_size: 4"))
    assert sldnet(*BY_SOLVER, "--out", "one") == 0

    runs = [Path("one"), Path("two")]
    losses = [[row["loss"] for row in read_rows(run / "losses.csv")] for run in runs]
    np.testing.assert_allclose(*losses, atol=2e-4)
    one, two = (Caffemodel(run / "snapshots/snapshot_iter_8.caffemodel").weights for run in runs)
    for name in one:
        for expected, found in zip(one[name], two[name], strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_job_resumes_exactly_after_a_rank_is_killed_and_after_sigterm(capsys):
    write_solver(max_iter=100, test_interval=10, snapshot=0)
    assert finish(launch(*BY_SOLVER, "--out", "alone"))[0] == 0

    job = launch(*BY_SOLVER)
    wait_for(10, job)
    os.kill(rank_processes(job)[1], signal.SIGKILL)
    assert finish(job)[0] != 0
    assert "ranks was 2, and is now 1" in refusal(capsys, *BY_SOLVER)

    job = launch(*BY_SOLVER)
    wait_for(30, job)
    job.terminate()
    stopped = re.search(r"Stopped at iteration (\d+)", finish(job)[1])

    status, output = finish(launch(*BY_SOLVER))
    assert status == 0 and f"Resuming at iteration {stopped[1]}\n" in output
    assert results("run") == results("alone")


def test_an_error_is_told_once_and_ends_every_rank():
    status, output = finish(launch("train", "absent", "--out", "run"))
    assert (status, output.count("\n")) == (1, 1) and "no such dataset folder" in output
    write_solver(type='"SGD"', lr_policy='"step"', stepsize=2, gamma=1e30, snapshot=0)
    status, output = finish(launch(*BY_SOLVER))
    assert (status, output.count("diverged")) == (1, 1)


def test_ranks_share_out_the_photos():
    for shift in range(4):
        save(Path("photos", f"{shift}.png"), outfit(shift=4 * shift)[0])
    Path("photos/1-bad.jpg").write_bytes(b"not a photo")
    command = ("segment", "photos", "--weights", write_model(Path("model")), "--out")
    status, output = finish(launch(*command, "two"))
    assert (status, output.count("1-bad.jpg")) == (1, 1)
    assert "two: 4 photos segmented, 1 failed" in output
    assert sldnet(*command, "one") == 1
    one, two = ({p.name: p.read_bytes() for p in Path(out).iterdir()} for out in ("one", "two"))
    assert one == two


def test_a_launch_without_mpi4py_is_refused(monkeypatch, capsys):
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert "takes mpi4py" in refusal(capsys, *BY_SOLVER)
