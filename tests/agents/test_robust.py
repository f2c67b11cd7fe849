"""`robust`, and the adaptive output that frees it from the scale of the rewards."""

import numpy as np
import pytest
import torch

import train
from agents.presets import PRESETS
from train.errors import UserError

NETWORK = {"output": "adaptive", "activation": "relu", "layout": "joint", "target_every": 5}


def test_the_scale_is_that_of_the_targets_and_changing_it_changes_no_value(
    make_learner, teach, random_episode, q_at, everything
):
    rng, learner = np.random.default_rng(0), make_learner(**NETWORK)
    network, states = learner.approximator, rng.uniform(-1, 1, (20, 3))
    assert not q_at(learner, states).any()
    for _ in range(6):
        teach(learner, random_episode(rng))
    batch = everything(learner)
    before, frozen = q_at(learner, states), network.predict_copies(batch)
    assert before.std() > 0.01

    network.step_sizes = lambda memory: np.zeros(1)
    targets = rng.normal(3, 2, (1, *batch.ids.shape)).astype(np.float32)
    for _ in range(4000):
        network.fit(batch, targets)
    assert learner.problem.value_scale[0] == pytest.approx(targets.std(), rel=0.01)
    np.testing.assert_allclose(q_at(learner, states), before, atol=1e-3)
    np.testing.assert_allclose(network.predict_copies(batch), frozen, atol=1e-3)


@pytest.mark.parametrize("factor", [2.0**-20, 2.0**20])
def test_robust_learns_the_same_whatever_the_unit_of_the_rewards(
    make_learner, teach, random_episode, q_at, factor
):
    """Powers of two leave rounding as it is."""
    rng = np.random.default_rng(0)
    usual, scaled = (make_learner(values=(-size, size), **PRESETS["robust"]) for size in (1, factor))
    for _ in range(20):
        observations, actions, rewards, ends = random_episode(rng)
        teach(usual, (observations, actions, rewards, ends))
        teach(scaled, (observations, actions, rewards * factor, ends))
    assert q_at(usual, observations).std() > 0.01
    np.testing.assert_allclose(q_at(scaled, observations) / factor, q_at(usual, observations), atol=1e-5)


@pytest.mark.parametrize(
    ("env", "gamma", "steps", "most"),
    [
        ("RobotNav-v0", 0.99, 5000, 0.2),
        ("FrozenLake-v1", 0.99, 20_000, 0.2),
        ("CliffWalking-v1", 0.99, 20_000, 1),
    ],
)
def test_robust_learns_a_good_policy_and_true_values_with_no_flag(tmp_path, env, gamma, steps, most):
    runs = {
        "gamma": gamma,
        "seeds": 2,
        "steps": steps,
        "eval_every": steps,
        "workers": 1,
        "tensorboard": False,
    }
    (curve,) = train.run(agent="robust", env=env, out=tmp_path, **runs).curves()
    assert curve.final("policy_loss").mean() < most
    assert abs(curve.final("overestimation").mean()) < most

    agent = train.load(tmp_path)
    observation, _ = agent.task.make_env().reset(seed=0)
    with torch.no_grad():
        exported = agent.module()(torch.as_tensor(observation))
    np.testing.assert_allclose(exported, agent.q_values(observation), rtol=1e-3, atol=1e-4)


def test_a_schedule_in_episodes_takes_the_place_of_the_presets_in_steps(tmp_path):
    runs = {"agent": "robust", "gamma": 0.9, "seeds": 1, "starts": 2, "workers": 1, "tensorboard": False}
    by_steps = train.run(runs, steps=200, eval_every=100, explore_steps=400, epsilon=0.2, out=tmp_path / "a")
    assert by_steps.curves()[0]["exploration"][0].tolist() == pytest.approx([0.8, 0.6])
    by_episodes = train.run(
        runs, episodes=3, eval_every=3, explore_episodes=4, epsilon=0.2, out=tmp_path / "b"
    )
    assert by_episodes.curves()[0]["exploration"][0].tolist() == pytest.approx([0.6])
    with pytest.raises(UserError, match="not both"):
        train.run(runs, anneal_steps=5, anneal_episodes=5, out=tmp_path / "c")
