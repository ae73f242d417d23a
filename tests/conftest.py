import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("GLOG_minloglevel", "2")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--gpu", type=int, metavar="N", help="run the nets on this GPU")


def pytest_configure(config):
    if (gpu := config.getoption("gpu")) is not None:
        import caffe

        caffe.set_device(gpu)
        caffe.set_mode_gpu()


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SLDNET_DATA")
    if not folder:
        pytest.skip("SLDNET_DATA does not name the folder of real photos")
    return Path(folder)


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 512 kB."""
    disk = tmp_path / "run"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=512k", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user cannot mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)
