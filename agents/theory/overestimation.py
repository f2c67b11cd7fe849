"""Closed forms from Thrun and Schwartz (1993).

ε is the half-width of independent uniform noise on each Q-value, n the number of actions (`math.inf` is
allowed) and L the number of steps on a shortest path before the one that enters the goal.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from agents.theory import _checks as check


def expected_max_noise(epsilon: float, n_actions: float) -> float:
    """The paper's c = ε (n - 1) / (n + 1): the mean of the largest of n errors."""
    epsilon, n = check.magnitude("epsilon", epsilon), check.action_count(n_actions)
    return epsilon if n == math.inf else epsilon * ((n - 1) / (n + 1))


def expected_overestimation(epsilon: float, n_actions: float, gamma: float) -> float:
    """Lemma: E[Z] = γ c in one update, when all n actions have the same true value."""
    return check.discount(gamma) * expected_max_noise(epsilon, n_actions)


def overestimation_range(epsilon: float, n_actions: float, gamma: float) -> tuple[float, float]:
    """Corollary: 0 ≤ E[Z] ≤ γ c, whatever the true values are."""
    return 0.0, expected_overestimation(epsilon, n_actions, gamma)


def overestimation_of(values: ArrayLike, epsilon: float, gamma: float) -> float:
    """E[Z] of Eq. 2 for any true values (n,), which the paper only bounds.

    With g_a the gap from action a to the best, in units of ε, and F(x) = min(1, (x + 1) / 2),
    E[Z] = γ ε (1 - ∫ Π_a F(x + g_a) dx) over [-1, 1].
    """
    q = np.asarray(values, dtype=np.float64)
    if q.ndim != 1 or q.size == 0 or not np.isfinite(q).all():
        raise ValueError("values must be one finite number per action")
    epsilon, gamma = check.magnitude("epsilon", epsilon), check.discount(gamma)
    gaps = q.max() - q
    gaps = gaps[gaps < 2 * epsilon] / epsilon
    if len(gaps) < 2:
        return 0.0
    # Between its kinks the integrand is a polynomial, for which Gauss-Legendre quadrature is exact.
    nodes, weights = np.polynomial.legendre.leggauss(len(gaps) // 2 + 1)
    kinks = np.unique(np.append(1 - gaps, -1.0))
    integral = 0.0
    for start, width in zip(kinks[:-1], np.diff(kinks), strict=True):
        x = start + width * (nodes + 1) / 2
        integral += width / 2 * weights @ np.minimum(1, (x[:, None] + gaps + 1) / 2).prod(axis=1)
    return gamma * epsilon * max(0.0, 1 - float(integral))


def max_gamma(epsilon: float, n_actions: float) -> float:
    """Theorem 1: if every update overestimates by γ c, learning is expected to fail above γ = 1 / (1 + c)."""
    return 1 / (1 + expected_max_noise(epsilon, n_actions))


def max_error(path_length: int, n_actions: float) -> float:
    """Theorem 2: no γ is expected to work above ε = (n + 1) / (n - 1) × (L - 2)^(L-2) / (L - 1)^(L-1).

    Infinite at L = 1 or with one action.
    """
    length, c_per_epsilon = check.count("path_length", path_length), expected_max_noise(1, n_actions)
    if length == 1 or c_per_epsilon == 0:
        return math.inf
    # The powers overflow from L = 145 on. With x = 1 / (L - 1) their ratio is x (1 - x)^((1 - x) / x).
    x = 1 / (length - 1)
    ratio = x * math.exp((1 - x) * math.log1p(-x) / x) if 0 < x < 1 else x
    return ratio / c_per_epsilon


def max_path_length(epsilon: float, n_actions: float) -> float:
    """Theorem 2 solved for L: the longest path for which some γ works. Infinite when c = 0."""
    if expected_max_noise(epsilon, n_actions) == 0:
        return math.inf
    works, fails = 1, 2
    while epsilon <= max_error(fails, n_actions):
        works, fails = fails, 2 * fails
    while fails - works > 1:
        middle = (works + fails) // 2
        works, fails = (middle, fails) if epsilon <= max_error(middle, n_actions) else (works, middle)
    return works


def gamma_range(epsilon: float, path_length: int, n_actions: float) -> tuple[float, float] | None:
    """Theorem 3: the lowest and highest γ with γ^(L-1) - γ^L ≥ γ c, or None if there is none."""
    c, length = expected_max_noise(epsilon, n_actions), check.count("path_length", path_length)
    if float(epsilon) > max_error(length, n_actions):
        return None
    if length == 1 or c == 0:
        return 0.0, max_gamma(epsilon, n_actions)
    if length == 2:
        return 0.0, max(0.0, 1 - c)
    peak = (length - 2) / (length - 1)
    if peak == 1:  # So long a path that both ends round to 1.
        return 1.0, 1.0
    return _last_working_gamma(c, length, peak, 0.0), _last_working_gamma(c, length, peak, 1.0)


def maxmin_bias(epsilon: float, n_actions: float, n_estimators: int, gamma: float) -> float:
    """Lan et al. (2020), Theorem 1: the bias of max_a min_i Q_i over N estimators and n equal actions.

    E[Z] = γ ε (1 - 2t), with t = Π k / (k + 1/N) over k = 1..n. N = 1 is the Lemma.
    """
    from scipy.special import poch

    share = 1 / check.count("n_estimators", n_estimators)
    t = math.gamma(1 + share) / float(poch(float(check.action_count(n_actions) + 1), share))
    return check.discount(gamma) * check.magnitude("epsilon", epsilon) * (1 - 2 * t)


def _last_working_gamma(c: float, length: int, works: float, fails: float) -> float:
    """Bisects the paper's Eq. 5, γ^(L-2) (1 - γ) ≥ c, down to neighbouring floats."""
    while (middle := (works + fails) / 2) not in (works, fails):
        works, fails = (middle, fails) if middle ** (length - 2) * (1 - middle) >= c else (works, middle)
    return works
