"""Any Gymnasium env with vector or discrete observations and discrete actions, as a task."""

import importlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Discrete

from agents.arrays import Array
from agents.problem import Problem
from train.errors import UserError, unknown
from train.tasks.base import Scorer, Task
from train.tasks.probe import probe

DEFAULT_TIME_LIMIT = 200


@dataclass(frozen=True)
class GymTask(Task):
    actions: int
    first_action: int
    discrete: bool
    low: tuple[float, ...]
    high: tuple[float, ...]
    step_rewards: tuple[float, float]
    """The lowest and highest reward on a step that continues, 0 included."""
    final_rewards: tuple[float, float]
    """The same on a terminal step."""
    random_return: float
    has_table: bool
    reports_success: bool
    arguments: str
    """The keywords that the env is registered with, so that a folder can tell when they change."""
    spec: bytes = field(default=b"", compare=False)
    """Pickled for workers, which may not have the env registered. It is never stored."""

    seed_bits = 32  # envs that seed numpy's legacy generator take no more

    @classmethod
    def of(cls, env_id: str, time_limit: int | None, value_range: tuple[float, float] | None) -> Self:
        spec = _find(env_id)
        limit = time_limit or spec.max_episode_steps or DEFAULT_TIME_LIMIT
        try:
            env = gym.make(spec, max_episode_steps=limit)
        except (gym.error.Error, ImportError, TypeError) as error:
            raise UserError(f"cannot make {env_id}: {str(error).splitlines()[0]}") from error
        arguments = json.dumps(spec.kwargs, default=lambda value: type(value).__name__, skipkeys=True)
        with env:
            found = probe(env_id, env)
        return cls(spec.id, limit, value_range, **found, arguments=arguments, spec=cloudpickle.dumps(spec))

    def options(self) -> dict[str, Any]:
        return super().options() | {"env_arguments": self.arguments}

    def problem(self, gammas: Sequence[float]) -> Problem:
        low, high = np.array(self.low, np.float32), np.array(self.high, np.float32)

        def features(observations: Array) -> Array:
            if self.discrete:
                return np.asarray(observations == np.arange(low[0], high[0] + 1), np.float32)
            return np.asarray((observations - low) * (2 / (high - low)) - 1, np.float32)

        ranges = np.array([self.value_range or self._values_at(gamma) for gamma in gammas])
        return Problem(self.actions, low, high, features, ranges[:, 0], ranges[:, 1], self.discrete)

    def _values_at(self, gamma: float) -> tuple[float, float]:
        """A value lies between a step's reward for ever and a final reward at once."""
        low = min(self.step_rewards[0] / (1 - gamma), self.final_rewards[0])
        high = max(self.step_rewards[1] / (1 - gamma), self.final_rewards[1])
        return (low, high) if low < high else (-1.0, 1.0)

    def make_env(self, time_limit: int | None = None) -> gym.Env[Any, Any]:
        spec = cloudpickle.loads(self.spec) if self.spec else _find(self.env)
        env = gym.make(spec, time_limit or self.time_limit, True)
        if self.first_action:
            return gym.wrappers.TransformAction(env, lambda a: a + self.first_action, Discrete(self.actions))
        return env

    def make_envs(self, count: int) -> gym.vector.VectorEnv[Any, Any, Any]:
        return gym.vector.SyncVectorEnv([self.make_env] * count)

    def scorer(self, gammas: Sequence[float], seeds: Sequence[int], starts: int) -> Scorer:
        from train.tasks.scorers import RolloutScorer, TableScorer

        return (TableScorer if self.has_table else RolloutScorer)(self, gammas, seeds, starts)

    def check(self, gammas: Sequence[float], seeds: Sequence[int], starts: int) -> None:
        if 1 in gammas:
            raise UserError(f"gamma must be below 1 on {self.env}, whose values may otherwise be infinite")


def _find(env_id: str) -> EnvSpec:
    module, _, name = env_id.rpartition(":")
    try:
        if module:
            importlib.import_module(module)
    except ImportError as error:
        raise UserError(f"cannot import {module} for the env {name}: {error}") from error
    if name not in gym.registry:
        raise unknown("env", name, gym.registry)
    return gym.registry[name]
