"""Networks, an optimiser and Polyak averaging, for agents that train a population of runs at once.

Every run has weights of its own, and no sum crosses from one run to another. On the CPU the arithmetic is compiled,
which is several times faster for small networks. On any other device it is the plain torch that stands here.
"""

import copy
import functools
import math
from collections.abc import Iterable
from typing import Any, Self

import torch
from torch import Tensor

from agents.approximators.network.architecture import Architecture
from agents.fused import stack, tensors
from agents.fused.passes import BLOCK

ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh, "sigmoid": torch.sigmoid, "sine": torch.sin}


class Networks(torch.nn.Module):
    """`count` networks for each run: `depth` layers of `hidden` units, and then a linear layer.

    It maps (runs, B, inputs) to (count, runs, B, outputs). If `count` or `outputs` is None, there is just one, and no
    such axis. The weights start as those of `torch.nn.Linear` do.
    """

    def __init__(
        self,
        task: Any,
        inputs: int,
        outputs: int | None,
        hidden: int = 64,
        depth: int = 2,
        activation: str = "relu",
        layer_norm: bool = False,
        count: int | None = None,
        fused: bool = True,
    ) -> None:
        super().__init__()
        if activation not in ACTIVATIONS:
            raise ValueError(f"activation must be one of {', '.join(ACTIVATIONS)}, not {activation!r}")
        if any(size is not None and size < 1 for size in (inputs, outputs, hidden, depth, count)):
            raise ValueError("inputs, outputs, hidden, depth and count must each be at least 1")
        architecture = Architecture(inputs, hidden, depth, outputs or 1, activation, "unscaled", layer_norm)
        shape = stack.shape_of(architecture, BLOCK)
        self.depth, self.activation, self.layer_norm = depth, activation, layer_norm
        self.count, self.outputs, self.fused = count, outputs, fused
        self.layout = tuple(map(int, shape))
        weights = torch.zeros(task.runs, count or 1, shape.parameters, device=task.device)
        layers = stack.named(shape, weights)
        for name, view in layers.items():
            if name.startswith("layers"):
                limit = 1 / math.sqrt(layers[name.replace("bias", "weight")].shape[-1])
                view.copy_(limit * (2 * task.random.uniform(*view.shape) - 1))
            elif name.endswith("weight"):
                view.fill_(1)
        self.weights = torch.nn.Parameter(weights)

    def layers(self) -> dict[str, Tensor]:
        """Views of `weights` by name, such as (runs, count, units, inputs) `layers.0.weight` and `norms.0.bias`."""
        return stack.named(stack.Shape(*self.layout), self.weights)

    def forward(self, *parts: Tensor, among: int | Tensor | None = None, frozen: bool = False) -> Tensor:
        """The inputs may come in several `parts`, such as observations and actions.

        `among` keeps some of the networks: so many of the first, or those that a (runs, M) tensor lists. If `frozen`,
        gradients reach the inputs but not the weights, which spares half of the backward pass.
        """
        weights = self.weights.detach() if frozen else self.weights
        if isinstance(among, Tensor):
            weights, among = weights[torch.arange(len(weights), device=among.device)[:, None], among], None
        if len(parts) > 2:
            parts = (torch.cat(parts, -1),)
        shapes = weights.shape, *[part.shape for part in parts]
        call = _checked_call(self.layout, self.count is not None, self.outputs is not None, among, *shapes)
        if self.fused and tensors.can_fuse(weights) and all(map(tensors.can_fuse, parts)):
            return tensors.outputs_of(call, weights, parts)
        return self._in_plain_torch(weights[:, :among], torch.cat(parts, -1)).view(call.result)

    def _in_plain_torch(self, weights: Tensor, x: Tensor) -> Tensor:
        layers = stack.named(stack.Shape(*self.layout), weights.transpose(0, 1).flatten(0, 1))
        x = x.repeat(weights.shape[1], 1, 1)
        for layer in range(self.depth + 1):
            x = torch.baddbmm(layers[f"layers.{layer}.bias"][:, None], x, layers[f"layers.{layer}.weight"].mT)
            if layer == self.depth:
                break
            if self.layer_norm:
                x = torch.nn.functional.layer_norm(x, x.shape[-1:])
                x = x * layers[f"norms.{layer}.weight"][:, None] + layers[f"norms.{layer}.bias"][:, None]
            x = ACTIVATIONS[self.activation](x)
        return x

    def change_outputs(self, factors: Tensor, shifts: Tensor) -> None:
        """Make the last layer give output × factor + shift, with one of each for each run."""
        layers = stack.named(stack.Shape(*self.layout), self.weights.detach())
        layers[f"layers.{self.depth}.weight"].mul_(factors.view(-1, 1, 1, 1))
        layers[f"layers.{self.depth}.bias"].mul_(factors.view(-1, 1, 1)).add_(shifts.view(-1, 1, 1))

    def target_copy(self) -> Self:
        """A copy that learns nothing by itself, to be moved by `follow`."""
        return copy.deepcopy(self).requires_grad_(False)

    def follow(self, source: "Networks", polyak: float) -> None:
        """Polyak averaging: move each weight the share `polyak` of the way to the source's."""
        tensors.move_towards(self.weights, source.weights, float(polyak))


@functools.lru_cache
def _checked_call(
    layout: tuple[int, ...],
    has_count: bool,
    has_outputs: bool,
    among: int | None,
    weights: torch.Size,
    *parts: torch.Size,
) -> tensors.Call:
    """Shapes repeat at every update, so each set of them is checked once."""
    shape, (runs, count, numbers) = stack.Shape(*layout), weights
    used = count if among is None else among
    if not (1 <= used <= count and numbers == shape.parameters):
        raise ValueError(f"cannot take {used} networks of {shape.parameters} weights from {tuple(weights)}")
    in_rows = all(len(part) == 3 and part[:2] == (runs, parts[0][1]) for part in parts)
    if not (in_rows and sum(part[2] for part in parts) == shape.inputs):
        given = " and ".join(str(tuple(part)) for part in parts)
        raise ValueError(f"these networks take (runs, B, inputs) = ({runs}, B, {shape.inputs}), not {given}")
    if used > 1 and not has_count:
        raise ValueError("networks without a count give the outputs of one network only")
    _, samples, split = parts[0]
    result = (used,) * has_count + (runs, samples) + (shape.outputs,) * has_outputs
    return tensors.Call(layout, (runs, int(used), samples, count, split), result)


def value_of(values: Tensor, actions: Tensor) -> Tensor:
    """From (..., runs, B, actions) values, those of the (runs, B) discrete `actions`."""
    return values.gather(-1, actions.expand(values.shape[:-1])[..., None])[..., 0]


class Adam(torch.optim.Adam):
    """torch's Adam, with its usual settings. It treats each number separately, and so each run."""

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float, fused: bool = True) -> None:
        super().__init__(parameters, lr=learning_rate)
        self.param_groups[0]["compiled"] = fused
        for weights in self.param_groups[0]["params"]:
            moments = {name: torch.zeros_like(weights) for name in ("exp_avg", "exp_avg_sq")}
            self.state[weights] = {"step": torch.zeros((), dtype=torch.float64), **moments}

    def descend(self, losses: Tensor) -> None:
        """Take one step down `losses`, such as (runs, B) or (count, runs, B).

        The last axis is the batch, and is averaged. The others are added up, so that a run's step does not depend on
        how many runs there are. Only this optimiser's parameters get a gradient.
        """
        (group,) = self.param_groups
        parameters = group["params"]
        gradients = torch.autograd.grad(losses, parameters, torch.full_like(losses, 1 / losses.shape[-1]))
        if not (group["compiled"] and all(map(tensors.can_fuse, parameters))):
            for weights, gradient in zip(parameters, gradients, strict=True):
                weights.grad = gradient
            self.step()
            self.zero_grad()
            return
        for weights, gradient in zip(parameters, gradients, strict=True):
            state = self.state[weights]
            step = int(state["step"]) + 1
            state["step"].fill_(step)
            tensors.adam(weights, state["exp_avg"], state["exp_avg_sq"], gradient, float(group["lr"]), step)
