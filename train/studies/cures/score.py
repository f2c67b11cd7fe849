"""The benchmark's score, policy loss + |overestimation|, and its statistics.

A *case* is one task at one γ. Where a function takes `scores`, they are (cases, seeds).
"""

from typing import NamedTuple

import numpy as np

from agents.arrays import Array
from train.analysis.intervals import CONFIDENCE, SeedEstimate, estimate
from train.store.curve import Curve
from train.tasks.robot import RobotTask

LAST_SHARE = 0.25
"""The part of training that is scored."""
MOST = 1.0
"""Neither part of the score counts for more. A run that is off by the task's largest value is already of no use."""
WORST = 2 * MOST
COLLAPSE = 0.5
"""A run has collapsed if either part of its score is larger than this."""


class RunScores(NamedTuple):
    """Each is (seeds,), a mean over the evaluations of the last part of training."""

    policy_loss: Array
    bias: Array
    """Overestimation with its sign. NaN for a run that has diverged."""
    score: Array

    @property
    def abs_bias(self) -> Array:
        """The mean size of the bias, which is the score's other part. It is not the size of the mean bias."""
        return np.asarray(self.score - self.policy_loss)

    @property
    def collapsed(self) -> Array:
        return np.asarray(np.maximum(self.policy_loss, self.abs_bias) > COLLAPSE)


def unit(curve: Curve) -> float:
    """The task's largest absolute V* at this γ. On a robot it is the goal's reward."""
    mdp = None if isinstance(curve.arm.task, RobotTask) else curve.arm.task.testbed().mdp
    return 1.0 if mdp is None else float(np.abs(mdp.optimal_q(curve.gamma).max(-1)).max())


def scored_evaluations(curve: Curve) -> Array:
    """(evaluations,) which of them count."""
    return np.asarray(curve.times > (1 - LAST_SHARE) * curve.times[-1])


def run_scores(curve: Curve) -> RunScores:
    """A run that has diverged gets the worst score."""
    loss, bias = (
        np.clip(curve[measure][:, scored_evaluations(curve)] / unit(curve), -MOST, MOST)
        for measure in ("policy_loss", "overestimation")
    )
    diverged = curve.diverged_runs
    return RunScores(
        np.where(diverged, MOST, loss.mean(1)),
        np.where(diverged, np.nan, bias.mean(1)),
        # The size is taken before any mean, so that a run that is too high cannot make up for one too low.
        np.where(diverged, WORST, (loss + np.abs(bias)).mean(1)),
    )


def middle_half(scores: Array) -> Array:
    """The places of the seeds that are left without the best quarter and the worst, in order of score."""
    seeds = scores.shape[-1]
    return np.argsort(scores, kind="stable")[..., seeds // 4 : seeds - seeds // 4]


def worst_case(scores: Array) -> SeedEstimate:
    """The largest of the cases' interquartile means, with a 95% interval for it.

    Each case has Tukey and McLaughlin's interval, the one that Yuen's test uses. The upper end is the largest of
    theirs. The case that looks worst may only have been unlucky, so the lower ends are first widened for the
    number of cases (Bonferroni's correction).
    """
    from scipy import stats

    middle = np.take_along_axis(scores, middle_half(scores), 1)
    (cases, seeds), kept, means = scores.shape, middle.shape[1], middle.mean(1)
    if seeds < 2:
        return SeedEstimate(float(means.max()), np.nan, np.nan)
    drawn_in = np.clip(scores, middle[:, :1], middle[:, -1:])
    errors = drawn_in.std(1) * np.sqrt(seeds / (kept * (kept - 1)))
    # Seeds that agree exactly, as at the cut-off, prove no certainty: one is imagined a whole scale away.
    errors[np.ptp(middle, axis=1) == 0] = WORST / seeds
    tail = (1 - CONFIDENCE) / 2
    low = means - stats.t.isf(tail / cases, kept - 1) * errors
    high = means + stats.t.isf(tail, kept - 1) * errors
    return SeedEstimate(float(means.max()), max(float(low.max()), 0.0), min(float(high.max()), WORST))


def mean_over_cases(scores: Array) -> SeedEstimate:
    """Every run counts in full. A seed's runs share their first weights, so each seed is one observation."""
    return _within(estimate(scores.mean(0)), WORST)


def chance_to_beat(scores: Array, others: Array) -> SeedEstimate:
    """The chance that a run scores lower than one of the other entry's, in a case picked at random.

    It is the probability of improvement of Agarwal et al. (2021). Its interval comes from how well each seed's own
    runs do, on either side, as in DeLong's method.
    """
    wins = (1 + np.sign(others[:, None, :] - scores[:, :, None])).mean(0) / 2
    per_seed = wins.mean(1) + wins.mean(0) - wins.mean()
    return _within(estimate(per_seed.round(12)), 1)  # Rounding errors must not pass for a spread.


def _within(found: SeedEstimate, highest: float) -> SeedEstimate:
    return SeedEstimate(*np.clip(found, 0, highest).tolist())
