import math

import numpy as np
import pytest

from robot_nav import World


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"goal": (0.5, 0.5)}, "goal=.* meets obstacle="),
        ({"goal": (0.68, 0.5)}, "goal=.* meets obstacle="),
        ({"goal": (0.95, 0.5)}, "goal=.* inside the arena"),
        ({"obstacle": (0.05, 0.5)}, "obstacle=.* inside the arena"),
        (
            {"goal": (0.02, 0.02), "goal_radius": 0.01, "obstacle_size": 0.85},
            "obstacle_size.* no room to start",
        ),
        ({"goal": (0.8,)}, "goal must"),
        ({"goal": 0.8}, "goal must"),
        ({"obstacle": (0.5, math.nan)}, "obstacle must"),
        ({"goal_radius": 0}, "goal_radius"),
        ({"obstacle_size": -0.1}, "obstacle_size"),
        ({"step_length": 0.01}, "step_length"),
        ({"step_length": 0.11}, "step_length"),
        ({"step_length": "0.05"}, "step_length"),
        ({"step_cost": -1}, "step_cost"),
        ({"reward_noise": math.inf}, "reward_noise"),
    ],
)
def test_a_bad_option_is_named(options, named):
    with pytest.raises(ValueError, match=named):
        World(**options)


def test_lists_arrays_and_ints_give_an_equal_hashable_world():
    assert {World(goal=[0.8, 0.8], obstacle=np.array([0.5, 0.5]), step_cost=0)} == {World()}


@pytest.mark.parametrize(("step_length", "limit"), [(0.1, 60), (0.05, 60), (0.03, 100), (0.015, 200)])
def test_time_limit_follows_the_step(step_length, limit):
    assert World(step_length=step_length).time_limit == limit
