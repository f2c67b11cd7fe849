"""Rules for a single estimator: the max, and softer forms of it."""

import numpy as np

from agents.arrays import Array
from agents.options import Option, Search
from agents.rules.declaration import rule


def _sharpness(default: float, of: str) -> Option:
    help = f"sharpness of {of}, per half range of value"
    return Option(default, help, low=1e-3, high=1e6, search=Search(3, 3000), value_power=-1)


def _weights(q: Array, sharpness: float | Array) -> Array:
    """exp(sharpness × Q), divided by its largest value so that it cannot overflow."""
    return np.asarray(np.exp(np.asarray(sharpness, q.dtype)[..., None] * (q - q.max(-1, keepdims=True))))


def _total(values: Array) -> Array:
    """The sum over the actions, one by one. numpy's order of adding depends on the other axes' sizes."""
    return np.asarray(sum(np.moveaxis(values, -1, 0)))


@rule("max")
def maximum(q: Array) -> Array:
    """max_a Q(a). Watkins (1989)."""
    return np.asarray(np.maximum.reduce(q, -1))


@rule("mellowmax", options={"omega": _sharpness(30.0, "mellowmax")})
def mellowmax(q: Array, omega: float | Array) -> Array:
    """log(mean_a exp(ω Q(a))) / ω. Asadi and Littman (2017)."""
    return np.asarray(
        maximum(q) + np.log(_total(_weights(q, omega)) / q.shape[-1]) / np.asarray(omega, q.dtype)
    )


@rule("softmax", options={"tau": _sharpness(30.0, "softmax")})
def softmax(q: Array, tau: float | Array) -> Array:
    """Σ_a softmax(τ Q)(a) Q(a). Song, Parr and Carin (2019)."""
    weights = _weights(q, tau)
    return np.asarray(_total(weights * q) / _total(weights))
