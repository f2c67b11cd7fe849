"""`robot-nav play`: drive the robot with the keyboard."""

import argparse
from dataclasses import replace

from agents.options import Option
from train.commands._flags import add_flags, read_flags
from train.commands._viewing import STARTS, require_display
from train.config.options import TASK
from train.errors import UserError
from train.tasks.catalogue import CONTINUOUS_ENV, DEFAULT_ENV, SLIPPERY_ENV, make_task
from train.tasks.robot import RobotTask

_USUAL_GAMMA = 0.9


def _single(*names: str) -> dict[str, Option]:
    return {name: replace(TASK[name], many=False) for name in names}


ENV = {"env": Option(DEFAULT_ENV, "the robot", choices=(DEFAULT_ENV, SLIPPERY_ENV, CONTINUOUS_ENV))}
GAMMA = {"gamma": Option(float, f"discounts the score (default: {_USUAL_GAMMA})", high=1, above_low=True)}
# Nothing is swept here, and step costs and noise play no part in the score.
WORLD = _single("goal", "goal_radius", "obstacle", "obstacle_size", "step_length", "time_limit")
SLIPPERY = _single("cells", "slip", "side_goal", "side_reward")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser.add_argument_group("the world"), ENV | WORLD)
    add_flags(parser.add_argument_group(f"with --env {SLIPPERY_ENV}"), SLIPPERY | GAMMA)
    add_flags(parser.add_argument_group("the starts"), STARTS)


def main(args: argparse.Namespace) -> None:
    flags = read_flags(args, ENV | GAMMA | STARTS)
    task = make_task(flags["env"], read_flags(args, WORLD | SLIPPERY))
    assert isinstance(task, RobotTask)
    if flags["gamma"] and task.env != SLIPPERY_ENV:
        raise UserError(f"gamma has no effect on {task.env}, where a trip is scored by its length")
    require_display()

    from train.views.viewer import scene
    from train.views.viewer.game import Game

    poses = scene.starts([task.world], flags["start_seed"], flags["start"], flags["heading"])
    game = Game(task.world, task.time_limit, poses, flags["gamma"] or _USUAL_GAMMA)
    scene.run(game, "robot-nav play")
    if game.finished:
        print(game.score)
