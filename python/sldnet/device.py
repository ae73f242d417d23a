"""Choosing between the CPU and a GPU, which Caffe does for each thread."""

from collections.abc import Iterator
from contextlib import contextmanager

import caffe


@contextmanager
def on_device(gpu: int | None) -> Iterator[None]:
    """Runs this thread's nets on the GPU with that number, or with None on the CPU."""
    before = caffe.current_gpu()
    _use(gpu)
    try:
        yield
    finally:
        _use(before)


def _use(gpu: int | None) -> None:
    if gpu is None:
        caffe.set_mode_cpu()
    else:
        caffe.set_device(gpu)
        caffe.set_mode_gpu()
