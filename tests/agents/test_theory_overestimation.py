"""Thrun and Schwartz's closed forms, against exact arithmetic and simulation."""

import math
import subprocess
import sys
from collections.abc import Callable
from fractions import Fraction

import numpy as np
import pytest

from agents import theory


@pytest.mark.parametrize("n_actions", [1, 2, 5, 20])
@pytest.mark.parametrize("n_estimators", [1, 2, 4])
def test_lemma_and_maxmin_match_monte_carlo(n_actions: int, n_estimators: int) -> None:
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, (n_estimators, n_actions, 50_000))
    simulated = pytest.approx(0.9 * noise.min(axis=0).max(axis=0).mean(), abs=0.003)
    assert theory.maxmin_bias(0.3, n_actions, n_estimators, 0.9) == simulated
    if n_estimators == 1:
        assert theory.expected_overestimation(0.3, n_actions, 0.9) == simulated


def test_maxmin_bias_for_five_actions() -> None:
    biases = [theory.maxmin_bias(1, 5, n, 1) for n in (1, 2, 3, 4)]
    assert biases == pytest.approx([0.667, 0.261, -0.001, -0.177], abs=5e-4)


def test_overestimation_of_two_actions_is_cubic_in_their_gap() -> None:
    for gap in (0, 0.5, 1.9, 2, 3):
        assert theory.overestimation_of([7, 7 - gap], 1, 1) == pytest.approx(max(0, 2 - gap) ** 3 / 24)


def test_corollary_holds_for_any_values_and_is_attained_by_equal_ones() -> None:
    rng = np.random.default_rng(0)
    for n in range(1, 12):
        low, high = theory.overestimation_range(0.2, n, 0.9)
        assert theory.overestimation_of(np.ones(n), 0.2, 0.9) == pytest.approx(high)
        assert all(low <= theory.overestimation_of(q, 0.2, 0.9) <= high for q in rng.normal(0, 0.1, (10, n)))


@pytest.mark.parametrize("length", [2, 3, 10, 145, 3000])
def test_max_error_matches_exact_fractions(length: int) -> None:
    exact = Fraction(6, 4) * Fraction((length - 2) ** (length - 2), (length - 1) ** (length - 1))
    assert theory.max_error(length, 5) == pytest.approx(float(exact), rel=1e-13, abs=0)


@pytest.mark.parametrize("length", [10**9, 10**18, 10**300])
def test_max_error_tends_to_one_over_e_l_not_one_over_l(length: int) -> None:
    assert theory.max_error(length, math.inf) * length == pytest.approx(1 / math.e)


@pytest.mark.parametrize("length", [1, 2, 3, 7, 40])
@pytest.mark.parametrize("epsilon", [0.001, 0.05, 0.3, 2.0])
def test_gamma_range_matches_a_scan_of_equation_4(epsilon: float, length: int) -> None:
    gammas = np.linspace(1e-5, 1, 100_000)
    working = gammas[gammas ** (length - 1) - gammas**length >= gammas * epsilon * 2 / 3]
    expected = pytest.approx((working[0], working[-1]), abs=2e-5) if working.size else None
    assert theory.gamma_range(epsilon, length, 5) == expected


@pytest.mark.parametrize("length", [2, 3, 10, 10**6, 10**20])
def test_the_range_closes_on_one_gamma_at_max_error(length: int) -> None:
    limit, peak = theory.max_error(length, 5), (length - 2) / (length - 1)
    assert theory.gamma_range(limit, length, 5) == pytest.approx((peak, peak), abs=1e-7)
    assert theory.gamma_range(limit * 1.000001, length, 5) is None


def test_edge_cases() -> None:
    assert theory.max_error(1, 5) == theory.max_error(10, 1) == theory.max_path_length(0, 5) == math.inf
    assert theory.gamma_range(0, 10**400, 5) == theory.gamma_range(9, 10, 1) == (0, 1)
    assert theory.gamma_range(0.1, 10**400, 5) is None
    assert theory.gamma_range(3, 1, math.inf) == (0, 0.25)
    assert theory.max_gamma(0, 5) == theory.max_gamma(0.5, 1) == theory.max_path_length(2, 5) == 1
    assert theory.expected_overestimation(0.1, math.inf, 1) == theory.maxmin_bias(0.1, math.inf, 3, 1) == 0.1
    assert theory.overestimation_of([1, 1], 0, 1) == 0


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (theory.expected_overestimation, (math.nan, 5, 0.9), "epsilon"),
        (theory.expected_overestimation, (0.1, 5, 1.1), "gamma"),
        (theory.max_gamma, (-0.1, 5), "epsilon"),
        (theory.max_gamma, (0.1, 0), "n_actions"),
        (theory.max_gamma, (0.1, 2.5), "n_actions"),
        (theory.max_error, (0, 5), "path_length"),
        (theory.max_error, (1, math.nan), "n_actions"),
        (theory.gamma_range, (0.1, math.inf, 5), "path_length"),
        (theory.maxmin_bias, (0.1, 5, 0, 0.9), "n_estimators"),
        (theory.overestimation_of, ([0, math.nan], 0.1, 0.9), "values"),
        (theory.value_loss_bound, (0.1, math.nan), "gamma"),
        (theory.value_loss_bound, (0.1, 1, -1), "reward_error"),
        (theory.q_loss_bound, (-1, 1), "epsilon"),
        (theory.williams_baird_q_bound, (-1, 0.9), "residual"),
        (theory.chain_experiment, (0.1, math.inf), "n_actions"),
        (theory.loss_experiment, (0,), "size"),
    ],
)
def test_bad_input_is_named(
    function: Callable[..., object], arguments: tuple[object, ...], cause: str
) -> None:
    with pytest.raises(ValueError, match=cause):
        function(*arguments)


def test_importing_the_theory_loads_nothing_heavy() -> None:
    code = "import sys, agents.theory; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "numba", "scipy", "gymnasium", "robot_nav", "train"} & set(loaded.split())
