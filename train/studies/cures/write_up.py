"""The benchmark's page."""

import functools
from collections.abc import Sequence

from train.analysis.cost import COST
from train.analysis.rows import point
from train.analysis.searching import FIRST_SEED
from train.errors import UserError
from train.formatting import counted, listed, show
from train.studies.cures import tables
from train.studies.cures.entering import entered
from train.studies.cures.figures import worst_cases
from train.studies.cures.findings import findings
from train.studies.cures.score import WHOLE_RANGE, WORST
from train.studies.cures.selection import built_in
from train.studies.cures.standings import Standing, ranked, standing_of
from train.studies.cures.tasks import GAMMAS, TASKS
from train.studies.cures.tuning import SEEDS, TRIALS
from train.studies.study import Trained
from train.views.figures.canvas import Figure
from train.views.figures.dots import dots
from train.views.report.method import method
from train.views.report.page import Block, Command, Findings, Notice, Page, Section, Table

_ORDINARY_ERROR = 0.1  # Axes are linear up to this, and logarithmic beyond.

_SCORE = (
    "A case is one task at one γ. A run's score is policy loss + |overestimation|, as a mean over the evaluations in "
    "the last quarter of its training. An entry's score in a case is the mean over seeds, and its worst case is "
    "the highest of these. Bias is overestimation with its sign. All are in half ranges of value: a task's values "
    f"span {show(WHOLE_RANGE)} of them. Loss and bias are cut off at ±{show(WHOLE_RANGE)}, so that one run that blows "
    f"up cannot decide a mean. A run that diverges scores {show(WORST)}."
)
_INTERVAL = (
    "The interval of a worst case runs from the highest of the cases' lower ends to the highest of their upper ends. "
    "The lower ends are first widened for the number of cases (Bonferroni), since the case that looks worst may "
    "only have been unlucky."
)
_TUNING = (
    "Each entry, the plain agents too, has one setting for all tasks and γ: the one with the lowest worst case "
    f"in {TRIALS} trials on {SEEDS} seeds from {FIRST_SEED}, none of which is shown here. The trials vary the "
    "cure's own number, if it has one, and the step size, or for instances the number of neighbours, unless the "
    "settings below hold that fixed. The intervals "
    "hold for these settings, and leave out the luck of tuning. Our robust has a head start: it was designed on these "
    "tasks, and about 85 settings of it were tried on tuning seeds before these trials."
)
_APART = (
    "Thrun and Schwartz's additive costs give each step a cost, and set γ to 1. That is another task, with another "
    "Q*, so these runs have no score at the benchmark's γ and are not ranked. Success means the same on both tasks, "
    "and stands here beside that of the plain agent at the highest γ. The task gamble has no path to shorten."
)


def page(trained: Trained) -> Page:
    everyone, notices = _standings(trained)
    apart = [each for each in everyone if each.entry.changes_the_task]
    standings = [each for each in everyone if not each.entry.changes_the_task]
    rows = tables.ranking_rows(standings)
    table = tables.ranking_table(rows)
    caption = (
        "Lower is better. Bars are 95% intervals, and entries that tie share a band and a rank. Where the seeds of "
        "the worst case lie far apart, rings show each of them."
    )
    opening: list[Block] = [
        f"Which cure for overestimation can be relied on? Each of {len(standings)} entries is "
        f"trained on {len(TASKS)} tasks at γ = {listed(map(show, GAMMAS))}, with one setting for them all and "
        f"{counted(trained.size.seeds, 'seed')}. It is ranked by its worst case: what its policy loses plus "
        "how far its values are off, against the exact Q*, on the task and at the γ where that sum is highest.",
        *notices,
        Findings(findings(standings)),
        Figure("worst-cases", "The worst case of each entry", caption, rows, worst_cases),
        table,
    ]
    best_first = [standing for _, standing in ranked(standings)]
    sections = [_task_section(task, best_first) for task in TASKS]
    if apart:
        sections.append(Section("Additive costs", [_APART, tables.additive_costs_table(apart, standings)]))
    sections.append(_method(trained, everyone))
    return Page("The benchmark of cures", opening, sections, tables.for_the_terminal(table))


def _standings(trained: Trained) -> tuple[list[Standing], list[Block]]:
    """Those of the built-in entries and of the user's, and what the reader must know about them."""
    folder, seeds = next(iter(trained.parts.values())).path.parent, trained.size.seeds
    found, notices = [], list[Block]()
    for entry, tuned in built_in(trained.size):
        if not (standing := standing_of(entry, tuned, trained.parts, seeds)):
            raise UserError(f"{folder} lacks runs of {entry.name}. To train them: {trained.command}")
        found.append(standing)
    if trained.size.quick:
        notices.append(Notice("This is the quick study, with only a few of the entries."))
    for (entry, tuned), parts in entered(folder):
        if not (standing := standing_of(entry, tuned, parts, seeds)):
            notices.append(
                Notice(f"{entry.name} is left out, as it lacks runs. The command that entered it adds them.")
            )
            continue
        found.append(standing)
        if tuned.edges:
            notices.append(
                Notice(
                    f"{entry.name} was tuned to the edge of the values tried for {listed(tuned.edges)}, and may do "
                    f"better beyond it. Enter it again with --search {tuned.edges[0]}=LOW:HIGH, with the chosen "
                    f"value, {show(tuned.chosen[tuned.edges[0]])}, in the middle."
                )
            )
    return found, notices


def _task_section(task: str, standings: Sequence[Standing]) -> Section:
    rows = [
        point(case.curve, measure, per_seed) | {"name": standing.name}
        for standing in standings
        for case in standing.on(task)
        for measure, per_seed in (("policy_loss", case.runs.policy_loss), ("bias", case.runs.bias))
    ]
    caption = "Means with 95% intervals, in the order of the ranking. A negative bias is underestimation."
    draw = functools.partial(dots, unit=_ORDINARY_ERROR)
    figure = Figure(task, f"Policy loss and bias on {task}", caption, rows, draw)
    return Section(f"Task: {task}", [TASKS[task].about, figure, tables.task_table(task, standings)])


def _method(trained: Trained, everyone: Sequence[Standing]) -> Section:
    usual = method(list(trained.parts.values()), trained.command)
    settings = tables.settings_table(everyone)
    blocks: list[Block] = [
        tables.tasks_table(),
        _SCORE,
        _INTERVAL,
        _TUNING,
        f"{COST} Here it is given as a multiple of that of the plain agent of the same kind. A plug-in's is not known.",
        # The usual table of settings would list each entry once for every task.
        *(
            settings if isinstance(block, Table) and block.name == "settings" else block
            for block in usual.blocks
        ),
        "To enter a cure of your own beside these:",
        Command("robot-nav benchmark --plugin FILE --rule NAME --out FOLDER"),
    ]
    return Section(usual.title, blocks)
