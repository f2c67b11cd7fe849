"""A pseudo-cost that sets itself: measure the approximator's noise, and take off what the Lemma predicts."""

import math

import numpy as np

from agents.arrays import Array
from agents.memory import Episodes
from agents.theory import expected_max_noise

MEMORY_EPISODES = 10
MEDIAN_OF_UNIFORM = 0.5  # the median size of noise that is uniform on ±ε, in units of ε


def lemma_cost(epsilon: Array, n_actions: int) -> Array:
    """What a max over n equal values adds, under uniform noise of half-width ε. It is linear in ε."""
    return epsilon * expected_max_noise(1.0, n_actions)


def noise_from_disagreement(q: Array) -> Array:
    """ε = √3 σ at each state, with σ² the variance between (estimators, ..., actions) `q`, pooled over actions."""
    return np.asarray(np.sqrt(3 * q.var(0, ddof=min(1, len(q) - 1)).mean(-1)))


def noise_from_residuals(previous: Array, episodes: Episodes, gammas: Array) -> Array:
    """Each run's running ε, from the one-step errors of steps that it had not yet learned from.

    An error is the difference of two noisy values, hence the √2. Medians keep the few large errors at
    collisions, which are surprises rather than noise, from setting the cost everywhere.
    """
    counts = episodes.continues.sum(0)
    sizes = np.sort(np.where(episodes.continues, np.abs(episodes.td_errors(gammas)), np.inf), axis=0)
    medians = sizes[counts // 2 % len(sizes), np.arange(len(counts))]
    latest = np.where(counts > 0, medians / (MEDIAN_OF_UNIFORM * math.sqrt(2)), previous)
    return np.asarray(previous + (latest - previous) / MEMORY_EPISODES, np.float32)
