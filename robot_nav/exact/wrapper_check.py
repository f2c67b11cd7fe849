"""Whether what surrounds an env leaves its task as it is. A time limit does: Q* knows of none."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np

from robot_nav.exact.errors import NoGroundTruth
from robot_nav.exact.trials import Guide, mask_in, play, spare_copy

Env = gym.Env[Any, Any]

# By name, so that Stable-Baselines3 need not be imported.
HARMLESS_WRAPPERS = {
    "gymnasium.wrappers.common.Autoreset",
    "gymnasium.wrappers.common.OrderEnforcing",
    "gymnasium.wrappers.common.PassiveEnvChecker",
    "gymnasium.wrappers.common.RecordEpisodeStatistics",
    "gymnasium.wrappers.common.TimeLimit",
    "gymnasium.wrappers.rendering.AddWhiteNoise",
    "gymnasium.wrappers.rendering.HumanRendering",
    "gymnasium.wrappers.rendering.ObstructView",
    "gymnasium.wrappers.rendering.RecordVideo",
    "gymnasium.wrappers.rendering.RenderCollection",
    "stable_baselines3.common.monitor.Monitor",
}
MADE_TO_CHANGE: dict[type[Any], str] = {
    gym.ObservationWrapper: "observations",
    gym.ActionWrapper: "actions",
    gym.RewardWrapper: "rewards",
}


def check_wrappers(env: Env, guide: Guide) -> None:
    """Raise NoGroundTruth if a wrapper changes the task. An unknown one is played beside the bare env."""
    bare = env.unwrapped
    while isinstance(env, gym.Wrapper):
        kind = type(env)
        if f"{kind.__module__}.{kind.__name__}" not in HARMLESS_WRAPPERS and (
            changed := _changed_by(env, bare, guide)
        ):
            raise NoGroundTruth(f"the wrapper {kind.__name__} changes the task's {changed}")
        env = env.env


def check_subclass(bare: Env, ours: type[Any], guide: Guide) -> None:
    """Raise NoGroundTruth if a subclass of one of our envs steps in a way of its own."""
    if type(bare).step is not ours.step:
        plain = spare_copy(bare)
        plain.__class__ = ours
        if changed := _difference(spare_copy(bare), plain, guide):
            raise NoGroundTruth(f"{type(bare).__name__} changes the {changed} of {ours.__name__}")


def _changed_by(wrapper: gym.Wrapper[Any, Any, Any, Any], bare: Env, guide: Guide) -> str | None:
    for kind, part in MADE_TO_CHANGE.items():
        if isinstance(wrapper, kind):
            return part
    if wrapper.observation_space != wrapper.env.observation_space:
        return "observations"
    if wrapper.action_space != wrapper.env.action_space:
        return "actions"
    inside = spare_copy(bare)
    try:
        alone = copy.deepcopy(wrapper, {id(wrapper.env): inside, id(bare): inside})
    except (TypeError, copy.Error) as error:
        raise NoGroundTruth(
            f"the wrapper {type(wrapper).__name__} cannot be copied to try it out ({error}). "
            "If it leaves the task as it is, pass env.unwrapped"
        ) from error
    return _difference(alone, spare_copy(bare), guide)


def _difference(env: Env, plain: Env, guide: Guide) -> str | None:
    """The first thing in which two envs differ, given the same seeds and actions."""
    assert isinstance(plain.action_space, gym.spaces.Discrete)
    try:
        for step in play(env, guide):
            if step.seed is not None:
                observation, info = plain.reset(seed=step.seed)
                if not np.array_equal(step.observation, observation):
                    return "starts or observations"
            if not np.array_equal(np.asarray(step.legal), np.asarray(mask_in(info))):
                return "legal actions"
            observation, reward, terminated, _, info = plain.step(step.action + int(plain.action_space.start))
            if not np.array_equal(step.next_observation, observation):
                return "moves or observations"
            if not np.isclose(step.reward, float(reward), rtol=1e-6, atol=0):
                return "rewards"
            if step.terminated != terminated:
                return "endings"
    except (ValueError, IndexError) as error:  # The guide was shown something that is no observation.
        return f"observations ({error})"
    return None
