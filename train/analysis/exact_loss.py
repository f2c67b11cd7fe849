"""Singh and Yee's ε and loss of trained agents, exactly, on a task whose states can all be listed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from agents import theory
from agents.arrays import Array
from robot_nav.measures import worst_case
from train.analysis.asking import start_asking
from train.analysis.chance import is_plain_robot
from train.running import pools
from train.store.curve import Curve
from train.store.results import Results
from train.store.trained import TrainedAgent
from train.tasks.base import Task

_SOLVER_TOLERANCE = 1e-6


@dataclass(frozen=True)
class ExactLosses:
    """The runs of a curve at the end of training, without those that diverged."""

    curve: Curve
    epsilon: Array
    """(runs,) the largest |Q - Q*| over all states and actions."""
    loss: Array
    """(runs,) the most that the greedy policy's value falls short of V* in any state."""

    @property
    def bound(self) -> Array:
        return np.array([theory.q_loss_bound(epsilon, self.curve.gamma) for epsilon in self.epsilon.tolist()])

    @property
    def breaks_the_bound(self) -> Array:
        return np.asarray(self.loss > self.bound + _SOLVER_TOLERANCE)


def is_finite(task: Task) -> bool:
    """Whether the task is known to be a table of all its states."""
    return "q_error" in task.measures and not is_plain_robot(task)


def start_measuring(
    results: Results, curves: Sequence[Curve], lanes: pools.Lanes, plugin: str | None = None
) -> Callable[[], list[ExactLosses]]:
    """Starts work on the lanes. Call what it returns for the losses of each curve."""
    answers = start_asking(_epsilon_and_loss, results, curves, lanes, plugin)

    def collect() -> list[ExactLosses]:
        tables = [np.array(per_run) for per_run in answers()]
        return [
            ExactLosses(curve, *table[np.isfinite(table[:, 0])].T)
            for curve, table in zip(curves, tables, strict=True)
        ]

    return collect


def _epsilon_and_loss(agent: TrainedAgent) -> tuple[float, float]:
    worst = worst_case(agent)
    return worst.q_error, worst.loss
