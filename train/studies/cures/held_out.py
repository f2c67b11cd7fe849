"""The tasks on which entries are ranked. Nothing may be tuned or designed on them.

All follow from `DRAW`. Whoever changes an agent after seeing its scores here must change that number too.
"""

import contextlib
from typing import Any, NamedTuple

from numpy.random import RandomState

from robot_nav.world import World
from train.tasks.catalogue import SLIPPERY_ENV

DRAW = 1994


class BenchmarkTask(NamedTuple):
    about: str
    keywords: dict[str, Any]
    """For `train.run`."""


def drawn(draw: int) -> dict[str, BenchmarkTask]:
    stream = RandomState(draw)
    return {
        "layout": BenchmarkTask("The robot, with another goal and obstacle.", _layout(stream)),
        "noisy-layout": BenchmarkTask(
            "A third layout, in which the robot slips and its rewards are noisy.",
            {"env": SLIPPERY_ENV, "reward_noise": 0.1, **_layout(stream)},
        ),
        "lake": BenchmarkTask("A 6 × 6 lake with six holes.", _lake(stream, 6, 6, is_slippery=False)),
        "slippery-lake": BenchmarkTask(
            "A 5 × 5 lake with three holes, on which two moves in three go sideways.",
            _lake(stream, 5, 3, is_slippery=True),
        ),
        "large-rewards": BenchmarkTask(
            "A random MDP whose best actions pay about 100, with noise.",
            _table(stream, "RandomMDP-v0", mean=50, spread=50, noise=50),
        ),
        "small-costs": BenchmarkTask(
            "A random MDP whose actions pay about −0.01.",
            _table(stream, "RandomMDP-v0", mean=-0.01, spread=0.005),
        ),
        "gambles": BenchmarkTask(
            "Four rounds of noisy gambles that are worth taking. An agent that underestimates them earns nothing.",
            _table(stream, "RepeatedGamble-v0"),
        ),
    }


def _layout(stream: RandomState) -> dict[str, Any]:
    while True:
        goal, obstacle = (tuple(stream.uniform(low, 1 - low, 2).round(2).tolist()) for low in (0.15, 0.3))
        size = round(stream.uniform(0.15, 0.3), 2)
        with contextlib.suppress(ValueError):  # The goal must keep a step away from the obstacle.
            World(goal=goal, obstacle=obstacle, obstacle_size=size + 2 * World.step_length)
            return {"goal": goal, "obstacle": obstacle, "obstacle_size": size}


def _lake(stream: RandomState, side: int, holes: int, is_slippery: bool) -> dict[str, Any]:
    """An episode starts anywhere on the ice, as the robot's does, so that finding the goal is not the test."""
    tiles = "".join(stream.permutation(list("G" + "H" * holes + "S" * (side**2 - holes - 1))))
    rows = [tiles[start : start + side] for start in range(0, side**2, side)]
    return {"env": "FrozenLake-v1", "env_kwargs": {"desc": rows, "is_slippery": is_slippery}}


def _table(stream: RandomState, env: str, **keywords: float) -> dict[str, Any]:
    return {"env": env, "env_kwargs": {"draw": int(stream.randint(10_000)), **keywords}}


HELD_OUT = drawn(DRAW)
