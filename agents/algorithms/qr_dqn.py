"""QR-DQN: distributional Q-learning by quantile regression (Dabney, Rowland, Bellemare and Munos, 2018).

For each action the network gives N quantiles of the return, and Q is their mean. Quantile i is at the level
τ = (i + ½) / N. It descends the quantile Huber loss, |τ - [δ < 0]| × Huber(δ) with κ = 1, where δ is how far a target
lies above it. Huber's loss is a square up to κ, so returns that spread by less than 1 give expectiles, not quantiles.
"""

import numpy as np
import torch
from torch import Tensor

from agents.agent import Agent, Batch, Task
from agents.algorithms.layers import Adam, Networks
from agents.arrays import Array
from agents.presets import PRESETS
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
    ) -> None:
        super().__init__(task)
        self.target_every, self.updates = max(target_every, 1), 0
        outputs = task.actions * quantiles
        self.network = Networks(task, task.inputs, outputs, hidden, depth, activation, layer_norm)
        self.target_network = self.network.target_copy()
        self.optimizer = Adam(self.network.parameters(), learning_rate)

    def quantiles(self, network: Networks, x: Tensor) -> Tensor:
        """(runs, B, inputs) to (runs, B, actions, N)."""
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
        quantiles = _of_action(self.quantiles(self.network, batch.x), batch.action)
        self.optimizer.descend(self.loss(quantiles, targets))

    def loss(self, quantiles: Tensor, targets: Tensor) -> Tensor:
        """(runs, B) numbers with the slopes of the quantile Huber loss. They spare autograd its N × N pairs."""
        columns = (each.flatten(0, 1).T.contiguous().numpy(force=True) for each in (quantiles, targets))
        return (quantiles * self.task.tensor(_loss_slopes(*columns)).T.view(quantiles.shape)).sum(-1)


def _of_action(quantiles: Tensor, actions: Tensor) -> Tensor:
    """From (runs, B, actions, N) to those of the (runs, B) `actions`. Whole rows are copied faster than numbers."""
    rows = actions.flatten() + quantiles.shape[-2] * torch.arange(actions.numel(), device=actions.device)
    return quantiles.flatten(0, 2).index_select(0, rows).view(*actions.shape, -1)
