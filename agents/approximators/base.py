"""What every approximator offers, and how it declares its options, abilities and size."""

import itertools
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.random import Generator

from agents.arrays import Array, State, prefixed, section
from agents.fused.memory import Batch, Memory
from agents.learner import NotAsWritten, Problem
from agents.options import Option, Search, Settings, keyword_options

Ability = Literal["steps", "owners", "shared", "copies", "errors", "previous", "visits"]
"""What an approximator can do:

- steps: learn after each step;
- owners: train only the estimator that `batch.owners` names (else the others get their own values as targets);
- shared: train all estimators on the same transition;
- copies, errors, previous, visits: see the methods at the end of `Approximator`.
"""


class Approximator(ABC):
    """One function per run, estimator and action. It knows nothing of γ or rewards.

    Runs must not affect each other, and run i takes its randomness from `streams[i]` alone.
    Write `setup`, `predict`, `fit`, `state` and `restore`. Keyword parameters of `setup` become options.
    """

    options: ClassVar[Mapping[str, Option]] = {}
    """The options that it reads from `settings`."""
    abilities: ClassVar[frozenset[Ability]] = frozenset({"steps", "shared", "copies"})
    usual_population: ClassVar[int] = 96
    """Enough runs side by side to spread Python's overhead, and few enough to stay in the cache."""

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        estimators: int,
        streams: Sequence[Generator],
        device: str = "cpu",
        copies: int = 0,
        reads: str = "estimators",
    ) -> None:
        self.problem, self.settings, self.estimators = problem, settings, estimators
        self.streams, self.device = streams, device
        self.n_copies, self.reads = copies, reads
        self.setup(**{name: settings[name] for name in keyword_options(type(self).setup, skip=1)})

    @abstractmethod
    def setup(self) -> None:
        """Make the untrained functions."""

    @abstractmethod
    def predict(self, inputs: Array, live: Array) -> Array:
        """(runs, B, F) inputs to (estimators, runs, B, actions) values; any value will do where not `live`."""

    @abstractmethod
    def fit(self, batch: Batch, targets: Array) -> None:
        """Move the values of the batch's valid actions towards (estimators, runs, B) `targets`."""

    @abstractmethod
    def state(self) -> State:
        """Everything learned, as named arrays whose first axis is the runs."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Take back what `state` gave."""

    @cached_property
    def is_plug_in(self) -> bool:
        return not self.declares_options()

    def encode(self, observations: Array) -> Array:
        """(..., D) observations to the (..., F) float32 inputs that are stored and predicted from."""
        return self.problem.features(observations)

    def attach(self, memory: Memory) -> None:
        """Called before learning from new transitions, and after `restore`."""
        self.memory = memory

    def predict_next(self, batch: Batch) -> Array:
        """The values of the batch's next states."""
        return self.predict(batch.next_inputs, batch.valid)

    def rescale(self) -> None:  # noqa: B027
        """Called when the problem's range of values has been widened."""

    def scoring(self) -> AbstractContextManager[None]:
        """Predictions inside it must have no effect on learning."""
        return nullcontext()

    def updates(self, passes: Array) -> Array:
        """(runs,) how many updates it has made, given how many times it has been asked to learn."""
        return passes

    # What is known of an approximator before one is made.

    @classmethod
    def declares_options(cls) -> bool:
        """A plug-in that does not is given all the options that our approximators have."""
        return bool(cls.options)

    @classmethod
    def keeps_steps(cls) -> bool:
        """Whether its values are made of the memory's steps, as those of instances are."""
        return cls.attach is not Approximator.attach

    @classmethod
    def keyword_options(cls) -> dict[str, Option]:
        return keyword_options(cls.setup, skip=1)

    @classmethod  # noqa: B027
    def check(cls, settings: Settings) -> None:
        """Raise a ValueError for options that do not go together."""

    @classmethod
    def idle_options(cls, settings: Settings) -> set[str]:
        """Those of its options that have no effect beside these settings."""
        return set()

    @classmethod
    def idle_on(cls, problem: Problem) -> set[str]:
        """Those that have an effect on other tasks, but none on this one."""
        return set()

    @classmethod
    def starts_alike(cls, settings: Settings) -> bool:
        """Whether a run's estimators start out equal, so that only different data can make them differ."""
        return False

    @classmethod
    def uses_torch(cls, settings: Settings, device: str = "cpu") -> bool:
        return not cls.declares_options()  # a plug-in may

    @classmethod
    def bytes_needed(cls, settings: Settings, problem: Problem, steps: float) -> float:
        """The most memory that one estimator needs after `steps` steps. A ValueError says that it is too large."""
        return 1e5

    @classmethod
    def search_changes(cls, settings: Settings) -> dict[str, Search | None]:
        """The ranges for tuning that differ, with these settings, from the declared ones. None is not searched."""
        return {}

    # Frozen copies, for targets. Unless a class has a quicker way, they are twins that are given its `state`.

    @cached_property
    def twins(self) -> list[Self]:
        """The newest first."""
        kind, unused = type(self), [np.random.default_rng(0) for _ in self.streams]
        count = self.n_copies if kind.keep_copy is Approximator.keep_copy else 0
        return [kind(self.problem, self.settings, self.estimators, unused, self.device) for _ in range(count)]

    def whole_state(self) -> State:
        """Its `state`, and that of its twins."""
        twins = (prefixed(f"twin{age}", twin.state()) for age, twin in enumerate(self.twins))
        return {**ChainMap(*twins), **prefixed("approximator", self.state())}

    def restore_whole(self, state: State) -> None:
        self.restore(section("approximator", state))
        for age, twin in enumerate(self.twins):
            twin.restore(section(f"twin{age}", state))

    def keep_copy(self, chosen: Array) -> None:
        """Freeze the chosen runs' present values as their newest copy, and drop their oldest."""
        for newer, older in reversed(list(itertools.pairwise([self, *self.twins]))):
            state, own = {name: np.array(each) for name, each in newer.state().items()}, older.state()
            for name in () if chosen.all() else state:
                if name not in own or state[name].shape != own[name].shape:
                    raise NotAsWritten(
                        f"{type(self).__name__}'s {name} changes its shape; give target_every 0"
                    )
                state[name][~chosen] = own[name][~chosen]
            older.restore(state)

    def predict_frozen(self, inputs: Array, live: Array) -> Array:
        """As `predict`, with a row for each copy and estimator, the newest copy first."""
        return np.concatenate([twin.predict(inputs, live) for twin in self.twins])

    def predict_copies(self, batch: Batch) -> Array:
        """The same at the batch's next states."""
        return self.predict_frozen(batch.next_inputs, batch.valid)

    def frozen_modules(self, run: int) -> list[Any]:
        """As `modules`, for the rows of `predict_frozen`."""
        return [module for twin in self.twins for module in twin.modules(run)]

    # Abilities that only some have.

    def predict_errors(self, batch: Batch) -> Array:
        """The standard errors of `predict_next`."""
        raise NotImplementedError

    def predict_previous(self, batch: Batch) -> Array:
        """As `predict_next`, with each value as it was before its latest update."""
        raise NotImplementedError

    def visit(self, inputs: Array, live: Array) -> Array:
        """Count a visit to each live run's (runs, 1, F) state, and give the (runs,) counts there."""
        raise NotImplementedError

    def modules(self, run: int) -> list[Any]:
        """The run's estimators as torch modules from inputs to values."""
        raise ValueError(f"only a network can be taken out as a module, not {self.settings.approximator}")
