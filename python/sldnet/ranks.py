"""One command on several processes, under `mpirun`.

Rank 0 leads: it runs the command as a lone process would, and so owns every check, lock and
message. The others wait for the tasks that it sends them.
"""

import os
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from sldnet.console import explain
from sldnet.errors import SldnetError

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm
    from numpy.typing import NDArray

Value = TypeVar("Value")
Task = Callable[["Ranks"], object]

# Set by the launchers of Open MPI, and of MPICH and its kin. PMIx gives only the rank.
SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
POLL_SECONDS = 0.0005


class Ranks:
    """Every rank must call the same methods in the same order."""

    def __init__(self, world: "Intracomm | None" = None) -> None:
        self._world = world
        self.rank, self.size = (world.rank, world.size) if world else (0, 1)

    def broadcast(self, value: Value) -> Value:
        """The leader's value. On the others, the leader's exit ends their task here."""
        if not self._world:
            return value
        self._meet()
        # Left to itself, mpi4py would unpickle a second copy for the leader.
        message = self._world.bcast(None if self.rank else pickle.dumps(value))
        if self.rank and isinstance(value := pickle.loads(message), _Dismissed):
            raise value
        return value

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, unless one has failed."""
        values = self._exchange(value)
        for rank, other in enumerate(values):
            if isinstance(other, _Failure):
                raise _SharedError(f"rank {rank}: {other.message}")
        return values

    def sum(self, values: "NDArray[Any]") -> None:
        """Adds up an array over the ranks, in place."""
        if self._world:
            from mpi4py import MPI

            self._world.Allreduce(MPI.IN_PLACE, values)

    @contextmanager
    def sharing_errors(self) -> Iterator[None]:
        """Sends an error to the `gather` that this rank was on its way to."""
        try:
            yield
        except _SharedError:
            raise
        except Exception as error:
            if not self._world or (message := explain(error)) is None:
                raise
            self._exchange(_Failure(message))
            raise _SharedError(message) if self.rank else error from None

    def each(self, task: Callable[["Ranks"], Value]) -> list[Value]:
        """For the leader: runs a task, which must pickle, on every rank. Returns all results."""
        return self.broadcast(_Gathered(task))(self)

    def serve(self) -> None:
        """For the others: runs the leader's tasks until it is done."""
        with suppress(_Dismissed):
            while True:
                with suppress(_SharedError):  # The leader tells the user.
                    self.broadcast(lambda _: None)(self)

    def _exchange(self, value: object) -> list[Any]:
        if not self._world:
            return [value]
        self._meet()
        return self._world.allgather(value)

    def _meet(self) -> None:
        """MPI's own waits spin, which would take cores from the ranks that have work."""
        assert self._world
        barrier = self._world.Ibarrier()
        while not barrier.Test():
            time.sleep(POLL_SECONDS)


ALONE = Ranks()


def run_on_ranks(command: Callable[[Ranks], int | None]) -> int | None:
    """Runs a command on the leader, with the others at its call. Do so before Caffe is imported."""
    sizes = {os.environ[name] for name in SIZE_VARIABLES if name in os.environ}
    if sizes == {"1"} or not (sizes or "PMIX_RANK" in os.environ):
        return command(ALONE)
    world = _world(sizes)
    ranks = Ranks(world)
    try:
        if ranks.rank:
            ranks.serve()
            return None
        status = command(ranks)
    except BaseException as error:
        is_expected = isinstance(error, Exception) and explain(error) is not None
        if ranks.rank == 0 and (is_expected or isinstance(error, SystemExit)):
            ranks.broadcast(_Dismissed())
        else:  # The others may be waiting anywhere.
            from mpi4py.run import set_abort_status

            set_abort_status(1)
        raise
    ranks.broadcast(_Dismissed())
    return status


def _world(launched_sizes: set[str]) -> "Intracomm":
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise SldnetError(
            f"running under MPI takes mpi4py, sldnet's extra `mpi`, and an MPI library: {error}"
        ) from None
    world = MPI.COMM_WORLD
    if launched_sizes - {str(world.size)}:
        raise SldnetError(
            "mpi4py loaded another MPI than the one that this mpirun belongs to, so the ranks "
            "cannot find each other; use the mpirun that came with that library"
        )
    # Ranks that may run on the same cores divide them.
    cores = os.sched_getaffinity(0)
    rivals = world.Split_type(MPI.COMM_TYPE_SHARED).allgather(cores).count(cores)
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, len(cores) // rivals)))
    return world


class _Gathered(NamedTuple):
    task: Task

    def __call__(self, ranks: Ranks) -> list[Any]:
        with ranks.sharing_errors():
            return ranks.gather(self.task(ranks))


class _Failure(NamedTuple):
    message: str


class _SharedError(SldnetError):
    """An error that every rank has learnt of."""


class _Dismissed(Exception):
    """Sent by the leader when it has no more tasks."""
