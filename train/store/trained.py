"""Trained agents, loaded from a run folder. Loading reads arrays only, and runs no code from the folder."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from agents.arrays import Array, State, section
from agents.learner import Recipe, Setup
from agents.q_learning.judge import JUDGES_STEPS
from agents.q_learning.recipe import QLearning
from train.config import data_files
from train.config.plan import Arm, Plan, Run
from train.config.plugins import ENV, Plugin
from train.errors import UserError
from train.store import format2
from train.store.folder import RunFolder, read_state, reading, was_saved
from train.store.picking import contents, select

_trained_here: dict[Arm, tuple[Arm, Plugin]] = {}


class TrainedAgent:
    """One run, which learned `task` with `gamma` for `time` ticks of its `clock`, and finished `episode` episodes."""

    def __init__(self, arm: Arm, run: Run, recipe: Recipe, state: State, place: int) -> None:
        """The run is number `place` of the population that `state` is of."""
        self.run, self.gamma, self.settings, self.task = run, run.gamma, arm.settings, arm.task
        self.clock, self.time = arm.clock, int(state["time"])
        self.episode = self.time if arm.clock == "episode" else int(state["tallies/episodes"][place])
        self.diverged, self.uses_torch = bool(state["tallies/diverged"][place]), recipe.uses_torch()
        self._recipe = recipe
        self._learner = recipe.learner(Setup(arm.problem, [run.gamma], [run.seed]))
        self.continuous = self._learner.problem.continuous
        self.scoring, self.critic = self._learner.scoring, self._learner.critic
        self._action_shape: tuple[int, ...] = getattr(arm.task, "action_shape", ())
        with np.errstate(all="ignore"):
            self._learner.restore(recipe.state_of_runs(section("learner", state), [place]))

    @property
    def n_steps(self) -> float:
        """The most steps' rewards that one of its targets holds. `audit` reads it, as of a Stable-Baselines3 model."""
        if not isinstance(recipe := self._recipe, QLearning):
            return 1
        return (
            math.inf if recipe.notes else float(max(recipe.cures.n_step, JUDGES_STEPS * recipe.cures.judge))
        )

    def _rows(self, obs: Any) -> tuple[tuple[int, ...], Array]:
        """The shape of a number for each observation, and the observations as those of a population of one."""
        rows = self.task.rows(obs)
        if not np.isfinite(rows).all():
            raise ValueError("observations must be finite")
        return rows.shape[:-1], rows.reshape(1, -1, rows.shape[-1])

    def q_values(self, obs: Any, action_masks: ArrayLike | None = None) -> Array:
        """The values of every action: (actions,) for one observation, (N, actions) for N.

        Give `action_masks` where only some actions are legal. Some rules' values depend on which.
        With continuous actions, give an action for each observation in their place, to get the values of those.
        """
        if self.continuous:
            return self._values_of(obs, action_masks)
        (leading, batch), actions = self._rows(obs), self._learner.problem.actions
        shape = *leading, actions
        legal = None if action_masks is None else _checked_masks(action_masks, shape).reshape(1, -1, actions)
        if self.diverged or not batch.size:
            return np.full(shape, np.nan, np.float32)
        with np.errstate(all="ignore"), self.scoring():
            q = self._learner.q_values(batch, np.ones(batch.shape[:2], bool), legal)
        return np.array(q).reshape(shape)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Array, None]:
        """The greedy actions among the legal ones, and no state, as a Stable-Baselines3 model gives them."""
        if self.continuous:
            leading, batch = self._rows(observation)
            with self.scoring():
                return self.critic().policy(batch).reshape(*leading, *self._action_shape), None
        q = self.q_values(observation, action_masks)
        if action_masks is not None:
            q = np.where(np.asarray(action_masks, bool), q, -np.inf)
        return np.asarray(q.argmax(-1) + self.task.first_action), None

    def _values_of(self, obs: Any, actions: ArrayLike | None) -> Array:
        leading, batch = self._rows(obs)
        if actions is None or np.size(actions) != batch.shape[1] * self._learner.problem.actions:
            raise ValueError(
                f"q_values needs an action for each observation, in shape {(*leading, *self._action_shape)}"
            )
        with self.scoring():
            return self.critic().q(batch, np.reshape(actions, (1, batch.shape[1], -1))).reshape(leading)

    @property
    def entropy_weight(self) -> float:
        """The weight of the entropy bonus that is part of a soft critic's values. It is 0 for any other."""
        return float(self.critic().entropy_weight[0]) if self.continuous else 0.0

    def sample(self, obs: Any, rng: np.random.Generator) -> tuple[Array, Array]:
        """A soft policy's random actions, and their log-probabilities."""
        leading, batch = self._rows(obs)
        if not self.continuous or not (sample := self.critic().sample):
            raise UserError(f"{self.run.agent} has no random policy; use predict")
        with self.scoring():
            actions, log_probabilities = sample(batch, [rng])
        return actions.reshape(*leading, *self._action_shape), log_probabilities.reshape(leading)

    def module(self) -> Any:
        """A copy of a network agent's Q function, as a `torch.nn.Module` over raw observations."""
        try:
            return self._learner.module()
        except ValueError as error:
            raise UserError(str(error)) from error

    @classmethod
    def load(cls, folder: str | Path, plugin: Any = None, **wanted: Any) -> Self:
        """The one run, but for its seed, that has the `wanted` agent, variant, gamma and seed."""
        plan = RunFolder(folder).plan()
        runs = select(plan, **wanted)
        open_keys = [key for key in Run._fields[:3] if len({getattr(run, key) for run in runs}) > 1]
        if open_keys:
            raise UserError(f"choose one {' and one '.join(open_keys)}. The folder has {contents(runs)}.")
        return next(cls.load_runs(plan, runs[:1], plugin))

    @classmethod
    def load_runs(cls, source: Plan | str | Path, runs: Iterable[Run], plugin: Any = None) -> Iterator[Self]:
        """The agents of several runs of a plan or folder, population by population, each archive read once."""
        plan = source if isinstance(source, Plan) else RunFolder(source).plan()
        wanted, code = set(runs), Plugin.of(plugin)
        for population in plan.populations:
            places = {run: place for place, run in enumerate(population.runs) if run in wanted}
            if not places:
                continue
            wanted -= places.keys()
            arm, recipe = _with_own_code(population.arm, code)
            if not population.archive.exists():
                missing = f"is in {population.archive}, which is missing"
                cause = missing if was_saved(population) else "has not been trained yet"
                raise UserError(f"{contents([*places])} {cause}; run the same train command again")
            state = read_state(population)
            for run, place in places.items():
                with reading(population.archive), data_files.watching(bool(arm.code)) as reads:
                    agent = cls(arm, run, recipe, state, place)
                for name in arm.changed_among(data_files.fingerprints(reads)):
                    raise _has_changed(name, arm)
                yield agent


load_runs = TrainedAgent.load_runs


def _checked_masks(action_masks: ArrayLike, shape: tuple[int, ...]) -> Array:
    """One mask may serve all observations."""
    legal = np.asarray(action_masks, bool)
    if legal.shape not in (shape, shape[-1:]):
        raise ValueError(f"action_masks must have shape {shape}, got {legal.shape}")
    return np.broadcast_to(legal, shape).copy()


def remember(arms: Iterable[Arm], code: Plugin) -> None:
    """Objects that this process was given to train with need not be given again to load their agents."""
    _trained_here.update({arm: (arm, Plugin(objects=code.objects)) for arm in arms if arm.code})


def _with_own_code(arm: Arm, code: Plugin) -> tuple[Arm, Recipe]:
    """Refuses code that is missing, or that is not what the arm was trained with."""
    if not code.file and not code.objects:
        arm, code = _trained_here.get(arm, (arm, code))
    offered = code.offered()
    arm = format2.as_named_in(offered, arm)
    for name, fingerprint in arm.code:
        if name == ENV:  # Its env is not needed for its values, and so is checked only if it is at hand.
            is_at_hand = code.is_from_file(ENV, arm.task.env)
            known = code.env_fingerprints(arm.task.env) if is_at_hand else [fingerprint]
        elif name in offered:
            known = code.fingerprints(name)
        else:
            raise UserError(
                f"{arm.name} uses your own {name!r}; name its file with --plugin, or pass it as plugin="
            )
        if fingerprint not in known:
            raise _has_changed(arm.task.env if name == ENV else name, arm)
    for name in arm.changed_among(code.data_of(dict(arm.code))):
        raise _has_changed(name, arm)
    return arm, code.recipe_of(replace(arm, settings=format2.settings_to_load(arm)))


def _has_changed(name: str, arm: Arm) -> UserError:
    return UserError(
        f"{name} has changed since {arm.name} was trained with it.\n"
        "Restore it as it was, or the agent's numbers would be wrong."
    )
