"""Networks as torch modules: the built-in stack of layers, and a whole trained Q function."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents.approximators.network.architecture import OFFSET, STRETCH, Architecture
from agents.arrays import Array
from agents.global_randomness import GlobalRandomness
from agents.learner import Problem
from agents.rules.formulas import guided_values

Maker = Callable[[], nn.Module]

_ACTIVATIONS = {
    "sigmoid": torch.sigmoid,
    "sine": torch.sin,
    "rbf": torch.exp,
    "relu": torch.relu,
    "tanh": torch.tanh,
}


class Radial(nn.Linear):
    """-|x - centre|² / 2 width² for each unit. `weight` holds the centres, and `bias` the widths' logarithms."""

    def forward(self, x: Tensor) -> Tensor:
        return (x[..., None, :] - self.weight).square().sum(-1) * (-0.5 * torch.exp(-2 * self.bias))


class Stack(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        inputs, hidden, depth, outputs, activation, output, layer_norm = architecture
        self.units = [activation] * depth + [output]
        sizes = [inputs, *[hidden] * depth, outputs]
        self.layers = nn.ModuleList(
            (Radial if unit == "rbf" else nn.Linear)(sizes[place], sizes[place + 1])
            for place, unit in enumerate(self.units)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(hidden) for _ in range(depth * layer_norm))

    def forward(self, x: Tensor) -> Tensor:
        for place, (unit, layer) in enumerate(zip(self.units, self.layers, strict=True)):
            x = layer(x)
            if place < len(self.norms):
                x = self.norms[place](x)
            if unit in _ACTIVATIONS:
                x = _ACTIVATIONS[unit](x)
        return x


class Estimator(nn.Module):
    """From inputs to the values of all actions: the heads' outputs side by side, stretched over the task's values."""

    def __init__(self, heads: Sequence[nn.Module], scales: Array) -> None:
        super().__init__()
        self.heads = nn.ModuleList(heads)
        self.stretch, self.offset = float(scales[STRETCH]), float(scales[OFFSET])

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([head(x) for head in self.heads], -1) * self.stretch + self.offset


class QFunction(nn.Module):
    """From (..., D) raw observations to the (..., actions) values that the agent acts on.

    Gradients reach the weights. They do not reach the observations, which the task turns into inputs in numpy.
    """

    def __init__(
        self,
        problem: Problem,
        estimators: Sequence[nn.Module],
        acts_on: Callable[[Any], Any],
        judges: Sequence[nn.Module] = (),
    ) -> None:
        super().__init__()
        self.estimators, self.judges = nn.ModuleList(estimators), nn.ModuleList(judges)
        self.features, self.acts_on = problem.features, acts_on
        self.size = len(problem.low)
        self.takes_numbers = problem.discrete_observations and self.size == 1

    def forward(self, observations: Tensor) -> Tensor:
        rows = torch.as_tensor(observations).detach().float().cpu().numpy()
        if self.takes_numbers and rows.ndim < 2:
            rows = rows[..., None]
        if rows.shape[-1:] != (self.size,):
            raise ValueError(f"observations must have shape (..., {self.size}), got {rows.shape}")
        inputs = self.features(np.ascontiguousarray(rows).reshape(-1, self.size))
        x = as_input_of(self, torch.from_numpy(inputs))
        q = torch.stack([estimator(x) for estimator in self.estimators])
        values: Tensor = q[0] if len(q) == 1 else self.acts_on(q)
        if self.judges:
            values = guided_values(torch.stack([values, *(judge(x) for judge in self.judges)]))
        return values.reshape(*rows.shape[:-1], values.shape[-1])


def seeded(make: Maker, seed: int) -> nn.Module:
    """A new module in which all that is random follows from `seed`. The caller's random state is left as it was."""
    with GlobalRandomness(seed):
        torch.default_generator.manual_seed(seed)
        return make()


def as_input_of(module: nn.Module, x: Tensor) -> Tensor:
    """On the module's device, and in the precision of its largest real weights."""
    real = (parameter for parameter in module.parameters() if parameter.is_floating_point())
    return x.to(max(real, key=Tensor.numel, default=x))


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """A module's parameters and buffers, each once."""
    return {**dict(module.named_parameters()), **dict(module.named_buffers())}


def with_weights(make: Maker, weights: dict[str, Array]) -> nn.Module:
    module = seeded(make, 0)
    with torch.no_grad():
        for name, tensor in tensors_of(module).items():
            tensor.copy_(torch.tensor(weights[name]))
    return module
