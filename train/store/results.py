"""The evaluations in one or more run folders: by run, by curve and as a table."""

import csv
import functools
import io
import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from agents.arrays import Array, State
from robot_nav.measures import declared
from train.config.labels import differing, labelled
from train.config.plan import Arm, Plan, Run
from train.errors import UserError
from train.store.curve import Curve
from train.store.folder import RunFolder, read_progress, warn_of_missing
from train.store.record import COUNTS, TRAINING, Progress, cost_of, having_met

if TYPE_CHECKING:
    import pandas as pd


class Results:
    """`progress` has an entry for each population of `plan`, and a running sweep replaces them as it saves."""

    def __init__(
        self, paths: Sequence[Path], plan: Plan, progress: list[Progress], asked: Sequence[int] | None = None
    ) -> None:
        self.paths, self.plan, self.progress = tuple(paths), plan, progress
        self.asked = range(len(progress)) if asked is None else asked
        """The populations that the command asked for, by their place in the plan."""
        self.places: dict[Run, tuple[int, int]] = {}
        for index, population in enumerate(plan.populations):
            for place, run in enumerate(population.runs):
                self.places.setdefault(run, (index, place))
        self.groups: dict[tuple[Arm, float], list[Run]] = {}
        for _, group in itertools.groupby(plan.runs, key=lambda run: run[:3]):
            runs = list(group)
            self.groups[plan.arm_of(runs[0]), runs[0].gamma] = runs
        self.measures = self._measures()
        self.columns = (*COUNTS, *self.measures, *TRAINING)
        self._tables: dict[int, tuple[Progress, Array]] = {}
        self._lines: dict[Run, tuple[int, str]] = {}

    @classmethod
    def read(cls, *folders: str | Path) -> Self:
        """One folder, or several as one. Their runs are then labelled by how they differ among them all."""
        if not folders:
            raise UserError("name a run folder to read")
        stores = [RunFolder(folder) for folder in folders]
        plans = [store.plan() for store in stores]
        plan = plans[0] if len(plans) == 1 else _merged(plans)
        warn_of_missing(plan.populations)
        found = [(population, read_progress(population)) for population in plan.populations]
        if len(plans) > 1:  # A run that several folders hold is taken from the first population that has it.
            found.sort(key=lambda pair: -pair[1].time)
        populations, progress = zip(*found, strict=True)
        return cls([store.path for store in stores], Plan(plan.arms, populations), list(progress))

    @property
    def path(self) -> Path:
        return self.paths[0]

    def _measures(self) -> tuple[str, ...]:
        known = {name for arm in self.plan.arms for name in arm.task.measures}
        logged = {name for each in self.progress for name in each.history if name not in (*COUNTS, *TRAINING)}
        names = [name for name in declared.MEASURES if name in {*declared.FIXED_COLUMNS, *known, *logged}]
        return *names, *sorted(logged - declared.MEASURES.keys())

    @property
    def finished(self) -> bool:
        """Whether every run that a curve waits for has come to its end."""
        return all(
            progress.time >= population.budget or set(population.gammas) <= set(population.set_aside)
            for population, progress in zip(self.plan.populations, self.progress, strict=True)
        )

    @property
    def run_count(self) -> int:
        """How many runs the command asked for."""
        return sum(len(self.plan.populations[index].seeds) for index in self.asked)

    @property
    def share_done(self) -> float:
        """Of the episodes or steps that the command asked for, from 0 to 1."""
        asked = [(self.plan.populations[index], self.progress[index]) for index in self.asked]
        done = sum(len(each.seeds) * min(progress.time, each.budget) for each, progress in asked)
        return done / sum(len(each.seeds) * each.budget for each, _ in asked)

    @functools.cached_property
    def differing_options(self) -> list[str]:
        """The options in which runs differ. One that only some runs have is among them."""
        tables = [arm.all_options() for arm in self.plan.arms]
        names = dict.fromkeys(name for table in tables for name in table)
        return differing({name: table.get(name) for name in names} for table in tables)

    def _table(self, index: int) -> Array:
        """(runs, evaluations, columns) of a population."""
        population, progress = self.plan.populations[index], self.progress[index]
        if index not in self._tables or self._tables[index][0] is not progress:
            shape = len(progress.history.get("episode", ())), len(population.seeds)
            columns = [progress.history.get(name, np.full(shape, np.nan)) for name in self.columns]
            table = np.stack(columns, axis=-1, dtype=float).swapaxes(0, 1)
            self._tables[index] = progress, table[:, : len(self._times(index))]
        return self._tables[index][1]

    def _times(self, index: int) -> Array:
        """Of a population's evaluations. One off the schedule counts only where training ends."""
        population, progress = self.plan.populations[index], self.progress[index]
        times = population.arm.eval_every * np.arange(1, len(progress.history.get("episode", ())) + 1)
        has_ended = progress.time >= population.budget
        return np.minimum(times, progress.time) if has_ended else times[times <= progress.time]

    def history(self, run: Run) -> Array:
        """(evaluations, columns)"""
        index, place = self.places[run]
        return np.asarray(self._table(index)[place])

    def maps(self, run: Run) -> State:
        index, place = self.places[run]
        return {name: maps[place] for name, maps in self.progress[index].maps.items()}

    def curve(self, arm: Arm, gamma: float, every_seed: bool = False) -> Curve | None:
        """None before the first evaluation. Seeds that have not begun are left out, unless `every_seed`.

        It goes as far as the seeds that were last asked for. Other seeds are in it if they have come as far.
        """
        runs = self.groups[arm, gamma]
        populations = {index: self.plan.populations[index] for index, _ in map(self.places.__getitem__, runs)}
        evaluated = {index: self._times(index) for index in populations}
        awaited = [index for index, each in populations.items() if gamma not in each.set_aside]
        awaited = awaited or list(populations)
        if not every_seed:
            begun = [index for index in populations if len(evaluated[index])]
            awaited = [index for index in awaited if index in begun] or begun or awaited
        times = functools.reduce(np.intersect1d, (evaluated[index] for index in awaited))
        if not len(times):
            return None
        included = {index for index, own in evaluated.items() if np.array_equal(own[: len(times)], times)}
        runs = [run for run in runs if self.places[run][0] in included]
        values = np.stack([self.history(run)[: len(times)] for run in runs])
        finished = all(self.progress[index].time >= populations[index].budget for index in awaited)
        planned = int(times[-1]) if finished else min(populations[index].budget for index in awaited)
        progress, seeds = [self.progress[index] for index in included], tuple(run.seed for run in runs)
        arm = having_met(arm, progress)
        return Curve(arm, gamma, seeds, times, values, self.columns, planned, cost_of(progress))

    def curves(self) -> list[Curve]:
        return [curve for key in self.groups if (curve := self.curve(*key))]

    def frame(self) -> "pd.DataFrame":
        """The rows of `metrics.csv`, and a column for each option in which runs differ."""
        import pandas as pd

        options = {(arm.agent, arm.variant): arm.all_options() for arm in self.plan.arms}
        runs = pd.DataFrame(self.plan.runs, columns=Run._fields)
        differences = pd.DataFrame(
            [[options[run[:2]].get(name) for name in self.differing_options] for run in self.plan.runs],
            columns=self.differing_options,
        )
        histories = [self.history(run) for run in self.plan.runs]
        names = [*COUNTS, *self.measures]
        differences = differences.rename(columns={name: f"{name}_option" for name in [*Run._fields, *names]})
        rows = pd.DataFrame(np.concatenate(histories)[:, : len(names)], columns=names)
        of_row = np.repeat(np.arange(len(histories)), [len(history) for history in histories])
        runs, differences = (table.iloc[of_row].reset_index(drop=True) for table in (runs, differences))
        return pd.concat([runs, rows.astype(dict.fromkeys(COUNTS, "int64")), differences], axis="columns")

    def csv(self) -> bytes:
        """`metrics.csv`. Lines are kept once they are made, since a sweep asks for the file many times."""
        header = _csv_line([*Run._fields, *COUNTS, *self.measures])
        return "".join([header, "\n", *map(self._csv_lines, self.plan.runs)]).encode()

    def _csv_lines(self, run: Run) -> str:
        written, text = self._lines.get(run, (0, ""))
        rows = self.history(run)[written:]
        if len(rows):
            start, counts = _csv_line(run), rows[:, : len(COUNTS)].astype(np.int64).tolist()
            measures = rows[:, len(COUNTS) : len(COUNTS) + len(self.measures)].tolist()
            for whole, values in zip(counts, measures, strict=True):
                text += f"{start},{','.join(map(repr, whole + values)).replace('nan', '')}\n"
            self._lines[run] = written + len(rows), text
        return text


def _csv_line(cells: Sequence[Any]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(cells)
    return line.getvalue()


def _merged(plans: Sequence[Plan]) -> Plan:
    arms = {arm: arm for arm in labelled(list(dict.fromkeys(arm for plan in plans for arm in plan.arms)))}
    populations = (each for plan in plans for each in plan.populations)
    # Each population keeps its own task, whose scales its runs were trained with.
    relabelled = (
        replace(each, arm=replace(each.arm, variant=arms[each.arm].variant)) for each in populations
    )
    return Plan(tuple(arms), tuple(relabelled))
