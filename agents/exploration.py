"""How a run picks actions while it trains. One uniform draw decides each action."""

import math
from collections.abc import Callable

import numpy as np

from agents.arrays import Array, kernel
from agents.settings import Settings

Policy = Callable[[Array, Array], Array]
"""(runs, actions) values and (runs,) draws from [0, 1) to (runs,) actions."""


@kernel
def _draw(q: Array, draws: Array, epsilon: float, temperatures: Array) -> Array:
    """A share ε of uniform actions, else a softmax. At temperature 0 the best actions share the rest."""
    runs, n = q.shape
    actions = np.zeros(runs, np.int64)
    weights = np.empty(n)
    for run in range(runs):
        best, total = -math.inf, 0.0
        for action in range(n):
            best = max(best, q[run, action])
        for action in range(n):
            gap = q[run, action] - best
            weights[action] = math.exp(gap / temperatures[run]) if temperatures[run] else 1.0 * (gap == 0)
            total += weights[action]
        left = draws[run]
        for action in range(n):
            chance = epsilon / n + (1 - epsilon) * weights[action] / total
            if chance > 0 and left >= 0:
                actions[run] = action
                left -= chance
    return actions


def level(settings: Settings, episode: int) -> float:
    """ε falls from 1 in a straight line, and the temperature by a constant factor."""
    progress = min(1.0, episode / settings.explore_episodes) if settings.explore_episodes else 1.0
    if settings.exploration == "boltzmann":
        return float(settings.temperature**progress)
    return progress * settings.epsilon + (1 - progress)


def policy(settings: Settings, episode: int, value_scale: Array) -> Policy:
    now = level(settings, episode)
    epsilon, temperature = (0.0, now) if settings.exploration == "boltzmann" else (now, 0.0)
    temperatures = temperature * value_scale.astype(np.float64)
    return lambda q, draws: _draw(np.ascontiguousarray(q, np.float32), draws, epsilon, temperatures)
