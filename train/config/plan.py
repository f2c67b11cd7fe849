"""What a run folder holds: arms, and their runs split into populations."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from agents.catalogue import revision_of
from agents.learner import Problem
from agents.options import Settings
from train.config.fingerprints import digest
from train.tasks.base import Task
from train.tasks.datasets import DatasetId

Clock = Literal["episode", "step", "update"]
"""What the length of a run, and the time between its evaluations, are counted in."""


class Run(NamedTuple):
    agent: str
    variant: str
    gamma: float
    seed: int


@dataclass(frozen=True)
class Origin:
    """How an arm was asked for. Labels are worked out from this, and it has no effect on training."""

    preset: str = ""
    """The preset that the agent starts from, if any."""
    preset_values: dict[str, Any] = field(default_factory=dict)
    """That preset when the folder first used it. The folder keeps to these values if the preset changes."""
    changed: tuple[str, ...] = ()
    """The options that depart from the preset or from their defaults."""
    named: tuple[str, ...] = ()
    """The options that the name of the agent or of the variant stands for."""


@dataclass(frozen=True)
class Arm:
    """Everything about a run but its γ, seed and length. Two arms are equal if they train and score alike."""

    agent: str
    title: str
    """The name of the [variants] table that it came from, if any."""
    settings: Settings
    task: Task
    eval_every: int
    starts: int
    device: str
    code: tuple[tuple[str, str], ...] = ()
    """The name and fingerprint of each of the user's own parts."""
    variant: str = field(default="", compare=False)
    """The label that tells it from the other arms beside it."""
    origin: Origin = field(default_factory=Origin, compare=False, repr=False)
    clock: Clock = "episode"
    revision: int = 0
    """Of the algorithm; see `agents.catalogue.revision_of`."""
    depends_on: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    """The fingerprint of all else of the user's that its numbers depend on: measures, an env's modules, data files.
    Runs of two versions of one cannot stand in the same folder."""
    dataset: DatasetId | None = None
    """What it learns from, in place of acting. Its clock then counts updates."""

    def problem(self, gammas: Sequence[float]) -> Problem:
        return replace(self.task.problem(gammas), dataset_steps=self.dataset.steps if self.dataset else 0)

    @property
    def is_outdated(self) -> bool:
        """Whether its algorithm has changed since it was trained."""
        return self.revision < revision_of(self.settings)

    @property
    def length_option(self) -> str:
        """The option that sets the length of its runs."""
        return "episodes" if self.clock == "episode" else "steps"

    def changed_among(self, now: Mapping[str, str]) -> list[str]:
        """Those of the things that it depends on which have another fingerprint `now`."""
        return [name for name, then in self.depends_on.items() if now.get(name, then) != then]

    @property
    def name(self) -> str:
        return f"{self.agent} {self.variant}".strip()

    def options(self) -> dict[str, Any]:
        """Every option of the agent and the task that has an effect, with its value."""
        of_agent = {name: value for name, value in self.settings.items() if name != "algorithm"}
        return of_agent | self.task.options() | ({"dataset": self.dataset.name} if self.dataset else {})

    def all_options(self) -> dict[str, Any]:
        """`options`, and those of the sweep in which arms can differ."""
        sweep = {"eval_every": self.eval_every, "starts": self.starts, "device": self.device}
        return self.options() | {"env": self.task.env} | sweep | {"clock": self.clock}

    def key_of(self, pairs: list[tuple[float, int]]) -> str:
        """A name for the runs of this arm that have these γ and seeds."""
        options = self.all_options()
        if self.clock == "episode":  # Folders of format 2 have keys without it.
            del options["clock"]
        options |= {"dataset": self.dataset} if self.dataset else {}
        return digest(repr((self.agent, self.title, options, self.code, pairs)))

    @property
    def preset(self) -> str:
        return self.origin.preset

    def departures(self) -> dict[str, Any]:
        """The options that make this arm out of its preset."""
        changed = set(self.origin.changed) - {"clock"}  # which no option sets: it follows from the budget
        return {name: value for name, value in self.all_options().items() if name in changed}


@dataclass(frozen=True)
class Population:
    """Runs of one arm that learn together, and are saved in one archive."""

    arm: Arm
    gammas: tuple[float, ...]
    seeds: tuple[int, ...]
    budget: int = 0
    """The episode or step at which their training is to end."""
    file: str = ""
    key: str = ""
    """Written into the archive too, so that no other archive can be taken for it."""
    set_aside: tuple[float, ...] = ()
    """The γ at which the latest command asked for other seeds of this arm. Curves do not wait for these runs."""

    @classmethod
    def new(cls, arm: Arm, pairs: list[tuple[float, int]], budget: int, archive: Path) -> Self:
        gammas, seeds = zip(*pairs, strict=True)
        return cls(arm, gammas, seeds, budget, str(archive), arm.key_of(pairs))

    @property
    def archive(self) -> Path:
        return Path(self.file)

    @property
    def pairs(self) -> list[tuple[float, int]]:
        """Each run's γ and seed."""
        return list(zip(self.gammas, self.seeds, strict=True))

    @property
    def runs(self) -> list[Run]:
        return [Run(self.arm.agent, self.arm.variant, gamma, seed) for gamma, seed in self.pairs]


@dataclass(frozen=True)
class Plan:
    arms: tuple[Arm, ...] = ()
    """In the order in which they were first asked for."""
    populations: tuple[Population, ...] = ()

    @functools.cached_property
    def runs(self) -> list[Run]:
        """In the order of every table: by arm, then γ, then seed."""
        order = {name: place for place, name in enumerate(self._arms_by_name)}
        runs = {run for population in self.populations for run in population.runs}
        return sorted(runs, key=lambda run: (order[run.agent, run.variant], run.gamma, run.seed))

    def arm_of(self, run: Run) -> Arm:
        return self._arms_by_name[run.agent, run.variant]

    @functools.cached_property
    def _arms_by_name(self) -> dict[tuple[str, str], Arm]:
        return {(arm.agent, arm.variant): arm for arm in self.arms}


GammasByArm = Mapping[Arm, tuple[float, ...]]
"""The arms that a command asks for, each with its γ values."""
