"""The benchmark's tables: the ranking, each task, the additive costs, and the settings."""

import math
from collections import Counter
from collections.abc import Sequence

from train.analysis import summary
from train.analysis.rows import Row, estimate_columns, identity, seeds_split
from train.formatting import pretty, show
from train.studies.cures.score import scored_evaluations
from train.studies.cures.standings import Case, Standing, ranked, relative_cost
from train.studies.cures.tasks import GAMMAS, TASKS
from train.views.report.page import Table, interval_cell
from train.views.report.tables import trouble


def ranking_rows(standings: Sequence[Standing]) -> list[Row]:
    rows = []
    for rank, standing in ranked(standings):
        case, (cost, unit) = standing.worst_case, relative_cost(standing, standings)
        rows.append(
            {"rank": rank, "name": standing.name, "kind": standing.entry.kind}
            | standing.worst._asdict()
            | {"task": case.task, "gamma": case.curve.gamma}
            | {task: max(each.score for each in standing.on(task)) for task in TASKS}
            | {"cost": cost, "cost_unit": unit}
            | _mishaps(standing.cases)
            | {"single_seeds": tuple(case.runs.score.tolist()) if seeds_split(case.runs.score) else ()}
        )
    return rows


def ranking_table(rows: list[Row]) -> Table:
    cells = [
        [
            row["name"],
            row["kind"],
            rank,
            interval_cell(row),
            f"{row['task']}\u00a0{show(row['gamma'])}",
            *(pretty(row[task]) for task in TASKS),
            _cost_cell(row["cost"], row["cost_unit"]),
            trouble(row),
        ]
        for row, rank in zip(rows, _rank_cells(rows), strict=True)
    ]
    caption = (
        "The worst case has a 95% interval. Going down, entries tie (=) as long as all of their intervals overlap. "
        "Under each task stands the entry's score at its worst γ there."
    )
    header = ["entry", "kind", "rank", "worst case", "where", *TASKS, "cost", "note"]
    return Table("ranking", "Ranking", caption, rows, header, cells, text_columns=2)


def for_the_terminal(table: Table) -> Table:
    kept = [table.header.index(heading) for heading in ("entry", "rank", "worst case", "where", "cost")]
    header, *cells = ([line[place] for place in kept] for line in (table.header, *table.cells))
    return Table(table.name, table.title, "", table.rows, header, cells)


def task_table(task: str, standings: Sequence[Standing]) -> Table:
    rows, cells = [], []
    for standing in standings:
        cases, (cost, unit) = standing.on(task), relative_cost(standing, standings, task)
        rows += [_case_row(standing, case) | {"cost": cost, "cost_unit": unit} for case in cases]
        cells.append(
            [
                standing.name,
                *(pretty(case.policy_loss, 3) for case in cases),
                *(pretty(case.bias, 3, signed=True) for case in cases),
                _cost_cell(cost, unit),
                trouble(_mishaps(cases)),
            ]
        )
    header = [
        "entry",
        *(f"{what}, {show(gamma)}" for what in ("loss", "bias") for gamma in GAMMAS),
        "cost",
        "note",
    ]
    caption = "Policy loss and bias at each γ, as means over the seeds. The CSV has their intervals."
    return Table(f"{task}-table", f"Policy loss, bias and cost on {task}", caption, rows, header, cells)


def additive_costs_table(apart: Sequence[Standing], standings: Sequence[Standing]) -> Table:
    plain = {each.entry.agent: each for each in standings if each.entry.kind == "plain"}
    rows, cells = [], []
    for standing in apart:
        for case in standing.cases:
            row = _case_row(standing, case) | _success(case, "success_")
            row |= _success(plain[standing.entry.agent].on(case.task)[-1], "plain_success_")
            rows.append(row)
            columns = (
                interval_cell(row, f"{key}_") for key in ("success", "plain_success", "policy_loss", "bias")
            )
            cells.append([standing.name, case.task, *columns, trouble(row)])
    header = ["entry", "task", "success", f"plain, at γ = {show(GAMMAS[-1])}", "policy loss", "bias", "note"]
    caption = "Policy loss and bias are against the Q* of the task with the cost, in that task's half ranges."
    return Table("additive-costs", "Additive costs", caption, rows, header, cells, text_columns=2)


def tasks_table() -> Table:
    cells = [
        [name, task.about, ", ".join(f"{key}={show(value)}" for key, value in task.keywords.items())]
        for name, task in TASKS.items()
    ]
    return Table.of_text("tasks", "Tasks", "", ["task", "what it is", "options"], cells)


def settings_table(standings: Sequence[Standing]) -> Table:
    rows, cells = [], []
    for standing in standings:
        tuned = standing.tuned
        rows.append({"name": standing.name, **standing.cases[0].curve.arm.settings} | tuned.chosen)
        chosen = []
        for name, value in tuned.chosen.items():
            tried = [trial[name] for trial in tuned.tried]
            chosen.append(f"{name}={show(value)} ({show(min(tried))} to {show(max(tried))})")
        cells.append([standing.name, show(tuned.options), ", ".join(chosen)])
    caption = "All else is as in the preset that the entry's name begins with. The CSV has every option."
    header = ["entry", "options", "tuned (values tried)"]
    return Table("settings", "Settings", caption, rows, header, cells, text_columns=3)


def _case_row(standing: Standing, case: Case) -> Row:
    row = {"name": standing.name, "task": case.task, "gamma": case.curve.gamma} | _mishaps([case])
    for key, per_seed in case.runs._asdict().items():
        row |= estimate_columns(per_seed, prefix=f"{key}_")
    return row | {"env_steps": float(case.curve["env_steps"][:, -1].mean())}


def _success(case: Case, prefix: str) -> Row:
    curve = case.curve
    per_seed = curve.history(summary.SUCCESS)[:, scored_evaluations(curve)].mean(1) * ~curve.diverged_runs
    return estimate_columns(per_seed, summary.SUCCESS, prefix)


def _mishaps(cases: Sequence[Case]) -> Row:
    counts = [identity(case.curve) for case in cases]
    return {key: sum(count[key] for count in counts) for key in ("runs", "diverged", "blown_up")}


def _rank_cells(rows: Sequence[Row]) -> list[str]:
    sharing = Counter(row["rank"] for row in rows)
    return [f"{'=' if sharing[row['rank']] > 1 else ''}{row['rank']}" for row in rows]


def _cost_cell(cost: float, unit: str) -> str:
    return "–" if math.isnan(cost) else f"{pretty(cost, 1 if cost >= 0.95 else 2)}\u00a0×\u00a0{unit}"
