import numpy as np
import pytest

from agents import theory
from train.analysis.diagnosis import diagnoses
from train.analysis.q_errors import ExactLosses
from train.studies import path_length
from train.studies.paper import claims
from train.studies.paper.claims import experiment_claims, the_loss_is_bounded, the_max_is_the_cause
from train.studies.scores import Scores, held_out_best
from train.studies.verdicts import Claim, Condition

GAMMAS = np.array([0.1, 0.3, 0.5, 0.8, 0.9, 0.98])
RANDOM = 0.07
AS_PUBLISHED = {
    "instance": [0.2, 0.4, 0.6, 0.7, 0.6, RANDOM],
    "sigmoid": [0.2, 0.4, 0.5, 0.65, 0.4, RANDOM],
    "sine": [RANDOM] * 6,
    "rbf": [RANDOM] * 6,
    "rbf-sigmoid": [0.2, 0.4, 0.5, 0.62, 0.4, RANDOM],
    "rbf-linear": [RANDOM, RANDOM, 0.35, RANDOM, RANDOM, RANDOM],
}


def scores(means: dict[str, list[float]], highest_q: float = 50, seeds: int = 200) -> Scores:
    rng = np.random.default_rng(0)
    success = {name: np.array(values) + rng.normal(0, 0.01, (seeds, 6)) for name, values in means.items()}
    return Scores(
        GAMMAS, success, success, {name: np.tile([1] * 5 + [highest_q], (seeds, 1)) for name in means}
    )


def verdicts(data: Scores) -> list[str]:
    return [claim.verdict for claim in experiment_claims(data, RANDOM)]


def test_every_claim_holds_on_data_like_the_papers() -> None:
    assert verdicts(scores(AS_PUBLISHED)) == ["holds"] * 7


@pytest.mark.parametrize(
    ("claim", "changes", "expected"),
    [
        (1, {"rbf": [0.9] * 6}, "does not hold"),
        (2, {"sigmoid": [0.3] * 6}, "holds partly"),
        (2, {"sigmoid": [0.2] * 6, "rbf-sigmoid": [0.2] * 6}, "does not hold"),
        (3, {"rbf-linear": [0.35] * 6}, "holds partly"),
        (3, {"rbf-linear": [RANDOM] * 6}, "does not hold"),
        (3, {"rbf-linear": [RANDOM] * 5 + [0.7]}, "does not hold"),
        (4, {"sine": [0.4] * 6}, "holds partly"),
        (4, {"sine": [0.4] * 6, "rbf": [RANDOM] * 5 + [0.4]}, "does not hold"),
        (5, {"instance": [0.7] * 5 + [0.25]}, "holds partly"),
        (5, {"instance": [0.7] * 5 + [0.6]}, "does not hold"),
        (6, {"instance": [0.7] * 5 + [0.1]}, "holds partly"),
        (6, {"instance": [0.7] * 6, "sigmoid": [0.6] * 6}, "does not hold"),
    ],
)
def test_contrary_data_change_the_verdict(claim: int, changes: dict[str, list[float]], expected: str) -> None:
    assert verdicts(scores(AS_PUBLISHED | changes))[claim - 1] == expected


def test_a_tie_for_the_lead_is_inconclusive() -> None:
    assert verdicts(scores(AS_PUBLISHED | {"rbf": AS_PUBLISHED["instance"]}, seeds=8))[0] == "inconclusive"


def test_an_overshoot_must_be_large_and_frequent() -> None:
    data = scores(AS_PUBLISHED, highest_q=10.5)
    assert verdicts(data)[6] == "does not hold"
    data.highest_q["rbf-linear"][0, -1] = 50
    assert verdicts(data)[6] != "holds"


def test_a_few_seeds_that_all_fail_do_not_show_that_none_can_learn() -> None:
    few = verdicts(scores(AS_PUBLISHED, highest_q=1, seeds=8))
    assert few[3] == few[4] == "inconclusive"
    assert few[0] == "holds"  # a lead on every seed


def test_one_seed_decides_nothing() -> None:
    assert Claim("", [Condition("", np.array([9.0]), True, 0)]).verdict == "inconclusive"


def test_the_peak_of_pure_noise_is_unbiased() -> None:
    noise = np.random.default_rng(0).normal(size=(2000, 8, 12))
    assert noise.mean(1).max(1).mean() > 0.5
    assert np.mean([held_out_best(table) for table in noise]) == pytest.approx(0, abs=0.05)


def test_path_length_claims_go_both_ways() -> None:
    data = scores({"wide": [0.8] * 5 + [0.1], "narrow": [0.1, 0.1, 0.1, 0.8, 0.8, 0.1]})
    data.overall["narrow"][::2, 2] = 0.8
    levels = {"wide": RANDOM, "narrow": RANDOM}
    for pair, expected in ((("wide", "narrow"), "holds"), (("narrow", "wide"), "does not hold")):
        assert [claim.verdict for claim in path_length.claims(data, {"a": pair}, levels)] == [expected] * 2


@pytest.mark.parametrize(
    ("successes", "verdict"),
    [
        ([(0.1, 0.9), (0.3, 0.8)], "holds"),
        ([(0.1, 0.9), (0.9, 0.5)], "holds"),  # the second does not fail, so there is nothing to explain
        ([(0.1, 0.9), (0.1, 0.3)], "holds partly"),
        ([(0.1, 0.3)], "does not hold"),
        ([(0.9, 0.9)], "does not hold"),
    ],
)
def test_the_max_is_the_cause_if_taking_it_away_mends_most_failures(curve, words, successes, verdict):
    noise = np.random.default_rng(0).normal(0, 0.01, (8, 1))
    diagnosed = diagnoses(
        curve(str(agent), oracle=oracle, success_rate=level + noise, overestimation=0)
        for agent, (as_is, choice) in enumerate(successes)
        for oracle, level in (("none", as_is), ("choice", choice), ("value", 0.95))
    )
    assert the_max_is_the_cause(diagnosed).verdict == verdict
    assert words("studies/paper/findings.html", "cause", diagnosed, claims).endswith(f"claim {verdict}.")


def test_the_sentence_on_the_max_is_no_surer_than_the_verdict(curve, words):
    """The max is clearly the largest part of this failure, but perhaps not over half of it."""
    mended = 0.55 + np.tile([[0.1], [-0.1]], (4, 1))
    diagnosed = diagnoses(
        curve(oracle=oracle, success_rate=np.zeros((8, 1)) + level, overestimation=0)
        for oracle, level in (("none", 0), ("choice", mended), ("value", mended + 0.25))
    )
    assert diagnosed[0].causes_of_failure == ["the max"]
    text = words("studies/paper/findings.html", "cause", diagnosed, claims)
    assert text.endswith("for none of the 1, so the paper's claim is inconclusive.")


def test_a_claim_holds_partly_only_if_a_part_of_it_holds_and_says_which():
    mediocre = experiment_claims(scores(AS_PUBLISHED | {"rbf-linear": [0.35] * 6}), RANDOM)[2]
    assert mediocre.reasons.endswith("Shown: it learns; it is mediocre. Refuted: its range is narrow.")
    borderline = experiment_claims(scores(AS_PUBLISHED | {"rbf-linear": [0.56] * 6}, seeds=8), RANDOM)[2]
    assert [each.state for each in borderline.conditions] == ["met", "open", "refuted"]
    assert borderline.verdict == "does not hold"


def test_one_run_that_breaks_the_bound_is_enough_to_refute_it(curve):
    trials = theory.tight_trials(0.1, 0.5)
    for loss, verdict in ((0.39, "holds"), (0.41, "does not hold")):  # the bound is 2 × 0.1 / (1 - 0.5)
        exact = ExactLosses(curve(gamma=0.5), np.full(8, 0.1), np.array([loss] + [0.0] * 7))
        assert the_loss_is_bounded(list(trials), [exact]).verdict == verdict


@pytest.mark.parametrize(
    ("finals", "expected"),
    [
        ([(0.9, 0.1), (0.8, 0.2)], "all 2 collapse to 0.10–0.20"),
        (
            [(0.9, 0.1), (0.8, 0.7)],
            "1 of the 2 collapses to 0.10, the failure that the paper predicts; b keeps 0.70.",
        ),
        ([(0.9, 0.9), (0.2, 0.0)], "1 of the 2 approximators learn"),
        ([(0.9, 0.9), (0.8, 0.7)], "none of them collapses"),
        ([(0.1, 0.1), (0.2, 0.0)], "None of the 2 approximators learns"),
    ],
)
def test_the_opening_sentence_follows_the_data(curve, words, finals, expected):
    arms = {
        name: [
            curve(name, gamma, success_rate=level) for gamma, level in zip((0.9, 0.98), levels, strict=True)
        ]
        for name, levels in zip("ab", finals, strict=True)
    }
    assert expected in words("studies/paper/findings.html", "collapse", arms, claims)
