"""The training loop beside a DQN written wholly in JAX and beside Stable-Baselines3's, and what cures add to it."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from stable_baselines3 import DQN

import train
from agents.one_core import one_core
from benchmarks.sweeps import counts, timed
from benchmarks.timing import COMMAND, Row, faster, medians, no_slower, one_processor

HERE = Path(__file__).parent
# 80 hidden units and 80 transitions in all, as its baseline has, but about half of the arithmetic.
# It makes about one update for each env step.
FIVE_SMALL = {"agent": "sigmoid", "optimizer": "adam", "replay": "uniform", "learning_rate": 0.002}
FIVE_SMALL |= {"hidden": 16, "batch_size": 16, "updates": 24, "gamma": 0.9}
# The baseline's own settings.
STANDARD = {"agent": "dqn", "gamma": 0.9, "learning_rate": 0.001, "target_every": 100, "epsilon": 0.3}
# How many runs the baseline may train at once, and the steps for which it is then timed.
GROUPS = {1: 6000, 8: 6000, 32: 2000, 96: 2000}
WHOLE_STEPS, SB3_STEPS = 10_000, 2000


def baseline(arguments: str, script: str = "jax_dqn.py") -> tuple[float, float]:
    """Its updates a second without compiling, and the seconds of its whole process."""
    start = time.perf_counter()
    command = [sys.executable, HERE / script, *arguments.split()]
    printed = subprocess.run(command, check=True, capture_output=True).stdout
    return json.loads(printed)["updates_per_s"], time.perf_counter() - start


def rate_of(**options: Any) -> float:
    """Our updates a second, with all runs in one population."""
    ours = timed(**options, population=options["seeds"])
    return ours.updates / ours.seconds


def _named(work: str, runs: int) -> str:
    return f"{work}, {runs} run{'s' * (runs > 1)}"


def beside_jax(
    work: str,
    options: dict[str, Any],
    targets: dict[int, float],
    sizes: str = "",
    script: str = "jax_dqn.py",
    groups: dict[int, int] = GROUPS,
) -> Iterator[Row]:
    """A row for each number of runs in `targets`. The baseline may split them into whichever groups suit it."""

    def peer_rate(group: int) -> float:
        return baseline(f"{sizes} --runs {group} --steps {groups[group]}", script)[0]

    tried = {group: peer_rate(group) for group in groups if group <= max(targets)}
    for runs, target in targets.items():
        group = max((group for group in tried if group <= runs), key=tried.__getitem__)
        ours, peer = medians(partial(rate_of, **options, seeds=runs), partial(peer_rate, group))
        shown = f"{ours:,.0f} updates/s", f"JAX in groups of {group}, {peer:,.0f}"
        yield faster(_named(work, runs), *shown, ours / peer, target)


def beside_sb3(work: str, options: dict[str, Any], model: Any, target: float) -> Row:
    """`model` makes one update after each step. Each side has the better of two turns."""

    def peer_rate() -> float:
        with one_core(uses_torch=True):
            model.learn(200)
            start = time.perf_counter()
            model.learn(SB3_STEPS)
            return SB3_STEPS / (time.perf_counter() - start)

    ours, peer = map(max, zip(*((rate_of(**options), peer_rate()) for _ in "12"), strict=True))
    shown = f"{ours:,.0f} updates/s", f"Stable-Baselines3, {peer:,.0f}"
    return faster(_named(work, options["seeds"]), *shown, ours / peer, target)


def _sb3_dqn(batch: int, layers: list[int]) -> DQN:
    options = {
        "batch_size": batch,
        "train_freq": 1,
        "learning_starts": 0,
        "policy_kwargs": {"net_arch": layers},
    }
    return DQN("MlpPolicy", "robot_nav:RobotNav-v0", seed=0, device="cpu", **options)


def dqn_rows() -> Iterator[Row]:
    yield from beside_jax("`dqn`", STANDARD, {96: 1.5, 8: 1.5}, "--hidden 64 64 --batch 32")
    yield beside_sb3("`dqn`", STANDARD | {"seeds": 1}, _sb3_dqn(32, [64, 64]), 3)
    plug_in = STANDARD | {
        "approximator": "Dueling",
        "plugin": HERE / "dueling.py",
        "seeds": 32,
        "episodes": 150,
    }
    yield beside_sb3("A plug-in dueling network", plug_in, _sb3_dqn(32, [64, 64]), 10)


def _whole_process(runs: int) -> Row:
    """We take no fewer steps than the baseline."""
    options = STANDARD | {"seeds": runs, "episodes": 580, "workers": 1}
    command = [COMMAND, "train", *(f"--{name.replace('_', '-')}={value}" for name, value in options.items())]

    def our_seconds() -> float:
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            subprocess.run([*command, f"--out={folder}"], check=True, capture_output=True)
            seconds = time.perf_counter() - start
            assert counts(train.Results.read(folder))[1] >= runs * WHOLE_STEPS, "train more episodes"
            return seconds

    ours, peer = medians(our_seconds, lambda: baseline(f"--runs {runs} --steps {WHOLE_STEPS}")[1])
    work = _named("`dqn` as a whole process, with logs", runs)
    return faster(work, f"{ours:.1f} s", f"JAX, {peer:.1f} s", peer / ours, 2)


def _cures() -> Iterator[Row]:
    sweep = FIVE_SMALL | {"seeds": 24, "episodes": 60, "population": 24}
    plain = min(timed(**sweep).seconds for _ in "12")
    rules = {2: ("double", "double-dqn", "clipped-double", "guided"), 3: ("maxmin", "averaged", "voted")}
    for count, names in rules.items():
        seconds, name = max((min(timed(**sweep, rule=name).seconds for _ in "12"), name) for name in names)
        shown = f"`{name}`, {seconds:.1f} s", f"`max`, {plain:.1f} s"
        yield no_slower(
            f"The slowest of {', '.join(f'`{name}`' for name in names)}", *shown, seconds / plain, 1.2 * count
        )


def rows() -> Iterator[Row]:
    with one_processor():
        yield from beside_jax(
            "Five networks of 16", FIVE_SMALL, {96: 3, 8: 2, 1: 1}, "--hidden 80 --batch 80"
        )
        for runs, target in {96: 75, 1: 3}.items():
            yield beside_sb3("Five networks of 16", FIVE_SMALL | {"seeds": runs}, _sb3_dqn(80, [80]), target)
        yield from dqn_rows()
        yield from map(_whole_process, (8, 1))
        yield from _cures()
