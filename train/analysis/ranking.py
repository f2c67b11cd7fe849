"""Rank like with like: runs on the same task, at the same γ, on the same seeds, and after about as many steps."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from agents.arrays import Array
from train.analysis import summary
from train.analysis.intervals import SeedEstimate, estimate, possible_range
from train.analysis.rows import Row, identity
from train.formatting import counted, show
from train.store.curve import FINAL_SHARE_OF_STEPS, Curve, mean

HIGHER_IS_BETTER = {"success_rate": True, "return": True, "policy_loss": False, "q_error": False}
"""The measures that are ranked where they are known. The first of them orders the table."""
UNLIKE = 2
"""Episodes differ in length. An agent that has had over this many times another's steps is not like it."""


@dataclass(frozen=True)
class Field:
    """Curves that may be compared, and the seeds that all of them have."""

    curves: list[Curve]
    seeds: list[int]
    cut_at: int | None = None
    """The step at which the curves are compared, if their equal episodes came to unlike numbers of steps."""

    @property
    def length(self) -> str:
        return f"the first {self.cut_at:,} steps" if self.cut_at else _length(self.curves[0])

    @property
    def facts(self) -> list[str]:
        """What the curves have in common."""
        first = self.curves[0]
        return [f"γ = {show(first.gamma)}", counted(len(self.seeds), "seed"), self.length]

    @cached_property
    def measures(self) -> list[str]:
        return summary.known_measures(self.curves, HIGHER_IS_BETTER)

    @cached_property
    def rows(self) -> list[Row]:
        return ranked_rows(self)

    @property
    def deciding(self) -> str:
        """The first measure of how well they do by which they do not all tie. Empty if there is none."""
        outcomes = (measure for measure in self.measures if measure != "q_error")
        return next((each for each in outcomes if any(row[f"{each}_rank"] > 1 for row in self.rows)), "")

    @property
    def leaders(self) -> list[Row]:
        """Those that rank first by the `deciding` measure."""
        return [row for row in self.rows if self.deciding and row[f"{self.deciding}_rank"] == 1]


@dataclass(frozen=True)
class LeftOut:
    curve: Curve
    reason: str


def ranks(estimates: Sequence[SeedEstimate], higher_is_better: bool) -> list[int]:
    """Each one's rank, from 1, with ties where the intervals cannot separate.

    Going down by mean, each shares the rank above it, unless one of that rank has a whole interval that is better
    than all of its own. It is held against them all, since one wide interval at the top would otherwise tie
    everything. Those with no mean come last. A mean on which all seeds agree stands for its own interval.
    """
    sign = -1 if higher_is_better else 1

    def beats(one: SeedEstimate, other: SeedEstimate) -> bool:
        if math.isnan(other.mean):
            return not math.isnan(one.mean)
        upper, lower = (one, other) if higher_is_better else (other, one)
        return bool(np.fmin(upper.low, upper.mean) > np.fmax(lower.high, lower.mean))

    order = np.argsort([sign * each.mean for each in estimates], kind="stable").tolist()
    found, tier = [0] * len(estimates), 0
    for place, index in enumerate(order):
        if any(beats(estimates[other], estimates[index]) for other in order[tier:place]):
            tier = place
        found[index] = tier + 1
    return found


def comparable(curves: Iterable[Curve]) -> tuple[list[Field], list[LeftOut]]:
    """The fields that can be ranked, and why each other curve, or some of its seeds, is in none."""
    alike, left_out = defaultdict(list), []
    for curve in curves:
        if summary.is_oracle(curve.arm):
            left_out.append(LeftOut(curve, "oracles learn with the help of Q*"))
        elif len(curve.seeds) == 1:
            left_out.append(LeftOut(curve, "one seed gives no interval"))
        else:
            alike[curve.arm.task, curve.arm.dataset, curve.gamma, _length(curve)].append(curve)
    fields = []
    for (_, dataset, _, length), rest in alike.items():
        alone = f"no rival has the same {'dataset' if dataset else 'task'}, γ and {length}"
        reason = alone if len(rest) == 1 else "its rivals were run on other seeds, or on more"
        while field := _largest_field(rest):
            if fair := _by_steps(field):
                fields.append(fair)
                left_out += [
                    LeftOut(curve, f"only the {counted(extra, 'seed')} that its rivals lack")
                    for curve in field.curves
                    if (extra := len(curve.seeds) - len(field.seeds))
                ]
            else:
                left_out += [LeftOut(curve, _unlike_steps(field)) for curve in field.curves]
            rest = [curve for curve in rest if not set(field.seeds) <= set(curve.seeds)]
        left_out += [LeftOut(curve, reason) for curve in rest]
    return sorted(fields, key=lambda field: field.curves[0].gamma), left_out


def _length(curve: Curve) -> str:
    return counted(int(curve.times[-1]), curve.arm.clock)


def _steps_taken(curve: Curve) -> Array:
    """(seeds,) NaN for a run that diverged, and so stopped early."""
    return np.where(curve.diverged_runs, np.nan, curve["env_steps"][:, -1])


def _mean_steps(field: Field) -> list[float]:
    """Of each curve that has a sound run, in rising order."""
    means = (float(mean(_steps_taken(summary.on_seeds(curve, field.seeds)))) for curve in field.curves)
    return sorted(filter(math.isfinite, means))


def _by_steps(field: Field) -> Field | None:
    """The field itself if its agents have had like numbers of steps, and else at the last step that all reached.

    There is none if some run was not evaluated near enough to that step.
    """
    steps = _mean_steps(field) if field.curves[0].arm.clock == "episode" else []
    if not steps or steps[-1] <= UNLIKE * steps[0]:
        return field
    curves = [summary.on_seeds(curve, field.seeds) for curve in field.curves]
    common = int(np.nanmin([_steps_taken(curve) for curve in curves]))
    for curve in curves:
        near = (curve["env_steps"] <= common) & (UNLIKE * curve["env_steps"] >= common)
        stopped = (curve["env_steps"] <= common) & (curve["diverged"] > 0)
        if not (near | stopped).any(axis=1).all():
            return None
    return replace(field, cut_at=common)


def _unlike_steps(field: Field) -> str:
    fewest, *_, most = map(round, _mean_steps(field))
    return (
        f"{field.length} came to {fewest:,} steps for one agent and {most:,} for another, and they were not all "
        f"evaluated near one step. Train them in a new folder with --steps {most} in place of --episodes"
    )


def _at_step(curve: Curve, step: int) -> Curve:
    """With one evaluation: the mean of each run's latest up to `step`, and of any others in the last fifth of them."""
    steps, overflowed = curve["env_steps"], curve.history("diverged") > 0
    latest = np.where(steps <= step, steps, 0).max(axis=1, keepdims=True)
    recent = (steps <= step) & (steps >= np.minimum(latest, (1 - FINAL_SHARE_OF_STEPS) * step))
    recent &= overflowed == (recent & overflowed).any(axis=1, keepdims=True)  # as in `Curve.final`
    values = np.stack(
        [mean(np.where(recent, curve.history(column), np.nan), 1) for column in curve.columns], -1
    )
    return replace(curve, times=curve.times[-1:], values=values[:, None])


def _largest_field(curves: Sequence[Curve]) -> Field | None:
    """The field with the most runs, so that one agent with few seeds does not cut all the others down."""
    seed_sets = list(dict.fromkeys(frozenset(curve.seeds) for curve in curves))
    shared = dict.fromkeys(a & b for a, b in itertools.combinations_with_replacement(seed_sets, 2))
    fields = [Field([c for c in curves if seeds <= set(c.seeds)], sorted(seeds)) for seeds in shared]
    fields = [field for field in fields if len(field.curves) > 1 and len(field.seeds) > 1]
    return max(fields, key=lambda field: len(field.curves) * len(field.seeds), default=None)


def ranked_rows(field: Field) -> list[Row]:
    """A row for each curve, the best first, with the mean, interval and rank of each measure, and the cost."""
    measures = field.measures
    curves = [summary.on_seeds(curve, set(field.seeds)) for curve in field.curves]
    rows = [
        identity(curve) | {f"{curve.arm.clock}s": int(curve.times[-1]), "cost": 1e6 * curve.cost}
        for curve in curves
    ]
    if curves[0].arm.clock == "episode":
        for row, curve in zip(rows, curves, strict=True):
            row["steps"] = field.cut_at or round(float(curve["env_steps"][:, -1].mean()))
    if field.cut_at:
        curves = [_at_step(curve, field.cut_at) for curve in curves]
        rows = [row | identity(curve) | {"episodes": None} for row, curve in zip(rows, curves, strict=True)]
    for measure in measures:
        values = [curve.final(measure) for curve in curves]
        estimates = [estimate(each, possible_range(measure)) for each in values]
        # The mean of the survivors would flatter an agent that lost runs, so it ranks as if it had none.
        # Errors that have blown up rank likewise: their interval is too wide for anything to beat it.
        entries = list(estimates)
        for index, (each, row) in enumerate(zip(values, rows, strict=True)):
            if not np.isfinite(each).all() or (measure == "q_error" and row["blown_up"]):
                entries[index] = SeedEstimate(math.nan, math.nan, math.nan)
        for row, found, rank in zip(rows, estimates, ranks(entries, HIGHER_IS_BETTER[measure]), strict=True):
            row |= {f"{measure}_{key}": value for key, value in found._asdict().items()}
            row[f"{measure}_rank"] = rank

    def place(row: Row) -> list[float]:
        means = [row[f"{m}_mean"] * (-1 if HIGHER_IS_BETTER[m] else 1) for m in measures]
        return [*(row[f"{m}_rank"] for m in measures[:1]), *np.nan_to_num(means, nan=math.inf)]

    return sorted(rows, key=place)
