"""QR-DQN against sb3-contrib's loss, and against returns whose quantiles are known."""

import numpy as np
import pytest
import torch
from sb3_contrib.common.utils import quantile_huber_loss

from agents.agent import Batch
from agents.catalogue import Catalogue
from agents.learner import Problem, Setup


def agent_of(gammas, seeds, **options):
    def problem_at(gammas):
        corner, ones = np.ones(2, np.float32), np.ones(len(gammas))
        return Problem(2, -corner, corner, np.float32, -ones, ones, masked=True)

    catalogue = Catalogue()
    recipe = catalogue.recipe(catalogue.resolve({"algorithm": "qr-dqn", "hidden": 16, **options}))
    return recipe.learner(Setup(problem_at, gammas, seeds)).agent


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
