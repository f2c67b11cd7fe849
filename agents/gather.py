"""Reads at random places in large arrays. Unless each is asked for ahead, waiting for memory is most of the time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from agents.arrays import CACHE_LINE, Array, kernel

ROWS_AHEAD, LISTS_AHEAD = 32, 3


def _define_prefetch(_context: Any, address: Any) -> Any:
    """Ask the processor to start loading an address. It never faults."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        flag, pointer = ir.IntType(32), builder.inttoptr(arguments[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, flag(0), flag(3), flag(1)])  # to read, and keep, data

    return types.void(address), generate


_prefetch: Any = intrinsic(_define_prefetch)


@kernel
def prefetch_row(rows: Array, row: int) -> None:
    """It changes no result, so other files' kernels may call it whatever their cache holds."""
    for offset in range(0, rows.strides[0], CACHE_LINE):
        _prefetch(rows.ctypes.data + np.uint64(row * rows.strides[0] + offset))


@kernel
def weighted_sums(
    values: Array, keys: Array, weights: Array, picks: Array, needed: Array, out: Array
) -> None:
    """Fill (kinds, runs, B) `out` with the weighted values of the neighbours that each of `picks` keeps."""
    runs, size = picks.shape
    _, capacity, kinds, k = keys.shape
    key_rows, weight_rows = keys.reshape(-1, kinds * k), weights.reshape(-1, kinds * k)
    for run in range(runs):
        for place in range(size):
            coming = run * capacity + picks[run, min(place + LISTS_AHEAD, size - 1)]
            prefetch_row(key_rows, coming)
            prefetch_row(weight_rows, coming)
            if needed[run, place]:
                pick = np.uint64(picks[run, place])
                for kind in range(kinds):
                    total = np.float32(0)
                    for n in range(k):
                        neighbour: Any = np.int32(keys[run, pick, kind, n])  # -1 is no one, and has no weight
                        total += weights[run, pick, kind, n] * values[run, np.uint64(max(neighbour, 0))]
                    out[kind, run, place] = total


@kernel
def rows_at(rows: Array, places: Array) -> Array:
    """rows[places]"""
    out = np.empty((len(places), rows.shape[1]), rows.dtype)
    for index in range(len(places)):
        prefetch_row(rows, places[min(index + ROWS_AHEAD, len(places) - 1)])
        for column in range(rows.shape[1]):
            out[index, column] = rows[np.uint64(places[index]), column]
    return out
