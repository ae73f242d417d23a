"""Training runs that take a moment: a few drawn photos, and a solver for a very small net."""

import contextlib
import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from sldnet.caffemodel import Caffemodel
from sldnet.dataset import Dataset
from sldnet.prepare import prepare_sample
from sldnet.pretrained import starting_weights
from sldnet.retrieve.pairs_lmdb import build_pairs
from sldnet.retrieve.search import Search
from sldnet.train.history import read_rows
from sldnet.train.run_folder import RunFolder

SMALL = ("--backbone", "pspnet18", "--size", "48x32", "--batch-size", 1)

# Both streams, dropout and augmentation: everything that a resumed run has to get right.
NET = """
layer {
  name: "data" type: "PairData" top: "data" top: "label" top: "exemplar" top: "alpha"
  model_param {
    height: 48 width: 32 mean: [128, 128, 128] scale: [0.02, 0.02, 0.02]
  }
  pair_data_param {
    source: "pairs.lmdb" batch_size: 2 mirror: true max_shift: 0.1 max_rotation_degrees: 5
  }
}
layer {
  name: "conv" type: "Convolution" bottom: "data" top: "conv" param { name: "w" }
  convolution_param {
    num_output: 16 kernel_size: 3 pad: 1 bias_term: false weight_filler { type: "msra" }
  }
}
layer {
  name: "twin" type: "Convolution" bottom: "exemplar" top: "twin" param { name: "w" }
  convolution_param { num_output: 16 kernel_size: 3 pad: 1 bias_term: false }
}
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "drop" type: "Dropout" bottom: "conv" top: "drop" }
layer {
  name: "offset" type: "Convolution" bottom: "drop" top: "offset"
  convolution_param { num_output: 18 kernel_size: 3 pad: 1 }
}
layer {
  name: "score" type: "DeformableConvolution" bottom: "drop" bottom: "offset" top: "score"
  convolution_param { num_output: 13 kernel_size: 3 pad: 1 weight_filler { type: "xavier" } }
}
layer { name: "mix" type: "PairInteraction" bottom: ["conv", "twin", "alpha"] top: "mix" }
layer {
  name: "small" type: "Convolution" bottom: "mix" top: "small"
  convolution_param { num_output: 13 kernel_size: 1 weight_filler { type: "xavier" } }
}
layer {
  name: "loss" type: "SoftmaxWithLoss" bottom: ["score", "label"] top: "loss"
  loss_param { ignore_label: 255 }
}
layer {
  name: "loss_small" type: "SoftmaxWithLoss" bottom: ["small", "label"] top: "loss_small"
  loss_param { ignore_label: 255 } loss_weight: 0.125
}
"""
SOLVER = {
    "net": '"net.prototxt"',
    "type": '"Adam"',
    "momentum": 0.9,
    "base_lr": 0.02,
    "lr_policy": '"fixed"',
    "max_iter": 60,
    "random_seed": 1,
    "test_interval": 6,
    "snapshot": 4,
    "snapshot_prefix": '"run/snapshot"',
}


def tiny_project(tmp_path, tmp_path_factory, monkeypatch):
    """A fixture: the current folder has the dataset `drawn`, its pairs, a solver and weights."""
    template = tmp_path_factory.getbasetemp() / "tiny-project"
    if not template.exists():
        with contextlib.chdir(tmp_path_factory.mktemp("unfinished")):
            prepare_sample(Path("drawn"), 12, size=(48, 32))
            starting_weights("pspnet18")
            Path.cwd().rename(template)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(template / "drawn", "drawn")
    Path("data").mkdir()
    Path("data/pretrained").symlink_to(template / "data/pretrained")
    build_pairs(Dataset.open("drawn"), Path("pairs.lmdb"), Search("masks"))
    Path("net.prototxt").write_text(NET)
    write_solver()
    yield tmp_path
    shutil.rmtree(tmp_path)  # A snapshot of the real net takes 200 MB.


def write_solver(**changes):
    lines = (f"{name}: {value}\n" for name, value in (SOLVER | changes).items())
    Path("solver.prototxt").write_text("".join(lines))


def start(*words, **options):
    """Starts train_net.py in a process of its own."""
    return subprocess.Popen(
        [sys.executable, "-m", "sldnet", "train", *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def results(run):
    """Everything that a run computed, which leaves out only its timings."""
    run = Path(run)
    timeless = {
        name: [
            {key: value for key, value in row.items() if key not in ("seconds", "minutes")}
            for row in read_rows(run / name)
        ]
        for name in ("history.csv", "losses.csv")
    }
    last = Caffemodel(RunFolder(run).snapshots()[0].with_suffix(".caffemodel"))
    return timeless | {
        "model": weights_digest(Caffemodel(run / "model.caffemodel")),
        "last snapshot": weights_digest(last),
    }


def weights_digest(file):
    digest = hashlib.sha256()
    for blobs in file.weights.values():
        for blob in blobs:
            digest.update(blob.tobytes())
    return digest.hexdigest()


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
