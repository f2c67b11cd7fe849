"""Ask for rows of a large array before they are read. Otherwise, waiting for memory is most of the time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from agents.arrays import CACHE_LINE, Array
from agents.jit import inlined
from agents.vectors import Pointer, at, read_as, start_of


def _define_prefetch(_context: Any, address: Any) -> Any:
    """Ask the processor to start loading an address. It never faults."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        flag, pointer = ir.IntType(32), builder.bitcast(arguments[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, flag(0), flag(3), flag(1)])  # to read, and keep, data

    return types.void(address), generate


_prefetch: Any = intrinsic(_define_prefetch)


@inlined
def prefetch(start: Pointer, count: int) -> None:
    """Ask for `count` numbers of 4 bytes."""
    for offset in range(0, count, CACHE_LINE // 4):
        _prefetch(at(start, offset))


@inlined
def prefetch_row(rows: Array, row: int) -> None:
    prefetch(read_as(at(start_of(rows), row * rows.shape[1]), np.float32), rows.strides[0] // 4)
