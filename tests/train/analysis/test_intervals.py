import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from train.analysis.intervals import estimate, intervals, possible_range, share, share_lost


def test_agrees_with_scipys_t_test():
    values = np.random.default_rng(1).exponential(size=8)
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert estimate(values) == pytest.approx((values.mean(), expected.low, expected.high))


@pytest.mark.parametrize("seeds", [2, 4, 8, 32])
def test_covers_the_true_mean_95_times_in_100(seeds):
    _, low, high = intervals(np.random.default_rng(2).normal(size=(seeds, 200, 100)))
    assert low.shape == (200, 100)
    assert np.mean((low < 0) & (high > 0)) == pytest.approx(0.95, abs=0.005)


def test_covers_a_success_rate_at_8_seeds():
    rng = np.random.default_rng(3)
    success = rng.binomial(100, rng.beta(7, 3, size=(8, 20_000))) / 100
    _, low, high = intervals(success, possible_range("success_rate"))
    assert np.mean((low < 0.7) & (high > 0.7)) >= 0.95
    assert high.max() <= 1


@pytest.mark.parametrize(("successes", "seeds"), [(8, 8), (7, 8), (0, 8), (1, 2), (3, 3), (40, 100)])
def test_seeds_that_succeed_or_fail_get_the_exact_binomial_interval(successes, seeds):
    exact = stats.binomtest(successes, seeds).proportion_ci()
    assert share(np.arange(seeds) < successes) == pytest.approx((successes / seeds, exact.low, exact.high))


@pytest.mark.parametrize("seeds", [3, 8, 32])
@pytest.mark.parametrize("collapsing", [0.03, 0.1, 0.3, 0.5, 0.97])
def test_each_end_of_a_share_holds_however_many_seeds_collapse(seeds, collapsing):
    rng = np.random.default_rng(4)
    collapsed = rng.random((seeds, 4000)) < collapsing
    success = np.where(collapsed, rng.uniform(0, 0.1, collapsed.shape), rng.uniform(0.9, 1, collapsed.shape))
    truth = 0.95 - 0.9 * collapsing
    _, low, high = intervals(success, (0, 1))
    assert np.mean(low > truth) < 0.025 and np.mean(high < truth) < 0.025


def test_the_ends_of_a_share_are_near_those_of_means_with_random_weights():
    rng = np.random.default_rng(5)
    success, weights = rng.beta(4, 2, size=(8, 30)), rng.dirichlet(np.ones(9), 20_000)
    _, low, high = intervals(success, (0, 1))
    assert low == pytest.approx(np.quantile(weights[:, 1:] @ success, 0.025, axis=0), abs=0.04)
    assert high == pytest.approx(
        np.quantile(weights[:, 1:] @ success + weights[:, :1], 0.975, axis=0), abs=0.04
    )


@pytest.mark.parametrize("level", [1.0, 0.9, 0.5])
def test_an_agent_looks_no_surer_as_one_of_its_seeds_gets_worse(level):
    success = np.full((8, 101), level)
    success[0] = np.linspace(level, 0, 101)
    _, low, _ = intervals(success, (0, 1))
    assert low[0] == pytest.approx(level * 0.025 ** (1 / 8))
    assert (np.diff(low) < 0).all() and (np.diff(low) > -0.005).all()


def test_a_steady_loss_is_clear_but_none_is_not_proved_by_a_few_seeds():
    noise = np.random.default_rng(6).normal(0, 0.01, 8)
    assert share_lost(0.1 + noise).low > 0.05
    assert share_lost(noise).high > 0.3 and share_lost(np.zeros(8)).high > 0.3
    assert share_lost(np.zeros(100)).high < 0.05


def test_a_column_depends_on_its_finite_values_alone():
    table = np.array([[1, np.nan], [5, 4], [2, np.inf], [7, 9], [3, 1]])
    assert np.array(intervals(table))[:, 1] == pytest.approx(estimate([1, 4, 9]))


def test_too_few_values_give_no_interval():
    mean, low, high = intervals([[3.0, np.nan], [np.nan, np.nan]])
    np.testing.assert_array_equal(mean, [3.0, np.nan])
    assert np.isnan([low, high]).all()
    assert np.isnan(estimate([])).all()


@pytest.mark.parametrize("value", [0.0, 0.1, -3.3, 1e300])
def test_equal_values_with_no_bounds_give_no_interval(value):
    np.testing.assert_array_equal(estimate([value] * 7), (value, np.nan, np.nan))


def test_values_too_large_to_square_have_an_interval():
    assert estimate([1e200, 2e200, 4e200]) == pytest.approx(1e200 * np.array(estimate([1, 2, 4])))


def test_summaries_do_not_pay_for_importing_scipy_stats():
    code = (
        "import sys, train.analysis.summary, train.analysis.intervals; sys.exit('scipy.stats' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
