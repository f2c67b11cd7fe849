"""What every approximator offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy.random import Generator

    from agents.arrays import Array, State
    from agents.memory import Batch, Memory
    from agents.problem import Problem
    from agents.settings import Settings


class Approximator(ABC):
    """One function per run, estimator and action. It knows nothing of γ or rewards.

    Runs must not affect each other, and run i takes its randomness from `streams[i]` alone.
    """

    def __init__(
        self, problem: Problem, settings: Settings, estimators: int, streams: Sequence[Generator], device: str
    ) -> None:
        self.problem, self.settings, self.estimators = problem, settings, estimators
        self.streams, self.device = streams, device
        self.setup()

    @abstractmethod
    def setup(self) -> None:
        """Make the untrained functions."""

    @abstractmethod
    def predict(self, inputs: Array, live: Array) -> Array:
        """(runs, B, F) inputs to (estimators, runs, B, actions) values; any value will do where not `live`."""

    @abstractmethod
    def fit(self, batch: Batch, targets: Array) -> None:
        """Move the values of the batch's valid actions towards (estimators, runs, B) `targets`."""

    @abstractmethod
    def state(self) -> State:
        """Everything learned, as named arrays whose first axis is the runs."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Take back what `state` gave."""

    def encode(self, observations: Array) -> Array:
        """(..., D) observations to the (..., F) float32 inputs that are stored and predicted from."""
        return self.problem.features(observations)

    def attach(self, memory: Memory) -> None:
        """Called after each episode is stored, and after `restore`."""
        self.memory = memory

    def predict_next(self, batch: Batch) -> Array:
        """The values of the batch's next states."""
        return self.predict(batch.next_inputs, batch.valid)
