"""The fused kernel against torch, and users' modules as populations."""

import copy
import itertools

import numpy as np
import pytest
import torch
from torch import nn

from agents.approximators.network.networks import Networks

UNITS = [
    {"activation": "sigmoid", "output": "sigmoid"},
    {"activation": "sine", "output": "sine", "depth": 2},
    {"activation": "rbf", "output": "rbf", "depth": 2},
    {"activation": "rbf", "output": "sigmoid", "layout": "joint"},
    {"activation": "rbf", "output": "linear", "hidden": 16},
    {"activation": "relu", "output": "unscaled", "depth": 3, "hidden": 37, "layout": "joint"},
    {"activation": "tanh", "output": "tanh", "depth": 2, "layer_norm": True, "layout": "joint"},
    {"activation": "sigmoid", "output": "rbf", "layer_norm": True, "hidden": 32, "layout": "joint"},
]
OPTIMISERS = [
    {"optimizer": "sgd", "learning_rate": 0.02},
    {"optimizer": "sgd", "learning_rate": 0.005, "momentum": 0.9},
    {"optimizer": "adam", "learning_rate": 0.002},
]


class Dueling(nn.Module):
    def __init__(self, inputs, actions, width=8, prior=False):
        super().__init__()
        self.prior = nn.Linear(inputs, actions) if prior else None
        self.register_buffer("mix", torch.randn(inputs, inputs))
        self.body = nn.Sequential(nn.Linear(inputs, width), nn.Tanh())
        self.value, self.advantage = nn.Linear(width, 1), nn.Linear(width, actions)

    def forward(self, x):
        features = self.body(x @ self.mix)
        advantages = self.advantage(features)
        if self.prior:
            with torch.no_grad():
                fixed = self.prior(x)
            advantages = advantages + fixed
        return self.value(features) + advantages - advantages.mean(-1, keepdim=True)


def assert_follows_torch(learner, batch, steps=6):
    """Fit the learner, and beside it its module with a plain training loop, and compare their values."""
    settings, module = learner.settings, learner.module()
    heads = module.estimators[0].heads
    options = {"lr": settings.learning_rate} | (
        {"momentum": settings.momentum} if "momentum" in settings else {}
    )
    kind = torch.optim.SGD if settings.optimizer == "sgd" else torch.optim.Adam
    optimisers = [kind(head.parameters(), **options) for head in heads]
    x, actions = torch.tensor(batch.inputs[0]), torch.tensor(batch.actions[0])
    unit = 1 if settings.get("output", "unscaled") == "unscaled" else 2  # half the range of values
    targets = np.random.default_rng(1).uniform(-4, 4, (1, *batch.ids.shape)).astype(np.float32)
    if settings.replay == "uniform":
        lessons = [
            (head, torch.nonzero((actions == head) | (len(heads) == 1))[:, 0]) for head in range(len(heads))
        ]
    else:
        lessons = [(actions[place] % len(heads), [place]) for place in range(len(x))]

    before = module(x).detach().numpy()
    for _ in range(steps):
        learner.approximator.fit(batch, targets)
        for head, places in lessons:
            errors = (
                module(x[places])[range(len(places)), actions[places]] - torch.tensor(targets[0, 0])[places]
            ) / unit
            loss = (
                nn.functional.huber_loss(errors, 0 * errors.detach())
                if settings.loss == "huber"
                else (errors**2).mean() / 2
            )
            optimisers[head].zero_grad()
            loss.backward()
            optimisers[head].step()
    expected = module(x).detach().numpy()
    assert np.abs(expected - before).max() > 1e-3
    np.testing.assert_allclose(learner.q_values(batch.inputs, batch.valid)[0], expected, atol=1e-5)


@pytest.fixture
def filled(make_learner, store, everything):
    def make(steps, **options):
        rng, learner = np.random.default_rng(0), make_learner(actions=3, values=(-1, 3), **options)
        episode = rng.uniform(-1, 1, (steps + 1, 3)), np.arange(steps) ** 3 % 3, np.zeros(steps), True
        list(store(learner, episode))
        return learner, everything(learner)

    return make


@pytest.mark.parametrize(
    ("units", "optimiser", "loss"), list(itertools.product(UNITS, OPTIMISERS, ["squared", "huber"]))
)
def test_the_kernel_follows_autograd_and_torch_optim(filled, units, optimiser, loss):
    assert_follows_torch(*filled(107, **{"hidden": 5} | units, **optimiser, loss=loss), steps=4)


@pytest.mark.parametrize(("units", "optimiser"), list(zip(UNITS, itertools.cycle(OPTIMISERS[:2]))))
def test_plain_backpropagation_takes_one_sample_at_a_time(filled, units, optimiser):
    assert_follows_torch(*filled(10, **{"hidden": 5} | units, **optimiser, replay="backward"), steps=2)


@pytest.mark.parametrize("optimiser", OPTIMISERS)
@pytest.mark.parametrize("prior", [False, True])
def test_a_users_module_learns_as_in_a_plain_training_loop(filled, monkeypatch, optimiser, prior):
    monkeypatch.setattr("agents.approximators.network.autograd.RECORD_AFTER", 2)
    assert_follows_torch(
        *filled(20, own=[Dueling], approximator="Dueling", layout="joint", width=6, prior=prior, **optimiser)
    )


@pytest.mark.parametrize(
    "options",
    [
        {"rule": "double", "pessimism": 0.1, "anneal_episodes": 3, "target_every": 2},
        {
            "rule": "maxmin",
            "layout": "joint",
            "learn_every": "step",
            "updates": 1,
            "target_every": 5,
            "pessimism": 0.1,
        },
        {"rule": "averaged", "activation": "rbf", "replay": "backward"},
        {"rule": "double", "optimizer": "sgd", "momentum": 0.5, "replay": "backward", "replay_episodes": 2},
        {"rule": "guided", "optimizer": "sgd", "replay": "none", "pessimism": 0.2},
        {"rule": "ensemble", "output": "adaptive", "judge": True, "target_every": 2},
    ],
)
def test_the_kernel_and_autograd_agree_as_populations_and_restore_each_other(
    make_learner, teach, random_episode, q_at, monkeypatch, options
):
    rng, options = np.random.default_rng(0), {"updates": 3, "hidden": 7} | options
    fused = make_learner((0.5, 0.9), (0, 1), **options)
    monkeypatch.setattr(Networks, "fused", False)
    monkeypatch.setattr("agents.approximators.network.autograd.RECORD_AFTER", 3)
    monkeypatch.setattr("agents.approximators.network.autograd.MOST_RECORDINGS", 1)
    general = make_learner((0.5, 0.9), (0, 1), **options)
    for episode in range(5):
        if episode == 2:
            fused_state, general_state = (
                {k: v.copy() for k, v in each.state().items()} for each in (fused, general)
            )
            fused.restore(general_state)
            general.restore(fused_state)
        episodes = random_episode(rng), random_episode(rng)
        teach(fused, *episodes)
        teach(general, *episodes)
    probes = rng.uniform(-1, 1, (40, 3))
    assert type(fused.approximator.engine) is not type(general.approximator.engine)
    np.testing.assert_allclose(q_at(fused, probes), q_at(general, probes), atol=2e-5)
    np.testing.assert_allclose(
        fused.module()(torch.tensor(probes)).detach(), q_at(fused, probes)[0], atol=1e-5
    )
    assert fused.updates.tolist() == general.updates.tolist()


@pytest.mark.parametrize("units", UNITS[:7])
def test_units_are_right_far_from_zero_and_pass_on_nan(make_learner, q_at, units):
    learner = make_learner(**units | {"depth": 1})
    probes = np.random.default_rng(0).normal(size=(200, 3)) * np.geomspace(0.01, 100, 200)[:, None]
    np.testing.assert_allclose(
        q_at(learner, probes)[0], learner.module()(torch.tensor(probes)).detach(), atol=1e-4
    )
    assert np.isnan(q_at(learner, [[np.nan, 0, 0]])).all()


def test_a_value_does_not_depend_on_the_other_states_asked_about(make_learner, q_at):
    learner, probes = make_learner(hidden=40, depth=2), np.random.default_rng(0).uniform(-1, 1, (71, 3))
    np.testing.assert_array_equal(
        q_at(learner, probes)[0], [q_at(learner, [probe])[0, 0] for probe in probes]
    )


@pytest.mark.parametrize(("options", "ages"), [({"target_every": 3}, None), ({"rule": "averaged"}, 3)])
@pytest.mark.parametrize("approximator", ["network", "tabular"])
def test_target_networks_hold_still_between_copies(
    make_learner, teach, random_episode, everything, approximator, options, ages
):
    rng, learner = np.random.default_rng(2), make_learner(approximator=approximator, updates=2, **options)
    teach(learner, random_episode(rng))
    batch, before = everything(learner), []
    for _ in range(8):
        before.append(learner.approximator.predict_next(batch)[0])
        teach(learner, random_episode(rng))
        if len(before) >= 3:
            expected = before[: -ages - 1 : -1] if ages else [before[len(before) // 3 * 3 - 1]]
            np.testing.assert_array_equal(learner.approximator.predict_copies(batch), expected)


def test_synthetic_targets_pull_down_an_action_that_is_never_taken(make_learner, teach, q_at):
    learner = make_learner(size=1, pessimism=0.1, learning_rate=0.05)
    for _ in range(15):
        teach(learner, ([[0.5], [0.5]], [0], [0.3], True))
    assert q_at(learner, [[0.5]])[0, 0] == pytest.approx([0.3, -1], abs=0.05)


class Centred(nn.Module):
    def forward(self, x):
        return x - 0.01 * x.mean().detach()


class OverTheCount(nn.Module):
    def forward(self, x):
        return x / len(x)


class SharedNoise(nn.Module):
    shared = np.random.default_rng(0)

    def forward(self, x):
        return x + self.shared.normal()


def zeroed(layer):
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def sequence(*layers):
    class Mine(nn.Sequential):
        def __init__(self, inputs, actions):
            super().__init__(nn.Linear(inputs, actions), *copy.deepcopy(layers))

    return Mine


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (sequence(Centred(), zeroed(nn.Linear(2, 2))), "mixes the samples"),
        (sequence(nn.Dropout(), nn.Softmax(0), zeroed(nn.Linear(2, 2))), "mixes the samples"),
        (sequence(OverTheCount()), "mixes the samples"),
        (sequence(SharedNoise()), "global variables"),
        (sequence(nn.BatchNorm1d(2)), "BatchNorm"),
        (sequence(nn.Linear(2, 1)), r"to \(7, 2\)"),
        (sequence(nn.Linear(9, 2)), "failed on inputs"),
    ],
)
def test_a_module_that_cannot_be_a_q_function_is_refused(make_learner, module, cause):
    with pytest.raises(ValueError, match=cause):
        make_learner(own=[module], approximator="Mine", layout="joint")


def test_making_and_exporting_modules_leaves_torchs_random_state_alone(make_learner):
    before = torch.get_rng_state()
    make_learner(own=[Dueling], approximator="Dueling", layout="joint").module()
    assert torch.equal(before, torch.get_rng_state())
