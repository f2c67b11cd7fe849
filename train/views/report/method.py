"""The last section of a page: how to read it, and all that it takes to make it again."""

from collections.abc import Iterable, Sequence

from robot_nav.measures.declared import MEASURES
from train.analysis import summary
from train.analysis.rows import Row
from train.config.plan import Arm
from train.formatting import show
from train.store.folder import RunFolder
from train.store.results import Results
from train.views.figures.canvas import label
from train.views.report.page import Block, Command, Section, Table
from train.views.report.tables import SHOWN

_CAUTIONS = {
    "policy_loss": " At low γ it is small even for a policy that never arrives.",
    "return_gap": " It is overestimation plus policy loss. With a bounded output, overestimation shrinks as γ "
    "nears 1 even while learning collapses, and the gap shows it.",
}
_READING = (
    "Intervals are Student's t intervals for the mean over seeds. They cover 95% where the seeds scatter "
    "evenly. They cover less where a few seeds lie far from the rest, and figures then show the single seeds "
    "as rings or thin lines. None is corrected for the number of comparisons. An axis of values that is marked "
    "“log scale” is linear near zero."
)


def method(results: Sequence[Results], command: str) -> Section:
    """`command` repeats the training."""
    curves = [curve for each in results for curve in each.curves()]
    arms = dict.fromkeys(arm for each in results for arm in each.plan.arms)
    terms = [
        [label(measure), MEASURES[measure].help + _CAUTIONS.get(measure, "")]
        for measure in summary.known_measures(curves, SHOWN)
    ]
    for word, meaning in summary.MEANINGS.items():
        terms.append([word, f"Said of {'an agent' if word == 'collapsed' else 'a run'} when {meaning}"])
    caption = (
        "Measures are means over the test starts. V* and Q* are the task's exact optimal values, and G is the "
        "discounted return of the greedy policy."
    )
    blocks: list[Block] = [
        _READING,
        Table.of_text("measures", "Terms", caption, ["term", "meaning"], terms),
        _settings_table(list(arms)),
        "This repeats the latest command that trained here:",
        Command(command),
        f"Seeds: {_ranges(run.seed for each in results for run in each.plan.runs)}.",
        *dict.fromkeys(text for each in results for text in _versions(each)),
    ]
    return Section("Method, settings and versions", blocks)


def _versions(results: Results) -> list[str]:
    versions = (each for path in results.paths for each in RunFolder(path).versions())
    return [f"Trained with {', '.join(f'{k} {v}' for k, v in each.items())}." for each in versions]


def _ranges(numbers: Iterable[int]) -> str:
    """Such as "0 to 7, 100"."""
    present = set(numbers)
    firsts = sorted(number for number in present if number - 1 not in present)
    lasts = sorted(number for number in present if number + 1 not in present)
    return ", ".join(str(a) if a == b else f"{a} to {b}" for a, b in zip(firsts, lasts, strict=True))


def _settings_table(arms: Sequence[Arm]) -> Table:
    options = {
        arm: {key: value for key, value in arm.all_options().items() if value is not None} for arm in arms
    }
    shared = {
        key: value
        for key, value in options[arms[0]].items()
        if all(o.get(key) == value for o in options.values())
    }
    cells = [["all", _listed(shared)]]
    # The first variant of an agent stands for the others, which then list only their changes.
    bases: dict[str, Arm] = {}
    for arm in arms:
        base = bases.setdefault(arm.agent, arm)
        known = shared if base == arm else options[base]
        changes = _listed({key: value for key, value in options[arm].items() if known.get(key) != value})
        if base != arm:
            cells.append([arm.name, f"as {base.name}, but {changes}" if changes else f"as {base.name}"])
        elif changes:
            cells.append([arm.name, changes])
    rows = [
        {"name": arm.name} | {key: show(v) if isinstance(v, tuple) else v for key, v in each.items()}
        for arm, each in options.items()
    ]
    caption = "Every option that the agent's parts are given."
    return Table("settings", "Settings", caption, rows, ["agent", "options"], cells, text_columns=2)


def _listed(options: Row) -> str:
    return ", ".join(f"{key}={show(value)}" for key, value in options.items())
