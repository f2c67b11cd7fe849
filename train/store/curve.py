"""A curve: the evaluations of one arm at one γ, over its seeds."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from agents.arrays import Array
from robot_nav.measures import declared
from train.config.plan import Arm

FINAL_EPISODES = 50
FINAL_SHARE_OF_STEPS = 0.2


def mean(values: Array, axis: int | None = None) -> Array:
    """The mean of the values that are known, and NaN where none is."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.asarray(np.nanmean(values, axis))


@dataclass(frozen=True)
class Curve:
    """The runs of one arm at one γ, at the evaluations that all of them have reached."""

    arm: Arm
    gamma: float
    seeds: tuple[int, ...]
    times: Array
    """The episode or step of each evaluation, by the arm's clock."""
    values: Array
    """(seeds, evaluations, columns)"""
    columns: tuple[str, ...]
    planned: int
    """Where the curve is to end."""
    cost: float = math.nan
    """The measured CPU seconds of training for one env step, or on a dataset for one update. NaN if unknown."""

    def __getitem__(self, column: str) -> Array:
        """(seeds, evaluations), as logged. NaN where a value is not known."""
        if column in self.columns:
            return self.values[..., self.columns.index(column)]
        if column in declared.MEASURES:
            return np.full(self.values.shape[:2], np.nan)
        raise KeyError(f"no column {column!r}; there are {', '.join(self.columns)}")

    @property
    def finished(self) -> bool:
        return bool(self.times[-1] >= self.planned)

    @property
    def final_span(self) -> int:
        """How many episodes or steps the final means cover."""
        if self.arm.clock == "episode":
            return FINAL_EPISODES
        return math.ceil(FINAL_SHARE_OF_STEPS * int(self.times[-1]))

    @property
    def diverged_runs(self) -> Array:
        """(seeds,) which runs have overflowed. They count as failures, and have no values to average."""
        return np.asarray((self["diverged"] > 0).any(axis=1))

    @property
    def diverged(self) -> int:
        return int(self.diverged_runs.sum())

    def history(self, column: str) -> Array:
        """(seeds, evaluations). Once a run has diverged, it keeps the failing scores of that evaluation."""
        values, overflowed = self[column], self["diverged"] > 0
        at_divergence = values[np.arange(len(values)), overflowed.argmax(axis=1)]
        return np.where(np.logical_or.accumulate(overflowed, axis=1), at_divergence[:, None], values)

    def final(self, column: str) -> Array:
        """(seeds,) each run's mean over the `final_span`.

        A run that has diverged counts as diverged in all of them, so what it scored just before is not used.
        """
        values = self.history(column)
        recent = mean(values[:, self.times > self.times[-1] - self.final_span], 1)
        return np.where(self.diverged_runs, values[:, -1], recent)

    def overall(self, column: str = "success_rate") -> Array:
        """(seeds,) each run's mean over all of training, as in Thrun and Schwartz's Figure 3."""
        values = self.history(column)
        return np.where(np.isnan(values[:, -1]) & self.diverged_runs, np.nan, mean(values, 1))
