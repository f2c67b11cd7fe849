"""The errors of trained agents against Q* on `RobotNav-v0`, at poses that all runs share."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from agents import theory
from agents.arrays import Array
from robot_nav import World, dynamics, steps_to_goal
from robot_nav.ground_truth import Endings
from train.analysis.asking import start_asking
from train.analysis.chance import robot_world
from train.running import pools
from train.store.curve import Curve
from train.store.results import Results
from train.store.trained import TrainedAgent

POSES = 200
# The standard deviation of noise that is uniform on ±ε is ε / √3.
_EPSILON_PER_DEVIATION = math.sqrt(3)
_BINS = np.linspace(-5, 5, 41)


@dataclass(frozen=True)
class Errors:
    """The runs of a curve at the end of training, without those that diverged."""

    curve: Curve
    q: Array
    """(runs, poses, actions)"""
    q_star: Array
    """(poses, actions)"""
    path_length: int
    """The paper's L, as the median over the poses."""

    @property
    def errors(self) -> Array:
        return np.asarray(self.q - self.q_star)

    @property
    def epsilon(self) -> Array:
        """(runs,) Thrun and Schwartz's ε, from the spread of each run's errors."""
        return np.asarray(_EPSILON_PER_DEVIATION * self.errors.std(axis=(1, 2)))

    @property
    def epsilon_between_seeds(self) -> float:
        """The same from the runs' disagreement, which leaves out the error that all of them share."""
        if len(self.q) < 2:
            return math.nan
        return _EPSILON_PER_DEVIATION * math.sqrt(self.q.var(axis=0, ddof=1).mean())

    @property
    def largest(self) -> Array:
        """(runs,) the largest error at these poses, which is at most Singh and Yee's ε."""
        return np.asarray(np.abs(self.errors).max(axis=(1, 2)))

    @property
    def standardised(self) -> Array:
        """Each run's errors, moved to mean 0 and scaled to standard deviation 1."""
        errors = self.errors
        return np.asarray((errors - errors.mean((1, 2), keepdims=True)) / errors.std((1, 2), keepdims=True))

    @property
    def loss_bound(self) -> Array:
        """(runs,) Singh and Yee's bound, estimated from the `largest` error."""
        return np.array([theory.q_loss_bound(epsilon, self.curve.gamma) for epsilon in self.largest.tolist()])

    @property
    def lemma_excess(self) -> float:
        """What the max would add to independent errors of the size that the seeds disagree by."""
        epsilon = self.epsilon_between_seeds
        return theory.expected_max_noise(epsilon, self.q.shape[-1]) if math.isfinite(epsilon) else math.nan

    def histogram(self) -> list[tuple[float, float, float]]:
        """The ends and the density of each bin of the `standardised` errors. The end bins take in the rest."""
        if not len(self.q):
            return []
        density, _ = np.histogram(self.standardised.clip(_BINS[0], _BINS[-1]), _BINS, density=True)
        return list(zip(_BINS[:-1].tolist(), _BINS[1:].tolist(), density.tolist(), strict=True))

    def shape_statistics(self) -> dict[str, Array]:
        """(runs,) each. For the theory's noise they are 0, 0, -1.2 and 0."""
        return {
            "error": self.errors.mean(axis=(1, 2)),
            "skew": (self.standardised**3).mean(axis=(1, 2)),
            "excess_kurtosis": (self.standardised**4).mean(axis=(1, 2)) - 3,
            "correlation": self.correlation,
        }

    @property
    def correlation(self) -> Array:
        """(runs,) between two actions' errors across the poses, as the mean over the pairs."""
        pairs = np.triu_indices(self.q.shape[-1], 1)
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.array([np.corrcoef(errors.T)[pairs].mean() for errors in self.errors])

    @property
    def added_by_max(self) -> Array:
        """(runs,) how far each run's max lies above its own value of the action that the runs' mean prefers.

        The mean of these is the mean of the max less the max of the mean: what the max makes of noise.
        """
        if len(self.q) < 2:
            return np.full(len(self.q), np.nan)
        agreed = self.q.mean(axis=0).argmax(axis=-1)
        return np.asarray((self.q.max(axis=-1) - self.q[:, np.arange(len(agreed)), agreed]).mean(axis=1))


def start_measuring(
    results: Results, curves: Sequence[Curve], lanes: pools.Lanes, plugin: str | None = None
) -> Callable[[], list[Errors]]:
    """Starts work on the lanes. Call what it returns for the errors of each curve."""
    q_values = start_asking(_q_at_shared_poses, results, curves, lanes, plugin)

    def collect() -> list[Errors]:
        measured = []
        for curve, per_run in zip(curves, q_values(), strict=True):
            q, world = np.stack(per_run, dtype=np.float64), robot_world(curve.arm.task)
            sound = np.isfinite(q).all(axis=(1, 2)) & ~curve.diverged_runs
            measured.append(
                Errors(curve, q[sound], _endings(world).optimal_q(curve.gamma), _path_length(world))
            )
        return measured

    return collect


def _q_at_shared_poses(agent: TrainedAgent) -> Array:
    world = robot_world(agent.task)
    return agent.q_values(dynamics.observe(_poses(world), world))


@functools.cache
def _poses(world: World) -> Array:
    """Random starts from which the goal can be reached."""
    poses = dynamics.sample_starts(np.random.default_rng(0), 2 * POSES, world)
    return np.asarray(poses[steps_to_goal(poses, world) > 0][:POSES])


@functools.cache
def _endings(world: World) -> Endings:
    return Endings.search(_poses(world), world)


@functools.cache
def _path_length(world: World) -> int:
    return max(1, int(np.median(steps_to_goal(_poses(world), world))) - 1)
