"""Every measure of trained runs on fresh starts, with intervals."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from agents.arrays import State
from agents.learner import Critic
from agents.one_core import one_core
from robot_nav.measures.declared import FIXED_COLUMNS, MEASURES, over_starts
from train.analysis.intervals import SeedEstimate, estimate, possible_range
from train.analysis.summary import beyond_any_return
from train.config.plan import Arm, Plan, Run
from train.running import pools
from train.store.folder import read_progress
from train.store.record import having_met
from train.store.trained import TrainedAgent, load_runs
from train.tasks.base import QFunction

# Added to a run's seed to draw its fresh starts. No run has a seed this high, so none has met them.
FRESH_SEEDS = 2**48
_CALLS_A_POPULATION = (
    8  # Enough for a lively progress bar, and few enough to share the reading of its archive.
)
_FEWEST_RUNS_A_CALL = 8


@dataclass(frozen=True)
class Score:
    """One run's measures at each start, (starts,). Those that its task cannot know are absent."""

    time: int
    diverged: bool
    per_start: State


@dataclass(frozen=True)
class Evaluation:
    """The runs of one arm at one γ. A measure that is not known is NaN."""

    arm: Arm
    gamma: float
    time: int
    """The episode or step that the run furthest behind has reached, of `planned`."""
    planned: int
    runs: int
    diverged: int
    blown_up: int
    measures: dict[str, SeedEstimate]

    @property
    def interval_over(self) -> str:
        return "seeds" if self.runs > 1 else "starts"


def population_of_one(agent: TrainedAgent) -> QFunction | Critic:
    """An agent as scorers and value maps ask for it."""
    from robot_nav.measures.subject import as_population

    if agent.continuous:
        return agent.critic()
    actions = agent.task.problem([agent.gamma]).actions
    return cast(QFunction, as_population(agent, agent.task.testbed().space, actions))


def evaluate(
    plan: Plan,
    runs: Sequence[Run],
    starts: int,
    plugin: str | None,
    workers: int,
    on_share: Callable[[float], None],
) -> list[Evaluation]:
    """One for each agent, variant and γ among `runs`. `on_share` hears what share of the runs is scored."""
    parts = list(_parts(plan, runs))
    for part, own in parts:  # Refuse now what `load_runs` would only come to after much scoring.
        if not read_progress(population := part.populations[0]).time or population.arm.code:
            next(load_runs(part, own, plugin))
    calls = [
        functools.partial(_score, part, some, starts, plugin)
        for part, own in parts
        for some in _portions(own)
    ]
    scores: dict[Run, Score] = {}
    with pools.local(min(workers or pools.cores(), len(calls))) as lanes:
        for future in pools.spread(calls, lanes):
            scores |= future.result()
            on_share(len(scores) / len(runs))

    population_of = {run: part.populations[0] for part, own in parts for run in own}
    groups = defaultdict(list)
    for run in runs:
        groups[run.agent, run.variant, run.gamma].append(run)
    return [
        _summarise(
            having_met(
                population_of[group[0]].arm, map(read_progress, {population_of[run] for run in group})
            ),
            group[0].gamma,
            max(population_of[run].budget for run in group),
            [scores[run] for run in group],
        )
        for group in groups.values()
    ]


def _parts(plan: Plan, runs: Sequence[Run]) -> Iterator[tuple[Plan, list[Run]]]:
    """Each population that holds any of the runs, as a plan small enough to send to a worker, with those runs."""
    wanted = set(runs)
    for population in plan.populations:
        if own := [run for run in population.runs if run in wanted]:
            wanted -= set(own)
            yield replace(plan, arms=(population.arm,), populations=(population,)), own


def _portions(runs: list[Run]) -> list[list[Run]]:
    size = max(_FEWEST_RUNS_A_CALL, len(runs) // _CALLS_A_POPULATION)
    return [runs[first : first + size] for first in range(0, len(runs), size)]


def _score(plan: Plan, runs: Sequence[Run], starts: int, plugin: str | None) -> dict[Run, Score]:
    scores = {}
    for agent in load_runs(plan, runs, plugin):
        scorer = agent.task.scorer([agent.gamma], [FRESH_SEEDS + agent.run.seed], starts)
        with one_core(agent.uses_torch), agent.scoring():
            per_start = {name: values[0] for name, values in scorer(population_of_one(agent)).items()}
        scores[agent.run] = Score(agent.time, bool(per_start.pop("diverged").any()), per_start)
    return scores


def _summarise(arm: Arm, gamma: float, planned: int, scores: Sequence[Score]) -> Evaluation:
    """Intervals are over the seeds, each with starts of its own. Those of a lone run are over its starts."""
    by_run = [over_starts(score.per_start) for score in scores]
    # The robot's ten are listed on every task, so that tables of different tasks line up.
    names = dict.fromkeys([*FIXED_COLUMNS, *by_run[0]])
    per_seed = {name: np.array([means.get(name, np.nan) for means in by_run]) for name in names}
    samples = dict(per_seed)
    if len(scores) == 1:  # Only a mean over the starts has an interval over them.
        own = scores[0].per_start
        samples |= {
            name: own[name] for name in own if name not in MEASURES or MEASURES[name].over_starts is np.mean
        }
    return Evaluation(
        arm,
        gamma,
        time=min(score.time for score in scores),
        planned=planned,
        runs=len(scores),
        diverged=sum(score.diverged for score in scores),
        blown_up=int(beyond_any_return(arm.task, gamma, per_seed.__getitem__).sum()),
        measures={name: estimate(values, possible_range(name)) for name, values in samples.items()},
    )
