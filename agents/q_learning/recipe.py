"""Q-learning from parts, as a recipe: how it is made, tried out, sized and tuned."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from agents.approximators.network.networks import Networks
from agents.arrays import State, prefixed, section
from agents.fused.memory import Memory
from agents.learner import Problem, Recipe, Setup
from agents.options import IDLE_ON_A_DATASET, Option, Search, Settings
from agents.q_learning.learner import QLearner
from agents.q_learning.offline import OfflineQLearner
from agents.q_learning.parts import Parts
from agents.rules import RULES


@dataclass(frozen=True)
class QLearning(Parts, Recipe):
    def learner(self, setup: Setup) -> QLearner:
        return (OfflineQLearner if setup.on_dataset else QLearner)(self, setup)

    def state_of_runs(self, state: State, runs: Sequence[int]) -> State:
        count = len(state["passes"])
        blocks = {
            name: np.concatenate(array.reshape(count, len(array) // count, *array.shape[1:])[list(runs)])
            for name, array in state.items()
            if not name.startswith("memory/")
        }
        return blocks | prefixed("memory", Memory.state_of_runs(section("memory", state), runs))

    def try_out(self, problem: Problem) -> None:
        if problem.continuous:
            raise ValueError(
                "Q-learning takes a max over discrete actions, and this task's are continuous; try --agent td3"
            )
        self.check_use(on_dataset=bool(problem.dataset_steps))
        if self._has_own_rule:
            # Masks can leave any number of actions.
            for actions in range(problem.actions, 0, -1) if problem.masked else [problem.actions]:
                self._try_rule(actions)
        if issubclass(self.approximator, Networks):
            self.approximator.try_out(self.settings, problem)
        elif not self.approximator.declares_options():
            self._try_approximator(problem)

    @property
    def _has_own_rule(self) -> bool:
        return self.rule is not RULES.get(self.settings.rule)

    def _try_rule(self, actions: int) -> None:
        """A rule is given all runs and all of their batches at once, and must not mix them."""
        rows = 2 if self.reads in ("pair", "previous", "errors") else self.estimators * max(self.copies, 1)
        rows *= 2 if self.reads == "both" else 1
        q, others = np.random.default_rng(0).random((2, rows, 3, 7, actions), np.float32)
        name, rule = self.settings.rule, self.bound_rule(np.ones(3, np.float32))
        try:
            values = np.array(rule(q.copy()))
        except Exception as error:
            raise ValueError(f"rule {name} failed on values of shape {q.shape}: {error!r}") from error
        if values.shape not in ((self.estimators, 3, 7), (1, 3, 7)):
            raise ValueError(
                f"rule {name} must drop the last axis, the actions: from shape {q.shape} it gave {values.shape}"
            )
        if not np.array_equal(rule(q.copy()), values, equal_nan=True):
            raise ValueError(
                f"rule {name} gives other values each time; to draw at random or count, write an agents.Agent"
            )
        for scale in (1, 100, -100, 0.01):
            mixed = others * np.float32(scale)
            mixed[:, 1, 3] = q[:, 1, 3]
            if not np.allclose(np.asarray(rule(mixed))[:, 1, 3], values[:, 1, 3], 1e-5, 1e-7, equal_nan=True):
                raise ValueError(
                    f"rule {name} mixes the values of different states and runs, as q.std() does with no axis. "
                    "Name the axis: -1 for the actions, or 0 for the estimators"
                )

    def _try_approximator(self, problem: Problem) -> None:
        """Compiled code reads its values without checking, so a wrong shape would give nonsense and no error."""
        learner = self.learner(Setup(lambda _: problem, [0.5] * problem.runs, range(problem.runs)))
        states = problem.actions + 2  # so that axes in the wrong order cannot pass
        inputs = learner.encode(np.tile(problem.low, (problem.runs, states, 1)))
        shape = np.shape(learner.approximator.predict(inputs, np.ones(inputs.shape[:2], np.bool_)))
        if shape != (expected := (self.estimators, problem.runs, states, problem.actions)):
            raise ValueError(
                f"{self.settings.approximator}.predict must give (estimators, runs, B, actions), here {expected}, "
                f"but gave {shape}"
            )

    def idle_among(self, names: Collection[str], problem: Problem) -> set[str]:
        idle = self.approximator.idle_on(problem)
        if problem.dataset_steps:  # An update is one batch, and no episode is newer than another.
            idle = idle | IDLE_ON_A_DATASET | {"updates", "learn_every", "replay_window"}
            idle |= {"replay_episodes"} if self.settings.get("side_by_side") else set()
        return idle.intersection(names)

    def in_effect(self) -> Settings:
        return Settings(
            self.settings,
            data=self.data,
            estimators=max(self.estimators, self.copies * (self.reads == "copies")),
        )

    def own_options(self) -> Mapping[str, Option]:
        return {**self.approximator.keyword_options(), **(self.rule.options if self._has_own_rule else {})}

    def search_space(self) -> dict[str, Search]:
        """Each option with a declared range, but for the cures that are switched off."""
        changes = self.approximator.search_changes(self.settings)
        ranges = {
            name: changes.get(name, option.search)
            for name, option in sorted(self.options.items())
            if not (option.cure and self.settings[name] == option.default)
        }
        if not self.approximator.declares_options():  # It is offered every option, and most read these few.
            of_others = {"bins", "neighbours", "bandwidth", "init_scale"}
            ranges = {name: search for name, search in ranges.items() if name not in of_others}
        return {name: search for name, search in ranges.items() if search}

    def usual_population(self, in_step: bool) -> int:
        return self.approximator.usual_population

    def uses_torch(self, device: str = "cpu") -> bool:
        return self.approximator.uses_torch(self.settings, device)

    def run_bytes(self, problem: Problem, steps: float, scored: int) -> float:
        stored = min(steps, 2 * (self.memory_limit or math.inf))
        row = 4 * (2 * problem.n_features + 2 * problem.actions + 8)
        batch = self.settings.get("batch_size", 0) * problem.actions + self.settings.get("replay_episodes", 0)
        batch *= self.cures.n_step
        functions = (self.estimators + self.cures.judge) * (1 + self.copies / 4)
        scoring = scored * (8 * problem.n_features + 32 * self.estimators * problem.actions)
        if problem.dataset_steps:  # The runs share its steps, unless the approximator is made of them.
            scoring += 16 * self.notes * problem.dataset_steps
            stored = problem.dataset_steps * self.approximator.keeps_steps()
        own = self.approximator.bytes_needed(self.settings, problem, stored)
        return float(3 * row * stored + functions * (own + 4 * row * min(batch, 4096 * steps)) + scoring)
