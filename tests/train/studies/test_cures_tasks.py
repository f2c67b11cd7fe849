"""The held-out tasks are sound. No network is trained on them here."""

import gymnasium as gym
import numpy as np
import pytest

import robot_nav
from train.analysis.searching import only_arm
from train.studies.cures.held_out import DRAW, HELD_OUT, drawn

TABLES = [name for name in HELD_OUT if "layout" not in name]


def task_of(name):
    return only_arm({"agent": "dqn", **HELD_OUT[name].keywords})[0].task


def test_the_tasks_follow_from_one_number():
    assert drawn(DRAW) == HELD_OUT
    assert all(task.keywords != HELD_OUT[name].keywords for name, task in drawn(DRAW + 1).items())


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_played_by_compiled_code_and_its_actions_matter(name):
    task = task_of(name)
    mdp = task.testbed().mdp
    best = mdp.optimal_q(0.9).max(-1)
    policies = (np.random.default_rng(0).random((50, *mdp.masks.shape)) * mdp.masks).argmax(-1)
    lost = (best - mdp.policy_values(policies, 0.9).mean(0)) @ mdp.starts
    assert task.plays_table and lost > 0.15 * np.abs(best).max()


@pytest.mark.parametrize("gamma", [0.8, 0.99])
def test_underestimating_the_gambles_loses_the_largest_value(gamma):
    env = task_of("gambles").make_env()
    q = np.nan_to_num(robot_nav.exact_q(env, gamma)(np.arange(8)), neginf=-9)
    largest = q.max()
    q[::2, 0] -= 0.2
    assert robot_nav.measure(lambda states: q[states], gamma, env=env).policy_loss == pytest.approx(
        gamma * largest
    )


def test_a_random_mdp_pays_and_ends_as_it_was_asked_to():
    env = gym.make("RandomMDP-v0", draw=3, mean=7, spread=0, noise=2, ending=0.2)
    np.testing.assert_allclose(robot_nav.exact_q(env, 0.9)(np.arange(20)), 7 / (1 - 0.9 * 0.8))
    env.reset(seed=0)
    rewards, endings = [], 0
    for step in range(2000):
        _, reward, terminated, *_ = env.step(step % 4)
        rewards.append(reward)
        if terminated:
            endings += 1
            env.reset()
    assert (np.mean(rewards), np.std(rewards), endings / 200) == pytest.approx((7, 2, 2), abs=0.25)


@pytest.mark.parametrize("keywords", [{"draw": -1}, {"ending": 2}, {"noise": -1}, {"states": 0}])
def test_a_random_mdp_refuses_by_name(keywords):
    with pytest.raises(ValueError, match=next(iter(keywords))):
        gym.make("RandomMDP-v0", **keywords)
