"""Where someone else's env comes from: a registered id with keywords, or an object of the user's own."""

import ast
import functools
import importlib
import json
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from train.errors import UserError, unknown

EnvMaker = Callable[[], gym.Env[Any, Any]]
"""Gives a new env at each call. cloudpickle can carry it to a worker that lacks the user's code."""

_WORDS = {"true": True, "false": False, "null": None}
_SETTLING_STEPS = 3000


def read_keywords(given: Mapping[str, Any] | Iterable[str]) -> dict[str, Any]:
    """An env's keywords, from a mapping or from words such as `is_slippery=false` and `map_name=8x8`."""
    if isinstance(given, Mapping):
        return {name: _plain(name, value) for name, value in given.items()}
    keywords = {}
    for word in [given] if isinstance(given, str) else given:
        name, equals, text = str(word).partition("=")
        if not (equals and name.isidentifier()):
            raise UserError(f"env_kwargs takes NAME=VALUE, got {word!r}")
        if name in keywords:
            raise UserError(f"env_kwargs gives {name} twice")
        keywords[name] = _read_value(text)
    return keywords


def keyword_words(keywords: Mapping[str, Any]) -> tuple[str, ...]:
    """The inverse of `read_keywords`, in the order of the names."""
    return tuple(
        f"{name}={value if isinstance(value, str) and _read_value(value) == value else repr(value)}"
        for name, value in sorted(keywords.items())
    )


def _read_value(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return _WORDS.get(text, text)


def _plain(name: str, value: Any) -> Any:
    """A keyword's value, if a run folder can keep it as text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if not isinstance(value, str) and isinstance(_read_value(repr(value)), str):
        raise UserError(
            f"env_kwargs takes numbers, text and lists of them, but {name} is {value!r}.\n"
            "Pass a function that makes the env as `env` instead."
        )
    return value


def find_spec(env_id: str) -> EnvSpec:
    module, _, name = env_id.rpartition(":")
    try:
        if module:
            importlib.import_module(module)
    except ImportError as error:
        raise UserError(f"cannot import {module} for the env {name}: {error}") from error
    if name not in gym.registry:
        raise unknown("env", name, gym.registry)
    spec = gym.registry[name]
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        # A worker's `__main__` is another module, so the class itself has to travel.
        creator: Any = load_env_creator(spec.entry_point)
        return replace(spec, entry_point=creator)
    return spec


def is_stock(env: Any) -> bool:
    """Whether this is the id of one of our envs or Gymnasium's, registered with no wrappers of the user's choice."""
    spec = gym.registry.get(env) if isinstance(env, str) else None
    if spec is None or spec.additional_wrappers:
        return False
    return str(spec.entry_point).startswith(("gymnasium.", "robot_nav."))


def registered_arguments(spec: EnvSpec) -> str:
    return json.dumps(spec.kwargs, default=lambda value: type(value).__name__, skipkeys=True)


def maker_of_spec(spec: EnvSpec, keywords: Mapping[str, Any]) -> EnvMaker:
    from robot_nav.snapshot import running_normalisers

    with_keywords = replace(spec, kwargs={**spec.kwargs, **keywords})
    maker = functools.partial(gym.make, with_keywords, disable_env_checker=True)
    if not is_stock(spec.id):
        with make_first(maker, spec) as env:
            if running_normalisers(env):
                return maker_of_object(env, {})
    return maker


def maker_of_object(env: Any, keywords: Mapping[str, Any]) -> EnvMaker:
    """From a class, a function that makes an env, or an env, which is copied and so left as it is."""
    from robot_nav.snapshot import CannotCopy, Snapshot, running_normalisers

    if callable(env):
        maker = functools.partial(env, **keywords)
        env = make_first(maker, None)
        is_plain = isinstance(env, gym.Env) and not running_normalisers(env)
        if is_plain and maker().unwrapped is not env.unwrapped:
            return maker
    elif keywords:
        raise UserError("env_kwargs cannot change an env that is made already; pass its class or its id")
    if not isinstance(env, gym.Env):
        raise UserError(
            f"env must be an id, a Gymnasium env, or a class or function that makes one, not {type(env).__name__}"
        )
    try:
        return _settled(env) if running_normalisers(env) else Snapshot(env)
    except CannotCopy as error:
        raise UserError(f"the env cannot be sent to workers.\n{error}") from error


def _settled(env: gym.Env[Any, Any]) -> EnvMaker:
    """A running normaliser would give training and each test episode scales of their own, so all get one."""
    from robot_nav.snapshot import Snapshot, is_untrained, running_normalisers, wrappers_of

    names = " and ".join(type(each).__name__ for each in running_normalisers(env))
    untrained = {type(each) for each in running_normalisers(env) if is_untrained(each)}
    source = f"{_SETTLING_STEPS:,} random steps" if untrained else "the steps that it has seen"
    warnings.warn(f"{names} will keep the statistics of {source} throughout training", stacklevel=2)
    env = Snapshot(env)()
    for wrapper in wrappers_of(env):
        if type(wrapper) in untrained:
            wrapper.update_running_mean = True  # type: ignore[attr-defined]
    env.action_space.seed(0)
    _, info = env.reset(seed=0)
    for _ in range(_SETTLING_STEPS if untrained else 0):
        mask = np.asarray(info["action_mask"], np.int8) if "action_mask" in info else None
        *_, terminated, truncated, info = env.step(env.action_space.sample(mask))
        if terminated or truncated:
            _, info = env.reset()
    return Snapshot(env)


def make_first(maker: EnvMaker, spec: EnvSpec | None) -> gym.Env[Any, Any]:
    """Make an env for the first time. A wrong keyword gets one line, and a bug in the user's code its traceback."""
    try:
        return maker()
    except Exception as error:
        is_call = isinstance(error, TypeError) and re.search(
            "unexpected keyword|missing .* required", str(error)
        )
        if not ((spec and is_stock(spec.id)) or is_call or isinstance(error, gym.error.Error | ImportError)):
            raise
        cause = f"no such choice as {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise UserError(
            f"cannot make {spec.id if spec else 'the env'}: {cause.partition(' was raised')[0]}"
        ) from error


def make_limited(maker: EnvMaker, time_limit: int) -> gym.Env[Any, Any]:
    from robot_nav.copies import time_limit_of, with_time_limit

    env = with_time_limit(maker(), time_limit)
    return env if time_limit_of(env) == time_limit else gym.wrappers.TimeLimit(env, time_limit)


def pickled(thing: object) -> bytes:
    try:
        return bytes(cloudpickle.dumps(thing))
    except TypeError as error:
        raise UserError(
            f"the env cannot be sent to workers: {error}.\nPass a class or a function that makes it from nothing."
        ) from error
