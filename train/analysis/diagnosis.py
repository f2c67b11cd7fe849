"""Why an agent fails: what is owed to the max, to bootstrapping, and to the fit.

The agent is trained three ways on the same seeds, which differ only in the value given to the next state:

    as it is        max_a Q(s', a)                 the max, bootstrapping and the fit
    oracle choice   Q(s', argmax_a Q*(s', a))      bootstrapping and the fit
    oracle value    V*(s')                         the fit alone

Each step takes away one cause, so for any quantity the three differences add up to its value as it is.
Without the middle way, the max and bootstrapping make one part.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from agents.arrays import Array
from agents.catalogue import BUILT_IN_OPTIONS
from train.analysis import summary
from train.analysis.chance import is_plain_robot, optimal_score
from train.analysis.intervals import CONFIDENCE, estimate
from train.analysis.rows import Row, learning_rows
from train.formatting import show
from train.store.curve import Curve, mean
from train.tasks.robot import ContinuousTask

VARIANTS = {"as-is": "none", "oracle-choice": "choice", "oracle-value": "value"}
"""The name of each way, with its value of the option `oracle`."""
MAX, BOOTSTRAPPING, FIT = ("the max", "bootstrapping", "the fit")
TARGET = "the target"
"""The max and bootstrapping together."""
SLIGHT_FAILURE = 0.05
"""A share of failed episodes below which there is nothing to explain."""

_SHIFTING_CURES = (
    "pseudo_cost",
    "fading_cost",
    "auto_cost",
    "td_lambda",
    "pessimism",
    "action_gap",
    "n_step",
)


def clearly_positive(per_seed: Array) -> bool:
    """Whether the 95% interval lies above 0, or so many seeds do that chance is ruled out as firmly.

    The count of seeds is for values that blow up. They differ so much in size that their interval takes in
    0 even when every one of them is huge.
    """
    above, below = int((per_seed > 0).sum()), int((per_seed < 0).sum())
    as_lopsided = sum(math.comb(above + below, against) for against in range(below + 1))
    found, by_chance = estimate(per_seed), as_lopsided / 2 ** (above + below)
    return bool(found.low > 0 or (found.mean > 0 and by_chance < (1 - CONFIDENCE) / 2))


@dataclass(frozen=True)
class Breakdown:
    """One quantity, divided among the causes."""

    ways: Array
    """(ways, seeds) its value in each way of a `Diagnosis`, on the seeds for which all of them have one."""

    @property
    def total(self) -> Array:
        return np.asarray(self.ways[0])

    @property
    def parts(self) -> dict[str, Array]:
        causes = (MAX, BOOTSTRAPPING, FIT) if len(self.ways) == len(VARIANTS) else (TARGET, FIT)
        return dict(zip(causes, [*(self.ways[:-1] - self.ways[1:]), self.ways[-1]], strict=True))

    @cached_property
    def sign(self) -> int:
        """1 or -1 if the total is clearly above or below 0, and else 0."""
        return int(clearly_positive(self.total)) - int(clearly_positive(-self.total))

    @property
    def places(self) -> int:
        """How many decimals show it, since at a low γ it is tiny."""
        size = float(np.abs(self.ways).mean(axis=1).max())
        return int(np.clip(1 - np.floor(np.log10(size or 1)), 2, 6))

    @property
    def harmful(self) -> list[str]:
        """The causes that it is clearly worse to take away."""
        return [cause for cause, part in self.parts.items() if cause != FIT and clearly_positive(-part)]

    @cached_property
    def causes(self) -> list[str]:
        """The part that adds most to the total, then any other clear one that the seeds cannot tell from it.

        There is none if the total, or its largest part, could be chance.
        """
        parts = {cause: self.sign * values for cause, values in self.parts.items()}
        largest, *others = sorted(parts, key=lambda cause: -float(mean(parts[cause])))
        if not clearly_positive(parts[largest]):
            return []
        rivals = [cause for cause in others if not clearly_positive(parts[largest] - parts[cause])]
        return [largest, *(cause for cause in rivals if clearly_positive(parts[cause]))]


@dataclass(frozen=True)
class Diagnosis:
    """The curves of one agent on the same seeds, in the order of `VARIANTS`. Oracle choice may be missing."""

    curves: tuple[Curve, ...]

    @property
    def ways(self) -> list[str]:
        """What each curve is called."""
        oracles = (curve.arm.settings["oracle"] for curve in self.curves[1:])
        return ["as it is", *(f"oracle {oracle}" for oracle in oracles)]

    @property
    def name(self) -> str:
        arm = self.curves[0].arm
        return " ".join(word for word in arm.name.split(" ") if word not in ("as-is", "oracle=none"))

    @property
    def gamma(self) -> float:
        return self.curves[0].gamma

    @property
    def seeds(self) -> tuple[int, ...]:
        return self.curves[0].seeds

    @property
    def failure_measure(self) -> str:
        """Success on the robots that cannot slip. Other tasks may have no goal, or several, so there it is the loss."""
        task = self.curves[0].arm.task
        return summary.SUCCESS if is_plain_robot(task) or isinstance(task, ContinuousTask) else "policy_loss"

    @property
    def failure_name(self) -> str:
        return "share of failures" if self.failure_measure == summary.SUCCESS else "policy loss"

    @property
    def kept_cures(self) -> list[str]:
        """The agent's cures that shift its targets. The oracles keep them."""
        settings = self.curves[0].arm.settings
        off = {name: BUILT_IN_OPTIONS[name].default for name in _SHIFTING_CURES}
        return [name for name, default in off.items() if settings.get(name, default) != default]

    def per_seed(self, measure: str, overall: bool = False) -> Array:
        """(ways, seeds) at the end, or over all of training."""
        period = Curve.overall if overall else Curve.final
        return np.stack([period(curve, measure) for curve in self.curves])

    @property
    def levels(self) -> dict[str, Array]:
        """(seeds,) the final `failure_measure` of each way."""
        sign = -1 if self.failure_measure == summary.SUCCESS else 1
        return dict(zip(self.ways, self.optimal + sign * self.failure().ways, strict=True))

    @cached_property
    def trouble(self) -> dict[str, dict[str, int]]:
        """How many runs "diverged" or "blew up" in each way, where any did."""
        found: dict[str, dict[str, int]] = {}
        for way, curve in zip(self.ways, self.curves, strict=True):
            for word, runs in (("diverged", curve.diverged_runs), ("blew up", summary.blown_up_runs(curve))):
                if count := int(runs.sum()):
                    found.setdefault(word, {})[way] = count
        return found

    def rows_by_way(self, measures: Sequence[str]) -> list[Row]:
        """The learning curves, with the name of each one's `way`."""
        ways = zip(self.ways, self.curves, strict=True)
        return [row | {"way": way} for way, curve in ways for row in learning_rows([curve], measures)]

    def failure(self, overall: bool = False) -> Breakdown:
        """The share of test episodes that fail, or the policy loss, beyond that of the optimal policy."""
        beyond = self.per_seed(self.failure_measure, overall) - self.optimal
        if self.failure_measure == summary.SUCCESS:
            return Breakdown(-beyond)
        return Breakdown(np.where(np.isfinite(beyond), beyond, self.worst_loss))

    @cached_property
    def optimal(self) -> Array:
        """(seeds,) what the optimal policy scores by the `failure_measure`."""
        return optimal_score(self.curves[0], self.failure_measure)

    @cached_property
    def worst_loss(self) -> float:
        """What stands in for the loss of a run that diverged, or whose policy loses without end.

        It is the range of possible returns or, where that has no end, the largest loss that was seen.
        """
        low, high = self.curves[0].arm.task.return_bounds(self.gamma)
        seen = np.concatenate([curve["policy_loss"].ravel() for curve in self.curves])
        return high - low if math.isfinite(high - low) else float(seen[np.isfinite(seen)].max(initial=1.0))

    def overestimation(self, overall: bool = False) -> Breakdown:
        """A seed that diverged in any of the ways has no values to compare, and is left out."""
        values = self.per_seed("overestimation", overall)
        return Breakdown(values[:, np.isfinite(values).all(axis=0)])

    @property
    def hardly_fails(self) -> bool:
        limit = SLIGHT_FAILURE if self.failure_measure == summary.SUCCESS else 1e-9
        return bool(self.failure().total.mean() < limit)

    @property
    def causes_of_failure(self) -> list[str]:
        """At the end of training. There is none if the agent hardly fails."""
        return [] if self.hardly_fails else self.failure().causes


def diagnoses(curves: Iterable[Curve]) -> list[Diagnosis]:
    """The curves that differ in `oracle` alone, have trained as long, and share a seed."""
    alike: dict[Any, dict[str, Curve]] = {}
    for curve in curves:
        if "overestimation" not in curve.arm.task.measures:
            continue
        options = curve.arm.all_options()
        oracle = options.pop("oracle", "none")
        others = sorted((key, show(value)) for key, value in options.items())
        arm = curve.arm
        key = (
            arm.agent,
            arm.task,
            arm.dataset,
            arm.code,
            curve.gamma,
            arm.clock,
            int(curve.times[-1]),
            *others,
        )
        alike.setdefault(key, {}).setdefault(oracle, curve)
    found = []
    for ways in alike.values():
        if {"none", "value"} <= ways.keys() and (seeds := summary.shared_seeds(ways.values())):
            ordered = (ways[oracle] for oracle in VARIANTS.values() if oracle in ways)
            found.append(Diagnosis(tuple(summary.on_seeds(curve, seeds) for curve in ordered)))
    return found
