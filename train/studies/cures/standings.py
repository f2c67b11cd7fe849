"""From trained runs to each entry's standing: its scores in every case, its worst case and its rank."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from train.analysis.intervals import SeedEstimate
from train.analysis.ranking import ranks
from train.analysis.summary import on_seeds
from train.formatting import show
from train.store.curve import Curve, mean
from train.store.results import Results
from train.studies.cures.entries import Entry
from train.studies.cures.score import RunScores, run_scores, worst_case
from train.studies.cures.selection import title
from train.studies.cures.tasks import TASKS
from train.studies.cures.tuning import Tuned
from train.views import shell


@dataclass(frozen=True)
class Case:
    """One entry's runs on one task at one γ."""

    task: str
    curve: Curve

    def __str__(self) -> str:
        return f"{self.task} at γ = {show(self.curve.gamma)}"

    @cached_property
    def runs(self) -> RunScores:
        return run_scores(self.curve)

    @property
    def score(self) -> float:
        return float(self.runs.score.mean())

    @property
    def policy_loss(self) -> float:
        return float(self.runs.policy_loss.mean())

    @property
    def bias(self) -> float:
        return float(mean(self.runs.bias))

    @property
    def abs_bias(self) -> float:
        return float(self.runs.abs_bias.mean())

    @cached_property
    def cost(self) -> float:
        return self.curve.cost


@dataclass(frozen=True)
class Standing:
    entry: Entry
    tuned: Tuned
    cases: Sequence[Case]

    @property
    def name(self) -> str:
        return self.entry.name

    @cached_property
    def worst(self) -> SeedEstimate:
        return worst_case([case.runs.score for case in self.cases])

    @property
    def worst_case(self) -> Case:
        return max(self.cases, key=lambda case: case.score)

    def on(self, task: str) -> list[Case]:
        return [case for case in self.cases if case.task == task]

    @property
    def command(self) -> str:
        """Trains this entry with its tuned settings."""
        words = ["--agent", self.entry.agent, *["--plugin", "FILE"] * bool(self.tuned.code)]
        for name, value in self.tuned.settings.items():
            words += [
                f"--{name.replace('_', '-')}",
                *map(show, value if isinstance(value, tuple | list) else [value]),
            ]
        return shell.command("robot-nav", "train", *words)

    def beats(self, other: "Standing") -> bool:
        """Whether its whole interval lies below the other's."""
        return self.worst.high < other.worst.low


def standing_of(entry: Entry, tuned: Tuned, parts: Mapping[str, Results], seeds: int) -> Standing | None:
    """None if some of its runs are missing. Runs that a user has added to the folders are left out."""
    cases = []
    for task in entry.tasks:
        if task not in parts:
            return None
        results, episodes = parts[task], TASKS[task].keywords["episodes"]
        for gamma in entry.gammas:
            own = (
                results.curve(arm, gamma)
                for arm in results.plan.arms
                if arm.title == title(entry)
                and (arm, gamma) in results.groups
                and tuned.settings.items() <= arm.options().items()
            )
            curve = next(own, None)
            if not curve or episodes not in curve.times or not set(range(seeds)) <= set(curve.seeds):
                return None
            cases.append(Case(task, _cut(curve, seeds, episodes)))
    return Standing(entry, tuned, cases)


def _cut(curve: Curve, seeds: int, episodes: int) -> Curve:
    kept = curve.times <= episodes
    return on_seeds(replace(curve, times=curve.times[kept], values=curve.values[:, kept]), range(seeds))


def ranked(standings: Sequence[Standing]) -> list[tuple[int, Standing]]:
    """The best first, each with its rank."""
    best_first = sorted(standings, key=lambda each: each.worst.mean)
    return list(
        zip(ranks([each.worst for each in best_first], higher_is_better=False), best_first, strict=True)
    )


def relative_cost(standing: Standing, everyone: Sequence[Standing], task: str = "") -> tuple[float, str]:
    """Its work on one task or on all, as a multiple of a plain agent's, and the name of that agent.

    The count compares only agents of one kind, so instances are held against `instance`, and agents with a
    network for each action against `sigmoid`.
    """
    settings = standing.cases[0].curve.arm.settings
    unit = "sigmoid" if settings.get("layout") == "per-action" else "dqn"
    unit = "instance" if settings.get("approximator") == "instance" else unit
    plain = next((each for each in everyone if each.name == unit), None)
    if not plain or settings.get("approximator") == "tabular":
        return math.nan, unit
    own, usual = (
        sum(case.cost for case in (each.on(task) if task else each.cases)) for each in (standing, plain)
    )
    return own / usual, unit
