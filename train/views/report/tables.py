"""The tables that many pages share: of results, of a diagnosis, and of the method."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from robot_nav.measures.declared import MEASURES
from train.analysis import ranking, summary
from train.analysis.diagnosis import Diagnosis
from train.analysis.rows import Row, estimate_columns, identity
from train.config.plan import Arm
from train.formatting import listed, show, significant
from train.store.curve import Curve
from train.store.folder import RunFolder
from train.store.results import Results
from train.views.closing import final_stretch
from train.views.figures.canvas import label
from train.views.report.table import Table, cell, unbroken

SHOWN = ("success_rate", "return", "overestimation", "policy_loss", "return_gap", "q_error")
"""The measures in a page's table. Its CSV has all."""
_CAUTIONS = {
    "policy_loss": " At low γ it is small even for a policy that never arrives.",
    "return_gap": " It is overestimation plus policy loss. With a bounded output, overestimation shrinks as γ "
    "nears 1 even while learning collapses, and the gap shows it.",
}


def final_period(curves: Iterable[Curve]) -> str:
    """What their final means cover, such as "over the last 50 of 300 episodes"."""
    return ", or ".join(f"over {final_stretch(own)}" for own in summary.by_clock(curves).values())


def summary_table(curves: Sequence[Curve]) -> Table:
    logged = (measure for curve in curves for measure in curve.arm.task.measures if measure in curve.columns)
    known = summary.known_measures(curves, dict.fromkeys(logged))
    rows = []
    for each in summary.summarise(curves):
        curve = each.curve
        row = identity(curve) | {"collapsed": bool(each.collapse), curve.arm.clock: int(curve.times[-1])}
        for measure in known:
            row |= estimate_columns(each.per_seed(measure), measure, f"{measure}_")
        rows.append(row)
    sizes = {"seeds": "runs", "episodes": "episode", "steps": "step", "updates": "update"}
    columns = {"agent": "name", "γ": "gamma"}
    columns |= {heading: key for heading, key in sizes.items() if len({row.get(key) for row in rows}) > 1}
    columns |= {label(measure): measure for measure in SHOWN if measure in known} | {"note": "note"}
    caption = f"Means {final_period(curves)}, with 95% intervals."
    if summary.SUCCESS in known:
        caption += (
            " Those of success allow for seeds that were not run, and so are wide even if all seeds agree."
        )
    caption += " The CSV has every measure."
    return Table("summary", "Every agent and γ", caption, rows, columns)


def ranking_lines(fields: Sequence[ranking.Field]) -> tuple[list[Row], list[Row]]:
    """The rows of the ranking's CSV, and its lines as they are shown."""
    measures = [m for m in ranking.HIGHER_IS_BETTER if any(m in field.measures for field in fields)]
    lines = []
    for field in fields:
        rows = field.rows
        places = {measure: rank_cells([row.get(f"{measure}_rank") for row in rows]) for measure in measures}
        for index, row in enumerate(rows):
            line = {"among": "" if index else ", ".join(map(unbroken, field.facts)), "agent": row["name"]}
            if any(each.curves[0].arm.clock == "episode" for each in fields):
                line["steps"] = f"{row['steps']:,}" if "steps" in row else ""
            for measure in measures:
                ranked = unbroken(f"{cell(row, measure)} ({places[measure][index]})")
                line[label(measure)] = ranked if measure in field.measures else ""
            line["cost"] = "" if math.isnan(row["cost"]) else significant(row["cost"], 3)
            lines.append(line | {"note": cell(row, "note")})
    return [{"group": number} | row for number, field in enumerate(fields, 1) for row in field.rows], lines


def rank_cells(ranks: Sequence[int | None]) -> list[str]:
    """A rank that is shared is marked, as in =2."""
    sharing = Counter(ranks)
    return [f"{'=' if sharing[rank] > 1 else ''}{rank}" for rank in ranks]


def diagnosis_rows(diagnosed: Sequence[Diagnosis]) -> list[Row]:
    rows = []
    for each in diagnosed:
        for quantity, breakdown, causes in (
            (each.failure_name, each.failure(), each.causes_of_failure),
            ("overestimation", each.overestimation(), each.overestimation().causes),
        ):
            row: Row = {"name": each.name, "gamma": each.gamma, "quantity": quantity}
            row |= {"runs": breakdown.ways.shape[1], "cause": listed(causes)}
            for part, values in ({"total": breakdown.total} | breakdown.parts).items():
                row |= estimate_columns(values, prefix=f"{part.removeprefix('the ')}_")
            rows.append(row if "max_mean" in row else row | {"max": "withheld", "bootstrapping": "withheld"})
    return rows


def terms(parts: Sequence[Results]) -> list[Row]:
    curves = [curve for results in parts for curve in results.curves()]
    meanings = {
        label(measure): MEASURES[measure].help + _CAUTIONS.get(measure, "")
        for measure in summary.known_measures(curves, SHOWN)
    }
    meanings |= summary.terms_for_actors(curves)
    for word, meaning in summary.MEANINGS.items():
        meanings[word] = f"Said of {'an agent' if word == 'collapsed' else 'a run'} when {meaning}"
    return [{"term": term, "meaning": meaning} for term, meaning in meanings.items()]


def settings_table(parts: Sequence[Results]) -> Table:
    options = {
        arm: {key: value for key, value in arm.all_options().items() if value is not None}
        for results in parts
        for arm in results.plan.arms
    }
    first, *others = options.values()
    shared = {key: value for key, value in first.items() if all(own.get(key) == value for own in others)}
    lines = [{"agent": "all", "options": option_list(shared)}]
    # The first variant of an agent stands for the others, which then list only their changes.
    bases: dict[str, Arm] = {}
    for arm, own in options.items():
        base = bases.setdefault(arm.agent, arm)
        known = shared if base == arm else options[base]
        changes = option_list({key: value for key, value in own.items() if known.get(key) != value})
        if base != arm:
            changes = f"as {base.name}, but {changes}" if changes else f"as {base.name}"
        if changes:
            lines.append({"agent": arm.name, "options": changes})
    rows = [
        {"name": arm.name} | {key: show(v) if isinstance(v, tuple) else v for key, v in own.items()}
        for arm, own in options.items()
    ]
    caption = "Every option that the agent's parts are given. A run's length and eval_every are counted by its clock."
    return Table("settings", "Settings", caption, rows, text_columns=2, shown=lines)


def option_list(options: Row) -> str:
    return ", ".join(f"{key}={show(value)}" for key, value in options.items())


def seed_ranges(parts: Sequence[Results]) -> str:
    """Such as "0 to 7, 100"."""
    seeds = {run.seed for results in parts for run in results.plan.runs}
    firsts = sorted(seed for seed in seeds if seed - 1 not in seeds)
    lasts = sorted(seed for seed in seeds if seed + 1 not in seeds)
    return ", ".join(str(a) if a == b else f"{a} to {b}" for a, b in zip(firsts, lasts, strict=True))


def versions(parts: Sequence[Results]) -> list[str]:
    found = (each for results in parts for path in results.paths for each in RunFolder(path).versions())
    return list(dict.fromkeys(", ".join(f"{k} {v}" for k, v in each.items()) for each in found))
