"""Solvers on several ranks that take each step together, as one solver with all their batches."""

import signal
from functools import partial
from pathlib import Path

import caffe
import numpy as np
from caffe.proto.caffe_pb2 import SolverParameter

from sldnet.images import IGNORE
from sldnet.model import layer_definitions
from sldnet.ranks import Ranks


class Team:
    """One rank's part. All start from the leader's weights, and apply the same mean gradient."""

    def __init__(self, solver: caffe.SGDSolver, settings: SolverParameter, ranks: Ranks) -> None:
        self._solver, self._ranks = solver, ranks
        if ranks.size == 1:
            return
        layers = layer_definitions(solver.net).layer
        # Caffe divides a loss by its batch's labelled pixels, so a rank counts by how many it has.
        # BalancedLoss counts each photo the same.
        by_pixels = settings.iter_size == 1 and not any(
            layer.type == "BalancedLoss" or layer.loss_param.HasField(name)
            for layer in layers
            for name in ("normalization", "normalize")
        )
        self._labels = solver.net.blobs[layers[0].top[1]] if by_pixels else None
        blobs, learning = {}, {}  # By their memory, which the two streams share.
        for layer in layers:
            for index, blob in enumerate(solver.net.params.get(layer.name, [])):
                blobs[address := blob.data.ctypes.data] = blob
                if index >= len(layer.param) or layer.param[index].lr_mult:
                    learning[address] = blob
        for blob in blobs.values():
            blob.data[...] = ranks.broadcast(blob.data)
        self._learning = list(learning.values())
        self._gradients = np.empty(sum(blob.count for blob in self._learning), np.float32)
        solver.add_callback(lambda: None, self._average_gradients)

    @classmethod
    def lead(
        cls, solver: caffe.SGDSolver, settings: SolverParameter, snapshot: Path | None, ranks: Ranks
    ) -> "Team":
        """Has the other ranks join a solver that was restored from `snapshot`, if from any."""
        caffe.set_solver_count(ranks.size)
        ranks.broadcast(partial(_follow, settings, snapshot))
        ranks.gather(None)
        return cls(solver, settings, ranks)

    def step(self) -> float:
        """Returns the loss over all the ranks' batches."""
        self._ranks.broadcast(None)
        with self._ranks.sharing_errors():
            self._solver.step(1)
        return self._loss if self._ranks.size > 1 else float(self._solver.smoothed_loss)

    def _average_gradients(self) -> None:
        pixels = np.count_nonzero(self._labels.data != IGNORE) if self._labels else 1
        counts, losses = np.transpose(self._ranks.gather((pixels, self._solver.smoothed_loss)))
        shares = counts / (counts.sum() or 1)
        self._loss = float(shares @ losses)
        parts = np.split(self._gradients, np.cumsum([blob.count for blob in self._learning[:-1]]))
        for blob, part in zip(self._learning, parts, strict=True):
            np.multiply(blob.diff.ravel(), np.float32(shares[self._ranks.rank]), out=part)
        self._ranks.sum(self._gradients)
        for blob, part in zip(self._learning, parts, strict=True):
            blob.diff[...] = part.reshape(blob.diff.shape)


def _follow(settings: SolverParameter, snapshot: Path | None, ranks: Ranks) -> None:
    # The launcher passes a signal to every rank. The leader then saves, and ends the others.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    caffe.set_solver_count(ranks.size)
    caffe.set_solver_rank(ranks.rank)
    with ranks.sharing_errors():
        solver = caffe.get_solver(settings)
        if snapshot:
            solver.restore(str(snapshot))
        ranks.gather(None)
    team = Team(solver, settings, ranks)
    while True:
        team.step()
