"""The claims under test, each with its rule. The thresholds are our reading of the papers' words."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from agents.arrays import Array
from agents.presets import PAPER_AGENTS
from agents.theory import LossTrial
from train.analysis.chance import LEARNS_BY, working
from train.analysis.diagnosis import MAX, Diagnosis
from train.analysis.intervals import estimate, share
from train.analysis.q_errors import ExactLosses
from train.analysis.rows import Row
from train.analysis.summary import LEARNED, SUCCESS, summarise
from train.formatting import percent, pretty, show
from train.store.curve import Curve
from train.studies.paper.sweeps import FAILING_GAMMA
from train.studies.scores import Scores, held_out_best
from train.studies.verdicts import Claim, Condition

A, B, C, D, E, F = PAPER_AGENTS
CLOSE = 0.8
NARROW = 1 / 3
FREQUENT = 0.1
# No true value exceeds 1, so a Q of 11 is too high by 10 or more.
OVERSHOOT = 11


def span(values: Iterable[float]) -> str:
    """The lowest and the highest, such as "0.10–0.35"."""
    ordered = sorted(values)
    return "–".join(dict.fromkeys(map(pretty, (ordered[0], ordered[-1]))))


def best_and_last(arms: Mapping[str, Sequence[Curve]]) -> list[Row]:
    """For each agent, its final success at its best γ and at the failing one, and whether it collapsed there."""
    rows = []
    for name, curves in arms.items():
        summaries = {each.curve.gamma: each for each in summarise(curves)}
        best, last = max(each.mean(SUCCESS) for each in summaries.values()), summaries[FAILING_GAMMA]
        rows.append(
            {"name": name, "best": best, "last": last.mean(SUCCESS), "collapsed": bool(last.collapse)}
        )
    return rows


def failing(diagnosed: Sequence[Diagnosis]) -> list[Diagnosis]:
    """The agents that, as they are, end up failing most episodes."""
    return [each for each in diagnosed if each.per_seed(SUCCESS)[0].mean() < LEARNED]


def success_span(diagnosed: Sequence[Diagnosis], way: int) -> str:
    """Of the agents' final success in one of the three ways: 0 is as it is, and 1 with oracle choice."""
    return span(each.per_seed(SUCCESS)[way].mean() for each in diagnosed)


def the_max_is_the_cause(diagnosed: Sequence[Diagnosis]) -> Claim:
    """It is about the agents that fail. If none does, it is put to all of them."""
    tested = failing(diagnosed) or diagnosed
    conditions = [
        Condition(
            f"Final success that {each.name} gains with oracle choice, less half of its share of failures",
            each.failure().parts[MAX] - each.failure().total / 2,
            above=True,
            threshold=0,
            part=each.name,
        )
        for each in tested
    ]
    who = (
        f"the {len(tested)} that fail{'s' * (len(tested) == 1)}"
        if failing(diagnosed)
        else "all, though none fails"
    )
    evidence = (
        f"For {who}, success is {success_span(tested, 0)} with the max and {success_span(tested, 1)} without."
    )
    return Claim(f"Where learning fails at γ = {FAILING_GAMMA}, the max is the cause.", conditions, evidence)


def the_loss_is_bounded(trials: Sequence[LossTrial], exact: Sequence[ExactLosses]) -> Claim:
    """Singh and Yee's is a theorem about every case, so one that breaks it is enough to refute it."""
    cases = {"trials on solved tasks": np.array([trial.breaks_a_bound for trial in trials], float)}
    if exact:
        cases["runs on the slippery robot"] = np.concatenate([each.breaks_the_bound for each in exact]) * 1.0
    conditions = [
        Condition(
            f"Share of the {name} whose loss breaks a bound",
            broken,
            False,
            0,
            essential=True,
            of_every_case=True,
        )
        for name, broken in cases.items()
    ]
    counts = " and ".join(f"{int(broken.sum())} of {len(broken):,} {name}" for name, broken in cases.items())
    return Claim(
        "A greedy policy loses at most 2ε/(1 − γ) (Singh and Yee).", conditions, f"Broken in {counts}."
    )


def experiment_claims(scores: Scores, random_level: float) -> list[Claim]:
    """What Thrun and Schwartz report of their six approximators."""
    return [
        _instances_are_best(scores),
        _two_networks_follow(scores),
        _linear_output_is_mediocre(scores, random_level),
        _two_networks_are_random(scores, random_level),
        _instances_fail_at_high_gamma(scores, random_level),
        _gamma_has_two_bounds(scores),
        _linear_output_overshoots(scores),
    ]


def _peaks(scores: Scores, *names: str) -> str:
    return ", ".join(f"{name} {pretty(scores.peak(name).mean())}" for name in names)


def _against_random(what: str, success: Array, learns: bool, random_level: float, part: str) -> Condition:
    quantity = f"{what}, against the random policy's success plus {LEARNS_BY}"
    return Condition(quantity, success, learns, random_level + LEARNS_BY, part=part, interval=share)


def _closeness(scores: Scores, name: str) -> tuple[str, Array]:
    return f"Peak of {name} less {CLOSE:.0%} of the peak of {A}", scores.peak(name) - CLOSE * scores.peak(A)


def _instances_are_best(scores: Scores) -> Claim:
    lead = scores.peak(A) - scores.peak(B, C, D, E, F)
    condition = Condition(f"Peak of {A} less that of the best other agent", lead, True, 0)
    evidence = f"Its peak is {pretty(scores.peak(A).mean())}, a lead of {estimate(lead)}."
    return Claim("Instance-based learning (a) does best.", [condition], evidence)


def _two_networks_follow(scores: Scores) -> Claim:
    lead = (scores.peak(B) + scores.peak(E)) / 2 - scores.peak(C, D, F)
    conditions = [
        *(Condition(*_closeness(scores, name), True, 0, part=f"{name} is close") for name in (B, E)),
        Condition(
            f"Mean peak of {B} and {E} less that of the best other network",
            lead,
            True,
            0,
            part="they come next",
        ),
    ]
    evidence = f"Peaks: {_peaks(scores, B, E)}, the best other network {pretty(scores.peak(C, D, F).mean())}."
    return Claim(f"The networks {B} (b) and {E} (e) come next, and close.", conditions, evidence)


def _linear_output_is_mediocre(scores: Scores, random_level: float) -> Claim:
    breadth = working(scores.overall[F], random_level).mean(axis=1)
    learns = _against_random(f"Peak of {F}", scores.peak(F), True, random_level, "it learns")
    conditions = [
        replace(learns, essential=True),
        Condition(*_closeness(scores, F), False, 0, essential=True, part="it is mediocre"),
        Condition(
            f"Share of the γ tried that work for {F}",
            breadth,
            False,
            NARROW,
            part="its range is narrow",
            interval=share,
        ),
    ]
    evidence = f"Peaks: {_peaks(scores, F, A)}. Of the γ tried, {percent(breadth.mean())} work."
    return Claim(f"The network {F} (f) is mediocre, and only on a narrow range of γ.", conditions, evidence)


def _two_networks_are_random(scores: Scores, random_level: float) -> Claim:
    conditions = [
        _against_random(f"Peak of {name}", scores.peak(name), False, random_level, name) for name in (C, D)
    ]
    evidence = f"Peaks: {_peaks(scores, C, D)}. A random policy scores {pretty(random_level)}."
    return Claim(
        f"The networks {C} (c) and {D} (d) are no better than a random policy.", conditions, evidence
    )


def _instances_fail_at_high_gamma(scores: Scores, random_level: float) -> Claim:
    late, best = (
        scores.final[A][:, scores.gammas >= FAILING_GAMMA].mean(axis=1),
        held_out_best(scores.final[A]),
    )
    ending = f"Final success of {A} at γ ≥ {FAILING_GAMMA}"
    conditions = [
        Condition(
            f"{ending} less half of that at its best γ",
            late - best / 2,
            False,
            0,
            essential=True,
            part="it fails",
        ),
        _against_random(ending, late, False, random_level, "it fails completely"),
    ]
    evidence = (
        f"Final success is {share(late)} there, {pretty(best.mean())} at its best γ, "
        f"and {pretty(random_level)} at random."
    )
    return Claim(f"Instance-based learning fails completely at γ ≥ {FAILING_GAMMA}.", conditions, evidence)


def _gamma_has_two_bounds(scores: Scores) -> Claim:
    conditions = [
        Condition(
            f"Peak of {name} less its score at γ = {show(float(scores.gammas[end]))}",
            scores.peak(name) - scores.overall[name][:, end],
            above=True,
            threshold=LEARNS_BY,
            part=f"too {'high' if end else 'low'} for ({'a' if name == A else 'b'})",
        )
        for name in (A, B)
        for end in (0, -1)
    ]
    a_low, a_high, b_low, b_high = (pretty(condition.per_seed.mean()) for condition in conditions)
    lowest, highest = (show(float(scores.gammas[end])) for end in (0, -1))
    evidence = f"They lose {a_low} and {b_low} at γ = {lowest}, and {a_high} and {b_high} at {highest}."
    return Claim("For (a) and (b), γ can be too low as well as too high.", conditions, evidence)


def _linear_output_overshoots(scores: Scores) -> Claim:
    overshoots = scores.highest_q[F] >= OVERSHOOT
    by_seed = overshoots.mean(axis=1)
    quantity = f"Share of the runs of {F} in which an evaluation finds a Q of {OVERSHOOT} or more"
    conditions = [
        Condition(quantity, by_seed, True, 0, essential=True, part="it happens", interval=share),
        Condition("The same share", by_seed, True, FREQUENT, part="it happens often", interval=share),
    ]
    evidence = (
        f"In {percent(by_seed.mean())} of its runs, and in {percent(overshoots[:, -1].mean())} of those at "
        f"γ = {show(float(scores.gammas[-1]))}."
    )
    return Claim(f"The values of {F} (f) are often too high by 10 or more.", conditions, evidence)
