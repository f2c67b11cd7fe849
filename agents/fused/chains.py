"""The steps that followed each transition of a batch in its episode."""

import numpy as np

from agents.arrays import Array
from agents.fused.memory import ACTION, CONTINUES, REWARD, Batch
from robot_nav.jit import in_place_kernel


@in_place_kernel
def _follow(
    outcomes: Array, follows: Array, firsts: Array, valid: Array, ids: Array, stored: Array, steps: Array
) -> None:
    runs, length, size = ids.shape
    for run in range(runs):
        for place in range(size):
            index, is_stored = firsts[run, place] * valid[run, place], valid[run, place]
            for step in range(length):
                ids[run, step, place], stored[run, step, place] = index, is_stored
                for column in range(len(steps)):
                    steps[column, run, step, place] = outcomes[run, index, column]
                is_stored = is_stored and follows[run, index]
                index += is_stored


class Chains:
    """Each transition of a batch, and up to `length` - 1 steps after it. Every array is (runs, length, B).

    A chain stops at the end of its episode, and at the newest stored step. From there on `stored` is False, and
    the last step is repeated. Chains serve one batch after another, as long as these have the same size.
    """

    def __init__(self, like: Batch, length: int, only_last: bool) -> None:
        runs, self.size = like.ids.shape
        shape = runs, length, self.size
        self.ids, self.stored = np.zeros(shape, np.int64), np.zeros(shape, np.bool_)
        self._steps = steps = np.zeros((ACTION + 1, *shape), np.float32)
        self.rewards, self.continues, self.actions = steps[REWARD], steps[CONTINUES], steps[ACTION]
        self.only_last = only_last
        self.batch = Batch(like.memory, self.size * (1 if only_last else length))
        """The whole transitions: the last of each chain, or all of them, one step of the chains after another."""

    def follow(self, firsts: Batch) -> None:
        memory, batch = firsts.memory, self.batch
        _follow(memory.outcomes, memory.follows, firsts.ids, firsts.valid, self.ids, self.stored, self._steps)
        if self.only_last:
            batch.ids[:], batch.valid[:] = self.ids[:, -1], firsts.valid
        else:
            batch.ids[:], batch.valid[:] = (each.reshape(batch.ids.shape) for each in (self.ids, self.stored))
        memory.fill(batch)
