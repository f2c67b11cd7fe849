"""Instance-based learning: keep every transition with its latest target, and fit the nearest locally."""

import math
from typing import ClassVar

import numpy as np

from agents.approximators.base import Approximator
from agents.approximators.shared_options import PESSIMISM
from agents.arrays import Array, State, grown
from agents.fused.forest import Forest
from agents.fused.keys import split_keys
from agents.fused.local_fit import LocalFit, kept_sums, weighted_sums
from agents.fused.memory import Batch, Memory
from agents.learner import Problem
from agents.options import Option, Search, Settings

MAX_TERMS = 256
FITS_AT_ONCE = 1 << 16
FAR = 2.0  # pessimism stops growing at this distance, about the width of the inputs


class Instances(Approximator):
    """A kind of instance is an (estimator, action) pair, and each kind is fitted apart.

    Every stored next state keeps its neighbours and their weights, renewed only when a new instance enters
    the neighbourhood. A replayed transition then costs one short dot product per action.
    """

    options: ClassVar[dict[str, Option]] = {
        "neighbours": Option(16, "instances in each local fit", low=1, high=512, search=Search(4, 32)),
        "degree": Option(1, "degree of the local polynomial; 0 is a weighted mean", high=2),
        # Not searched: a large ridge is a cure, since it turns the local fit into an averager.
        "ridge": Option(0.005, "penalty on the local fit's slopes", low=1e-9, high=1e9),
        "bandwidth": Option(
            1.5,
            "where a neighbour's weight reaches 0, in distances to the farthest",
            low=1.01,
            search=Search(1.05, 3),
        ),
        "pessimism": PESSIMISM,
    }
    abilities = frozenset({"owners"})
    usual_population = 12

    @classmethod
    def idle_options(cls, settings: Settings) -> set[str]:
        return set() if settings.degree else {"ridge"}  # a weighted mean has no slopes

    @classmethod
    def starts_alike(cls, settings: Settings) -> bool:
        return True

    @classmethod
    def bytes_needed(cls, settings: Settings, problem: Problem, steps: float) -> float:
        if (terms := math.comb(problem.n_features + settings.degree, settings.degree)) > MAX_TERMS:
            raise ValueError(
                f"a local fit would have {terms} terms on this task, and the limit is {MAX_TERMS}.\n"
                "Try --agent averager or tabular, or a network."
            )
        return float(steps * (18 * problem.actions * settings.neighbours + 48 * problem.n_features))

    def setup(self) -> None:
        runs, self.kinds = self.problem.runs, self.estimators * self.problem.actions
        self.forest = Forest(runs, self.kinds, self.problem.n_features, self.settings.neighbours)
        s = self.settings
        self.local_fit = LocalFit(
            self.problem.n_features, s.neighbours, s.degree, s.get("ridge", 0), s.bandwidth
        )
        self.points = np.zeros((runs, 1, self.problem.n_features), np.float32)
        self.values = np.zeros((runs, 1), np.float32)
        self.weights = np.zeros(self.forest.keys.shape, np.float32)
        self.indexed = np.zeros(runs, np.int64)  # instances in the forest
        self.watched = np.zeros(runs, np.int64)  # next states in the forest
        self.valued = np.zeros(runs, np.int64)  # instances that have a value
        self.forgotten = np.zeros(runs, np.int64)

    def _penalty(self, runs: Array, nearest: Array) -> Array:
        distance = np.minimum(np.sqrt(nearest), FAR)
        return np.asarray(self.settings.pessimism * self.problem.value_scale[runs] * distance)

    def _estimate(self, runs: Array, kinds: Array, queries: Array) -> Array:
        keys = self.forest.nearest(runs, kinds, queries)
        weights, values = np.empty(keys.shape, np.float32), np.empty(len(keys), np.float32)
        self.local_fit.weigh(self.points, runs, queries, keys, np.arange(len(keys)), weights)
        weighted_sums(self.values, runs, keys, weights, values)
        if self.settings.pessimism:
            values -= self._penalty(runs, split_keys(keys)[1][:, 0])
        return values

    def _lists(self) -> tuple[Array, Array]:
        """The keys and weights that next states keep, with a row for each (run, transition, kind)."""
        return self.forest.keys.reshape(-1, self.forest.k), self.weights.reshape(-1, self.forest.k)

    def _by_estimator(self, q: Array) -> Array:
        """(kinds, runs, B) to (estimators, runs, B, actions)."""
        return q.reshape(self.estimators, self.problem.actions, *q.shape[1:]).transpose(0, 2, 3, 1)

    def predict(self, inputs: Array, live: Array) -> Array:
        q = np.zeros((self.kinds, *live.shape), np.float32)
        all_runs, all_places = np.nonzero(live)
        for start in range(0, len(all_runs), FITS_AT_ONCE):
            runs, places = all_runs[start : start + FITS_AT_ONCE], all_places[start : start + FITS_AT_ONCE]
            kinds = np.arange(len(runs) * self.kinds) % self.kinds
            values = self._estimate(
                runs.repeat(self.kinds), kinds, inputs[runs, places].repeat(self.kinds, 0)
            )
            q[:, runs, places] = values.reshape(-1, self.kinds).T
        return self._by_estimator(q)

    def predict_next(self, batch: Batch) -> Array:
        if not self.watching:  # left until now, since an agent that only predicts never needs it
            self._renew(self._watch_next_states())
        q = np.zeros((self.kinds, *batch.ids.shape), np.float32)
        needed = batch.valid & (batch.continues > 0)
        kept_sums(self.values, *self._lists(), batch.ids, needed, q)
        if self.settings.pessimism:
            runs = np.arange(len(needed))[:, None]
            q -= self._penalty(
                runs, np.moveaxis(split_keys(self.forest.keys)[1][runs, batch.ids, :, 0], -1, 0)
            )
        return self._by_estimator(q)

    def fit(self, batch: Batch, targets: Array) -> None:
        if self.estimators > 1:
            targets = np.take_along_axis(targets, batch.owners[None], 0)
        self.values.put(batch.flat[batch.valid], targets[0][batch.valid])

    def attach(self, memory: Memory) -> None:
        self.memory = memory
        # `fit` indexes the values as the memory's rows are, so they must have the same capacity.
        capacity = memory.capacity
        self.values = np.ascontiguousarray(grown(self.values, capacity)[:, :capacity])
        self.points, self.weights = grown(self.points, capacity), grown(self.weights, capacity)
        self.forest.reserve(capacity)
        for run in np.flatnonzero(memory.forgotten > self.forgotten).tolist():
            self._forget(run, memory.forgotten[run] - self.forgotten[run])
        self._renew(self._index_instances())
        self.watching = False

    def _forget(self, run: int, count: int) -> None:
        kept = self.values[run, count : self.valued[run]]
        self.values[run, : len(kept)] = kept
        self.valued[run] = len(kept)
        self.forgotten[run] += count
        self.indexed[run] = self.watched[run] = 0
        self.forest.clear(run)

    def _between(self, starts: Array, ends: Array) -> tuple[Array, Array]:
        """The (run, id) pairs with starts[run] <= id < ends[run]."""
        counts = ends - starts
        runs = np.arange(len(counts)).repeat(counts)
        return runs, np.arange(len(runs)) + (ends - counts.cumsum())[runs]

    def _index_instances(self) -> Array:
        """Bring the forest up to date with the memory, and return the neighbourhoods that changed."""
        memory, changed, finished = self.memory, [], self.memory.in_finished_episodes()
        for ends in (self.valued, finished):
            runs, ids = self._between(self.indexed, ends)
            if not len(runs):
                continue
            new = memory.at(runs, ids)
            points = self.points[runs, ids] = np.ascontiguousarray(new.inputs)
            kinds = (np.maximum(new.owners, 0) * self.problem.actions + new.actions).astype(np.int64)
            if ends is finished:
                # Until its first target, a new instance holds what was predicted there.
                self.values[runs, ids] = self._estimate(runs, kinds, points)
            changed.append(self.forest.add(runs, kinds, ids, points))
            self.indexed = ends.copy()
        self.valued = finished
        return np.concatenate(changed) if changed else np.zeros(0, np.int64)

    def _watch_next_states(self) -> Array:
        runs, ids = self._between(self.watched, self.valued)
        self.watched, self.watching = self.valued.copy(), True
        new = self.memory.at(runs, ids)
        continues = new.continues > 0
        return self.forest.watch(runs[continues], ids[continues], new.next_inputs[continues])

    def _renew(self, lists: Array) -> None:
        """Refit the weights of the forest's flat `lists`."""
        keys, weights = self._lists()
        for start in range(0, len(lists), FITS_AT_ONCE):
            part = lists[start : start + FITS_AT_ONCE]
            runs, ids = np.divmod(part // self.kinds, self.forest.keys.shape[1])
            queries = np.ascontiguousarray(self.memory.at(runs, ids).next_inputs)
            self.local_fit.weigh(self.points, runs, queries, keys, part, weights)

    def state(self) -> State:
        """The instances are the memory's, and the forest is rebuilt from them."""
        return {
            "values": self.values[:, : self.valued.max()],
            "valued": self.valued,
            "forgotten": self.forgotten,
        }

    def restore(self, state: State) -> None:
        self.values, self.valued = state["values"].copy(), state["valued"].copy()
        self.forgotten = state["forgotten"].copy()
