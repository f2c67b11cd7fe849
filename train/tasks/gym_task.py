"""Any Gymnasium env as a task."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete

from agents.arrays import Array
from agents.learner import Problem
from robot_nav.measures.declared import knowable
from robot_nav.observation_rows import Part, as_rows
from train.errors import UserError
from train.tasks import env_source
from train.tasks.base import Task

if TYPE_CHECKING:
    from robot_nav.copies import Copies
    from robot_nav.measures.testbed import Testbed


@dataclass(frozen=True)
class GymTask(Task):
    """The fields that take no part in equality say what was found out about the env, once, before training."""

    arguments: str
    """Lets a folder tell when the env has changed: the keywords that it is registered with, or a digest of how it
    plays if it is an object or has a normaliser."""
    actions: int = field(compare=False)
    first_action: int = field(compare=False)
    discrete: bool = field(compare=False)
    low: tuple[float, ...] = field(compare=False)
    high: tuple[float, ...] = field(compare=False)
    step_rewards: tuple[float, float] = field(compare=False)
    """The lowest and highest reward on a step that continues, 0 included."""
    final_rewards: tuple[float, float] = field(compare=False)
    """The same on a terminal step."""
    random_return: float = field(compare=False)
    has_table: bool = field(compare=False)
    reports_success: bool = field(compare=False)
    # Folders of format 1 have none of the fields below. The defaults are what their runs were trained with.
    plays_table: bool = field(default=False, compare=False)
    """Whether the table is the whole task, so that compiled code plays it in place of the env."""
    masked: bool = field(default=False, compare=False)
    parts: tuple[Part, ...] = field(default=(), compare=False)
    categories: tuple[bool, ...] = field(default=(), compare=False)
    """Which numbers of an observation name a category."""
    action_bounds: tuple[tuple[float, ...], ...] = field(default=(), compare=False)
    """The lowest and the highest action, if they are continuous. `actions` then counts the numbers in one."""
    action_shape: tuple[int, ...] = field(default=(), compare=False)
    keywords: tuple[str, ...] = ()
    """The user's `env_kwargs`, as NAME=VALUE."""
    registered: bool = True
    """Whether `env` is an id. If not, it is only the name of an object that the user passed."""
    pickled_maker: bytes = field(default=b"", compare=False, repr=False)
    """Its `EnvMaker`, for workers, which may lack the user's code. It is never stored."""

    @property
    def may_remember(self) -> bool:
        """Our own envs and Gymnasium's do not, and nor does a table."""
        return not (self.plays_table or (self.registered and env_source.is_stock(self.env)))

    def with_code_of(self, fresh: Self) -> Self:
        return replace(self, pickled_maker=fresh.pickled_maker)

    def options(self) -> dict[str, Any]:
        keywords = {"env_kwargs": self.keywords} if self.keywords else {}
        return super().options() | keywords | {"env_arguments": self.arguments}

    @property
    def measures(self) -> tuple[str, ...]:
        evidence = ["q", "returns", "total_reward", "steps", "visited_gaps"]
        return knowable(
            evidence + (["q_star", "targets"] if self.has_table else ["succeeded"] * self.reports_success)
        )

    def problem(self, gammas: Sequence[float]) -> Problem:
        from train.tasks.features import scaled_and_one_hot

        low, high = np.array(self.low, np.float32), np.array(self.high, np.float32)
        features = scaled_and_one_hot(low, high, np.array(self.categories or [self.discrete] * len(low)))
        ranges = np.array([self.value_range or self._values_at(gamma) for gamma in gammas], float)
        is_guessed = not (self.value_range or self.plays_table)
        horizons = np.array([self.horizon(gamma) for gamma in gammas], float) if is_guessed else None
        bounds = np.array(self.action_bounds) if self.action_bounds else None
        return Problem(
            self.actions,
            low,
            high,
            features,
            ranges[:, 0],
            ranges[:, 1],
            self.discrete,
            self.masked,
            bounds,
            horizons,
        )

    def having_met(self, rewards: Array) -> Self:
        step, final = np.reshape(rewards, (2, 2)).tolist()
        step, final = [*step, *self.step_rewards], [*final, *self.final_rewards]
        return replace(self, step_rewards=(min(step), max(step)), final_rewards=(min(final), max(final)))

    def _values_at(self, gamma: float) -> tuple[float, float]:
        """Most values lie between a step's reward for ever and a final reward at once."""
        low = min(self.step_rewards[0] * self.horizon(gamma), self.final_rewards[0])
        high = max(self.step_rewards[1] * self.horizon(gamma), self.final_rewards[1])
        return (low, high) if low < high else (-1.0, 1.0)

    def return_bounds(self, gamma: float) -> tuple[float, float]:
        low, high = np.multiply(self.step_rewards, self.horizon(gamma)) + self.final_rewards
        usual_low, usual_high = self.value_range or self._values_at(gamma)
        return min(float(low), usual_low), max(float(high), usual_high)

    def rows(self, observations: Any) -> Array:
        parts = tuple(Part(*part) for part in self.parts)
        return as_rows(observations, parts or (Part((), () if self.discrete else (len(self.low),)),))

    def failing_return(self) -> float:
        return self.random_return

    def make_env(self) -> gym.Env[Any, Any]:
        env = self._maker()()
        if self.first_action:
            return gym.wrappers.TransformAction(env, lambda a: a + self.first_action, Discrete(self.actions))
        return env

    def copies(self, count: int) -> Copies:
        from robot_nav.copies import GymCopies
        from robot_nav.finite import FiniteCopies

        if self.plays_table and (mdp := self.testbed().mdp) is not None:
            return FiniteCopies(mdp, count, self.time_limit)
        return GymCopies(self._maker(), count, self.time_limit, self.masked)

    def testbed(self) -> Testbed:
        return _testbed(self, self.pickled_maker, self.has_table, self.masked, self.reports_success)

    def check(self, gammas: Sequence[float], seeds: Sequence[int], starts: int) -> None:
        super().check(gammas, seeds, starts)
        if 1 in gammas and not self.has_table and self.step_rewards[1] > 0:
            warnings.warn(
                f"{self.env} pays rewards on the way, so at gamma = 1 its values are infinite if an episode can "
                "go on for ever. The time limit does not end it for Q-learning.",
                stacklevel=2,
            )

    def _maker(self) -> env_source.EnvMaker:
        if code := self.pickled_maker or _OBJECTS.get(self):
            maker: env_source.EnvMaker = cloudpickle.loads(code)
            return maker
        if not self.registered:
            raise UserError(
                f"{self.env} was passed as an object, and a run folder keeps no code.\n"
                "Score its agents from Python, with robot_nav.measure(agent, env=...)."
            )
        maker = env_source.maker_of_spec(
            env_source.find_spec(self.env), env_source.read_keywords(self.keywords)
        )
        return functools.partial(env_source.make_limited, maker, self.time_limit)


_OBJECTS: dict[GymTask, bytes] = {}
"""The envs that this process was given as objects, so that agents loaded from their folders find them again."""


def make_gym_task(
    env: Any, time_limit: int | None, value_range: tuple[float, float] | None, keywords: Mapping[str, Any]
) -> GymTask:
    """Make the env, and find out what a learner needs to know about it."""
    from robot_nav.copies import DEFAULT_TIME_LIMIT, time_limit_of
    from robot_nav.snapshot import Snapshot
    from train.tasks.probe import probe

    spec = env_source.find_spec(env) if isinstance(env, str) else None
    maker = env_source.maker_of_spec(spec, keywords) if spec else env_source.maker_of_object(env, keywords)
    with env_source.make_first(maker, spec) as first:
        name = spec.id if spec else first.spec.id if first.spec else type(first.unwrapped).__name__
        limit = time_limit or time_limit_of(first) or DEFAULT_TIME_LIMIT
    is_copied = isinstance(maker, Snapshot)
    maker = functools.partial(env_source.make_limited, maker, limit)
    found, digest = probe(name, maker)
    task = GymTask(
        name,
        limit,
        value_range,
        env_source.registered_arguments(spec) if spec and not is_copied else digest,
        **found,
        keywords=env_source.keyword_words(keywords),
        registered=spec is not None,
        pickled_maker=env_source.pickled(maker),
    )
    if spec is None:
        _OBJECTS[task] = task.pickled_maker
    return task


@functools.lru_cache(maxsize=8)
def _testbed(task: GymTask, *_what_equality_ignores: object) -> Testbed:
    from robot_nav.exact import NoGroundTruth, ground_truth
    from robot_nav.finite import FiniteMDP, read_table
    from robot_nav.measures.testbed import Testbed

    maker = task._maker()
    env = maker()
    try:
        truth = ground_truth(env) if task.has_table else None
    except NoGroundTruth as error:
        raise UserError(f"{task.env} has changed since it was trained on: {error}") from error
    finally:
        env.close()
    if isinstance(truth, FiniteMDP) and truth.has_masks and not task.masked:  # as in folders of format 1
        truth = read_table(env.get_wrapper_attr("P"), truth.starts)
    return Testbed(truth, env.observation_space, task.time_limit, maker, task.masked, task.reports_success)
