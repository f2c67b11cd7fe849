"""QR-DQN: distributional Q-learning by quantile regression (Dabney, Rowland, Bellemare and Munos, 2018).

For each action the network gives N quantiles of the return, and Q is their mean. Quantile i is at the level
τ = (i + ½) / N. It descends the quantile Huber loss, |τ - [δ < 0]| × Huber(δ) with κ = 1, where δ is how far a target
lies above it. Huber's loss is a square up to κ, so returns that spread by less than 1 give expectiles, not quantiles.

Three options, all off at first, are no part of the paper: `bounded`, `anneal_steps` and an adaptive `output`. They
work as in Q-learning. With an adaptive output, κ is one standard deviation of the targets.
"""

import numpy as np
import torch
from torch import Tensor

from agents.agent import Agent, Batch, Task
from agents.algorithms.layers import Adam, Networks
from agents.approximators.network.adaptive import AdaptiveScale
from agents.approximators.network.architecture import OFFSET, STRETCH
from agents.approximators.shared_options import slowing_by_steps
from agents.arrays import Array
from agents.presets import PRESETS
from agents.q_learning.bounds import Bounds
from robot_nav.jit import kernel

_DQN = PRESETS["dqn"]


@kernel
def _loss_slopes(quantiles: Array, targets: Array) -> Array:
    """The slope by each of (N, samples) `quantiles` of its mean loss against its sample's N `targets`."""
    (count, samples), slopes, one = quantiles.shape, np.zeros_like(quantiles), np.float32(1)
    for i in range(count):
        level = (i + 0.5) / count
        if_above, if_below = np.float32(level / count), np.float32((1 - level) / count)
        for j in range(count):
            for sample in range(samples):
                error = min(max(targets[j, sample] - quantiles[i, sample], -one), one)
                slopes[i, sample] -= error * (if_above if error > 0 else if_below)
    return slopes


class QRDQN(Agent):
    population = True

    def __init__(
        self,
        task: Task,
        quantiles: int = 16,
        target_every: int = _DQN["target_every"],
        learning_rate: float = _DQN["learning_rate"],
        hidden: int = _DQN["hidden"],
        depth: int = _DQN["depth"],
        activation: str = _DQN["activation"],
        layer_norm: bool = False,
        output: str = "unscaled",
        bounded: bool = False,
        anneal_steps: int = 0,
    ) -> None:
        super().__init__(task)
        self.target_every, self.updates = max(target_every, 1), 0
        outputs = task.actions * quantiles
        self.network = Networks(task, task.inputs, outputs, hidden, depth, activation, layer_norm)
        self.adaptive = None
        if output == "adaptive":  # Nothing is known yet of the values' size, so they all start at 0.
            self.adaptive = AdaptiveScale(task.value_scale, np.zeros((task.runs, 4), np.float32))
            self.network.change_outputs(*torch.zeros(2, task.runs, device=task.device))
        self.target_network = self.network.target_copy()
        self.optimizer = Adam(self.network.parameters(), learning_rate)
        self.learning_rate, self.anneal_steps = learning_rate, anneal_steps
        gammas = task.gamma.numpy(force=True)[:, 0]
        self.bounds = Bounds(task.value_low, task.value_high, gammas) if bounded else None

    def quantiles(self, network: Networks, x: Tensor) -> Tensor:
        """(runs, B, inputs) to (runs, B, actions, N)."""
        outputs = self.outputs(network, x)
        if not self.adaptive:
            return outputs
        scales = self.task.tensor(self.adaptive.scales)[:, None, None, None]
        return outputs * scales[..., STRETCH] + scales[..., OFFSET]

    def outputs(self, network: Networks, x: Tensor) -> Tensor:
        """The quantiles, which an adaptive output gives as (quantile - μ) / σ."""
        outputs: Tensor = network(x)
        return outputs.view(*x.shape[:-1], self.task.actions, -1)

    def q(self, x: Tensor, *action: Tensor) -> Tensor:
        return self.quantiles(self.network, x).mean(-1)

    def update(self, batch: Batch) -> None:
        if self.updates % self.target_every == 0:
            self.target_network.load_state_dict(self.network.state_dict())
        self.updates += 1
        with torch.no_grad():
            ahead = self.quantiles(self.target_network, batch.next_x)
            discount = self.task.gamma * batch.continues
            targets = batch.reward[..., None] + discount[..., None] * _of_action(
                ahead, batch.best(ahead.mean(-1))
            )
        if self.bounds or self.adaptive:
            targets = self._clipped_and_normalised(targets, batch)
        if self.anneal_steps:
            steps = self.updates - 1 if self.task.dataset_steps else self.task.steps
            slowing = slowing_by_steps(steps, self.anneal_steps)
            self.optimizer.param_groups[0]["lr"] = self.learning_rate / slowing
        quantiles = _of_action(self.outputs(self.network, batch.x), batch.action)
        self.optimizer.descend(self.loss(quantiles, targets))

    def loss(self, quantiles: Tensor, targets: Tensor) -> Tensor:
        """(runs, B) numbers with the slopes of the quantile Huber loss. They spare autograd its N × N pairs."""
        columns = (each.flatten(0, 1).T.contiguous().numpy(force=True) for each in (quantiles, targets))
        return (quantiles * self.task.tensor(_loss_slopes(*columns)).T.view(quantiles.shape)).sum(-1)

    def _clipped_and_normalised(self, targets: Tensor, batch: Batch) -> Tensor:
        """Each of the N targets of a sample counts as a target of Q-learning does."""
        rows, valid = (
            targets.permute(2, 0, 1).contiguous().numpy(force=True),
            np.ones(batch.reward.shape, bool),
        )
        if self.bounds:
            self.bounds.clip(batch.reward.numpy(force=True), batch.continues.numpy(force=True), valid, rows)
        if self.adaptive:
            changes = [self.task.tensor(each) for each in self.adaptive.take_in(rows, valid)]
            for network in (self.network, self.target_network):
                network.change_outputs(*changes)
            scales = self.adaptive.scales[:, None]
            rows = (rows - scales[..., OFFSET]) / scales[..., STRETCH]
        return self.task.tensor(rows).permute(1, 2, 0)


def _of_action(quantiles: Tensor, actions: Tensor) -> Tensor:
    """From (runs, B, actions, N) to those of the (runs, B) `actions`. Whole rows are copied faster than numbers."""
    rows = actions.flatten() + quantiles.shape[-2] * torch.arange(actions.numel(), device=actions.device)
    return quantiles.flatten(0, 2).index_select(0, rows).view(*actions.shape, -1)
