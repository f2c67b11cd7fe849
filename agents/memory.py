"""The transitions that each run of a population has seen."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agents.arrays import Array, State, grown, kernel
from agents.gather import rows_at


@dataclass(frozen=True)
class Episodes:
    """One episode for each run, padded to the longest, of T steps."""

    inputs: Array
    """(T + 1, runs, F) encoded observations, the final one included."""
    q: Array
    """(T + 1, runs, actions) the values acted on."""
    actions: Array
    """(T, runs)"""
    rewards: Array
    """(T, runs)"""
    lengths: Array
    """(runs,)"""
    terminated: Array
    """(runs,) False where the episode was only cut off."""

    @cached_property
    def taken(self) -> Array:
        """(T, runs) the steps that are not padding."""
        return np.asarray(np.arange(len(self.actions))[:, None] < self.lengths)

    @cached_property
    def continues(self) -> Array:
        """(T, runs) the steps that bootstrap: all but a terminal one."""
        return np.asarray(np.arange(len(self.actions))[:, None] < self.lengths - self.terminated)

    def td_errors(self, gammas: Array) -> Array:
        """(T, runs) one-step errors of the values acted on, before any learning from them; 0 in padding."""
        chosen = np.take_along_axis(self.q[:-1], self.actions[..., None], -1)[..., 0]
        ahead = np.where(self.continues, self.q[1:].max(-1), 0).astype(np.float64)
        return np.where(self.taken, self.rewards + gammas * ahead - chosen, 0)


@kernel
def _list_by_action(actions: Array, sizes: Array, by_action: Array, counts: Array) -> None:
    for run in range(len(sizes)):
        listed = 0
        for action in range(counts.shape[1]):
            listed += counts[run, action]
        for index in range(listed, sizes[run]):
            action = actions[run, index]
            by_action[run, action, counts[run, action]] = index
            counts[run, action] += 1


class Memory:
    """Transitions in arrays of (runs, capacity, ...), each run's in order of arrival."""

    _COLUMNS = ("rows", "actions", "follows", "returns")

    def __init__(self, runs: int, n_inputs: int, n_actions: int, limit: int = 0) -> None:
        self.n_inputs = n_inputs
        self.limit = limit
        # Input, next input, reward and `continues` share a row, so that a random read is one cache miss.
        self.rows = np.zeros((runs, 1, 2 * n_inputs + 2), np.float32)
        self.actions = np.zeros((runs, 1), np.int32)
        self.follows = np.zeros((runs, 1), np.bool_)  # the next row is the same episode's next step
        self.returns = np.zeros((runs, 1), np.float32)  # the latest λ-return
        self.sizes = np.zeros(runs, np.int64)
        self.forgotten = np.zeros(runs, np.int64)
        self.episodes = 0
        self.bounds = np.zeros((runs, 1), np.int64)  # episode e fills bounds[e]:bounds[e + 1]
        self.by_action = np.zeros((runs, n_actions, 1), np.int32)
        self.action_counts = np.zeros((runs, n_actions), np.int64)

    def add(self, episodes: Episodes) -> None:
        runs, steps = np.nonzero(episodes.taken.T)
        ids = self.sizes[runs] + steps
        self.sizes += episodes.lengths
        self._reserve()
        self.rows[runs, ids] = np.column_stack(
            [
                episodes.inputs[steps, runs],
                episodes.inputs[steps + 1, runs],
                episodes.rewards[steps, runs],
                episodes.continues[steps, runs],
            ]
        )
        self.actions[runs, ids] = episodes.actions[steps, runs]
        self.follows[runs, ids] = steps + 1 < episodes.lengths[runs]
        self.episodes += 1
        self.bounds = grown(self.bounds, self.episodes + 1)
        self.bounds[:, self.episodes] = self.sizes
        if self.limit:
            for run in np.flatnonzero(self.sizes > self.limit).tolist():
                self._forget(run, keep=self.limit - self.limit // 4)
        _list_by_action(self.actions, self.sizes, self.by_action, self.action_counts)

    def _reserve(self) -> None:
        # One spare row lets λ-returns read past the last step before masking it out.
        capacity = int(self.sizes.max()) + 1
        for name in self._COLUMNS:
            setattr(self, name, grown(getattr(self, name), capacity))
        self.by_action = grown(self.by_action, capacity, axis=2)
        self.first_rows = np.arange(len(self.rows))[:, None] * self.rows.shape[1]

    def _forget(self, run: int, keep: int) -> None:
        """Drop many at once, since each drop renumbers the rest and indexes over them must be rebuilt."""
        count = self.sizes[run] - keep
        for name in self._COLUMNS:
            column = getattr(self, name)[run]
            column[:keep] = column[count : count + keep]
        self.bounds[run] = np.maximum(self.bounds[run] - count, 0)
        self.sizes[run] = keep
        self.forgotten[run] += count
        self.action_counts[run] = 0

    def stored(self, capacity: int) -> Array:
        """(runs, capacity) the places that hold a transition."""
        return np.asarray(np.arange(capacity) < self.sizes[:, None])

    def state(self) -> State:
        stored = self.stored(self.actions.shape[1])
        columns = {name: getattr(self, name)[stored] for name in self._COLUMNS}
        return {**columns, "bounds": self.bounds[:, : self.episodes + 1], "forgotten": self.forgotten}

    @classmethod
    def state_of_run(cls, state: State, run: int) -> State:
        sizes = state["bounds"][:, -1]
        rows = slice(sizes[:run].sum(), sizes[: run + 1].sum())
        return {
            name: array[rows if name in cls._COLUMNS else slice(run, run + 1)]
            for name, array in state.items()
        }

    def restore(self, state: State) -> None:
        self.bounds, self.forgotten = state["bounds"].copy(), state["forgotten"].copy()
        self.episodes = self.bounds.shape[1] - 1
        self.sizes = self.bounds[:, -1].copy()
        self._reserve()
        stored = self.stored(self.actions.shape[1])
        for name in self._COLUMNS:
            getattr(self, name)[stored] = state[name]
        _list_by_action(self.actions, self.sizes, self.by_action, self.action_counts)


class Batch:
    """B stored transitions for each run. Every array is (runs, B), and the inputs (runs, B, F).

    `valid` is False in padding, and (runs,) `active` is False where a run has nothing else. A `grouped` batch
    holds B / actions transitions of action 0, then as many of action 1, and so on.
    """

    def __init__(
        self, memory: Memory, ids: Array, valid: Array, active: Array, grouped: bool = False
    ) -> None:
        self.memory, self.ids, self.valid, self.active, self.grouped = memory, ids, valid, active, grouped
        self.flat = ids + memory.first_rows
        width = memory.rows.shape[2]
        rows = rows_at(memory.rows.reshape(-1, width), self.flat.ravel()).reshape(*ids.shape, width)
        self.inputs = rows[..., : memory.n_inputs]
        self.next_inputs = rows[..., memory.n_inputs : -2]
        self.rewards = rows[..., -2]
        self.continues = rows[..., -1]

    @property
    def actions(self) -> Array:
        return self.memory.actions.take(self.flat)

    def owners(self, estimators: int) -> Array:
        return owners(self.memory, np.arange(len(self.ids))[:, None], self.ids, estimators)


def owners(memory: Memory, runs: Array, ids: Array, estimators: int) -> Array:
    """Deal transitions out in turn, for estimators that can differ only through their data."""
    return np.asarray((ids + memory.forgotten[runs]) % estimators)
