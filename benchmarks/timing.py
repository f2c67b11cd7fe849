"""What every benchmark shares: a row of the table, and a stopwatch."""

import timeit
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    """Work timed beside its peer in the same run. `ours`, `peer` and `target` are for display."""

    work: str
    ours: str
    peer: str
    ratio: float
    target: str
    met: bool


def best_time(work: Callable[[], object], number: int = 1, repeat: int = 5) -> float:
    """Seconds a call, from the best of `repeat` rounds of `number` calls, after one call to warm up."""
    work()
    return min(timeit.repeat(work, number=number, repeat=repeat)) / number
