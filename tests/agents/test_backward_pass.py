import gymnasium as gym
import numpy as np
import pytest

from agents.fused import backward_pass
from agents.presets import PAPER_AGENTS
from train.config.arms import requested
from train.config.plan import Population
from train.config.request import Config
from train.running.training import Job, Training

TAXI = next(name for name in gym.registry if name.startswith("Taxi"))  # its version depends on Gymnasium's


def training(**options):
    config = Config(**{"agent": "sigmoid", "episodes": 12, "eval_every": 0} | options)
    (arm,) = requested(config)
    return Training(Job(Population(arm, (0.5, 0.98, 0.98), (0, 0, 1)), config.code))


def is_suited(started):
    return bool(backward_pass.networks_if_suited(started.learner.parts, started.learner.approximator))


@pytest.mark.parametrize(
    "options",
    [
        *({"agent": agent} for agent in PAPER_AGENTS[1:]),
        {"oracle": "choice"},
        {"oracle": "value"},
        {"oracle": "choice", "env": "RobotNavSlippery-v0"},
        {"layout": "joint", "optimizer": "adam", "memory": 50},
        {"agent": "rbf-linear", "learning_rate": 100},  # It overflows.
    ],
    ids=str,
)
def test_a_whole_pass_learns_exactly_what_its_single_steps_do(monkeypatch, options):
    whole = training(**options)
    assert is_suited(whole)
    monkeypatch.setattr(backward_pass, "networks_if_suited", lambda *_: None)
    stepwise = training(**options)
    for each in (whole, stepwise):
        each.loop.train(12)
    assert whole.learner.updates.min() > 0
    np.testing.assert_equal(whole.learner.state(), stepwise.learner.state())


@pytest.mark.parametrize(
    "options",
    [
        {"rule": "double"},
        {"estimators": 2},
        {"td_lambda": 0.5},
        {"pseudo_cost": 0.01},
        {"auto_cost": "residual"},
        {"target_every": 5},
        {"n_step": 3},
        {"action_gap": 0.5},
        {"bounded": True},
        {"side_by_side": 2},
        {"env": TAXI},
    ],
    ids=str,
)
def test_anything_that_changes_the_target_or_the_order_takes_the_general_way(options):
    assert not is_suited(training(**options))
