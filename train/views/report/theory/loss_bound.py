"""The policy loss of trained agents beside Singh and Yee's bound."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from train.analysis.exact_loss import ExactLosses
from train.analysis.q_errors import POSES, Errors
from train.analysis.rows import Row, estimate_columns, identity
from train.formatting import counted, listed, percent, show
from train.store.curve import Curve
from train.views.figures.canvas import Figure
from train.views.figures.lines import Lines
from train.views.report.page import Section, Table, interval_cell
from train.views.report.tables import trouble

THE_BOUND = (
    "Singh and Yee prove that a greedy policy loses at most 2ε/(1 − γ) in any state, where ε is the largest "
    "error of Q over all states and actions."
)
_SAYS_NOTHING = "the bound exceeds the whole range of possible returns, and so says nothing."


def exact(measured: Sequence[ExactLosses]) -> Section:
    """On a finite task."""
    rows, cells = [], []
    for each in measured:
        row: Row = identity(each.curve) | {"runs_that_break_it": int(each.breaks_the_bound.sum())}
        for name, per_run in (("epsilon", each.epsilon), ("bound", each.bound), ("loss", each.loss)):
            row |= estimate_columns(per_run, "q_error", f"{name}_")
        rows.append(row)
        shown = [interval_cell(row, f"{name}_") for name in ("epsilon", "bound", "loss")]
        broken = f"{row['runs_that_break_it']} of {len(each.loss)}"
        cells.append([row["name"], show(row["gamma"]), *shown, broken, trouble(row)])
    header = ["agent", "γ", "ε", "bound", "largest loss", "runs that break it", "note"]
    caption = "At the end of training: means over seeds, with 95% intervals."
    table = Table("exact-loss", "Singh and Yee's ε, bound and loss", caption, rows, header, cells)
    envs = listed(dict.fromkeys(each.curve.arm.task.env for each in measured))
    text = f"{THE_BOUND} On {envs} every state is known, so both ε and the loss are exact."
    return Section("The bound on trained agents, exactly", [text, *_exact_finding(measured), table])


def _exact_finding(measured: Sequence[ExactLosses]) -> Iterator[str]:
    loss, bound = (np.concatenate([getattr(each, name) for each in measured]) for name in ("loss", "bound"))
    if not len(loss):
        return
    broken = sum(int(each.breaks_the_bound.sum()) for each in measured)
    text = f"Of {counted(len(loss), 'run')}, {broken or 'none'} broke the bound."
    if (telling := (bound > 0) & np.isfinite(bound)).any():
        text += f" The largest share of it that any run lost is {percent((loss[telling] / bound[telling]).max(), 1)}."
    if empty := sum(int((each.bound >= _widest_loss(each.curve)).sum()) for each in measured):
        text += f" In {counted(empty, 'run')} {_SAYS_NOTHING}"
    yield text


def _widest_loss(curve: Curve) -> float:
    low, high = curve.arm.task.return_bounds(curve.gamma)
    return high - low


def sampled(measured: Sequence[Errors]) -> Section:
    """On `RobotNav-v0`, whose states cannot be listed."""
    rows, shares, empty = [], [], 0
    for each in measured:
        last_loss = each.curve.history("policy_loss")[:, -1]
        loss: Row = identity(each.curve) | {"measure": "policy_loss"} | estimate_columns(last_loss)
        bound: Row = (
            identity(each.curve)
            | {"measure": "estimated_bound"}
            | estimate_columns(each.loss_bound, "q_error")
        )
        rows += [loss, bound]
        if math.isfinite(loss["mean"]) and 0 < bound["mean"] < math.inf:
            shares.append(loss["mean"] / bound["mean"])
            empty += bound["mean"] >= _widest_loss(each.curve)
    text = (
        f"{THE_BOUND} Here ε is the largest error at {POSES} starts, so the curve is an estimate that lies "
        "below the real bound, and no guarantee."
    )
    if shares:
        text += (
            f" Over {counted(len(shares), 'combination')} of agent and γ, the mean loss exceeds it in "
            f"{sum(share > 1 for share in shares) or 'none'}. It is at most {percent(max(shares), 1)} of the bound."
        )
    if empty:
        text += f" In {counted(empty, 'combination')} {_SAYS_NOTHING}"
    chart = Lines("gamma", "measure", ("name",), y_label="loss", unit=0.01)
    caption = "At the last evaluation, with 95% intervals. The loss is a mean over the test starts."
    figure = Figure("loss-bound", "Policy loss beside Singh and Yee's bound", caption, rows, chart)
    return Section("Measured loss and its estimated bound", [text, figure])
