"""Write the report of some folders: a study's own page if one holds a study, and else the ordinary page."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from train.analysis import exact_loss, q_errors
from train.analysis.chance import is_plain_robot
from train.errors import UserError
from train.formatting import listed
from train.running import pools
from train.store.results import Results
from train.studies.catalogue import study_named
from train.studies.running import Request
from train.studies.study import MAIN, Trained
from train.views.progress import waiting
from train.views.report import sweep_page
from train.views.report.page import Notice, Page, Section
from train.views.report.publish import publish
from train.views.report.theory import assumptions, gamma_range, loss_bound

FOLDER = "report"
# Starting a process takes as long as drawing the figures of a few agents.
_ARMS_WORTH_A_POOL = 8
_MOST_WORKERS = 4


def write_report(
    folders: Sequence[str | Path],
    out: str | Path | None = None,
    workers: int = 0,
    with_errors: bool = False,
    plugin: str | None = None,
) -> tuple[Page, Path]:
    """The page and its path. `with_errors` loads the agents of an ordinary folder, to measure their errors."""
    first = Path(folders[0]).expanduser()
    target = Path(out).expanduser() if out else first / FOLDER
    if not out and target.is_symlink():
        raise UserError(f"{target} is a link to another place; name the report's folder with --out")
    request = Request.marked_in(first) if len(folders) == 1 else None
    if plugin and not with_errors:
        raise UserError("plugin has no effect without --errors, since only that loads the agents")
    if request and with_errors:
        raise UserError(f"{first} holds a study, which has a page of its own; leave out --errors")
    parts = (request and request.started_parts(first)) or {MAIN: Results.read(*folders)}
    heavy = request or with_errors or len(parts[MAIN].plan.arms) > _ARMS_WORTH_A_POOL
    workers = workers or (min(pools.cores(), _MOST_WORKERS) if heavy else 1)
    # The matrices are small, and idle BLAS threads would spin on the workers' cores.
    with waiting("writing the report"), pools.local(workers) as lanes, threadpool_limits(1, "blas"):
        if request:
            page = _study_page(request, parts, lanes)
        else:
            more = _error_sections(parts[MAIN], lanes, plugin) if with_errors else []
            page = sweep_page.build(parts[MAIN], more)
        return page, publish(page, target, lanes)


def _study_page(request: Request, parts: dict[str, Results], lanes: pools.Lanes) -> Page:
    """Conclusions are drawn from finished parts only."""
    study = study_named(request.name)
    finished = {part: results for part, results in parts.items() if request.is_done(part, results)}
    missing = [part for part in request.sweeps if part not in finished]
    if not set(missing) <= set(study.optional):
        notice = Notice(f"The study is unfinished. To go on: {request.command}")
        return sweep_page.build(next(iter(parts.values())), notices=[notice])
    page = study.page(Trained(finished, request.size, request.command, lanes))
    if missing:
        notice = Notice(
            f"These parts of the study are unfinished, and left out: {listed(missing)}. To go on: {request.command}"
        )
        return replace(page, opening=[notice, *page.opening])
    return page


def _error_sections(results: Results, lanes: pools.Lanes, plugin: str | None) -> list[Section]:
    curves = results.curves()
    if not (results.finished and curves):
        raise UserError("measuring errors needs finished and evaluated runs")
    on_robot = [curve for curve in curves if is_plain_robot(curve.arm.task)]
    finite = [curve for curve in curves if exact_loss.is_finite(curve.arm.task)]
    if not on_robot and not finite:
        raise UserError(
            "measuring errors needs runs on RobotNav-v0, or on a task with a table of all its states"
        )
    sections = []
    if on_robot:
        measured = q_errors.start_measuring(results, on_robot, lanes, plugin)()
        sections += [
            gamma_range.section(measured),
            loss_bound.sampled(measured),
            assumptions.section(measured),
        ]
    if finite:
        sections.append(loss_bound.exact(exact_loss.start_measuring(results, finite, lanes, plugin)()))
    return sections
