"""Every built-in rule that is a formula over the values. `weighted.py` has the one that samples."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from agents.arrays import Array, library_of
from agents.options import OF_TARGETS, Option, Search
from agents.rules.declaration import at_best, first_row, mean_of_estimators, rule

# Rules for a single estimator: the max, and softer forms of it.


def _sharpness(default: float, of: str) -> Option:
    help = f"sharpness of {of}, per half range of value"
    return Option(default, help, low=1e-3, high=1e6, search=Search(3, 3000), value_power=-1)


def _weights(q: Array, sharpness: float | Array) -> Array:
    """exp(sharpness × Q), divided by its largest value so that it cannot overflow."""
    return np.asarray(np.exp(np.asarray(sharpness, q.dtype)[..., None] * (q - q.max(-1, keepdims=True))))


def _total(values: Array) -> Array:
    """The sum over the actions, one by one. numpy's order of adding depends on the other axes' sizes."""
    return np.asarray(sum(np.moveaxis(values, -1, 0)))


@rule("max", chooses_by=first_row)
def maximum(q: Array) -> Array:
    """max_a Q(a). Watkins (1989)."""
    return np.asarray(np.maximum.reduce(q, -1))


@rule("mellowmax", options={"omega": _sharpness(30.0, "mellowmax")})
def mellowmax(q: Array, omega: float | Array) -> Array:
    """log(mean_a exp(ω Q(a))) / ω. Asadi and Littman (2017)."""
    mean_weight = _total(_weights(q, omega)) / q.shape[-1]
    return np.asarray(maximum(q) + np.log(mean_weight) / np.asarray(omega, q.dtype))


@rule("softmax", options={"tau": _sharpness(30.0, "softmax")})
def softmax(q: Array, tau: float | Array) -> Array:
    """Σ_a softmax(τ Q)(a) Q(a). Song, Parr and Carin (2019)."""
    weights = _weights(q, tau)
    return np.asarray(_total(weights * q) / _total(weights))


_OF_MUNCHAUSEN = {
    "entropy_temperature": Option(
        0.03,
        "τ of munchausen, in half ranges of value",
        low=1e-6,
        high=1e3,
        search=Search(1e-4, 0.1),
        value_power=1,
    ),
    "bonus_floor": Option(
        -1.0, "the lowest τ log π that munchausen adds, in half ranges of value", low=-math.inf, high=0
    ),
    "action_gap": replace(OF_TARGETS["action_gap"], default=0.9, cure=False),
}


@rule("munchausen", is_soft=True, options=_OF_MUNCHAUSEN)
def munchausen(q: Array, entropy_temperature: float | Array) -> Array:
    """τ log Σ_a exp(Q(a) / τ), the soft value of π = softmax(Q / τ). Vieillard, Pietquin and Geist (2020).

    Their bonus α τ log π(a | s) is -α × the action's gap from this value, so `Targets` adds it as an action gap.
    """
    temperature = np.asarray(entropy_temperature, q.dtype)
    return np.asarray(maximum(q) + temperature * np.log(_total(_weights(q, 1 / temperature))))


# Rules that set several estimators against each other.


def lowest_of_estimators(q: Any) -> Any:
    return library_of(q).amin(q, 0)


def _partners(q: Array) -> Array:
    """In each estimator's place, the one before it. With two, that is the other."""
    return q[::-1] if len(q) == 2 else np.roll(q, 1, axis=0)


@rule("double", estimators=2, reads="both", data="partitioned")
def double(q: Array, choosers: Array | None = None) -> Array:
    """Q_B(argmax_a Q_A(a)) for A, and the reverse for B. van Hasselt (2010)."""
    return np.asarray(at_best(q if choosers is None else choosers, _partners(q)))


_GAP_SCALE = Option(
    1.0,
    "c of weighted-double, in half ranges of value: the larger, the nearer to double",
    low=1e-9,
    search=Search(0.01, 100),
    value_power=1,
)


@rule("weighted-double", estimators=2, reads="both", data="partitioned", options={"gap_scale": _GAP_SCALE})
def weighted_double(q: Array, gap_scale: float | Array, choosers: Array | None = None) -> Array:
    """β Q_A(a*) + (1 - β) Q_B(a*), with a* = argmax_a Q_A(a). Zhang, Pan and Kochenderfer (2017).

    β = d / (c + d), where d is the gap that B sees between the actions that A ranks first and last.
    """
    choosers, others = q if choosers is None else choosers, _partners(q)
    second_opinion = at_best(choosers, others)
    gap = np.abs(second_opinion - at_best(-choosers, others))
    beta = gap / (gap_scale + gap)
    return np.asarray(beta * at_best(choosers, q) + (1 - beta) * second_opinion)


@rule("ebql", estimators=5, reads="both", data="split")
def ebql(q: Array, choosers: Array | None = None) -> Array:
    """For estimator k, the mean over j ≠ k of Q_j(argmax_a Q_k(a)). Peer, Tessler, Merlis and Meir (2021)."""
    return np.asarray(at_best(q if choosers is None else choosers, (q.sum(0) - q) / (len(q) - 1)))


@rule("clipped-double", estimators=2, chooses_by=first_row)
def clipped_double(q: Array) -> Array:
    """min_j Q_j(argmax_a Q_1(a)). Fujimoto, van Hoof and Meger (2018), with the argmax as their actor."""
    return np.asarray(at_best(q[:1], q.min(0, keepdims=True)))


@rule("maxmin", estimators=3, data="split", acts_on=lowest_of_estimators, chooses_by=lowest_of_estimators)
def maxmin(q: Array) -> Array:
    """max_a min_j Q_j(a). Lan, Pan, Fyshe and White (2020)."""
    return np.asarray(q.min(0, keepdims=True).max(-1))


@rule("ensemble", estimators=3, chooses_by=mean_of_estimators)
def ensemble(q: Array) -> Array:
    """max_a mean_j Q_j(a). Anschel, Baram and Shimkin (2017)."""
    return np.asarray(q.mean(0, keepdims=True).max(-1))


@rule("voted", estimators=3)
def voted(q: Array) -> Array:
    """Σ_a w(a) mean_j Q_j(a), where w(a) is the share of the estimators that rank a first. Ours."""
    return np.asarray(at_best(q, np.broadcast_to(q.mean(0), q.shape)).mean(0, keepdims=True))


# Rules that set one estimator against its own past: frozen copies, known as target networks and written Q⁻.


@rule("double-dqn", reads="pair", chooses_by=first_row)
def double_dqn(q: Array) -> Array:
    """Q⁻(argmax_a Q(a)), for `q` = [Q, Q⁻]. van Hasselt, Guez and Silver (2016)."""
    return np.asarray(at_best(q[:1], q[1:]))


@rule("averaged", estimators=3, reads="copies", acts_on_latest=True)
def averaged(q: Array) -> Array:
    """max_a mean_j Q⁻_j(a), over the latest target networks. Anschel, Baram and Shimkin (2017).

    The agent's Q is a mean too: that of the learning network and of the latest ones before it.
    """
    return ensemble(q)


@rule("averaged-target", estimators=3, reads="copies")
def averaged_target(q: Array) -> Array:
    """The target of `averaged`, for an agent whose Q is its learning network alone."""
    return ensemble(q)


_CORRECTION = Option(2.0, "β of self-correcting; 1 is double-dqn", low=1, high=1e3, search=Search(1, 16))


@rule("self-correcting", reads="previous", options={"correction": _CORRECTION})
def self_correcting(q: Array, correction: float) -> Array:
    """Q⁻(argmax_a [Q⁻(a) - β (Q⁻(a) - Q(a))]), for `q` = [Q, Q⁻]. Zhu and Rigotti (2021).

    In their version for tables, Q⁻ is the entry as it is, and Q is the entry before its latest update.
    """
    return np.asarray(at_best(q[1:] - correction * (q[1:] - q[:1]), q[1:]))


# Our rules `guided` and `judged`: a guide finds the policy, and a judge finds what that policy is worth.


_GUIDE_GAMMA = Option(
    0.9,
    "discount that the guide of rule guided learns with",
    low=1e-3,
    high=0.9999,
    search=Search(0.7, 0.99, log=False),
)


def guided_values(q: Any) -> Any:
    """The guide's ranking of the actions, lifted so that its choice has the value that the others give it."""
    return q[0] + at_best(q[0], q[1:].mean(0) - q[0])[..., None]


@rule(
    "guided",
    estimators=2,
    acts_on=guided_values,
    chooses_by=first_row,
    guide=True,
    options={"guide_gamma": _GUIDE_GAMMA},
)
def guided(q: Array) -> Array:
    """Q_j(argmax_a Q_1(a)) for each j: the first estimator is a guide, and the others value what it chooses.

    The guide may be made as pessimistic as a good policy needs. The others take no max, and so still learn
    what that policy is worth.
    """
    return np.asarray(at_best(q[:1], q))


_ACTION_GAP = Option(
    0.7, "share of its shortfall that rule judged takes off a worse action once more", high=0.99
)


@rule(
    "judged",
    estimators=2,
    acts_on=guided_values,
    guide=True,
    traces=True,
    options={"action_gap": _ACTION_GAP},
)
def judged(q: Array) -> Array:
    """As `guided`, but the guide has the run's own γ, and so learns the policy for that γ.

    Near γ = 1 the actions' values differ by less than the noise. So the guide widens their gaps, by lowering
    the targets of worse actions (advantage learning; Bellemare and others, 2016). Both estimators also use traces:
    where a stored episode went on as the guide now would, the target follows that episode and needs no estimate.
    """
    return guided(q)
