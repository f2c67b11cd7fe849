"""A dataset as the memory of a whole population. No run has a copy: a batch's rows are packed when it is drawn."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from agents.arrays import Array, State
from agents.fused.memory import ACTION, CONTINUES, EVERYONE, OWNER, REWARD, Batch, Memory
from agents.learner import Dataset


class DatasetMemory(Memory):
    """It has the columns of the memory that it is `like`, and gives transitions to estimators as that would.

    `notes` are each run's own, and `q_star` is (runs, steps, actions) for an oracle control.
    """

    def __init__(
        self,
        like: Memory,
        dataset: Dataset,
        encode: Callable[[Array], Array],
        notes: Array,
        q_star: Array | None,
    ) -> None:
        vars(self).update(vars(like))
        self.dataset, self.encode, self.notes, self.q_star = dataset, encode, notes, q_star
        runs, size = len(like.sizes), len(dataset.rewards)
        self.totals = np.zeros_like(like.totals)
        self.sizes, self.forgotten, self.episodes = self.totals
        self.updates = np.zeros(runs, np.int64)  # They count as steps, for a step size that falls.
        self.sizes[:], self._batch = size, Batch(self, 0)
        self.first_rows = np.arange(runs)[:, None] * self.capacity
        follows = np.append(~dataset.ends, False)
        # Notes are read by their place in a flat array. All other readers can share one row.
        self.follows = (
            np.tile(follows, (runs, 1)) if notes.size else np.broadcast_to(follows, (runs, size + 1))
        )
        self.owner_of = np.zeros((runs, size * (self.owners > 1)), np.int8)

    @property
    def steps(self) -> Array:
        return self.updates

    @property
    def capacity(self) -> int:
        return len(self.dataset.rewards) + 1

    def in_finished_episodes(self) -> Array:
        return np.array(self.sizes)

    def batch_at(self, ids: Array, valid: Array | bool = True) -> Batch:
        batch = self.batch(ids.shape[1])
        batch.ids[:], batch.valid[:] = ids, valid
        self.fill(batch)
        return batch

    def fill(self, batch: Batch) -> None:
        self._pack(np.arange(len(batch.ids))[:, None], batch.ids, batch.rows)

    @cached_property
    def outcomes(self) -> Array:
        dataset = self.dataset
        columns = np.stack([dataset.rewards, ~dataset.terminated, dataset.actions], 1, dtype=np.float32)
        return np.broadcast_to(columns, (len(self.sizes), *columns.shape))

    def _pack(self, runs: Array, ids: Array, rows: Array) -> Array:
        dataset = self.dataset
        rows[..., REWARD], rows[..., ACTION] = dataset.rewards[ids], dataset.actions[ids]
        rows[..., CONTINUES] = ~dataset.terminated[ids]
        rows[..., OWNER] = self.owner_of[runs, ids] if self.owner_of.size else EVERYONE
        rows[..., self.inputs] = self.encode(dataset.observations.take(ids, 0))
        rows[..., self.next_inputs] = self.encode(dataset.next_observations.take(ids, 0))
        if dataset.next_legal is not None:
            rows[..., self.next_legal] = dataset.next_legal[ids]
        if self.keeps_legal:
            rows[..., self.legal] = True if dataset.legal is None else dataset.legal[ids]
        if self.q_star is not None:
            rows[..., self.next_q_star] = self.q_star[runs, ids]
        return rows

    def _rows_at(self, runs: Array, ids: Array) -> Array:
        ids = ids.clip(max=self.capacity - 2)  # λ-returns read past the last step, and then mask it out
        return self._pack(runs, ids, np.empty((*ids.shape, self.rows.shape[2]), np.float32))

    def state(self) -> State:
        """Every run's copy of the dataset, for an ordinary memory to restore."""
        runs, size = len(self.sizes), self.capacity - 1
        return {
            "rows": self._rows_at(*np.divmod(np.arange(runs * size), size)),
            "follows": np.zeros(runs * size, bool),
            "notes": np.zeros((runs * size, self.notes.shape[2])),
            "totals": np.tile([size, 0, 1], (runs, 1)),
            "bounds": np.tile([0, size], (runs, 1)),
        }
