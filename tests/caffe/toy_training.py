"""A pairs LMDB, a net and a solver, all tiny, written without the sldnet package."""

import io
import os
import subprocess
import sys
from pathlib import Path

import lmdb
import numpy as np
from caffe.proto import caffe_pb2
from google.protobuf import text_format
from PIL import Image

CAFFE = Path(os.environ.get("SLDNET_CAFFE") or Path(sys.executable).with_name("caffe"))
LABELS = ["background", "left-shoe", "right-shoe"]
AUGMENTED = """mirror: true min_zoom: 0.7 max_zoom: 1.4 max_shift: 0.1
    max_rotation_degrees: 20 colour_jitter: 0.3"""
TOPS = ["data", "label", "exemplar", "alpha", "exemplar_label"]


def png(array):
    file = io.BytesIO()
    Image.fromarray(array).save(file, "PNG")
    return file.getvalue()


def random_samples(count, shape=(12, 8)):
    rng = np.random.default_rng(0)
    return [
        (rng.integers(256, size=(*shape, 3), dtype="u1"), rng.integers(3, size=shape, dtype="u1"))
        for _ in range(count)
    ]


def write_pairs(folder, samples, **header):
    """Sample i has alpha i / 100, which tells it apart, and the next sample as its exemplar."""
    defaults = {
        "format_version": 1,
        "dataset": "toy",
        "label": LABELS,
        "mirrored_label": [0, 2, 1],
        "count": len(samples),
    }
    with lmdb.open(str(folder), lock=False, sync=False) as pairs, pairs.begin(write=True) as writer:
        writer.put(b"header", caffe_pb2.PairsHeader(**defaults | header).SerializeToString())
        for index, (photo, mask) in enumerate(samples):
            record = caffe_pb2.PairRecord(
                stem=b"photo%d" % index,
                photo=photo if isinstance(photo, bytes) else png(photo),
                mask=png(mask),
                exemplar_key=f"{(index + 1) % len(samples):08}",
                alpha=index / 100,
            )
            writer.put(b"%08d" % index, record.SerializeToString())
    return folder


def net_of(text):
    return text_format.Parse(text, caffe_pb2.NetParameter())


def data_layer(pairs, data="", model="height: 12 width: 8", tops=5):
    return f"""layer {{ name: "data" type: "PairData" top: {TOPS[:tops]}
        pair_data_param {{ source: "{pairs}" {data} }} model_param {{ {model} }} }}"""


def training_net(pairs, width=8, classes=3, batch=2, dropout=0.3, prefix=""):
    model = "height: 12 width: 8 mean: [128, 128, 128] scale: [0.02, 0.02, 0.02]"
    return net_of(f"""
        {data_layer(pairs, f"batch_size: {batch} seed: 5 {AUGMENTED}", model, tops=2)}
        layer {{ name: "{prefix}conv" type: "Convolution" bottom: "data" top: "conv"
            convolution_param {{
                num_output: {width} kernel_size: 3 pad: 1 weight_filler {{ type: "msra" }} }} }}
        layer {{ name: "{prefix}norm" type: "BatchNorm" bottom: "conv" top: "conv" }}
        layer {{ name: "relu" type: "ReLU" bottom: "conv" top: "conv" }}
        layer {{ name: "drop" type: "Dropout" bottom: "conv" top: "dropped"
            dropout_param {{ dropout_ratio: {dropout} }} }}
        layer {{ name: "{prefix}score" type: "Convolution" bottom: "dropped" top: "score"
            convolution_param {{
                num_output: {classes} kernel_size: 1 weight_filler {{ type: "msra" }} }} }}
        layer {{ name: "loss" type: "SoftmaxWithLoss" bottom: "score" bottom: "label" top: "loss"
            loss_param {{ ignore_label: 255 }} }}""")


def solver_of(net, folder, **settings):
    defaults = {
        "type": "Adam",
        "base_lr": 0.01,
        "momentum": 0.9,
        "weight_decay": 0.01,
        "lr_policy": "fixed",
        "max_iter": 12,
        "random_seed": 3,
        "snapshot_prefix": str(folder / "toy"),
    }
    return caffe_pb2.SolverParameter(net_param=net, **defaults | settings)


def start_caffe(*arguments, **options):
    # One thread: the nets are tiny, and a busy machine stalls a team of them.
    settings = {"GLOG_logtostderr": "1", "GLOG_minloglevel": "0", "OMP_NUM_THREADS": "1"}
    options = {"stderr": subprocess.PIPE, "text": True, "env": os.environ | settings} | options
    return subprocess.Popen([CAFFE, *arguments], **options)


def run_caffe(*arguments, **options):
    with start_caffe(*arguments, **options) as process:
        log = process.communicate(timeout=120)[1]
    return subprocess.CompletedProcess(arguments, process.returncode, stderr=log)


def refusal(result):
    """The one line with which the tool gave up."""
    *log, message = result.stderr.splitlines()
    assert result.returncode == 1
    assert all(line[:1] != "F" and "***" not in line and "HDF5-DIAG" not in line for line in log)
    assert message.startswith("caffe: error: ")
    return message


def file_names(folder):
    return sorted(path.name for path in folder.iterdir())
