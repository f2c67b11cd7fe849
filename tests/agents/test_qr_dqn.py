"""QR-DQN against sb3-contrib's loss, and against returns whose quantiles are known."""

import numpy as np
import pytest
import torch
from sb3_contrib.common.utils import quantile_huber_loss

from agents.agent import Batch
from agents.algorithms.trial import try_agent
from agents.catalogue import Catalogue, with_newer_options
from agents.learner import Problem, Setup

SET_UP = {"output": "adaptive", "bounded": True, "anneal_steps": 20, "explore_steps": 30, "layer_norm": True}


def problem_of(runs, values=1.0):
    corner, ends = np.ones(2, np.float32), np.full(runs, values)
    return Problem(2, -corner, corner, np.float32, -ends, ends, masked=True)


def recipe_of(**options):
    catalogue = Catalogue()
    return catalogue.recipe(catalogue.resolve({"algorithm": "qr-dqn", "hidden": 16, **options}))


def agent_of(gammas, seeds, values=1.0, **options):
    setup = Setup(lambda gammas: problem_of(len(gammas), values), gammas, seeds)
    return recipe_of(**options).learner(setup).agent


def test_its_loss_has_the_slopes_of_sb3_contribs():
    quantiles, targets = 2 * torch.randn(2, 3, 10, 7, generator=torch.Generator().manual_seed(0))
    quantiles.requires_grad_()
    ours = agent_of([0.9] * 3, range(3)).loss(quantiles, targets).mean(-1).sum()
    theirs = sum(quantile_huber_loss(*pair) for pair in zip(quantiles, targets, strict=True))
    torch.testing.assert_close(*(torch.autograd.grad(loss, quantiles)[0] for loss in (ours, theirs)))


def two_steps(runs, stream):
    """The first state leads to the second. There action 0 pays from 0 to 80, and the illegal action 1 pays 100."""
    state, action = torch.randint(2, (2, 64), generator=stream)
    reward = state * torch.where(action == 1, 100, 80 * torch.rand(64, generator=stream))
    x, next_x = torch.eye(2)[state], torch.eye(2)[torch.ones_like(state)]
    legal = torch.tensor([True, False]).expand(64, 2)
    fields = x, action, reward, next_x, 1.0 - state, legal, legal
    return Batch(*(each.expand(runs, *each.shape).contiguous() for each in fields))


def test_it_learns_the_quantiles_of_the_best_legal_actions_return():
    stream = torch.Generator().manual_seed(0)
    agent = agent_of([0.5, 0.9], [0, 1], quantiles=4, learning_rate=0.01, target_every=20)
    states, seen = torch.eye(2).expand(2, 2, 2), []
    for _ in range(1000):
        agent.update(two_steps(2, stream))
        seen.append(agent.quantiles(agent.network, states).detach()[:, :, 0])
    exact = np.array([[0.5, 1], [0.9, 1]])[..., None] * [10, 30, 50, 70]
    assert torch.stack(seen[600:]).mean(0).numpy() == pytest.approx(exact, abs=2)
    torch.testing.assert_close(agent.q(states)[..., 0], seen[-1].mean(-1))


def test_a_run_in_a_population_learns_as_it_does_alone():
    together, alone = (
        agent_of([0.5, 0.9, 0.7], [3, 4, 5], target_every=3),
        agent_of([0.9], [4], target_every=3),
    )
    for agent in (together, alone):
        stream = torch.Generator().manual_seed(0)
        for _ in range(10):
            agent.update(two_steps(agent.task.runs, stream))
    torch.testing.assert_close(together.network.weights[1], alone.network.weights[0])


@pytest.mark.parametrize("exploration", ["epsilon", "boltzmann"])
def test_with_all_options_its_runs_stay_apart_and_resume_exactly(exploration):
    try_agent(recipe_of(**SET_UP, exploration=exploration, target_every=5), problem_of(1))


def test_with_an_adaptive_output_it_learns_the_same_from_rewards_of_any_size():
    states, learned = torch.eye(2).expand(2, 2, 2), []
    for size in (1, 2**-14):
        stream = torch.Generator().manual_seed(0)
        agent = agent_of([0.5, 0.9], [0, 1], size, **SET_UP, learning_rate=0.003, target_every=10)
        assert not agent.q(states).any()
        for _ in range(200):
            batch = two_steps(2, stream)
            batch.reward = batch.reward * size
            agent.update(batch)
        learned.append(agent.q(states).detach() / size)
    assert torch.equal(*learned)
    assert learned[0][..., 0].numpy() == pytest.approx(np.array([[20, 40], [36, 40]]), abs=3)


def test_a_change_of_scale_changes_no_value_of_the_target_network():
    stream, states = torch.Generator().manual_seed(0), torch.eye(2)[None]
    agent = agent_of([0.9], [0], output="adaptive", target_every=5)
    for _ in range(6):
        agent.update(two_steps(1, stream))
    before, unit = agent.quantiles(agent.target_network, states), agent.task.value_scale.copy()
    batch = two_steps(1, stream)
    batch.reward = batch.reward * 10
    agent.update(batch)
    assert agent.task.value_scale > 2 * unit
    torch.testing.assert_close(agent.quantiles(agent.target_network, states), before, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("bounded", "expected"), [(False, 0.9 * 5), (True, 1)])
def test_bounds_keep_an_impossible_next_value_out_of_the_targets(bounded, expected):
    agent = agent_of([0.9], [0], bounded=bounded, learning_rate=0.03, target_every=1000)
    batch = two_steps(1, torch.Generator().manual_seed(0))
    batch.reward, batch.continues = torch.zeros(1, 64), torch.ones(1, 64)
    agent.network.change_outputs(torch.zeros(1), torch.full((1,), 5.0))
    for _ in range(200):
        agent.update(batch)
    assert agent.q(torch.eye(2)[None]).detach().numpy() == pytest.approx(expected, abs=0.05)


def test_its_step_size_has_halved_after_anneal_steps():
    moves = []
    for steps in (0, 50):
        agent = agent_of([0.9], [0], anneal_steps=50, learning_rate=0.01)
        agent.task.steps, before = steps, agent.network.weights.detach().clone()
        agent.update(two_steps(1, torch.Generator().manual_seed(0)))
        moves.append((agent.network.weights.detach() - before).abs().max())
    assert moves == pytest.approx([0.01, 0.005], rel=1e-3)  # Adam's first step is as long as its step size.


@pytest.mark.parametrize(("steps", "epsilon"), [(0, 1), (50, 0.6), (100, 0.2)])
def test_exploration_can_fall_with_the_steps(steps, epsilon):
    task = agent_of([0.9] * 20, range(20), explore_steps=100, epsilon=0.2).task
    task.steps, q = steps, torch.tensor([1.0, 0]).expand(20, 1, 2)
    actions = torch.stack([task.explore(q, torch.ones(20, 1, 2, dtype=bool)) for _ in range(200)])
    assert actions.float().mean() == pytest.approx(epsilon / 2, abs=0.03)


def test_an_algorithm_that_was_stored_without_explore_steps_is_the_same_agent():
    settings = Catalogue().resolve({"algorithm": "sb3-dqn"})
    assert with_newer_options({k: v for k, v in settings.items() if k != "explore_steps"}) == settings
