"""Run an `Agent` on a dataset. Its memory reads the one copy that all runs share."""

import math
from typing import Any

import numpy as np

from agents.agent import Agent, has_own_observe
from agents.algorithms.running import AgentLearner
from agents.arrays import Array
from agents.batches import Batch, Memory, never_empty, record_type, records_of
from agents.learner import Dataset, Setup
from agents.options import Settings

MOST_STEPS_UNLEARNED = 200_000  # that an agent may be shown, beyond the whole dataset, without an update


class OfflineAgentLearner(AgentLearner):
    """An agent with an `observe` of its own is shown the steps in order, over and over, as if it had taken them.

    Its `warmup` is then the whole dataset, and its memory holds each step once.
    """

    def __init__(self, kind: type[Agent], keywords: dict[str, Any], settings: Settings, setup: Setup) -> None:
        self.is_shown_steps = has_own_observe(kind)
        size = setup.problem_at(setup.gammas).dataset_steps * self.is_shown_steps
        super().__init__(kind, keywords, Settings(settings, warmup=size, memory=size), setup)

    def take(self, dataset: Dataset) -> None:
        self.dataset, self.task.dataset = dataset, self._records_at
        self._true = dataset.next_truth(self.oracle, self.task.runs) if self.oracle else None
        if self.is_shown_steps or self.task.steps:
            return
        if type(self.agent.memory) is Memory:
            self.agent.memory.added = self.problem.dataset_steps
        else:  # A memory of the user's own hears of every step.
            for place in np.arange(self.problem.dataset_steps)[:, None]:
                self.agent.memory.add(Batch.of_records(self._records_at(place), self.device))

    def learn_until(self, updates: int) -> None:
        """One call of the agent's `learn_from_memory` or `observe` may make no update, or several."""
        while (done := self.updates[0]) < updates:
            for _ in range(self.problem.dataset_steps + MOST_STEPS_UNLEARNED):
                self._call_agent()
                if self.updates[0] > done:
                    break
            else:
                raise ValueError(f"{self.name} has gone through the whole dataset without calling its update")

    def _call_agent(self) -> None:
        place = np.array([self.task.steps % self.problem.dataset_steps])
        self.task.steps += 1
        try:
            if self.is_shown_steps:
                self.agent.observe(Batch.of_records(self._records_at(place), self.device))
            else:
                self.agent.learn_from_memory()
        except Exception:
            if not self._has_overflowed(self.encode(self.dataset.observations[None, place])):
                raise
            self.counted.calls += 1  # so that its time passes
        self.task.episodes += self.dataset.ends[place]

    def _records_at(self, places: Array) -> Array:
        dataset, task = self.dataset, self.task
        places = np.broadcast_to(places, (*task.axes, places.shape[-1])) if task.axes else places
        shape, places = places.shape, places.reshape(task.runs, -1)
        actions = dataset.actions.take(places, 0)
        arrays = {
            "x": self.encode(dataset.observations.take(places, 0)),
            "action": self.in_own_units(actions).clip(-1, 1) if task.continuous else actions,
            "reward": dataset.rewards[places],
            "next_x": self.encode(dataset.next_observations.take(places, 0)),
            "continues": 1.0 - dataset.terminated[places],
            "legal": self._everything_legal[:, None],
            "next_legal": self._everything_legal[:, None],
            "ends": dataset.ends[places],
        }
        if dataset.legal is not None and dataset.next_legal is not None:
            arrays |= {"legal": dataset.legal[places], "next_legal": never_empty(dataset.next_legal[places])}
        if self._true is not None:
            arrays |= self._told(self._true[np.arange(task.runs)[:, None], places], arrays["reward"])
        self._record = self._record or record_type(arrays)
        return records_of(arrays, self._record, places.shape).reshape(shape)

    @property
    def updates(self) -> Array:
        """An agent without an `update` is taken to make one in each call of its `learn_from_memory` or `observe`."""
        return (
            super().updates
            if self.kind.update is not Agent.update
            else np.full(self.task.runs, self.task.steps)
        )

    def exploration(self, episodes: int, steps: int) -> float:
        return math.nan
