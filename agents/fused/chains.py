"""Walk from each transition of a batch along its stored episode, and add up what is met."""

import numpy as np

from agents.arrays import Array
from agents.fused.memory import ACTION, CONTINUES, REWARD, Batch
from robot_nav.jit import in_place_kernel

_NO_PREFERENCES = np.zeros((1, 1, 0), np.float32)


@in_place_kernel
def _look_ahead(
    outcomes: Array, follows: Array, ids: Array, valid: Array, preferences: Array, later: Array
) -> None:
    """Fill `later` for each chain: whether it goes on, and the next step's reward and whether that continues."""
    for run in range(ids.shape[0]):
        # A short loop with no branches comes first, so that the waits for memory overlap.
        for place in range(ids.shape[1]):
            index = ids[run, place] * valid[run, place]
            later[0, run, place] = follows[run, index] & valid[run, place]
            later[1, run, place] = outcomes[run, min(index + 1, outcomes.shape[1] - 1), REWARD]
        for place in range(ids.shape[1]):
            goes_on = later[0, run, place] > 0
            index = (ids[run, place] + 1) * goes_on
            action = int(outcomes[run, index, ACTION])
            for other in range(preferences.shape[2]):
                goes_on &= not preferences[run, place, other] > preferences[run, place, action]
            later[0, run, place], later[2, run, place] = goes_on, outcomes[run, index, CONTINUES]


@in_place_kernel
def _advance(
    ids: Array,
    valid: Array,
    later: Array,
    values: Array,
    lambdas: Array,
    gammas: Array,
    costs: Array,
    totals: Array,
    weights: Array,
) -> bool:
    """Without `values`, a chain that cannot go on waits for them. Says whether any chain is left."""
    zero, waits, any_left = np.float32(0), len(values) == 0, False
    for run in range(ids.shape[0]):
        for row in range(len(totals)):
            for place in range(ids.shape[1]):
                goes_on, weight = later[0, run, place] > 0, weights[row, run, place]
                followed = weight * lambdas[row] if goes_on else zero
                if not waits:
                    valued = (weight - followed) * values[min(row, len(values) - 1), run, place]
                    totals[row, run, place] += valued if valid[run, place] else zero
                reward = later[1, run, place] - costs[row, run] * later[2, run, place]
                totals[row, run, place] += followed * reward if goes_on else zero
                weights[row, run, place] = followed * gammas[row, run] if goes_on else weight
        for place in range(ids.shape[1]):
            goes_on = later[0, run, place] > 0
            ids[run, place] += goes_on
            valid[run, place] = later[2, run, place] > 0 if goes_on else valid[run, place] & waits
            any_left |= valid[run, place]
    return any_left


class Chains:
    """One chain for each transition of a batch. They serve one batch after another, if these have the same size.

    Attributes:
        batch: The step that each chain has come to. It is not `valid` once the chain has stopped.
        totals: (estimators, runs, B) the weighted sum of the rewards and values that each has met.
    """

    def __init__(self, like: Batch, lambdas: Array, gammas: Array) -> None:
        self.batch, self.lambdas, self.gammas = like.copy(), lambdas, gammas
        self.totals, self._weights = np.zeros((2, len(gammas), *like.ids.shape), np.float32)
        self._later = np.zeros((3, *like.ids.shape), np.float32)

    def start(self, firsts: Batch) -> None:
        batch = self.batch
        batch.ids[:], batch.valid[:], batch.rows[:] = firsts.ids, firsts.valid, firsts.rows
        self.totals[:], self._weights[:] = 0, 1

    def advance(self, values: Array | None, preferences: Array | None, costs: Array, is_last: bool) -> bool:
        """Give 1 - λ of each chain's weight to the next state's value, and λ to the stored step that follows.

        All of it goes to the value where the chain stops: at the newest step of its episode, at an action that is
        not the best by the (runs, B, actions) `preferences`, or if this step `is_last`. Says whether any is left.
        """
        batch, memory = self.batch, self.batch.memory
        if is_last:
            self._later[0] = 0
        else:
            preferences = _NO_PREFERENCES if preferences is None else preferences
            _look_ahead(memory.outcomes, memory.follows, batch.ids, batch.valid, preferences, self._later)
        values = self.totals[:0] if values is None else np.ascontiguousarray(values, np.float32)
        any_left = _advance(
            batch.ids,
            batch.valid,
            self._later,
            values,
            self.lambdas,
            self.gammas,
            costs,
            self.totals,
            self._weights,
        )
        if any_left:
            memory.fill(batch)
        return any_left
