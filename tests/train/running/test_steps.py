"""Steps as a clock, and runs that stop in the middle of an episode."""

import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec, WrapperSpec

import train
from train.cli import main
from train.errors import UserError

TAXI = next(name for name in gym.registry if name.startswith("Taxi"))  # its version depends on Gymnasium's
SMALL = {"gamma": 0.9, "seeds": 3, "eval_every": 50, "starts": 3, "workers": 1, "tensorboard": False}


def run(out, **options):
    return train.run(SMALL | options, out=out)


def logged(results):
    """With the columns that only TensorBoard shows."""
    return [curve.values.tobytes() for curve in results.curves()]


@pytest.mark.parametrize(
    "options",
    [
        {"agent": ["dqn", "robust", "q-learning", "instance", "sigmoid"], "reward_noise": 0.1},
        {"agent": ["dqn", "sigmoid"], "auto_cost": "residual", "td_lambda": 0.5, "memory": 40},
        {"agent": ["dqn", "tabular"], "oracle": "choice", "env": "RobotNavSlippery-v0"},
        {"agent": "dqn", "env": "CartPole-v1"},
        {"agent": "q-learning", "env": TAXI, "time_limit": 30},
    ],
)
def test_runs_stop_in_mid_episode_and_go_on_exactly(options, tmp_path):
    whole = run(tmp_path / "whole", steps=230, **options)
    for steps in (7, 61, 100, 173):
        run(tmp_path / "broken", steps=steps, **options)
    run(tmp_path / "broken", steps=230, seeds=1, **options)  # which splits the populations
    assert logged(run(tmp_path / "broken", steps=230, **options)) == logged(whole)
    for curve in whole.curves():
        assert curve.times.tolist() == [50, 100, 150, 200, 230] and (curve["env_steps"] == curve.times).all()


@pytest.mark.parametrize("agent", ["dqn", "sigmoid"])
def test_the_clock_changes_where_a_run_stops_and_nothing_else(agent, tmp_path):
    (by_episodes,) = run(tmp_path, agent=agent, seeds=1, episodes=6, eval_every=6).curves()
    both = run(tmp_path, agent=agent, seeds=1, steps=int(by_episodes["env_steps"][0, -1]))
    assert [curve.arm.variant.split()[0] for curve in both.curves()] == ["clock=episode", "clock=step"]
    for column in ("episode", "updates", "max_q"):
        assert both.curves()[1][column][0, -1] == by_episodes[column][0, -1]


def test_by_default_there_are_some_tens_of_evaluations_and_a_longer_run_keeps_its_interval(tmp_path):
    options = {"agent": "q-learning", "eval_every": None}
    (curve,) = run(tmp_path, steps=450, **options).curves()
    assert len(curve.times) == 23 and curve.arm.name == "q-learning"
    np.testing.assert_allclose(curve.final("max_q"), curve["max_q"][:, curve.times > 360].mean(1))
    (curve,) = run(tmp_path, steps=1000, **options).curves()
    assert curve.times.tolist() == list(range(20, 1001, 20))
    assert main(["train", "--config", str(tmp_path / "resolved.toml"), "--out", str(tmp_path)]) == 0
    assert len(train.Results.read(tmp_path).curves()) == 1


def test_a_run_has_one_length(tmp_path):
    with pytest.raises(UserError, match="either steps or episodes"):
        run(tmp_path, steps=10, episodes=10)
    (file := tmp_path / "sweep.toml").write_text("agent = 'q-learning'\nepisodes = 9\neval_every = 3")
    results = train.run(
        file, steps=100, seeds=1, gamma=0.9, workers=1, tensorboard=False, out=tmp_path / "out"
    )
    assert results.curves()[0].times.tolist() == list(range(5, 101, 5))


class Raises(gym.Env):
    """From its twentieth episode on it pays more and more, so a short look does not show that it remembers."""

    observation_space, action_space, episodes = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episodes += 1
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        return (
            self.np_random.random(1, np.float32),
            max(self.episodes - 20, 0) * float(action),
            self.np_random.random() < 0.5,
            False,
            {},
        )


def test_an_env_that_remembers_earlier_episodes_goes_on_exactly(tmp_path):
    options = {"agent": "q-learning", "env": Raises, "eval_every": 10}
    run(tmp_path / "broken", episodes=20, **options)
    broken, whole = (run(tmp_path / name, episodes=40, **options) for name in ("broken", "whole"))
    assert logged(broken) == logged(whole) and whole.curves()[0]["training_return"][:, -1].min() > 0


def test_a_registered_env_with_wrappers_of_its_own_goes_on_exactly(tmp_path, monkeypatch):
    # Its rewards depend on all earlier steps, though the env under the wrapper is Gymnasium's.
    gym_cart = gym.registry["CartPole-v1"].entry_point
    monkeypatch.setitem(sys.modules, "own_wrappers", sys.modules[__name__])
    wrapper = WrapperSpec("Tires", "own_wrappers:Tires", {})
    monkeypatch.setitem(
        gym.registry, "Tires-v0", EnvSpec("Tires-v0", gym_cart, additional_wrappers=(wrapper,))
    )
    options = {"agent": "q-learning", "env": "Tires-v0", "eval_every": 2, "bins": 2}
    run(tmp_path / "broken", episodes=2, **options)
    broken, whole = (run(tmp_path / name, episodes=4, **options) for name in ("broken", "whole"))
    assert logged(broken) == logged(whole)


class Tires(gym.RewardWrapper):
    steps = 0

    def reward(self, reward):
        self.steps += 1
        return reward / self.steps


def test_a_normaliser_stands_still_in_a_registered_env_as_in_one_that_is_passed(tmp_path, monkeypatch):
    def make():
        return gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))

    monkeypatch.setitem(gym.registry, "Normalised-v0", EnvSpec("Normalised-v0", make))
    with pytest.warns(UserWarning, match="will keep the statistics of 3,000 random steps"):
        by_id, passed = (
            run(tmp_path / name, agent="dqn", env=env, steps=50)
            for name, env in (("a", "Normalised-v0"), ("b", make))
        )
        loaded = train.load(tmp_path / "a").task.make_env()
    assert logged(by_id) == logged(passed)
    assert (loaded.reset(seed=0)[0] == by_id.plan.arms[0].task.make_env().reset(seed=0)[0]).all()
