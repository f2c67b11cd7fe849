"""All that the training loop knows of an agent, and all that an agent is told of its task.

A *population* is several runs of one agent, which act and learn side by side and never affect each other. A `Learner`
is such a population, and a `Recipe` makes one. There are two kinds: `agents.q_learning` builds Q-learning from parts,
and `agents.algorithms` runs any subclass of `Agent`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from agents.arrays import Array, State
from agents.options import Option, Search, Settings


@dataclass(frozen=True)
class Problem:
    """A task as a population of runs sees it. Observations are (..., D)."""

    actions: int
    """How many there are to choose from, or for continuous actions, how many numbers make up one."""
    low: Array
    """(D,) the observations' usual lower end."""
    high: Array
    """(D,) and their upper end."""
    features: Callable[[Array], Array]
    """(..., D) observations to (..., F) float32 inputs of about unit size."""
    value_low: Array
    """(runs,) the lowest value that each run must be able to express."""
    value_high: Array
    """(runs,) and the highest."""
    discrete_observations: bool = False
    """Whether every number of an observation is a whole number from `low` to `high`."""
    masked: bool = False
    """Whether some actions are illegal in some states."""
    action_bounds: Array | None = None
    """(2, actions) the lowest and the highest action, if actions are continuous."""
    horizons: Array | None = None
    """(runs,) if the range of values is only a guess from some rewards: how many steps' rewards add up to a value.
    A learner may then widen the range, in place, when it meets other rewards."""
    dataset_steps: int = 0
    """The size of the dataset that the runs learn from. It is 0 if they learn by acting."""

    @property
    def runs(self) -> int:
        return len(self.value_low)

    @property
    def continuous(self) -> bool:
        return self.action_bounds is not None

    @property
    def n_features(self) -> int:
        return int(self.features(self.low).shape[-1])

    @cached_property
    def value_scale(self) -> Array:
        """(runs,) the unit of temperatures and penalties: half the range of values, or an adaptive output's σ."""
        return np.asarray((self.value_high - self.value_low) / 2, np.float32)


Oracle = Callable[[Array, Array], Array]
"""The truth, which only the controls of a diagnosis are given. From (runs, B, D) observations and a (runs, B) mask
of those that matter, to Q* of each action; or for continuous actions, to V* followed by an optimal action."""


class NotAsWritten(ValueError):
    """A user's code does something that cannot be run or saved as it is written. It may show only late in a run."""


class NoOracle(ValueError):
    """Q* cannot take the place that is asked for in this agent's target."""


class Setup(NamedTuple):
    """What a population is made for. Run i has discount `gammas[i]`, and its randomness follows from `seeds[i]`."""

    problem_at: Callable[[Sequence[float]], Problem]
    """Describes the task for a list of discounts, on which the range of values depends."""
    gammas: Sequence[float]
    seeds: Sequence[int]
    device: str = "cpu"
    oracle: Oracle | None = None

    @property
    def on_dataset(self) -> bool:
        return self.problem_at(self.gammas).dataset_steps > 0


class Step(NamedTuple):
    """One step of each `live` run. The first axis is the runs. Arrays are used again, so copy what you keep."""

    live: Array
    x: Array
    """(runs, 1, F), as `Learner.encode` gives it."""
    action: Array
    reward: Array
    next_x: Array
    terminated: Array
    truncated: Array
    next_legal: Array | None
    """(runs, actions), or None if every action is always legal."""
    next_observation: Array
    previous_td_error: Array
    """Of the step before this one, by the values that were acted on. NaN where there is none."""


class Dataset(NamedTuple):
    """Recorded steps, one episode after another. All runs read these very arrays, and none may change them."""

    observations: Array
    actions: Array
    """Discrete ones count from 0. Continuous ones are (steps, actions), in the env's own units."""
    rewards: Array
    next_observations: Array
    terminated: Array
    ends: Array
    """Whether a step is its episode's last, for whatever reason."""
    legal: Array | None = None
    next_legal: Array | None = None

    def next_truth(self, oracle: Oracle, runs: int) -> Array:
        """What an oracle says of each next state, as (runs, steps, ...)."""
        observations = np.broadcast_to(self.next_observations, (runs, *self.next_observations.shape))
        return oracle(observations, np.tile(~self.terminated, (runs, 1)))


class Critic(NamedTuple):
    """A population with continuous actions, over (runs, B, ...) observations and actions in the env's own units."""

    q: Callable[[Array, Array], Array]
    policy: Callable[[Array], Array]
    sample: Callable[[Array, Sequence[np.random.Generator]], tuple[Array, Array]] | None
    """A soft policy's random actions and their log-probabilities, with a generator for each run. Otherwise None."""
    entropy_weight: Array
    """(runs,) the weight of the entropy bonus that is part of a soft critic's values."""


class Learner(ABC):
    problem: Problem
    encode: Callable[[Array], Array]
    """From (..., D) observations to the (..., F) inputs that it acts on and learns from."""
    choice: Array
    """(2, runs): the value of the action that `act` last chose, or NaN if it is not known; and the best value
    there, which is NaN once the run's values have overflowed."""
    learns_after_episodes = False
    """Whether it is told when episodes end. Its runs then wait for each other there, and so learn together."""

    @abstractmethod
    def act(self, x: Array, legal: Array | None, live: Array) -> Array:
        """An action for each of the `live` runs, exploration included."""

    @abstractmethod
    def observe(self, step: Step) -> None:
        """Take in what those actions led to, and learn if it is time to."""

    def after_episodes(self, ended: Array) -> None:  # noqa: B027
        """Hear that these runs have each finished an episode."""

    def take(self, dataset: Dataset) -> None:
        """Be given the problem's dataset, after any `restore`. It takes the place of acting and observing."""
        raise NotImplementedError

    def learn_until(self, updates: int) -> None:
        """Learn from that dataset until every run has made so many updates."""
        raise NotImplementedError

    @abstractmethod
    def q_values(self, observations: Array, live: Array, legal: Array | None = None) -> Array:
        """(runs, B, D) observations to (runs, B, actions) values. Any value will do where not `live`."""

    def critic(self) -> Critic:
        """What stands in place of `q_values` if actions are continuous."""
        raise NotImplementedError

    @abstractmethod
    def state(self) -> State:
        """All that is needed to go on from any step."""

    @abstractmethod
    def restore(self, state: State) -> None: ...

    def training(self) -> AbstractContextManager[None]:
        """Acting and observing happen inside it."""
        return nullcontext()

    @abstractmethod
    def scoring(self) -> AbstractContextManager[None]:
        """Values are asked for inside it, and then have no effect on training."""

    # For the log, and for users.

    @property
    @abstractmethod
    def updates(self) -> Array:
        """(runs,) how many updates each run has made."""

    @abstractmethod
    def exploration(self, episodes: int, steps: int) -> float:
        """ε, the temperature or the size of the noise, after so many episodes and steps. NaN if it varies."""

    @abstractmethod
    def module(self) -> Any:
        """A copy of the first run's Q function, as a torch module over raw observations."""


class Recipe(ABC):
    """What is known of an agent before it is made."""

    settings: Settings
    options: Mapping[str, Option]
    """The declaration of each of the settings."""

    @abstractmethod
    def learner(self, setup: Setup) -> Learner: ...

    @abstractmethod
    def state_of_runs(self, state: State, runs: Sequence[int]) -> State:
        """Some runs' part of a population's state, which a population of just those can restore."""

    @abstractmethod
    def try_out(self, problem: Problem) -> None:
        """Try it on a task, so that a mistake is a ValueError now and no wrong curve later."""

    @abstractmethod
    def idle_among(self, names: Collection[str], problem: Problem) -> set[str]:
        """Those of these options that it has, but that have no effect on this task."""

    def in_effect(self) -> Settings:
        """Its settings, spelled so that two agents that learn alike have the same."""
        return self.settings

    @abstractmethod
    def own_options(self) -> Mapping[str, Option]:
        """The keyword parameters of the user's code."""

    @abstractmethod
    def search_space(self) -> dict[str, Search]:
        """The options that tuning searches, beside the user's own, with their ranges."""

    @abstractmethod
    def usual_population(self, in_step: bool) -> int:
        """How many runs are best trained side by side. They are `in_step` if all take the same number of steps."""

    @abstractmethod
    def uses_torch(self, device: str = "cpu") -> bool: ...

    @abstractmethod
    def run_bytes(self, problem: Problem, steps: float, scored: int) -> float:
        """The most memory that one run needs to take `steps` steps, be saved, and value `scored` states at once."""
