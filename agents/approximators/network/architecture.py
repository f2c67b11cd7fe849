"""The built-in networks: stacks of equal hidden layers, their first weights, and the scale of their output."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from agents.arrays import Array, State
from agents.learner import Problem

UNITS = {
    "sigmoid": (0.0, 1.0),
    "sine": (-1.0, 1.0),
    "rbf": (0.0, 1.0),
    "relu": (-1.0, 1.0),
    "tanh": (-1.0, 1.0),
    "linear": (-1.0, 1.0),
    "unscaled": (-1.0, 1.0),
}
"""Each kind of unit, with the range of its output. For an unbounded one it is a typical range."""
_AS_IN_TORCH = ("relu", "tanh", "unscaled")  # these start as `torch.nn.Linear` does
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(x / 2),
    "sine": np.sin,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
}
OUTPUT_SCALE = 0.3  # a bounded output starts near the middle of its range
# torch's defaults.
ADAM_BETAS, ADAM_EPSILON, NORM_EPSILON = (0.9, 0.999), 1e-8, 1e-5

STRETCH, OFFSET, UNIT, FLOOR = range(4)


def output_scales(output: str, problem: Problem) -> Array:
    """(runs, 4): a value is output × STRETCH + OFFSET, errors are measured in UNITs, and FLOOR is the lowest value.

    A bounded unit can only express a fixed range, so that range is stretched over the task's values.
    """
    low, high = UNITS[output]
    stretch = problem.value_scale * (2 / (high - low))
    scales = np.stack([stretch, problem.value_low - low * stretch, problem.value_scale, problem.value_low], 1)
    if output == "unscaled":
        scales[:, :FLOOR] = 1, 0, 1
    return scales.astype(np.float32)


class Architecture(NamedTuple):
    inputs: int
    hidden: int
    depth: int
    outputs: int
    activation: str
    output: str
    layer_norm: bool

    def initial(self, stream: Generator, networks: tuple[int, ...], scale: float) -> State:
        """First weights for an array of `networks`, by their names in a `Stack`. `scale` makes units steeper."""
        weights, inputs, span = {}, self.inputs, (-1.0, 1.0)
        for layer in range(self.depth):
            shape = *networks, self.hidden, inputs
            pair = _initial_layer(stream, self.activation, shape, span, scale)
            weights[f"layers.{layer}.weight"], weights[f"layers.{layer}.bias"] = pair
            if self.layer_norm:
                weights[f"norms.{layer}.weight"] = np.full(shape[:-1], scale)
                weights[f"norms.{layer}.bias"] = np.zeros(shape[:-1])
            inputs, span = self.hidden, UNITS[self.activation]
        scale = 1.0 if self.output in ("rbf", "unscaled") else OUTPUT_SCALE
        pair = _initial_layer(stream, self.output, (*networks, self.outputs, inputs), span, scale)
        weights[f"layers.{self.depth}.weight"], weights[f"layers.{self.depth}.bias"] = pair
        return {name: array.astype(np.float32) for name, array in weights.items()}

    def with_plain_outputs(self, weights: State, inputs: Array) -> State:
        """First weights whose outputs at (B, F) `inputs` have the mean and spread that they have without layer norm.

        Layer norm enlarges the hidden units' values. Large first outputs are noise for the max to feed on.
        """
        if self.output == "rbf":  # It has centres in place of weights to shrink.
            return weights
        plain, normed = (self._last_hidden(weights, inputs, normalised) for normalised in (False, True))
        plain_spread, spread = (np.sqrt(each.var(-2).mean(-1) + 1e-12) for each in (plain, normed))
        shrink = (plain_spread / spread)[..., None, None]
        weight, bias = (f"layers.{self.depth}.{kind}" for kind in ("weight", "bias"))
        shift = weights[weight] * (plain.mean(-2, keepdims=True) - shrink * normed.mean(-2, keepdims=True))
        changed = {weight: weights[weight] * shrink, bias: weights[bias] + shift.sum(-1)}
        return weights | {name: array.astype(np.float32) for name, array in changed.items()}

    def _last_hidden(self, weights: State, inputs: Array, normalised: bool) -> Array:
        x = inputs.astype(np.float64)
        for layer in range(self.depth):
            x = x @ weights[f"layers.{layer}.weight"].swapaxes(-1, -2)
            x += weights[f"layers.{layer}.bias"][..., None, :]
            if normalised:
                x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + NORM_EPSILON)
                x *= weights[f"norms.{layer}.weight"][..., None, :]
            x = _ACTIVATIONS[self.activation](x)
        return x


def _initial_layer(
    stream: Generator, unit: str, shape: tuple[int, ...], span: tuple[float, float], scale: float
) -> tuple[Array, Array]:
    """Weights and biases, or centres and log widths, for a (..., units, inputs) layer whose inputs lie in `span`."""
    inputs, middle, half = shape[-1], (span[0] + span[1]) / 2, (span[1] - span[0]) / 2
    if unit in _AS_IN_TORCH:
        limit = scale / math.sqrt(inputs)
        return stream.uniform(-limit, limit, shape), stream.uniform(-limit, limit, shape[:-1])
    if unit == "rbf":
        width = half * math.sqrt(inputs / 2) / scale
        return stream.uniform(*span, shape), np.full(shape[:-1], math.log(width))
    weights = stream.normal(0, scale / (half * math.sqrt(inputs)), shape)
    return weights, stream.normal(0, scale / 2, shape[:-1]) - middle * weights.sum(-1)
