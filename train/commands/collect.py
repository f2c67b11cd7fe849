"""`robot-nav collect`: record a policy's steps as a Minari dataset."""

import argparse
from dataclasses import replace

from agents.options import Option
from train.commands._flags import add_flags, given, read_flags
from train.commands._viewing import PICKS
from train.config.options import PLACE, SWEEP, TASK, read_values
from train.errors import UserError

GAMMA = 0.9
OPTIONS = {
    "dataset": Option(str, "the new dataset's name, such as robot/expert-v0"),
    "policy": Option("random", "random, expert (which follows Q*), or a folder that robot-nav train wrote"),
    "noise": Option(0.0, "chance of a random action in place of the policy's", high=1),
    "steps": replace(SWEEP["steps"], default=10_000, help="steps to record"),
    "gamma": replace(PICKS["gamma"], help=f"the expert's discount factor (default: {GAMMA}), or the run's"),
    "seed": Option(
        int, "fixes the starts and the random actions, and picks among several runs", high=2**32 - 1
    ),
    "agent": PICKS["agent"],
    "variant": PICKS["variant"],
    "plugin": PLACE["plugin"],
}
OPTIONS = {name: replace(option, many=False) for name, option in OPTIONS.items()}
OF_THE_TASK = {
    "env": replace(SWEEP["env"], help="a Gymnasium env, unless the policy's folder has one"),
    **{name: replace(TASK[name], many=False) for name in TASK if name not in ("dataset", "value_range")},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "robot-nav collect --dataset NAME [--env ID] [--policy random|expert|FOLDER] [options]"
    add_flags(parser, OPTIONS)
    add_flags(parser.add_argument_group("the task"), OF_THE_TASK)


def main(args: argparse.Namespace) -> None:
    flags, of_task = read_flags(args, OPTIONS), read_values(OF_THE_TASK, given(args, OF_THE_TASK))
    if not flags["dataset"]:
        raise UserError("name the new dataset with --dataset")
    kind = flags["policy"]
    for name in given(args, ("agent", "variant") if kind in ("random", "expert") else ()):
        raise UserError(f"{name} has no effect on the {kind} policy; it picks a run of a folder")

    from agents.one_core import one_core
    from train.config.plugins import Plugin
    from train.running import collecting
    from train.store import picking
    from train.store.folder import RunFolder
    from train.store.trained import TrainedAgent
    from train.tasks.base import ANY_GAMMA
    from train.tasks.catalogue import DEFAULT_ENV, make_task
    from train.tasks.datasets import full_name
    from train.views.progress import waiting
    from train.views.shell import command

    name = full_name(flags["dataset"])
    Plugin.of(flags["plugin"]).offered()  # which registers its envs
    if kind in ("random", "expert"):
        task, uses_torch = make_task(of_task.pop("env", DEFAULT_ENV), of_task), False
        gamma = flags["gamma"] or GAMMA
        policy = collecting.expert(task, gamma) if kind == "expert" else None
        who = f"the expert at gamma {gamma}" if policy else "a random policy"
    else:
        picks = {key: flags[key] for key in ("agent", "variant", "gamma")}
        has_seeds = len({run.seed for run in picking.select(RunFolder(kind).plan(), **picks)}) > 1
        agent = TrainedAgent.load(kind, flags["plugin"], **picks, seed=flags["seed"] if has_seeds else None)
        task = collecting.task_for(agent, of_task)
        policy, uses_torch, who = collecting.greedy(agent), agent.uses_torch, picking.contents([agent.run])
    description = f"{flags['steps']:,} steps on {task.env} by {who}, with noise {flags['noise']:g}"
    with one_core(uses_torch), waiting("collecting"):
        folder = collecting.collect(
            name, task, policy, flags["noise"], flags["steps"], flags["seed"] or 0, description
        )
    agents = ("td3", "td3-bc", "iql") if task.problem(ANY_GAMMA).continuous else ("dqn", "cql", "iql")
    words = ["--dataset", name, "--agent", *agents, "--steps", 10_000]
    words += ["--plugin", flags["plugin"]] if flags["plugin"] else []
    print(f"Recorded {description}.\nSaved in {folder}\n\nNext:\n  {command('robot-nav', 'train', *words)}")
