"""The benchmark's score, its interval, its search, and the settings that it ships."""

import math

import numpy as np
import pytest

import robot_nav
from agents.options import Search
from agents.presets import PRESETS
from agents.rules import RULES
from train.analysis.searching import only_arm
from train.store.curve import Curve
from train.studies.cures.entries import ENTRIES
from train.studies.cures.ladder import at_an_edge, next_trial
from train.studies.cures.score import run_scores, worst_case
from train.studies.cures.tasks import GAMMAS, TASKS
from train.studies.cures.tuning import SHIPPED, TRIALS, Tuned, ranges_of, read_tuned


def arm_on(task, **options):
    return only_arm({"agent": "dqn", **TASKS[task].keywords, **options})[0]


def test_the_score_worked_out_by_hand():
    """Values span 4 here, so each measure is halved. Of eight evaluations, the last two count."""
    values = np.full((4, 8, 3), 0.7)
    values[..., 2] = 0
    values[0, -2:, :2] = [
        [0.2, 0.4],
        [0.6, -0.4],
    ]  # errors that cancel in the bias, and must not in the score
    values[1, -2:, :2] = [[0, -0.2], [0, -0.2]]
    values[2, -2:, :2] = [[1, 1e9], [1, 1e9]]  # blown up
    values[3, 3, 2] = 1  # diverged earlier
    columns = ("policy_loss", "overestimation", "diverged")
    curve = Curve(
        arm_on("robot", value_range=(-2, 2)), 0.9, (0, 1, 2, 3), np.arange(1, 9), values, columns, 8
    )
    loss, bias, score = run_scores(curve)
    np.testing.assert_allclose(loss, [0.2, 0, 0.5, 2])
    np.testing.assert_allclose(bias, [0, -0.1, 2, np.nan])
    np.testing.assert_allclose(score, [0.4, 0.1, 2.5, 4])


@pytest.mark.parametrize(
    "means", [np.full(12, 1.0), np.linspace(0, 1, 12) ** 8], ids=["all equal", "one worst"]
)
def test_the_interval_of_a_worst_case_covers_it(means):
    rng = np.random.default_rng(0)
    found = [worst_case(rng.normal(means[:, None], 0.2, (12, 16))) for _ in range(600)]
    assert np.mean([each.low <= 1 <= each.high for each in found]) >= 0.95


def searched(ranges, score, whole=()):
    tried = []
    while len(tried) < TRIALS and (
        values := next_trial(ranges, whole, tried, min(tried, key=score, default=None))
    ):
        tried.append(values)
    return min(tried, key=score), tried


@pytest.mark.parametrize(("a", "b"), [(1, 0.5), (3, 0.35), (1 / 9, 0.5), (9, 0.65), (1 / 3, 0.65)])
def test_the_search_brackets_the_bottom_of_a_bowl(a, b):
    ranges = {"a": Search(1 / 27, 27), "b": Search(0.05, 0.95, log=False)}
    best, tried = searched(ranges, lambda v: math.log(v["a"] / a) ** 2 + (v["b"] - b) ** 2)
    assert best == pytest.approx({"a": a, "b": b}, rel=0.01) and not at_an_edge(best, tried)
    assert len({tuple(values.values()) for values in tried}) == TRIALS


def test_the_search_keeps_to_its_range_and_tells_of_an_edge():
    best, tried = searched({"n": Search(1.5, 5.5)}, lambda values: -values["n"], whole=["n"])
    assert best == {"n": 5} and at_an_edge(best, tried) == ["n"]
    assert sorted(values["n"] for values in tried) == [3, 4, 5]


def test_half_a_range_of_value_is_1_on_every_task():
    for task in TASKS:
        np.testing.assert_allclose(arm_on(task).task.problem(GAMMAS).value_scale, 1)


@pytest.mark.parametrize("gamma", GAMMAS)
def test_underestimating_loses_the_gamble_and_overestimating_does_not(gamma):
    env = arm_on("gamble").task.make_env()
    q_star = robot_nav.exact_q(env, gamma)(np.arange(2)).clip(-1)

    def loss(error):
        q = q_star.copy()
        q[0, 0] += error
        return robot_nav.measure(lambda states: q[states], gamma, env=env).policy_loss

    assert loss(-0.11) == pytest.approx(0.1 * gamma) and loss(0.11) == pytest.approx(0)


def test_every_rule_is_entered():
    assert {(PRESETS[entry.agent] | entry.options).get("rule", "max") for entry in ENTRIES} == set(RULES)


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.name)
def test_the_shipped_setting_had_the_whole_budget_and_lies_at_no_edge(entry):
    """If this fails, run `robot-nav benchmark --retune train/studies/cures/settings.toml`."""
    tuned = read_tuned(SHIPPED)[entry.name]
    assert len(tuned.trials) == TRIALS and not tuned.edges

    arm, parts = only_arm({"agent": entry.agent, **entry.options})
    assert tuned.holds_for(Tuned.begun(entry, arm))
    ranges = ranges_of(entry, arm.settings)
    whole = [name for name, option in parts.options.items() if option.kind is int]
    for count, values in enumerate(tuned.tried):
        best = min(tuned.trials[:count], key=lambda trial: trial["score"], default={"values": None})
        assert values == next_trial(ranges, whole, tuned.tried[:count], best["values"])


def test_the_preset_robust_is_the_one_that_is_benchmarked():
    assert read_tuned(SHIPPED)["robust"].settings.items() <= PRESETS["robust"].items()
