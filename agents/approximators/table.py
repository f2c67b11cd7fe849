"""A look-up table over discrete or binned observations: the control that both papers argue from."""

import math
from typing import ClassVar

import numpy as np

from agents.approximators.base import Approximator
from agents.approximators.shared_options import LAYOUT, STEP_SIZE, TARGET_EVERY, step_size_schedule
from agents.arrays import Array, State, by_action, keep_newest
from agents.fused.memory import Batch
from agents.learner import Problem
from agents.options import Option, Search, Settings
from agents.q_learning.update import td_error
from robot_nav.jit import in_place_kernel

MAX_CELLS = 2**24  # a cell's number is stored as a float32
UNKNOWN_ERROR = 1e10  # the standard error of an entry with fewer than two targets
# What is kept about each entry, for the options and rules that ask for it.
COUNT, PREVIOUS, TARGET_MEAN, TARGET_SCATTER, SQUARED_WEIGHTS = range(5)


@in_place_kernel
def _find_cells(observations: Array, low: Array, bins_per_unit: Array, bins: Array, cells: Array) -> None:
    for row in range(len(cells)):
        cell, stride = 0.0, 1
        for axis in range(len(bins)):
            place = np.floor((observations[row * len(bins) + axis] - low[axis]) * bins_per_unit[axis])
            cell += stride * (min(place, bins[axis] - 1) if place > 0 else 0)
            stride *= bins[axis]
        cells[row] = cell


@in_place_kernel
def _copy_entries(tables: Array, cells: Array, values: Array) -> None:
    runs, count, _, actions = tables.shape
    for run in range(runs):
        for place in range(cells.shape[1]):
            cell = int(cells[run, place, 0])
            for table in range(count):
                for action in range(actions):
                    values[table, action, run, place] = tables[run, table, cell, action]


def _look_up(tables: Array, cells: Array) -> Array:
    """The entries of (runs, tables, cells, actions) `tables` at (runs, B, 1) `cells`."""
    runs, count, _, actions = tables.shape
    to_fill, values = by_action(count, runs, cells.shape[1], actions)
    _copy_entries(tables, cells, to_fill)
    return values


@in_place_kernel
def _move(
    table: Array,
    records: Array,
    cells: Array,
    actions: Array,
    owners: Array,
    valid: Array,
    targets: Array,
    rates: Array,
    power: float,
) -> None:
    """Q(s, a) ← Q(s, a) + step size × δ, for one transition after another."""
    for run in range(valid.shape[0]):
        for place in range(valid.shape[1]):
            for estimator in range(table.shape[1]):
                owner = owners[run, place]
                if not valid[run, place] or (owner >= 0 and owner != estimator):
                    continue
                entry = run, estimator, int(cells[run, place, 0]), int(actions[run, place])
                target, rate = targets[estimator, run, place], rates[run]
                if records.size:
                    record = records[entry]
                    record[COUNT] += 1
                    rate /= record[COUNT] ** power
                    record[PREVIOUS] = table[entry]
                    surprise = target - record[TARGET_MEAN]  # Welford's running variance
                    record[TARGET_MEAN] += surprise / record[COUNT]
                    record[TARGET_SCATTER] += surprise * (target - record[TARGET_MEAN])
                    record[SQUARED_WEIGHTS] = (1 - rate) ** 2 * record[SQUARED_WEIGHTS] + rate**2
                table[entry] += rate * td_error(target, table[entry])


def _bins(settings: Settings, problem: Problem) -> list[int]:
    """The number of bins along each axis of an observation."""
    spans = (problem.high - problem.low).tolist()
    return [int(span) + 1 if problem.discrete_observations else settings.bins for span in spans]


class Table(Approximator):
    """An input is the number of its cell. Observations beyond the usual range fall in the outer bins."""

    options: ClassVar[dict[str, Option]] = {
        "bins": Option(
            6, "bins for each number of an observation", low=1, high=10_000, search=Search(4, 14, log=False)
        ),
        **STEP_SIZE,
        "step_size_power": Option(
            0.0, "an entry's step size is divided by its number of updates to this power", high=1, cure=True
        ),
        "initial_spread": Option(0.0, "standard deviation of the entries at the start, around 0"),
        "layout": LAYOUT,
        "target_every": TARGET_EVERY,
    }
    abilities = frozenset({"steps", "owners", "shared", "copies", "errors", "previous", "visits"})
    usual_population = 1024

    @classmethod
    def check(cls, settings: Settings) -> None:
        if settings.learning_rate > 1:
            raise ValueError("a table's learning_rate must be at most 1")

    @classmethod
    def idle_options(cls, settings: Settings) -> set[str]:
        return set() if settings.replay == "uniform" else {"layout"}  # it only shapes uniform batches

    @classmethod
    def idle_on(cls, problem: Problem) -> set[str]:
        return {"bins"} if problem.discrete_observations else set()

    @classmethod
    def starts_alike(cls, settings: Settings) -> bool:
        return not settings.initial_spread

    @classmethod
    def bytes_needed(cls, settings: Settings, problem: Problem, steps: float) -> float:
        if (cells := math.prod(_bins(settings, problem))) > MAX_CELLS:
            remedy = "try a network, such as --agent dqn" if problem.discrete_observations else "lower --bins"
            raise ValueError(f"the table would have {cells} cells, and the limit is {MAX_CELLS}; {remedy}")
        return 100.0 * cells * problem.actions

    @classmethod
    def search_changes(cls, settings: Settings) -> dict[str, Search | None]:
        return {"learning_rate": Search(0.005, 1)}

    def setup(self) -> None:
        problem, settings = self.problem, self.settings
        self.bins = np.array(_bins(settings, problem))
        self.low = problem.low.astype(np.float32)
        spans = (problem.high - problem.low).astype(np.float64)
        self.bins_per_unit = np.ones(len(spans)) if problem.discrete_observations else self.bins / spans
        runs, cells = problem.runs, int(self.bins.prod())
        self.table = np.zeros((runs, self.estimators, cells, problem.actions), np.float32)
        if settings.initial_spread:
            for table, stream in zip(self.table, self.streams, strict=True):
                table[:] = stream.normal(0, settings.initial_spread, table.shape)
        self.copies = np.tile(self.table, (1, self.n_copies, 1, 1))
        self.visits = np.zeros((runs, cells * (settings.exploration == "visits")), np.int64)
        keeps_records = bool(settings.step_size_power) or self.reads in ("errors", "previous")
        self.records = np.zeros((*self.table.shape, 5 * keeps_records))
        self.records[..., PREVIOUS : PREVIOUS + 1] = self.table[..., None]
        self.runs, self.step_sizes = np.arange(runs), step_size_schedule(settings, runs)

    def encode(self, observations: Array) -> Array:
        if observations.shape[-1] != len(self.bins):
            raise ValueError(
                f"observations must have shape (..., {len(self.bins)}), got {observations.shape}"
            )
        cells = np.empty((*observations.shape[:-1], 1), np.float32)
        numbers = observations.astype(np.float32, copy=False).ravel()
        _find_cells(numbers, self.low, self.bins_per_unit, self.bins, cells.ravel())
        return cells

    def predict(self, inputs: Array, live: Array) -> Array:
        return _look_up(self.table, inputs)

    def predict_next(self, batch: Batch) -> Array:
        return _look_up(self.table, batch.next_inputs)

    def fit(self, batch: Batch, targets: Array) -> None:
        rates, power = self.step_sizes(self.memory), float(self.settings.step_size_power)
        _move(
            self.table,
            self.records,
            batch.inputs,
            batch.action_column,
            batch.owner_column,
            batch.valid,
            targets,
            rates,
            power,
        )

    def keep_copy(self, chosen: Array) -> None:
        keep_newest(self.copies, self.table, chosen)

    def predict_frozen(self, inputs: Array, live: Array) -> Array:
        return _look_up(self.copies, inputs)

    def _next_records(self, batch: Batch) -> Array:
        """(1, runs, B, actions, 5), for the one estimator that rules which read them have."""
        return np.asarray(
            self.records[self.runs[:, None], 0, batch.next_inputs[..., 0].astype(np.intp)][None]
        )

    def predict_previous(self, batch: Batch) -> Array:
        return self._next_records(batch)[..., PREVIOUS].astype(np.float32)

    def predict_errors(self, batch: Batch) -> Array:
        """An entry is a weighted sum of its targets, so its variance is theirs × the sum of squared weights."""
        records = self._next_records(batch)
        variance = records[..., TARGET_SCATTER] / np.maximum(records[..., COUNT] - 1, 1)
        errors = np.sqrt(variance * records[..., SQUARED_WEIGHTS])
        return np.where(records[..., COUNT] > 1, errors, UNKNOWN_ERROR).astype(np.float32)

    def visit(self, inputs: Array, live: Array) -> Array:
        states = self.runs, inputs[:, 0, 0].astype(np.intp)
        self.visits[states] += live
        return self.visits[states]

    def state(self) -> State:
        arrays = {"table": self.table, "copies": self.copies, "visits": self.visits, "records": self.records}
        return {name: array for name, array in arrays.items() if array.size}

    def restore(self, state: State) -> None:
        for name, array in self.state().items():
            array[:] = state[name]
