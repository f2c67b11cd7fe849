"""Compile a function with numba, and keep the result on disk for the next process."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# numba notices edits to a kernel's own file only. These files hold what other files' kernels call.
_SHARED_SOURCES = (
    "jit.py",
    "arrays.py",
    "prefetch.py",
    "randomness.py",
    "vectors.py",
    "replay/memory.py",
    "approximators/instance/keys.py",
    "approximators/network/architecture.py",
    "approximators/network/kernel/*.py",
)
_FILES = [path for pattern in _SHARED_SOURCES for path in sorted(Path(__file__).parent.glob(pattern))]
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _FILES)).hexdigest()[:12]


def constants(count: int) -> list[int]:
    """0, 1, 2 and so on, as numpy's numbers. numba would compile a function anew for each Python constant."""
    return cast(list[int], list(np.arange(count)))


def _compiled(function: Function, makes_arrays: bool = False, **options: Any) -> Function:
    # Without the means to make arrays, a function is quicker both to compile and to call.
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": makes_arrays}
    return cast(Function, numba.njit(**options)(function))


def _cached(function: Function, makes_arrays: bool) -> Function:
    function.__qualname__ += f"_{_DIGEST}"  # the cache is named after the function
    try:
        return _compiled(function, makes_arrays, cache=True)
    except RuntimeError:  # nowhere to write a cache
        return _compiled(function, makes_arrays)


def kernel(function: Function) -> Function:
    """A compiled function that Python or another kernel calls. It works in the arrays that it is given."""
    return _cached(function, makes_arrays=False)


def allocating_kernel(function: Function) -> Function:
    """A `kernel` that makes arrays of its own."""
    return _cached(function, makes_arrays=True)


def inlined(function: Function) -> Function:
    """A small function that only kernels call. It becomes part of each of them."""
    return _compiled(function, forceinline=True, no_cpython_wrapper=True)


def subroutine(function: Function) -> Function:
    """A large function that only kernels call. It is compiled once for all."""
    return _compiled(function, no_cpython_wrapper=True)
