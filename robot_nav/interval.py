"""A mean over episodes with its 95% interval, and the verdict that follows from the gap's."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 0.05  # As a share of the largest absolute return.


class Estimate(NamedTuple):
    """A mean and the ends of its interval. Whatever is not known is NaN, and so compares as False."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        if math.isnan(self.low):
            return f"{shown(self.mean)} (no interval)"
        return f"{shown(self.mean)} (95% interval {shown(self.low)} to {shown(self.high)})"


UNKNOWN = Estimate(math.nan, math.nan, math.nan)


def shown(number: float) -> str:
    """To three digits or so, and with no exponent unless it is huge or tiny."""
    return f"{number:,.0f}" if 100 <= abs(number) < 1e7 else f"{number:.3g}"


def estimate(samples: NDArray[np.float64], unseen: float = 0.0, slack: float = 0.0) -> Estimate:
    """Student's interval, widened for skew and for rare outcomes, of which a sample often has too few.

    The side with the longer tail gets the first Cornish-Fisher term, as in Johnson's modified t test.
    An outcome may have a chance of 3 / n and still be missed by n episodes. So each side allows for that share
    of further episodes like the most extreme on that side, or `unseen` away from the mean if that is more.
    `slack` is an error that no number of episodes would remove.
    """
    from scipy.special import stdtrit  # It is slow to import, and most commands need no interval.

    count, mean = len(samples), float(samples.mean())
    if count < 2:
        return Estimate(mean, -math.inf, math.inf)
    t, spread = stdtrit(count - 1, 0.975), samples.std(ddof=1)
    skew = np.mean(((samples - mean) / spread) ** 3) if spread else 0.0
    lean = float(skew * spread * (2 * t**2 + 1) / (6 * count))
    below, above = (
        math.hypot(t * spread / math.sqrt(count), 3 / count * max(reach, unseen)) + max(extra, 0) + slack
        for reach, extra in ((mean - samples.min(), -lean), (samples.max() - mean, lean))
    )
    return Estimate(mean, mean - below, mean + above)


def verdict_on(gap: Estimate, largest_return: float) -> str:
    tolerance = TOLERANCE * largest_return
    if gap.low > tolerance:
        return "too high"
    if gap.high < -tolerance:
        return "too low"
    return "about right" if gap.low >= -3 * tolerance and gap.high <= 3 * tolerance else "unclear"
