"""Options that several approximators have."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from agents.arrays import Array
from agents.fused.memory import Memory
from agents.options import Option, Search, Settings

STEP_SIZE = {
    "learning_rate": Option(0.01, "step size", low=1e-12, high=1e30, search=Search(1e-4, 0.03)),
    "anneal_episodes": Option(
        0,
        "episodes after which the step size has halved: it falls as 1/(1 + (episode/this)²)",
        cure=True,
        search=Search(20, 1000),
    ),
    "anneal_steps": Option(
        0,
        "in place of anneal_episodes: steps after which the step size has halved; it falls as 1/(1 + step/this)",
        cure=True,
        search=Search(1000, 100_000),
    ),
}
LAYOUT = Option(
    "per-action",
    "whether each action has a network and a batch of its own, or one of each serves all actions",
    choices=("per-action", "joint"),
)
TARGET_EVERY = Option(
    0,
    "episodes or steps between renewals of the frozen copy that targets are taken from; 0 has no copy",
    cure=True,
    search=Search(10, 1000),
)
PESSIMISM = Option(0.0, "pull to low values where data is sparse", cure=True, search=Search(5e-4, 1))


def slowing_by_steps(steps: Any, halving: int) -> Any:
    return 1 + steps / halving


def slowing(settings: Settings, memory: Memory) -> Array:
    """(runs,) how many times smaller than at first each run's step size is now."""
    if halving := settings.get("anneal_steps"):
        return np.asarray(slowing_by_steps(memory.steps, halving))
    return np.asarray(1 + (memory.episodes / (settings.get("anneal_episodes") or math.inf)) ** 2)


def step_size_schedule(settings: Settings, runs: int) -> Callable[[Memory], Array]:
    """A function from the runs' memory, which counts their steps and episodes, to their step sizes."""
    first = np.full(runs, float(settings.learning_rate))
    if settings.get("anneal_steps") or settings.get("anneal_episodes"):
        return lambda memory: first / slowing(settings, memory)
    return lambda _: first
