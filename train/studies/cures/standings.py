"""From trained runs to each entry's standing: its scores in every case, its statistics and its rank."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from agents.arrays import Array
from train.analysis.intervals import SeedEstimate
from train.analysis.ranking import ranks
from train.analysis.summary import on_seeds
from train.formatting import show
from train.store.curve import Curve, mean
from train.store.results import Results
from train.studies.cures import score
from train.studies.cures.entries import Entry
from train.studies.cures.held_out import HELD_OUT
from train.studies.cures.selection import Settled, title
from train.studies.cures.tasks import GAMMAS, LENGTH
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
    def runs(self) -> score.RunScores:
        return score.run_scores(self.curve)

    def typical(self, part: str = "score") -> float:
        """The mean of the score or a part of it, over the middle half of the seeds by score. So the parts add up."""
        return float(getattr(self.runs, part)[score.middle_half(self.runs.score)].mean())

    @property
    def bias(self) -> float:
        """With its sign, as a mean over all seeds."""
        return float(mean(self.runs.bias))


@dataclass(frozen=True)
class Standing:
    entry: Entry
    tuned: Tuned | None
    cases: Sequence[Case]

    @property
    def name(self) -> str:
        return self.entry.name

    @cached_property
    def scores(self) -> Array:
        return np.array([case.runs.score for case in self.cases])

    @cached_property
    def worst(self) -> SeedEstimate:
        return score.worst_case(self.scores)

    @property
    def worst_case(self) -> Case:
        return max(self.cases, key=Case.typical)

    @cached_property
    def average(self) -> SeedEstimate:
        return score.mean_over_cases(self.scores)

    @property
    def collapsed(self) -> float:
        """The share of all of its runs."""
        return float(np.mean([case.runs.collapsed for case in self.cases]))

    @property
    def bias_range(self) -> tuple[float, float]:
        """The lowest and the highest of the cases' mean biases."""
        biases = [case.bias for case in self.cases]
        return float(np.fmin.reduce(biases)), float(np.fmax.reduce(biases))

    def on(self, task: str) -> list[Case]:
        return [case for case in self.cases if case.task == task]

    @property
    def command(self) -> str:
        """Trains this entry with its tuned settings."""
        words = ["--agent", self.entry.agent, *["--plugin", "FILE"] * bool(self.tuned and self.tuned.code)]
        for name, value in self.entry.options.items():
            words += [f"--{name.replace('_', '-')}", show(value)]
        words += ["--gamma", "1"] * self.entry.changes_the_task
        return shell.command("robot-nav", "train", *words, "--steps", str(LENGTH["steps"]))

    def beats(self, other: "Standing") -> bool:
        """Whether the whole interval of its worst case lies below the other's."""
        return self.worst.high < other.worst.low

    def chance_to_beat(self, other: "Standing") -> SeedEstimate:
        return score.chance_to_beat(self.scores, other.scores)

    def cost_beside(self, other: "Standing") -> float:
        """Its CPU time for a step, as a multiple of the other's. The median over cases shrugs off a busy moment."""
        pairs = zip(self.cases, other.cases, strict=True)
        ratios = np.array([mine.curve.cost / theirs.curve.cost for mine, theirs in pairs])
        return float(np.median(known)) if (known := ratios[np.isfinite(ratios)]).size else np.nan


def standing_of(settled: Settled, parts: Mapping[str, Results], seeds: int) -> Standing | None:
    """On the first `seeds` seeds. None if some runs are missing. Runs that a user has added are left out."""
    entry, steps, cases = settled.entry, LENGTH["steps"], []
    for task in entry.tasks(HELD_OUT):
        if not (results := parts.get(task)):
            return None
        for gamma in entry.gammas(GAMMAS):
            own = (
                results.curve(arm, gamma)
                for arm in reversed(results.plan.arms)
                if arm.title == title(entry)
                and (arm, gamma) in results.groups
                and entry.options.items() <= arm.options().items()
            )
            curve = next(own, None)
            if not curve or steps not in curve.times or not set(range(seeds)) <= set(curve.seeds):
                return None
            kept = curve.times <= steps
            curve = replace(curve, times=curve.times[kept], values=curve.values[:, kept])
            cases.append(Case(task, on_seeds(curve, range(seeds))))
    return Standing(*settled, cases)


class Ranking:
    """The entries by their worst case, the best first, and those that are shown apart."""

    def __init__(self, everyone: Sequence[Standing]) -> None:
        self.everyone = everyone
        self.ablations = [each for each in everyone if each.entry.kind == "ablation"]
        self.additive = [each for each in everyone if each.entry.changes_the_task]
        apart = {each.name for each in self.ablations + self.additive}
        ranked = (each for each in everyone if each.name not in apart)
        self.standings = sorted(ranked, key=lambda each: (each.worst.mean, each.average.mean))
        self.ranks = ranks([each.worst for each in self.standings], higher_is_better=False)
        self.named = {each.name: each for each in everyone}
        self.plain = self.named["dqn"]
        self.published = [each for each in self.standings if each.entry.kind == "published"]
