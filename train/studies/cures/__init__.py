"""The benchmark of cures: every entry on seven held-out tasks at three γ, ranked by its worst case."""

import functools

from train.errors import UserError
from train.studies.cures import held_out, score, tables, tasks, tuning
from train.studies.cures.entering import entered
from train.studies.cures.figures import worst_cases
from train.studies.cures.selection import built_in, sweeps
from train.studies.cures.standings import Ranking, standing_of
from train.studies.study import Study, Trained
from train.views.figures.dots import dots
from train.views.report.page import Page, render

_ORDINARY_ERROR = 0.1  # An axis that must reach far beyond this turns logarithmic.


def page(trained: Trained) -> Page:
    folder, seeds = next(iter(trained.parts.values())).path.parent, trained.size.seeds
    everyone, lacking = [], []
    for each in built_in(trained.size):
        if not (standing := standing_of(each, trained.parts, seeds)):
            raise UserError(f"{folder} lacks runs of {each.entry.name}. To train them: {trained.command}")
        everyone.append(standing)
    for each, parts in entered(folder):
        if standing := standing_of(each, parts, seeds):
            everyone.append(standing)
        else:
            lacking.append(each.entry.name)
    ranking = Ranking(everyone)
    main_table = tables.ranking_table(ranking)
    return render(
        "studies/cures/page.html",
        main_table.only("entry", "rank", "worst case", "mean", "collapsed", "cost"),
        trained=trained,
        lacking=lacking,
        ranking=ranking,
        main_table=main_table,
        worst_cases=worst_cases,
        dots=functools.partial(dots, unit=_ORDINARY_ERROR),
        cures=tables,
        held_out=held_out,
        score=score,
        tasks=tasks,
        tuning=tuning,
    )


STUDY = Study(sweeps, page, seeds=16, edition=f"held-out tasks {held_out.DRAW}")
