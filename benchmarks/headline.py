"""The dozen rows of docs/performance.md."""

from collections.abc import Iterator

from stable_baselines3 import DQN

from agents.one_core import one_core
from benchmarks import actor_critics, checking, environment, networks, offline, own_algorithm, tables
from benchmarks.timing import Row, faster, one_processor


def _check() -> Row:
    with one_core(uses_torch=True):
        ours, peer = checking.speed_ratio(DQN("MlpPolicy", "CartPole-v1", seed=0, device="cpu").learn(120))
    shown = f"{ours:,.0f} steps/s", f"`evaluate_policy`, {peer:,.0f}"
    return faster("`check` of a Stable-Baselines3 DQN", *shown, ours / peer, 3)


def rows() -> Iterator[Row]:
    with one_processor():
        yield from networks.dqn_rows()
        yield from own_algorithm.rows()
        yield from actor_critics.td3_rows({8: 1.0})
        yield next(offline.rows(["cql"]))
        yield from tables.rows()
        yield _check()
        yield from environment.step_rows()
