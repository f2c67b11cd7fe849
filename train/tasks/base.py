"""What every task offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import gymnasium as gym

from agents.arrays import Array, State
from agents.problem import Problem

QFunction = Callable[[Array, Array], Array]
"""(runs, B, D) observations, and (runs, B) which of them matter, to (runs, B, actions) values."""
Scorer = Callable[[QFunction], State]
"""Gives each measure that can be known, (runs, starts), and `diverged`, (runs, 1)."""


@dataclass(frozen=True)
class Task(ABC):
    env: str
    time_limit: int
    value_range: tuple[float, float] | None
    """The user's choice, if any."""

    seed_bits: ClassVar[int] = 63

    def options(self) -> dict[str, Any]:
        """What the user can set, with its value."""
        return {"time_limit": self.time_limit, "value_range": self.value_range}

    @abstractmethod
    def problem(self, gammas: Sequence[float]) -> Problem:
        """What the learners are told. It holds nothing of Q*."""

    @abstractmethod
    def make_env(self) -> gym.Env[Any, Any]: ...

    @abstractmethod
    def make_envs(self, count: int) -> gym.vector.VectorEnv[Any, Any, Any]: ...

    @abstractmethod
    def scorer(self, gammas: Sequence[float], seeds: Sequence[int], starts: int) -> Scorer: ...

    def check(self, gammas: Sequence[float], seeds: Sequence[int], starts: int) -> None:  # noqa: B027
        """Raise a UserError now if these runs could not be scored."""

    def value_maps(self, q_function: QFunction, gammas: Sequence[float], chosen: Array) -> State:
        """Pictures of the `learned` and `optimal` values of the `chosen` runs, if the task can be drawn."""
        return {}
