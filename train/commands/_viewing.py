"""What `watch`, `play` and `evaluate` share: flags, and checks that come before any slow work."""

import argparse
import math
import tempfile
from dataclasses import replace
from pathlib import Path

from agents.options import Option
from train.config.options import PLACE, SWEEP
from train.errors import UserError

PICKS = {
    "agent": Option(str, "the runs' agent", many=True),
    "variant": Option(str, "the runs' variant, as in metrics.csv", many=True),
    "gamma": replace(SWEEP["gamma"], help="the runs' discount factor", default=None),
    "seed": Option(int, "the runs' seed", many=True),
}
PLUGIN = {"plugin": replace(PLACE["plugin"], help="the Python file that the runs were trained with, if any")}
STARTS = {
    "start": Option(tuple, "the first start's position, X Y", high=1),
    "heading": Option(float, "its heading in degrees from +x; by default towards the goal", low=-math.inf),
    "start_seed": Option(0, "fixes the random starts"),
}


def add_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="a folder that robot-nav train wrote")


def require_display(remedy: str = "") -> None:
    from robot_nav.rendering import has_display

    if not has_display():
        raise UserError(f"there is no display to open a window on{remedy}")


def writable(name: str) -> Path:
    """The path, once a file is known to fit there. Nothing is written to it yet."""
    path = Path(name).expanduser()
    if path.is_dir():
        raise UserError(f"cannot write {path}: it is a folder")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error
    return path
