"""Layers of many small networks at once.

Parameters are (networks, units, ...) and activations (networks, units, B). The first layer's input may be
shared: with (G, inputs, B), each of G inputs feeds networks / G consecutive networks.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from agents.arrays import Array

TRANSFERS: dict[str, Callable[[Tensor], Tensor]] = {
    "sigmoid": torch.sigmoid_,
    "sine": torch.sin,
    "rbf": torch.exp2_,  # base 2 is several times faster; `radial` scales its exponent to match
    "linear": lambda z: z,
}
RANGES = {"sigmoid": (0.0, 1.0), "sine": (-1.0, 1.0), "rbf": (0.0, 1.0), "linear": (-1.0, 1.0)}
"""What each unit's output spans; for a linear one, the part that is mapped to the range of values."""


def _product(weights: Tensor, x: Tensor) -> Tensor:
    """weights @ x, in whichever of its equal forms is fastest for these shapes."""
    networks, units, inputs = weights.shape
    groups, _, size = x.shape
    if groups < networks:
        shared = weights.view(groups, -1, inputs)
        return (torch.bmm(x.mT, shared.mT) if size == 1 else torch.bmm(shared, x)).view(networks, units, -1)
    if units == 1 and weights.requires_grad:
        return (weights.mT * x).sum(1, keepdim=True)
    return torch.bmm(weights, x)


def dense(parameters: Sequence[Tensor], x: Tensor) -> Tensor:
    """w · x + b. The first layer has no b: its input ends in a constant 1, which saves a pass."""
    z = _product(parameters[0], x)
    return z.add_(parameters[1]) if len(parameters) > 1 else z


def radial(parameters: Sequence[Tensor], x: Tensor) -> Tensor:
    """log₂ of exp(-|x - centre|² / 2 width²), expanded so that it is one matrix product."""
    centres, log_widths = parameters
    sharpness = torch.exp2(log_widths * (-2 / math.log(2))) * (0.5 / math.log(2))
    squares = (centres * centres).sum(2, keepdim=True)
    weights = torch.cat([2 * centres, -squares, torch.full_like(squares, -1)], 2) * sharpness
    norms = (x * x).sum(1, keepdim=True)
    return _product(weights, torch.cat([x, torch.ones_like(norms), norms], 1))


def normalised(z: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    """Layer normalisation over the units. Ba, Kiros and Hinton (2016)."""
    centred = z - z.mean(1, keepdim=True)
    return torch.addcmul(bias, centred * torch.rsqrt((centred * centred).mean(1, keepdim=True) + 1e-5), gain)


def initial(
    stream: Generator, unit: str, shape: tuple[int, int, int], span: tuple[float, float], scale: float
) -> list[Array]:
    """Weights and biases, or centres and log widths, for a (networks, units, inputs) layer.

    `span` is the range of the layer's inputs, and `scale` the units' steepness.
    """
    networks, units, inputs = shape
    middle, half = (span[0] + span[1]) / 2, (span[1] - span[0]) / 2
    if unit == "rbf":
        width = half * math.sqrt(inputs / 2) / scale
        return [stream.uniform(*span, shape), np.full((networks, units, 1), math.log(width))]
    weights = stream.normal(0, scale / (half * math.sqrt(inputs)), shape)
    biases = stream.normal(0, scale / 2, (networks, units, 1)) - middle * weights.sum(2, keepdims=True)
    return [weights, biases]
