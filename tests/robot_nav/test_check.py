"""`check` against closed forms, and against a Monte Carlo loop that shares no code with it."""

import math
import random
import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_array_equal
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import robot_nav
from robot_nav import check
from robot_nav.gap import Report
from robot_nav.interval import Estimate, estimate, verdict_on

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "checking.py"))
KNOWN_TASKS, MODELS = BENCHMARK["KNOWN_TASKS"], BENCHMARK["MODELS"]
agreement, trained, trials = (BENCHMARK[name] for name in ("agreement", "trained", "trials"))


class Walk(gym.Env):
    """Shows the number of steps so far, pays `wage` for any action, and terminates after `length` steps."""

    observation_space, action_space = spaces.Box(0, np.inf, (1,)), spaces.Discrete(4)

    def __init__(self, length=math.inf, wage=1.0, actions=None):
        self.length, self.wage, self.action_space = length, wage, actions or self.action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert action in self.action_space
        self.steps += 1
        return np.float32([self.steps]), self.wage, self.steps >= self.length, False, {}


def flat(*values):
    return lambda observations: np.tile(values * (4 // len(values)), (len(observations), 1))


def true_walk(observations):
    """Q of `Walk(5)` at γ = 0.5."""
    return np.tile(2 - 2 * 0.5 ** (5 - observations), 4)


def means(report):
    return {name: part.mean for name, part in report.parts.items()}


@pytest.mark.parametrize(
    ("q", "verdict"), [(10, "about right"), (10.4, "about right"), (10.6, "too high"), (9.4, "too low")]
)
def test_the_return_is_not_cut_short_by_a_time_limit(q, verdict):
    report = check(flat(q), 0.9, env=gym.wrappers.TimeLimit(Walk(), 5), episodes=4)
    assert report.gap.low <= q - 10 <= report.gap.high < report.gap.low + 0.05
    assert report.verdict == verdict
    assert verdict in str(report)


@pytest.mark.parametrize(
    ("critic", "parts", "advice"),
    [
        # One action is overvalued by 1 until the last step: the others' δ is 1 lower, and 3 in 4 are others.
        (lambda s: true_walk(s) + (s < 4) * [0, 1, 0, 0], (0.75 * 1.875, 0, 1 - 0.75 * 1.875), "Double DQN"),
        # As if a terminal step were followed by a value of 32.
        (lambda s: true_walk(s) + 32 * 0.5 ** (5 - s), (0, 1, 0), "terminal step's target"),
        (lambda s: true_walk(s) + 1, (0, 1 / 16, 15 / 16), "more training"),
    ],
)
def test_the_parts_put_a_planted_error_where_it_belongs(critic, parts, advice):
    report = check(critic, 0.5, env=Walk(5), episodes=300)
    for part, expected in zip(report.parts.values(), parts, strict=True):
        assert part.low - 1e-6 <= expected <= part.high + 1e-6 < part.low + 0.2
    assert sum(means(report).values()) == pytest.approx(report.gap.mean) == pytest.approx(1)
    assert advice in " ".join(str(report).split())
    assert "no proof" in " ".join(str(report).split())


def test_values_beyond_what_the_rewards_could_give_are_remarked_on():
    beyond, within = (
        check(flat(550), 0.99, env=Walk(9), episodes=2),
        check(flat(50), 0.99, env=Walk(9), episodes=2),
    )
    assert "never add up to more than 100." in " ".join(str(beyond).split())
    assert "never" not in str(within)


def test_a_soft_critics_return_has_the_bonus_from_the_second_step_on():
    box = spaces.Box(np.float32([0, -2]), np.float32([5, 2]))

    def policy(observations):
        actions = np.random.uniform(box.low, box.high, (len(observations), 2))  # noqa: NPY002
        return actions, np.full(len(actions), -math.log(20))

    pair = (lambda seen, actions: np.zeros(len(seen))), policy
    report = check(
        pair, 0.5, env=Walk(3, actions=box), entropy_weight=0.1, reward=lambda r: 2 * r, episodes=3
    )
    assert report.gap.mean == pytest.approx(-(2 * 1.75 + 0.75 * 0.1 * math.log(20)))


def test_a_pair_may_have_discrete_actions_in_the_envs_own_numbers():
    pair = (lambda seen, actions: actions), lambda seen: np.full(len(seen), 8)
    report = check(pair, 0.5, env=Walk(2, actions=spaces.Discrete(2, start=7)), episodes=200)
    assert report.gap.mean == pytest.approx(8 - 1.5)
    assert report.parts["choice"].low < 0.5 < report.parts["choice"].high


def test_observations_come_as_the_env_gives_them():
    space = spaces.Dict(
        picture=spaces.Box(0, 255, (2, 2, 3), np.uint8), exact=spaces.Box(0, 9, (), np.float64)
    )
    env = gym.wrappers.TransformObservation(
        Walk(2), lambda _: {"picture": np.full((2, 2, 3), 200, np.uint8), "exact": 1 + 1e-12}, space
    )

    def critic(seen):
        assert (seen["picture"].dtype, seen["picture"].shape[1:]) == (np.uint8, (3, 2, 2, 3))
        return np.tile(1e12 * (seen["exact"][:, :1] - 1), 4)

    report = check(critic, 0.5, env=gym.wrappers.FrameStackObservation(env, 3), episodes=2)
    assert report.gap.mean == pytest.approx(1 - 1.5, abs=1e-3)


def test_a_models_frame_stack_is_played_on_past_the_time_limit():
    envs = VecFrameStack(make_vec_env(lambda: gym.wrappers.TimeLimit(Walk(6), 3), 2), 2)
    model = DQN("MlpPolicy", envs, gamma=0.5, buffer_size=9, policy_kwargs={"net_arch": []})
    torch.nn.utils.vector_to_parameters(torch.tensor([1.0, 10] * 4 + [0] * 4), model.q_net.parameters())
    report = check(model, episodes=1)
    assert sorted(report.visited[0]) == [(step - 1) + 10 * step for step in range(1, 6)]


class Stubborn(Walk):
    def step(self, action):
        observation, reward, terminated, _, info = super().step(action)
        return observation, reward, terminated, self.steps >= 20, info


class Finite(Walk):
    def step(self, action):
        if self.steps >= 20:
            raise IndexError("the data have run out")
        return super().step(action)


@pytest.mark.parametrize(
    ("critic", "gamma", "env", "reason"),
    [
        (flat(1), 0.9, Stubborn(), "cuts its episodes off itself"),
        (flat(1), 0.9, gym.wrappers.TimeLimit(Stubborn(), 5), "cuts its episodes off itself"),
        (flat(1), 0.9, gym.wrappers.TimeLimit(Finite(), 20), "cannot go on"),
        (flat(1), 1, Walk(), "at gamma = 1 the rest counts"),
        (flat(math.nan), 0.9, Walk(), "diverged"),
    ],
)
def test_a_gap_that_cannot_be_known_is_withheld_with_the_reason(critic, gamma, env, reason):
    with pytest.warns(UserWarning, match=reason):
        report = check(critic, gamma, env=env, episodes=1)
    assert np.isnan([*report.gap, *means(report).values()]).all()
    assert report.verdict == "unclear"
    assert reason in report._repr_html_()


def test_an_envs_own_cut_off_is_harmless_where_little_lies_beyond_it():
    assert check(flat(2), 0.5, env=Stubborn(), episodes=2).verdict == "about right"


def test_where_q_star_is_known_the_exact_measures_are_added():
    q_star = robot_nav.exact_q(env := gym.make("RobotNav-v0"), 0.9)
    report = check(lambda seen: q_star(seen) + 0.25, 0.9, env=env, episodes=10)
    assert (report.gap.mean, report.exact.overestimation, report.exact.policy_loss) == pytest.approx(
        (0.25, 0.25, 0)
    )
    assert "Q* is known" in str(report)
    assert '<img src="data:image/png' in report._repr_html_()
    assert_array_equal(
        report.figure().axes[0].collections[1].get_offsets(), np.c_[report.returns, report.values]
    )


@pytest.mark.parametrize("weight", [None, 0.1])
def test_the_continuous_robots_critic_is_held_against_v_star_less_any_entropy_bonus(weight):
    q_star = robot_nav.exact_q(env := gym.make("RobotNavContinuous-v0"), 0.5)

    def q(seen, actions):
        """An episode of n steps earns V* = 0.5ⁿ⁻¹, and a bonus of `weight` on each step but its first."""
        value = q_star(seen, actions)
        return value + (weight or 0) * (1 - value) + 0.25

    policy = (lambda seen: (q_star.policy(seen), -np.ones(len(seen)))) if weight else q_star.policy
    report = check((q, policy), 0.5, env=env, episodes=5, entropy_weight=weight)
    exact = report.exact
    assert (report.gap.mean, exact.overestimation, exact.policy_loss) == pytest.approx(
        (0.25, 0.25, 0), abs=1e-3
    )
    assert (exact.success_rate, exact.collision_rate, exact.path_efficiency) == (1, 0, 1)


def test_the_env_the_model_and_the_random_state_are_left_as_they_were():
    def after(look):
        envs = VecNormalize(make_vec_env("Pendulum-v1", 2, seed=0))
        model = trained("SAC", envs, 30, gamma=0.5, use_sde=True)
        look(model)
        draws = random.random(), np.random.random(), torch.rand(1).item(), model.actor.training  # noqa: NPY002
        return *draws, *model.learn(10, reset_num_timesteps=False).policy.parameters_to_vector()

    def twice(model):
        assert (
            check(model, episodes=3).gap
            == check(model, episodes=3).gap
            != check(model, episodes=3, seed=1).gap
        )

    assert after(twice) == after(lambda model: None)


@pytest.mark.parametrize("name", MODELS)
def test_each_models_gap_agrees_with_a_plain_loop(name):
    env_id = "CartPole-v1" if "DQN" in name else "Pendulum-v1"
    envs = VecNormalize(make_vec_env(env_id, seed=0, env_kwargs={"max_episode_steps": 6}))
    report, theirs, error = agreement(trained(name, envs, 40, gamma=0.6), env_id, 25)
    assert report.gap.mean == pytest.approx(theirs, abs=max(3 * error * (name in ("SAC", "TQC")), 5e-3))


@pytest.mark.parametrize("task", ["coin", "rare loss"])
def test_the_interval_covers_the_truth_and_a_fifth_is_named(task):
    covered, accused, named = trials(KNOWN_TASKS[task], 12)
    assert covered >= 11 / 12 and accused == 0 and named >= 11 / 12


@pytest.mark.parametrize("chance", [0.02, 0.05, 0.1, 0.5])
def test_the_interval_allows_for_rare_outcomes(chance):
    samples = (np.random.default_rng(0).random((1000, 100)) < chance).astype(float)
    intervals = np.array([estimate(each, unseen=float(not each.any())) for each in samples])
    assert np.mean((intervals[:, 1] <= chance) & (chance <= intervals[:, 2])) >= 0.94


def test_the_interval_allows_for_a_long_tail():
    intervals = np.array([estimate(each) for each in np.random.default_rng(0).lognormal(size=(2000, 100))])
    assert np.mean((intervals[:, 1] <= math.exp(0.5)) & (math.exp(0.5) <= intervals[:, 2])) >= 0.94


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(0.6, 9, "too high"), (-9, -0.6, "too low"), (0.4, 1.4, "about right"), (0.4, 1.6, "unclear")],
)
def test_the_verdict_follows_from_the_interval(low, high, verdict):
    assert verdict_on(Estimate((low + high) / 2, low, high), largest_return=10) == verdict


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (lambda: flat(1), {"env": "Pendulum-v1"}, "give a pair"),
        (lambda: flat(1), {"env": "CartPole-v1"}, r"must give shape \(100, 2\)"),
        (lambda: (np.add, lambda seen: seen), {"env": "Pendulum-v1"}, "must have shape"),
        (lambda: flat(1), {"env": Walk(wage=np.ones(2))}, "reward must be one number"),
        (lambda: flat(1), {"env": Walk(wage=math.nan)}, "reward that is not a finite"),
        (lambda: flat(1), {"env": lambda: gym.wrappers.NormalizeObservation(Walk())}, "lacks the statistics"),
        (lambda: flat(1), {"env": Walk, "episodes": 0}, "episodes"),
        (lambda: flat(1), {"env": Walk, "entropy_weight": 0.1}, "soft critic"),
        (lambda: PPO("MlpPolicy", "CartPole-v1", gamma=0.9, device="cpu"), {}, "no Q function"),
    ],
)
def test_bad_input_is_explained(make, options, cause):
    with pytest.raises(ValueError, match=cause):
        check(make(), 0.9, **options)


def test_seeds_that_agree_exactly_get_no_interval():
    reports = [check(flat(value), 0.5, env=Walk(length=2), episodes=5) for value in (3.1, 3.1, 3.1, 4.0)]
    alike, unlike = Report.over_runs(reports[:3]), Report.over_runs(reports)
    assert alike.gap.mean == pytest.approx(1.6)
    assert np.isnan([each[1:] for each in (alike.gap, *alike.parts.values())]).all()
    assert alike.verdict == "too high"
    assert "The gap is 1.6 (no interval)." in alike.paragraphs()[0]
    assert unlike.gap.low < unlike.gap.mean < unlike.gap.high
