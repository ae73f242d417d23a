"""train_net.py in a process that is really killed, and on a disk that is really full.

SLDNET_FAULTS=100 repeats each fault that many times.
"""

import os
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest
from small_datasets import sldnet
from tiny_runs import SMALL, results, start, tiny_project

from sldnet.model import Model
from sldnet.train.run_folder import RunFolder

project = pytest.fixture(tiny_project, name="project", autouse=True)

FAULTS = int(os.environ.get("SLDNET_FAULTS", "2"))
BY_SOLVER = ("--solver", "solver.prototxt")


@pytest.fixture
def undisturbed():
    """The results of the run when it is left alone, and the seconds that it takes."""
    started = time.monotonic()
    assert sldnet("train", *BY_SOLVER, "--out", "alone") == 0
    return results("alone"), time.monotonic() - started


def wait_for(process, words):
    assert any(words in line for line in process.stdout)


def assert_whole_and_resumes(run, expected, command=BY_SOLVER):
    folder = RunFolder(Path(run))
    # A kill while the oldest snapshot is being pruned leaves that one a state without a model.
    newest = [state.with_suffix(".caffemodel") for state in folder.snapshots()[:2]]
    for model in {*newest, *folder.path.rglob("[!.]*.caffemodel")}:
        Model.load(model)
    assert sldnet("train", *command, "--out", run) == 0
    assert results(run) == expected
    assert not list(Path(run).rglob("*partial*"))
    assert len(list(folder.snapshot_prefix.parent.glob("snapshot*"))) <= 4


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_signal_at_any_moment_loses_nothing(undisturbed, number):
    expected, seconds = undisturbed
    moments, hits = random.Random(number), 0
    for attempt in range(20 * FAULTS):
        with start(*BY_SOLVER, "--out", f"run{attempt}") as process:
            wait_for(process, "Training" if number == signal.SIGKILL else "Iteration")
            time.sleep(moments.uniform(0, seconds))
            process.send_signal(number)
            printed = process.stdout.read()
        if "from iteration" not in printed and "Iteration 60" not in printed:  # Else too late.
            hits += 1
            if number != signal.SIGKILL:
                newest = RunFolder(Path(f"run{attempt}")).snapshots()[0].stem.rpartition("_")[2]
                assert f"Stopped at iteration {newest}." in printed
                assert process.returncode == 128 + number
        assert_whole_and_resumes(f"run{attempt}", expected)
        if hits == FAULTS:
            return
    pytest.fail("the run always ended before its signal")


@pytest.mark.skipif(FAULTS <= 2, reason="takes a minute; set SLDNET_FAULTS above 2")
def test_the_whole_chain_survives_being_killed_again_and_again():
    command = ("drawn", *SMALL, "--iterations", 24, "--validate-every", 4)
    started = time.monotonic()
    assert sldnet("train", *command, "--out", "alone") == 0
    seconds, moments = time.monotonic() - started, random.Random(0)
    for kill in range(FAULTS // 4):
        with start(*command, "--out", "run") as process:
            time.sleep(moments.uniform(0.1, 0.1 + 2 * (kill + 1) / FAULTS) * seconds)
            process.kill()
    assert_whole_and_resumes("run", results("alone"), command)


def test_a_full_disk_loses_nothing(undisturbed, small_disk, capsys):
    for fault in range(FAULTS):
        run, filler = small_disk / "run", small_disk / "filler"
        room = 4096 * (1 + 37 * (fault + 1) % 50)
        filler.write_bytes(bytes(512 * 1024 - room))
        assert sldnet("train", *BY_SOLVER, "--out", run) == 1
        assert "No space left" in capsys.readouterr().err
        filler.unlink()
        assert_whole_and_resumes(run, undisturbed[0])
        shutil.rmtree(run)


@pytest.mark.parametrize("limit", [2_000, 25_000])
def test_a_limit_on_file_size_loses_nothing(undisturbed, limit):
    """The same fault for those who cannot mount."""

    def set_limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    with start(*BY_SOLVER, preexec_fn=set_limit) as process:
        printed = process.stdout.read()
    assert process.returncode == 1
    assert "File too large" in printed
    assert "Traceback" not in printed
    assert_whole_and_resumes("run", undisturbed[0])
