"""Monte Carlo runs of Thrun and Schwartz's own model: independent errors, uniform on ±ε."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agents.theory import _checks as check
from agents.theory.mdp import Floats
from agents.theory.overestimation import expected_overestimation, gamma_range, max_gamma, overestimation_of

# Six true values a case, in units of ε below the best. The paper draws its own without numbers.
_FIGURE_1_GAPS = {
    "a": (1.6, 0.3, 2.4, 0.0, 0.7, 1.2),
    "b": (0.0, 0.0, 0.0, 0.0, 0.0, 0.0),
    "c": (3.2, 2.4, 3.8, 0.0, 2.2, 2.9),
}
_ACTION_COUNTS = (1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 30, 50)
_GAMMAS = tuple(percent / 100 for percent in range(1, 101))


@dataclass(frozen=True)
class LemmaTrial:
    """The overestimation E[Z] of one update: simulated, exact, and the Lemma's γc, which bounds it.

    `values` are the actions' true values, and `gap` is the best less the second best.
    """

    n_actions: int
    gap: float
    epsilon: float
    gamma: float
    simulated: float
    standard_error: float
    exact: float
    bound: float
    values: tuple[float, ...]


@dataclass(frozen=True)
class ChainCell:
    """What the theorems predict at one γ and L, and the shares of runs that failed.

    `theorem_1_rate`: with noise in every update, Q(s_0) ended above the goal's reward.
    `theorem_3_rate`: with noise in the update of s_0 alone, Q(s_0) > Q(s_1).
    `failure_rate`: with noise in every update, Q fell anywhere along the path, against Eq. 3.
    """

    epsilon: float
    n_actions: int
    gamma: float
    path_length: int
    theorem_1_fails: bool
    theorem_3_fails: bool
    theorem_1_rate: float
    theorem_3_rate: float
    failure_rate: float


def simulate_lemma(
    values: Sequence[float], epsilon: float = 0.1, gamma: float = 1.0, size: int = 20_000, seed: int = 0
) -> LemmaTrial:
    """`size` draws of Eq. 2, Z = γ (max(Q + Y) - max Q), for the true values Q."""
    exact = overestimation_of(values, epsilon, gamma)
    q = np.sort(np.asarray(values, dtype=np.float64))
    z = gamma * _noisy_max(q - q[-1], epsilon, check.count("size", size, least=2), _rng(seed))
    return LemmaTrial(
        n_actions=len(q),
        gap=float(q[-1] - q[-2]) if len(q) > 1 else math.inf,
        epsilon=epsilon,
        gamma=gamma,
        simulated=float(z.mean()),
        standard_error=float(z.std(ddof=1)) / math.sqrt(size),
        exact=exact,
        bound=expected_overestimation(epsilon, len(q), gamma),
        values=tuple(map(float, values)),
    )


def figure_1(
    epsilon: float = 0.1, gamma: float = 1.0, size: int = 20_000, seed: int = 0
) -> dict[str, LemmaTrial]:
    """Figure 1 by case: error intervals that overlap in part (a), coincide (b), or clear the best's (c)."""
    return {
        case: simulate_lemma(_below_best(gaps, epsilon), epsilon, gamma, size, seed)
        for case, gaps in _FIGURE_1_GAPS.items()
    }


def lemma_by_actions(
    epsilon: float = 0.1, gamma: float = 1.0, size: int = 20_000, seed: int = 0
) -> list[LemmaTrial]:
    """Overestimation among 1 to 50 actions of equal value."""
    return [simulate_lemma(_below_best([0] * n, epsilon), epsilon, gamma, size, seed) for n in _ACTION_COUNTS]


def lemma_by_gap(
    epsilon: float = 0.1, gamma: float = 1.0, size: int = 20_000, seed: int = 0, n_actions: int = 5
) -> list[LemmaTrial]:
    """Overestimation as one action's lead over all the others grows from 0 to 2.5 ε."""
    rivals = check.count("n_actions", n_actions, least=2) - 1
    return [
        simulate_lemma(_below_best([0] + [gap] * rivals, epsilon), epsilon, gamma, size, seed)
        for gap in np.linspace(0, 2.5, 11)
    ]


def chain_experiment(
    epsilon: float = 0.05,
    n_actions: int = 5,
    size: int = 2000,
    seed: int = 0,
    gammas: Sequence[float] = _GAMMAS,
    max_length: int = 20,
) -> list[ChainCell]:
    """`size` runs of noisy Q-learning on chains s_0 ... s_L, for each L up to `max_length` and each γ.

    All actions lead onward, the Lemma's worst case, and Q(s_L) = 1. A run applies Eq. 1 from the goal
    backwards, Q(s_i) = γ max_a (Q(s_i+1) + Y_a); another sweep would only draw the same distribution again.
    So a chain extends the shorter ones, and all cells share their noise, which keeps the grid smooth.
    """
    limit, rng = max_gamma(epsilon, n_actions), _rng(seed)
    equal_actions, size = np.zeros(check.count("n_actions", n_actions)), check.count("size", size)
    discounts = np.array([check.discount(gamma) for gamma in gammas])[:, None]
    q = np.ones((len(discounts), size))
    fell = np.zeros(q.shape, dtype=bool)
    cells = []
    for length in range(1, check.count("max_length", max_length) + 1):
        noise = _noisy_max(equal_actions, epsilon, size, rng)
        q, q_next = discounts * (q + noise), q
        fell |= q > q_next
        true_next = discounts ** (length - 1)
        first_step_fell = discounts * (true_next + noise) > true_next
        working = gamma_range(epsilon, length, n_actions)
        cells += [
            ChainCell(
                epsilon=epsilon,
                n_actions=n_actions,
                gamma=gamma,
                path_length=length,
                theorem_1_fails=gamma > limit,
                theorem_3_fails=working is None or not working[0] <= gamma <= working[1],
                theorem_1_rate=float(np.mean(q[row] > 1)),
                theorem_3_rate=float(first_step_fell[row].mean()),
                failure_rate=float(fell[row].mean()),
            )
            for row, gamma in enumerate(discounts[:, 0].tolist())
        ]
    return cells


def _noisy_max(values: Floats, epsilon: float, size: int, rng: np.random.Generator) -> Floats:
    """`size` draws of max_a (Q_a + Y_a), one action at a time to keep memory flat."""
    best = np.full(size, -np.inf)
    for value in values:
        np.maximum(best, value + epsilon * rng.uniform(-1, 1, size), out=best)
    return best


def _below_best(gaps: Sequence[float], epsilon: float) -> list[float]:
    """True values that lie `gaps` times ε below 0."""
    return [0 - gap * check.magnitude("epsilon", epsilon) for gap in gaps]


def _rng(seed: int) -> np.random.Generator:
    return np.random.default_rng(check.count("seed", seed, least=0))
