"""What the loop is given of each kind of env, and how a task is made, stored and read back."""

import json
import pickle
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from numpy.testing import assert_allclose, assert_array_equal

from robot_nav import World, exact_q
from robot_nav.copies import GymCopies
from robot_nav.finite import FiniteCopies
from train.errors import UserError
from train.tasks.catalogue import make_task, read_task, store_task

TAXI = next(name for name in gym.registry if name.startswith("Taxi"))  # its version depends on Gymnasium's

pytestmark = pytest.mark.filterwarnings("error")

spaces = gym.spaces


class Rooms(gym.Env):
    """A Dict of a category and two lengths. It raises on a masked action."""

    observation_space = spaces.Dict(room=spaces.Discrete(3, start=1), place=spaces.Box(0, 4, (2,)))
    action_space = spaces.Discrete(3, start=7)

    def __init__(self, pay=1.0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._arrive()

    def step(self, action):
        assert self.mask[action - 7]
        observation, info = self._arrive()
        return observation, self.pay * (action - 7), observation["room"] == 3, False, info

    def _arrive(self):
        room = int(self.np_random.integers(1, 4))
        self.mask = np.arange(1, 4) != room
        return {"room": room, "place": 4 * self.np_random.random(2, np.float32)}, {"action_mask": self.mask}


class NoisyLake(FrozenLakeEnv):
    """Its table has the mean rewards."""

    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward + self.np_random.normal(), *rest


class FromOne(gym.Env):
    """States 1 and 2. Going on pays 1 at the end, and stopping nothing."""

    observation_space, action_space = spaces.Discrete(2, start=1), spaces.Discrete(2)

    def __init__(self):
        stop, go_on, finish = [(1.0, 1, 0.0, True)], [(1.0, 2, 0.0, False)], [(1.0, 2, 1.0, True)]
        self.world = "a common name for an attribute, which makes no env a robot"
        self.P = {1: [stop, go_on], 2: [stop, finish]}

    def reset(self, *, seed=None, options=None):
        self.state = 1
        return 1, {}

    def step(self, action):
        ((_, self.state, reward, terminated),) = self.P[self.state][action]
        return self.state, reward, terminated, False, {}


CASES = {
    "robot": ("RobotNav-v0", {"time_limit": 7, "reward_noise": 0.1}),
    "slippery": (
        "RobotNavSlippery-v0",
        {"cells": 30, "step_length": 0.1, "side_goal": (0.2, 0.2), "time_limit": 7},
    ),
    "bias": ("MaximizationBias-v0", {"env_kwargs": ["arms=3", "noise=uniform"]}),
    "pole": ("CartPole-v1", {"time_limit": 12}),
    "blackjack": ("Blackjack-v1", {}),
    "taxi": (TAXI, {"time_limit": 9}),
    "rooms": (Rooms, {"env_kwargs": {"pay": 2.0}}),
    "noisy-lake": (NoisyLake(), {}),
    "from-one": (FromOne, {}),
}


@pytest.fixture(scope="module", params=CASES)
def task(request):
    return make_task(*CASES[request.param])


def episodes(task, seeds):
    """Each seed's episode under a fixed policy, as a list of (observation, reward, terminated, truncated)."""
    copies, live, played = task.copies(len(seeds)), np.ones(len(seeds), bool), [[] for _ in seeds]
    legal = np.ones((len(seeds), task.problem([0.9]).actions), bool)
    copies.reset(live, np.array(seeds, np.uint64))
    while live.any():
        rewards, terminated = copies.step((legal if copies.masks is None else copies.masks).argmax(-1), live)
        assert not rewards[~live].any()
        for i in np.flatnonzero(live):
            played[i].append(
                (copies.observations[i].tolist(), rewards[i], terminated[i], copies.truncated[i])
            )
        live = live & ~terminated & ~copies.truncated
    return played


def test_an_episode_follows_from_its_seed_alone_and_keeps_to_the_limit(task):
    together = episodes(task, [3, 2**63 + 4, 5])
    assert together[1:2] == episodes(pickle.loads(pickle.dumps(task)), [2**63 + 4])
    assert all(steps[-1][2] or len(steps) == task.time_limit for steps in together)


@pytest.mark.parametrize("case", ["robot", "bias", "pole", "blackjack", "rooms", "noisy-lake"])
def test_copies_play_as_the_gymnasium_env_does(case):
    task = make_task(*CASES[case])
    for seed, steps in enumerate(episodes(task, range(8))):
        env = task.make_env()
        _, info = env.reset(seed=seed)
        for step in steps:
            observation, *outcome, info = env.step(int(np.argmax(info.get("action_mask", 0))))
            assert (task.rows(observation).tolist(), *outcome) == step


def test_a_task_is_read_back_whole(task):
    read = read_task(json.loads(json.dumps(store_task(task))))
    assert (read, hash(read), store_task(read)) == (task, hash(task), store_task(task))
    assert episodes(read.with_code_of(task), [1]) == episodes(task, [1])


def test_the_scorer_gives_the_measures_that_the_task_names(task):
    actions = task.problem([0.9]).actions
    scores = task.scorer([0.9, 0.5], [0, 1], 3)(lambda _, live: np.zeros((*live.shape, actions)))
    assert not scores.pop("diverged").any()
    assert [*scores, *["optimal_first_action"] * (task.optimal_q([0.9]) is not None)] == list(task.measures)
    assert all(np.isfinite(values).all() and values.shape == (2, 3) for values in scores.values())


def test_q_star_is_the_envs_and_within_the_return_bounds(task):
    if (q_star := task.optimal_q([0.5, 0.9, 0.9])) is None:
        return
    env = task.make_env()
    starts = np.array([env.reset(seed=seed)[0] for seed in range(4)])
    q = q_star(np.tile(task.rows(starts), (3, 1, 1)), np.array([[True] * 4] * 2 + [[False] * 4]))
    for run, gamma in enumerate((0.5, 0.9)):
        assert_allclose(q[run], exact_q(env, gamma)(starts))
        low, high = task.return_bounds(gamma)
        assert low <= q[run].max(-1).min() <= q[run].max() <= high


def test_features_by_hand():
    rooms = make_task(Rooms, {})
    row = rooms.rows({"room": 2, "place": [1, 4]})
    assert sorted(rooms.problem([0.9]).features(row).tolist()) == [-0.5, 0, 0, 1, 1]
    blackjack = make_task("Blackjack-v1", {}).problem([1.0])
    assert blackjack.discrete_observations
    assert blackjack.features(np.array([20, 3, 1])).nonzero()[0].tolist() == [20, 32 + 3, 43 + 1]
    seen = np.random.default_rng(0).uniform(-3, 3, (2, 5, 4))
    expected = [(seen[..., ::2] - [0.5, 0.4]) * [3, 5], np.sin(seen[..., 1::2]), np.cos(seen[..., 1::2])]
    assert_allclose(
        make_task("RobotNav-v0", {}).problem([0.9]).features(seen), np.dstack(expected), atol=1e-5
    )


def test_states_need_not_count_from_zero():
    q_star = make_task(FromOne, {}).optimal_q([0.5])
    assert q_star(np.array([[[1], [2]]]), np.ones((1, 2), bool)).tolist() == [[[0, 0.5], [0, 1]]]


def test_a_run_that_never_hears_of_success_scores_zero():
    class Silent(FromOne):
        def __init__(self):
            self.observation_space = spaces.Discrete(2)

        def step(self, action):
            return 1, 0.0, True, False, {"is_success": True} if action else {}

    scores = make_task(Silent, {}).scorer([0.9], [0], 2)(lambda _, live: np.zeros((*live.shape, 2)))
    assert scores["success_rate"].tolist() == [[0, 0]]


def test_only_a_table_that_is_the_whole_task_is_played_in_place_of_its_env():
    assert isinstance(make_task("FrozenLake-v1", {}).copies(1), FiniteCopies)
    noisy = make_task(NoisyLake, {})
    assert isinstance(noisy.copies(1), GymCopies)
    assert "overestimation" in noisy.measures


@pytest.mark.parametrize(
    ("env", "options", "reason"),
    [
        ("FrozenLake-v1", {"env_kwargs": ["map_name=None"]}, "another table"),
        (TAXI, {"env_kwargs": ["fickle_passenger=true"]}, "not what its step does"),
        (lambda: gym.wrappers.TransformReward(gym.make("CliffWalking-v1"), abs), {}, "TransformReward"),
    ],
)
def test_a_table_that_is_not_the_tasks_is_not_used_and_the_user_hears_why(env, options, reason):
    with pytest.warns(UserWarning) as heard:
        task = make_task(env, options)
    assert reason in str(heard[0].message)
    assert (task.optimal_q([0.9]), "overestimation" in task.measures) == (None, False)


def test_an_env_with_global_randomness_is_said_not_to_repeat():
    def careless():
        return gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda _: np.random.rand())  # noqa: NPY002

    with pytest.warns(UserWarning, match="does not repeat"):
        make_task(careless, {})


def test_gamma_one_is_refused_only_where_values_are_infinite():
    from robot_nav.finite import FiniteEnv

    make_task("CliffWalking-v1", {}).check([1.0], [0], 1)
    make_task("Blackjack-v1", {}).check([1.0], [0], 1)
    with pytest.raises(UserError, match="not finite"):
        make_task(FiniteEnv([[[(1.0, 0, 1.0, False)]]]), {}).check([0.9, 1.0], [0], 1)
    with pytest.warns(UserWarning, match="infinite"):
        make_task("CartPole-v1", {}).check([1.0], [0], 1)


def test_objects_are_the_same_task_only_if_they_play_alike():
    assert make_task(Rooms, {}) == make_task(Rooms(), {}) == make_task(lambda: Rooms(), {})
    assert make_task(Rooms(), {}) != make_task(Rooms(pay=3), {})
    robot = make_task(gym.make("RobotNav-v0", step_cost=0.1, max_episode_steps=9), {})
    assert (robot.world, robot.time_limit) == (World(step_cost=0.1), 9)


def test_a_function_that_always_gives_the_same_env_is_copied():
    only = Rooms()
    assert episodes(make_task(lambda: only, {}), [1, 2]) == episodes(make_task(Rooms, {}), [1, 2])


def test_keywords_mean_the_same_as_words_or_values():
    words = make_task("FrozenLake-v1", {"env_kwargs": ["is_slippery=false", "desc=['SF', 'HG']"]})
    values = make_task("FrozenLake-v1", {"env_kwargs": {"desc": ["SF", "HG"], "is_slippery": False}})
    assert words == values == make_task("FrozenLake-v1", {"env_kwargs": words.options()["env_kwargs"]})
    assert_allclose(words.optimal_q([0.5])(np.zeros((1, 1, 1)), np.ones((1, 1), bool)).max(), 0.5)
    assert make_task("RobotNav-v0", {"env_kwargs": ["step_cost=0.1"]}) == make_task(
        "RobotNav-v0", {"step_cost": 0.1}
    )


def uncopyable_env():
    env = Rooms()
    env.stream = (step for step in ())
    return env


@pytest.mark.parametrize(
    ("env", "options", "cause"),
    [
        (type("Keys", (FromOne,), {"action_space": spaces.MultiBinary(2)}), {}, "MultiBinary"),
        ("CartPol-v1", {}, "CartPole-v1"),
        ("nowhere:X-v0", {}, "nowhere"),
        (5, {}, "not int"),
        (Rooms(pay=np.nan), {}, "not a finite number"),
        (type("Cramped", (FromOne,), {"observation_space": spaces.Discrete(2)}), {}, "observed 2"),
        (uncopyable_env(), {}, "cannot be sent"),
        (Rooms(), {"env_kwargs": ["pay=2"]}, "made already"),
        (Rooms, {"env_kwargs": ["pya=2"]}, "pya"),
        (Rooms, {"env_kwargs": {"pay": print}}, "pay"),
        ("FrozenLake-v1", {"env_kwargs": ["slippery=false"]}, "slippery"),
        ("FrozenLake-v1", {"env_kwargs": ["map_name=5x5"]}, "5x5"),
        ("FrozenLake-v1", {"env_kwargs": ["is_slippery"]}, "NAME=VALUE"),
        ("MaximizationBias-v0", {"env_kwargs": ["arms=0"]}, "arms"),
        ("CartPole-v1", {"step_cost": 0.1}, "step_cost is an option of the robot"),
        ("RobotNav-v0", {"slip": 0.1}, "RobotNavSlippery-v0"),
        ("RobotNav-v0", {"env_kwargs": ["stepcost=1"]}, "step_cost"),
        ("RobotNav-v0", {"value_range": (1, 0)}, "must rise"),
        ("RobotNavSlippery-v0", {"side_reward": 0.3}, "side_goal"),
        ("RobotNavSlippery-v0", {"slip": 0.1, "env_kwargs": ["slip=0.3"]}, "twice"),
    ],
)
def test_bad_input_is_refused_by_name(env, options, cause):
    with pytest.raises(UserError, match=cause):
        make_task(env, options)


@pytest.mark.parametrize("method", ["__init__", "step"])
def test_a_bug_in_the_users_env_keeps_its_traceback(method):
    with pytest.raises(TypeError, match="has no len"):
        make_task(type("Buggy", (Rooms,), {method: lambda *_: len(5)}), {})


def test_a_task_of_format_1_is_the_task_that_its_command_makes_and_keeps_how_it_was_trained():
    stored = json.loads(
        zipfile.Path(Path(__file__).parents[1] / "fixtures/format-1.zip", "agents/run.json").read_text()
    )
    assert read_task(stored["arms"][0]["task"]) == make_task("RobotNav-v0", {})
    old = {"env": TAXI, "time_limit": 200, "value_range": None, "actions": 6, "first_action": 0}
    old |= {"discrete": True, "low": [0.0], "high": [499.0], "step_rewards": [-10.0, 0.0], "arguments": "{}"}
    old |= {
        "final_rewards": [0.0, 20.0],
        "random_return": -779.0,
        "has_table": True,
        "reports_success": False,
    }
    taxi, today = read_task(old), make_task(TAXI, {})
    assert (taxi, taxi.problem([0.9]).masked, today.problem([0.9]).masked) == (today, False, True)
    q, masked_q = (each.optimal_q([0.9])(np.ones((1, 1, 1)), np.ones((1, 1), bool)) for each in (taxi, today))
    assert_array_equal(np.isfinite([q.min(), masked_q.min()]), [True, False])
    assert q.max() == pytest.approx(masked_q.max())
