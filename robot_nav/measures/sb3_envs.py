"""The task that a Stable-Baselines3 model learns, read from its vector env."""

import re
from dataclasses import replace
from typing import Any

import gymnasium as gym
from stable_baselines3.common import atari_wrappers
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from robot_nav.exact.wrapper_check import HARMLESS_WRAPPERS, MADE_TO_CHANGE
from robot_nav.measures.models import sb3_q_network
from robot_nav.measures.testbed import Testbed
from robot_nav.world import World

_HARMLESS_NAMES = {name.rpartition(".")[2] for name in HARMLESS_WRAPPERS}


def testbed_of_model(model: Any, needs_truth: bool = False) -> Testbed:
    """Raises a ValueError if what the model learns is not the task that would be measured."""
    normaliser = model.get_vec_normalize_env()
    if normaliser is not None and normaliser.norm_reward and sb3_q_network(model) is not None:
        raise ValueError("VecNormalize rescales the rewards; pass it norm_reward=False")
    return testbed_of_vec_env(model.get_env(), needs_truth)


def testbed_of_vec_env(envs: VecEnv, needs_truth: bool = False) -> Testbed:
    if needs_truth and (
        kinds := [kind.__name__ for kind in MADE_TO_CHANGE if any(envs.env_is_wrapped(kind))]
    ):
        raise ValueError(f"a wrapper changes the task's observations, actions or rewards: {', '.join(kinds)}")
    if isinstance(envs.unwrapped, DummyVecEnv):
        # A Monitor changes nothing, and may hold an open file, which cannot be copied.
        singles = [env.env if isinstance(env, Monitor) else env for env in envs.unwrapped.envs]
        testbed = Testbed.of_copies([Testbed.of_env(env, needs_truth) for env in singles])
    else:
        testbed = _testbed_from_afar(envs)
    if envs.observation_space != testbed.space:
        raise ValueError("a wrapper changes the task's observations")
    return testbed


def _testbed_from_afar(envs: VecEnv) -> Testbed:
    """For copies that cannot be played from here, such as those in other processes. Wrappers go by their names."""
    if envs.has_attr("unwrapped") and envs.has_attr("get_wrapper_attr"):
        known = {*gym.wrappers.__all__, *vars(atari_wrappers)} - _HARMLESS_NAMES
        for name in sorted(known.intersection(re.findall(r"<(\w+)", "".join(envs.env_method("__str__"))))):
            raise ValueError(f"a wrapper changes the task: {name}")
    worlds: list[Any] = envs.get_attr("world") if envs.has_attr("world") else [None]
    if all(isinstance(world, World) for world in worlds):
        testbeds, own_limits = [Testbed.of_world(world) for world in worlds], envs.get_attr("time_limit", 0)
    else:
        testbeds, own_limits = (
            [Testbed.of_env(env, needs_truth=True) for env in envs.get_attr("unwrapped")],
            [],
        )
    testbed = Testbed.of_copies(testbeds)
    wrapper_limits = envs.get_attr("_max_episode_steps", 0) if envs.has_attr("_max_episode_steps") else []
    return replace(
        testbed, time_limit=min(filter(None, own_limits + wrapper_limits), default=testbed.time_limit)
    )
