"""How a run picks actions while it trains. One uniform draw decides each action."""

import math

import numpy as np

from agents.arrays import Array
from agents.options import Settings
from agents.randomness import uniform
from robot_nav.jit import in_place_kernel, kernel

EPSILON, BOLTZMANN, VISITS = range(3)
Schedule = tuple[float, float, float]
"""The way of exploring, its final ε or temperature, and the episodes or steps that it takes to get there."""
AT_RANDOM = float(EPSILON), 1.0, 0.0


def schedule_of(settings: Settings) -> Schedule:
    way = ("epsilon", "boltzmann", "visits").index(settings.exploration)
    final = settings.temperature if way == BOLTZMANN else settings.epsilon
    return float(way), float(final), float(settings.explore_steps or settings.explore_episodes)


@in_place_kernel
def _level(schedule: Schedule, count: int) -> float:
    """ε or the temperature, after `count` episodes or steps, or for VISITS at the `count`th visit to a state."""
    way, final, span = schedule
    if way == VISITS:  # van Hasselt (2010)
        return 1 / math.sqrt(count)
    progress = min(count / span, 1.0) if span else 1.0
    # From 1, ε falls in a straight line, and the temperature by a constant factor.
    return float(final**progress) if way == BOLTZMANN else progress * final + (1 - progress)


def level(settings: Settings, episodes: int, steps: int) -> float:
    """ε or the temperature after so many episodes and steps. NaN if it differs from state to state."""
    count = steps if settings.explore_steps else episodes
    return math.nan if settings.exploration == "visits" else _level(schedule_of(settings), count)


@kernel
def draw_actions(
    q: Array,
    legal: Array,
    live: Array,
    streams: Array,
    schedule: Schedule,
    counts: Array,
    scales: Array,
    choice: Array,
    actions: Array,
) -> None:
    """With chance ε a legal action at random, and else one from a softmax. At temperature 0 that is a best one.

    `q` is (actions, runs), and temperatures are in units of `scales`. Fills `actions`, and (2, runs) `choice` with
    the chosen action's value and the best value, which is NaN if any value is not finite.
    """
    n, runs = q.shape
    weights = np.empty(n)
    for run in range(runs):
        if not live[run]:
            continue
        now = _level(schedule, counts[run])
        epsilon, temperature = (0.0, now * scales[run]) if schedule[0] == BOLTZMANN else (now, 0.0)
        best, n_legal, finite = -math.inf, 0, True
        for action in range(n):
            if legal[run, action]:
                best = max(best, q[action, run])
                finite &= math.isfinite(q[action, run])
                n_legal += 1
        total = 0.0
        for action in range(n):
            gap = q[action, run] - best if finite else 0.0
            weight = math.exp(gap / temperature) if temperature else 1.0 * (gap == 0)
            weights[action] = weight if legal[run, action] else 0.0
            total += weights[action]
        left = uniform(streams, run)
        for action in range(n):
            chance = epsilon / n_legal + (1 - epsilon) * weights[action] / total
            if legal[run, action] and chance > 0 and left >= 0:
                actions[run] = action
                left -= chance
        choice[0, run], choice[1, run] = q[actions[run], run], best if finite else math.nan
