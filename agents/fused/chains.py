"""Walk from each transition of a batch along its stored episode, and add up what is met."""

import numpy as np

from agents.arrays import Array
from agents.fused.memory import ACTION, CONTINUES, REWARD, Batch
from robot_nav.jit import in_place_kernel, inlined

_NO_PREFERENCES = np.zeros((1, 1, 0), np.float32)


@inlined
def _is_greedy(preferences: Array, run: int, place: int, action: int) -> bool:
    is_beaten = False
    for other in range(preferences.shape[2]):
        is_beaten |= preferences[run, place, other] > preferences[run, place, action]
    return not is_beaten


@in_place_kernel
def _advance(
    outcomes: Array,
    follows: Array,
    ids: Array,
    valid: Array,
    values: Array,
    preferences: Array,
    lambdas: Array,
    gammas: Array,
    costs: Array,
    is_last: bool,
    totals: Array,
    weights: Array,
) -> bool:
    """Without `values`, a chain that cannot go on waits for them. Says whether any chain is left."""
    any_left = False
    for run in range(ids.shape[0]):
        for place in range(ids.shape[1]):
            if not valid[run, place]:
                continue
            later = ids[run, place] + 1
            goes_on = follows[run, later - 1] and not is_last
            goes_on = goes_on and _is_greedy(preferences, run, place, int(outcomes[run, later, ACTION]))
            continues = goes_on and outcomes[run, later, CONTINUES] > 0
            for row in range(len(totals)):
                followed = weights[row, run, place] * lambdas[row] if goes_on else np.float32(0)
                if len(values):
                    value = values[min(row, len(values) - 1), run, place]
                    totals[row, run, place] += (weights[row, run, place] - followed) * value
                if goes_on:
                    reward = outcomes[run, later, REWARD] - costs[row, run] * continues
                    totals[row, run, place] += followed * reward
                    weights[row, run, place] = followed * gammas[row, run]
            ids[run, place] += goes_on
            valid[run, place] = continues or not (goes_on or len(values))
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
        values = self.totals[:0] if values is None else np.ascontiguousarray(values, np.float32)
        preferences = _NO_PREFERENCES if preferences is None else preferences
        any_left = _advance(
            memory.outcomes, memory.follows, batch.ids, batch.valid, values, preferences,
            self.lambdas, self.gammas, costs, is_last, self.totals, self._weights,
        )  # fmt: skip
        if any_left:
            memory.fill(batch)
        return any_left
