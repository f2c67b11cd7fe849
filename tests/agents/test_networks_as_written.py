"""A user's module that batching would change is trained as it is written, with its own state in every run."""

import io
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import train
from agents.approximators.network.trial import why_not_batched
from train.running import worker
from train.running.training import Job

pytestmark = pytest.mark.filterwarnings("ignore:.*trained one by one")
CALLS = []


class Plain(nn.Module):
    def __init__(self, inputs, actions):
        super().__init__()
        self.body, self.head = nn.Linear(inputs, 6), nn.Linear(6, actions)
        self.add_to_it()

    def add_to_it(self):
        pass

    def between(self, hidden):
        return hidden

    def forward(self, x):
        return self.head(self.between(self.body(x).tanh()))


def variety(between=Plain.between, add_to_it=Plain.add_to_it):
    return type("Mine", (Plain,), {"between": between, "add_to_it": add_to_it})


def holding(make, between=Plain.between):
    return variety(between, lambda self: setattr(self, "held", make(self)))


def count(self, hidden):
    self.held += 1
    return hidden * (2 if self.held > 20 else 1)


def hook_inside(self, hidden):
    if hidden.requires_grad:
        hidden.register_hook(lambda slope: slope.clamp(-1e6, 1e6))
    return hidden


def clip_weights(self, hidden):
    with torch.no_grad():
        self.head.weight.clamp_(-1e6, 1e6)
    return hidden


class Clipped(torch.autograd.Function):
    generate_vmap_rule = True
    forward = staticmethod(lambda x: x.clone())
    setup_context = staticmethod(lambda *_: None)
    backward = staticmethod(lambda _, slope: slope.clamp(-1e6, 1e6))


def hidden_by_zeros(self):
    nn.init.zeros_(self.head.weight)
    self.held = [self.body.bias]


class Everything(Plain):
    def add_to_it(self):
        self.calls, self.generator, self.dropout = 0, np.random.default_rng(), nn.Dropout(0.2)
        self.by_torch, self.by_numpy = torch.randn(6), torch.tensor(np.random.randn(6))  # noqa: NPY002
        self.body.weight.register_hook(lambda slope: slope * (1 + torch.rand(())))
        self.double()

    def between(self, hidden):
        self.calls += 1
        noise = np.random.normal() + random.random() + self.generator.normal() + torch.randn_like(hidden)  # noqa: NPY002
        return self.dropout(hidden) + self.by_torch * self.by_numpy + noise / self.calls**0.5


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (holding(lambda self: torch.randn(6)), "neither a parameter"),
        (holding(lambda self: np.random.randn(6)), "neither a parameter"),  # noqa: NPY002
        (holding(lambda self: self.body.weight.register_hook(torch.sign)), "hook"),
        (holding(lambda self: self.head.register_full_backward_hook(lambda *_: None)), "hook"),
        (variety(hook_inside), "hook"),
        (variety(lambda self, hidden: Clipped.apply(hidden)), "backward pass"),
        (holding(lambda self: 0, count), "changes a variable"),
        (variety(count, lambda self: self.register_buffer("held", torch.zeros(()))), "changes a variable"),
        (variety(lambda self, hidden: CALLS.append(1) or hidden), "changes a variable"),
        (variety(clip_weights), "changes a variable"),
        (
            holding(lambda self: np.random.default_rng(0), lambda self, h: h + 0 * self.held.normal()),
            "changes",
        ),
        (variety(lambda self, hidden: hidden * (random.random() < 0.999)), "random numbers"),
        (holding(lambda self: nn.Dropout(), lambda self, hidden: self.held(hidden)), "random numbers"),
        (variety(lambda self, hidden: hidden.clamp(-9, 9) if self.training else hidden), "in evaluation"),
        (variety(lambda self, hidden: hidden if hidden.max() < 9 else 0 * hidden), "cannot be batched"),
        (variety(lambda self, hidden: hidden + self.held[0], hidden_by_zeros), "other values"),
        (variety(add_to_it=Plain.double), "float32"),
    ],
)
def test_a_module_that_batching_would_change_is_not_batched(module, reason):
    assert reason in why_not_batched(lambda: module(3, 2), 3)


@pytest.mark.parametrize(
    "module",
    [
        Plain,
        holding(lambda self: torch.arange(6.0), lambda self, hidden: hidden * self.held),
        holding(lambda self: nn.Sequential(nn.LayerNorm(6), nn.Dropout(0.0)), lambda self, h: self.held(h)),
        holding(lambda self: torch.relu, lambda self, hidden: self.held(hidden)),
        variety(
            add_to_it=lambda self: nn.utils.parametrize.register_parametrization(
                self.head, "weight", nn.Tanh()
            )
        ),
    ],
)
def test_a_plain_module_is_batched(module):
    assert why_not_batched(lambda: module(3, 2), 3) == ""


@pytest.mark.parametrize(
    "options",
    [
        {"rule": "double", "pessimism": 0.1, "anneal_episodes": 3, "target_every": 2},
        {"rule": "averaged", "layout": "joint", "loss": "huber"},
        {"rule": "maxmin", "optimizer": "sgd", "momentum": 0.5, "replay": "backward", "learning_rate": 0.01},
    ],
)
def test_one_by_one_learns_what_a_batch_learns(make_learner, teach, random_episode, q_at, options):
    rng, options = np.random.default_rng(0), {"approximator": "Mine", "updates": 2} | options
    idle_hook = variety(add_to_it=lambda self: self.head.bias.register_hook(lambda slope: slope))
    batched, alone = (
        make_learner((0.5, 0.9), (0, 1), own=[own], **options) for own in (variety(), idle_hook)
    )
    probes = rng.uniform(-1, 1, (20, 3))
    untrained = q_at(alone, probes)
    for _ in range(5):
        episodes = random_episode(rng), random_episode(rng)
        teach(batched, *episodes)
        teach(alone, *episodes)
    assert (batched.approximator.is_batched, alone.approximator.is_batched) == (True, False)
    assert np.abs(q_at(alone, probes) - untrained).max() > 0.01
    np.testing.assert_allclose(q_at(alone, probes), q_at(batched, probes), atol=2e-5)
    np.testing.assert_allclose(
        alone.module()(torch.tensor(probes)).detach(), q_at(alone, probes)[0], atol=1e-5
    )
    assert alone.updates.tolist() == batched.updates.tolist()

    with pytest.warns(UserWarning, match="were batched"):
        alone.restore(batched.state())
    episodes = random_episode(rng), random_episode(rng)
    teach(batched, *episodes)
    teach(alone, *episodes)
    np.testing.assert_array_equal(q_at(alone, probes), q_at(batched, probes))


def test_a_hook_and_a_counter_take_effect(make_learner, teach, random_episode):
    def frozen_body(self):
        self.held = 0
        self.body.weight.register_hook(torch.zeros_like)

    learner = make_learner(own=[variety(count, frozen_body)], approximator="Mine", layout="joint", updates=60)
    before = learner.module().estimators[0].heads[0]
    teach(learner, random_episode(np.random.default_rng(0)))
    after = learner.module().estimators[0].heads[0]
    assert torch.equal(after.body.weight, before.body.weight)
    assert not torch.equal(after.body.bias, before.body.bias)
    assert after.held == 2 * 60  # each update values the next states, and then the states


def test_the_user_is_told_once_and_what_cannot_be_saved_is_named(make_learner):
    module = holding(lambda self: 0, count)
    with pytest.warns(UserWarning, match="Mine changes a variable") as told:
        for rule in ("max", "double"):
            make_learner(own=[module], approximator="Mine", rule=rule)
    assert len(told) == 1
    lazy = holding(
        lambda self: (number for number in range(99)), lambda self, h: h * next(self.held) + torch.rand(())
    )
    with pytest.raises(ValueError, match="held"):
        make_learner(own=[lazy], approximator="Mine")


def test_such_a_run_is_the_same_alone_beside_others_with_breaks_and_however_often_it_is_scored(
    tmp_path, monkeypatch
):
    def run(out, **options):
        keys = {"agent": "dqn", "approximator": Everything, "gamma": 0.9, "time_limit": 8, "target_every": 7}
        keys |= {"episodes": 6, "eval_every": 3, "starts": 4, "workers": 1, "tensorboard": False}
        return train.run(keys | options | {"out": tmp_path / out}).curves()[0].values

    def loaded(out, seed=1):
        return train.load(tmp_path / out, seed=seed)

    together = run("together", seeds=3)
    run("often", seed=1, seeds=1, eval_every=1)
    run("split", seeds=2, episodes=2)
    monkeypatch.setattr(worker, "_taken_from_memory", lambda *_: None)
    np.testing.assert_array_equal(run("split", seed=1, seeds=1)[-1], together[1])

    probes = np.random.default_rng(0).random((5, 4), np.float32)
    agent = loaded("together")
    for other in (agent, loaded("often"), loaded("split")):
        np.testing.assert_array_equal(other.q_values(probes), agent.q_values(probes))
    own, neighbours = (each.module().estimators[0].heads[0] for each in (agent, loaded("together", 2)))
    assert agent.module()(torch.tensor(probes)).dtype == torch.float64
    assert not own.training
    assert not torch.equal(own.by_torch, neighbours.by_torch)
    assert not torch.equal(own.by_numpy, neighbours.by_numpy)


def test_threads_of_one_worker_give_the_numbers_of_a_local_run(tmp_path, monkeypatch):
    monkeypatch.setattr("agents.approximators.network.autograd.RECORD_AFTER", 2)
    keys = {"agent": "dqn", "approximator": [Plain, Everything], "gamma": 0.9, "seeds": 2, "population": 1}
    keys |= {
        "episodes": 1,
        "time_limit": 8,
        "eval_every": 0,
        "workers": 1,
        "tensorboard": False,
        "out": tmp_path,
    }
    populations = train.run(keys).plan.populations
    jobs = [Job(population, train.Config(**keys).code) for population in populations]
    with ThreadPoolExecutor(len(jobs)) as threads:
        archives = list(threads.map(lambda job: worker.advance(job, None), jobs))
    for population, archive in zip(populations, archives, strict=True):
        untimed = (dict(np.load(file), timing=0) for file in (io.BytesIO(archive), population.archive))
        np.testing.assert_equal(*untimed)
