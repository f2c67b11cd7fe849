import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robot_nav import SearchBudgetError, World, dynamics, optimal_q, search, steps_to_goal
from robot_nav.ground_truth import Endings
from robot_nav.kernels import bounds

# The goal is in the open, but the obstacle leaves corridors in which a robot can hardly turn.
CORRIDORS = {"goal": (0.85, 0.85), "obstacle": (0.33, 0.33), "obstacle_size": 0.6, "step_length": 0.1}


def brute_force_q(poses, gamma, world, depth, unfinished_value):
    """Tries every sequence of `depth` actions."""
    next_poses, outcomes = dynamics.successors(poses, world)
    future, moving = np.zeros(outcomes.shape), outcomes == 0
    future[moving] = (
        brute_force_q(next_poses[moving], gamma, world, depth - 1, unfinished_value).max(axis=1)
        if depth > 1
        else unfinished_value
    )
    return outcomes - world.step_cost + gamma * future


def breadth_first_steps(pose, world):
    poses = pose[None]
    for steps in itertools.count(1):
        poses, outcomes = dynamics.successors(poses, world)
        if (outcomes == 1).any() or not (outcomes == 0).any():
            return steps if (outcomes == 1).any() else -1
        poses = poses[outcomes == 0]
        poses = poses[np.unique(poses @ [1, math.e, math.pi] // 1e-11, return_index=True)[1]]
    return None


def assert_bellman_equation(poses, world, gammas):
    next_poses, outcomes = dynamics.successors(poses, world)
    here, there = Endings.search(poses, world), Endings.search(next_poses[outcomes == 0], world)
    for gamma in gammas:
        future = np.zeros(outcomes.shape)
        future[outcomes == 0] = there.optimal_q(gamma).max(axis=1)
        expected = outcomes - world.step_cost + gamma * future
        # Without a step cost the check is relative alone, so it holds the tiny values of low γ too.
        assert_allclose(
            here.optimal_q(gamma), expected, rtol=1e-12, atol=1e-12 * world.step_cost, equal_nan=False
        )
    return here


def test_by_hand():
    # The goal's edge is 0.12 straight ahead: three steps, or four after a right angle.
    assert_allclose(optimal_q([(0.6, 0.8, 0)], 0.5), [[0.125, 0.25, 0.25, 0.25, 0.125]])
    assert_array_equal(steps_to_goal([(0.6, 0.8, 0), (0.005, 0.005, -0.75 * math.pi)]), [3, -1])
    assert_array_equal(optimal_q([(0.005, 0.005, -0.75 * math.pi)], 0.9), [[-1] * 5])


@pytest.mark.parametrize(("gamma", "step_cost"), [(0.9, 0), (0.3, 0.1), (0.95, 0.7), (1, 0.5)])
def test_q_matches_brute_force(gamma, step_cost, free_poses):
    world = World(step_length=0.1, step_cost=step_cost)
    poses = free_poses(world, 150)
    q = optimal_q(poses, gamma, world)
    lowest, highest = (brute_force_q(poses, gamma, world, 6, value) for value in (-1e6, 1 - step_cost))
    assert (q >= lowest - 1e-12).all()
    assert (q <= highest + 1e-12).all()
    settled = highest - lowest < 1e-12  # No longer sequence could do better.
    assert (settled & (dynamics.successors(poses, world)[1] == 0)).sum() > 100


def test_steps_match_a_search_without_pruning(free_poses, random_worlds):
    lengths = []
    for seed, world in enumerate(random_worlds(25, step_lengths=(0.09, 0.1))):
        poses = free_poses(world, 6, seed)
        steps = steps_to_goal(poses, world)
        short = steps <= 10
        assert steps[short].tolist() == [breadth_first_steps(pose, world) for pose in poses[short]]
        lengths.extend(steps[short])
    assert set(lengths) >= set(range(1, 11))


@pytest.mark.parametrize("step_cost", [0, 0.02, 0.4])
def test_bellman_equation_on_10000_poses(step_cost, free_poses):
    world = World(step_cost=step_cost)
    endings = assert_bellman_equation(free_poses(world, 10_000), world, [0.1, 0.9, 0.999, 1])
    assert np.isnan(endings.earliest_goal).all(axis=1).any(), "no doomed pose was tested"


def test_bellman_equation_in_other_worlds(free_poses, random_worlds):
    for seed, world in enumerate([World(step_length=0.015), *random_worlds(30)]):
        costly = World(**{**vars(world), "step_cost": 0.1 * (seed % 3)})
        assert_bellman_equation(free_poses(world, 100, seed), costly, [0.5, 0.98, 1])


@pytest.mark.parametrize("step_cost", [0, 0.05])
def test_bellman_equation_where_the_robot_is_doomed(step_cost, free_poses):
    world = World(**CORRIDORS, step_cost=step_cost)
    poses = free_poses(world, 5000)
    endings = assert_bellman_equation(poses[steps_to_goal(poses, world) < 0], world, [0.5, 0.99, 1])
    assert np.nanmax(endings.latest_crash) > 5


@pytest.mark.parametrize(
    ("step_cost", "gamma", "value"), [(0, 0.9, 0), (0, 1, 0), (0.01, 0.9, -0.1), (0.5, 0.9, -1.5)]
)
def test_a_trapped_robot_loops_unless_crashing_is_cheaper(step_cost, gamma, value):
    world = World(**{**CORRIDORS, "obstacle": (0.354, 0.362)}, step_cost=step_cost)
    pose = start = np.array([0.00586122, 0.03875094, 2.27757499])
    for _ in range(4):
        pose, outcome = dynamics.move(pose, 4, world)
        assert outcome == 0
    assert_allclose(pose, start)
    assert steps_to_goal(start, world) == -1
    assert optimal_q(start, gamma, world).max() == pytest.approx(value)
    assert_bellman_equation(start[None], world, [gamma])


def test_pruning_bounds_never_fall_by_more_than_a_step(free_poses, random_worlds):
    """And are at most 1 a step from the target, so by induction they are never too high."""
    for seed, world in enumerate(random_worlds(60, step_lengths=(0.015, 0.1))):
        poses, layout, corners = free_poses(world, 40, seed), world.layout, np.empty(4)
        for pose, start in zip(poses, dynamics.robots_at(poses).view(np.recarray), strict=True):
            bounds.survey_corners(layout, start, corners)

            def bound(target, x, y, layout=layout, start=start, corners=corners):
                if target == 1:
                    return bounds.steps_to_goal_at_least(layout, start, corners, x, y)
                return bounds.steps_to_crash_at_least(layout, start, x, y)

            turned = pose + np.outer(np.arange(12), [0, 0, math.pi / 6])
            next_poses, outcomes = dynamics.move(turned, 2, world)
            for target in (1, -1):
                after = [bound(target, x, y) for x, y, _ in next_poses[outcomes == 0].tolist()]
                assert bound(target, *pose[:2]) <= 1 + min(after + [0] * (target in outcomes)) + 1e-9


def test_shortest_paths_take_the_lowest_action_that_stays_on_course(free_poses):
    starts = free_poses(World(), 50)
    for start, path, actions in zip(starts, *search.shortest_paths(starts), strict=True):
        pose, outcome = start, 0
        for expected_pose, action in zip(path[actions >= 0], actions[actions >= 0], strict=True):
            assert_allclose(pose, expected_pose)
            assert action == optimal_q(pose, 0.9).argmax()
            pose, outcome = dynamics.move(pose, action)
        assert outcome == 1


def test_at_gamma_one_all_safe_actions_tie(free_poses):
    assert set(optimal_q(free_poses(World(), 1000), 1).ravel()) == {-1, 1}


def test_a_pose_just_outside_free_space_counts_as_just_inside():
    outside = [(-9e-7, 0.3, 0), (0.4 + 9e-7, 0.5, math.pi), (0.72 + 9e-7, 0.8, math.pi)]
    inside = [(1e-8, 0.3, 0), (0.4 - 1e-8, 0.5, math.pi), (0.72 - 1e-8, 0.8, math.pi)]
    assert_array_equal(optimal_q(outside, 0.9), optimal_q(inside, 0.9))


@pytest.mark.parametrize(
    "pose",
    [(-2e-6, 0.3, 0), (0.4 + 2e-6, 0.5, 0), (0.72 + 2e-6, 0.8, 0), (0.5, 0.5, 0), (0.8, 0.8, 0), (0.2, 0.2)],
)
def test_a_pose_further_out_is_an_error(pose):
    with pytest.raises(ValueError, match="pose"):
        steps_to_goal([pose])
    with pytest.raises(ValueError, match="pose"):
        optimal_q([pose], 0.9)


@pytest.mark.parametrize("gamma", [0, -0.5, 1.01, math.nan, "0.9"])
def test_a_bad_gamma_is_an_error(gamma):
    with pytest.raises(ValueError, match="gamma"):
        optimal_q([(0.2, 0.2, 0)], gamma)


def test_no_poses():
    assert optimal_q(np.empty((0, 3)), 0.9).shape == (0, 5)


def test_a_search_past_its_budget_is_an_error():
    with pytest.raises(SearchBudgetError, match="budget"):
        steps_to_goal([(0.1, 0.2, 0.3)], World(goal_radius=1e-8, step_length=0.015))
