"""The benchmark's score, its statistics, its search, and the settings that it ships."""

import math
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from agents.options import Search
from agents.presets import PRESETS
from agents.rules import RULES
from train.analysis.searching import only_arm
from train.store.curve import Curve
from train.studies.cures import entries, tuning
from train.studies.cures.entries import ENTRIES, SET_UP, Entry
from train.studies.cures.held_out import HELD_OUT
from train.studies.cures.ladder import at_an_edge, next_trial
from train.studies.cures.score import chance_to_beat, run_scores, unit, worst_case
from train.studies.cures.selection import built_in
from train.studies.cures.tasks import DESIGN
from train.studies.cures.tuning import SHIPPED, TRIALS, Space, Tuned, Tuner, read_tuned
from train.studies.study import Size


def curve_on(task, gamma, values):
    """`values` are (seeds, evaluations, 3): the policy loss, the bias, and whether the run has diverged."""
    arm, (seeds, times, _) = only_arm({"agent": "dqn", **DESIGN[task].keywords})[0], values.shape
    columns = ("policy_loss", "overestimation", "diverged")
    return Curve(arm, gamma, tuple(range(seeds)), np.arange(1, times + 1), values, columns, times)


def test_the_score_worked_out_by_hand():
    """The largest value is 0.1 here. Of eight evaluations, the last two count."""
    values = np.full((4, 8, 3), 0.7)
    values[..., 2] = 0
    values[0, -2:, :2] = [[0.01, 0.02], [0.03, -0.02]]  # These cancel in the bias, and must not in the score.
    values[1, -2:, :2] = [0, -0.06]
    values[2, -2:, :2] = [0.04, 1e9]  # blown up
    values[3, 3, 2] = 1  # diverged earlier
    runs = run_scores(curve_on("gamble", 0.9, values))
    np.testing.assert_allclose(runs.policy_loss, [0.2, 0, 0.4, 1])
    np.testing.assert_allclose(runs.bias, [0, -0.6, 1, np.nan])
    np.testing.assert_allclose(runs.score, [0.4, 0.6, 1.4, 2])
    assert runs.collapsed.tolist() == [False, True, True, True]


@pytest.mark.parametrize("gamma", [0.9, 0.99])
def test_the_unit_is_the_largest_absolute_value(gamma):
    """The far corner of the cliff's grid is 14 steps from the goal."""
    nothing = np.zeros((1, 1, 3))
    assert unit(curve_on("cliff", gamma, nothing)) == pytest.approx((1 - gamma**14) / (1 - gamma))
    assert unit(curve_on("robot", gamma, nothing)) == 1


def test_the_interval_of_one_case_is_scipys_for_a_trimmed_mean():
    scores = np.random.default_rng(0).uniform(0.3, 0.9, 16)
    found = worst_case(scores[None])
    assert found.mean == pytest.approx(stats.trim_mean(scores, 0.25))
    # Yuen's test against a long sample that never varies is a test of one trimmed mean.
    for end in (found.low, found.high):
        sample = end + np.linspace(-1e-9, 1e-9, 100)
        assert stats.ttest_ind(scores, sample, trim=0.25, equal_var=False).pvalue == pytest.approx(0.05)


@pytest.mark.parametrize("collapsing", [0, 0.03, 0.1])
@pytest.mark.parametrize("seeds", [16, 32])
def test_the_intervals_keep_their_coverage_when_seeds_collapse(seeds, collapsing):
    coverage = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/intervals.py"))["coverage"]
    assert min(coverage(seeds, collapsing, trials=200).values()) >= 0.9


@pytest.mark.parametrize("score", [0.0, 0.3, 2.0])
def test_seeds_that_agree_leave_an_interval_with_a_width(score):
    found = worst_case(np.full((3, 16), score))
    assert found.low <= score <= found.high and found.high - found.low > 0.1


def test_the_chance_to_beat_is_mann_and_whitneys_statistic():
    mine, theirs = np.random.default_rng(0).integers(0, [[[5]], [[7]]], (2, 4, 16))
    found = chance_to_beat(mine, theirs)
    assert found.mean == pytest.approx(stats.mannwhitneyu(theirs, mine, axis=1).statistic.mean() / 16**2)
    assert chance_to_beat(theirs, mine) == pytest.approx((1 - found.mean, 1 - found.high, 1 - found.low))
    assert chance_to_beat(mine, mine) == pytest.approx((0.5, math.nan, math.nan), nan_ok=True)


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


def tuned_on(scores, entry, path):
    """The search, with made-up scores in place of training. Also gives the settings and task of each request."""
    tuner, asked = Tuner(path, lambda line: None), []
    search, curves = tuner._search(entry), None
    with pytest.raises(StopIteration):
        while config := search.send(curves):
            settings = {name: values[0] for name, values in config.options.items() if name != "env_kwargs"}
            asked.append((settings, config.env))
            curves = [replace(ROBOT, values=np.array([[[scores(settings), 0, 0]]]))]
    return read_tuned(path)[entry.name], asked


ROBOT = curve_on("robot", 0.9, np.zeros((1, 1, 3)))


def test_the_search_finds_the_best_step_size_on_the_shared_set_up(tmp_path):
    best = 3 * SET_UP["learning_rate"]

    def scores(settings):
        distance = abs(math.log(settings["learning_rate"] / best))
        return 0.9 if settings["learning_rate"] > 2 * best else 0.1 + 0.01 * distance

    tuned, _ = tuned_on(scores, Entry("dqn", "double", "yours", {"rule": "double"}), tmp_path / "file")
    assert len(tuned.trials) == TRIALS
    assert tuned.settings == {"rule": "double", **SET_UP, "learning_rate": pytest.approx(best)}
    assert [trial["tasks"] for trial in tuned.trials[:3]] == [6, 6, 1], "a hopeless trial ends early"


def test_an_interrupted_search_goes_on_as_if_unbroken(tmp_path, monkeypatch):
    entry, counts = Entry("dqn", "plain", "yours"), []
    for file, trials in (("resumed", 2), ("resumed", 3), ("whole", 3)):
        monkeypatch.setattr(tuning, "TRIALS", trials)
        counts.append(len(tuned_on(lambda settings: settings["learning_rate"], entry, tmp_path / file)[1]))
    assert (tmp_path / "resumed").read_text() == (tmp_path / "whole").read_text()
    assert counts[0] + counts[1] == counts[2]


def test_trials_outlive_a_change_of_a_tuned_number_but_no_other(monkeypatch):
    entry = Entry("dqn", "cost", "yours", {"pseudo_cost": 0.1}, {"pseudo_cost": Search(0.01, 1)})
    before = Tuned.begun(entry)
    monkeypatch.setitem(SET_UP, "learning_rate", 0.5)
    assert before.holds_for(Tuned.begun(replace(entry, options={"pseudo_cost": 0.2})))
    monkeypatch.setitem(SET_UP, "epsilon", 0.123)
    assert not before.holds_for(Tuned.begun(entry))


def test_every_cure_has_the_whole_set_up_and_other_presets_keep_their_own():
    lacking = {
        entry.name: SET_UP.keys() - {*Space(entry, None).set_up, *entry.options, *entry.ranges}
        for entry in ENTRIES
    }
    assert {name: options for name, options in lacking.items() if options} == {
        "dqn": set(SET_UP),
        "dqn set-up-alone": {"bounded", "layer_norm"},
        "dqn capped-memory": {"bounded", "layer_norm"},
        "dqn bounded": {"layer_norm"},
        "dqn layer-norm": {"bounded"},
        "qr-dqn": {"loss"},
    }
    assert not Space(Entry("sigmoid", "plain", "yours"), None).set_up


def test_robust_is_tuned_as_its_cure_on_the_shared_set_up_and_ranked_as_its_preset():
    (entry,) = (each for each in ENTRIES if each.name == "robust")
    tuned = {"learning_rate": PRESETS["robust"]["learning_rate"]}
    tuned_as = only_arm({"agent": entry.agent, **entry.options, **SET_UP, **tuned})[0]
    assert tuned_as.settings == only_arm({"agent": "robust"})[0].settings
    ranked = {each.name: each for each, _ in built_in(Size(False, 16))}["robust"]
    assert (ranked.agent, ranked.options) == ("robust", {})


def test_no_task_is_both_tuned_and_ranked_on():
    assert not [task for task in HELD_OUT.values() if task.keywords in [t.keywords for t in DESIGN.values()]]


def test_every_published_rule_is_entered():
    ours = {"voted", "guided", "judged", "averaged-target"}
    assert {entry.options.get("rule", "max") for entry in ENTRIES} >= set(RULES) - ours


def test_every_ablation_changes_what_it_comes_from():
    everyone = [entry for entry, _ in built_in(Size(False, 16)) if not entry.changes_the_task]
    found = [only_arm({"agent": entry.agent, **entry.options})[0].settings for entry in everyone]
    ablations = [each for each, entry in zip(found, everyone, strict=True) if entry.kind == "ablation"]
    assert [found.count(each) for each in ablations] == [1] * (len(entries.ABLATIONS) + 2 * len(entries.LENT))


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.name)
def test_the_shipped_setting_had_the_whole_budget_on_todays_terms(entry):
    """If this fails, run `robot-nav benchmark --retune train/studies/cures/settings.toml`."""
    tuned = read_tuned(SHIPPED)[entry.name]
    assert len(tuned.trials) == TRIALS and tuned.holds_for(Tuned.begun(entry))
    if entry.is_preset:
        preset, numbers = PRESETS[entry.name], tuned.best["values"]
        assert {name for name, value in tuned.settings.items() if preset[name] != value} <= set(numbers)
        assert not at_an_edge({name: preset[name] for name in numbers}, tuned.tried)
