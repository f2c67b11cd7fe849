"""Target rules: the value of a next state, from estimates of its actions' values.

Each takes `q` of shape (estimators, ..., actions). It returns (estimators, ...), a value for each estimator
to learn from, or (1, ...), one value for them all.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from agents.arrays import Array


def _at_best(chooser: Array, judge: Array) -> Array:
    """`judge`'s value of the action that `chooser` ranks first, ties to the lowest."""
    best, value = chooser[..., 0], judge[..., 0]
    for action in range(1, chooser.shape[-1]):
        value = np.where(chooser[..., action] > best, judge[..., action], value)
        best = np.maximum(best, chooser[..., action])
    return value


def maximum(q: Array) -> Array:
    """max_a Q(a). Watkins (1989)."""
    return np.asarray(q.max(-1))


def double(q: Array) -> Array:
    """Q_j(argmax_a Q_i(a)), where j is the estimator before i. van Hasselt (2010)."""
    return _at_best(q, np.roll(q, 1, axis=0))


def double_dqn(q: Array) -> Array:
    """Q⁻(argmax_a Q(a)), for `q` = [Q, its target network Q⁻]. van Hasselt, Guez and Silver (2016)."""
    return _at_best(q[:1], q[1:])


def clipped_double(q: Array) -> Array:
    """min_j Q_j(argmax_a Q_1(a)). Fujimoto, van Hoof and Meger (2018)."""
    return _at_best(q[:1], q.min(0, keepdims=True))


def maxmin(q: Array) -> Array:
    """max_a min_j Q_j(a). Lan, Pan, Fyshe and White (2020)."""
    return maximum(q.min(0, keepdims=True))


def averaged(q: Array) -> Array:
    """max_a mean_j Q_j(a), over the latest copies of one network. Anschel, Baram and Shimkin (2017)."""
    return maximum(q.mean(0, keepdims=True))


def weighted(q: Array) -> Array:
    """Σ_a w(a) mean_j Q_j(a), with w(a) the chance that a is best. D'Eramo, Restelli and Nuara (2016).

    The chance is taken as the share of the estimators that rank a first.
    """
    return np.asarray(_at_best(q, np.broadcast_to(q.mean(0), q.shape)).mean(0, keepdims=True))


def mellowmax(q: Array, omega: float | Array) -> Array:
    """log(mean_a exp(ω Q(a))) / ω. Asadi and Littman (2017). ω broadcasts against the result."""
    best = maximum(q)
    sharpness = np.asarray(omega, q.dtype)
    return np.asarray(
        best + np.log(np.exp(sharpness[..., None] * (q - best[..., None])).mean(-1)) / sharpness
    )


def guided(q: Array) -> Array:
    """Q_j(argmax_a Q_1(a)) for each j: the first estimator is a guide, and the others value what it chooses.

    Costs and λ-returns apply to the guide alone. It may be made as pessimistic as a good policy needs, and
    the others, which take no max, still learn what that policy is worth.
    """
    return _at_best(q[:1], q)


def guided_values(q: Array) -> Array:
    """The guide's ranking of the actions, lifted so that its choice has the value that the others give it."""
    lift = _at_best(q[0], q[1:].mean(0)) - q[0].max(-1)
    return np.asarray(q[0] + lift[..., None])


@dataclass(frozen=True)
class Rule:
    value: Callable[..., Array]
    estimators: int = 1
    """How many it usually takes. A rule that usually takes several needs at least two."""
    reads: Literal["estimators", "pair", "copies"] = "estimators"
    """Its rows: separate estimators, one network beside its target network, or that network's past copies."""
    acts_on: Callable[[Array], Array] = lambda q: q.mean(0)
    """From several estimators' values to the one Q function that is acted on and measured."""


RULES = {
    "max": Rule(maximum),
    "double": Rule(double, 2),
    "double-dqn": Rule(double_dqn, reads="pair"),
    "clipped-double": Rule(clipped_double, 2),
    "maxmin": Rule(maxmin, 3, acts_on=lambda q: q.min(0)),
    "averaged": Rule(averaged, 3, reads="copies"),
    "weighted": Rule(weighted, 3),
    "mellowmax": Rule(mellowmax),
    "guided": Rule(guided, 2, acts_on=guided_values),
}
