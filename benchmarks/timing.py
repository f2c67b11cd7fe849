"""What every benchmark shares: a row of the table, and a stopwatch."""

import contextlib
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

COMMAND = Path(sys.executable).with_name("robot-nav")
TURNS = 5


class Row(NamedTuple):
    """Work timed beside its peer in the same run. `ours`, `peer` and `target` are for display."""

    work: str
    ours: str
    peer: str
    ratio: float
    target: str
    met: bool


def faster(work: str, ours: str, peer: str, ratio: float, target: float) -> Row:
    return Row(work, ours, peer, ratio, f"≥ {target:g}× the speed", ratio >= target)


def no_slower(work: str, ours: str, peer: str, ratio: float, target: float) -> Row:
    return Row(work, ours, peer, ratio, f"≤ {target:g}× the time", ratio <= target)


@contextlib.contextmanager
def one_processor() -> Iterator[None]:
    """Keep this process and its children on one core, since JAX would use all of them."""
    process = psutil.Process()
    allowed = process.cpu_affinity()
    process.cpu_affinity(allowed[:1])
    try:
        yield
    finally:
        process.cpu_affinity(allowed)


def medians(*sides: Callable[[], float]) -> list[float]:
    """Each side's median result. They take turns, so that a change in the machine's load falls on all alike."""
    turns = [[side() for side in sides] for _ in range(TURNS)]
    return [statistics.median(results) for results in zip(*turns, strict=True)]


def process_time(*command: str | Path) -> float:
    return best_time(lambda: subprocess.run(command, check=True, capture_output=True), repeat=9)


def best_time(work: Callable[[], object], number: int = 1, repeat: int = 5) -> float:
    """Seconds a call, from the best of `repeat` rounds of `number` calls, after one call to warm up."""
    work()
    return min(timeit.repeat(work, number=number, repeat=repeat)) / number
