"""What the benchmark trains: a run folder for each held-out task, with a variant for each entry."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from train.errors import UserError
from train.studies.cures.entries import ABLATIONS, BEST_RANKED, ENTRIES, LENT, NO_CURE, Entry
from train.studies.cures.held_out import HELD_OUT
from train.studies.cures.tasks import GAMMAS, LENGTH
from train.studies.cures.tuning import SHIPPED, Tuned, read_tuned
from train.studies.study import Size, Sweeps

QUICK_ENTRIES = ("dqn", "dqn double-dqn", "robust")
_POPULATION = 48  # An entry's 16 seeds at three γ learn together, which spreads Python's overhead.


class Settled(NamedTuple):
    """An entry whose `options` are now all of its settings, and the search that found them, if any."""

    entry: Entry
    tuned: Tuned | None = None


def settled(entry: Entry, tuned: Tuned) -> Settled:
    if entry.is_preset:
        return Settled(Entry(entry.cure, NO_CURE, entry.kind), tuned)
    return Settled(replace(entry, options=tuned.settings), tuned)


def built_in(size: Size) -> list[Settled]:
    shipped = read_tuned(SHIPPED)
    for entry in (entry for entry in ENTRIES if entry.name not in shipped):
        raise UserError(f"{entry.name} has not been tuned; run robot-nav benchmark --retune {SHIPPED}")
    everyone = [settled(entry, shipped[entry.name]) for entry in ENTRIES]
    if size.quick:
        return [each for each in everyone if each.entry.name in QUICK_ENTRIES]
    rivals = [e for e, _ in everyone if (e.agent, e.kind) == ("dqn", "published") and not e.changes_the_task]
    best_tuned = min(rivals, key=lambda entry: sum(shipped[entry.name].by_task.values()))
    lent = [
        Entry("dqn", f"{best.cure} with {part}", "ablation", {**best.options, **options})
        for best in rivals
        if best is best_tuned or best.cure == BEST_RANKED
        for part, options in LENT.items()
    ]
    return everyone + [Settled(entry) for entry in (*ABLATIONS, *lent)]


def sweeps(size: Size) -> Sweeps:
    return sweeps_of([entry for entry, _ in built_in(size)], size.seeds)


def sweeps_of(entries: Sequence[Entry], seeds: int) -> Sweeps:
    runs = LENGTH | {"seeds": seeds, "population": _POPULATION, "tensorboard": False}
    found = {}
    for name, task in HELD_OUT.items():
        variants = {
            title(entry): {"agent": entry.agent, "gamma": entry.gammas(GAMMAS), **entry.options}
            for entry in entries
            if name in entry.tasks(HELD_OUT)
        }
        if variants:
            found[name] = task.keywords | runs | {"variants": variants}
    return found


def title(entry: Entry) -> str:
    """Of its variant. Several agents may take the same cure, and each needs a variant of its own."""
    return f"{entry.cure} on {entry.agent}"
