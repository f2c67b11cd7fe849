"""A user's own entry: it is tuned with the same budget, and trained beside the others in their folder."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from agents.learner import Recipe
from agents.presets import PRESETS
from agents.rules import RULES
from train.analysis.searching import asked_ranges, only_arm, plugin_ranges
from train.analysis.summary import is_oracle
from train.api import run
from train.config.request import PARTS, Config
from train.errors import UserError
from train.formatting import show
from train.running import pools
from train.store.folder import RunFolder, locked
from train.store.results import Results
from train.studies.cures.entries import ABLATIONS, ENTRIES, NO_CURE, Entry
from train.studies.cures.held_out import HELD_OUT
from train.studies.cures.selection import Settled, settled, sweeps_of, title
from train.studies.cures.tasks import DESIGN
from train.studies.cures.tuning import Tuned, Tuner, read_tuned
from train.studies.study import Size

FOLDER = "entries"
"""In the benchmark's folder. It holds `SETTINGS`, and each entry's runs under its name."""
SETTINGS = "settings.toml"


def make_entry(
    folder: Path,
    agent: str,
    flags: Mapping[str, Any],
    search: Sequence[str],
    name: str | None,
    plugin: str | None,
) -> Entry:
    """The entry that these options of an agent describe. Whatever can be refused is refused here."""
    keywords = {"agent": agent, "plugin": plugin, **flags}
    for task in (HELD_OUT | DESIGN).values():
        arm, recipe = only_arm(keywords | task.keywords)
    options = {option: values[0] for option, values in Config(**keywords).options.items()}
    if is_oracle(arm):
        raise UserError("an oracle learns with the help of Q*, so it cannot be ranked")
    asked = asked_ranges(search, recipe, options)
    usual = {option: span for option, span in _own_ranges(recipe).items() if option not in options}
    words = [value if option in PARTS else f"{option}={show(value)}" for option, value in options.items()]
    words += [option for option in asked if option not in usual and recipe.options[option].cure]
    entry = Entry(agent, name or " ".join(words) or NO_CURE, "yours", options, usual | asked)

    if any(entry.name == each.name for each in (*ENTRIES, *ABLATIONS)):
        raise UserError(f"{entry.name} is in the benchmark already; give yours another --name")
    try:
        Config(variants={title(entry): {}})
    except UserError as error:
        raise UserError(f"{error}; choose one with --name") from None
    earlier = read_tuned(folder / FOLDER / SETTINGS).get(entry.name)
    if earlier and not earlier.is_of_same_agent(Tuned.begun(entry, dict(arm.code))):
        raise UserError(f"{folder} has {entry.name} with other code or options; give this one another --name")
    return entry


def _own_ranges(recipe: Recipe) -> dict[str, Any]:
    rule = RULES.get(recipe.settings.rule)
    return {
        name: each.search for name, each in (rule.options if rule else {}).items() if each.search
    } | plugin_ranges(recipe)


def enter(
    entry: Entry, folder: Path, size: Size, plugin: str | None, workers: int, say: Callable[[str], None]
) -> None:
    """Tune and train an entry, as far as the folder lacks that."""
    with locked(folder / FOLDER):
        tuner = Tuner(folder / FOLDER / SETTINGS, say, plugin)
        # Each trial follows from the one before, so only an agent whose runs train one by one needs workers.
        with pools.local(1 if entry.agent in PRESETS else workers or pools.cores()) as lanes:
            tuner.tune([entry], lanes)
        for task, keywords in sweeps_of([settled(entry, tuner.tuned[entry.name]).entry], size.seeds).items():
            say(f"{entry.name}: training on the held-out task {task}")
            run(Config(**keywords, plugin=plugin, workers=workers, out=folder / FOLDER / entry.name / task))


def entered(folder: Path) -> list[tuple[Settled, dict[str, Results]]]:
    """The users' entries in the benchmark's folder, each with its runs by task. No code is needed to read them."""
    found = []
    for tuned in read_tuned(folder / FOLDER / SETTINGS).values():
        entry = Entry(tuned.agent, tuned.cure, "yours", tuned.options)
        places = {task: folder / FOLDER / entry.name / task for task in HELD_OUT}
        parts = {
            task: Results.read(place) for task, place in places.items() if RunFolder(place).manifest.exists()
        }
        found.append((settled(entry, tuned), parts))
    return found
