"""What `check` found, as numbers, as sentences and as a figure."""

from __future__ import annotations

import base64
import html
import io
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from robot_nav.critics import Array
from robot_nav.interval import TOLERANCE, UNKNOWN, Estimate, estimate, shown, verdict_on
from robot_nav.measures.one_function import Measures

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEANINGS = {
    "choice": "the chosen actions' errors beyond random actions'",
    "endings": "errors at terminal steps",
    "fit": "errors that all actions share",
}
_ADVICE = {
    "too high": {
        "choice": "The policy picks out the critic's errors. Try Double DQN or twin critics, or a lower gamma.",
        "endings": "The critic does not foresee endings, as when values run away. Try a slower target network, "
        "and see that a terminal step's target is its reward alone.",
        "fit": "Try more training, a slower target network or a lower gamma, and check the rewards' scale.",
    },
    "too low": {
        "choice": "The critic is hardest on its own choices. Try a weaker penalty, or fewer critics in the min.",
        "endings": "Final rewards are undervalued. Try more training, and see that they are not clipped.",
        "fit": "Try more training or a faster target network, and see that a timeout is not taken for an end.",
    },
}


def _over_seeds(estimates: Sequence[Estimate]) -> Estimate:
    """Seeds that all agree say nothing of how far another may lie, so they have no interval."""
    means = np.array([each.mean for each in estimates])
    return estimate(means) if np.ptp(means) else UNKNOWN._replace(mean=float(means[0]))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Report:
    """Print it for a few sentences. In a notebook it shows them with its figure.

    Attributes:
        gap: Q at the start less the discounted return that follows: `mean`, and a 95% interval `low` to `high`.
        verdict: "too high", "too low", "about right" or "unclear".
        parts: "choice", "endings" and "fit", each like `gap`. Their means add up to its mean.
        withheld: Why there is no number, if there is none. `gap` and `parts` are then NaN.
        exact: The measures against Q*, where that is known.
        values: Q at each episode's start.
        returns: The discounted return that followed.
        visited: The same two at some later steps, (2, points).
        ceiling: The most that the rewards seen could add up to.
        steps: The env steps that were played.
    """

    gamma: float
    steps: int
    gap: Estimate = UNKNOWN
    verdict: str = "unclear"
    parts: dict[str, Estimate] = field(default_factory=lambda: dict.fromkeys(_MEANINGS, UNKNOWN))
    withheld: str = ""
    exact: Measures | None = None
    values: Array = field(default_factory=lambda: np.zeros(0))
    returns: Array = field(default_factory=lambda: np.zeros(0))
    visited: Array = field(default_factory=lambda: np.zeros((2, 0)))
    ceiling: float = np.inf
    is_soft: bool = False
    has_own_rewards: bool = False

    @classmethod
    def over_runs(cls, reports: Sequence[Report]) -> Report:
        """Those of several seeds of one agent as one, with intervals over the seeds."""
        known = [each for each in reports if not each.withheld]
        if len(known) < len(reports) or len(known) == 1:  # A mean without some seeds would flatter the agent.
            return next((each for each in reports if each.withheld), reports[0])
        gap = _over_seeds([each.gap for each in known])
        verdicts = {each.verdict for each in known}
        returns = np.concatenate([each.returns for each in known])
        return replace(
            known[0],
            steps=sum(each.steps for each in known),
            gap=gap,
            verdict=verdicts.pop() if len(verdicts) == 1 else verdict_on(gap, np.abs(returns).max()),
            parts={name: _over_seeds([each.parts[name] for each in known]) for name in _MEANINGS},
            exact=None,
            values=np.concatenate([each.values for each in known]),
            returns=returns,
            visited=np.concatenate([each.visited for each in known], axis=1),
            ceiling=max(each.ceiling for each in known),
        )

    def __repr__(self) -> str:
        return "\n".join(textwrap.fill(paragraph, 100) for paragraph in self.paragraphs())

    def _repr_html_(self) -> str:
        text = "".join(f"<p>{html.escape(paragraph)}</p>" for paragraph in self.paragraphs())
        if self.withheld:
            return text
        self.figure().savefig(picture := io.BytesIO(), format="png", dpi=110)
        source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
        return (
            f'{text}<img src="{source}" alt="Q against the return that followed, and the parts of the gap">'
        )

    def figure(self) -> Figure:
        """Q against the return that followed, and beside it the gap and its parts."""
        from matplotlib.figure import Figure

        if self.withheld:
            raise ValueError(f"there is nothing to draw: {self.withheld}")
        figure = Figure(figsize=(8, 3.6), layout="constrained")
        points, bars = figure.subplots(1, 2, width_ratios=[3, 2])
        points.scatter(self.visited[1], self.visited[0], s=6, color="0.7", linewidths=0, label="later steps")
        points.scatter(self.returns, self.values, s=14, color="C0", linewidths=0, label="starts")
        middle = float(np.median(self.returns))
        points.axline((middle, middle), slope=1, color="black", linewidth=1, label="Q = return")
        if self._passes_ceiling():
            points.axhline(self.ceiling, color="C3", linestyle="--", label="most that the rewards could give")
        points.set(xlabel="Discounted return that followed", ylabel="Q", title=self._headline())
        points.legend(fontsize="small")
        means, lows, highs = np.array([self.gap, *self.parts.values()]).T
        reaches = np.nan_to_num([means - lows, highs - means], posinf=0)
        bars.barh(["gap", *self.parts], means, xerr=reaches, color=["C0", "0.7", "0.7", "0.7"], capsize=3)
        bars.axvline(0, color="black", linewidth=1)
        bars.invert_yaxis()
        bars.locator_params(axis="x", nbins=4)
        bars.set(xlabel="Q less return, with 95% intervals", title="The gap and its parts")
        return figure

    def _headline(self) -> str:
        if self.verdict == "unclear":
            return "It is unclear whether the values are right"
        return f"The values are {self.verdict}"

    def paragraphs(self) -> list[str]:
        if self.withheld:
            return [
                f"The gap between Q and the return is not known: {self.withheld}.",
                *self._against_truth(),
            ]
        included = ", with the entropy bonus" if self.is_soft else ""
        included += ", in the rewards taught" if self.has_own_rewards else ""
        finding = (
            f"{self._headline()}. At the start of {len(self.values):,} episodes Q is {shown(self.values.mean())} on "
            f"average, and the discounted return that follows is {shown(self.returns.mean())}{included}. "
            f"The gap is {self.gap}."
        )
        if self._passes_ceiling():
            finding += (
                f" Q reaches {shown(self.values.max())}, but the rewards seen could never add up to more than "
                f"{shown(self.ceiling)}."
            )
        return [finding, *self._against_truth(), *self._account()]

    def _passes_ceiling(self) -> bool:
        return bool(
            self.verdict == "too high" and self.values.max() > self.ceiling + TOLERANCE * abs(self.ceiling)
        )

    def _against_truth(self) -> list[str]:
        if self.exact is None or np.isnan(self.exact.overestimation):
            return []
        return [
            f"Q* is known here. Q less the best possible value is {shown(self.exact.overestimation)}, and the policy "
            f"collects {shown(self.exact.policy_loss)} less than the best one."
        ]

    def _account(self) -> list[str]:
        if self.verdict == "about right":
            return ["That does not say that the policy is good, or that the learner has no bug."]
        if self.verdict == "unclear":
            return [] if np.isnan(self.gap.low) else ["More episodes would narrow the interval."]
        shares = [
            f"{shown(self.parts[name].mean)} is {name} ({meaning})" for name, meaning in _MEANINGS.items()
        ]
        account = f"Of the gap, {shares[0]}, {shares[1]} and {shares[2]}."
        if (doubt := (self.parts["choice"].high - self.parts["choice"].low) / 2) > abs(self.gap.mean) / 2:
            account += f" Choice and fit are only known to within about {shown(doubt)}."
        return [
            f"{account} This is an account, and no proof of a cause.",
            f"{self._advice()} robot_nav.audit looks for bugs in the learner.",
        ]

    def _advice(self) -> str:
        if np.abs(self.values).max() < 0.1 * abs(self.returns.mean()):
            return "Q is still near 0 beside the returns. Try more training, and check the rewards' scale."
        # Choice and fit often pull against each other, so the endings are weighed against their sum.
        size = {name: part.mean / self.gap.mean for name, part in self.parts.items()}
        main = "endings" if size["endings"] >= 0.5 else max(("choice", "fit"), key=size.__getitem__)
        return _ADVICE[self.verdict][main]
