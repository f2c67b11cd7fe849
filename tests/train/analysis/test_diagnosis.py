"""The diagnosis of curves made by hand, whose causes are known, and its sentences at the extremes."""

import math
from dataclasses import replace

import numpy as np
import pytest

from agents.options import Settings
from robot_nav import World, steps_to_goal
from train.analysis.chance import optimal_score
from train.analysis.diagnosis import BOOTSTRAPPING, FIT, MAX, TARGET, Breakdown, clearly_positive, diagnoses
from train.analysis.summary import summarise
from train.tasks.catalogue import make_task

RNG = np.random.default_rng(0)


def noisy(level, spread=0.01):
    return level + RNG.normal(0, spread, (8, 1))


@pytest.fixture
def diagnosis(curve):
    """Each column is given for the three ways."""

    def make(env="RobotNav-v0", **columns):
        columns.setdefault("overestimation", [np.zeros((8, 1))] * 3)
        ways = [
            curve(env=env, oracle=oracle, **{name: values[way] for name, values in columns.items()})
            for way, oracle in enumerate(("none", "choice", "value"))
        ]
        (found,) = diagnoses(ways)
        return found

    return make


@pytest.fixture
def told(words):
    return lambda found: words("views/report/diagnosis.html", "sentences", found)


def test_the_parts_add_up_to_the_total():
    breakdown = Breakdown(RNG.normal(size=(3, 8)))
    assert sum(breakdown.parts.values()) == pytest.approx(breakdown.total)


@pytest.mark.parametrize(
    ("success", "cause"), [((0.1, 0.9, 0.9), MAX), ((0.1, 0.1, 0.9), BOOTSTRAPPING), ((0.2, 0.25, 0.3), FIT)]
)
def test_the_cause_is_the_step_that_mends_most(diagnosis, told, success, cause):
    found = diagnosis(success_rate=[noisy(level) for level in success])
    assert found.failure().causes == [cause]
    assert f"The main cause of the failure is {cause}." in told(found)


def test_equal_parts_are_both_named():
    shift = np.tile([0.05, -0.05], 4)
    assert set(Breakdown(np.array([0 * shift + 0.8, 0.4 + shift, 0 * shift])).causes) == {MAX, BOOTSTRAPPING}


def test_noise_alone_is_rarely_blamed_on_the_max():
    blamed = [MAX in Breakdown(RNG.normal(0.1, 0.1, (3, 8))).causes for _ in range(200)]
    assert np.mean(blamed) < 0.05


def test_values_that_blow_up_unevenly_are_clear_if_every_seed_agrees():
    assert clearly_positive(10.0 ** np.arange(8))
    assert not clearly_positive(10.0 ** np.arange(8) - 50)
    assert not clearly_positive(np.zeros(8))


def test_an_agent_that_succeeds_has_nothing_to_explain_and_gets_no_advice(diagnosis, told):
    text = told(diagnosis(success_rate=[noisy(0.98, 0.001)] * 3))
    assert "next to no failure" in text and "cause of the failure" not in text and "Try" not in text


def test_a_cost_that_is_gone_by_the_end_is_still_told(diagnosis, told):
    late, early = np.tile([0.0] * 5 + [1.0] * 5, (8, 1)), np.ones((8, 10))
    assert "failures is 0.50. The main cause of the failure is the max" in told(
        diagnosis(success_rate=[late, early, early])
    )


def test_values_that_are_too_low_are_called_so(diagnosis, told):
    found = diagnosis(success_rate=[noisy(0.98)] * 3, overestimation=[noisy(-0.5), noisy(-0.5), noisy(0)])
    assert "too low. The main cause of that is bootstrapping." in told(found)


def test_diverged_runs_count_as_the_worst_loss_and_are_told(diagnosis, told):
    lost, none = np.full((8, 1), math.nan), np.zeros((8, 1))
    found = diagnosis(
        "Other-v0", policy_loss=[lost, none, none], overestimation=[lost, none, none], diverged=[1, 0, 0]
    )
    assert list(found.failure().parts[MAX]) == [2] * 8
    text = told(found)
    assert "8 of 8 as it is" in text and "cannot be divided" in text and "nan" not in text


def test_a_control_that_does_harm_is_pointed_out(diagnosis, told):
    text = told(diagnosis(success_rate=[noisy(0.8), noisy(0.3), noisy(0.4)]))
    assert "Taking away the max makes the agent clearly worse" in text


def test_one_seed_names_no_cause(diagnosis, told):
    found = diagnosis(success_rate=[0.1, 0.9, 0.9], overestimation=[5, 0, 0])
    assert "main cause" not in told(found)


def test_only_runs_that_differ_in_the_oracle_alone_make_a_diagnosis(curve):
    two = [curve(oracle=oracle, success_rate=1) for oracle in ("none", "choice")]
    for unlike in ({"gamma": 0.5}, {"name": "b"}, {"bounds": (-2, 1)}, {"max_q": [[1, 1]]}):
        assert not diagnoses([*two, curve(oracle="value", success_rate=1, **unlike)])


def test_the_table_of_causes_says_where_values_blew_up(diagnosis, words):
    one_wild = np.array([[-1e12]] + [[0.0]] * 7)
    columns = {
        "success_rate": [noisy(0.2), noisy(0.9), noisy(0.9)],
        "max_q": [noisy(0.5), one_wild, noisy(0.5)],
    }
    found = diagnosis(**columns, overestimation=[noisy(0.1), one_wild, noisy(0)])
    assert "blew up, to values far beyond any possible return: 1 of 8 with oracle choice" in words(
        "views/report/diagnosis.html", "parts", [found]
    )


@pytest.mark.parametrize("cure", ["pseudo_cost", "fading_cost"])
def test_a_cure_that_the_oracles_keep_is_said_to_be_in_the_fit(diagnosis, told, cure):
    plain = diagnosis(success_rate=[noisy(0.5)] * 3)
    cured = [
        replace(c, arm=replace(c.arm, settings=Settings(c.arm.settings, **{cure: 0.1}))) for c in plain.curves
    ]
    assert "oracles keep" not in told(plain)
    assert f"keep this agent's {cure}" in told(*diagnoses(cured))


def on_task(curve, **options):
    return replace(curve, arm=replace(curve.arm, task=make_task("RobotNav-v0", options)))


def test_the_optimal_policy_arrives_where_a_shortest_path_fits_the_time_limit(curve):
    hurried = on_task(curve(success_rate=np.zeros((3, 1))), time_limit=8)
    starts = hurried.arm.task.testbed().evaluator([0.9] * 3, hurried.seeds, hurried.arm.starts).poses
    fits = steps_to_goal(starts.reshape(-1, 3), World()).reshape(3, -1) <= 8
    assert optimal_score(hurried, "success_rate") == pytest.approx(fits.mean(axis=1))
    undiscounted = replace(on_task(hurried, time_limit=59), gamma=1.0)
    assert list(optimal_score(undiscounted, "success_rate")) == [1, 1, 1]


@pytest.mark.parametrize("options", [{"time_limit": 8}, {"step_cost": 0.5}])
def test_an_agent_that_fails_as_the_optimal_policy_does_is_not_blamed(curve, told, options):
    optimal = optimal_score(on_task(curve(success_rate=np.zeros((8, 1))), **options), "success_rate")[:, None]
    assert optimal.mean() < 0.45

    def trained(success, **keys):
        return on_task(curve(success_rate=success, overestimation=0, **keys), **options)

    ways = {"none": optimal / 4, "choice": optimal, "value": optimal}
    (found,) = diagnoses(trained(success, oracle=oracle) for oracle, success in ways.items())
    assert found.causes_of_failure == [MAX] and not found.failure().parts[FIT].any()
    assert "the optimal policy itself scores" in told(found)

    for success, collapsed in ((optimal, False), (optimal / 4, True)):
        _, later = summarise([trained(np.ones((8, 1)), gamma=0.5), trained(success)])
        assert bool(later.collapse) == later.failing == collapsed


def test_without_oracle_choice_the_max_is_withheld_and_the_rest_is_given(curve, told):
    (found,) = diagnoses(
        curve(oracle=oracle, success_rate=noisy(level, 0.001), overestimation=noisy(1 - level, 0.001))
        for oracle, level in (("none", 0.1), ("value", 0.9))
    )
    parts = {cause: values.mean() for cause, values in found.failure().parts.items()}
    assert parts == pytest.approx({TARGET: 0.8, FIT: 0.1}, abs=0.01)
    text = told(found)
    assert "The max's part is withheld" in text and "calls batch.best" in text
    assert "main cause of the failure is the target" in text


def test_the_figure_shows_only_the_seeds_that_the_sentences_are_of(curve):
    plain = curve(success_rate=[[0], [0], [1], [1]], overestimation=0)
    (found,) = diagnoses([plain, curve(oracle="value", success_rate=[[1], [1]], overestimation=0)])
    assert [(row["runs"], row["mean"]) for row in found.rows_by_way(["success_rate"])] == [(2, 0), (2, 1)]
