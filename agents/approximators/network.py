"""Backpropagation networks: a separate one for each run, action and estimator, all computed at once."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from agents.approximators import layers
from agents.approximators.adam import PopulationAdam
from agents.approximators.base import Approximator
from agents.arrays import Array, State
from agents.memory import Batch

Weights = Sequence[Sequence[Tensor]]
"""The parameters of each layer. Networks are ordered by run, then action, then estimator."""

ACTIVATIONS_AT_ONCE = 1 << 21
OUTPUT_SCALE = 0.3  # the output starts near the middle of its range


class Networks(Approximator):
    """The output unit's range is stretched over the task's range of values."""

    def setup(self) -> None:
        problem, settings = self.problem, self.settings
        self.units = [settings.activation] * settings.depth + [settings.output]
        self.per_run = problem.actions * self.estimators
        drawn = [self._initial(stream) for stream in self.streams]
        self.learned = [
            [
                self._tensor(np.concatenate(runs, dtype=np.float32)).clone().requires_grad_()
                for runs in zip(*layer, strict=True)
            ]
            for layer in zip(*drawn, strict=True)
        ]
        self.parameters = [tensor for layer in self.learned for tensor in layer]
        self.current = [[tensor.detach() for tensor in layer] for layer in self.learned]
        self.copies: list[Weights] = []
        self.optimiser = PopulationAdam(self.parameters, problem.runs)
        low, high = layers.RANGES[settings.output]
        self.stretch = (problem.value_scale * (2 / (high - low)))[:, None, None, None]
        self.floor = problem.value_low.astype(np.float32)[:, None, None, None]
        self.offset = self.floor - low * self.stretch

    def _initial(self, stream: Generator) -> list[list[Array]]:
        settings = self.settings
        inputs, span, drawn = self.problem.n_features, (-1.0, 1.0), []
        for depth, unit in enumerate(self.units):
            is_hidden = depth < settings.depth
            shape = self.per_run, settings.hidden if is_hidden else 1, inputs
            scale = settings.init_scale if is_hidden else 1.0 if unit == "rbf" else OUTPUT_SCALE
            layer = layers.initial(stream, unit, shape, span, scale)
            if depth == 0 and unit != "rbf":
                layer = [np.concatenate(layer, axis=2)]
            if settings.layer_norm and is_hidden:
                layer += [np.full((*shape[:2], 1), settings.init_scale), np.zeros((*shape[:2], 1))]
            drawn.append(layer)
            inputs, span = shape[1], layers.RANGES[unit]
        return drawn

    def _tensor(self, array: Array) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor if self.device == "cpu" else tensor.to(self.device)

    def _forward(self, weights: Weights, inputs: Array) -> Tensor:
        """(G, B, F) inputs, one set per run or per run and action, to (networks, 1, B) outputs."""
        x = self._tensor(inputs.transpose(0, 2, 1))
        for depth, (unit, parameters) in enumerate(zip(self.units, weights, strict=True)):
            layer = layers.radial if unit == "rbf" else layers.dense
            if self.settings.layer_norm and depth < self.settings.depth:
                z = layers.normalised(layer(parameters[:-2], x), *parameters[-2:])
            else:
                z = layer(parameters, x)
            x = layers.TRANSFERS[unit](z)
        return x

    def _values(self, outputs: Tensor) -> Array:
        """Outputs to (runs, actions, estimators, B) values."""
        shape = self.problem.runs, self.problem.actions, self.estimators, -1
        return np.asarray(outputs.numpy(force=True).reshape(shape) * self.stretch + self.offset)

    def _predict(self, weights: Weights, inputs: Array) -> Array:
        runs, size, _ = inputs.shape
        block = max(1, ACTIVATIONS_AT_ONCE // (runs * self.per_run * self.settings.hidden))
        if size > block:
            parts = [self._predict(weights, inputs[:, i : i + block]) for i in range(0, size, block)]
            return np.concatenate(parts, axis=2)
        return self._values(self._forward(weights, inputs)).transpose(2, 0, 3, 1)

    def encode(self, observations: Array) -> Array:
        features = self.problem.features(observations)
        if self.units[0] == "rbf":
            return features
        inputs = np.ones((*features.shape[:-1], features.shape[-1] + 1), np.float32)
        inputs[..., :-1] = features
        return inputs

    def predict(self, inputs: Array, live: Array) -> Array:
        return self._predict(self.current, inputs)

    def keep_copy(self, copies: int) -> None:
        """Freeze the present weights, and keep the latest `copies` such."""
        self.copies = [[[tensor.clone() for tensor in layer] for layer in self.current], *self.copies][
            :copies
        ]

    def predict_copies(self, inputs: Array) -> Array:
        """As `predict`, with a row for each copy and estimator, the newest copy first."""
        return np.concatenate([self._predict(weights, inputs) for weights in self.copies])

    def fit(self, batch: Batch, targets: Array) -> None:
        """One step down the squared error."""
        runs, actions, pessimism = self.problem.runs, self.problem.actions, self.settings.pessimism
        if batch.grouped and not pessimism:
            # Each network sees only its own action's transitions.
            inputs = batch.inputs.reshape(runs * actions, -1, batch.inputs.shape[-1])
            targets = targets.reshape(self.estimators, runs, actions, -1).transpose(1, 2, 0, 3)
            own = batch.valid.reshape(runs, actions, 1, -1)
        else:
            inputs, targets = batch.inputs, targets.transpose(1, 0, 2)[:, None]
            valid = batch.valid[:, None, None]
            own = valid & (batch.actions[:, None, None] == np.arange(actions)[:, None, None])
        outputs = self._forward(self.learned, inputs)
        values = self._values(outputs)
        errors = (values - targets) * own
        if pessimism:
            # The synthetic points are the states where other actions were taken, with the lowest target.
            errors += (values - self.floor) * (valid & ~own) * np.float32(pessimism / max(actions - 1, 1))
        # With the errors held fixed, this has the gradient of half their squares.
        loss = torch.dot(outputs.view(-1), self._tensor(errors.reshape(-1)))
        gradients = torch.autograd.grad(loss, self.parameters)
        self.optimiser.step(gradients, batch.active, self.settings.step_size(self.memory.episodes))

    def state(self) -> State:
        copies = {
            f"copy{age}.{depth}.{place}": tensor.cpu().numpy()
            for age, weights in enumerate(self.copies)
            for depth, layer in enumerate(weights)
            for place, tensor in enumerate(layer)
        }
        return self.optimiser.state() | copies | {"copies": np.full(self.problem.runs, len(self.copies))}

    def restore(self, state: State) -> None:
        self.optimiser.restore(state)
        self.copies = [
            [
                [self._tensor(state[f"copy{age}.{depth}.{place}"]).clone() for place in range(len(layer))]
                for depth, layer in enumerate(self.current)
            ]
            for age in range(state["copies"][0])
        ]
