"""Bounded DQN: no return lies outside the task's range of values, so no target needs to."""

import numpy as np

from agents.arrays import Array
from robot_nav.jit import in_place_kernel


@in_place_kernel
def _clip(
    ends: Array, horizons: Array, rewards: Array, continues: Array, valid: Array, targets: Array
) -> None:
    for run in range(valid.shape[0]):
        low, high = ends[run, 0], ends[run, 1]
        for place in range(valid.shape[1]):
            if valid[run, place] and rewards[run, place] != 0:
                value = np.float32(rewards[run, place] * (horizons[run] if continues[run, place] else 1))
                low, high = min(low, value), max(high, value)
        ends[run, 0], ends[run, 1] = low, high
        for row in range(len(targets)):
            for place in range(valid.shape[1]):
                target = targets[row, run, place]
                targets[row, run, place] = low if target < low else high if target > high else target


class Bounds:
    """Each run's lowest and highest target.

    The task's range may be a guess, or hold only the means of noisy rewards. So it is widened to what each
    replayed reward could add up to: r / (1 - γ), or r if it ended its episode. Every return is a weighted mean of
    such numbers and 0, so none is cut off.
    """

    def __init__(self, low: Array, high: Array, gammas: Array) -> None:
        self.ends = np.stack([np.minimum(low, 0), np.maximum(high, 0)], 1).astype(np.float32)
        self.horizons = np.array([1 / (1 - gamma) if gamma < 1 else np.inf for gamma in gammas.tolist()])

    def clip(self, rewards: Array, continues: Array, valid: Array, targets: Array) -> None:
        """Clip (rows, runs, B) `targets` in place. The other arrays are (runs, B)."""
        _clip(self.ends, self.horizons, rewards, continues, valid, targets)
