"""How often the benchmark's intervals hold the truth, when some seeds collapse: `python -m benchmarks.intervals`."""

import numpy as np
from scipy import stats

from agents.arrays import Array
from train.studies.cures import score

CASES = 21
LEVELS = {"all equal": np.full(CASES, 0.2), "one worst": np.array([0.2] + [0.05] * (CASES - 1))}


def simulated(stream: np.random.Generator, levels: Array, seeds: int, collapsing: float) -> Array:
    """(cases, seeds) scores that are skewed as real ones are. A run that collapses scores from 1 to 2."""
    shape = len(levels), seeds
    sound = np.minimum(levels[:, None] * stream.lognormal(0, 0.5, shape), score.WORST)
    return np.where(stream.random(shape) < collapsing, stream.uniform(1, 2, shape), sound)


def coverage(seeds: int, collapsing: float, trials: int) -> dict[str, float]:
    stream, found = np.random.default_rng(0), {}
    for name, levels in LEVELS.items():
        many = simulated(stream, levels, 20_000, collapsing)
        truths = {score.worst_case: stats.trim_mean(many, 0.25, 1).max(), score.mean_over_cases: many.mean()}
        samples = [simulated(stream, levels, seeds, collapsing) for _ in range(trials)]
        for statistic, truth in truths.items():
            held = [each.low <= truth <= each.high for each in map(statistic, samples)]
            found[f"{statistic.__name__}, {name}"] = float(np.mean(held))
    return found


if __name__ == "__main__":
    for seeds in (16, 32):
        for collapsing in (0, 0.03, 0.1):
            print(f"{seeds} seeds, {collapsing:.0%} collapse:", coverage(seeds, collapsing, trials=2000))
