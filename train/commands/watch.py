"""`robot-nav watch`: trained agents drive in a window, or into a GIF."""

import argparse

from agents.options import Option
from train.commands._flags import add_flags, read_flags
from train.commands._viewing import PICKS, PLUGIN, STARTS, add_folder, require_display, writable
from train.errors import UserError

VIEW = {
    "map": Option("error", "what lies under the arena", choices=("error", "value", "optimal", "none")),
    "speed": Option(8.0, "steps a second", low=1, high=50),
    "video": Option(str, "write this GIF, and open no window"),
    "episodes": Option(4, "episodes in the GIF", low=1, high=20),
    **STARTS,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "robot-nav watch RUN [--agent NAME ...] [--gamma γ ...] [--video FILE] [options]"
    add_folder(parser)
    add_flags(parser.add_argument_group("which runs (several values go side by side)"), PICKS | PLUGIN)
    add_flags(parser.add_argument_group("the view"), VIEW)


def main(args: argparse.Namespace) -> None:
    picks, flags = read_flags(args, PICKS), read_flags(args, VIEW | PLUGIN)
    video = flags["video"] and writable(flags["video"])
    if video and video.suffix.lower() != ".gif":
        raise UserError(f"the video is a GIF, so its name must end in .gif, got {video}")

    from train.store import picking, trained
    from train.store.folder import RunFolder, write_whole

    plan = RunFolder(args.folder).plan()
    runs = picking.side_by_side(plan, picks)
    worlds = [picking.world_of(plan, run) for run in runs]
    if not video:
        require_display("; --video FILE.gif needs none")

    from agents.one_core import one_core
    from train.views.progress import waiting
    from train.views.viewer import scene
    from train.views.viewer.show import Show
    from train.views.viewer.video import gif

    poses = scene.starts(worlds, flags["start_seed"], flags["start"], flags["heading"])
    agents = sorted(trained.load_runs(args.folder, runs, flags["plugin"]), key=lambda a: runs.index(a.run))
    if all(agent.diverged for agent in agents):
        raise UserError(f"{picking.contents(runs)} diverged, and has no Q-values to drive by")
    if len(runs) < len(plan.runs):
        print(f"Showing {picking.contents(runs)}.\nThe folder has {picking.contents(plan.runs)}.", flush=True)
    with one_core(any(agent.uses_torch for agent in agents)):
        show = Show(agents, poses, flags["map"], flags["speed"])
        if video:
            with waiting("recording"):
                write_whole(video, gif(show, flags["episodes"]))
            print(f"Wrote {video} ({video.stat().st_size / 1e6:.1f} MB)")
        else:
            scene.run(show, f"robot-nav watch {args.folder}")
