"""`cql`, `iql` and `td3-bc` beside d3rlpy's, on the same inputs and settings: what they learn, and how fast.

Set D3RLPY_PYTHON to the Python of a virtual environment that has d3rlpy and our version of torch.
"""

import math
import os
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

import robot_nav
import train
from agents.one_core import one_core
from benchmarks.timing import Row, faster
from train.analysis.intervals import estimate
from train.config.arms import requested
from train.config.plan import Population
from train.running import collecting
from train.running.training import Job, Training
from train.store.trained import TrainedAgent
from train.tasks.catalogue import CONTINUOUS_ENV, DEFAULT_ENV, make_task

ENVS = {"cql": DEFAULT_ENV, "iql": CONTINUOUS_ENV, "td3-bc": CONTINUOUS_ENV}
SEEDS, UPDATES, GAMMA, STEPS, NOISE, STARTS = 8, 3000, 0.9, 5000, 0.5, 200
MEASURES = ("success_rate", "policy_loss", "overestimation")


def _ours(name: str) -> tuple[Training, float]:
    config = train.Config(agent=name, dataset=name, steps=UPDATES, eval_every=0)
    (arm,) = requested(config)
    training = Training(Job(Population(arm, (GAMMA,) * SEEDS, tuple(range(SEEDS)), UPDATES), config.code))
    training.loop.train(2)  # so that compiling is not timed
    start = time.process_time()
    training.loop.train(UPDATES)
    return training, time.process_time() - start


def _loaded(file: Path, training: Training) -> Any:
    """d3rlpy's agent, as `measure` takes it."""
    learned, encode = torch.jit.load(file), training.learner.encode

    @torch.no_grad()
    def call(method: Any, observations: np.ndarray, *action: np.ndarray) -> np.ndarray:
        return method(
            *(torch.from_numpy(np.float32(each)) for each in (encode(observations), *action))
        ).numpy()

    if not training.learner.problem.continuous:
        return lambda observations: call(learned.q, observations)
    return lambda *both: call(learned.q, *both)[:, 0], lambda observations: call(learned.policy, observations)


def _compared(name: str, python: str, folder: Path) -> Iterator[Row]:
    task = make_task(ENVS[name], {})
    collecting.collect(name, task, collecting.expert(task, GAMMA), NOISE, STEPS, 0, "")
    training, seconds = _ours(name)
    data, encode, job = training.loop.dataset, training.learner.encode, training.population
    inputs = {"x": encode(data.observations), "next_x": encode(data.next_observations)}
    np.savez(folder / "steps.npz", **inputs, **dict(zip(data._fields[:6], data, strict=False)))
    script = Path(__file__).with_name("d3rlpy_peer.py")
    words = [python, script, folder, name, SEEDS, UPDATES, GAMMA]
    subprocess.run(list(map(str, words)), check=True, stdout=subprocess.DEVNULL)

    ours, peer = (SEEDS * UPDATES / each for each in (seconds, float((folder / "seconds").read_text())))
    yield faster(f"`{name}`, {SEEDS} runs", f"{ours:,.0f} updates/s", f"d3rlpy, {peer:,.0f}", ours / peer, 10)
    recipe, state = train.Config().code.recipe_of(job.arm), training.state()
    sides = (
        [TrainedAgent(job.arm, run, recipe, state, run.seed) for run in job.runs],
        [_loaded(folder / f"{seed}.pt", training) for seed in range(SEEDS)],
    )
    scores = [
        [robot_nav.measure(agent, GAMMA, env=task.make_env(), starts=STARTS) for agent in side]
        for side in sides
    ]
    for measure in MEASURES:
        own, other = (estimate([each[measure] for each in side]) for side in scores)
        overlap = own.low <= other.high and other.low <= own.high
        yield Row(
            f"Its {measure}", own.text(3), f"d3rlpy, {other.text(3)}", math.nan, "intervals overlap", overlap
        )


def rows(names: Iterable[str] = ENVS) -> Iterator[Row]:
    if not (python := os.environ.get("D3RLPY_PYTHON")):
        yield Row("Learning from a dataset", "", "needs D3RLPY_PYTHON", math.nan, "", False)
        return
    with tempfile.TemporaryDirectory() as folder, one_core(uses_torch=True):
        os.environ["MINARI_DATASETS_PATH"] = folder
        for name in names:
            yield from _compared(name, python, Path(folder))
