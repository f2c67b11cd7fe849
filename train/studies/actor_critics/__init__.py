"""The collapse of 1993 in DDPG, TD3, SAC and REDQ, on the continuous robot."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from agents.arrays import Array
from train.analysis import summary
from train.analysis.chance import optimal_score
from train.analysis.diagnosis import SLIGHT_FAILURE
from train.analysis.intervals import estimate, share, share_lost
from train.analysis.rows import Row, final_rows, learning_rows
from train.analysis.searching import FIRST_SEED
from train.analysis.summary import SUCCESS
from train.errors import UserError
from train.store.curve import Curve
from train.studies import verdicts
from train.studies.actor_critics import sweeps as plan
from train.studies.actor_critics.sweeps import AGENTS, HIGH, LOW, TRICKS
from train.studies.study import MAIN, Study, Trained
from train.studies.verdicts import Claim, Condition
from train.views.figures.dots import dots
from train.views.report.page import Page, render

GAP, OVERESTIMATION = "return_gap", "overestimation"
UNDRAWN_SHARE = (
    0.1  # Of training. So early, a soft critic lies so far below its bonus that it would set the scale.
)
Curves = Mapping[str, Mapping[float, Curve]]
"""By variant, or else by agent, and then by γ."""


def curves_of(trained: Trained, *parts: str) -> Curves:
    """The study's own curves in these parts, on the seeds that all have. What a user has added is left out."""
    found: dict[str, dict[float, Curve]] = {}
    for part in parts:
        asked, first = STUDY.sweeps(trained.size)[part], dict[tuple[str, float], Curve]()
        for curve in trained.parts[part].curves():
            first.setdefault((curve.arm.title or curve.arm.agent, curve.gamma), curve)
        try:
            for name in asked.get("variants") or asked["agent"]:
                found[name] = {gamma: first[name, gamma] for gamma in np.ravel(asked["gamma"]).tolist()}
        except KeyError:
            raise UserError(
                f"{trained.parts[part].path} lacks runs. To train them: {trained.command}"
            ) from None
    seeds = summary.shared_seeds(curve for own in found.values() for curve in own.values())
    return {
        name: {gamma: summary.on_seeds(curve, seeds) for gamma, curve in own.items()}
        for name, own in found.items()
    }


def value_rows(curves: Iterable[Curve]) -> list[Row]:
    """Q, G and V* at the test starts, through training. A soft critic's bonus is in none of them."""
    rows = []
    for curve in curves:
        best = optimal_score(curve, "max_q")[:, None] * np.ones(len(curve.times))
        values = {
            "estimate, Q": best + curve[OVERESTIMATION],
            "true value of its policy, G": best - curve["policy_loss"],
            "best possible, V*": best,
        }
        with_values = replace(
            curve, columns=(*curve.columns, *values), values=np.dstack([curve.values, *values.values()])
        )
        learned = learning_rows([with_values], list(values))
        rows += [row for row in learned if row["step"] > UNDRAWN_SHARE * curve.times[-1]]
    return rows


def halfway(curve: Curve) -> Curve:
    """The same runs, when they had had half of their steps."""
    kept = curve.times <= curve.times[-1] / 2
    return replace(curve, times=curve.times[kept], values=curve.values[:, kept])


def cost_of(curves: Curves, variant: str) -> Array:
    """(seeds,) the final success that a variant of `td3` loses against it."""
    return np.asarray(curves["td3"][HIGH].final(SUCCESS) - curves[variant][HIGH].final(SUCCESS))


def needed_tricks(curves: Curves) -> list[str]:
    """Those without which `td3` is clearly worse, by more than a slight share of episodes."""
    return [trick for trick in TRICKS if share_lost(cost_of(curves, f"without {trick}")).low > SLIGHT_FAILURE]


def sufficient_tricks(curves: Curves) -> list[str]:
    """Those that alone come clearly within a slight share of `td3`."""
    tried = (trick for trick in TRICKS if f"only {trick}" in curves)
    return [trick for trick in tried if share_lost(cost_of(curves, f"only {trick}")).high <= SLIGHT_FAILURE]


def claims(curves: Curves) -> list[Claim]:
    ddpg, td3 = curves["ddpg"], curves["td3"]
    before, after = (ddpg[gamma].final(SUCCESS) for gamma in (LOW, HIGH))
    gap, cured_gap, gain = ddpg[HIGH].final(GAP), td3[HIGH].final(GAP), td3[HIGH].final(SUCCESS) - after
    costs = {trick: cost_of(curves, f"without {trick}") for trick in TRICKS}
    return [
        Claim(
            "DDPG learns at a moderate γ, and collapses as γ nears 1.",
            [
                Condition(
                    f"Its success at γ = {LOW}",
                    before,
                    True,
                    summary.LEARNED,
                    True,
                    "it learns",
                    interval=share,
                ),
                Condition(
                    f"At γ = {HIGH}, less half of that", after - before / 2, False, 0, True, "it collapses"
                ),
            ],
            f"Its success goes from {before.mean():.2f} at γ = {LOW} to {after.mean():.2f} at {HIGH}.",
        ),
        Claim(
            "DDPG's estimates are above the true values of its policy.",
            [
                Condition(f"Its Q − G at γ = {gamma}", curve.final(GAP), True, 0, part=f"γ = {gamma}")
                for gamma, curve in ddpg.items()
            ],
            f"Q − G is {estimate(ddpg[LOW].final(GAP))} at γ = {LOW}, and {estimate(gap)} at {HIGH}.",
        ),
        Claim(
            "TD3 takes away most of that gap, and does better.",
            [
                Condition(
                    "Its |Q − G| less half of DDPG's", abs(cured_gap) - abs(gap) / 2, False, 0, part="the gap"
                ),
                Condition("Its success less DDPG's", gain, True, 0, part="success"),
            ],
            f"At γ = {HIGH} its Q − G is {estimate(cured_gap)}, and it gains {estimate(gain)} in success.",
        ),
        Claim(
            "TD3 needs each of its three tricks.",
            [
                Condition(
                    f"Success lost without {trick}",
                    cost,
                    True,
                    SLIGHT_FAILURE,
                    essential=True,
                    interval=share_lost,
                )
                for trick, cost in costs.items()
            ],
            f"Success lost without {', '.join(f'{trick} {share_lost(cost)}' for trick, cost in costs.items())}.",
        ),
    ]


def page(trained: Trained) -> Page:
    curves = curves_of(trained, MAIN, "tricks")
    tested = claims(curves)
    variants = {name: own[HIGH] for name, own in curves.items() if name == "td3" or name not in AGENTS}
    ablated = [curve for name, curve in variants.items() if name != "td3"]
    return render(
        "studies/actor_critics/page.html",
        verdicts.verdict_table(tested).only("claim", "verdict"),
        trained=trained,
        plan=plan,
        curves=curves,
        variants=variants,
        ablated=ablated,
        trick_rows=[
            row | {"name": "all three (td3)" if name == "td3" else name}
            for name, curve in variants.items()
            for row in final_rows([curve], (SUCCESS, OVERESTIMATION))
        ],
        trick_curves=[
            row | {"single_seeds": ()}  # Those of so many variants would hide their means.
            for row in learning_rows(ablated, (SUCCESS, OVERESTIMATION))
        ],
        needed=needed_tricks(curves),
        sufficient=sufficient_tricks(curves),
        short=curves_of(trained, "redq") if "redq" in trained.parts else {},
        tested=tested,
        verdicts=verdicts,
        value_rows=value_rows,
        halfway=halfway,
        dots=dots,
        SLIGHT_FAILURE=SLIGHT_FAILURE,
        FIRST_SEED=FIRST_SEED,
    )


STUDY = Study(plan.sweeps, page, seeds=16, optional=("redq",))
