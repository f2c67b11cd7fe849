"""How a claim gets its verdict: from conditions on a mean over seeds, each judged by its interval."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agents.arrays import Array
from train.analysis.intervals import estimate
from train.analysis.rows import Row, estimate_columns
from train.formatting import counted
from train.store.curve import Curve
from train.views.report.page import Table, interval_cell

HOW = (
    "A condition is met if its whole 95% interval lies on the claimed side of the threshold, refuted if all of "
    "it lies on the other side, and otherwise open. A claim holds if all of its conditions are met. It holds "
    "partly if some are met and some refuted. It does not hold if an essential one is refuted, or if one is "
    "refuted and none is met. In every other case the result is inconclusive."
)


@dataclass(frozen=True)
class Condition:
    quantity: str
    per_seed: Array
    above: bool
    """Whether the claim puts the mean above the threshold, or at most at it."""
    threshold: float
    essential: bool = False

    @property
    def state(self) -> str:
        interval = estimate(self.per_seed)
        if interval.low > self.threshold:
            return "met" if self.above else "refuted"
        if interval.high <= self.threshold:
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
        fatal = any(condition.essential and condition.state == "refuted" for condition in self.conditions)
        return "holds partly" if "met" in states and not fatal else "does not hold"


def verdict_table(claims: Sequence[Claim]) -> Table:
    cells = [
        [f"{index}. {claim.text}", claim.verdict, claim.evidence] for index, claim in enumerate(claims, 1)
    ]
    caption = "On our version of the task, by rules that were fixed before the full experiment was run."
    return Table.of_text("verdicts", "Verdicts", caption, ["claim", "verdict", "evidence"], cells)


def for_the_terminal(verdicts: Table) -> Table:
    """Without the evidence, which would not fit."""
    return replace(verdicts, header=verdicts.header[:2], cells=[line[:2] for line in verdicts.cells])


def evidence_table(claims: Sequence[Claim], curves: Sequence[Curve]) -> Table:
    """Every condition of the claims, which were tested on the `curves`."""
    rows: list[Row] = [
        {"claim": index, "condition": condition.rule}
        | estimate_columns(condition.per_seed)
        | {"state": condition.state}
        for index, claim in enumerate(claims, 1)
        for condition in claim.conditions
    ]
    cells = [
        [str(row["claim"]), row["condition"], interval_cell(row, places=3), row["state"]] for row in rows
    ]
    diverged = sum(curve.diverged for curve in curves)
    runs = counted(sum(len(curve.seeds) for curve in curves), "run")
    caption = f"Differences are paired by seed. Of {runs}, {diverged or 'none'} diverged"
    caption += "; those count as failures." if diverged else "."
    header = ["claim", "condition", "measured", "state"]
    return Table("evidence", "Rules and evidence", caption, rows, header, cells, text_columns=2)
