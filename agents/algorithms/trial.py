"""Try a user's `Agent` on made-up steps, so that what would spoil its curves is refused at once, with the reason."""

import contextlib
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from agents.agent import Batch
from agents.algorithms.running import AgentLearner
from agents.arrays import Array
from agents.learner import Problem, Setup, Step
from agents.one_core import one_core
from agents.options import Settings
from agents.own_code import is_library

BEFORE_SAVING, AFTER_SAVING, EPISODE = 33, 12, 7  # steps, after the warm-up
LOUD = 7, 8  # seeds whose rewards are huge, so that even a limit on the sum of all gradients shows
MOST_STEPS = 3000  # that an agent is given to read an option


class Trial:
    """A run whose seed is n meets the same steps, and has the same γ, in any population."""

    def __init__(self, recipe: Any, problem: Problem, seeds: Sequence[int] = (1,)) -> None:
        self.name, self.seeds, self.problem = recipe.settings.algorithm, seeds, problem
        enough = max(EPISODE, 2 * recipe.settings.batch_size)  # for a batch that is drawn without replacement
        self.settings = _Watched(recipe.settings, warmup=min(recipe.settings.warmup, enough))
        low, high = (np.resize(each, len(seeds)) for each in (problem.value_low, problem.value_high))
        gammas = [0.9 - seed / 100 for seed in seeds]
        truth = np.zeros((len(seeds), 1, problem.actions + problem.continuous))
        oracle = None if recipe.settings.oracle == "none" else lambda *_: truth
        setup = Setup(
            lambda _: replace(problem, value_low=low, value_high=high, dataset_steps=0),
            gammas,
            seeds,
            oracle=oracle,
        )
        with self._blaming():
            self.learner: AgentLearner = replace(recipe, settings=self.settings).learner(setup)

    @contextlib.contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            with one_core(uses_torch=True):
                yield
        except Exception as error:
            frames = list(traceback.walk_tb(error.__traceback__))
            if isinstance(error, ValueError) and frames[-1][0].f_globals["__name__"].startswith("agents."):
                raise  # one of our own refusals
            places = [
                f", at line {line} of {Path(frame.f_code.co_filename).name}"
                for frame, line in frames
                if not is_library(frame.f_globals.get("__name__"))
            ]
            raise ValueError(
                f"{self.name} failed in a short trial{''.join(places[-1:])}: {error!r}"
            ) from error

    def _observations(self, time: int, count: int) -> Array:
        low, high = self.problem.low, self.problem.high
        drawn = [
            np.random.default_rng([seed, time]).uniform(low, high, (count, len(low))) for seed in self.seeds
        ]
        return np.array(np.round(drawn) if self.problem.discrete_observations else drawn, np.float32)

    def play(self, steps: int) -> Array:
        """Gives each run's actions, and then its values at a few states."""
        learner, runs, problem = self.learner, len(self.seeds), self.problem
        live, record = np.ones(runs, bool), []
        with self._blaming():
            with learner.training():
                for time in range(learner.task.steps, learner.task.steps + steps):
                    here, there = self._observations(time, 1), self._observations(time + 1, 1)
                    x, ends = learner.encode(here), live & ((time + 1) % EPISODE == 0)
                    record.append(actions := learner.act(x, None, live))
                    rewards = np.sin(np.add(self.seeds, time)) * np.where(np.isin(self.seeds, LOUD), 1e3, 1)
                    learner.observe(
                        Step(
                            live,
                            x,
                            actions,
                            rewards,
                            learner.encode(there),
                            ends,
                            ~live,
                            None,
                            there[:, 0],
                            rewards,
                        )
                    )
            probes = self._observations(0, problem.actions + 2)  # so that axes in the wrong order cannot pass
            with learner.scoring():
                if problem.continuous:
                    record.append(learner.critic().q(probes, learner.critic().policy(probes)))
                else:
                    record.append(learner.q_values(probes, np.ones(probes.shape[:2], bool)))
        return np.concatenate([each.reshape(runs, -1) for each in record], 1)


class _Watched(Settings):
    """Settings that note which of them are read as attributes."""

    def __getattribute__(self, name: str) -> Any:
        object.__getattribute__(self, "__dict__").setdefault("read", set()).add(name)
        return super().__getattribute__(name)


def try_agent(recipe: Any, problem: Problem) -> None:
    name, seeds = recipe.settings.algorithm, (0, 1, 2) if recipe.kind.population else (1,)
    unbroken, broken, resumed = (Trial(recipe, problem, seeds) for _ in range(3))
    steps = unbroken.settings.warmup + BEFORE_SAVING
    first = unbroken.play(steps)
    if not np.array_equal(first, broken.play(steps), equal_nan=True):
        raise ValueError(
            f"{name} gives other numbers each time for the same seed. It may read the clock, use an unseeded "
            "random.Random(), or keep state in a global or in its class; keep state in attributes of self"
        )
    resumed.learner.restore(state := broken.learner.state())
    later = unbroken.play(AFTER_SAVING)
    if not np.array_equal(later, resumed.play(AFTER_SAVING), equal_nan=True):
        raise ValueError(
            f"{name} goes on differently once it is saved and restored, so some of its state is not in its "
            "attributes. A graph that waits for backward, or a view of a tensor made after __init__, is not saved"
        )
    if not recipe.kind.population:
        return
    alone, picked = Trial(recipe, problem), Trial(recipe, problem)
    picked.learner.restore(recipe.state_of_runs(state, [1]))
    beside_others = Trial(recipe, problem, (LOUD[0], 1, LOUD[1])).play(steps)[1]
    # torch's last bit can depend on the number of runs, but never on what the others hold.
    if not (
        np.array_equal(beside_others, first[1], equal_nan=True)
        and np.allclose(alone.play(steps)[0], first[1], 1e-2, 1e-3, equal_nan=True)
        and np.allclose(picked.play(AFTER_SAVING)[0], later[1], 1e-2, 1e-3, equal_nan=True)
    ):
        raise ValueError(
            f"{name} has population = True, but a run's numbers depend on the runs beside it. Give each run its own "
            "weights, add up the runs' losses, and draw from task.random; or leave population out"
        )


def unread(recipe: Any, problem: Problem, names: set[str]) -> set[str]:
    """Those of the usual options that the agent never looks at. `oracle` counts as read once Q* has chosen."""
    trial = Trial(recipe, problem)
    Batch.used.clear()
    trial.settings.read.clear()
    left = names
    while left and trial.learner.task.steps < trial.settings["warmup"] + MOST_STEPS:
        trial.play(2 * EPISODE)
        left = names - (trial.settings.read - {"oracle"}) - ({"oracle"} if "chosen" in Batch.used else set())
    return left


def joins_steps(recipe: Any, problem: Problem) -> bool:
    """Whether it may add up the rewards of several steps. For that it has to look where episodes end."""
    trial = Trial(recipe, problem)
    Batch.used.clear()
    trial.play(trial.settings.warmup + BEFORE_SAVING)
    return "ends" in Batch.used
