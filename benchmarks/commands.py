"""Whole processes, as users start them."""

import contextlib
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from agents.presets import PAPER_AGENTS
from benchmarks.timing import COMMAND, Row, faster, no_slower, process_time

# Version 0.1.0. Its `make run` wrote no report, and its `sigmoid` learned by Adam from batches.
RELEASED = "9179a5c"
LOAD = "import train; train.load('default', 'instance', 0.9).predict([0.5, 0, 0.3, 1])"


def _run(folder: str, *command: str | Path, **environment: str) -> tuple[float, float]:
    """Seconds, and the most gigabytes that any one of its processes held."""
    start, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen(command, cwd=folder, env=os.environ | environment, **quiet)
    while True:
        with contextlib.suppress(psutil.NoSuchProcess):
            peak = max(peak, *(each.memory_info().rss for each in (process, *process.children())))
        with contextlib.suppress(psutil.TimeoutExpired):
            if process.wait(0.5):
                raise RuntimeError(f"failed: {command}")
            return time.perf_counter() - start, peak / 2**30


def _released(folder: str, arguments: str) -> float:
    """The seconds that a command took at the released commit."""
    code = Path(folder, "released")
    if not code.exists():
        subprocess.run(["git", "clone", "--quiet", Path(__file__).parents[1], code], check=True)
        subprocess.run(["git", "checkout", "--quiet", RELEASED], cwd=code, check=True)
    return _run(folder, COMMAND, *arguments.split(), PYTHONPATH=str(code))[0]


def _alone(work: str, seconds: float, limit: float = math.inf) -> Row:
    return Row(
        work, f"{seconds:.1f} s", "", math.nan, f"≤ {limit:g} s" * (limit < math.inf), seconds <= limit
    )


def rows() -> Iterator[Row]:
    ours, peer = process_time(COMMAND, "--help"), process_time(sys.executable, "-c", "import gymnasium")
    yield no_slower(
        "`robot-nav --help`", f"{ours:.2f} s", f"`import gymnasium`, {peer:.2f} s", ours / peer, 3
    )

    with tempfile.TemporaryDirectory() as folder:

        def seconds(arguments: str, **environment: str) -> float:
            return _run(folder, COMMAND, *arguments.split(), **environment)[0]

        def make_run(out: str, **environment: str) -> float:
            return seconds(f"train --out {out}", **environment) + seconds(f"report {out}", **environment)

        for state, out in (("nothing compiled yet", "cold"), ("again", "warm")):
            ours, peer = (
                make_run(out, NUMBA_CACHE_DIR=f"{folder}/cache"),
                _released(folder, f"train --out old-{out}"),
            )
            yield no_slower(
                f"`make run`, {state}", f"{ours:.1f} s", f"version 0.1.0, {peer:.1f} s", ours / peer, 1
            )
        seconds("train --out compiled --episodes 10")
        # Each side's best of two turns.
        turns = [
            (seconds(f"train --out default{turn}"), seconds(f"train --out bare{turn} --eval-every 0"))
            for turn in ("", "-2")
        ]
        full, bare = map(min, zip(*turns, strict=True))
        yield no_slower(
            "Default sweep", f"{full:.1f} s", f"no evaluation or logs, {bare:.1f} s", full / bare, 1.25
        )

        sweep = f"train --agent {' '.join(PAPER_AGENTS)}"
        two, one = (seconds(f"{sweep} --workers {workers} --out workers-{workers}") for workers in (2, 1))
        yield faster(
            "`--workers 2`, six agents × 3 γ × 8 seeds",
            f"{two:.1f} s",
            f"`--workers 1`, {one:.1f} s",
            one / two,
            1.8,
        )

        whole, gigabytes = _run(folder, COMMAND, "reproduce")
        peer = _released(folder, "reproduce --out old-paper")
        yield no_slower("`reproduce`", f"{whole:.0f} s", f"version 0.1.0, {peer:.0f} s", whole / peer, 1.25)
        yield Row("The same, largest process", f"{gigabytes:.2f} GB", "", math.nan, "≤ 2 GB", gigabytes <= 2)
        yield _alone("`reproduce --quick`", seconds("reproduce --quick --out quick"), 30)

        yield _alone(
            "`diagnose`, `sigmoid` at γ = 0.98",
            seconds("diagnose --agent sigmoid --gamma 0.98 --out why"),
            30,
        )
        textbook = "--env MaximizationBias-v0 --agent q-learning --rule max double --gamma 1"
        textbook += " --seeds 1000 --eval-every 5"
        yield _alone(
            "The textbook's example, 2 × 1,000 seeds",
            seconds(f"train {textbook} --out textbook"),
            20,
        )
        yield _alone(
            "`reproduce --study classics`", seconds("reproduce --study classics --out classics"), 120
        )
        yield _alone(
            "`reproduce --study cures --quick`", seconds("reproduce --study cures --quick --out cures"), 60
        )
        yield _alone("`reproduce --study cures`", seconds("reproduce --study cures --out all-cures"), 3600)
        slippery, plain = (
            seconds(f"train --agent dqn --env {env} --out {env}")
            for env in ("RobotNavSlippery-v0", "RobotNav-v0")
        )
        shown = f"{slippery:.1f} s", f"on `RobotNav-v0`, {plain:.1f} s"
        yield no_slower("`dqn`'s default sweep on the slippery robot", *shown, slippery / plain, 2)

        yield _alone("`report`, default sweep", seconds("report default"))
        yield _alone("`evaluate`, its 48 runs", seconds("evaluate default"))
        yield _alone("`watch --video`, two of them", seconds("watch default --video watch.gif"))
        yield _alone(
            "`train.load` and `predict` in a new process", _run(folder, sys.executable, "-c", LOAD)[0]
        )
        yield _alone("`train` again, nothing left to do", seconds("train --out default"))
        yield _alone("`train` again, one episode more", seconds("train --out default --episodes 301"))
