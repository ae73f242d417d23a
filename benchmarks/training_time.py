"""What a finished run would take on this machine when it is idle.

A run's own timings are spoilt by whatever ran beside it.
"""

import contextlib
import statistics
import time
from pathlib import Path

import caffe
from caffe.proto.caffe_pb2 import SolverParameter
from google.protobuf import text_format

from sldnet.files import read_text
from sldnet.model import Model
from sldnet.train.run_folder import RunFolder

WARM_UP, STEPS = 2, 11


def idle_minutes(run: Path) -> float:
    """The run's iterations times the median time of a few of its steps, from its final weights."""
    settings = text_format.Parse(read_text(run / "solver.prototxt"), SolverParameter())
    for name in ("weights", "test_interval", "snapshot_seconds", "snapshot_prefix"):
        settings.ClearField(name)
    model = Model.load(RunFolder(run).model)
    with contextlib.chdir(run):
        solver = caffe.get_solver(settings)
    for name, blobs in solver.net.params.items():
        for blob, array in zip(blobs, model.weights.get(name, []), strict=False):
            blob.data[...] = array
    solver.step(WARM_UP)
    seconds = []
    for _ in range(STEPS):
        start = time.perf_counter()
        solver.step(1)
        seconds.append(time.perf_counter() - start)
    return round(float(settings.max_iter) * statistics.median(seconds) / 60, 1)
