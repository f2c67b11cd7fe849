"""The rows of the benchmark's tables and figures."""

import itertools
from collections.abc import Sequence

from train.analysis import summary
from train.analysis.intervals import SeedEstimate
from train.analysis.rows import Row, estimate_columns, identity, point, seeds_split
from train.formatting import percent, pretty, show
from train.studies.cures.held_out import HELD_OUT
from train.studies.cures.score import scored_evaluations
from train.studies.cures.standings import Case, Ranking, Standing
from train.views.report.table import Table, cell, unbroken
from train.views.report.tables import rank_cells

_STATISTICS = {"worst case": "mean", "where": "where", "mean": "average", "collapsed": "collapsed_share"}


def ranking_table(ranking: Ranking) -> Table:
    rows = [
        {"rank": rank} | _statistics(each, ranking)
        for rank, each in zip(ranking.ranks, ranking.standings, strict=True)
    ]
    lines = [_line(row) | {"rank": rank} for row, rank in zip(rows, rank_cells(ranking.ranks), strict=True)]
    columns = {"entry": "name", "rank": "rank"} | _STATISTICS | {"bias": "bias", "cost": "cost"}
    caption = (
        "Lower is better, and brackets are 95% intervals. Going down, entries tie (=) as long as the intervals of "
        "their worst cases all overlap. The mean is over all cases and seeds. Bias runs from the lowest of the "
        "cases' means to the highest. Cost is the CPU time of training, as a multiple of plain dqn's."
    )
    return Table("ranking", "Ranking", caption, rows, columns, shown=lines)


def ablation_table(ranking: Ranking) -> Table:
    robust = ranking.named["robust"]
    rows = [
        _statistics(each, ranking) | _columns("beats_robust", each.chance_to_beat(robust))
        for each in (robust, *ranking.ablations)
    ]
    columns = {"entry": "name"} | _STATISTICS | {"bias": "bias", "beats robust": "beats_robust"}
    caption = "The columns are those of the ranking, and the chance that a run beats one of robust's."
    return Table("ablations", "One part at a time", caption, rows, columns, shown=list(map(_line, rows)))


def chance_rows(ranking: Ranking) -> tuple[list[Row], list[Row]]:
    """A row for each pair of entries, for the CSV, and a line for each entry, to show."""
    pairs = itertools.permutations(ranking.standings, 2)
    chances = {(one.name, other.name): one.chance_to_beat(other) for one, other in pairs}
    rivals = [each.name for each in (*ranking.published[:1], ranking.plain)]
    lines = [
        {"entry": each.name} | {f"beats {name}": str(chances.get((each.name, name), "–")) for name in rivals}
        for each in ranking.standings
    ]
    return [{"name": one, "beats": other} | each._asdict() for (one, other), each in chances.items()], lines


def task_points(task: str, standings: Sequence[Standing]) -> list[Row]:
    return [
        point(case.curve, measure, per_seed) | {"name": standing.name}
        for standing in standings
        for case in standing.on(task)
        for measure, per_seed in (("policy_loss", case.runs.policy_loss), ("bias", case.runs.bias))
    ]


def task_lines(task: str, standings: Sequence[Standing]) -> tuple[list[Row], list[Row]]:
    """A row for each entry and γ, for the CSV, and a line for each entry, to show."""
    rows, lines = [], []
    for standing in standings:
        line = {"entry": standing.name}
        for case in standing.on(task):
            rows.append(row := _case_row(standing, case))
            terms = (pretty(row[key], 3) for key in ("score", "policy_loss", "abs_bias"))
            line[f"score at γ = {show(case.curve.gamma)}"] = unbroken("{} = {} + {}".format(*terms))
        lines.append(line | {"note": cell(_mishaps(standing.on(task)), "note")})
    return rows, lines


def additive_cost_rows(ranking: Ranking) -> list[Row]:
    return [
        _case_row(standing, case)
        | _success(case, "success_")
        | _success(ranking.plain.on(case.task)[-1], "plain_success_")
        for standing in ranking.additive
        for case in standing.cases
    ]


def settings_table(standings: Sequence[Standing]) -> Table:
    rows, lines = [], []
    for standing in standings:
        tuned, tried = standing.tuned, "not tuned"
        if tuned and tuned.trials:
            values = {name: [trial[name] for trial in tuned.tried] for name in tuned.best["values"]}
            spans = (f"{name} {show(min(own))} to {show(max(own))}" for name, own in values.items())
            tried = ", ".join(spans)
        rows.append({"name": standing.name, **standing.cases[0].curve.arm.settings, **standing.entry.options})
        lines.append({"entry": standing.name, "to train it": standing.command, "tuned on": tried})
    caption = "All else is as in the preset that the entry's name begins with. The CSV has every option."
    return Table("settings", "Settings", caption, rows, text_columns=3, shown=lines)


def _statistics(standing: Standing, ranking: Ranking) -> Row:
    case, (lowest, highest) = standing.worst_case, standing.bias_range
    return (
        {"name": standing.name, "kind": standing.entry.kind}
        | standing.worst._asdict()
        | {"task": case.task, "gamma": case.curve.gamma}
        | {part: case.typical(part) for part in ("policy_loss", "abs_bias")}
        | _columns("average", standing.average)
        | {"collapsed_share": standing.collapsed, "lowest_bias": lowest, "highest_bias": highest}
        | {"cost": standing.cost_beside(ranking.plain)}
        | {task: max(map(Case.typical, standing.on(task))) for task in HELD_OUT}
        | _mishaps(standing.cases)
        | {"single_seeds": tuple(case.runs.score.tolist()) if seeds_split(case.runs.score) else ()}
    )


def _line(row: Row) -> Row:
    bias = " to ".join(pretty(row[end], signed=True) for end in ("lowest_bias", "highest_bias"))
    return row | {
        "where": unbroken(f"{row['task']} {show(row['gamma'])}"),
        "collapsed_share": percent(row["collapsed_share"]),
        "bias": unbroken(bias),
        "cost": pretty(row["cost"], 1),
    }


def _columns(name: str, found: SeedEstimate) -> Row:
    return {f"{name}_{key}": value for key, value in found._asdict().items()}


def _case_row(standing: Standing, case: Case) -> Row:
    row = {"name": standing.name, "task": case.task, "gamma": case.curve.gamma} | _mishaps([case])
    row |= {part: case.typical(part) for part in ("score", "policy_loss", "abs_bias")}
    row |= {"collapsed_runs": int(case.runs.collapsed.sum()), "microseconds_a_step": 1e6 * case.curve.cost}
    return row | estimate_columns(case.runs.bias, prefix="bias_")


def _success(case: Case, prefix: str) -> Row:
    curve = case.curve
    per_seed = curve.history(summary.SUCCESS)[:, scored_evaluations(curve)].mean(1) * ~curve.diverged_runs
    return estimate_columns(per_seed, summary.SUCCESS, prefix)


def _mishaps(cases: Sequence[Case]) -> Row:
    counts = [identity(case.curve) for case in cases]
    return {key: sum(count[key] for count in counts) for key in ("runs", "diverged", "blown_up")}
