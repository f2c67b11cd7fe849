"""An output that adapts to the scale of the values: Pop-Art (van Hasselt, Guez, Hessel, Mnih and Silver, 2016).

A value is output × σ + μ, where μ and σ are the mean and the standard deviation of recent targets. The network then
learns numbers of about size 1, whatever the rewards are. When μ or σ moves, the output layer is changed to make up
for it, so that no value changes.
"""

import math

import numpy as np

from agents.approximators.network.architecture import OFFSET, STRETCH, UNIT
from agents.arrays import Array, State
from robot_nav.jit import in_place_kernel

BATCHES = 500  # that the mean and the standard deviation remember
# Targets that are all alike would give σ = 0. So σ is at least these shares of |μ| and of half the range of values.
LEAST_OF_MEAN, LEAST_OF_RANGE = 0.01, 1e-6


@in_place_kernel
def _take_in(
    targets: Array, valid: Array, least: Array, moments: Array, scales: Array, factors: Array, shifts: Array
) -> None:
    for run in range(len(valid)):
        count, total, squares = 0, 0.0, 0.0
        for row in range(len(targets)):
            for place in range(valid.shape[1]):
                if valid[run, place]:
                    target = np.float64(targets[row, run, place])
                    count, total, squares = count + 1, total + target, squares + target * target
        factors[run], shifts[run] = 1, 0
        if not count:
            continue
        moments[run, 0] += 1
        share = 1 / min(moments[run, 0], BATCHES)
        moments[run, 1] += share * (total / count - moments[run, 1])
        moments[run, 2] += share * (squares / count - moments[run, 2])
        mean, old_mean, old_spread = moments[run, 1], scales[run, OFFSET], scales[run, STRETCH]
        spread = math.sqrt(max(moments[run, 2] - mean * mean, 0))
        scales[run, OFFSET] = mean
        scales[run, STRETCH] = scales[run, UNIT] = max(spread, LEAST_OF_MEAN * abs(mean), least[run])
        factors[run] = old_spread / scales[run, STRETCH]
        shifts[run] = (old_mean - scales[run, OFFSET]) / scales[run, STRETCH]


class AdaptiveScale:
    """It keeps μ and σ in the network's `scales`, and σ also in `unit`, the (runs,) unit of value."""

    def __init__(self, unit: Array, scales: Array) -> None:
        self.unit, self.scales, self.least = unit, scales, LEAST_OF_RANGE * unit
        # The batches seen, and the targets' mean and mean square. The first values, all 0, count as one batch.
        self.moments = np.tile([1.0, 0, 0], (len(unit), 1))
        self._changes = np.zeros_like(unit), np.zeros_like(unit)
        scales[:, STRETCH] = scales[:, UNIT] = unit[:] = self.least

    def take_in(self, targets: Array, valid: Array) -> tuple[Array, Array]:
        """Of (rows, runs, B) targets. Gives each run's factor and shift, by which its outputs must change."""
        _take_in(targets, valid, self.least, self.moments, self.scales, *self._changes)
        self.unit[:] = self.scales[:, UNIT]
        return self._changes

    def state(self) -> State:
        return {"moments": self.moments, "scales": self.scales}

    def restore(self, state: State) -> None:
        self.moments[:], self.scales[:] = state["moments"], state["scales"]
        self.unit[:] = self.scales[:, UNIT]
