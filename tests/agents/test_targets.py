"""The cures that change a target, against closed forms and sums written out by hand."""

import numpy as np
import pytest
import torch
from scipy.special import logsumexp

from agents.catalogue import Catalogue
from agents.learner import Dataset, Problem, Setup, Step

STATES, ACTIONS, GAMMA = 5, 3, 0.8
TABLE = {"approximator": "tabular", "layout": "joint", "learning_rate": 1.0, "batch_size": 64}


class World:
    """A random process with no chance in it, and episodes of random actions. State 0 ends them, and so does a limit."""

    def __init__(self, masked=False, episodes=60):
        rng = np.random.default_rng(1)
        self.leads_to = rng.integers(STATES, size=(STATES, ACTIONS))
        self.pays = rng.uniform(-0.2, 0.2, (STATES, ACTIONS))
        self.masked, self.legal = masked, np.ones((STATES, ACTIONS), bool)
        self.legal[np.arange(STATES), self.solved().argmax(1)] = not masked
        self.steps = []
        for _ in range(episodes):
            state = rng.integers(1, STATES)
            for time in range(6):
                action = rng.choice(np.flatnonzero(self.legal[state]))
                after = self.leads_to[state, action]
                self.steps.append((state, action, self.pays[state, action], after, after == 0, time == 5))
                if (state := after) == 0:
                    break
        while any(self.steps[-1][4:]):  # The newest step is in mid-episode.
            self.steps.pop()
        self.met = self.legal & (np.arange(STATES) > 0)[:, None]

    def best(self, q, temperature=0):
        q = np.where(self.legal, q, -np.inf)
        return temperature * logsumexp(q / temperature, 1) if temperature else q.max(1)

    def solved(self, temperature=0):
        q = np.zeros((STATES, ACTIONS))
        for _ in range(200):
            q = self.pays + GAMMA * (self.leads_to > 0) * self.best(q, temperature)[self.leads_to]
        return q

    def learner(self, on_dataset=False, values=1.0, own=None, **options):
        """It has stored every step, and learned nothing."""
        ends, size = np.array([[0], [STATES - 1]], np.float32), len(self.steps) * on_dataset
        problem = Problem(
            *(ACTIONS, *ends, lambda x: x.astype(np.float32), np.array([-values]), np.array([values])),
            **{"discrete_observations": True, "masked": self.masked, "dataset_steps": size},
        )
        catalogue = Catalogue(own or {})
        recipe = catalogue.recipe(catalogue.resolve(TABLE | options))
        recipe.try_out(problem)
        learner, live = recipe.learner(Setup(lambda _: problem, [GAMMA], [0])), np.ones(1, bool)
        states, actions, rewards, after, terminated, cut = map(np.array, zip(*self.steps, strict=True))
        masks = [self.legal[each] if self.masked else None for each in (states, after)]
        if on_dataset:
            last = terminated | cut | (np.arange(size) == size - 1)
            learner.take(Dataset(states[:, None], actions, rewards, after[:, None], terminated, last, *masks))
            return learner
        for at in np.arange(len(states))[:, None]:
            x, next_x = (learner.encode(each[at][None, None, 0, None]) for each in (states, after))
            legal, next_legal = (each[at] if self.masked else None for each in masks)
            learner.act(x, legal, live)
            outcome = rewards[at], next_x, terminated[at], cut[at], next_legal
            learner.observe(Step(live, x, actions[at], *outcome, None, None))
        return learner

    def learned(self, on_dataset=False, updates=400, **options):
        learner = self.learner(on_dataset, **({} if on_dataset else {"updates": 1}), **options)
        for done in range(updates):
            learner.learn_until(done + 1) if on_dataset else learner.learn(np.ones(1, bool))
        return learner.approximator.table[0]

    def targets(self, learner):
        """(estimators, steps), of every stored step."""
        memory = getattr(learner, "stored", learner.memory)
        batch = memory.batch(len(self.steps))
        batch.ids[:], batch.valid[:] = np.arange(len(self.steps)), True
        memory.fill(batch)
        return learner.targets(batch)[:, 0]


EITHER_WAY = pytest.mark.parametrize(("masked", "on_dataset"), [(False, False), (True, False), (True, True)])


@EITHER_WAY
@pytest.mark.parametrize("options", [{}, {"rule": "double-dqn", "target_every": 2}, {"rule": "averaged"}])
def test_advantage_learning_keeps_the_best_values_and_widens_the_gaps(masked, on_dataset, options):
    world = World(masked)
    true = world.solved()
    expected = true - 0.6 / (1 - 0.6) * (world.best(true)[:, None] - true)
    q = world.learned(on_dataset, action_gap=0.6, **options)[0]
    np.testing.assert_allclose(q[world.met], expected[world.met], atol=1e-5)


def test_a_gap_is_read_from_the_target_network():
    world = World()
    learner = world.learner(action_gap=0.5, target_every=10)
    frozen = learner.approximator.copies[0, 0]
    frozen[:] = np.random.default_rng(0).normal(size=frozen.shape)
    expected = [
        reward
        + GAMMA * (after > 0) * frozen[after].max()
        - 0.5 * (frozen[state].max() - frozen[state, action])
        for state, action, reward, after, *_ in world.steps
    ]
    np.testing.assert_allclose(world.targets(learner)[0], expected, atol=1e-5)


@EITHER_WAY
def test_munchausen_solves_the_task_with_an_entropy_bonus_of_one_minus_alpha_times_tau(masked, on_dataset):
    """Its limit is q + α τ log π, for that task's values q and their policy π."""
    world, alpha, tau = World(masked), 0.6, 0.1
    soft = world.solved((1 - alpha) * tau)
    log_policy = (soft - world.best(soft, (1 - alpha) * tau)[:, None]) / ((1 - alpha) * tau)
    q = world.learned(
        on_dataset, values=2.0, rule="munchausen", action_gap=alpha, entropy_temperature=tau / 2
    )
    np.testing.assert_allclose(q[0, world.met], (soft + alpha * tau * log_policy)[world.met], atol=1e-5)


def test_munchausens_bonus_has_a_floor_in_half_ranges():
    world = World()
    with_floor, no_bonus = (
        world.learner(values=2.0, rule="munchausen", bonus_floor=-0.25, action_gap=alpha)
        for alpha in (0.9, 0)
    )
    for learner in (with_floor, no_bonus):
        learner.approximator.table[:] = [0, 5, 9]
    bonus = (world.targets(with_floor) - world.targets(no_bonus))[0]
    np.testing.assert_allclose(bonus, [-0.9 * 0.5 * (step[1] < 2) for step in world.steps], atol=1e-5)


@EITHER_WAY
@pytest.mark.parametrize("trace", ["none", "tree-backup"])
@pytest.mark.parametrize("td_lambda", [0, 0.6])
def test_a_target_of_several_steps_is_the_sum_of_weighted_td_errors(masked, on_dataset, trace, td_lambda):
    world = World(masked)
    learner = world.learner(on_dataset, n_step=4, trace=trace, td_lambda=td_lambda)
    q = learner.approximator.table[0, 0]
    q[:] = np.random.default_rng(0).normal(size=q.shape)
    values, expected = world.best(q) * (np.arange(STATES) > 0), []
    for first, (start, *_) in enumerate(world.steps):
        total = values[start]
        for k, (state, action, reward, after, ended, cut) in enumerate(world.steps[first : first + 4]):
            if k and trace == "tree-backup" and q[state, action] < values[state]:
                break
            total += (GAMMA * (td_lambda or 1)) ** k * (reward + GAMMA * values[after] - values[state])
            if ended or cut:
                break
        expected.append(total)
    np.testing.assert_allclose(world.targets(learner)[0], expected, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"rule": "double-dqn", "target_every": 2}])
def test_from_random_actions_tree_backup_learns_q_star_and_n_step_returns_do_not(options):
    world = World()
    corrected, plain = (
        (world.learned(n_step=4, trace=trace, learning_rate=0.05, **options)[0] - world.solved())[world.met]
        for trace in ("tree-backup", "none")
    )
    assert np.abs(corrected).max() < 1e-4
    assert plain.mean() < -0.05


def test_a_judge_keeps_its_one_step_target_beside_a_guide_with_every_cure():
    world = World()
    cures = {"n_step": 3, "trace": "tree-backup", "action_gap": 0.5}
    _, judge = world.learned(rule="guided", guide_gamma=GAMMA, data="shared", **cures)
    np.testing.assert_allclose(judge[world.met], world.solved()[world.met], atol=1e-5)


@EITHER_WAY
@pytest.mark.parametrize(
    "cures", [{"pseudo_cost": 0.15, "action_gap": 0.5}, {"rule": "double", "fading_cost": 0.15}]
)
def test_a_judge_learns_what_the_agents_policy_is_truly_worth(masked, on_dataset, cures):
    """The cost makes the agent end its episodes too soon, so neither its own values nor Q* are the answer."""
    world = World(masked)
    learner = world.learner(on_dataset, judge=True, **cures, **({} if on_dataset else {"updates": 1}))
    for done in range(300):
        learner.learn_until(done + 1) if on_dataset else learner.learn(np.ones(1, bool))
    states = np.arange(STATES)
    q = learner.q_values(states[None, :, None], np.ones((1, STATES), bool), world.legal[None])[0]
    policy = np.where(world.legal, q, -np.inf).argmax(1)
    moves = np.eye(STATES)[world.leads_to[states, policy]] * (states > 0)
    worth = np.linalg.solve(np.eye(STATES) - GAMMA * moves, world.pays[states, policy])
    np.testing.assert_allclose(q[states, policy][1:], worth[1:], atol=1e-5)
    assert masked or (world.best(world.solved()) - worth)[1:].max() > 0.05


def test_a_judge_changes_nothing_that_the_agent_learns():
    world, cures = World(), {"rule": "maxmin", "pseudo_cost": 0.1, "updates": 20, "learning_rate": 0.3}
    with_judge, without = (world.learner(judge=judge, **cures) for judge in (True, False))
    for learner in (with_judge, without):
        learner.learn(np.ones(1, bool))
    np.testing.assert_array_equal(with_judge.approximator.table, without.approximator.table)


def test_a_fading_cost_is_in_half_ranges_and_falls_with_the_step_size():
    world = World()
    learner = world.learner(fading_cost=0.1, anneal_steps=len(world.steps) // 3, values=2.0)
    cost = 0.1 * 2 / (1 + len(world.steps) / (len(world.steps) // 3))
    expected = [reward - cost * (after > 0) for _, _, reward, after, *_ in world.steps]
    np.testing.assert_allclose(world.targets(learner)[0], expected, atol=1e-6)


def test_bounded_targets_stay_within_the_range_of_values():
    world = World()
    learner = world.learner(bounded=True, values=2.0)
    for wild in (50, -50):
        learner.approximator.table[:] = wild
        expected = [reward if after == 0 else 2 * np.sign(wild) for _, _, reward, after, *_ in world.steps]
        np.testing.assert_allclose(world.targets(learner)[0], expected, atol=1e-6)


@EITHER_WAY
def test_bounds_cut_off_no_true_value_even_if_the_stated_range_is_too_narrow(masked, on_dataset):
    world = World(masked)
    q = world.learned(on_dataset, bounded=True, values=0.01)[0]
    np.testing.assert_allclose(q[world.met], world.solved()[world.met], atol=1e-5)


@pytest.mark.parametrize("rule", ["double", "weighted-double", "ebql"])
def test_the_learning_estimator_chooses_and_the_target_networks_value(rule):
    world = World()
    learner = world.learner(rule=rule, estimators=2, target_every=10, gap_scale=3.0)
    learner.approximator.table[0] = np.array([[9, 0, 5], [0, 9, 5]])[:, None]
    learner.approximator.copies[0] = np.array([[1, 4, 8], [2, 5, 8]])[:, None]
    # For weighted-double both gaps are 3, so an estimator's own copy has half the weight.
    values = np.array([(1 + 2) / 2, (5 + 4) / 2] if rule == "weighted-double" else [2, 4])
    expected = [reward + GAMMA * (after > 0) * values for _, _, reward, after, *_ in world.steps]
    np.testing.assert_allclose(world.targets(learner).T, expected, atol=1e-5)


class Plain(torch.nn.Linear):
    def __init__(self, inputs, actions):
        super().__init__(inputs, actions)


class Counting(Plain):
    """Its counter keeps it from being batched."""

    calls = 0

    def forward(self, x):
        self.calls += 1
        return super().forward(x)


@pytest.mark.filterwarnings("ignore:.*one by one")
@pytest.mark.parametrize("approximator", ["tabular", "network", "Plain", "Counting"])
def test_averaged_acts_on_the_mean_of_its_latest_networks(
    make_learner, teach, random_episode, q_at, approximator
):
    rng, newest = np.random.default_rng(0), []
    probes = rng.uniform(-1, 1, (40, 3)).astype(np.float32)
    averaged, alone = (
        make_learner(
            rule=rule, approximator=approximator, own=[Plain, Counting], updates=2, learning_rate=0.1
        )
        for rule in ("averaged", "averaged-target")
    )
    for _ in range(5):
        teach(averaged, episode := random_episode(rng))
        teach(alone, episode)
        newest.append(q_at(alone, probes)[0])
    assert np.ptp(newest[-3:], axis=0).max() > 1e-3
    np.testing.assert_allclose(q_at(averaged, probes)[0], np.mean(newest[-3:], 0), atol=1e-6)
    if approximator != "tabular":
        as_module = averaged.module()(torch.from_numpy(probes)).detach()
        np.testing.assert_allclose(as_module, np.mean(newest[-3:], 0), atol=1e-5)


@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid", "sine"])
@pytest.mark.parametrize("output", ["unscaled", "tanh"])
def test_first_outputs_are_as_small_with_layer_norm_as_without(make_learner, q_at, activation, output):
    probes = np.random.default_rng(5).uniform(-1, 1, (200, 3))
    shape = {"activation": activation, "output": output, "hidden": 64, "depth": 2, "layout": "joint"}
    plain, normed = (
        q_at(make_learner([0.9] * 12, range(12), actions=5, layer_norm=norm, **shape), probes)
        for norm in (False, True)
    )
    assert normed.std(1).mean() == pytest.approx(plain.std(1).mean(), rel=0.15)
    assert np.abs(normed).mean() == pytest.approx(np.abs(plain).mean(), rel=0.15)


def test_a_users_parameter_with_the_name_of_a_cure_is_the_users_alone():
    def mine(q, n_step=3, action_gap=0.5, trace=True):
        return q.max(-1) * (n_step == 3 and action_gap == 0.5 and trace)

    world = World()
    q = world.learned(rule="mine", own={"mine": mine})[0]
    np.testing.assert_allclose(q[world.met], world.solved()[world.met], atol=1e-5)
