"""How much of a step is spent waiting for the data layer."""

import time
from collections.abc import Iterator

import caffe
import numpy as np
from caffe.proto.caffe_pb2 import PairDataParameter
from numpy.typing import NDArray

from benchmarks.harness import Row
from benchmarks.tasks import Workshop
from sldnet.nets import Architecture, training_net

AUGMENTATION = {
    "mirror": True,
    "min_zoom": 0.75,
    "max_zoom": 1.33,
    "max_shift": 0.1,
    "max_rotation_degrees": 10,
    "colour_jitter": 0.2,
}
# More than the layer can have read ahead while the net was set up.
STEPS = 12


def data_wait(workshop: Workshop, quick: bool) -> Iterator[Row]:
    """The hardest case: the lightest net, with every augmentation, on 600x400 photos."""
    for frame, batch in [((48, 32), 2)] if quick else [((384, 256), 4), ((192, 128), 4)]:
        data = PairDataParameter(batch_size=batch, **AUGMENTATION)
        graph = training_net(
            Architecture("pspnet18"),
            workshop.labels,
            workshop.pairs,
            frame=frame,
            data=data,
            precision="AUTO",
        )
        waiting, total = _time_steps(workshop.filled(graph))
        yield {
            "case": f"pspnet18, {batch}×{frame[0]}×{frame[1]}",
            "step_ms": round(1000 * total / STEPS, 1),
            "wait_ms": round(1000 * waiting / STEPS, 2),
            "wait_percent": round(100 * waiting / total, 2),
        }


def _time_steps(net: caffe.Net) -> tuple[float, float]:
    """Seconds of waiting, and in all. With no update between, the layer has less time to read."""

    def clocks_after(steps: int) -> NDArray[np.float64]:
        for _ in range(steps):
            net.forward()
            net.backward()
        return np.array([net.layers[0].seconds_waited, time.perf_counter()])

    start = clocks_after(1)
    waiting, total = clocks_after(STEPS) - start
    return waiting, total
