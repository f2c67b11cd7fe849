"""Write the report of some folders: a study's own page if one holds a study, and else the ordinary page."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from train.analysis.chance import is_plain_robot
from train.analysis.q_errors import exact_losses, sampled_errors
from train.config.plan import Arm, Plan
from train.errors import UserError
from train.running import pools
from train.store.results import Results
from train.studies import diagnosis
from train.studies.catalogue import study_named
from train.studies.running import SizedStudy, run_folders_in
from train.studies.study import MAIN, Trained
from train.views.progress import waiting
from train.views.report import sweep_page
from train.views.report.page import Page, publish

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
    target = _target(first, out)
    study = SizedStudy.marked_in(first) if len(folders) == 1 else None
    notice = ""
    if study and study.is_outdated:
        notice = (
            f"These runs were trained for the {study.name} study when it had other tasks and terms, so they are "
            f"shown as ordinary sweeps, and the study does not rank them. For today's: {study.command}"
        )
        study, folders = None, run_folders_in(first) or folders
    if plugin and not with_errors:
        raise UserError("plugin has no effect without --errors, since only that loads the agents")
    if study and with_errors:
        raise UserError(f"{first} holds a study, which has a page of its own; leave out --errors")
    parts = (study and study.started_parts(first)) or {MAIN: _read_as_one(folders)}
    heavy = study or with_errors or len(parts[MAIN].plan.arms) > _ARMS_WORTH_A_POOL
    workers = workers or (min(pools.cores(), _MOST_WORKERS) if heavy else 1)
    # The matrices are small, and idle BLAS threads would spin on the workers' cores.
    with waiting("writing the report"), pools.local(workers) as lanes, threadpool_limits(1, "blas"):
        if study:
            page = _study_page(study, parts, lanes)
        elif with_errors:
            page = _page_with_errors(parts[MAIN], lanes, plugin)
        else:
            page = sweep_page.build(parts[MAIN], notice=notice)
        return page, publish(page, target, lanes)


def write_diagnosis(results: Results, workers: int, plugin: str | None) -> tuple[Page, Path]:
    with waiting("writing the report"), pools.local(workers or 1) as lanes:
        page = sweep_page.build(_each_run_once(results), checked=diagnosis.checked(results, lanes, plugin))
        return page, publish(page, _target(results.path, None), lanes)


def _target(folder: Path, out: str | Path | None) -> Path:
    if not out and (folder / FOLDER).is_symlink():
        raise UserError(f"{folder / FOLDER} is a link to another place; name the report's folder with --out")
    return Path(out).expanduser() if out else folder / FOLDER


def _read_as_one(folders: Sequence[str | Path]) -> Results:
    for folder in (Path(each).expanduser() for each in folders):
        study = SizedStudy.marked_in(folder)
        if study and MAIN not in study.sweeps and (parts := run_folders_in(folder)):
            raise UserError(
                f"{folder} holds the {study.name} study, which keeps its runs in subfolders. Report it alone, "
                f"or name in its place those that you want: {', '.join(map(str, parts))}"
            )
    return _each_run_once(Results.read(*folders))


def _each_run_once(results: Results) -> Results:
    """Join the arms that hold the same runs under two titles, as a sweep and the "as-is" of its diagnosis do."""
    holders: dict[object, Arm] = {}
    twins: dict[Arm, Arm] = {}
    order = {arm: place for place, arm in enumerate(results.plan.arms)}
    for each in sorted(results.plan.populations, key=lambda each: order[each.arm]):
        untitled = replace(each.arm, title="")
        for pair in each.pairs:
            if (holder := holders.setdefault((untitled, pair, each.budget), each.arm)) != each.arm:
                twins[each.arm] = twins.get(holder, holder)
    populations = (replace(each, arm=twins.get(each.arm, each.arm)) for each in results.plan.populations)
    arms = (arm for arm in results.plan.arms if arm not in twins)
    return Results(results.paths, Plan(tuple(arms), tuple(populations)), results.progress)


def _study_page(sized: SizedStudy, parts: dict[str, Results], lanes: pools.Lanes) -> Page:
    """Conclusions are drawn from finished parts only."""
    study = study_named(sized.name)
    finished = {part: results for part, results in parts.items() if sized.is_done(part, results)}
    missing = [part for part in sized.sweeps if part not in finished]
    if not set(missing) <= set(study.optional):
        notice = f"The study is unfinished. To go on: {sized.command}"
        return sweep_page.build(next(iter(parts.values())), notice=notice)
    return study.page(Trained(finished, sized.size, sized.command, lanes, missing))


def _page_with_errors(results: Results, lanes: pools.Lanes, plugin: str | None) -> Page:
    curves = results.curves()
    if not (results.finished and curves):
        raise UserError("measuring errors needs finished and evaluated runs")
    known = [curve for curve in curves if "q_error" in curve.arm.task.measures]
    if not known:
        raise UserError(
            "measuring errors needs runs on RobotNav-v0, or on a task with a table of all its states"
        )
    on_robot = [curve for curve in known if is_plain_robot(curve.arm.task)]
    finite = [curve for curve in known if not is_plain_robot(curve.arm.task)]
    sampled = sampled_errors(results, on_robot, lanes, plugin)
    return sweep_page.build(results, sampled, exact_losses(results, finite, lanes, plugin))
