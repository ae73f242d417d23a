"""Runs each contender in a process of its own: warm up, check the answer, then time it."""

import importlib
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Answer = Sequence[NDArray[Any]]
Row = dict[str, object]

OURS = "sldnet"


@dataclass(frozen=True)
class Work:
    """What a contender's set-up returns."""

    run: Callable[[], Answer]
    pid: int = field(default_factory=os.getpid)  # The process whose memory counts.
    close: Callable[[], object] = lambda: None
    # What is timed, if `run` also fetches its answer from a device.
    repeat: Callable[[], Answer] | None = None


@dataclass(frozen=True)
class Contender:
    name: str
    precision: str
    # "module.function" below benchmarks.contenders. Only its own process imports it.
    set_up: str
    arguments: Mapping[str, object] = field(default_factory=dict)
    same_answer: bool = True  # False for a yardstick that computes something else.


@dataclass(frozen=True)
class Case:
    name: str
    task: object  # What every contender's set-up is given, with its precision.
    contenders: Sequence[Contender]
    seconds: float  # How long to go on repeating each one.
    environment: Mapping[str, str] = field(default_factory=dict)
    # Training moves on with each run, so later answers also check the gradients and the update.
    answers_to_check: int = 1
    # How far an answer may lie from the first contender's: see `difference`.
    tolerances: Mapping[str, float] = field(default_factory=lambda: {"fp32": 0.005, "bf16": 0.03})

    def only(self, peer: str) -> Self:
        """With ourselves, and the contenders whose names hold this text."""
        kept = [c for c in self.contenders if c.name == OURS or peer.lower() in c.name.lower()]
        return replace(self, contenders=kept)


class Disagreement(Exception):
    pass


def compete(case: Case) -> Iterator[Row]:
    expected: list[Answer] = []
    for contender in case.contenders:
        with (
            _environment(case.environment),
            ProcessPoolExecutor(1, get_context("spawn")) as process,
        ):
            try:
                answer, libraries = process.submit(_warm_up, contender, case.task).result()
                answers = [answer]
                _check(case, contender, answers, expected)
                timing = process.submit(_time, case.seconds, case.answers_to_check - 1)
                times, later_answers, peak = timing.result()
            finally:
                process.submit(_close)
        answers += later_answers
        expected = expected or answers
        row: Row = {
            "case": case.name,
            "precision": contender.precision,
            "contender": contender.name,
            "ms": round(1000 * statistics.median(times), 2),
            "repeats": len(times),
            "peak_mb": round(peak / 1e6),
            "libraries_mb": round(libraries / 1e6),  # The part of that peak that imports take.
            "difference": _check(case, contender, answers, expected),
        }
        print(*(f"{key}={value}" for key, value in row.items()), sep=", ", file=sys.stderr)
        yield row


def difference(answer: NDArray[Any], expected: NDArray[Any]) -> float:
    """For masks, the share of pixels that differ. For numbers, the relative Euclidean distance."""
    if expected.dtype == np.uint8:
        return float(np.mean(answer != expected))
    return float(np.linalg.norm(answer - expected) / np.linalg.norm(expected))


def _check(case: Case, contender: Contender, answers: list[Answer], expected: list[Answer]) -> str:
    if contender is case.contenders[0] or not contender.same_answer:
        return ""
    worst = np.max(
        [
            difference(*arrays)
            for pair in zip(answers, expected, strict=False)
            for arrays in zip(*pair, strict=True)
        ]
    )
    if not worst <= case.tolerances[contender.precision]:
        raise Disagreement(
            f"{case.name}: {contender.name} in {contender.precision} differs from "
            f"{case.contenders[0].name} by {worst:.2g}"
        )
    return f"{worst:.1e}"


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


# The rest runs in the contender's process.

_work: list[Work] = []


def _warm_up(contender: Contender, task: object) -> tuple[Answer, int]:
    module, function = contender.set_up.split(".")
    set_up = getattr(importlib.import_module(f"benchmarks.contenders.{module}"), function)
    libraries = peak_memory(os.getpid())
    _work.append(set_up(task, contender.precision, **contender.arguments))
    return _work[0].run(), libraries


def _time(seconds: float, answer_count: int) -> tuple[list[float], list[Answer], int]:
    (work,) = _work
    times: list[float] = []
    answers: list[Answer] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        answer = (work.repeat or work.run)()
        times.append(time.perf_counter() - start)
        if len(answers) < answer_count:
            answers.append(answer)
        del answer
    return times, answers, peak_memory(work.pid)


def _close() -> None:
    for work in _work:
        work.close()


def peak_memory(pid: int) -> int:
    """The most bytes that a process has had resident. getrusage would count its parent's too."""
    status = Path(f"/proc/{pid}/status").read_text()
    kilobytes = status.partition("VmHWM:")[2].split()  # Some sandboxes do not say.
    return 1024 * int(kilobytes[0]) if kilobytes else 0
