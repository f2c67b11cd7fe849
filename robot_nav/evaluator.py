"""The measures for a population of runs at once, and the formulas that hold on any task."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robot_nav import dynamics
from robot_nav.fleet import seed_bits
from robot_nav.ground_truth import Endings, checked_gamma, discounted_return
from robot_nav.kernels import physics, rollouts
from robot_nav.search import shortest_paths, steps_to_goal
from robot_nav.world import COLLISION, GOAL, MOVING, N_ACTIONS, World, checked_count

Floats: TypeAlias = NDArray[np.float64]
# Observations (P, B, 4) and which are live (P, B) -> Q-values (P, B, 5). The rest are padding.
PopulationQ: TypeAlias = Callable[[NDArray[np.float32], NDArray[np.bool_]], ArrayLike]

_MAX_DRAWS_PER_START = 100


def value_measures(q: ArrayLike, q_star: ArrayLike, returns: ArrayLike) -> dict[str, Floats]:
    """The measures of each start that need only Q and Q*, (..., A), and the greedy return, (...)."""
    q, q_star, returns = (np.asarray(values, np.float64) for values in (q, q_star, returns))
    value, optimal_value = q.max(axis=-1), q_star.max(axis=-1)
    with np.errstate(over="ignore", invalid="ignore"):
        return {
            "overestimation": value - optimal_value,
            "policy_loss": optimal_value - returns,
            "return_gap": value - returns,
            # Squares would overflow for a run that is about to diverge, and underflow at low γ.
            "q_error": np.hypot.reduce(np.abs(q - q_star), axis=-1) / np.sqrt(q.shape[-1]),
            "max_q": value,
        }


def over_starts(per_start: Mapping[str, Floats]) -> dict[str, Floats]:
    """Reduce each measure over its last axis: the largest for `max_q`, else the mean."""
    with np.errstate(over="ignore", invalid="ignore"):
        return {name: (np.max if name == "max_q" else np.mean)(v, axis=-1) for name, v in per_start.items()}


class Evaluator:
    """Scores P runs, each with its own γ and seed. All searching is done on construction.

    A run whose Q is not finite anywhere it is asked scores success 0, efficiency 0 and NaN elsewhere.

    Attributes:
        poses: The test starts, (P, starts, 3), which depend on a run's seed alone.
        q_star: Q* at the test starts, (P, starts, 5).
    """

    def __init__(
        self,
        world: World,
        gammas: Sequence[float] | Floats,
        seeds: Sequence[int] | NDArray[np.int64],
        starts: int = 20,
        time_limit: int | None = None,
    ) -> None:
        if len(gammas) != len(seeds) or len(seeds) == 0:
            raise ValueError(f"each run needs one gamma and one seed, got {len(gammas)} and {len(seeds)}")
        self.world, self._layout = world, world.layout
        self.time_limit = world.time_limit if time_limit is None else checked_count("time_limit", time_limit)
        self._gammas = np.array([[checked_gamma(gamma)] for gamma in gammas])
        courses = [_course(world, seed_bits(seed), checked_count("starts", starts)) for seed in seeds]

        self.poses = np.stack([course.poses for course in courses])
        self.q_star = np.stack([c.endings.optimal_q(gamma) for c, gamma in zip(courses, gammas, strict=True)])
        self._fewest_steps = np.stack([course.fewest_steps for course in courses])
        self._outcomes = np.stack([course.outcomes for course in courses])
        self._next_probes = np.stack([course.next_probes for course in courses])
        self._path_probes = _padded([course.path_probes for course in courses], 0)
        self._path_actions = _padded([course.path_actions for course in courses], -1)
        self._probes = _padded([course.probes for course in courses], 0)
        self._live_probes = _padded([np.ones(len(course.probes), bool) for course in courses], False)

        self._fresh_rollouts = np.zeros(self.poses.shape[:2], rollouts.ROLLOUT)
        robots = dynamics.robots_at(self.poses).reshape(self.poses.shape[:2])
        self._fresh_rollouts[physics.ROBOT_FIELDS] = robots

    def __call__(self, q_function: PopulationQ) -> dict[str, Floats]:
        """Every measure, (P,), in the order of `Measures`."""
        return over_starts(self.per_start(q_function))

    def per_start(self, q_function: PopulationQ) -> dict[str, Floats]:
        """Every measure before it is reduced over the starts, (P, starts)."""
        probed = _ask(q_function, self._probes.copy(), self._live_probes.copy())
        probed[~self._live_probes] = 0
        diverged = np.asarray(~np.isfinite(probed).all(axis=(1, 2)))
        probed[diverged] = 0
        q = probed[:, : self.poses.shape[1]].copy()

        outcomes, steps = self._roll_out(q_function, q, diverged)
        returns = discounted_return(steps, outcomes, self._gammas, self.world.step_cost)
        values = value_measures(q, self.q_star, returns)
        max_q = values.pop("max_q")
        measures = {
            "success_rate": (outcomes == GOAL).astype(np.float64),
            "collision_rate": (outcomes == COLLISION).astype(np.float64),
            "path_efficiency": np.where(outcomes == GOAL, self._fewest_steps / steps, 0.0),
            **values,
            "bellman_residual": self._bellman_residual(q, probed),
            "order_violations": self._order_violations(probed),
            "max_q": max_q,
        }
        for name, measure in measures.items():
            measure[diverged] = 0.0 if name in ("success_rate", "path_efficiency") else np.nan
        return measures

    def _roll_out(
        self, q_function: PopulationQ, q: Floats, diverged: NDArray[np.bool_]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The outcome and length of each greedy episode. Adds to `diverged`."""
        state = self._fresh_rollouts.copy()
        runs, width = self.poses.shape[:2]
        order, counts = np.tile(np.arange(width), (runs, 1)), np.full(runs, width)
        for step in range(1, self.time_limit + 1):
            observations, live = np.zeros((runs, width, 4), np.float32), np.zeros((runs, width), bool)
            width = rollouts.advance(self._layout, state, order, counts, q, diverged, observations, live)
            if width == 0 or step == self.time_limit:
                break
            q = _ask(q_function, observations[:, :width].copy(), live[:, :width].copy())
        return state["outcome"], np.where(state["outcome"] == MOVING, self.time_limit, state["steps"])

    def _bellman_residual(self, q: Floats, probed: Floats) -> Floats:
        runs = np.arange(len(q))[:, None, None]
        best = functools.reduce(np.maximum, probed.transpose(2, 0, 1))  # Far faster than max(axis=-1).
        next_values = np.where(self._outcomes == MOVING, best[runs, self._next_probes], 0.0)
        with np.errstate(over="ignore"):
            targets = self._outcomes - self.world.step_cost + self._gammas[..., None] * next_values
            return np.asarray(np.abs(q - targets).mean(axis=-1))

    def _order_violations(self, probed: Floats) -> Floats:
        along_path = probed[np.arange(len(probed))[:, None, None], self._path_probes, self._path_actions]
        falls = (along_path[:, 1:] < along_path[:, :-1]) & (self._path_actions[:, 1:] >= 0)
        return np.asarray(falls.sum(axis=1) / np.maximum(self._fewest_steps - 1, 1))


@dataclass(frozen=True)
class _Course:
    """S test starts, and all that is known of them whatever γ and Q are."""

    poses: Floats  # (S, 3)
    endings: Endings
    fewest_steps: NDArray[np.int64]  # (S,)
    outcomes: NDArray[np.int64]  # (S, 5), of the first move
    probes: NDArray[np.float32]  # (B, 4): where Q is always needed, the starts first
    next_probes: NDArray[np.int64]  # (S, 5): the row of `probes` that each first move leads to
    path_probes: NDArray[np.int64]  # (L, S): the rows along each shortest path
    path_actions: NDArray[np.int64]  # (L, S), -1 past a path's end


@functools.lru_cache(maxsize=256)
def _course(world: World, seed: int, starts: int) -> _Course:
    poses = _test_starts(world, seed, starts)
    next_poses, outcomes = dynamics.successors(poses, world)
    path, actions = shortest_paths(poses, world)

    # A path's first two poses are a start and one of its successors, so they are not probed again.
    moving, further = outcomes == MOVING, (actions >= 0) & (np.arange(actions.shape[1]) >= 2)
    next_probes, path_probes = np.zeros_like(outcomes), np.zeros_like(actions)
    next_probes[moving] = starts + np.arange(moving.sum())
    path_probes[further] = starts + moving.sum() + np.arange(further.sum())
    path_probes[:, 0] = np.arange(starts)
    path_probes[:, 1:2] = np.take_along_axis(next_probes, actions[:, :1], axis=1)
    probes = dynamics.observe(np.concatenate([poses, next_poses[moving], path[further]]), world)
    endings, lengths = Endings.search(poses, world), (actions >= 0).sum(axis=1)
    return _Course(poses, endings, lengths, outcomes, probes, next_probes, path_probes.T, actions.T)


def _test_starts(world: World, seed: int, starts: int) -> Floats:
    """Random starts, less any from which the goal is out of reach: no agent could be right there."""
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0,)))
    poses = np.empty((0, 3))
    for _ in range(_MAX_DRAWS_PER_START):
        drawn = dynamics.sample_starts(rng, starts, world)
        poses = np.concatenate([poses, drawn[steps_to_goal(drawn, world) > 0]])
        if len(poses) >= starts:
            return poses[:starts]
    raise ValueError(f"the goal is out of reach from nearly every start in {world}")


def _padded(arrays: Sequence[NDArray[np.generic]], fill: int) -> NDArray[Any]:
    """Stack arrays that differ in length."""
    stacked = np.full((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), fill, arrays[0].dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return stacked


def _ask(q_function: PopulationQ, observations: NDArray[np.float32], live: NDArray[np.bool_]) -> Floats:
    q = np.array(q_function(observations, live), np.float64, order="C")
    if q.shape != (expected := (*live.shape, N_ACTIONS)):
        raise ValueError(f"the Q function must return shape {expected}, got {q.shape}")
    return q
