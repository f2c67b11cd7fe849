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
def weighted_sums(
    values: Array, keys: Array, weights: Array, picks: Array, needed: Array, out: Array
) -> None:
    """Fill (kinds, runs, B) `out` with the weighted values of the neighbours that each of `picks` keeps."""
    runs, size = picks.shape
    _, _, kinds, k = keys.shape
    for run in range(runs):
        for place in range(size):
            coming = run * keys.shape[1] + picks[run, min(place + LISTS_AHEAD, size - 1)]
            for offset in range(0, keys.strides[1], CACHE_LINE):
                _prefetch(keys.ctypes.data + np.uint64(coming * keys.strides[1] + offset))
            for offset in range(0, weights.strides[1], CACHE_LINE):
                _prefetch(weights.ctypes.data + np.uint64(coming * weights.strides[1] + offset))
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
        coming = places[min(index + ROWS_AHEAD, len(places) - 1)]
        _prefetch(rows.ctypes.data + np.uint64(coming * rows.strides[0]))
        for column in range(rows.shape[1]):
            out[index, column] = rows[np.uint64(places[index]), column]
    return out
