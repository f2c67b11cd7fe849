"""Confidence intervals over seeds."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

RESAMPLES = 2000
_TAIL = 0.025
# Columns resampled at a time, which keeps the scratch arrays near 16 MB each.
_BLOCK = 1000


def bootstrap(values: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """The mean over axis 0 and its 95% percentile interval, as `(mean, low, high)`.

    Each has the shape of `values[0]`. Values that are not finite are left out. The mean of
    none is NaN, and so is the interval of fewer than two, since one value shows no spread.
    The result for a column depends on its finite values alone, and is the same on every call.
    """
    array = np.asarray(values, dtype=np.float64)
    shape = array.shape[1:]
    columns = array.reshape(len(array), int(np.prod(shape)))
    finite = np.isfinite(columns)
    counts = finite.sum(axis=0)
    # Sorting moves the gaps to the end, and frees the result from the order of the seeds.
    packed = np.sort(np.where(finite, columns, np.nan), axis=0)
    mean, low, high = np.full((3, columns.shape[1]), np.nan)
    for count in np.unique(counts[counts > 0]):
        chosen = np.flatnonzero(counts == count)
        mean[chosen] = packed[:count, chosen].mean(axis=0)
        if count == 1:
            continue
        draws = np.random.default_rng(0).multinomial(count, [1 / count] * count, size=RESAMPLES)
        for start in range(0, len(chosen), _BLOCK):
            block = chosen[start : start + _BLOCK]
            # Centred, so that equal values give an interval of exactly no width.
            deviations = (packed[:count, block] - mean[block]).T @ (draws.T / count)
            deviations.sort(axis=1)
            outside = round(_TAIL * RESAMPLES)
            low[block] = mean[block] + np.minimum(deviations[:, outside], 0)
            high[block] = mean[block] + np.maximum(deviations[:, -1 - outside], 0)
    return mean.reshape(shape), low.reshape(shape), high.reshape(shape)
