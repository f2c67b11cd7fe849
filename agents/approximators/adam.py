"""torch's fused Adam over a population, where each run has its own count of steps."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from agents.arrays import Array, State


class PopulationAdam:
    """Each parameter's first axis holds one equal block per run."""

    def __init__(self, parameters: Sequence[Tensor], runs: int) -> None:
        self.parameters = [parameter.detach() for parameter in parameters]
        self.means = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.steps = np.zeros(runs, np.int64)
        self.whole = self.parameters, self.means, self.squares
        self.blocks = [[tensor.chunk(runs) for tensor in tensors] for tensors in self.whole]
        self.in_step = True  # while no run has missed a step, each tensor can be stepped whole
        self._count()

    def _count(self) -> None:
        """Give torch a counter of steps for each tensor or block. It advances them itself."""
        steps = np.tile(self.steps[:1] if self.in_step else self.steps, len(self.parameters))
        self.counts = list(
            torch.tensor(steps, dtype=torch.float32, device=self.parameters[0].device).unbind()
        )

    def step(self, gradients: Sequence[Tensor], active: Array, rate: float) -> None:
        """Step the `active` runs. The others keep their weights and moments, as they would alone."""
        gradients = [gradient.contiguous() for gradient in gradients]
        if self.in_step and not active.all():
            self.in_step = False
            self._count()
        parameters, means, squares = self.whole
        counts = self.counts
        if not self.in_step:
            runs = np.flatnonzero(active).tolist()
            pieces = [gradient.chunk(len(active)) for gradient in gradients]
            counts = [self.counts[len(active) * place + run] for place in range(len(pieces)) for run in runs]
            parameters, means, squares, gradients = (
                [blocks[run] for blocks in tensors for run in runs] for tensors in (*self.blocks, pieces)
            )
        adam(
            *(parameters, gradients, means, squares, [], counts),
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
        self.steps += active

    def _tensors(self) -> dict[str, Tensor]:
        groups = zip(("weights", "means", "squares"), self.whole, strict=True)
        return {f"{name}{i}": tensor for name, tensors in groups for i, tensor in enumerate(tensors)}

    def state(self) -> State:
        return {"steps": self.steps, "in_step": np.full(len(self.steps), self.in_step)} | {
            name: tensor.cpu().numpy() for name, tensor in self._tensors().items()
        }

    def restore(self, state: State) -> None:
        self.steps, self.in_step = state["steps"].copy(), bool(state["in_step"].all())
        self._count()
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.from_numpy(state[name]))
