"""Targets that follow the stored episode for up to `n_step` steps, and value its states afresh.

All are built from the last step back to the first. In the target r + γ V(s'), the next step's own target G' takes
a share λ of the place of V(s'):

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


def shortfall(q: Array, actions: Array) -> Array:
    """max_a Q(a) - Q(action), for (..., actions) `q`."""
    return np.asarray(q.max(-1) - np.take_along_axis(q, actions[..., None], -1)[..., 0])


class NStep:
    """`gammas` is (estimators, runs), and `cured` (estimators, 1, 1): the others keep their one-step targets."""

    def __init__(self, parts: Parts, gammas: Array, cured: Array) -> None:
        self.length, self.is_tree_backup = parts.cures.n_step, parts.cures.trace == "tree-backup"
        self.lambdas = cured * np.float32(parts.settings.td_lambda or 1)
        self.gammas, self.costs = gammas[..., None], cured * np.float32(parts.settings.pseudo_cost)
        self.needs_only_last_value = not self.is_tree_backup and bool((self.lambdas == 1).all())
        self.chains: Chains | None = None

    def value_ahead(
        self,
        batch: Batch,
        next_value: Callable[[Batch], tuple[Array, Array]],
        policy: Callable[[Batch, Array], Array],
    ) -> Array:
        """What takes the place of V(s'). See `Targets` for the two functions."""
        chains = self._chains_from(batch)
        runs, length, size = chains.ids.shape
        values, q = next_value(chains.batch)
        values = np.broadcast_to(
            values.reshape(len(values), runs, -1, size), (len(values), *chains.ids.shape)
        )
        goes_on = chains.stored[:, 1:]
        if self.is_tree_backup:
            preferences = policy(chains.batch, q).reshape(runs, length, size, -1)
            goes_on = goes_on & (shortfall(preferences[:, :-1], chains.actions[:, 1:].astype(np.intp)) == 0)
        ahead = values[:, :, -1]
        for step in range(length - 1, 0, -1):
            value, continues = values[:, :, step - 1], chains.continues[:, step] > 0
            later_target = chains.rewards[:, step] + np.where(continues, self.gammas * ahead - self.costs, 0)
            mixed = (1 - self.lambdas) * value + self.lambdas * later_target
            ahead = np.where(goes_on[:, step - 1], mixed, value)
        return ahead

    def _chains_from(self, batch: Batch) -> Chains:
        if not self.chains or self.chains.size != batch.ids.shape[1]:
            self.chains = Chains(batch, self.length, self.needs_only_last_value)
        self.chains.follow(batch)
        return self.chains
