"""How a claim gets its verdict: from conditions on a mean over seeds, each judged by its interval."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from agents.arrays import Array
from train.analysis.intervals import SeedEstimate, estimate
from train.formatting import counted, listed
from train.store.curve import Curve
from train.views.report.table import Table

HOW = (
    "A condition is met if its whole 95% interval lies on the claimed side of the threshold, refuted if all of "
    "it lies on the other side, and otherwise open. One about every case needs no interval: a single counterexample "
    "refutes it. A claim holds if all of its conditions are met, and is inconclusive if some are open and none is "
    "refuted. If one is refuted, the claim holds partly when some are met, and all essential ones are among those. "
    "Otherwise it does not hold."
)
_PLURALS = {
    "holds": "hold",
    "holds partly": "hold partly",
    "does not hold": "do not hold",
    "is inconclusive": "are inconclusive",
}


@dataclass(frozen=True)
class Condition:
    quantity: str
    per_seed: Array
    above: bool
    """Whether the claim puts the mean above the threshold, or at most at it."""
    threshold: float
    essential: bool = False
    part: str = ""
    """The part of the claim that it tests, in a few words."""
    of_every_case: bool = False
    """Whether the values are all the cases tried, 1 for a counterexample, and not a sample of seeds."""
    interval: Callable[[Array], SeedEstimate] = estimate
    """For a share of episodes or runs, `intervals.share`."""

    @property
    def measured(self) -> SeedEstimate:
        found = self.interval(self.per_seed)
        return found._replace(low=math.nan, high=math.nan) if self.of_every_case else found

    @property
    def state(self) -> str:
        if self.of_every_case:
            return "refuted" if self.per_seed.any() else "met"
        if self.measured.low > self.threshold:
            return "met" if self.above else "refuted"
        if self.measured.high <= self.threshold:
            return "refuted" if self.above else "met"
        return "open"

    @property
    def rule(self) -> str:
        side = "above" if self.above else "at most"
        return f"{self.quantity}: {side} {self.threshold:.2g}" + " (essential)" * self.essential


@dataclass(frozen=True)
class Claim:
    text: str
    conditions: Sequence[Condition]
    evidence: str = ""
    """What was measured, in a line."""

    @property
    def verdict(self) -> str:
        states = {condition.state for condition in self.conditions}
        if "refuted" not in states:
            return "holds" if states == {"met"} else "inconclusive"
        founded = all(condition.state == "met" for condition in self.conditions if condition.essential)
        return "holds partly" if "met" in states and founded else "does not hold"

    @property
    def reasons(self) -> str:
        """The evidence and, if the claim holds partly, how each part fares."""
        if self.verdict != "holds partly":
            return self.evidence
        sentences = [self.evidence]
        for state, word in (("met", "Shown"), ("refuted", "Refuted"), ("open", "Open")):
            if parts := [each.part for each in self.conditions if each.state == state and each.part]:
                sentences.append(f"{word}: {'; '.join(parts)}.")
        return " ".join(sentences)


def tally(claims: Iterable[Claim]) -> str:
    """Such as "2 hold and 1 is inconclusive"."""
    counts = Counter(claim.verdict.replace("inconclusive", "is inconclusive") for claim in claims)
    found = [(counts[one], one, many) for one, many in _PLURALS.items() if counts[one]]
    return listed(f"{count} {one if count == 1 else many}" for count, one, many in found)


def verdict_table(claims: Sequence[Claim]) -> Table:
    rows = [
        {"claim": f"{number}. {claim.text}", "verdict": claim.verdict, "evidence": claim.reasons}
        for number, claim in enumerate(claims, 1)
    ]
    caption = "On our version of the task, by thresholds that were fixed before the full experiment was run."
    return Table("verdicts", "Verdicts", caption, rows, text_columns=3)


def evidence_table(claims: Sequence[Claim], curves: Sequence[Curve]) -> Table:
    """Every condition of the claims, which were tested on the `curves`."""
    rows = [
        {
            "claim": number,
            "condition": condition.rule,
            **condition.measured._asdict(),
            "state": condition.state,
        }
        for number, claim in enumerate(claims, 1)
        for condition in claim.conditions
    ]
    diverged = sum(curve.diverged for curve in curves)
    runs = counted(sum(len(curve.seeds) for curve in curves), "run")
    caption = "Differences are paired by seed, and a verdict on one is about seeds like those seen. "
    caption += f"Of {runs}, {diverged or 'none'} diverged"
    caption += "; those count as failures." if diverged else "."
    columns = {"claim": "claim", "condition": "condition", "measured": "mean", "state": "state"}
    return Table("evidence", "Rules and evidence", caption, rows, columns, text_columns=2, places=3)
