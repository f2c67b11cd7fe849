"""The instance-based learner beside one that is refitted each episode, and beside itself at ten times the length."""

import tracemalloc
from collections.abc import Iterator
from pathlib import Path

from benchmarks.sweeps import timed
from benchmarks.timing import Row, faster, no_slower


def _peak_megabytes(episodes: int) -> float:
    tracemalloc.start()
    timed(agent="instance", episodes=episodes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def rows() -> Iterator[Row]:
    usual = min(timed(agent="instance") for _ in "123")
    peer = timed(agent="instance", approximator="Refitted", plugin=Path(__file__).with_name("refitted.py"))
    shown = f"{usual.seconds:.1f} s", f"refitted on SciPy's `KDTree`, {peer.seconds:.1f} s"
    yield faster("`instance`, one run", *shown, peer.seconds / usual.seconds, 10)

    long = min(timed(agent="instance", episodes=3000) for _ in "123")
    shown = (f"{run.seconds:.1f} s, {run.env_steps:,} steps" for run in (long, usual))
    yield no_slower("`instance`, 3,000 episodes beside 300", *shown, long.seconds / usual.seconds, 15)
    large, small = _peak_megabytes(3000), _peak_megabytes(300)
    yield Row(
        "The same, peak allocation",
        f"{large:.0f} MB",
        f"{small:.0f} MB",
        large / small,
        "linear",
        large < 15 * small,
    )

    # Acting at random, both rules learn from the same steps.
    sweep = {"agent": "instance", "seeds": 8, "episodes": 150, "epsilon": 1}
    plain, cured = (timed(**sweep, rule=rule).seconds for rule in ("max", "maxmin"))
    yield no_slower(
        "`instance` with `maxmin`, 3 estimators, on the same steps",
        f"{cured:.1f} s",
        f"`max`, {plain:.1f} s",
        cured / plain,
        3.6,
    )
