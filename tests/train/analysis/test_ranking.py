import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

from train.analysis.intervals import SeedEstimate
from train.analysis.ranking import comparable, ranked_rows, ranks
from train.tasks.datasets import DatasetId


def around(mean, half_width):
    return SeedEstimate(mean, mean - half_width, mean + half_width)


def test_intervals_that_overlap_tie():
    estimates = [around(0.5, 0.05), around(0.9, 0.05), SeedEstimate(*[math.nan] * 3), around(0.85, 0.05)]
    assert ranks(estimates, higher_is_better=True) == [3, 1, 4, 1]
    assert ranks(estimates, higher_is_better=False) == [1, 2, 4, 2]
    assert ranks([around(1, 0)] * 3, higher_is_better=True) == [1, 1, 1]


def test_a_worse_mean_never_ranks_better_and_each_rank_is_clearly_behind_the_one_before():
    rng = np.random.default_rng(0)
    for _ in range(200):
        estimates = sorted(around(rng.normal(), rng.exponential(0.4)) for _ in range(6))
        found = ranks(estimates, higher_is_better=False)
        assert found == sorted(found)
        tiers = [
            [each for each, own in zip(estimates, found, strict=True) if own == rank]
            for rank in sorted(set(found))
        ]
        assert all(max(each.low for each in tier) <= min(each.high for each in tier) for tier in tiers)
        for better, worse in itertools.pairwise(tiers):
            assert min(each.high for each in better) < worse[0].low


def names(fields):
    return [([curve.arm.name for curve in field.curves], len(field.seeds)) for field in fields]


def test_only_like_is_ranked_with_like_and_the_rest_is_accounted_for(curve):
    eight = np.ones((8, 3))
    curves = [
        curve("a", success_rate=eight),
        curve("more seeds", success_rate=np.ones((9, 3))),
        curve("two seeds", success_rate=eight[:2]),
        curve("one seed", success_rate=eight[:1]),
        replace(curve("other seeds", success_rate=eight), seeds=tuple(range(100, 108))),
        curve("other γ", gamma=0.5, success_rate=eight),
        curve("other task", bounds=(-2, 1), success_rate=eight),
        curve("longer", success_rate=np.ones((8, 4))),
        curve("oracle", oracle="value", success_rate=eight),
    ]
    fields, left_out = comparable(curves)
    assert names(fields) == [(["a", "more seeds"], 8)]
    reasons = {each.curve.arm.name: each.reason for each in left_out}
    assert set(reasons) == {each.arm.name for each in curves[1:]}
    assert "1 seed that its rivals lack" in reasons["more seeds"]
    assert "Q*" in reasons["oracle"]


def test_runs_on_different_data_are_not_ranked_together(curve):
    made = [curve(name, success_rate=np.ones((2, 1))) for name in "abc"]
    ids = [DatasetId("data-v0", digest, 9) for digest in ("old", "old", "new")]
    curves = [replace(each, arm=replace(each.arm, dataset=own)) for each, own in zip(made, ids, strict=True)]
    (field,), (alone,) = comparable(curves)
    assert [each.arm.agent for each in (*field.curves, alone.curve)] == ["a", "b", "c"]


def test_each_gamma_and_each_set_of_seeds_has_a_field_of_its_own(curve):
    four = np.ones((4, 1))
    curves = [curve(name, gamma, success_rate=four) for name in "ab" for gamma in (0.9, 0.5)]
    curves += [replace(curve(name, 0.9, success_rate=four[:3]), seeds=(7, 8, 9)) for name in "cd"]
    fields, left_out = comparable(curves)
    assert names(fields) == [(["a", "b"], 4), (["a", "b"], 4), (["c", "d"], 3)]
    assert [field.curves[0].gamma for field in fields] == [0.5, 0.9, 0.9]
    assert not left_out


def test_means_are_over_the_shared_seeds_and_lost_runs_do_not_flatter(curve):
    column = np.array([[1.0], [1.0], [1.0]])
    curves = [
        curve(
            "diverges", success_rate=[[1], [1], [0]], q_error=[[0], [0], [np.nan]], diverged=[[0], [0], [1]]
        ),
        curve("blows up", success_rate=0 * column, q_error=[[1], [1], [1e13]]),
        curve("sound", success_rate=[[1], [1], [1], [0]], q_error=0.3),
    ]
    (field,), _ = comparable(curves)
    rows = ranked_rows(field)
    assert [(row["name"], row["q_error_rank"]) for row in rows] == [
        ("sound", 1),
        ("diverges", 2),
        ("blows up", 2),
    ]
    assert [row["success_rate_mean"] for row in rows] == pytest.approx([1, 2 / 3, 0])


def test_equal_episodes_of_unlike_lengths_are_ranked_at_a_common_step(curve):
    """Both have learned as much from each step, but the second one's episodes are ten times as long."""
    steps, noise = 100 * np.arange(1, 41), np.linspace(0, 1, 4)[:, None]
    short, long = (curve(str(k), env_steps=k * steps, q_error=1e5 / (k * steps) + noise) for k in (1, 10))
    (field,), left_out = comparable([short, long])
    assert field.facts[-1] == "the first 4,000 steps" and not left_out
    means = {row["name"]: row["q_error_mean"] for row in field.rows}
    assert means == pytest.approx({"1": np.mean(1e5 / steps[31:]) + 0.5, "10": 1e5 / 4000 + 0.5})
    assert [row["steps"] for row in field.rows] == [4000, 4000]


def test_a_rank_is_withheld_if_no_evaluation_lies_near_a_common_step(curve):
    steps = np.tile([1100, 2200, 3300], (3, 1))
    fields, left_out = comparable([curve("a", env_steps=steps), curve("b", env_steps=steps / 3300 * 73_000)])
    assert not fields and len(left_out) == 2
    assert (
        "3,300 steps for one agent and 73,000" in left_out[0].reason and "--steps 73000" in left_out[0].reason
    )


def test_like_steps_are_ranked_at_the_end_and_a_run_that_diverged_cuts_no_one_short(curve):
    steps = np.tile([100, 200, 300, 400], (2, 1))
    lost = {"diverged": [[0] * 4, [1] * 4], "success_rate": [[1] * 4, [0] * 4]}
    stopped = curve("a", env_steps=[steps[0], [5] * 4], **lost)
    for longer, length in ((1.5, "40 episodes"), (3, "the first 400 steps")):
        (field,), _ = comparable([stopped, curve("b", env_steps=longer * steps, success_rate=1)])
        assert field.length == length
        assert [(row["success_rate_mean"], row["diverged"]) for row in field.rows] == [(1, 0), (0.5, 1)]


def test_where_success_ties_the_loss_names_the_leader_and_the_error_never_does(curve):
    noise = np.array([[0], [0.01], [0.02]])
    good = curve("good", success_rate=0.9 + noise, policy_loss=0.1 + noise, q_error=2 + noise)
    for loss, leaders in ((1.0, ["good"]), (0.1, [])):
        (field,), _ = comparable(
            [good, curve("poor", success_rate=0.3, policy_loss=loss + noise, q_error=noise)]
        )
        assert [row["name"] for row in field.leaders] == leaders
