"""A look-up table over binned observations: the control that both papers argue from."""

import numpy as np

from agents.approximators.base import Approximator
from agents.arrays import Array, State, kernel
from agents.memory import Batch


@kernel
def _move(
    table: Array, owners: Array, cells: Array, actions: Array, targets: Array, valid: Array, rate: float
) -> None:
    for run in range(valid.shape[0]):
        for place in range(valid.shape[1]):
            if valid[run, place]:
                entry = owners[run, place], run, cells[run, place], actions[run, place]
                table[entry] += rate * (targets[run, place] - table[entry])


class Table(Approximator):
    """An input is the number of its cell. Observations beyond the usual range fall in the outer bins."""

    def setup(self) -> None:
        problem = self.problem
        span = (problem.high - problem.low).astype(np.float64)
        self.bins = int(span[0]) + 1 if problem.discrete else self.settings.bins
        self.bins_per_unit = np.ones(1) if problem.discrete else self.bins / span
        self.strides = self.bins ** np.arange(len(span), dtype=np.float64)
        shape = self.estimators, problem.runs, self.bins ** len(span), problem.actions
        self.table = np.zeros(shape, np.float32)
        self.runs = np.arange(problem.runs)[:, None]

    def encode(self, observations: Array) -> Array:
        bins = np.floor((observations - self.problem.low) * self.bins_per_unit).clip(0, self.bins - 1)
        return np.asarray((bins @ self.strides)[..., None], np.float32)

    def predict(self, inputs: Array, live: Array) -> Array:
        estimators, _, cells, actions = self.table.shape
        rows = inputs[..., 0].astype(np.intp) + self.runs * cells
        return np.asarray(self.table.reshape(estimators, -1, actions).take(rows, axis=1))

    def fit(self, batch: Batch, targets: Array) -> None:
        owners = batch.owners(self.estimators)
        own = np.take_along_axis(targets, owners[None], 0)[0]
        rate = self.settings.step_size(self.memory.episodes)
        _move(self.table, owners, batch.inputs[..., 0].astype(np.intp), batch.actions, own, batch.valid, rate)

    def state(self) -> State:
        return {"table": self.table.swapaxes(0, 1)}

    def restore(self, state: State) -> None:
        self.table[:] = state["table"].swapaxes(0, 1)
