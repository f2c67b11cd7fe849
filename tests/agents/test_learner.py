import numpy as np
import pytest

from agents import exploration, replay
from agents.learner import STREAMS, Learner, spawn
from agents.settings import Settings

TABLE = {"approximator": "tabular", "learning_rate": 1.0, "bins": 8, "size": 1}
AGENTS = [
    {"approximator": "tabular", "learning_rate": 0.3},
    {"approximator": "tabular", "learning_rate": 0.3, "rule": "double", "replay": "backward"},
    {"approximator": "instance", "replay": "backward", "replay_episodes": 4},
    {"approximator": "instance", "memory": 40, "rule": "weighted", "td_lambda": 0.5},
    {"replay": "uniform", "auto_cost": "residual"},
    {"replay": "backward", "replay_episodes": 4, "td_lambda": 0.7},
    {"replay": "none", "activation": "rbf"},
    {"rule": "averaged", "pessimism": 0.1, "auto_cost": "disagreement"},
    {"rule": "guided", "pseudo_cost": 0.1, "td_lambda": 0.5},
    {"rule": "maxmin", "target_every": 2, "auto_cost": "disagreement", "memory": 30},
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
    np.testing.assert_allclose(
        q_at(together, probes), np.concatenate([q_at(one, probes) for one in alone]), atol=1e-4
    )
    assert together.updates.tolist() == [one.updates[0] for one in alone]

    picked = make_learner(gammas[1:2], seeds[1:2], updates=3, **settings)
    picked.restore(Learner.state_of_run(together.state(), 1))
    np.testing.assert_allclose(q_at(picked, probes)[0], q_at(together, probes)[1], atol=1e-6)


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


def test_double_estimators_learn_from_different_transitions(make_learner, teach):
    learner = make_learner(rule="double", replay="backward", **TABLE)
    for reward in (0.25, 0.75):
        teach(learner, ([cell(0), cell(1)], [0], [reward], True))
    assert learner.approximator.table[:, 0, 0, 0].tolist() == [0.25, 0.75]


def test_a_guide_pays_the_costs_and_its_judge_learns_the_true_value(make_learner, teach, q_at):
    learner = make_learner(
        [0.75], rule="guided", guide_gamma=0.5, pseudo_cost=0.125, replay="backward", **TABLE
    )
    for _ in range(4):  # three steps an episode, so that each estimator gets every one
        teach(learner, ([cell(i) for i in range(4)], [1] * 3, [0, 0, 1], True))
    assert learner.approximator.table[0, 0, :3, 1].tolist() == [0.0625, 0.375, 1]
    assert q_at(learner, [cell(0)])[0, 0].tolist() == [0.75**2 - 0.0625, 0.75**2]


def test_replay_draws_what_it_says(make_learner, teach, random_episode):
    rng = np.random.default_rng(2)
    learner = make_learner((0.5, 0.5), (0, 1), approximator="tabular", updates=400, replay_episodes=5)
    for _ in range(12):
        teach(learner, random_episode(rng), random_episode(rng))
    memory, arguments = learner.memory, (learner.memory, learner.settings, learner.streams["replay"])

    batches = list(replay.uniform(*arguments))
    assert len(batches) == 400
    assert all((batch.actions == np.repeat([0, 1], 16)).all() for batch in batches)
    for run in range(2):
        counts = np.bincount(np.concatenate([batch.ids[run] for batch in batches]))
        expected = 400 * 16 / memory.action_counts[run][memory.actions[run, : memory.sizes[run]]]
        assert np.abs((counts - expected) / np.sqrt(expected)).max() < 4

    for run, swept in enumerate(
        zip(*(np.where(b.valid, b.ids, -1) for b in replay.backward(*arguments)), strict=True)
    ):
        ends = memory.bounds[run, 1 : memory.episodes + 1]
        assert len(swept[0]) == len(set(swept[0])) == 5
        assert memory.sizes[run] - 1 in swept[0]
        for depth, ids in enumerate(swept):
            ids = ids[ids >= 0]
            assert (ends[np.searchsorted(ends, ids, side="right")] - 1 - ids == depth).all()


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
def test_actions_are_drawn_with_the_stated_chances(settings, episode, expected):
    draws = (np.arange(10_000) + 0.5) / 10_000
    policy = exploration.policy(Settings(**settings), episode, np.ones(10_000))
    actions = policy(np.tile([0, 0.5, 0.5, 0.25], (10_000, 1)), draws)
    np.testing.assert_allclose(np.bincount(actions) / 10_000, expected, atol=2e-4)


def test_neighbouring_seeds_share_no_stream():
    numbers = np.concatenate(
        [s.integers(2**62, size=50) for purpose in STREAMS for s in spawn(range(20), purpose)]
    )
    assert len(set(numbers)) == len(numbers)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"approximator": "instance", "layer_norm": True}, "layer_norm"),
        ({"approximator": "instance", "rule": "double-dqn"}, "needs a network"),
        ({"approximator": "tabular", "target_every": 2}, "target_every"),
        ({"rule": "maxmin", "estimators": 1}, "at least 2"),
        ({"activation": "rbf", "layer_norm": True}, "centres"),
    ],
)
def test_parts_that_do_not_go_together_are_refused(make_learner, settings, cause):
    with pytest.raises(ValueError, match=cause):
        make_learner(**settings)
