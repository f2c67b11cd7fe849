"""One run of a user's `Agent` in our loop, beside the same network and update in a plain loop."""

import copy
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import torch
from torch import nn

import agents
import train
from agents.one_core import one_core
from benchmarks.timing import Row, faster, medians, one_processor
from train.tasks.features import robot_features

STEPS, GAMMA, EPSILON, BATCH = 10_000, 0.9, 0.233, 32


class Learning:
    def begin(self, inputs, actions):
        self.net = nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, actions))
        self.target = copy.deepcopy(self.net)
        self.optimizer = torch.optim.Adam(self.net.parameters(), 3e-4)

    def q(self, x):
        return self.net(x)

    def update(self, batch):
        with torch.no_grad():
            target = batch.reward + GAMMA * batch.continues * self.target(batch.next_x).amax(1)
        self.optimizer.zero_grad()
        nn.functional.huber_loss(self.q(batch.x).gather(1, batch.action[:, None])[:, 0], target).backward()
        self.optimizer.step()
        if self.steps % 100 == 0:
            self.target.load_state_dict(self.net.state_dict())


class Mine(Learning, agents.Agent):
    def __init__(self, task):
        super().__init__(task)
        self.begin(task.inputs, task.actions)


def in_a_plain_loop(steps: int) -> None:
    env, learner, rng = gym.make("RobotNav-v0"), Learning(), np.random.default_rng(0)
    learner.begin(6, 5)
    columns = {name: np.zeros((steps, 6), np.float32) for name in ("x", "next_x")}
    columns |= {name: np.zeros(steps, np.float32) for name in ("reward", "continues")}
    columns["action"] = np.zeros(steps, np.int64)
    x = robot_features(env.reset(seed=0)[0])
    for step in range(steps):
        with torch.no_grad():
            is_random = random.random() < EPSILON
            action = random.randrange(5) if is_random else int(learner.q(torch.from_numpy(x)).argmax())
        observation, reward, terminated, truncated, _ = env.step(action)
        next_x = robot_features(observation)
        for column, value in zip(columns.values(), (x, next_x, reward, not terminated, action), strict=True):
            column[step] = value
        places, learner.steps = rng.integers(step + 1, size=BATCH), step + 1
        learner.update(
            SimpleNamespace(**{name: torch.from_numpy(each[places]) for name, each in columns.items()})
        )
        x = robot_features(env.reset()[0]) if terminated or truncated else next_x


def in_our_loop(steps: int) -> None:
    """With the trial of the class, and saving."""
    with tempfile.TemporaryDirectory() as folder:
        options = {"gamma": GAMMA, "seeds": 1, "steps": steps, "eval_every": 0, "workers": 1, "out": folder}
        train.run(options | {"agent": Mine}, lambda _: None)


def _steps_a_second(loop: Callable[[int], None]) -> float:
    start = time.process_time()
    loop(STEPS)
    return STEPS / (time.process_time() - start)


def rows() -> Iterator[Row]:
    loops = in_our_loop, in_a_plain_loop
    with one_processor(), one_core(uses_torch=True):
        for loop in loops:
            loop(100)  # Loads libraries and compiled code.
        ours, plain = medians(*(partial(_steps_a_second, loop) for loop in loops))
    yield faster(
        "Your own `Agent`, 1 run", f"{ours:,.0f} steps/s", f"a plain loop, {plain:,.0f}", ours / plain, 0.9
    )
