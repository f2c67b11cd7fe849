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
from benchmarks.timing import Row, faster, no_slower, process_time

COMMAND = Path(sys.executable).with_name("robot-nav")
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

        yield _alone(
            "Default sweep, nothing compiled yet",
            seconds("train --out cold", NUMBA_CACHE_DIR=f"{folder}/cache"),
            60,
        )
        seconds("train --out warm --episodes 10")
        # Each side's best of three turns.
        turns = [
            (seconds(f"train --out default{turn}"), seconds(f"train --out bare{turn} --eval-every 0"))
            for turn in ("", "-2", "-3")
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
        yield _alone("`reproduce`", whole, 120)
        yield Row("The same, largest process", f"{gigabytes:.2f} GB", "", math.nan, "≤ 2 GB", gigabytes <= 2)
        yield _alone("`reproduce --quick`", seconds("reproduce --quick --out quick"), 30)

        yield _alone("`report`, default sweep", seconds("report default"))
        yield _alone("`evaluate`, its 48 runs", seconds("evaluate default"))
        yield _alone("`watch --video`, two of them", seconds("watch default --video watch.gif"))
        yield _alone(
            "`train.load` and `predict` in a new process", _run(folder, sys.executable, "-c", LOAD)[0]
        )
        yield _alone("`train` again, nothing left to do", seconds("train --out default"))
        yield _alone("`train` again, one episode more", seconds("train --out default --episodes 301"))
