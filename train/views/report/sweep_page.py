"""The page of any run folder, or of several."""

from collections.abc import Sequence

from robot_nav.gap import Report
from train.analysis import ranking, summary
from train.analysis.diagnosis import diagnoses
from train.analysis.intervals import estimate
from train.analysis.q_errors import Errors, ExactLosses
from train.store.curve import Curve
from train.store.results import Results
from train.views import closing
from train.views.figures import sweep
from train.views.figures.canvas import label
from train.views.report.page import Page, render


def build(
    results: Results,
    sampled: Sequence[Errors] = (),
    exact: Sequence[ExactLosses] = (),
    notice: str = "",
    checked: Sequence[tuple[Curve, Report]] = (),
) -> Page:
    """Each kind of measured error adds its sections. A `notice` stands in the opening."""
    curves = results.curves()
    summaries = summary.summarise(curves)
    fields, left_out = ranking.comparable(curves)
    measures = closing.headline_measures(curves)
    kinds = (sweep.against_gamma, sweep.against_numbers, sweep.side_by_side, sweep.one_column)
    return render(
        "views/report/sweep.html",
        results=results,
        folders=[path.resolve().name for path in results.paths],
        lengths=[closing.lengths(own) for own in summary.by_clock(curves).values()],
        headline=_headline(summaries) if curves else "",
        unnoticed=_wrong_but_successful(summaries),
        diagnosed=diagnoses(curves),
        fields=fields,
        left_out=left_out,
        by_what_varied=[figure for kind in kinds for figure in kind(curves, measures)],
        over_training=sweep.over_training(curves, measures),
        checked=checked,
        sampled=sampled,
        exact=exact,
        notice=notice,
        label=label,
        ranking=ranking,
    )


def _wrong_but_successful(summaries: Sequence[summary.Summary]) -> list[summary.Summary]:
    """Those whose success hides values that are too high by a quarter of the range of returns, the highest first."""
    found = []
    for each in summaries:
        low, high = each.curve.arm.task.return_bounds(each.curve.gamma)
        does_well = each.mean(summary.SUCCESS) >= summary.LEARNED and not each.flags
        if does_well and estimate(each.per_seed("overestimation")).low > (high - low) / 4:
            found.append(each)
    return sorted(found, key=lambda each: -each.mean("overestimation"))


def _headline(summaries: Sequence[summary.Summary]) -> str:
    """The sentence that training ended with, and the footnote that it may point to."""
    table = closing.closing_table(summaries)
    mark = closing.BOUNDED
    if mark in table.verdict and mark in table.meanings:
        return f"{table.verdict} ({mark}: {table.meanings[mark]})"
    return table.verdict
