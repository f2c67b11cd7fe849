"""What an `Agent` is told of its task, and the random numbers of a population."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents import exploration
from agents.arrays import Array
from agents.learner import Problem
from agents.options import Settings
from agents.randomness import Streams, fill_uniform


class Task:
    """What an agent is told.

    Attributes:
        inputs: The numbers in a state, each of about unit size.
        actions: How many there are to choose from, or if they are `continuous`, how many numbers make up one.
        gamma: The discount. In a population it is a (runs, 1) tensor.
        value_low, value_high: (runs,) the range of each run's values, or a guess at it.
        value_scale: (runs,) the unit of temperatures, which is at first half of that range.
        masked: Whether some actions are illegal in some states.
        options: The usual options, as in `options.batch_size`.
        random: Random tensors for a population, in which each run draws from a stream of its own.
        steps: How many have been taken so far.
        episodes: (runs,) how many episodes each run has finished.
        dataset_steps: The size of the dataset that it learns from, or 0.
    """

    def __init__(
        self,
        problem: Problem,
        options: Settings,
        gammas: list[float],
        streams: Streams,
        device: str,
        population: bool,
    ) -> None:
        self.inputs, self.actions = problem.n_features, problem.actions
        self.continuous, self.masked = problem.continuous, problem.masked
        self.options, self.device, self.runs = options, device, len(gammas)
        self.axes = (self.runs,) if population else ()
        """What comes before B in every shape."""
        self.gamma: Any = torch.tensor(gammas, device=device)[:, None] if population else gammas[0]
        self.value_low, self.value_high, self.value_scale = (
            np.resize(each, self.runs)
            for each in (problem.value_low, problem.value_high, problem.value_scale)
        )
        self.random = Random(self, streams)
        self.steps, self.episodes = 0, np.zeros(self.runs, np.int64)
        self.dataset_steps = problem.dataset_steps
        self.dataset: Callable[[Array], Array] | None = None
        """From places to the records of the dataset's steps, for `Memory` to read."""
        self.choice = np.zeros((2, self.runs))
        self._streams, self._everyone = streams, np.ones(self.runs, bool)

    def tensor(self, array: Array) -> Tensor:
        """The array as a tensor on the task's device."""
        return torch.from_numpy(array) if self.device == "cpu" else torch.from_numpy(array).to(self.device)

    def explore(self, q: Tensor, legal: Tensor, at_random: bool = False) -> Tensor:
        """Draw a legal action from one state's values, by `--exploration`, `--epsilon` and the like."""
        values = np.ascontiguousarray(q.numpy(force=True).reshape(self.runs, self.actions).T, np.float32)
        masks = legal.numpy(force=True).reshape(self.runs, self.actions)
        actions = np.zeros(self.runs, np.int64)
        schedule = exploration.AT_RANDOM if at_random else self._schedule
        exploration.draw_actions(
            values,
            masks,
            self._everyone,
            self._streams.exploration,
            schedule,
            np.full(self.runs, self.steps) if self.options.explore_steps else self.episodes,
            self.value_scale,
            self.choice,
            actions,
        )
        return self.tensor(actions.reshape(*self.axes, 1))

    @cached_property
    def _schedule(self) -> exploration.Schedule:
        return exploration.schedule_of(self.options)


class Random:
    """In a population, a shape begins with the runs."""

    def __init__(self, task: Task, streams: Streams) -> None:
        self._task, self._counters = task, streams.replay

    def uniform(self, *shape: int) -> Tensor:
        """From [0, 1)."""
        return self._task.tensor(self._drawn(shape).astype(np.float32).clip(max=1 - 2**-24))

    def normal(self, *shape: int) -> Tensor:
        # By the inverse of its distribution function, which torch works out for many numbers at once.
        within_one = (self._drawn(shape) - 0.5) * (2 - 2**-23)
        return self._task.tensor(within_one.astype(np.float32)).erfinv_() * math.sqrt(2)

    def integers(self, high: int, *shape: int) -> Tensor:
        """From 0 to `high` - 1."""
        return self._task.tensor((self._drawn(shape) * high).astype(np.int64))

    def places(self, high: int, size: int) -> Array:
        return (self._drawn((*self._task.axes, size)) * high).astype(np.int64)

    def _drawn(self, shape: tuple[int, ...]) -> Array:
        if shape[: len(self._task.axes)] != self._task.axes:
            raise ValueError(
                f"a population's random tensor must begin with task.runs, got shape {tuple(shape)}"
            )
        numbers = np.empty(shape)
        fill_uniform(self._counters, numbers.reshape(self._task.runs, -1))
        return numbers
