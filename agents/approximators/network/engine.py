"""What trains a population of networks, and what each step of its optimiser learns from.

An engine is the fused kernel or torch's autograd, and each can restore the other's state.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from agents.approximators.network.architecture import FLOOR, UNIT
from agents.arrays import Array, State, prefixed, section
from agents.fused.memory import Batch
from agents.fused.slopes import slopes_of_loss


class Fitting(NamedTuple):
    """How networks are fitted."""

    adam: bool
    momentum: float
    loss_limit: float
    """The error beyond which the loss is a straight line."""
    in_order: bool
    """Whether the replay puts samples in order. Gradient descent then takes them one at a time, and Adam takes
    one step down the sum of a batch's losses. Otherwise, either takes one step down their mean."""
    pessimism: float
    """The weight of each synthetic target."""
    scales: Array
    """See `output_scales`."""


class Engine(ABC):
    """Weights are named (runs, estimators, heads, ...) arrays. A head is one action's network, or the only one."""

    def __init__(self, initial: State, fitting: Fitting) -> None:
        self.fitting = fitting
        self.runs, self.estimators, self.heads = next(iter(initial.values())).shape[:3]
        self.steps = np.zeros((self.runs, self.estimators), np.int64)

    @abstractmethod
    def predict(self, inputs: Array, live: Array, frozen: bool = False) -> Array:
        """(runs, B, F) inputs to (estimators, runs, B, actions) values. `frozen` gives the copies', newest first."""

    @abstractmethod
    def predict_next(self, batch: Batch, frozen: bool = False) -> Array:
        """The same at the batch's next states."""

    @abstractmethod
    def fit(self, batch: Batch, targets: Array, rates: Array) -> None: ...

    @abstractmethod
    def keep_copy(self, chosen: Array) -> None: ...

    @abstractmethod
    def arrays(self) -> dict[str, State]:
        """The `weights`, the optimiser's `means` and `squares`, and the frozen `copies`."""

    @abstractmethod
    def assign(self, arrays: dict[str, State]) -> None:
        """Take back some of `arrays`."""

    @abstractmethod
    def change_outputs(self, layer: int, factors: Array, shifts: Array) -> None:
        """Make each run's linear output `layer`, and its copies, give output × factor + shift."""

    def rescale(self) -> None:  # noqa: B027
        """Called when the fitting's `scales` have changed."""

    def _groups_in_use(self) -> list[str]:
        adam, momentum = self.fitting.adam, self.fitting.momentum
        return ["weights", "copies", *["means"] * bool(adam or momentum), *["squares"] * adam]

    def state(self) -> State:
        arrays, state = self.arrays(), {"steps": self.steps}
        for group in self._groups_in_use():
            state |= prefixed(group, {name: array for name, array in arrays[group].items() if array.size})
        return state

    def restore(self, state: State) -> None:
        for name, array in self.state().items():
            if state[name].shape != array.shape:
                raise ValueError(f"{name} has shape {state[name].shape}, and the network needs {array.shape}")
        self.steps[:] = state["steps"]
        self.assign({group: section(group, state) for group in self._groups_in_use()})


class Minibatch(NamedTuple):
    """The samples of one step of the optimiser, as (members, B) arrays.

    The members are all of a population's networks, ordered by run, then estimator, then head.
    """

    inputs: Array
    actions: Array
    """Numbered by the member's outputs, so another head's action is none of them."""
    targets: Array
    counted: Array
    """Whether the member learns from the sample."""

    def of_member(self, member: int) -> "Minibatch":
        """Only the samples that count for one member."""
        return Minibatch(*(array[member, self.counted[member]][None] for array in self))


def minibatches(
    batch: Batch, targets: Array, fitting: Fitting, heads: int, steps: Array
) -> Iterator[Minibatch]:
    """Divide a batch into steps of the optimiser, and add them to the (runs, estimators) count of `steps`."""
    per_run = steps.shape[1] * heads
    trains = batch.trains(steps.shape[1]).swapaxes(0, 1)
    inputs = batch.inputs.repeat(per_run, 0)
    counted, wanted = (
        each.repeat(heads, 1).reshape(len(inputs), -1) for each in (trains, targets.swapaxes(0, 1))
    )
    members = np.arange(len(inputs))[:, None]
    actions = batch.actions.repeat(per_run, 0) - members % heads
    if not fitting.in_order or fitting.adam:
        steps += trains.any(-1)
        yield Minibatch(inputs, actions, wanted, counted)
        return
    steps += trains.sum(-1)
    if heads > 1 and not fitting.pessimism:
        counted = counted & (actions == 0)
    turns = counted.cumsum(1) * counted
    for turn in range(1, turns.max() + 1):
        sample = members, (turns == turn).argmax(1)[:, None]
        yield Minibatch(inputs[sample], actions[sample], wanted[sample], turns[sample] == turn)


def slopes_by_values(minibatch: Minibatch, values: Array, fitting: Fitting, runs: Array) -> Array:
    """The slope of each member's loss by its (members, B, outputs) `values`. `runs` gives each member's run."""
    counted, per_unit = minibatch.counted[..., None], 1 / fitting.scales[runs, UNIT]
    taken = counted & (minibatch.actions[..., None] == np.arange(values.shape[-1]))
    # With pessimism, an action also learns the lowest value wherever another was taken.
    shares = np.where(taken, np.float32(1), counted * np.float32(fitting.pessimism))
    if not fitting.in_order:
        shares /= np.maximum(taken.sum((1, 2), keepdims=True), 1).astype(np.float32)
    targets = np.where(taken, minibatch.targets[..., None], fitting.scales[runs, FLOOR, None, None])
    slopes = slopes_of_loss(targets, values, per_unit, fitting.loss_limit)
    return np.where(shares > 0, slopes * shares * per_unit[:, None, None], 0)
