"""The few sentences that open the page. Each is computed, and worded so that it is true of any data."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from train.analysis import summary
from train.analysis.diagnosis import MAX, Diagnosis
from train.analysis.intervals import estimate
from train.formatting import listed, pretty, show, with_interval
from train.store.curve import Curve
from train.studies.paper.claims import failing, span, success_span
from train.studies.paper.sweeps import FAILING_GAMMA
from train.studies.scores import Scores
from train.studies.verdicts import Claim

_PLURALS = {"holds": "hold", "holds partly": "hold partly", "does not hold": "do not hold"}


def collapse(arms: Mapping[str, Sequence[Curve]]) -> str:
    """Who learns, and who collapses at the highest γ."""
    summaries = {name: summary.summarise(curves) for name, curves in arms.items()}
    best = {name: max(each.mean(summary.SUCCESS) for each in own) for name, own in summaries.items()}
    learners = [name for name in arms if best[name] >= summary.LEARNED]
    if not learners:
        return f"None of the {len(arms)} approximators learns the task: at best their success is {span(best.values())}."
    text = (
        f"{_some(len(learners), len(arms))} approximators learn the task: at their best γ, the robot ends up "
        f"arriving with probability {span(best[name] for name in learners)}."
    )
    last = [each for name in learners for each in summaries[name] if each.curve.gamma == FAILING_GAMMA]
    fallen = [each.mean(summary.SUCCESS) for each in last if each.collapse]
    others = [f"{e.curve.arm.agent} keeps {pretty(e.mean(summary.SUCCESS))}" for e in last if not e.collapse]
    if not fallen:
        return f"{text} At γ = {FAILING_GAMMA} none of them collapses: {listed(others)}."
    text += (
        f" At γ = {FAILING_GAMMA}, {_some(len(fallen), len(last)).lower()} "
        f"{'collapses' if len(fallen) == 1 else 'collapse'} to {span(fallen)}, the failure that the paper predicts"
    )
    return f"{text}; {listed(others)}." if others else f"{text}."


def cause(diagnosed: Sequence[Diagnosis]) -> str:
    """What happens to the failing agents without the max."""
    if not (failed := failing(diagnosed)):
        return (
            f"With Q* picking the next action in place of the max, success at γ = {FAILING_GAMMA} is "
            f"{success_span(diagnosed, 1)}, against {success_span(diagnosed, 0)} with the max."
        )
    blamed = sum(each.causes_of_failure == [MAX] for each in failed)
    return (
        "The paper blames the max in Q-learning's target. When Q* picks the next action instead, and nothing "
        f"else changes, the success of those that fail goes from {success_span(failed, 0)} to "
        f"{success_span(failed, 1)}. The max is clearly the main cause for {_some(blamed, len(failed)).lower()}."
    )


def method(paper: Mapping[str, Sequence[Curve]], adam: Mapping[str, Sequence[Curve]]) -> str:
    """Adam with uniform replay against the paper's method, at the highest γ and on the seeds that both have."""
    arms = [*(paper[name] for name in adam), *adam.values()]
    scores = Scores.of({str(index): curves for index, curves in enumerate(arms)})
    last = np.array([overall[:, -1] for overall in scores.overall.values()])
    theirs, ours = last[: len(adam)].mean(axis=0), last[len(adam) :].mean(axis=0)
    return (
        f"Over all of training at γ = {show(float(scores.gammas[-1]))}, the {len(adam)} networks average a success of "
        f"{pretty(theirs.mean())} the paper's way, and {pretty(ours.mean())} with Adam and uniform "
        f"replay: a difference of {with_interval(*estimate(ours - theirs))}."
    )


def details(claims: Sequence[Claim]) -> str:
    """How the paper's statements about its six approximators fare."""
    counts = Counter(claim.verdict for claim in claims)
    parts = [
        f"{counts[verdict]} {verdict if counts[verdict] == 1 else plural}"
        for verdict, plural in _PLURALS.items()
        if counts[verdict]
    ]
    if open_claims := counts["inconclusive"]:
        parts.append(f"{open_claims} {'is' if open_claims == 1 else 'are'} inconclusive")
    return (
        f"Of the paper's {len(claims)} statements about particular approximators, {listed(parts)}. It gives no "
        "dimensions or settings, so what fails with ours may have been true with theirs."
    )


def _some(count: int, total: int) -> str:
    return f"All {total}" if count == total > 1 else f"{count or 'None'} of the {total}"
