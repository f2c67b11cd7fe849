"""Load the trained agents of some curves in worker processes, and ask each of them one question."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

from train.config.plan import Plan, Run
from train.running import pools
from train.store.curve import Curve
from train.store.results import Results
from train.store.trained import TrainedAgent, load_runs

Answer = TypeVar("Answer")


def start_asking(
    question: Callable[[TrainedAgent], Answer],
    results: Results,
    curves: Sequence[Curve],
    lanes: pools.Lanes,
    plugin: str | None = None,
) -> Callable[[], list[list[Answer]]]:
    """Starts work on the lanes. Call what it returns for each curve's answers, in the order of its seeds."""
    runs = [[Run(c.arm.agent, c.arm.variant, c.gamma, seed) for seed in c.seeds] for c in curves]
    # A lane gets whole populations, so that each archive is read once.
    shares: list[list[Run]] = [[] for _ in lanes()]
    for run in (run for own in runs for run in own):
        shares[results.places[run][0] % len(shares)].append(run)
    calls = [functools.partial(_ask, question, results.plan, share, plugin) for share in shares if share]
    futures = pools.spread(calls, lanes)

    def collect() -> list[list[Answer]]:
        answers = {run: answer for future in futures for run, answer in future.result().items()}
        return [[answers[run] for run in own] for own in runs]

    return collect


def _ask(
    question: Callable[[TrainedAgent], Answer], plan: Plan, runs: list[Run], plugin: str | None
) -> dict[Run, Answer]:
    return {agent.run: question(agent) for agent in load_runs(plan, runs, plugin)}
