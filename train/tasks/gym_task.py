"""Any Gymnasium env with vector or discrete observations and discrete actions, as a task."""

import importlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Discrete

from agents.arrays import Array
from agents.problem import Problem
from agents.theory import read_mdp
from train.errors import UserError, unknown
from train.tasks.base import Scorer, Task

DEFAULT_TIME_LIMIT = 200
PROBE_STEPS = 3000
MAX_INPUTS = 2048
SPREAD = 4.0  # standard deviations of random play that stand in for a missing bound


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
    spec: EnvSpec | None = field(default=None, compare=False)
    """Travels to workers, which may not have the env registered. It is never stored."""

    @classmethod
    def probe(cls, env_id: str, time_limit: int | None, value_range: tuple[float, float] | None) -> Self:
        """Learn an env's scales from its spaces, its table of rewards and some random play."""
        spec = _find(env_id)
        limit = time_limit or spec.max_episode_steps or DEFAULT_TIME_LIMIT
        try:
            env = gym.make(spec, max_episode_steps=limit)
        except (gym.error.Error, ImportError, TypeError) as error:
            raise UserError(f"cannot make {env_id}: {str(error).splitlines()[0]}") from error
        with env:
            observations, actions = _checked_spaces(env_id, env)
            seen, outcomes = _random_play(env)
            if read_mdp(env) is not None:
                table: Any = env.get_wrapper_attr("P")
                moves = (table[s][a] for s in range(len(table)) for a in range(actions.n))
                outcomes += [(reward, ended) for move in moves for _, _, reward, ended in move]
        if isinstance(observations, Discrete):
            low, high = np.array([[observations.start], [observations.start + observations.n - 1]], float)
        else:
            spread = SPREAD * np.where(seen.std(0) > 0, seen.std(0), 1)
            bounded = (
                (observations.low > -1e6) & (observations.high < 1e6) & (observations.low < observations.high)
            )
            low = np.where(bounded, observations.low, seen.mean(0) - spread)
            high = np.where(bounded, observations.high, seen.mean(0) + spread)
        step, final = ([0.0, *(float(r) for r, ended in outcomes if ended == last)] for last in (False, True))
        return cls(
            *(spec.id, limit, value_range, int(actions.n), int(actions.start)),
            *(isinstance(observations, Discrete), tuple(low.tolist()), tuple(high.tolist())),
            *((min(step), max(step)), (min(final), max(final)), spec),
        )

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
        env = gym.make(self.spec or _find(self.env, may_import=False), time_limit or self.time_limit, True)
        if self.first_action:
            return gym.wrappers.TransformAction(env, lambda a: a + self.first_action, Discrete(self.actions))
        return env

    def make_envs(self, count: int) -> gym.vector.VectorEnv[Any, Any, Any]:
        return gym.vector.SyncVectorEnv([self.make_env] * count)

    def scorer(self, gammas: Sequence[float], seeds: Sequence[int], starts: int) -> Scorer:
        from train.tasks.scorers import RolloutScorer, TableScorer

        with self.make_env() as env:
            mdp = read_mdp(env)
        if mdp is None:
            return RolloutScorer(self.make_env, self.time_limit, gammas, seeds, starts)
        return TableScorer(mdp, self.time_limit, gammas, seeds, starts)

    def check(self, gammas: Sequence[float], seeds: Sequence[int], starts: int) -> None:
        if 1 in gammas:
            raise UserError(f"gamma must be below 1 on {self.env}, whose values may otherwise be infinite")


def _find(env_id: str, may_import: bool = True) -> EnvSpec:
    module, _, name = env_id.rpartition(":")
    try:
        if module and may_import:
            importlib.import_module(module)
    except ImportError as error:
        raise UserError(f"cannot import {module} for the env {name}: {error}") from error
    if name not in gym.registry:
        raise unknown("env", name, gym.registry)
    return gym.registry[name]


def _checked_spaces(env_id: str, env: gym.Env[Any, Any]) -> tuple[Box | Discrete[Any], Discrete[Any]]:
    observations, actions = env.observation_space, env.action_space
    if not isinstance(actions, Discrete):
        raise UserError(f"{env_id} has {type(actions).__name__} actions, but Q-learning needs Discrete ones")
    if not isinstance(observations, Box | Discrete) or len(observations.shape or ()) != isinstance(
        observations, Box
    ):
        kind = f"{type(observations).__name__}{observations.shape or ''}"
        raise UserError(
            f"{env_id} has {kind} observations, but only vectors and Discrete ones can be learned"
        )
    if (size := gym.spaces.flatdim(observations)) > MAX_INPUTS:
        raise UserError(f"{env_id} has {size} inputs or states, and the limit is {MAX_INPUTS}")
    return observations, actions


def _random_play(env: gym.Env[Any, Any]) -> tuple[Array, list[tuple[Any, bool]]]:
    """The observations, and each step's reward and whether it was terminal."""
    env.action_space.seed(0)
    seen, outcomes = [env.reset(seed=0)[0]], []
    with warnings.catch_warnings(action="ignore"):
        for _ in range(PROBE_STEPS):
            observation, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            outcomes.append((reward, bool(terminated)))
            seen.append(np.copy(env.reset()[0] if terminated or truncated else observation))
    return np.array(seen, np.float64), outcomes
