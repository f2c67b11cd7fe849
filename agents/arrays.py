"""Array types, growth and compilation, as the learners share them."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
State = dict[str, Array]
Function = TypeVar("Function", bound=Callable[..., Any])

CACHE_LINE = 64


def grown(array: Array, size: int, axis: int = 1) -> Array:
    """`array`, padded with zeros to at least `size` along `axis`. Growth is geometric, so cost is linear."""
    old = array.shape[axis]
    if size <= old:
        return array
    shape = list(array.shape)
    shape[axis] = max(size, old * 3 // 2)
    # Rows that start on a cache line take half the misses to read at random.
    count = math.prod(shape)
    spare = np.zeros(count + CACHE_LINE, array.dtype)
    skip = -spare.ctypes.data % CACHE_LINE // array.itemsize
    larger = spare[skip : skip + count].reshape(shape)
    larger[(slice(None),) * axis + (slice(old),)] = array
    return larger


def prefixed(prefix: str, state: Mapping[str, Array]) -> State:
    return {f"{prefix}/{name}": array for name, array in state.items()}


def section(prefix: str, state: Mapping[str, Array]) -> State:
    """The inverse of `prefixed`."""
    return {name.removeprefix(f"{prefix}/"): state[name] for name in state if name.startswith(f"{prefix}/")}


def kernel(function: Function) -> Function:
    """Compile with numba. Its cache watches one file, so no result may depend on another file's kernel."""
    import numba

    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "forceinline": True}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # nowhere to write a cache
        return cast(Function, numba.njit(**options)(function))
