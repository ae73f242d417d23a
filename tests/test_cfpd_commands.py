"""From the CFPD download to its scores, with no argument but the download and the snapshot."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from downloads import write_cfpd

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_four_commands_work_in_a_row(tmp_path):
    def tool(name, *words):
        command = [sys.executable, ROOT / "tools" / name, *words]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    write_cfpd(tmp_path / "download", count=5)
    shutil.copytree(ROOT / "prototxt", tmp_path / "prototxt")
    archive = shutil.make_archive(tmp_path / "cfpd", "zip", tmp_path / "download")
    tool("prepare_dataset.py", "cfpd", archive)
    tool("build_pairs_lmdb.py")

    caffe = Path(sys.executable).with_name("caffe")
    with subprocess.Popen(
        [caffe, "train", "-solver", "prototxt/solver_cfpd.prototxt"],
        cwd=tmp_path,
        env=os.environ | {"GLOG_minloglevel": "0"},
        stderr=subprocess.PIPE,
        text=True,
    ) as training:
        log = []
        for line in training.stderr:
            log.append(line)
            if "Iteration 0 (" in line:
                training.send_signal(signal.SIGINT)
    assert training.returncode == 0, "".join(log[-20:])

    (snapshot,) = (tmp_path / "runs").rglob("*.caffemodel")
    printed = tool("test_net.py", "--weights", snapshot)
    assert "on cfpd: 1 test photo" in printed and "pixel accuracy" in printed
    tool("prepare_dataset.py", "cfpd", archive)  # Beside the LMDB now.
