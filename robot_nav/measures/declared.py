"""Every measure, in the order of its column. To add one, write its formula at the end of this file.

A formula's name is the measure's, its docstring is the help, and its parameters name the `EVIDENCE` that it
needs. It gives one number for each run and test start. A task has the measures whose evidence it can supply.
"""

import inspect
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Formula: TypeAlias = Callable[..., Floats]

# Each is an array (runs, starts), or as stated. The test episodes follow the greedy policy.
EVIDENCE = {
    "q": "(runs, starts, actions): the Q function at the start, -inf for a masked action",
    "q_star": "(runs, starts, actions): Q* there",
    "targets": "(runs, starts, actions): each action's mean reward, plus γ times the mean max Q of the next state",
    "path_q": "(runs, starts, steps): Q(s, a) along the shortest path to the goal, NaN past its end",
    "returns": "G, the test episode's discounted return",
    "total_reward": "its undiscounted return within the time limit",
    "steps": "its length",
    "visited_gaps": "the sum, over its steps, of Q(s, a) less the discounted return from there",
    "succeeded": "1 if it reached the goal, else 0",
    "collided": "1 if it ended at a wall or the obstacle, else 0",
    "fewest_steps": "the length of the shortest path to the goal",
}


@dataclass(frozen=True)
class Measure:
    name: str
    help: str
    needs: tuple[str, ...]
    formula: Formula | None
    """None for a measure of the training episodes, which the training loop takes itself."""
    low: float = -math.inf
    """With `high`, the range in which it lies on any task."""
    high: float = math.inf
    when_diverged: float = math.nan
    """What a run scores once its values have overflowed."""
    over_starts: Callable[..., Floats] = np.mean


MEASURES: dict[str, Measure] = {}


def declare(**traits: Any) -> Callable[[Formula], Formula]:
    """Make a formula a measure. `traits` are those fields of `Measure` that have defaults."""

    def add(formula: Formula) -> Formula:
        name, needs = formula.__name__.removesuffix("_"), tuple(inspect.signature(formula).parameters)
        if unknown := set(needs) - set(EVIDENCE):
            raise ValueError(f"{name} needs {min(unknown)}, but the evidence is {', '.join(EVIDENCE)}")
        MEASURES[name] = Measure(name, " ".join((formula.__doc__ or "").split()), needs, formula, **traits)
        return formula

    return add


def knowable(evidence: Collection[str]) -> tuple[str, ...]:
    """The names of the measures that need no more than this evidence."""
    return tuple(
        name for name, measure in MEASURES.items() if all(need in evidence for need in measure.needs)
    )


def take_measures(evidence: Mapping[str, NDArray[Any]]) -> dict[str, Floats]:
    """Each measure that the evidence is enough for, (runs, starts), in new arrays."""
    scores = {}
    # Runs that are about to diverge overflow, and those that have take no steps.
    with np.errstate(all="ignore"):
        for name in knowable(evidence):
            if formula := MEASURES[name].formula:
                scores[name] = np.array(
                    formula(*(evidence[need] for need in MEASURES[name].needs)), np.float64
                )
    return scores


def over_starts(per_start: Mapping[str, Floats]) -> dict[str, Floats]:
    """Reduce each array over its last axis, as its measure says. Any other array is averaged."""
    with np.errstate(over="ignore", invalid="ignore"):
        return {
            name: (MEASURES[name].over_starts if name in MEASURES else np.mean)(values, axis=-1)
            for name, values in per_start.items()
        }


def _legal_errors(q: Floats, right: Floats) -> tuple[Floats, Floats]:
    """|Q - right|, with 0 for the masked actions, and the number of legal actions."""
    legal = q != -np.inf
    return np.where(legal, np.abs(q - right), 0), legal.sum(-1)


@declare(low=0, high=1, when_diverged=0)
def success_rate(succeeded: Floats) -> Floats:
    """Share of the test episodes that reach the goal."""
    return succeeded


@declare(low=0, high=1)
def collision_rate(collided: Floats) -> Floats:
    """Share of the test episodes that end at a wall or the obstacle."""
    return collided


@declare(low=0, high=1, when_diverged=0)
def path_efficiency(succeeded: Floats, fewest_steps: Floats, steps: Floats) -> Floats:
    """Fewest steps to the goal ÷ steps taken; 0 for a failure."""
    return np.where(succeeded, fewest_steps / steps, 0)


@declare()
def overestimation(q: Floats, q_star: Floats) -> Floats:
    """max Q - V*: how far the agent's value of a start lies above the best possible."""
    return np.asarray(q.max(-1) - q_star.max(-1))


@declare()
def policy_loss(q_star: Floats, returns: Floats) -> Floats:
    """V* - G: how much less the greedy policy collects than the best policy would."""
    return np.asarray(q_star.max(-1) - returns)


@declare()
def return_gap(q: Floats, returns: Floats) -> Floats:
    """max Q - G: how much more the agent expects from a start than it collects."""
    return np.asarray(q.max(-1) - returns)


@declare(low=0)
def q_error(q: Floats, q_star: Floats) -> Floats:
    """Root mean square of Q - Q* over the legal actions."""
    errors, actions = _legal_errors(q, q_star)
    # Squares would overflow for a run that is about to diverge, and underflow at low γ.
    return np.asarray(np.hypot.reduce(errors, axis=-1) / np.sqrt(actions))


@declare(low=0)
def bellman_residual(q: Floats, targets: Floats) -> Floats:
    """How far Q is from its own one-step look-ahead, as a mean over the legal actions."""
    errors, actions = _legal_errors(q, targets)
    return np.asarray(errors.sum(-1) / actions)


@declare(low=0, high=1)
def order_violations(path_q: Floats, fewest_steps: Floats) -> Floats:
    """Share of the steps along the shortest path at which Q(s, a) falls, although it should rise."""
    return np.asarray((path_q[..., 1:] < path_q[..., :-1]).sum(-1) / np.maximum(fewest_steps - 1, 1))


@declare(over_starts=np.max)
def max_q(q: Floats) -> Floats:
    """The largest Q at any test start."""
    return np.asarray(q.max(-1))


FIXED_COLUMNS = tuple(MEASURES)
"""The measures above have a column on every task, and the others only where they can be known."""


@declare()
def return_(total_reward: Floats) -> Floats:
    """The greedy policy's undiscounted return within the time limit."""
    return total_reward


@declare()
def visited_return_gap(visited_gaps: Floats, steps: Floats) -> Floats:
    """Q(s, a) less the discounted return from there, as a mean over all steps of the test episodes."""
    usual_steps = steps.mean(-1, keepdims=True)
    mean = visited_gaps.mean(-1, keepdims=True) / usual_steps
    # Long episodes count for more. Giving each start the mean plus its own pull on it keeps the mean, and
    # makes the spread over the starts the right one for an interval.
    return np.asarray(mean + (visited_gaps - mean * steps) / usual_steps)


MEASURES["optimal_first_action"] = Measure(
    "optimal_first_action",
    "Share of the training episodes since the last evaluation whose first action, exploration included, "
    "was optimal.",
    needs=("q_star",),
    formula=None,
    low=0,
    high=1,
    when_diverged=0,
)
