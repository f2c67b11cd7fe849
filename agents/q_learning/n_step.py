"""Targets that follow the stored episode for up to `n_step` steps, and value its states afresh.

In the target r + γ V(s'), the next step's own target G' takes a share λ of the place of V(s'). So does the step after
that within G', and so on:

- n-step returns (Watkins 1989) have λ = 1. They are uncorrected: exploration's mistakes count against the policy.
- Peng's Q(λ) (Peng and Williams 1996) has a fixed λ, and is uncorrected too.
- Tree backup (Precup, Sutton and Singh 2000) has λ = 0 wherever the next action was not the greedy one. Since the
  policy that is learned is greedy, this is also Retrace (Munos and others 2016) and Watkins's Q(λ).
"""

from collections.abc import Callable

import numpy as np

from agents.arrays import Array
from agents.fused.chains import Chains
from agents.fused.memory import Batch
from agents.q_learning.parts import Parts


class NStep:
    """`gammas` is (estimators, runs), and `cured` (estimators, 1, 1): the others keep their one-step targets."""

    def __init__(self, parts: Parts, gammas: Array, cured: Array) -> None:
        self.length, self.is_tree_backup = parts.cures.n_step, parts.cures.trace == "tree-backup"
        self.lambdas, self.gammas = cured.ravel() * np.float32(parts.settings.td_lambda or 1), gammas
        self.needs_only_last_value = not self.is_tree_backup and bool((self.lambdas == 1).all())
        self.chains: Chains | None = None

    def value_ahead(
        self,
        batch: Batch,
        next_value: Callable[[Batch], tuple[Array, Array]],
        policy: Callable[[Batch, Array], Array],
        costs: Array,
    ) -> Array:
        """What takes the place of V(s'). See `Targets` for the two functions, and the (estimators, runs) `costs`."""
        if not self.chains or self.chains.batch.ids.shape != batch.ids.shape:
            self.chains = Chains(batch, self.lambdas, self.gammas)
        chains = self.chains
        chains.start(batch)
        for step in range(1, self.length + 1):
            is_last, value, preferences = step == self.length, None, None
            if is_last or not self.needs_only_last_value:
                value, q = next_value(chains.batch)
                preferences = policy(chains.batch, q) if self.is_tree_backup else None
            if not chains.advance(value, preferences, costs, is_last):
                break
        return chains.totals
