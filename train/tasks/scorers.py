"""The measures on other people's tasks: exact where there is a transition table, else from rollouts."""

import math
from collections.abc import Sequence

import numpy as np

from agents.arrays import Array, State
from agents.theory import evaluate_policy, read_mdp, solve_mdp
from agents.theory.mdp import backup
from robot_nav.measures import value_measures
from train.tasks.base import QFunction
from train.tasks.gym_task import GymTask

TAIL = 1e-3  # rollouts go on until the discount has fallen to this
MAX_TAIL_STEPS = 10_000


def _test_seeds(seeds: Sequence[int], starts: int) -> list[list[int]]:
    streams = (np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0,))) for seed in seeds)
    return [stream.integers(2**31, size=starts).tolist() for stream in streams]


def _with_failures(task: GymTask, measures: State, diverged: Array) -> State:
    """A diverged run has no values, no success, and the return of random play."""
    failing = {"success_rate": 0.0, "return": task.random_return}
    scores = {
        name: np.where(diverged[:, None], failing.get(name, np.nan), each) for name, each in measures.items()
    }
    return scores | {"diverged": diverged[:, None]}


class TableScorer:
    """G is the greedy policy's exact value, without the time limit; `return` its exact mean within it."""

    def __init__(self, task: GymTask, gammas: Sequence[float], seeds: Sequence[int], starts: int) -> None:
        with task.make_env() as env:
            mdp = read_mdp(env)
            self.starts = [
                np.array([env.reset(seed=s)[0] for s in own]) for own in _test_seeds(seeds, starts)
            ]
        assert mdp is not None
        self.task, self.mdp, self.gammas, self.states = task, mdp, gammas, np.arange(len(mdp.rewards))
        self.q_star = {gamma: solve_mdp(mdp.transitions, mdp.rewards, gamma) for gamma in set(gammas)}

    def __call__(self, q_function: QFunction) -> State:
        observations = np.tile(self.states[:, None], (len(self.gammas), 1, 1))
        q = np.array(q_function(observations, np.ones(observations.shape[:2], bool)), np.float64)
        diverged = np.asarray(~np.isfinite(q).all((1, 2)))
        q[diverged] = 0
        runs = [self._score(*run) for run in zip(q, self.gammas, self.starts, strict=True)]
        return _with_failures(
            self.task, {name: np.stack([run[name] for run in runs]) for name in runs[0]}, diverged
        )

    def _score(self, q: Array, gamma: float, starts: Array) -> State:
        transitions, rewards, policy = self.mdp.transitions, self.mdp.rewards, q.argmax(-1)
        measures = value_measures(q, self.q_star[gamma], evaluate_policy(transitions, rewards, policy, gamma))
        measures["bellman_residual"] = np.abs(q - backup(transitions, rewards, q.max(-1), gamma)).mean(-1)
        moves, pay, total = transitions[self.states, policy], rewards[self.states, policy], np.zeros(len(q))
        for _ in range(self.task.time_limit):
            total = pay + moves @ total
        return {name: values[starts] for name, values in (measures | {"return": total}).items()}


class RolloutScorer:
    """Q values a future without a time limit, so G is collected past the limit, until what is left weighs
    `TAIL`; the agent's own value stands in for that rest. `return` and success stop at the limit.
    """

    def __init__(self, task: GymTask, gammas: Sequence[float], seeds: Sequence[int], starts: int) -> None:
        self.task, self.gammas, self.seeds = task, np.array(gammas)[:, None], _test_seeds(seeds, starts)
        tails = (min(math.ceil(math.log(TAIL, gamma)), MAX_TAIL_STEPS) for gamma in gammas)
        self.horizons = [max(task.time_limit, tail) for tail in tails]
        self.envs = [[task.make_env(horizon) for _ in range(starts)] for horizon in self.horizons]

    def __call__(self, q_function: QFunction) -> State:
        pairs = zip(self.envs, self.seeds, strict=True)
        firsts = [[env.reset(seed=seed)[0] for env, seed in zip(*pair, strict=True)] for pair in pairs]
        shape = len(firsts), len(firsts[0])
        observations = np.array(firsts).reshape(*shape, -1)
        live, cut = np.ones(shape, bool), np.zeros(shape, bool)
        discounted, total, successes = np.zeros((3, *shape))
        diverged = np.zeros(shape[0], bool)
        first = q = np.array(q_function(observations, live), np.float64)
        for step in range(max(self.horizons) + 1):
            diverged |= (~np.isfinite(q).all(-1) & (live | cut)).any(-1)
            discounted += np.where(cut, self.gammas**step * q.max(-1), 0)
            live[diverged], cut[:] = False, False
            if not live.any():
                break
            rewards, actions = np.zeros(shape), q.argmax(-1).tolist()
            for run, start in np.argwhere(live).tolist():
                observation, reward, terminated, truncated, info = self.envs[run][start].step(
                    actions[run][start]
                )
                observations[run, start], rewards[run, start] = observation, float(reward)
                if step < self.task.time_limit and "is_success" in info:
                    successes[run, start] = bool(info["is_success"])
                if terminated or truncated:
                    live[run, start], cut[run, start] = False, not terminated
            discounted += self.gammas**step * rewards
            total += rewards * (step < self.task.time_limit)
            q = q_function(observations, live | cut)
        measures = value_measures(first, np.full_like(first, np.nan), discounted) | {"return": total}
        if self.task.reports_success:
            measures["success_rate"] = successes
        return _with_failures(self.task, measures, diverged)
