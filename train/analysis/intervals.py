"""95% confidence intervals for a mean over seeds.

A few seeds can miss a rare collapse. A measure with a known range, such as a success rate, limits the harm that a
missed seed could do, and its interval allows for that. Any other interval is only of seeds like those that were seen.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robot_nav.interval import Estimate
from robot_nav.measures.declared import MEASURES
from train.formatting import with_interval

Floats = NDArray[np.float64]

CONFIDENCE = 0.95
UNBOUNDED = (-math.inf, math.inf)
SHARE = (0.0, 1.0)

MEANING = (
    "Intervals are 95% intervals for the mean over seeds. That of a share, such as success, allows for seeds that "
    "were not run: 8 successes in 8 give 0.63 to 1. That of a value, a return or a difference is Student's, and is "
    "only of seeds like those seen, so it leaves out a collapse too rare to be among them. If they all agree "
    "exactly, there is none."
)

_TAIL = (1 - CONFIDENCE) / 2


class SeedEstimate(Estimate):
    """A mean over seeds, written as tables and pages show it."""

    def text(self, places: int = 2) -> str:
        return with_interval(*self, places)

    def __str__(self) -> str:
        return self.text()


def intervals(values: ArrayLike, within: tuple[float, float] = UNBOUNDED) -> tuple[Floats, Floats, Floats]:
    """The mean over axis 0 and its interval, as `(mean, low, high)`. Each has the shape of `values[0]`.

    `within` is the range in which every value must lie. Values that are not finite are left out. The mean of
    none is NaN, and so is the interval of one.
    """
    array = np.asarray(values, dtype=np.float64)
    known = np.isfinite(array)
    count = known.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        # In units of the largest value, so that the squares of values that have blown up stay finite.
        unit = np.abs(array).max(axis=0, where=known, initial=np.finfo(np.float64).tiny)
        scaled = array / unit
        mean = scaled.sum(axis=0, where=known) / count
        if np.isfinite(within).all():
            ends = [_end_towards(bound, array, known) for bound in within]
        else:
            variance = ((scaled - mean) ** 2).sum(axis=0, where=known) / (count - 1)
            ends = [unit * (mean + side * _students_half_width(variance, count)) for side in (-1, 1)]
        low, high = (np.where(count > 1, np.clip(end, *within), np.nan) for end in ends)
        return np.asarray(unit * mean), low, high


def _students_half_width(variance: Floats, count: NDArray[np.intp]) -> Floats:
    """Values that all agree say nothing of how far another may lie, so they have none."""
    from scipy.special import stdtrit  # It is slow to import, which only what shows an interval should pay.

    return np.where(variance > 0, stdtrit(count - 1, 1 - _TAIL) * np.sqrt(variance / count), np.nan)


def _end_towards(bound: float, values: Floats, known: NDArray[np.bool_]) -> Floats:
    """The end of the interval on the side of `bound`, which no value can pass. It is Gaffke's bound.

    One more seed is imagined at the bound, and all are given random weights that add up to 1. The end is what their
    weighted mean passes 2.5 times in 100. That mean is taken to follow the beta distribution with its own range, mean
    and variance. For seeds that either succeed or fail, this is exactly the binomial interval of Clopper and Pearson.
    """
    from scipy.special import betaincinv

    distances = np.where(known, values - bound, 0.0)
    farthest = distances.min(axis=0, initial=0) + distances.max(axis=0, initial=0)  # One of the two is 0.
    shares, seeds = distances / farthest, known.sum(axis=0) + 1
    mean = shares.sum(axis=0) / seeds
    variance = ((shares**2).sum(axis=0) / seeds - mean**2) / (seeds + 1)
    size = mean * (1 - mean) / variance - 1
    return np.where(
        farthest == 0, bound, bound + farthest * betaincinv(size * mean, size * (1 - mean), _TAIL)
    )


def estimate(per_seed: ArrayLike, within: tuple[float, float] = UNBOUNDED) -> SeedEstimate:
    """`intervals` for one value a seed. For a paired comparison, pass each seed's difference."""
    return SeedEstimate(*map(float, intervals(per_seed, within)))


def share(per_seed: ArrayLike) -> SeedEstimate:
    """`estimate` for values between 0 and 1."""
    return estimate(per_seed, SHARE)


def share_lost(per_seed: ArrayLike) -> SeedEstimate:
    """`estimate` for each seed's loss of success by some change, where a small loss would be news too.

    A steady loss shows that the change does harm. To show that it does none, a rare collapse must be ruled out.
    So the upper end allows for seeds that were not run.
    """
    seen, possible = estimate(per_seed), estimate(per_seed, (-1, 1))
    return seen._replace(low=possible.low if math.isnan(seen.low) else seen.low, high=possible.high)


def possible_range(measure: str) -> tuple[float, float]:
    """Where the mean of a measure must lie, whatever the task."""
    declared = MEASURES.get(measure)
    return (declared.low, declared.high) if declared else UNBOUNDED
