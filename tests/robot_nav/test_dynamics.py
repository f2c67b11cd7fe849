import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from robot_nav import World, dynamics, poses_from_observations


def angle_between(a, b):
    return np.abs(np.angle(np.exp(1j * (a - b))))


def clearances(points, world):
    """From the goal, and from the walls and the obstacle."""
    goal = np.linalg.norm(points - world.goal, axis=-1) - world.goal_radius
    obstacle = np.abs(points - world.obstacle).max(axis=-1) - world.obstacle_size / 2
    return goal, np.minimum(obstacle, np.minimum(points, 1 - points).min(axis=-1))


def test_each_action_turns_then_moves():
    poses, outcomes = dynamics.successors([0.2, 0.2, 0.0])
    ahead = 0.2 + 0.025 * math.sqrt(3)
    assert_allclose(poses[:, :2], [(0.2, 0.225), (ahead, 0.225), (0.25, 0.2), (ahead, 0.175), (0.2, 0.175)])
    assert_allclose(np.degrees(poses[:, 2]), [90, 30, 0, -30, -90])
    assert not outcomes.any()


def test_moves_agree_with_creeping_along_them(free_poses, random_worlds):
    shares = np.linspace(0, 1, 1001)
    for seed, world in enumerate([World(), *random_worlds(7)]):
        poses = free_poses(world, 600, seed)
        actions = np.arange(600) % 5
        headings = poses[:, 2] + np.radians([90, 30, 0, -30, -90])[actions]
        lengths = world.step_length * np.array([0.5, 1, 1, 1, 0.5])[actions]
        moves = lengths[:, None] * np.column_stack([np.cos(headings), np.sin(headings)])
        points = poses[:, None, :2] + shares[:, None] * moves[:, None]
        to_goal, to_crash = clearances(points, world)
        touching = np.minimum(to_goal, to_crash) <= 0
        stop = np.arange(600), np.where(touching.any(axis=1), touching.argmax(axis=1), -1)

        next_poses, outcomes = dynamics.move(poses, actions, world)
        assert_array_equal(outcomes, (to_goal[stop] <= 0).astype(int) - (to_crash[stop] <= 0))
        assert_allclose(next_poses[:, :2], points[stop], atol=world.step_length / 1000)
        assert angle_between(next_poses[:, 2], headings).max() < 1e-12
        assert_allclose(np.minimum(*clearances(next_poses[outcomes != 0, :2], world)), 0, atol=2e-9)
        assert_array_equal(dynamics.is_free(next_poses, world), outcomes == 0)


@pytest.mark.parametrize(
    ("pose", "outcome", "stop"),
    [
        pytest.param((0.39, 0.42, -math.pi / 4), -1, (0.4, 0.41), id="clips a corner with both ends free"),
        pytest.param((0.39, 0.41, -math.pi / 4), -1, (0.4, 0.4), id="touches only the corner"),
        pytest.param((0.38, 0.4, 0), -1, (0.4, 0.4), id="along an edge"),
        pytest.param((0.38, 0.4 - 1e-8, 0), 0, (0.43, 0.4 - 1e-8), id="just clear of an edge"),
        pytest.param((0.35, 0.5, 0), -1, (0.4, 0.5), id="ends on the obstacle"),
        pytest.param((0.95, 0.5, 0), -1, (1, 0.5), id="ends on a wall"),
        pytest.param((0.5, 0.02, -math.pi / 2), -1, (0.5, 0), id="down an axis"),
        pytest.param((0.5, 1e-8, 0), 0, (0.55, 1e-8), id="just clear of a wall"),
        pytest.param((0.67, 0.8, 0), 1, (0.72, 0.8), id="ends on the goal"),
        pytest.param((0.78, 0.72, 0), 1, (0.8, 0.72), id="tangent to the goal"),
        pytest.param((0.78, 0.72 - 1e-8, 0), 0, (0.83, 0.72), id="just clear of the goal"),
    ],
)
def test_contact(pose, outcome, stop):
    next_pose, result = dynamics.move(pose, 2)
    assert result == outcome
    assert_allclose(next_pose[:2], stop, atol=2e-5)  # A tangent comes within 1e-9 that much sooner.


def test_the_first_contact_counts():
    world = World(
        goal=(0.63, 0.5), goal_radius=0.02, obstacle=(0.59, 0.5), obstacle_size=0.02, step_length=0.1
    )
    _, outcomes = dynamics.move([(0.56, 0.5, 0), (0.66, 0.5, math.pi)], 2, world)
    assert outcomes.tolist() == [-1, 1]


def test_observations_are_right_to_float32(free_poses):
    world = World(goal=(0.3, 0.85), obstacle=(0.6, 0.4))
    poses = free_poses(world, 20_000)
    observations = dynamics.observe(poses, world)
    assert observations.dtype == np.float32
    for column, centre in ((0, world.goal), (2, world.obstacle)):
        dx, dy = (centre - poses[:, :2]).T
        assert_allclose(observations[:, column], np.hypot(dx, dy), rtol=6e-8)
        assert angle_between(observations[:, column + 1], np.arctan2(dy, dx) - poses[:, 2]).max() < 1.21e-7


def test_bearings_are_positive_to_the_left():
    assert_allclose(dynamics.observe([0.8, 0.5, 0]), [0.3, math.pi / 2, 0.3, math.pi], rtol=1e-6)


def test_observations_determine_the_pose(free_poses, random_worlds):
    for world, tolerance in [(World(), 1e-6), *((world, 3e-6) for world in random_worlds(5))]:
        poses = free_poses(world, 5000)
        recovered = poses_from_observations(dynamics.observe(poses, world), world)
        assert_allclose(recovered[:, :2], poses[:, :2], atol=tolerance, rtol=0)
        assert angle_between(recovered[:, 2], poses[:, 2]).max() < tolerance


def test_observations_of_another_world_are_refused():
    with pytest.raises(ValueError, match="another world"):
        poses_from_observations(dynamics.observe([[0.2, 0.2, 0]]), World(goal=(0.9, 0.9)))


def test_starts_are_uniform_over_the_clear_area():
    world, rng = World(), np.random.default_rng(0)
    starts = dynamics.sample_starts(rng, 20_000, world)
    assert 0.05 <= np.minimum(*clearances(starts[:, :2], world)).min() < 0.0501
    expected = rng.uniform([0, 0, -np.pi], [1, 1, np.pi], (30_000, 3))
    expected = expected[np.minimum(*clearances(expected[:, :2], world)) >= 0.05]
    for mix in ([1, 0, 0], [0, 1, 0], [0, 0, 1], [1, -1, 0], [6, 0, -1]):
        assert stats.ks_2samp(starts @ mix, expected @ mix).pvalue > 1e-3
