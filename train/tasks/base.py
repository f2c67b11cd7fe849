"""What every task offers.

Whatever needs numba is imported where it is used, so that a command that only reads its flags starts quickly.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import gymnasium as gym
import numpy as np

from agents.arrays import Array, State
from agents.learner import Critic, Problem
from train.errors import UserError

if TYPE_CHECKING:
    from robot_nav.copies import Copies
    from robot_nav.measures.testbed import Testbed

QFunction = Callable[[Array, Array], Array]
"""(runs, B, D) observations, and (runs, B) which of them matter, to (runs, B, actions) values."""
Scorer = Callable[[QFunction | Critic], State]
"""Gives the task's measures of the greedy policy, (runs, starts), and `diverged`, (runs, 1)."""
ANY_GAMMA = (0.5,)
"""For asking a task what does not depend on γ, such as how many actions it has."""


@dataclass(frozen=True)
class Task(ABC):
    """An env with all of its options. Two tasks are equal if the user asked for the same thing."""

    env: str
    time_limit: int
    value_range: tuple[float, float] | None
    """The user's choice, if any."""
    first_action = 0
    """The env's own number for what learners call action 0."""

    @property
    def may_remember(self) -> bool:
        """Whether an episode may depend on earlier ones, and not only on its seed."""
        return False

    def options(self) -> dict[str, Any]:
        """What the user can set, with its value."""
        return {"time_limit": self.time_limit, "value_range": self.value_range}

    @property
    @abstractmethod
    def measures(self) -> tuple[str, ...]:
        """The names of the measures that can be known on this task, in the order of the columns."""

    @abstractmethod
    def problem(self, gammas: Sequence[float]) -> Problem:
        """What the learners are told. It holds nothing of Q*."""

    @abstractmethod
    def return_bounds(self, gamma: float) -> tuple[float, float]:
        """The lowest and the highest discounted return that an episode can have."""

    @abstractmethod
    def rows(self, observations: Any) -> Array:
        """The env's own observations as learners take them: one to (D,), or N to (N, D)."""

    @abstractmethod
    def make_env(self) -> gym.Env[Any, Any]:
        """The task as a Gymnasium env with its time limit, whose actions count from 0."""

    def own_action_space(self, made: gym.Env[Any, Any]) -> gym.Space[Any]:
        """Of an env from `make_env`, with the actions numbered as the user's env numbers them."""
        if isinstance(made.action_space, gym.spaces.Discrete):
            return gym.spaces.Discrete(made.action_space.n, start=self.first_action)
        return made.action_space

    @abstractmethod
    def copies(self, count: int) -> Copies:
        """One env for each of `count` runs."""

    @abstractmethod
    def testbed(self) -> Testbed:
        """The task as the measures see it, with its ground truth if it has one."""

    def optimal_q(self, gammas: Sequence[float]) -> QFunction | None:
        """Q* for runs with these γ: -inf for a masked action, 0 where not live. None if it is not known.

        With continuous actions it gives V*, and then an optimal action.
        """
        if (mdp := self.testbed().mdp) is None:
            return None
        distinct, places = np.unique(gammas, return_inverse=True)
        tables = np.stack([mdp.optimal_q(gamma) for gamma in distinct])

        def q_star(observations: Array, live: Array) -> Array:
            q = np.zeros((*live.shape, mdp.n_actions))
            q[live] = tables[places[live.nonzero()[0]], mdp.states_of(observations[live])]
            return q

        return q_star

    def scorer(self, gammas: Sequence[float], seeds: Sequence[int], starts: int) -> Scorer:
        from robot_nav.measures.base import PopulationCritic

        evaluator, known = self.testbed().evaluator(gammas, seeds, starts), self.measures

        def score(values: QFunction | Critic) -> State:
            q_function = PopulationCritic(*values) if isinstance(values, Critic) else values
            scores = {name: each for name, each in evaluator.per_start(q_function).items() if name in known}
            diverged = np.isnan(scores["max_q"][:, :1])
            if "return" in scores and diverged.any():
                scores["return"][diverged[:, 0]] = self.failing_return()
            return scores | {"diverged": diverged}

        return score

    @abstractmethod
    def failing_return(self) -> float:
        """The undiscounted return that a diverged run is given: that of random play."""

    def check(self, gammas: Sequence[float], seeds: Sequence[int], starts: int) -> None:
        """Raise a UserError now if these runs could not be scored."""
        if 1 in gammas and (mdp := self.testbed().mdp) is not None:
            from robot_nav.finite import InfiniteValues

            try:
                mdp.optimal_q(1.0)
            except InfiniteValues as error:
                raise UserError(f"on {self.env}, {error}") from error

    def value_maps(self, values: QFunction | Critic, gammas: Sequence[float], chosen: Array) -> State:
        """Pictures of the `learned` and `optimal` values of the `chosen` runs, if the task can be drawn."""
        return {}

    def having_met(self, rewards: Array) -> Self:
        """The same task, with `return_bounds` that allow for the rewards met in training; see `Tallies.rewards`."""
        return self

    def with_code_of(self, fresh: Self) -> Self:
        """This stored task, able to make its env in any process as the equal, newly made `fresh` is."""
        return self

    def horizon(self, gamma: float) -> float:
        """How many steps' rewards add up to a value: 1 + γ + γ² + ..., or at γ = 1 the time limit."""
        return 1 / (1 - gamma) if gamma < 1 else self.time_limit
