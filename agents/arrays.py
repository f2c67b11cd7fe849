"""Array types and helpers that the learners share."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
State = dict[str, Array]

CACHE_LINE = 64


def aligned_zeros(shape: Sequence[int], dtype: DTypeLike = np.float32) -> Array:
    """Zeros that start on a cache line, which makes rows and vectors faster to read."""
    count = math.prod(shape)
    spare = np.zeros(count + CACHE_LINE, dtype)
    skip = -spare.ctypes.data % CACHE_LINE // spare.itemsize
    return spare[skip : skip + count].reshape(shape)


def grown(array: Array, size: int, axis: int = 1) -> Array:
    """`array`, padded with zeros to at least `size` along `axis`. Growth is geometric, so cost is linear."""
    old = array.shape[axis]
    if size <= old:
        return array
    shape = list(array.shape)
    shape[axis] = max(size, old * 3 // 2)
    larger = aligned_zeros(shape, array.dtype)
    larger[(slice(None),) * axis + (slice(old),)] = array
    return larger


def by_action(estimators: int, runs: int, size: int, actions: int) -> tuple[Array, Array]:
    """Zeros for values: as (estimators, actions, runs, B) for a kernel to fill, and as (estimators, runs, B, actions).

    Rules compare actions, which numpy does fastest when each action's values lie together in memory.
    """
    values = np.zeros((estimators, actions, runs, size), np.float32)
    return values, values.transpose(0, 2, 3, 1)


def keep_newest(copies: Array, present: Array, chosen: Array) -> None:
    """For the chosen runs, put the `present` estimators at the front of `copies`, and drop the oldest."""
    count = present.shape[1]
    if copies.shape[1] > count:
        copies[chosen, count:] = copies[chosen, :-count]
    copies[chosen, :count] = present[chosen]


def library_of(array: Any) -> Any:
    """numpy for an array and torch for a tensor, so that one formula can serve both."""
    return sys.modules[type(array).__module__.partition(".")[0]]


def prefixed(prefix: str, state: Mapping[str, Array]) -> State:
    return {f"{prefix}/{name}": array for name, array in state.items()}


def section(prefix: str, state: Mapping[str, Array]) -> State:
    """The inverse of `prefixed`."""
    return {name.removeprefix(f"{prefix}/"): state[name] for name in state if name.startswith(f"{prefix}/")}
