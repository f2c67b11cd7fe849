"""Keep a population's networks in the kernel's layout, and show them in torch's."""

import numpy as np

from agents.approximators.network.architecture import Architecture
from agents.approximators.network.engine import Engine, Fitting
from agents.arrays import Array, State, aligned_zeros, by_action, keep_newest
from agents.fused import population, stack
from agents.fused.memory import Batch


class KernelEngine(Engine):
    def __init__(self, architecture: Architecture, initial: State, fitting: Fitting, copies: int) -> None:
        super().__init__(initial, fitting)
        self.shape = shape = stack.shape_of(architecture)
        self.learned = aligned_zeros((3, self.runs, self.estimators, self.heads, shape.parameters))
        self.weights = self.learned[0]
        for name, view in stack.named(shape, self.weights).items():
            view[:] = initial[name]
        self.copies = aligned_zeros((self.runs, copies * self.estimators, self.heads, shape.parameters))
        self.copies[:] = np.tile(self.weights, (1, copies, 1, 1))
        self.workspace = aligned_zeros(
            (stack.workspace_size(shape) + stack.scratch_size(shape) + shape.parameters,)
        )
        self._actions = self.heads * shape.outputs
        # numba reads plain tuples much faster than named ones.
        self.sizes = tuple(shape)
        self.choices = tuple(float(getattr(fitting, name)) for name in population.Method._fields)

    def predict(self, inputs: Array, live: Array, frozen: bool = False) -> Array:
        weights = self.copies if frozen else self.weights
        return self._values(weights, np.ascontiguousarray(inputs, np.float32), 0, np.ascontiguousarray(live))

    def predict_next(self, batch: Batch, frozen: bool = False) -> Array:
        weights = self.copies if frozen else self.weights
        return self._values(weights, batch.rows, batch.memory.next_inputs.start, batch.valid)

    def _values(self, weights: Array, rows: Array, column: int, live: Array) -> Array:
        to_fill, values = by_action(weights.shape[1], self.runs, rows.shape[1], self._actions)
        population.predict(
            self.sizes, weights, self.fitting.scales, self.workspace, rows, column, live, to_fill
        )
        return values

    def fit(self, batch: Batch, targets: Array, rates: Array) -> None:
        population.fit(
            *(self.sizes, self.choices, self.learned, self.steps, self.fitting.scales, self.workspace),
            *(batch.rows, batch.valid, targets, rates),
        )

    def change_outputs(self, layer: int, factors: Array, shifts: Array) -> None:
        population.change_outputs(self.sizes, self.weights, self.copies, factors, shifts)

    def keep_copy(self, chosen: Array) -> None:
        keep_newest(self.copies, self.weights, chosen)

    def arrays(self) -> dict[str, State]:
        groups = zip(("weights", "means", "squares", "copies"), (*self.learned, self.copies), strict=True)
        return {group: stack.named(self.shape, parameters) for group, parameters in groups}

    def assign(self, arrays: dict[str, State]) -> None:
        views = self.arrays()
        for group, named in arrays.items():
            for name, array in named.items():
                views[group][name][:] = array
