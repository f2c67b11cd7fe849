"""Many copies of a finite MDP, stepped in one compiled loop."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robot_nav.finite.mdp import FiniteMDP
from robot_nav.kernels import table_steps

_AT_RANDOM = np.zeros(0, np.int64)


class FiniteCopies:
    """`count` copies of a task. None restarts by itself, and an episode's luck follows from its seed alone.

    The arrays that it gives are updated in place, so copy what you keep.

    Attributes:
        observations: (count, D) float32, what each copy sees.
        masks: (count, A), each copy's legal actions, or None if the task masks nothing.
    """

    def __init__(self, mdp: FiniteMDP, count: int, time_limit: int | None = None) -> None:
        self.mdp = mdp
        self.observations = mdp.observations[np.zeros(count, int)]
        self._masks = mdp.masks[np.zeros(count, int)]
        self.masks = self._masks if mdp.has_masks else None
        self._copies = np.zeros(count, table_steps.COPY)
        self._rewards, self._flags = np.zeros(count), np.zeros((3, count), bool)
        self._cumulative_starts = np.cumsum(mdp.starts)
        self._rules = mdp.slip, mdp.noise == "normal", time_limit or sys.maxsize

    @property
    def states(self) -> NDArray[np.int64]:
        return self._copies["state"]

    # These three are looked up each time, since a stored view would come apart from `_flags` in a copy.

    @property
    def terminated(self) -> Any:
        return self._flags[table_steps.TERMINATED]

    @property
    def truncated(self) -> Any:
        """Which copies reached the time limit on the last step."""
        return self._flags[table_steps.TRUNCATED]

    @property
    def succeeded(self) -> Any:
        return self._flags[table_steps.SUCCEEDED]

    def seed(self, chosen: NDArray[np.bool_], seeds: NDArray[np.uint64]) -> None:
        table_steps.seed_all(self._copies, self._one_each(seeds, np.uint64), self._one_each(chosen, bool))

    def reset(
        self,
        chosen: NDArray[np.bool_],
        seeds: NDArray[np.uint64] | None = None,
        states: NDArray[np.int64] | None = None,
    ) -> None:
        """Begin new episodes in the chosen copies, in random states or in `states`.

        Without `seeds`, each copy goes on with the random numbers that it had.
        """
        chosen, mdp = self._one_each(chosen, bool), self.mdp
        if states is not None:
            states = np.array(self._one_each(states, np.int64))
            if not ((states >= 0) & (states < mdp.n_states))[chosen].all():
                raise ValueError(f"states must be from 0 to {mdp.n_states - 1}")
        if seeds is not None:
            self.seed(chosen, seeds)
        shown, asked = (self.observations, self._masks, self._flags), _AT_RANDOM if states is None else states
        table_steps.restart_all(
            self._copies, chosen, self._cumulative_starts, asked, mdp.masks, mdp.observations, *shown
        )

    def step(
        self, actions: NDArray[np.int64], live: NDArray[np.bool_]
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Step the live copies. Returns the rewards and `terminated`, which are 0 and False for the rest."""
        mdp = self.mdp
        table = mdp.outcomes, mdp.offsets, mdp.masks, self._rules, mdp.observations
        results = self.observations, self._masks, self._rewards, self._flags
        if not table_steps.step_all(self._copies, actions, live, *table, *results):
            raise ValueError(
                f"actions must be {len(self._copies)} integers from 0 to {mdp.n_actions - 1}, got {actions!r}"
            )
        return self._rewards, self.terminated

    def _one_each(self, values: NDArray[Any], dtype: type) -> NDArray[Any]:
        array: NDArray[Any] = np.asarray(values, dtype)
        if array.shape != self._copies.shape:
            raise ValueError(f"expected one value for each of {len(self._copies)} copies, got {array.shape}")
        return array
