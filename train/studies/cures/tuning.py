"""Give each entry one setting, from the same budget. A TOML file keeps every trial, so a search can go on."""

import hashlib
import json
import tomllib
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from agents.options import Search
from agents.presets import PRESETS
from train.analysis.searching import FIRST_SEED, Searcher, around, only_arm, run_searches
from train.config.request import Config
from train.errors import UserError
from train.running import pools
from train.store.curve import Curve
from train.store.folder import write_whole
from train.studies.cures.entries import SET_UP, Entry
from train.studies.cures.ladder import Values, at_an_edge, next_trial
from train.studies.cures.score import run_scores
from train.studies.cures.tasks import DESIGN, LENGTH, TUNING_GAMMAS

Trial = dict[str, Any]
"""The `values` that were tried, their `score`, and on how many `tasks` they were trained."""

TRIALS, SEEDS = 8, 4
SHIPPED = Path(__file__).with_name("settings.toml")
_STEP_SIZES = {"learning_rate": 27, "neighbours": 4}
"""How far each may move from the set-up's value, as a factor. Instances have no step size, and the number
of neighbours takes its place: it too says how much one sample counts."""
_HEADER = """\
# Written by `robot-nav benchmark`. An entry's settings are those of its trial with the lowest mean score.
# A trial that was given up early is credited with the best trial's scores on the tasks that it skipped.
"""


@dataclass
class Tuned:
    """An entry's search, as far as it has come."""

    agent: str
    cure: str
    options: dict[str, Any]
    code: dict[str, str]
    """The fingerprint of each of the user's parts."""
    terms: str
    """A digest of all else that the trials depend on."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The options that make the best trial out of the agent's preset."""
    by_task: dict[str, float] = field(default_factory=dict)
    """The best trial's scores."""
    trials: list[Trial] = field(default_factory=list)

    @classmethod
    def begun(cls, entry: Entry, code: Mapping[str, str] = {}) -> Self:
        """Tuned numbers are no part of the terms, so copying a winner into a preset spoils no trial."""
        tuned = {*entry.ranges, *_STEP_SIZES}
        tables = [_without(tuned, table) for table in (PRESETS.get(entry.agent, {}), SET_UP)]
        tasks = [task.keywords for task in DESIGN.values()]
        terms = json.dumps([tables, entry.ranges, tasks, LENGTH, TUNING_GAMMAS, SEEDS], sort_keys=True)
        digest = hashlib.sha256(terms.encode()).hexdigest()[:8]
        return cls(entry.agent, entry.cure, _without(entry.ranges, entry.options), dict(code), digest)

    def is_of_same_agent(self, other: Self) -> bool:
        return (self.options, self.code) == (other.options, other.code)

    def holds_for(self, begun: Self) -> bool:
        return self.is_of_same_agent(begun) and self.terms == begun.terms

    @property
    def best(self) -> Trial:
        return min(self.trials, key=lambda trial: trial["score"])

    @property
    def tried(self) -> list[Values]:
        return [trial["values"] for trial in self.trials]

    @property
    def edges(self) -> list[str]:
        return at_an_edge(self.best["values"], self.tried) if self.trials else []


def _without(names: Iterable[str], table: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in table.items() if name not in names}


def read_tuned(path: Path) -> dict[str, Tuned]:
    """By the entry's name. Empty if there is no such file."""
    try:
        return {name: Tuned(**table) for name, table in tomllib.loads(path.read_text("utf-8")).items()}
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is damaged or outdated ({error}); delete it to tune afresh") from error


class Space:
    """What one entry can try: as much of the set-up as it has options for, and its numbers."""

    def __init__(self, entry: Entry, plugin: str | None) -> None:
        agent, self.entry = {"agent": entry.agent, "plugin": plugin, **entry.options}, entry
        arm, recipe = only_arm(agent)
        self.code = dict(arm.code)
        self.whole = [name for name, option in recipe.options.items() if option.kind is int]
        offered = _without({*entry.options, *entry.ranges, *entry.declines, *recipe.own_options()}, SET_UP)
        self.set_up = {name: value for name, value in offered.items() if name in arm.settings}
        settings = {**arm.settings, **self.set_up}
        step_size = "neighbours" if settings.get("approximator") == "instance" else "learning_rate"
        self.ranges: dict[str, Search] = dict(entry.ranges)
        """The entry's own numbers, and then its step size, unless it holds that fixed."""
        if step_size in settings and step_size not in {*entry.options, *entry.ranges}:
            self.ranges[step_size] = around(settings[step_size], _STEP_SIZES[step_size])

    def next(self, tuned: Tuned) -> Trial | None:
        values = next_trial(
            self.ranges, self.whole, tuned.tried, tuned.best["values"] if tuned.trials else None
        )
        return None if values is None else {"values": values}

    def settings(self, trial: Trial) -> dict[str, Any]:
        return {**self.entry.options, **self.set_up, **trial["values"]}


class Tuner:
    """Tunes entries. The file at `path` keeps their trials, beside those of any other entries."""

    def __init__(self, path: Path, say: Callable[[str], None], plugin: str | None = None) -> None:
        self.path, self.say, self.plugin = path, say, plugin
        self.tuned = read_tuned(path)

    def tune(self, entries: Iterable[Entry], lanes: pools.Lanes) -> None:
        run_searches(map(self._search, entries), lanes)

    def _search(self, entry: Entry) -> Searcher:
        space = Space(entry, self.plugin)
        begun = Tuned.begun(entry, space.code)
        earlier = self.tuned.get(entry.name, begun)
        tuned = self.tuned[entry.name] = earlier if earlier.holds_for(begun) else begun
        while trial := space.next(tuned):
            tuned.settings = tuned.settings or space.settings(trial)
            self._save()
            if len(tuned.trials) >= TRIALS:
                return
            scores = yield from self._train(entry, space.settings(trial), tuned)
            by_task = tuned.by_task | scores
            trial |= {"score": round(sum(by_task.values()) / len(by_task), 5), "tasks": len(scores)}
            tuned.trials.append(trial)
            if tuned.best is trial:
                tuned.settings, tuned.by_task = space.settings(trial), by_task
            self.say(f"{entry.name} {len(tuned.trials)}/{TRIALS}: best mean score {tuned.best['score']:.3f}")
        self._save()

    def _train(
        self, entry: Entry, settings: Mapping[str, Any], tuned: Tuned
    ) -> Generator[Config, list[Curve], dict[str, float]]:
        """A trial's mean score on each task, beginning with those on which the best trial did worst.

        It is given up once it would lose even if it halved the best trial's scores on all that are left.
        """
        gammas, best, scores = entry.gammas(TUNING_GAMMAS), tuned.by_task, dict[str, float]()
        runs = {"gamma": gammas, "seed": FIRST_SEED, "seeds": SEEDS, "population": SEEDS * len(gammas)}
        for task in sorted(entry.tasks(DESIGN), key=lambda task: -best.get(task, 0)):
            self.say(f"{entry.name} {len(tuned.trials) + 1}/{TRIALS}: training on {task}")
            keywords = DESIGN[task].keywords | LENGTH | runs | dict(settings)
            curves = yield Config(agent=entry.agent, plugin=self.plugin, **keywords)
            scores[task] = round(sum(float(run_scores(c).score.mean()) for c in curves) / len(curves), 5)
            if best and sum(scores.get(name, best[name] / 2) for name in best) > sum(best.values()):
                break
        return scores

    def _save(self) -> None:
        lines = [_HEADER]
        for name, tuned in sorted(self.tuned.items()):
            fields = asdict(tuned)
            trials = "".join(f"    {_inline(trial)},\n" for trial in fields.pop("trials"))
            lines += [f"[{_inline(name)}]", *(f"{key} = {_inline(value)}" for key, value in fields.items())]
            lines += [f"trials = [\n{trials}]\n"]
        write_whole(self.path, "\n".join(lines).encode())


def _inline(value: Any) -> str:
    """TOML on one line, where `tomli_w` would take a line for each number."""
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    keys = [key if key.isascii() and key.isidentifier() else _inline(key) for key in value]
    return "{" + ", ".join(map("{} = {}".format, keys, map(_inline, value.values()))) + "}"
