"""A population in the middle of training: its learner, its loop, and its evaluations so far."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.core.event import install_recorder

from agents.arrays import Array, State, prefixed, section
from agents.learner import Critic, Recipe, Setup
from robot_nav.measures.declared import over_starts
from train.config.plan import Population
from train.config.plugins import Plugin
from train.running.episodes import Episodes
from train.running.loop import DatasetLoop, Loop
from train.running.tallies import Tallies
from train.tasks import datasets
from train.tasks.base import QFunction, Scorer


@dataclass(frozen=True, eq=False)
class Job:
    """A population's work order, as it travels to a worker."""

    population: Population
    plugin: Plugin

    @property
    def recipe(self) -> Recipe:
        return self.plugin.recipe_of(self.population.arm)


class Training:
    def __init__(self, job: Job) -> None:
        self.population = population = job.population
        self.arm, self.gammas, task = population.arm, population.gammas, population.arm.task
        arm, seeds, by_steps = self.arm, population.seeds, self.arm.clock == "step"
        oracle = task.optimal_q(self.gammas) if arm.settings.oracle != "none" else None
        self.learner = job.recipe.learner(Setup(arm.problem, self.gammas, seeds, arm.device, oracle))
        problem = self.learner.problem
        judges_starts = arm.eval_every and not problem.continuous and not arm.dataset
        self.tallies = Tallies(
            self.gammas, len(problem.low), task.optimal_q(self.gammas) if judges_starts else None
        )
        self.envs = Episodes(task, seeds, stops_midway=by_steps)
        clock = self.tallies.env_steps if by_steps else self.tallies.episodes
        self.loop = (
            DatasetLoop(self.learner, datasets.steps_of(arm.dataset, task), self.tallies)
            if arm.dataset
            else Loop(self.learner, self.envs, self.tallies, clock)
        )
        self._score: Scorer | None = None
        self.time = 0
        """The episodes, steps or updates that every run has had."""
        self.history: list[State] = []
        self.seconds = 0.0  # spent on training in this process
        self.timing = np.zeros((len(seeds), 2))
        """Each run's share of the CPU seconds that were timed, and of the steps. It is no part of the `state`."""
        self.seconds_to_save = 0.0  # when it was last saved
        self._round = 1  # episodes or steps between two looks at the wall clock

    def advance(self, seconds: float) -> None:
        """Train for about this long, and for at least one episode or step, or until training ends."""
        budget, deadline = self.population.budget, time.monotonic() + seconds
        every = self.arm.eval_every or budget
        while self.time < budget:
            until = min(self.time + self._round, (self.time // every + 1) * every, budget)
            started, length = time.monotonic(), until - self.time
            self._train(until)
            now = time.monotonic()
            self.seconds += now - started
            # Runs wait for each other at the end of a round, so rounds are as long as the time allows.
            is_last = deadline - now < seconds / 3
            fitting = length * (seconds if is_last else deadline - now) / max(now - started, 1e-9)
            self._round = int(max(1, min(fitting, 8 * self._round)))
            if is_last or now >= deadline:
                return

    def _train_and_time(self, until: int) -> None:
        """A process's first round, in which libraries start up, is not timed. Nor is one in which numba compiles."""
        counts = (lambda: self.learner.updates) if self.arm.dataset else (lambda: self.tallies.env_steps)
        with install_recorder("numba:compiler_lock") as compiling:
            started = np.array([time.thread_time(), np.sum(counts())])
            self.loop.train(until)
            spent = np.array([time.thread_time(), np.sum(counts())]) - started
        if self.seconds and not compiling.buffer:
            self.timing += spent / len(self.timing)

    def _train(self, until: int) -> None:
        self._train_and_time(until)
        self.tallies.judge_first_actions()
        self.time, every = until, self.arm.eval_every
        if every and (until % every == 0 or until == self.population.budget):
            self.history.append(self._evaluate())
        if every and until % every == 0:
            self.tallies.start_afresh()

    def _evaluate(self) -> State:
        if not self._score or self.arm.task.may_remember:  # One evaluation must not affect the next.
            self._score = self.arm.task.scorer(self.gammas, self.population.seeds, self.arm.starts)
        with self.learner.scoring():
            row: dict[str, Any] = over_starts(self._score(self._values())) | self.tallies.columns()
        # A run that has diverged stands still, but is logged at the same times as the others.
        episodes = (
            np.full(len(self.gammas), self.time) if self.arm.clock == "episode" else self.tallies.episodes
        )
        row |= {"episode": episodes, "updates": self.learner.updates}
        counts = zip((episodes - 1).clip(0).tolist(), self.tallies.env_steps.tolist(), strict=True)
        row["exploration"] = [self.learner.exploration(*each) for each in counts]
        return {name: np.full(len(self.gammas), value, np.float64) for name, value in row.items()}

    def _values(self) -> QFunction | Critic:
        """What the task scores: the values of all actions, or for continuous ones a critic."""
        if not self.learner.problem.continuous:
            return self._q_values
        critic, diverged = self.learner.critic(), self.tallies.diverged[:, None]
        return critic._replace(q=lambda *where: np.where(diverged, np.nan, critic.q(*where)))

    def _q_values(self, observations: Array, live: Array, legal: Array | None = None) -> Array:
        """A run that has overflowed anywhere has no values left to trust."""
        q, diverged = self.learner.q_values(observations, live, legal), self.tallies.diverged
        return np.where(diverged[:, None, None], np.nan, q) if diverged.any() else q

    def _maps(self) -> State:
        if not self.arm.eval_every or self.time < self.population.budget:
            return {}
        first_seeds = np.diff(self.gammas, prepend=-1) != 0
        with self.learner.scoring():
            return self.arm.task.value_maps(self._values(), self.gammas, first_seeds)

    def state(self) -> State:
        """Each column of the history is (evaluations, runs)."""
        unknown = np.full(len(self.gammas), np.nan)
        names = dict.fromkeys(name for row in self.history for name in row)
        history = {name: np.array([row.get(name, unknown) for row in self.history]) for name in names}
        return (
            {"time": np.array(self.time)}
            | prefixed("history", history)
            | prefixed("maps", self._maps())
            | prefixed("tallies", self.tallies.state())
            | prefixed("envs", self.envs.state())
            | prefixed("learner", self.learner.state())
        )

    def restore(self, state: State) -> None:
        self.time, columns = int(state["time"]), section("history", state)
        rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
        # An evaluation off the schedule was made only because training ended there.
        self.history = rows[: self.time // (self.arm.eval_every or 1)]
        self.timing += state.get("timing", 0)
        self.tallies.restore(section("tallies", state))
        with self.learner.training():  # An env may draw from the run's random state, which is then set anew.
            self.envs.restore(section("envs", state))
        self.learner.restore(section("learner", state))
        self.loop.train(self.time)  # No run is behind, but a dataset is taken in, which counts as restoring.
