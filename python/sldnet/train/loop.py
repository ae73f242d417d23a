"""The training loop.

At a validation it writes the losses, the snapshot, the model if that is the best so far, and the
history, in this order and each in one step. Wherever it is killed, a resumed run finds out from
them what is left to do, and does just what the first would have done.
"""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import caffe
from caffe.proto.caffe_pb2 import SolverParameter

from sldnet.console import warn
from sldnet.dataset import Sample
from sldnet.errors import SldnetError
from sldnet.model import Model
from sldnet.ranks import ALONE, Ranks
from sldnet.train.history import History, Row
from sldnet.train.progress import Progress, describe, say
from sldnet.train.run_folder import RunFolder
from sldnet.train.team import Team
from sldnet.train.validation import validate

SNAPSHOT_SECONDS = 120
SNAPSHOTS_KEPT = 2
RUNAWAY_PERCENT = 50  # Of deformable samples outside the map.


@dataclass(frozen=True)
class Outcome:
    """A finished run."""

    folder: RunFolder
    iterations: int
    minutes: float  # Spent in training steps.
    best: Row  # The validation of the model that was kept.


def outcome_of(folder: RunFolder, iterations: int) -> Outcome | None:
    """The outcome, if the run in this folder has finished."""
    history = History(folder.path)
    if history.validated_up_to < iterations:
        return None
    if not folder.model.exists():
        raise SldnetError(
            f"{folder.model}: is gone from a finished run; put it back, or choose another --out"
        )
    return Outcome(folder, iterations, history.validations[-1]["minutes"], history.best)


class Loop:
    """Drives a solver. Its `test_interval` sets how often the deploy graph is validated."""

    def __init__(self, settings: SolverParameter, folder: RunFolder, ranks: Ranks = ALONE) -> None:
        self._settings, self._folder, self._ranks = settings, folder, ranks
        self._history = History(folder.path)
        self._signal = 0
        self._driven = _driven(settings, folder)
        self.solver = caffe.get_solver(self._driven)

    def run(self, validation: Sequence[Sample]) -> Outcome:
        team = Team.lead(self.solver, self._driven, self._resume(), self._ranks)
        try:
            with self._catching_signals():
                self._train(team, validation)
        except (SldnetError, OSError) as error:  # Caffe's own errors say what is kept.
            newest = next(iter(self._folder.snapshots()), None)
            kept = f"The last good snapshot is kept: {newest}" if newest else "No snapshot was made"
            raise SldnetError(f"{error} (at iteration {self.solver.iter}). {kept}") from None
        outcome = outcome_of(self._folder, self._settings.max_iter)
        assert outcome is not None
        return outcome

    def _resume(self) -> Path | None:
        """Returns the snapshot that it went back to."""
        snapshots, restored = self._folder.snapshots(), None
        for snapshot in snapshots:
            try:
                self.solver.restore(str(snapshot))
            except caffe.Error as error:
                if snapshot == snapshots[-1]:
                    raise
                warn(f"{error}; going back to the snapshot before it")
            else:
                say(f"Resuming at iteration {self.solver.iter}")
                restored = snapshot
                break
        self._history.rewind(self.solver.iter)
        self._saved_iteration, self._saved_at = self.solver.iter, time.monotonic()
        return restored

    def _train(self, team: Team, validation: Sequence[Sample]) -> None:
        settings, solver = self._settings, self.solver
        with closing(Progress(solver.iter, settings.max_iter)) as progress:
            while True:
                is_last = solver.iter >= settings.max_iter
                if solver.iter > self._history.validated_up_to and (
                    is_last or solver.iter % settings.test_interval == 0
                ):
                    self._snapshot()
                    self._validate(validation)
                if is_last:
                    return
                if self._is_time_to_snapshot():
                    self._snapshot()
                self._stop_if_asked()
                started = time.monotonic()
                loss = team.step()
                seconds = time.monotonic() - started
                self._history.add_step(solver.iter, loss, seconds)
                progress.show(self._history.steps)

    def _is_time_to_snapshot(self) -> bool:
        every, seconds = self._settings.snapshot, self._settings.snapshot_seconds
        is_overdue = time.monotonic() - self._saved_at > (seconds or SNAPSHOT_SECONDS)
        return bool(is_overdue or (every and self.solver.iter % every == 0))

    def _snapshot(self) -> None:
        if self.solver.iter != self._saved_iteration:
            self._history.save_steps()
            self.solver.snapshot()
        self._saved_iteration, self._saved_at = self.solver.iter, time.monotonic()

    def _validate(self, samples: Sequence[Sample]) -> None:
        model = Model.from_net(self.solver.net)
        measures = validate(model, samples, self._stop_if_asked)
        row = self._history.add_validation(self.solver.iter, measures)
        is_best = row is self._history.best
        if is_best:
            model.save(self._folder.model)
        self._history.save_validations()
        say(f"Iteration {self.solver.iter}: {describe(row)}{' (kept)' * is_best}")
        if row.get("percent_outside", 0) > RUNAWAY_PERCENT:
            warn(
                "most deformable samples have left the map; a lower learning rate keeps them on it"
            )

    def _stop_if_asked(self) -> None:
        if self._signal:
            self._snapshot()
            say(f"Stopped at iteration {self.solver.iter}. The same command resumes the run.")
            raise SystemExit(128 + self._signal)

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        def note(number: int, _frame: object) -> None:
            self._signal = number

        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
            numbers.append(signal.SIGHUP)
        previous = {number: signal.signal(number, note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)


def _driven(settings: SolverParameter, folder: RunFolder) -> SolverParameter:
    """The same solver, but that it leaves testing and the times of snapshots to the loop."""
    driven = SolverParameter()
    driven.CopyFrom(settings)
    for field, _ in settings.ListFields():
        if field.name.startswith(("test_", "snapshot")) or field.name in (
            "display",
            "average_loss",
        ):
            driven.ClearField(field.name)
    driven.snapshot_prefix = str(folder.snapshot_prefix)
    driven.snapshot_keep = settings.snapshot_keep or SNAPSHOTS_KEPT
    return driven
