"""The options of tasks, and the way from them to a `Task`, to a run folder and back."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from robot_nav.world import ContinuousWorld, SlipperyWorld, World
from train.errors import UserError, unknown
from train.tasks.base import Task
from train.tasks.env_source import EnvMaker, maker_of_object, read_keywords
from train.tasks.gym_task import GymTask, make_gym_task
from train.tasks.robot import ContinuousTask, RobotTask, SlipperyTask

DEFAULT_ENV, SLIPPERY_ENV, CONTINUOUS_ENV = "RobotNav-v0", "RobotNavSlippery-v0", "RobotNavContinuous-v0"
_ROBOTS = {DEFAULT_ENV: World, SLIPPERY_ENV: SlipperyWorld, CONTINUOUS_ENV: ContinuousWorld}


def make_task(env: Any, options: Mapping[str, Any]) -> Task:
    """The task for an env and one value of each option of a task that the user gave.

    `env` is a registered id, or a Gymnasium env, or a class or function that makes one.
    """
    given = {name: value for name, value in options.items() if value is not None}
    time_limit, value_range = given.pop("time_limit", None), given.pop("value_range", None)
    if value_range and value_range[0] >= value_range[1]:
        raise UserError(f"value_range must rise, got {value_range[0]:g} and {value_range[1]:g}")
    keywords = read_keywords(given.pop("env_kwargs", ()))
    if "max_episode_steps" in keywords:
        raise UserError("max_episode_steps is not a keyword of the env; give time_limit")
    if isinstance(env, str) and (robot := env.removeprefix("robot_nav:")) in _ROBOTS:
        for name in given.keys() & keywords.keys():
            raise UserError(f"{name} is given twice: as an option, and in env_kwargs")
        world = _world(robot, given | keywords)
        return _robot_task(world, time_limit or world.time_limit, value_range)
    for name in given:
        raise UserError(f"{name} is an option of the robot, not of {getattr(env, '__name__', env)}")
    if not isinstance(env, str) and (plain := _plain_robot(maker_of_object(env, keywords))):
        return _robot_task(plain[0], time_limit or plain[1], value_range)
    return make_gym_task(env, time_limit, value_range, keywords)


def _world(env: str, options: dict[str, Any]) -> World:
    known = [field.name for field in fields(_ROBOTS[env])]
    for name in options.keys() - set(known):
        if name in (field.name for field in fields(SlipperyWorld)):
            raise UserError(f"{name} is an option of {SLIPPERY_ENV}, not of {env}; choose it with --env")
        raise unknown(f"option of {env}", name, known)
    if "side_reward" in options and "side_goal" not in options:
        raise UserError("side_reward has no effect without a side_goal")
    try:
        return _ROBOTS[env](**options)
    except ValueError as error:
        raise UserError(str(error)) from error


def _robot_task(world: World, time_limit: int, value_range: tuple[float, float] | None) -> RobotTask:
    if isinstance(world, SlipperyWorld):
        return SlipperyTask(SLIPPERY_ENV, time_limit, value_range, world)
    if isinstance(world, ContinuousWorld):
        return ContinuousTask(CONTINUOUS_ENV, time_limit, value_range, world)
    return RobotTask(DEFAULT_ENV, time_limit, value_range, world)


def _plain_robot(maker: EnvMaker) -> tuple[World, int] | None:
    """The world and time limit of an env that is one of the robots, with nothing changed."""
    from robot_nav.copies import has_plain_wrappers, time_limit_of

    with maker() as env:
        world = getattr(env.unwrapped, "world", None)
    is_ours = type(env.unwrapped).__module__.startswith("robot_nav.") and has_plain_wrappers(env)
    return (world, time_limit_of(env) or world.time_limit) if is_ours and isinstance(world, World) else None


def store_task(task: Task) -> dict[str, Any]:
    """A task as JSON can hold it. Code is left out, so that reading a folder never runs any."""
    return {name: value for name, value in asdict(task).items() if not isinstance(value, bytes)}


def read_task(stored: Mapping[str, Any]) -> Task:
    """The inverse of `store_task`, for every format of run folder. It makes no env."""
    values = {name: _with_tuples(value) for name, value in stored.items()}
    if ":" in values["env"] or "pickled_maker" in values:
        raise ValueError("its env names code to run")
    if "world" in values:
        return _robot_task(
            _ROBOTS[values["env"]](**values["world"]), values["time_limit"], values["value_range"]
        )
    return GymTask(**values)


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
