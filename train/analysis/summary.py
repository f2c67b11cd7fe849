"""The one summary of a curve, which the terminal, TensorBoard, notebooks and reports all show.

A run can go wrong in two ways. It has *diverged* if its values have overflowed, and it has *blown up*
if they are still finite but far beyond any possible return. A curve, which is the runs of one agent at
one γ, has *collapsed* if it has lost most of a success that the agent is known to be capable of.
Episodes that the optimal policy fails too are not held against it.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from agents.arrays import Array
from robot_nav.interval import verdict_on
from train.analysis.chance import optimal_score
from train.analysis.intervals import estimate
from train.config.plan import Arm
from train.formatting import number, show
from train.store.curve import Curve, mean
from train.tasks.base import Task

SUCCESS = "success_rate"
LEARNED = 0.5
"""An agent has learned the task if it succeeds in this share of the episodes that the optimal policy does."""
FAR = 5
"""Values have blown up if they miss the range of possible returns by this many times its width. On the robot
that is by 10, the overshoot that Thrun and Schwartz single out."""

FAR_TOO_HIGH = "far too high"

MEANINGS = {
    "diverged": "its values overflowed. Such a run counts as failing, and has no values to average.",
    "blew up": "its values are finite, but far beyond any possible return. They swamp the means of values.",
    "collapsed": "success is under half of what the same agent reached at a lower γ, or earlier in training.",
}


def is_oracle(arm: Arm) -> bool:
    """Whether the arm learns with the help of Q*, as the controls of a diagnosis do."""
    return bool(arm.options().get("oracle", "none") != "none")


def blown_up_runs(curve: Curve) -> Array:
    """(seeds,) which runs have not diverged, but have final values far beyond any possible return."""
    beyond = beyond_any_return(curve.arm.task, curve.gamma, lambda measure: curve.final(measure))
    return np.asarray(beyond & ~curve.diverged_runs)


def beyond_any_return(task: Task, gamma: float, value_of: Callable[[str], Array]) -> Array:
    """(seeds,) which runs have values far beyond any possible return. `value_of(measure)` is NaN if unknown."""
    low, high = task.return_bounds(gamma)
    if "overestimation" not in task.measures:  # The bounds are then a guess, which a real return overrules.
        returns = value_of("max_q") - value_of("return_gap")
        low, high = np.fmin.reduce(returns, initial=low), np.fmax.reduce(returns, initial=high)
    # A width of at least 1, since noisy rewards can carry sound estimates well outside a very narrow range.
    width = max(high - low, 1.0)
    largest = value_of("max_q")
    beyond = (largest > high + FAR * width) | (largest < low - FAR * width)
    # The largest value misses values that blow up downwards. An error can be one width and still be possible.
    for error in ("q_error", "return_gap"):
        beyond |= np.abs(value_of(error)) > (FAR + 1) * width
    return np.asarray(beyond)


@dataclass(frozen=True)
class Collapse:
    """The success that a collapsed curve is held against."""

    success: float
    gamma: float
    earlier: str = ""
    """When the curve reached it itself, such as "episode 100". If empty, the same agent did at a lower γ."""

    def __str__(self) -> str:
        where = f"by {self.earlier}" if self.earlier else f"at γ = {show(self.gamma)}"
        return f"{number(self.success, 2)} {where}"


@dataclass(frozen=True)
class Summary:
    """Where the runs of one arm at one γ stand at their latest evaluation."""

    curve: Curve
    diverged: int
    blown_up: int
    collapse: Collapse | None

    @property
    def runs(self) -> int:
        return len(self.curve.seeds)

    def per_seed(self, measure: str) -> Array:
        return self.curve.final(measure)

    def mean(self, measure: str) -> float:
        """Over the seeds and the end of training. NaN if it is not known."""
        return float(mean(self.per_seed(measure)))

    @property
    def failing(self) -> bool:
        """Whether success is known and too low. Without a better curve beside it, that is no collapse."""
        return knows(self.curve, SUCCESS) and _fails(self.curve, self.mean(SUCCESS))

    @property
    def values(self) -> str:
        """What `robot_nav.check` would say of the final values, with seeds in place of episodes. Empty beside Q*."""
        if knows(self.curve, "overestimation") or math.isnan(self.mean("return_gap")):
            return ""
        ceiling, gaps = self.ceiling, self.per_seed("return_gap")
        floor, _ = self.curve.arm.task.return_bounds(self.curve.gamma)
        if self.mean("max_q") > ceiling + (ceiling - floor) / 2:
            return FAR_TOO_HIGH
        largest_return = np.fmax.reduce(np.abs(self.curve["max_q"] - self.curve["return_gap"]), axis=None)
        return verdict_on(estimate(gaps), largest_return)

    @property
    def ceiling(self) -> float:
        """The most that the rewards that were met could add up to."""
        returns = self.per_seed("max_q") - self.per_seed("return_gap")
        return float(np.fmax.reduce(returns, initial=self.curve.arm.task.return_bounds(self.curve.gamma)[1]))

    @property
    def flags(self) -> list[str]:
        """What went wrong, in the words of `MEANINGS`: such as ["collapsed", "2/8 diverged"]."""
        return flags(self.runs, self.diverged, self.blown_up, bool(self.collapse))


def flags(runs: int, diverged: int, blown_up: int, collapsed: bool = False) -> list[str]:
    counts = {"diverged": diverged, "blew up": blown_up}
    words = [f"{count}/{runs} {word}" for word, count in counts.items() if count]
    return ["collapsed", *words] if collapsed else words


def summarise(curves: Iterable[Curve]) -> list[Summary]:
    """A summary of each curve, in order. Pass all of an arm's curves, since a collapse is judged across γ."""
    curves = list(curves)
    by_arm = defaultdict(list)
    for curve in curves:
        by_arm[curve.arm].append(curve)
    return [
        Summary(
            curve,
            diverged=curve.diverged,
            blown_up=int(blown_up_runs(curve).sum()),
            collapse=_collapse(curve, by_arm[curve.arm]),
        )
        for curve in curves
    ]


def knows(curve: Curve, measure: str) -> bool:
    """Whether the task lets us know a measure. A diverged run's zero success is no knowledge of the task."""
    sound = curve["diverged"] == 0
    if not sound.any():
        return measure in curve.arm.task.measures
    return bool(np.isfinite(curve[measure][sound]).any())


def terms_for_actors(curves: Iterable[Curve]) -> dict[str, str]:
    """What a view must add to the meanings of the measures, if any of its curves has continuous actions."""
    if not any(curve.arm.task.problem([curve.gamma]).continuous for curve in curves):
        return {}
    return {
        "max Q": "Q of the actor's own action, where actions are continuous. If Q includes an entropy bonus, "
        "as sac's does, so does whatever it is compared with."
    }


def known_measures(curves: Sequence[Curve], measures: Iterable[str]) -> list[str]:
    """Those of `measures` that any of the curves knows, in order."""
    return [measure for measure in measures if any(knows(curve, measure) for curve in curves)]


def on_seeds(curve: Curve, seeds: Collection[int]) -> Curve:
    """The same curve, with only the runs of these seeds."""
    kept = tuple(seed for seed in curve.seeds if seed in seeds)
    return replace(curve, seeds=kept, values=curve.values[np.isin(curve.seeds, kept)])


def shared_seeds(curves: Iterable[Curve]) -> set[int]:
    return set.intersection(*(set(curve.seeds) for curve in curves))


def by_clock(curves: Iterable[Curve]) -> dict[str, list[Curve]]:
    """Those that count episodes and those that count steps, which must never share an axis."""
    groups = defaultdict(list)
    for curve in curves:
        groups[str(curve.arm.clock)].append(curve)
    return dict(groups)


def _success_by(curve: Curve, other: Curve) -> float:
    """The final success that `curve` had when it had come as far as `other`."""
    end = other.times[-1]
    if end >= curve.times[-1]:
        return float(mean(curve.final(SUCCESS)))
    window = (curve.times > end - other.final_span) & (curve.times <= end)
    return float(mean(curve.history(SUCCESS)[:, window]))


def _fails(curve: Curve, success: float) -> bool:
    """The optimal policy's success takes a search, so it is asked for only where it can matter."""
    return success < LEARNED and success < LEARNED * float(optimal_score(curve, SUCCESS).mean())


def _collapse(curve: Curve, same_arm: Sequence[Curve]) -> Collapse | None:
    success = float(mean(curve.final(SUCCESS)))
    if not _fails(curve, success):  # also where success is not known
        return None
    # The other γ are taken at the same time, so that a curve that is only behind has not collapsed.
    lower = [
        Collapse(_success_by(other, curve), other.gamma) for other in same_arm if other.gamma < curve.gamma
    ]
    for references in (lower, _earlier_windows(curve)):
        known = [each for each in references if not math.isnan(each.success)]
        best = max(known, key=lambda each: each.success, default=None)
        if best and best.success >= LEARNED and success < best.success / 2:
            return best
    return None


def _earlier_windows(curve: Curve) -> list[Collapse]:
    """The success in each earlier stretch as long as the final one. Single evaluations are too noisy to compare."""
    success = mean(curve.history(SUCCESS), 0)
    stretch = (curve.times[-1] - curve.times) // curve.final_span
    _, first, counts = np.unique(-stretch, return_index=True, return_counts=True)
    means, ends = np.add.reduceat(success, first) / counts, curve.times[first + counts - 1]
    return [
        Collapse(level, curve.gamma, f"{curve.arm.clock} {end:,}")
        for level, end in zip(means[:-1].tolist(), ends[:-1].tolist(), strict=True)
    ]
