"""prepare and segment, killed or out of space for real."""

import os
import resource
import subprocess
import sys
import time

import pytest
from colour_model import outfit, write_model
from small_datasets import contents, save, sldnet


def start(words, **options):
    command = [sys.executable, "-m", "sldnet", *map(str, words)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


@pytest.fixture(params=["prepare", "segment"])
def command(request, tmp_path):
    """A command that lacks only its --out folder, and what it writes when left alone."""
    words = ["prepare", "sample", "--count", 16, "--out"]
    if request.param == "segment":
        for shift in range(16):
            save(tmp_path / f"photos/{shift}.jpg", outfit(3, shift)[0])
        weights = write_model(tmp_path / "model")
        words = ["segment", tmp_path / "photos", "--weights", weights, "--overlay", "--out"]
    assert sldnet(*words, tmp_path / "whole") == 0
    return words, contents(tmp_path / "whole")


def assert_whole_or_absent_then_mended(words, expected, parent):
    left = contents(parent / "out")
    assert all(left[name] == expected[name] for name in left if not name.name.startswith("."))
    assert words[0] == "segment" or left in ({}, expected)
    assert sldnet(*words, parent / "out") == 0
    assert contents(parent / "out") == expected
    assert [path.name for path in parent.iterdir()] == ["out"]


@pytest.mark.parametrize("files_written", [1, 8, 16])
def test_killed(command, tmp_path, files_written):
    words, expected = command
    (parent := tmp_path / "killed").mkdir()
    with start([*words, parent / "out"]) as process:
        while process.poll() is None:
            names = (name for _, _, names in os.walk(parent) for name in names)
            if sum(name.endswith(".png") for name in names) >= files_written:
                process.kill()
            time.sleep(0.001)
    assert_whole_or_absent_then_mended(words, expected, parent)


def test_no_room_to_write(command, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    words, expected = command
    (parent := tmp_path / "full").mkdir()
    process = start([*words, parent / "out"], preexec_fn=limit_files)
    message = process.communicate()[1]
    assert process.returncode == 1 and "Traceback" not in message
    assert str(parent / "out") in message and "File too large" in message
    assert_whole_or_absent_then_mended(words, expected, parent)
