"""Simulations of the noise model against what can be worked out exactly."""

import numpy as np
import pytest

from agents import theory


@pytest.fixture(scope="module")
def cells() -> list[theory.ChainCell]:
    return theory.chain_experiment(epsilon=0.05, n_actions=5, size=4000)


def test_simulated_overestimation_matches_the_exact_value() -> None:
    trials = [*theory.figure_1(0.2, 0.9).values(), *theory.lemma_by_actions(), *theory.lemma_by_gap()]
    for trial in trials:
        assert abs(trial.simulated - trial.exact) < 4 * trial.standard_error < 0.02 * trial.epsilon


def test_figure_1_runs_from_no_overestimation_to_the_lemmas() -> None:
    a, b, c = theory.figure_1().values()
    assert 0 == c.exact < a.exact < b.exact == pytest.approx(0.1 * 5 / 7)


def test_overestimation_rises_with_actions_and_falls_with_the_gap() -> None:
    assert np.all(np.diff([trial.simulated for trial in theory.lemma_by_actions()]) > 0)
    by_gap = theory.lemma_by_gap(epsilon=0.1)
    assert np.all(np.diff([trial.exact for trial in by_gap]) <= 0)
    assert [trial.exact > 1e-12 for trial in by_gap] == [trial.gap < 0.199 for trial in by_gap]


def test_first_step_failures_follow_the_distribution_of_the_largest_error(
    cells: list[theory.ChainCell],
) -> None:
    for cell in cells:
        margin = cell.gamma ** (cell.path_length - 2) * (1 - cell.gamma)
        exact = 1 - min(1, (margin + 0.05) / 0.1) ** 5
        assert cell.theorem_3_rate == pytest.approx(exact, abs=0.035)
        assert cell.theorem_3_fails == (exact > 1 - (5 / 6) ** 5)


def test_theorem_1_marks_where_most_runs_overshoot(cells: list[theory.ChainCell]) -> None:
    assert all(cell.theorem_1_fails == (cell.theorem_1_rate > 0.5) for cell in cells)


@pytest.mark.parametrize(("gamma", "length"), [(0.5, 8), (0.95, 9)])
def test_failure_rate_matches_a_plain_table_of_q_values(
    cells: list[theory.ChainCell], gamma: float, length: int
) -> None:
    rng, runs = np.random.default_rng(1), 4000
    q = np.zeros((length + 1, runs, 5))
    q[length] = 1
    for state in reversed(range(length)):
        q[state] = gamma * (q[state + 1] + rng.uniform(-0.05, 0.05, (runs, 5))).max(axis=1, keepdims=True)
    expected = (np.diff(q[:, :, 0], axis=0) < 0).any(axis=0).mean()
    (cell,) = (cell for cell in cells if (cell.gamma, cell.path_length) == (gamma, length))
    assert 0.2 < cell.failure_rate == pytest.approx(expected, abs=0.04)


def test_nothing_fails_without_noise() -> None:
    for cell in theory.chain_experiment(epsilon=0, size=2):
        assert cell.failure_rate == cell.theorem_1_rate == cell.theorem_3_rate == 0
        assert not cell.theorem_1_fails and not cell.theorem_3_fails


def test_simulations_follow_the_seed() -> None:
    for run in (theory.figure_1, theory.lemma_by_gap, theory.chain_experiment):
        assert run(size=20, seed=1) == run(size=20, seed=1) != run(size=20, seed=2)
