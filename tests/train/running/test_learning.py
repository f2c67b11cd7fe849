"""The whole loop, on tasks whose answers are known."""

import csv

import gymnasium as gym
import numpy as np
import pytest
import torch

import robot_nav
import train
from robot_nav.measures.declared import FIXED_COLUMNS
from train.store.curve import mean
from train.store.trained import load_runs


class Chain(gym.Env):
    """Four states in a row, numbered from 3. Action 11 moves right and pays 1 past the end; 10 moves left."""

    observation_space = gym.spaces.Discrete(4, start=3)
    action_space = gym.spaces.Discrete(2, start=10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(3, 7))
        return self.state, {}

    def step(self, action):
        assert action in (10, 11)
        ended = self.state == 6 and action == 11
        self.state = min(max(self.state + (1 if action == 11 else -1), 3), 6)
        return self.state, float(ended), ended, False, {"is_success": ended}


class Dueling(torch.nn.Module):
    def __init__(self, inputs, actions, width=64):
        super().__init__()
        self.body, self.heads = torch.nn.Linear(inputs, width), torch.nn.Linear(width, 1 + actions)

    def forward(self, x):
        out = self.heads(self.body(x).sigmoid())
        return out[:, :1] + out[:, 1:] - out[:, 1:].mean(1, keepdim=True)


class Endless(gym.Env):
    """One state, one action and reward 1, ending only if `lasts` says so."""

    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Discrete(1)

    def __init__(self, lasts=True):
        self.lasts = lasts

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 1.0, not self.lasts, False, {}


gym.register("Chain-v0", Chain, max_episode_steps=12)
gym.register("Endless-v0", Endless, max_episode_steps=5)
gym.register("AtOnce-v0", Endless, max_episode_steps=1, kwargs={"lasts": False})

STEADY = {
    "tabular": {"learning_rate": 0.5},
    "instance": {"neighbours": 1},
    "averager": {"neighbours": 1},
    "q-learning": {"learning_rate": 0.5},
    "sigmoid": {"learning_rate": 1, "anneal_episodes": 80, "init_scale": 1},
    "rbf-linear": {"learning_rate": 0.05, "anneal_episodes": 80, "init_scale": 1},
    "dqn": {"learning_rate": 0.002, "target_every": 5},
    "sb3-dqn": {"learning_rate": 0.002, "target_every": 5},
}


def run(tmp_path, **options):
    defaults = {"out": tmp_path / "run", "seeds": 1, "gamma": 0.9, "workers": 1, "tensorboard": False}
    return train.run(defaults | options)


def rows(results):
    with (results.path / "metrics.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("agent", "options"),
    [(agent, {}) for agent in STEADY]
    + [
        ("tabular", {"replay": "none"}),
        ("tabular", {"rule": "double"}),
        ("sigmoid", {"replay": "none", "learning_rate": 4, "anneal_episodes": 0, "episodes": 400}),
    ]
    + [("tabular", {"exploration": "boltzmann"}), ("sigmoid", {"rule": "double-dqn"})],
)
def test_q_learning_reaches_q_star_on_a_chain(tmp_path, agent, options):
    explore = {} if "exploration" in options else {"epsilon": 0.7}
    results = run(
        tmp_path, env="Chain-v0", agent=agent, gamma=0.8, eval_every=100, explore_episodes=50,
        agents={agent: STEADY[agent]}, value_range=(-0.5, 1.5), **explore, **{"episodes": 100} | options,
    )  # fmt: skip
    q_star = 0.8 ** np.array([[4, 3], [4, 2], [3, 1], [2, 0]])
    trained = train.load(results.path)
    np.testing.assert_allclose(trained.q_values([3, 4, 5, 6]), q_star, atol=0.03)
    assert trained.predict(4)[0] == 11
    assert float(rows(results)[-1]["success_rate"]) == 1


@pytest.mark.parametrize("agent", ["tabular", "instance", "rbf-linear", "dqn", "sb3-dqn"])
@pytest.mark.parametrize(("env", "value"), [("Endless-v0", 10), ("AtOnce-v0", 1)])
def test_a_timeout_bootstraps_and_a_terminal_step_does_not(tmp_path, agent, env, value):
    results = run(
        tmp_path, env=env, agent=agent, episodes=80, eval_every=80, starts=1, agents={agent: STEADY[agent]}
    )
    last = rows(results)[-1]
    assert float(last["max_q"]) == pytest.approx(value, rel=0.03)
    # The return stops at the time limit, but the gap is to a return that does not.
    assert float(last["return"]) == min(value, 5)
    assert float(last["return_gap"]) == pytest.approx(float(last["max_q"]) - value, abs=1e-3)
    assert last["overestimation"] == last["success_rate"] == ""


@pytest.mark.parametrize("agent", ["dqn", "sigmoid"])
@pytest.mark.parametrize("cure", [{}, {"auto_cost": "residual", "rule": "maxmin"}, {"oracle": "choice"}])
def test_a_run_gives_the_same_numbers_alone_in_a_population_and_with_breaks(tmp_path, agent, cure):
    options = {"agent": agent, "eval_every": 4, "hidden": 8, **cure}
    together = rows(run(tmp_path, gamma=[0.5, 0.9], seeds=3, episodes=12, **options))
    for episodes in (1, 6, 12):
        alone = rows(run(tmp_path, out=tmp_path / "alone", seed=2, episodes=episodes, **options))
    assert alone == together[-3:]


def test_a_users_network_gives_the_same_numbers_with_breaks(tmp_path):
    options = {"agent": "dqn", "approximator": Dueling, "width": 8, "seeds": 3, "eval_every": 8}
    for episodes in (3, 8):
        broken = rows(run(tmp_path, out=tmp_path / "broken", episodes=episodes, **options))
    assert broken == rows(run(tmp_path, episodes=8, **options))


@pytest.mark.parametrize("oracle", ["choice", "value"])
def test_an_oracle_takes_away_the_bias_of_the_max(tmp_path, oracle):
    options = {"env": "MaximizationBias-v0", "agent": "q-learning", "gamma": 1, "epsilon": 1, "seeds": 200}
    results = run(tmp_path, oracle=["none", oracle], episodes=600, eval_every=600, starts=1, **options)

    def value_of_left(curve):
        agents = load_runs(results.path, results.groups[curve.arm, 1])
        return np.mean([agent.q_values(0)[0] for agent in agents])

    plain, told = map(value_of_left, results.curves())
    assert plain > 0.15
    assert told == pytest.approx(-0.1, abs=0.045)


@pytest.mark.parametrize("agent", ["q-learning", "sb3-dqn"])
def test_random_play_is_tallied_as_it_must_be(tmp_path, agent):
    """On the lake without slip, two of the start's four actions are optimal."""
    lake = {
        "env": "FrozenLake-v1",
        "env_kwargs": {"is_slippery": False, "desc": ["SF", "FG"]},
        "time_limit": 1,
    }
    last = rows(run(tmp_path, agent=agent, epsilon=1, episodes=400, eval_every=400, **lake))[-1]
    assert (last["env_steps"], last["updates"]) == ("400", "400")
    assert float(last["optimal_first_action"]) == pytest.approx(0.5, abs=0.08)


def test_an_averager_passes_cartpoles_threshold(tmp_path):
    options = {"neighbours": 16, "bandwidth": 1.5, "epsilon": 0.3, "explore_episodes": 50}
    options |= {"gamma": 0.99, "seeds": 2, "episodes": 150, "eval_every": 150, "starts": 5}
    (curve,) = run(tmp_path, env="CartPole-v1", agent="averager", **options).curves()
    assert mean(curve.final("return")) > gym.spec("CartPole-v1").reward_threshold


ENVS = """
import gymnasium as gym
import numpy as np

class Legacy(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rng = np.random.RandomState(seed)
        return 0, {}
    def step(self, action):
        return 0, -1.0 * action, True, False, {"is_success": True} if action else {}

gym.register("Legacy-v0", Legacy)
"""


@pytest.fixture(scope="module")
def envs(tmp_path_factory):
    plugin = tmp_path_factory.mktemp("plugin") / "envs.py"
    plugin.write_text(ENVS)
    return {
        "plugin": plugin,
        "agent": "tabular",
        "learning_rate": 1,
        "episodes": 30,
        "starts": 2,
    }


def test_a_plugins_env_reaches_workers_and_a_silent_failure_counts(tmp_path, envs):
    results = run(tmp_path, env="Legacy-v0", gamma=[0.5, 0.9], population=1, workers=2, **envs)
    assert {row["success_rate"] for row in rows(results)} == {"0.0"}


def test_instances_succeed_at_low_gamma_and_collapse_near_one(tmp_path):
    low, high = run(tmp_path, agent="instance", gamma=[0.8, 0.99], seeds=3, episodes=150).curves()
    assert mean(low.final("success_rate")) > 0.85 > 0.5 > mean(high.final("success_rate"))
    assert mean(high.final("return_gap")) > 0.5 > 0.2 > mean(low.final("return_gap"))


@pytest.mark.parametrize("agent", ["instance", "rbf-sigmoid", "tabular", "sb3-dqn"])
def test_a_loaded_agent_measures_as_its_last_row(tmp_path, agent):
    results = run(tmp_path, agent=agent, gamma=[0.7, 0.9], seeds=2, seed=5, episodes=12, step_cost=0.01)
    trained = train.load(results.path, agent=agent, gamma=0.9, seed=6)
    measures = robot_nav.measure(trained, 0.9, trained.task.world, seed=6)
    last = rows(results)[-1]
    for name in FIXED_COLUMNS:
        assert float(last[name]) == pytest.approx(getattr(measures, name), abs=1e-5)

    observation, _ = gym.make("RobotNav-v0").reset(seed=0)
    action, state = trained.predict(observation)
    assert (action.shape, state, action) == ((), None, trained.q_values(observation).argmax())


def test_a_run_that_overflows_is_counted_and_harms_no_other(tmp_path):
    plugin = tmp_path / "blow_up.py"
    plugin.write_text("def inflated(q):\n    return 3 * q.max(-1)\n")
    options = {
        "agent": "tabular",
        "bins": 1,
        "learning_rate": 1,
        "rule": "inflated",
        "plugin": plugin,
        "episodes": 60,
    }
    options |= {"reward_noise": 1, "replay": "uniform"}
    both = run(tmp_path, gamma=[0.1, 1.0], **options)
    calm, wild = both.curves()
    assert (calm.diverged, wild.diverged) == (0, 1)
    last = rows(both)[-1]
    assert (last["diverged"], last["success_rate"], last["overestimation"], last["max_q"]) == (
        "1",
        "0.0",
        "",
        "",
    )
    alone = run(tmp_path, gamma=0.1, out=tmp_path / "alone", **options)
    assert rows(alone) == rows(both)[:6]
    assert np.isnan(train.load(both.path, gamma=1, plugin=plugin).q_values(np.zeros(4))).all()
