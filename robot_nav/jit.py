"""numba decorators whose disk cache is never stale and never required."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def _digest_of_compiled_sources() -> str:
    package = Path(__file__).parent
    sources = [package / "jit.py", package / "world.py", *sorted(package.glob("kernels/*.py"))]
    contents = b"".join(source.read_bytes() for source in sources if source.is_file())
    return hashlib.sha256(contents).hexdigest()[:12]


_SOURCES_DIGEST = _digest_of_compiled_sources()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on first use, and cache it on disk where possible."""
    # numba checks only the function's own file for edits, but names its cache after the function.
    function.__qualname__ += f"_{_SOURCES_DIGEST}"
    try:
        compiled = numba.njit(cache=True, error_model="numpy")(function)
    except RuntimeError:  # No folder to cache in can be written to.
        compiled = numba.njit(error_model="numpy")(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Let kernels call a function. From Python it stays an ordinary one."""
    register_jitable(error_model="numpy", forceinline=True)(function)
    return function
