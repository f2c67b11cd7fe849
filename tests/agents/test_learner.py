import numpy as np
import pytest

from agents.approximators import Approximator
from agents.presets import PRESETS
from agents.q_learning.replay import backward, uniform
from agents.randomness import Streams, draw_seeds

TABLE = {"approximator": "tabular", "learning_rate": 1.0, "bins": 8, "size": 1}
BY_STEP = {"learn_every": "step", "layout": "joint"}
ROBUST = {name: value for name, value in PRESETS["robust"].items() if name != "updates"}
AGENTS = [
    {
        "approximator": "tabular",
        "replay": "none",
        "rule": "self-correcting",
        "step_size_power": 0.5,
        **BY_STEP,
    },
    {"approximator": "tabular", "rule": "weighted", "initial_spread": 0.1, "memory": 9, **BY_STEP},
    {"activation": "relu", "depth": 2, "rule": "ebql", "target_every": 7, "td_lambda": 0.5, **BY_STEP},
    {"optimizer": "sgd", "momentum": 0.5, "replay": "backward", "side_by_side": 1, "replay_window": 4},
    {"optimizer": "sgd", "replay": "backward", "replay_episodes": 5, "rule": "weighted-double"},
    {"approximator": "tabular", "learning_rate": 0.3},
    {"approximator": "tabular", "learning_rate": 0.3, "rule": "double", "replay": "backward"},
    {"approximator": "instance", "replay": "backward", "replay_episodes": 4},
    {"approximator": "instance", "memory": 40, "rule": "weighted", "td_lambda": 0.5},
    {"rule": "judged", "td_lambda": 0.3, "target_every": 5, "memory": 25, **BY_STEP},
    {"replay": "backward", "replay_episodes": 4, "td_lambda": 0.7},
    {"replay": "none", "activation": "rbf"},
    {"rule": "averaged", "pessimism": 0.1, "auto_cost": "disagreement"},
    {"rule": "guided", "pseudo_cost": 0.1, "td_lambda": 0.5},
    {"rule": "maxmin", "target_every": 2, "auto_cost": "disagreement", "memory": 30},
    {"rule": "munchausen", "n_step": 3, "bounded": True, "target_every": 4, "memory": 25, **BY_STEP},
    {"rule": "guided", "n_step": 4, "trace": "tree-backup", "action_gap": 0.5, "replay": "backward"},
    {"approximator": "instance", "n_step": 3, "td_lambda": 0.5, "action_gap": 0.5},
    {"rule": "double", "target_every": 3, "layer_norm": True, "action_gap": 0.5},
    {**ROBUST, "hidden": 8, "target_every": 4, "anneal_steps": 20, "memory": 25},
    {"rule": "maxmin", "judge": True, "output": "adaptive", "n_step": 2, "trace": "tree-backup"},
    {"rule": "mellowmax", "output": "adaptive", "pseudo_cost": 0.1, "replay": "backward", "side_by_side": 1},
    {"approximator": "tabular", "rule": "double", "judge": True, "fading_cost": 0.1, **BY_STEP},
]


def cell(index):
    """An observation in a bin of `TABLE`."""
    return [-1 + (index + 0.5) / 4]


@pytest.mark.parametrize("settings", AGENTS)
def test_a_run_in_a_population_learns_as_it_does_alone(make_learner, teach, random_episode, q_at, settings):
    rng, gammas, seeds = np.random.default_rng(0), (0.5, 0.9, 0.7), (3, 4, 5)
    together = make_learner(gammas, seeds, updates=3, **settings)
    alone = [
        make_learner([gamma], [seed], updates=3, **settings)
        for gamma, seed in zip(gammas, seeds, strict=True)
    ]
    for _ in range(10):
        episodes = [random_episode(rng) for _ in seeds]
        teach(together, *episodes)
        for learner, episode in zip(alone, episodes, strict=True):
            teach(learner, episode)
    probes = rng.uniform(-1, 1, (30, 3))
    np.testing.assert_array_equal(
        q_at(together, probes), np.concatenate([q_at(one, probes) for one in alone])
    )
    assert together.updates.tolist() == [one.updates[0] for one in alone]

    picked = make_learner(gammas[1:], seeds[1:], updates=3, **settings)
    picked.restore(together.parts.state_of_runs(together.state(), [1, 2]))
    teach(together, *episodes)
    teach(picked, *episodes[1:])
    np.testing.assert_array_equal(q_at(picked, probes), q_at(together, probes)[1:])


@pytest.mark.parametrize("settings", AGENTS)
def test_a_restored_learner_goes_on_bit_for_bit(make_learner, teach, random_episode, q_at, settings):
    rng = np.random.default_rng(1)
    unbroken, broken = (make_learner((0.5, 0.9), (0, 1), updates=3, **settings) for _ in range(2))
    for _ in range(14):
        state = {name: array.copy() for name, array in broken.state().items()}
        broken = make_learner((0.5, 0.9), (0, 1), updates=3, **settings)
        broken.restore(state)
        episodes = random_episode(rng), random_episode(rng)
        teach(unbroken, *episodes)
        teach(broken, *episodes)
    probes = rng.uniform(-1, 1, (30, 3))
    assert np.isfinite(q_at(broken, probes)).all()
    np.testing.assert_array_equal(q_at(broken, probes), q_at(unbroken, probes))


def test_one_backward_pass_carries_the_reward_to_the_start(make_learner, teach, q_at):
    episode = [cell(i) for i in range(5)], [0] * 4, [0, 0, 0, 1], True
    for mode, expected in (("backward", [0.125, 0.25, 0.5, 1]), ("none", [0, 0, 0, 1])):
        learner = make_learner([0.5], replay=mode, **TABLE)
        teach(learner, episode)
        assert q_at(learner, episode[0][:4])[0, :, 0].tolist() == expected


def test_a_pseudo_cost_is_paid_only_where_a_target_bootstraps(make_learner, teach, q_at):
    learner = make_learner([0.5], replay="backward", pseudo_cost=0.125, **TABLE)
    teach(learner, ([cell(i) for i in range(4)], [0] * 3, [0, 0, 1], True))
    assert q_at(learner, [cell(i) for i in range(3)])[0, :, 0].tolist() == [0.0625, 0.375, 1]


@pytest.mark.parametrize("mode", ["backward", "uniform"])
def test_lambda_returns_mix_in_the_episodes_own_future_and_no_other(make_learner, teach, q_at, mode):
    learner = make_learner([0.5], replay=mode, td_lambda=0.25, **TABLE)
    teach(learner, ([cell(0), cell(7)], [0], [0], False))  # cut off, and stored just before a large reward
    teach(learner, ([cell(2), cell(6)], [1], [8], True))
    teach(learner, ([cell(1), cell(2), cell(6)], [0, 0], [0, -4], True))
    q = q_at(learner, [cell(0), cell(1)])[0, :, 0]
    assert q.tolist() == [0, 0.5 * (0.75 * 8 + 0.25 * -4)]


def test_learning_after_each_step_is_the_textbooks(make_learner, teach, random_episode):
    rng, table = np.random.default_rng(0), np.zeros((8, 2))
    learner = make_learner(replay="none", **BY_STEP, **TABLE | {"learning_rate": 0.1})
    for _ in range(60):
        observations, actions, rewards, terminated = episode = random_episode(rng, size=1)
        teach(learner, episode)
        states = ((observations[:, 0] + 1) * 4).astype(int)
        for step, (s, a, r, s_next) in enumerate(zip(states, actions, rewards, states[1:], strict=False)):
            ahead = 0 if terminated and step == len(actions) - 1 else table[s_next].max()
            table[s, a] += 0.1 * (r + 0.9 * ahead - table[s, a])
    np.testing.assert_allclose(learner.approximator.table[0, 0], table, atol=1e-6)
    assert learner.memory.sizes == 1


def test_a_step_size_of_one_over_n_gives_the_mean_and_its_standard_error(make_learner, teach, everything):
    rewards = np.random.default_rng(0).normal(size=30)
    learner = make_learner(replay="none", rule="weighted", step_size_power=1.0, **TABLE)
    for reward in rewards:
        teach(learner, ([cell(0), cell(0)], [0], [reward], True))
    table, batch = learner.approximator, everything(learner)
    assert table.predict_next(batch)[0, 0, 0, 0] == pytest.approx(rewards.mean(), abs=1e-6)
    assert table.predict_errors(batch)[0, 0, 0, 0] == pytest.approx(rewards.std(ddof=1) / 30**0.5, rel=1e-5)


class Sums(Approximator):
    """Adds up every error, and knows nothing of owners."""

    def setup(self, start=0.0):
        self.sums = np.full((self.estimators, self.problem.runs, 1, self.problem.actions), start)

    def predict(self, inputs, live):
        return self.sums.repeat(inputs.shape[1], 2)

    def fit(self, batch, targets):
        self.sums[:, :, 0, 0] += (targets - self.sums[..., 0]).sum(-1)

    state = restore = None


@pytest.mark.parametrize(
    "options",
    [
        TABLE | {"initial_spread": 1e-30},
        {"approximator": "Sums", "own": [Sums], "size": 1, "start": 0.0},
    ],
)
@pytest.mark.parametrize(("data", "learners"), [("usual", 1), ("split", 1), ("shared", 2)])
def test_with_split_data_a_coin_picks_the_one_estimator_that_learns(
    make_learner, teach, options, data, learners
):
    learner = make_learner([0.9] * 400, range(400), rule="double", replay="none", data=data, **options)
    teach(learner, *[([cell(0), cell(1)], [0], [1.0], True)] * 400)
    q = learner.approximator.predict(learner.encode(np.full((400, 1, 1), cell(0))), None)[:, :, 0, 0]
    assert (q.sum(0) == learners).all()
    assert q[0].mean() == pytest.approx(learners / 2, abs=0.08)


class Entries(Approximator):
    """A table, written as a plug-in."""

    def setup(self):
        self.table = np.zeros((self.problem.runs, 2, self.problem.actions), np.float32)

    def rows(self, inputs):
        return (inputs[..., 0] > self.encode(np.array(cell(0.5)))[0]).astype(int)

    def predict(self, inputs, live):
        return np.take_along_axis(self.table, self.rows(inputs)[..., None], 1)[None]

    def fit(self, batch, targets):
        for step in zip(*batch.valid.nonzero(), strict=True):
            self.table[step[0], self.rows(batch.inputs)[step], batch.actions[step]] = targets[0][step]

    def state(self):
        return {"table": self.table}

    def restore(self, state):
        self.table = state["table"]


def test_a_plug_in_takes_its_targets_from_a_frozen_copy_that_is_saved(make_learner, teach, q_at):
    def made():
        return make_learner([0.5], approximator="Entries", own=[Entries], replay="backward", target_every=3)

    learner, values = made(), []
    for _ in range(5):
        teach(learner, ([cell(0), cell(1), cell(2)], [0, 0], [0, 1], True))
        values.append(q_at(learner, [cell(0)])[0, 0, 0])
        state, learner = learner.state(), made()
        learner.restore(state)
    assert values == [0, 0, 0, 0.5, 0.5]


def test_a_guide_pays_the_costs_and_its_judge_learns_the_true_value(make_learner, teach, q_at):
    learner = make_learner(
        [0.75], rule="guided", guide_gamma=0.5, pseudo_cost=0.125, replay="backward", **TABLE
    )
    for _ in range(20):
        teach(learner, ([cell(i) for i in range(4)], [1] * 3, [0, 0, 1], True))
    assert learner.approximator.table[0, 0, :3, 1].tolist() == [0.0625, 0.375, 1]
    assert q_at(learner, [cell(0)])[0, 0].tolist() == [0.75**2 - 0.0625, 0.75**2]


def test_rule_judged_widens_the_guides_gaps_and_keeps_the_true_value(make_learner, teach, q_at):
    """At the fixed point of advantage learning, each gap is the true one divided by 1 - action_gap."""
    learner = make_learner([0.5], rule="judged", action_gap=0.75, pseudo_cost=0.0625, data="shared", **TABLE)
    for episode in range(40):
        action = episode % 2
        teach(learner, ([cell(0), cell(1), cell(2)], [0, action], [0, (1, 0.875)[action]], True))
    guide, judge = learner.approximator.table[0]
    assert [*guide[1], guide[0, 0]] == pytest.approx([1, 1 - 0.125 / 0.25, 0.5 - 0.0625], abs=1e-4)
    assert [*judge[1], judge[0, 0]] == [1, 0.875, 0.5]
    assert q_at(learner, [cell(0), cell(1)])[0].max(-1).tolist() == [0.5, 1]


def test_a_judge_values_the_guides_best_legal_action(make_learner):
    learner = make_learner(rule="guided", actions=3, masked=True, **TABLE)
    learner.approximator.table[0, :, 0] = [[1, 2, 9], [0.25, 0.5, 7]]
    q = learner.q_values(np.array([[cell(0)]]), None, np.array([[[True, True, False]]]))
    assert q[0, 0, :2].tolist() == [-0.5, 0.5]


@pytest.fixture
def replayed(make_learner, teach, random_episode):
    """A memory of twelve episodes, and the (batches, B) transitions of one run's replay, with -1 for padding."""

    def replay(module, **options):
        rng, learner = (
            np.random.default_rng(2),
            make_learner((0.5, 0.5), (0, 1), approximator="tabular", **options),
        )
        for _ in range(12):
            teach(learner, random_episode(rng), random_episode(rng))

        def again():
            batches = module(learner.memory, learner.settings, learner.streams.replay, np.ones(2, bool))
            return [np.where(batch.valid, batch.ids, -1)[1] for batch in batches]

        return learner.memory, again

    return replay


@pytest.mark.parametrize("layout", ["per-action", "joint"])
def test_uniform_replay_draws_evenly(replayed, everything, layout):
    memory, again = replayed(uniform, updates=400, layout=layout)
    ids, actions = np.array(again()), memory.rows[1, : memory.sizes[1], 2].astype(int)
    if layout == "per-action":
        assert (actions[ids] == np.repeat([0, 1], 16)).all()
    expected = 400 * 16 / (np.bincount(actions)[actions] if layout == "per-action" else len(actions))
    assert np.abs((np.bincount(ids.ravel()) - expected) / np.sqrt(expected)).max() < 4


@pytest.mark.parametrize("side_by_side", [0, 1, 2])
def test_backward_replay_takes_whole_recent_episodes_from_their_ends(replayed, side_by_side):
    memory, again = replayed(
        backward, replay="backward", replay_episodes=4, replay_window=7, side_by_side=side_by_side
    )
    bounds, counts = memory.bounds[1, :13], np.zeros(12)
    for _ in range(300):
        ids = np.concatenate(again())
        ids = ids[ids >= 0]
        episodes = np.searchsorted(bounds, ids, side="right") - 1
        for episode in set(episodes):
            assert ids[episodes == episode].tolist() == list(
                range(bounds[episode + 1] - 1, bounds[episode] - 1, -1)
            )
        assert side_by_side != 1 or np.count_nonzero(np.diff(episodes)) == 3
        counts[list(set(episodes))] += 1
    np.testing.assert_allclose(counts / 300, [0] * 5 + [0.5] * 6 + [1], atol=0.1)


@pytest.mark.parametrize(
    ("settings", "episode", "expected"),
    [
        ({"epsilon": 0.2}, 100, [0.05, 0.45, 0.45, 0.05]),
        ({"epsilon": 0.2}, 50, [0.15, 0.35, 0.35, 0.15]),
        ({"epsilon": 0.2}, 0, [0.25] * 4),
        (
            {"exploration": "boltzmann", "temperature": 0.25},
            900,
            np.exp([0, 2, 2, 1]) / np.exp([0, 2, 2, 1]).sum(),
        ),
    ],
)
def test_actions_are_drawn_with_the_stated_chances(make_learner, settings, episode, expected):
    learner = make_learner([0.9] * 200, range(200), actions=5, **TABLE, **settings)
    learner.approximator.table[:] = [0, 0.5, 0.5, 0.25, 9]
    learner.memory.episodes[:] = episode
    legal, inputs = np.tile(np.arange(5) < 4, (200, 1)), np.zeros((200, 1, 1), np.float32)
    actions = np.ravel([learner.act(inputs, legal, np.ones(200, bool)) for _ in range(200)])
    np.testing.assert_allclose(np.bincount(actions) / len(actions), expected, atol=0.008)


def test_epsilon_from_visits_is_one_over_their_root(make_learner):
    learner = make_learner([0.9] * 3000, range(3000), exploration="visits", **TABLE)
    learner.approximator.table[:] = [1, 0]
    inputs, live = np.zeros((3000, 1, 1), np.float32), np.ones(3000, bool)
    shares = [learner.act(inputs, None, live).mean() for _ in range(16)]
    np.testing.assert_allclose(shares, 0.5 / np.sqrt(np.arange(1, 17)), atol=0.03)


def test_neighbouring_seeds_share_no_stream():
    streams, seeds, numbers = Streams(range(20)), np.zeros(20, np.uint64), []
    for counters in [*streams.counters] * 50:
        draw_seeds(counters, np.ones(20, bool), seeds)
        numbers += seeds.tolist()
    assert len(set(numbers)) == len(numbers)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"approximator": "instance", "layer_norm": True}, "layer_norm"),
        ({"approximator": "instance", "rule": "double-dqn"}, "needs a network"),
        ({"approximator": "instance", "target_every": 2}, "target_every"),
        ({"approximator": "instance", "learn_every": "step"}, "after each episode"),
        ({"approximator": "instance", "rule": "double", "data": "shared"}, "cannot share"),
        ({"replay": "backward", "learn_every": "step"}, "whole episodes"),
        ({"replay": "none", "learn_every": "step", "td_lambda": 0.5}, "later steps"),
        ({"replay": "none", "learn_every": "step", "n_step": 2}, "later steps"),
        ({"rule": "guided", "judge": True}, "judge of its own"),
        ({"approximator": "instance", "judge": True}, "a judge needs"),
        ({"rule": "judged", "n_step": 2}, "traces of its own"),
        ({"rule": "softmax", "n_step": 2, "trace": "tree-backup"}, "one greedy policy"),
        ({"algorithm": "sb3-dqn", "n_step": 2}, "no option"),
        ({"rule": "guided", "auto_cost": "disagreement"}, "more than noise"),
        ({"approximator": "tabular", "rule": "double-dqn", "replay": "none", **BY_STEP}, "lags"),
        ({"rule": "self-correcting", "updates": 1, "target_every": 1}, "lags"),
        ({"approximator": "tabular", "rule": "double", "data": "shared"}, "stay the same"),
        ({"rule": "<lambda>", "own": [lambda q: q[..., 1]], "masked": True}, "failed on values"),
        ({"exploration": "visits"}, "needs a table"),
        ({"algorithm": "sb3-dqn", "rule": "double"}, "no option"),
        ({"algorithm": "sb3-dqn", "masked": True}, "action masks"),
        ({"rule": "maxmin", "estimators": 1}, "at least 2"),
        ({"activation": "rbf", "layer_norm": True}, "centres"),
    ],
)
def test_parts_that_do_not_go_together_are_refused(make_learner, settings, cause):
    with pytest.raises(ValueError, match=cause):
        make_learner(**settings)


def test_an_approximator_whose_values_have_the_wrong_shape_is_refused(make_learner):
    class Swapped(Sums):
        def predict(self, inputs, live):
            return super().predict(inputs, live).swapaxes(2, 3)

    with pytest.raises(ValueError, match=r"Swapped.predict must give \(estimators, runs, B, actions\)"):
        make_learner(approximator="Swapped", own=[Swapped])
