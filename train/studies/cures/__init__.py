"""The benchmark of cures: every entry on four tasks at three γ, ranked by its worst case."""

import functools
from dataclasses import replace

from train.analysis.searching import FIRST_SEED
from train.errors import UserError
from train.studies.cures import score, tables, tuning
from train.studies.cures.entering import entered
from train.studies.cures.figures import worst_cases
from train.studies.cures.selection import built_in, sweeps
from train.studies.cures.standings import ranked, relative_cost, standing_of
from train.studies.cures.tasks import GAMMAS, TASKS
from train.studies.study import Study, Trained
from train.views.figures.dots import dots
from train.views.report.page import Page, render

_ORDINARY_ERROR = 0.1  # An axis that must reach far beyond this turns logarithmic.


def page(trained: Trained) -> Page:
    folder, seeds = next(iter(trained.parts.values())).path.parent, trained.size.seeds
    everyone, lacking = [], []
    for entry, tuned in built_in(trained.size):
        if not (standing := standing_of(entry, tuned, trained.parts, seeds)):
            raise UserError(f"{folder} lacks runs of {entry.name}. To train them: {trained.command}")
        everyone.append(standing)
    for (entry, tuned), parts in entered(folder):
        if standing := standing_of(entry, tuned, parts, seeds):
            everyone.append(standing)
        else:
            lacking.append(entry.name)
    standings = [each for each in everyone if not each.entry.changes_the_task]
    ranking = tables.ranking_table(standings)
    return render(
        "studies/cures/page.html",
        replace(ranking.only("entry", "rank", "worst case", "where", "cost"), text_columns=1),
        trained=trained,
        everyone=everyone,
        lacking=lacking,
        order=ranked(standings),
        ranking=ranking,
        relative_cost=relative_cost,
        worst_cases=worst_cases,
        dots=functools.partial(dots, unit=_ORDINARY_ERROR),
        cures=tables,
        score=score,
        tuning=tuning,
        FIRST_SEED=FIRST_SEED,
        GAMMAS=GAMMAS,
        TASKS=TASKS,
    )


STUDY = Study(sweeps, page, seeds=16)
