"""From a user's model and env to the critic and the task, for `measure`, `check` and the callback alike."""

import copy
import sys
import warnings
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from robot_nav.copies import EnvCopies
from robot_nav.critics import Critic, as_critic, has_parameter, is_our_agent, is_sb3_model, with_normaliser
from robot_nav.exact import ground_truth
from robot_nav.exact.lookup import HARMLESS_VECTOR_WRAPPERS
from robot_nav.luck import own_random_state
from robot_nav.measures.base import Array, PopulationCritic, PopulationQ
from robot_nav.measures.testbed import Testbed, env_of_world
from robot_nav.observation_rows import from_rows
from robot_nav.snapshot import (
    CannotCopy,
    Env,
    EnvMaker,
    Snapshot,
    affordable_copies,
    is_untrained,
    running_normalisers,
)
from robot_nav.world import DEFAULT_WORLD, World

_WITHIN_THE_ENV = object()  # Stands for a `VecNormalize` that is played as part of the env.


def critic_and_testbed(
    model: Any,
    gamma: float | None = None,
    world: World | None = None,
    env: Any = None,
    known: Testbed | None = None,
    **teaching: Any,
) -> tuple[Critic, Testbed]:
    """`teaching` goes to `as_critic`. `known` is an earlier testbed of the same env, which spares its trials."""
    if world is not None and env is not None:
        raise ValueError("give either world or env, since an env has a world of its own")
    if world is not None and not isinstance(world, World):
        raise ValueError(f"world must be a robot_nav.World, got {world!r}; an env goes in env=")
    if world is None and env is None and is_sb3_model(model):
        env = model.get_env()
    normaliser = None
    if hasattr(env, "env_is_wrapped"):
        env, normaliser = _read_vec_env(env, model)
    if env is not None:
        testbed = _testbed_of_env(env, model, known)
    elif world is None and is_our_agent(model):
        testbed = model.task.testbed()
    else:
        testbed = Testbed.of_world(world or _default_world(model))

    critic = as_critic(model, gamma, space=testbed.space, **teaching)
    if normaliser is _WITHIN_THE_ENV:
        return replace(critic, normalise=None, reward=None), testbed
    # A model's own normaliser knows how it was taught. One for evaluation often leaves the rewards alone.
    if is_sb3_model(model) and model.get_vec_normalize_env() is not None:
        return replace(with_normaliser(critic, normaliser), reward=critic.reward), testbed
    return with_normaliser(critic, normaliser), testbed


def _read_vec_env(envs: Any, model: Any) -> tuple[list[Env], Any]:
    from stable_baselines3.common.vec_env import unwrap_vec_normalize  # It loads torch.

    from robot_nav.measures.vec_envs import read_vec_env

    singles, normaliser = read_vec_env(envs, is_sb3_model(model))
    if normaliser is not None or unwrap_vec_normalize(envs) is None:
        return singles, normaliser
    if hasattr(model, "replay_buffer"):
        raise ValueError(
            "the model learns from what is under its VecNormalize, so it acts on what a wrapper around that "
            "changes but never learns from it. Make VecNormalize the outermost wrapper."
        )
    return singles, _WITHIN_THE_ENV


def _default_world(model: Any) -> World:
    if is_sb3_model(model):
        robot = env_of_world(DEFAULT_WORLD)
        if (model.observation_space, model.action_space) != (robot.observation_space, robot.action_space):
            raise ValueError("the model has no env, as after loading; pass the one that it learned as env=")
        warnings.warn(
            "the model has no env, so it is scored in the default world. If it learned another, pass env=.",
            stacklevel=4,
        )
    return DEFAULT_WORLD


def _testbed_of_env(given: Any, model: Any, known: Testbed | None) -> Testbed:
    is_maker = isinstance(given, str) or callable(given)
    maker = (lambda: gym.make(given)) if isinstance(given, str) else given
    envs = given if isinstance(given, list) else _singles(maker() if is_maker else given)
    if is_maker and (fresh := [each for each in running_normalisers(envs[0]) if is_untrained(each)]):
        raise ValueError(
            f"a new {type(fresh[0]).__name__} lacks the statistics that the critic learned with. "
            "Pass the env that it was trained on, and not a way to make one."
        )
    masked = not is_sb3_model(model) or has_parameter(model.predict, "action_masks")
    if masked and is_sb3_model(model) and envs[0].has_wrapper_attr("action_masks"):
        envs = [_MasksInInfo(env) for env in envs]
    try:
        make_env: EnvMaker = _staggered(Snapshot(*envs)) if len(envs) == 1 else Snapshot(*envs)
    except CannotCopy:
        if not is_maker or maker().unwrapped is envs[0].unwrapped:
            raise
        make_env = maker
    if known is not None:
        return replace(known, make_env=make_env)
    return Testbed.of_env(*envs, masked=masked, make_env=make_env)


def _staggered(snapshot: Snapshot) -> Snapshot:
    """If an env goes on to another start at each reset, whatever the seed, each copy is one reset further on."""
    copies, only = EnvCopies(snapshot, 1, sys.maxsize, masked=False), np.ones(1, bool)

    def start() -> Any:
        with own_random_state(0):
            copies.reset(only, np.zeros(1, np.uint64))
        return copy.deepcopy(copies.seen[0])

    if data_equivalence(start(), start()):
        return snapshot
    env, later = snapshot(), []
    for seed in range(affordable_copies(snapshot)):
        later.append(Snapshot(env)())
        env.reset(seed=seed)
    return Snapshot(*later)


def _singles(env: Any) -> list[Env]:
    if isinstance(env, gym.Env):
        return [env]
    if isinstance(env, HARMLESS_VECTOR_WRAPPERS):
        return _singles(env.env)
    if isinstance(env, gym.vector.SyncVectorEnv):
        return list(env.envs)
    ground_truth(env)  # It refuses any other than the robot's own vector env, and says why.
    return [env_of_world(env.world, env.time_limit)]


def as_population(model: Any, space: gym.Space[Any], actions: Any) -> PopulationQ | PopulationCritic:
    """One model as a population of one run, which is what evaluators take.

    `space` is that of the observations, and `actions` is their space or their number.
    """
    critic = as_critic(model, getattr(model, "gamma", 1.0), space=space)
    if critic.table is None:
        return _with_policy(critic, space, getattr(actions, "shape", (-1,)))
    count = int(getattr(actions, "n", actions))

    def q_function(observations: Array, live: Array, legal: Array | None = None) -> Array:
        """The model is never asked about padding."""
        q, rows = np.zeros((*live.shape, count)), observations[live]
        if len(rows):
            given = critic.q_values(from_rows(rows, space), None if legal is None else legal[live])
            if given.shape != (len(rows), count):
                asked = (len(rows), *(rows.shape[1:] if space.shape is None else space.shape))
                raise ValueError(
                    f"q_function must map shape {asked} to {len(rows), count}, but gave {given.shape}"
                )
            q[live] = given
        return q

    return q_function


def _with_policy(critic: Critic, space: gym.Space[Any], action_shape: tuple[int, ...]) -> PopulationCritic:
    def q(observations: Array, actions: Array) -> Array:
        own = actions[0].reshape(len(actions[0]), *action_shape)
        return critic.values(from_rows(observations[0], space), own)[None]

    def sample(observations: Array, generators: Any) -> tuple[Array, Array]:
        actions, log_probabilities = critic.act(from_rows(observations[0], space), generators[0])
        return actions.reshape(1, len(actions), -1), log_probabilities[None]

    def policy(observations: Array) -> Array:
        return sample(observations, [None])[0]

    return PopulationCritic(q, policy, sample if critic.entropy_weight else None, critic.entropy_weight)


class _MasksInInfo(gym.Wrapper[Any, Any, Any, Any]):
    """sb3-contrib's models ask a method for the masks."""

    def reset(self, **keywords: Any) -> Any:
        return self._with_masks(*self.env.reset(**keywords))

    def step(self, action: Any) -> Any:
        return self._with_masks(*self.env.step(action))

    def _with_masks(self, *given: Any) -> Any:
        return *given[:-1], given[-1] | {"action_mask": self.env.get_wrapper_attr("action_masks")()}
