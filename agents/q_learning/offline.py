"""Q-learning from a dataset. An update is one batch, and the replay says which steps it holds."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from agents.arrays import Array, State
from agents.fused.dataset import DatasetMemory
from agents.learner import Dataset, Setup
from agents.q_learning.learner import QLearner
from agents.q_learning.parts import Parts
from agents.randomness import fill_uniform

STEPS_AT_ONCE = 256  # of each run, while the λ-returns get their first values


class OfflineQLearner(QLearner):
    """Its own `memory`, which is saved, stays empty unless the approximator is made of the stored steps."""

    def __init__(self, parts: Parts, setup: Setup) -> None:
        super().__init__(parts, setup)
        runs, notes, settings = self.problem.runs, self.parts.notes, self.settings
        self.notes = np.zeros((runs, (self.problem.dataset_steps + 1) * bool(notes), notes or 1), np.float32)
        self.places = np.zeros(
            (runs, settings.get("side_by_side") or settings.get("replay_episodes", 0)), int
        )
        """How far backward replay has come in each of the episodes that it is going through."""
        self._first_owners, self._everyone = self.streams.owners.copy(), np.ones(runs, bool)

    def take(self, dataset: Dataset) -> None:
        q_star = dataset.next_truth(self.oracle, self.problem.runs) if self.oracle else None
        self.stored = stored = DatasetMemory(self.memory, dataset, self.encode, self.notes, q_star)
        for run, owners in enumerate(stored.owner_of):
            owners[:] = _below(self._first_owners[[run]], stored.owners, len(owners))[0]
        self.last_steps = np.flatnonzero(dataset.ends)
        # With an approximator for each action, each gets a batch of its own, from the steps that took it.
        count, size = self.memory.counts.shape[1], self.settings.get("batch_size", 0)
        groups = dataset.actions * (count > 1)
        sizes = np.bincount(groups, minlength=count)
        self._grouped = np.argsort(groups, kind="stable")
        self._group_sizes, self._group_starts = sizes.repeat(size), (sizes.cumsum() - sizes).repeat(size)
        for terminal in np.unique(dataset.terminated):
            rewards = dataset.rewards[dataset.terminated == terminal]
            for reward in (rewards.min(), rewards.max()):
                self._make_room(np.full(self.problem.runs, float(reward)), self._everyone & terminal)
        if self.approximator.keeps_steps():
            self.memory.restore(stored.state())
        self._attach(stored)

    def learn_until(self, updates: int) -> None:
        for done in range(self.passes[0], updates):
            self._update(done)

    def _update(self, done: int) -> None:
        stored = self.stored
        self._renew_copies(self._everyone)
        if not done and self.parts.notes and self.settings.replay != "backward":
            for ids in self._from_last_to_first():
                self.targets(stored.batch_at(np.tile(ids, (self.problem.runs, 1))))
        # A step size that falls with the episodes counts an update as one step of an average episode.
        stored.updates[:] = done
        stored.episodes[:] = done * len(self.last_steps) // self.problem.dataset_steps
        self._fit(stored.batch_at(*self._next_places(done)), self._everyone)

    def _next_places(self, done: int) -> tuple[Array, Array | bool]:
        """The (runs, B) steps of the next batch, and which of them count."""
        if self.settings.replay == "uniform":
            drawn = self._group_starts + _below(
                self.streams.replay, self._group_sizes, len(self._group_sizes)
            )
            return self._grouped.take(drawn, mode="clip"), self._group_sizes > 0
        if self.settings.replay == "backward":  # Where an episode has run out, a random one takes its place.
            episodes = _below(self.streams.replay, len(self.last_steps), self.places.shape[1])
            has_run_out = self.stored.dataset.ends[self.places - 1]
            self.places[:] = np.where(has_run_out, self.last_steps[episodes], self.places - 1)
            return self.places, True
        return np.full((self.problem.runs, 1), done % self.problem.dataset_steps), True

    def _from_last_to_first(self) -> Iterator[Array]:
        """Every step, each in a later batch than the one after it, on whose λ-return its own is built."""
        places, ends = self.last_steps, self.stored.dataset.ends
        while len(places):
            for first in range(0, len(places), STEPS_AT_ONCE):
                yield places[first : first + STEPS_AT_ONCE]
            places = places[~ends[places - 1]] - 1

    @property
    def updates(self) -> Array:
        return self.passes

    def exploration(self, episodes: int, steps: int) -> float:
        return math.nan

    def state(self) -> State:
        return super().state() | {"notes": self.notes, "places": self.places}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.notes[:], self.places[:] = state["notes"], state["places"]


def _below(streams: Array, limits: Any, count: int) -> Array:
    """(runs, count) whole numbers from 0 to just below the `limits`."""
    fill_uniform(streams, draws := np.empty((len(streams), count)))
    return np.asarray(draws * limits, int)
