"""From a configuration to the arms that it asks for. Whatever can be refused before training is refused here."""

import contextlib
import itertools
import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from agents.catalogue import is_algorithm, revision_of
from agents.learner import NoOracle, Problem
from agents.options import BY_STEPS, Settings
from agents.presets import PRESETS
from train.config import data_files
from train.config.effects import Effects
from train.config.labels import differing
from train.config.options import BUILT_IN, MAX_RUNS, SWEEP, TASK
from train.config.plan import Arm, GammasByArm, Origin
from train.config.plugins import ENV
from train.config.request import Config
from train.errors import UserError, unknown
from train.tasks import datasets
from train.tasks.base import ANY_GAMMA, Task
from train.tasks.catalogue import make_task
from train.tasks.env_source import is_stock, read_keywords


def requested(config: Config, stored: Sequence[Arm] = ()) -> GammasByArm:
    """Each arm of `config` with its γ values. One that the folder has `stored` already comes back as that arm."""
    maker, request = _ArmMaker(config, stored), dict[Arm, tuple[float, ...]]()
    for title, table in (config.variants or {"": {}}).items():
        gammas = tuple(sorted(table.get("gamma", config.gamma)))
        for agent in table.get("agent", config.agent):
            for chosen in _combinations(config.options | table):
                request.setdefault(maker.arm(agent, title, chosen), gammas)
    maker.effects.refuse_unused()
    if (count := config.seeds * sum(map(len, request.values()))) > MAX_RUNS:
        raise UserError(f"the sweep has {count} runs, and the limit is {MAX_RUNS}")
    for task, gammas in dict.fromkeys((arm.task, gammas) for arm, gammas in request.items()):
        task.check(gammas, config.seed_range, config.starts)
    for arm, gammas in request.items():
        if arm.settings.oracle != "none" and arm.task.optimal_q(gammas) is None:
            raise UserError(
                f"an oracle needs the true values Q*, which are not known for {arm.task.env}"
            ) from NoOracle()
    return request


def _combinations(options: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Every way to choose one value for each option of the task and the agents."""
    swept = {
        name: [values] if name == "env_kwargs" else values
        for name, values in options.items()
        if name not in SWEEP
    }
    if math.prod(map(len, swept.values())) > MAX_RUNS:
        raise UserError(f"the sweep has more than the limit of {MAX_RUNS} runs")
    return (dict(zip(swept, values, strict=True)) for values in itertools.product(*swept.values()))


class _MadeTask(NamedTuple):
    task: Task
    fingerprints: list[str]
    """Of the env, if it is the user's."""
    depends_on: dict[str, str]


_read_by_env: defaultdict[str, set[data_files.Read]] = defaultdict(set)
"""A process imports an env's module only once, so what it read then is remembered."""


class _ArmMaker:
    def __init__(self, config: Config, stored: Sequence[Arm]) -> None:
        self.config, self.stored, self.effects = config, stored, Effects(config)
        self.own_parts = config.code.offered()
        self.tasks: dict[tuple[int | str, str], _MadeTask] = {}
        self.stored_alike: dict[Arm, list[Arm]] = {}
        for arm in stored:
            self.stored_alike.setdefault(self._likeness(arm), []).append(arm)
        self.stored_code = {part for arm in stored for part in arm.code}
        self.by_effect: dict[Arm, Settings] = {}
        for arm in stored:
            with contextlib.suppress(KeyError, ValueError):  # It has parts that this command does not name.
                self.by_effect[self._in_effect(arm)] = arm.settings
        # A name that we gave out after the folder had used it for a part of the user's stays the user's there.
        for name in sorted(config.catalogue.own.keys() - dict(self.stored_code).keys()):
            if config.code.has_a_built_in_name(name):
                kind = "agent" if name in config.catalogue.algorithms else "part"
                raise UserError(f"your {name} has the name of a built-in {kind}; give it another")

    def arm(self, agent: str, title: str, chosen: Mapping[str, Any]) -> Arm:
        config = self.config
        env = config.variants.get(title, {}).get("env", config.env)
        of_task = {name: value for name, value in chosen.items() if name in TASK}
        if name := of_task.get("dataset"):
            if not config.steps:
                raise UserError("give the number of updates to make from the dataset as --steps")
            names_env = config.names_env or "env" in config.variants.get(title, {})
            others = {key: value for key, value in of_task.items() if key != "dataset"}
            task, env_prints, of_env = self._task(*datasets.env_of(name, env if names_env else None, others))
        else:
            task, env_prints, of_env = self._task(env, of_task)
        dataset = datasets.read(name, task)[0] if name else None
        problem = replace(task.problem(ANY_GAMMA), dataset_steps=dataset.steps if dataset else 0)
        start = _starting_point(config, agent, self.stored)
        given = {name: value for name, value in config.agents.get(agent, {}).items() if name != "preset"}
        given |= {name: value for name, value in chosen.items() if name not in TASK}

        with data_files.watching(bool(config.catalogue.own)) as reads:
            settings, idle = self._settings(given, start.preset_values, problem)
        self.effects.note(agent, title, start, given, settings.keys() - idle)

        own = sorted(config.catalogue.own_among(settings))
        depends_on = of_env | config.code.data_of(own) | data_files.fingerprints(reads)
        prints = {name: config.code.fingerprints(name) for name in own}
        prints |= {ENV: env_prints} if env_prints else {}
        arm = Arm(
            agent, title, settings, task, config.eval_every, config.starts, config.device, dataset=dataset
        )
        clock = "update" if dataset else config.clock
        arm = replace(arm, clock=clock, revision=revision_of(settings), depends_on=depends_on)
        for old in self.stored_alike.get(self._likeness(arm), ()):
            then = dict(old.code)
            if then.keys() <= {*own, ENV} and all(then.get(name) in known for name, known in prints.items()):
                return replace(
                    old, task=old.task.with_code_of(task), depends_on={**old.depends_on, **depends_on}
                )
        self._refuse_twin(arm)
        # The same code keeps the fingerprint that the folder knows it by.
        code = [
            (name, next((each for each in known if (name, each) in self.stored_code), known[0]))
            for name, known in prints.items()
        ]
        return replace(arm, code=tuple(code), origin=self._origin(arm, start, given, of_task))

    def _task(self, env: Any, options: Mapping[str, Any]) -> _MadeTask:
        """Making a task plays its env for a while, so each is made once."""
        if (key := (env if isinstance(env, str) else id(env), repr(options))) not in self.tasks:
            code = self.config.code
            prints = code.env_fingerprints(env)
            with data_files.watching(not is_stock(env)) as reads:
                task = make_task(env, options)
            if isinstance(env, str):
                _read_by_env[env] |= {read for read in reads if read.line}
                reads |= _read_by_env[env]
            depends_on = code.env_modules(env) | data_files.fingerprints(reads) | code.measures()
            self.tasks[key] = _MadeTask(task, prints, depends_on)
        return self.tasks[key]

    def _likeness(self, arm: Arm) -> Arm:
        """What a stored arm must share with an arm that is asked for, beside its code, to be that arm."""
        has_any_interval = self.config.chooses_eval_every and arm.eval_every
        return replace(arm, code=(), eval_every=-1 if has_any_interval else arm.eval_every)

    def _settings(
        self, values: Mapping[str, Any], preset: Mapping[str, Any], problem: Problem
    ) -> tuple[Settings, set[str]]:
        """Also gives the options among `values` that the agent has, but that have no effect on this task."""
        catalogue = self.config.catalogue
        for part, known in (("approximator", catalogue.approximators), ("rule", catalogue.rules)):
            if part in values and values[part] not in known:
                raise unknown(part, values[part], dict.fromkeys([*known, *self.own_parts]))
        try:
            recipe = catalogue.recipe(catalogue.resolve(values, preset))
            recipe.try_out(problem)
            idle = recipe.idle_among(values.keys(), problem)
            return catalogue.resolve(
                {name: values[name] for name in values if name not in idle}, preset
            ), idle
        except ValueError as error:
            raise UserError(str(error)) from error

    def _in_effect(self, arm: Arm) -> Arm:
        settings = (
            arm.settings
            if "algorithm" in arm.settings
            else self.config.catalogue.recipe(arm.settings).in_effect()
        )
        return replace(self._likeness(arm), settings=settings)

    def _refuse_twin(self, arm: Arm) -> None:
        """Two spellings of one agent would draw one curve under two labels."""
        twin = self.by_effect.setdefault(self._in_effect(arm), arm.settings)
        for name in differing([twin, arm.settings]):
            both = f"{name} {twin[name]} and {arm.settings[name]}"
            raise UserError(f"{both} are the same for {arm.agent} with rule {twin.rule}; use only the first")

    def _origin(
        self, arm: Arm, start: Origin, given: Mapping[str, Any], of_task: Mapping[str, Any]
    ) -> Origin:
        config = self.config
        options = config.catalogue.options | dict(config.catalogue.recipe(arm.settings).options)
        changed = [
            name
            for name, value in given.items()
            if value != start.preset_values.get(name, options[name].default)
            or start.preset_values.get(BY_STEPS.get(name, ""))  # It takes the place of the preset's schedule.
        ]
        changed += [*of_task, *read_keywords(of_task.get("env_kwargs", ()))]
        changed += [
            name
            for name, value in arm.all_options().items()
            if name in SWEEP
            and value != SWEEP[name].default
            and not (name == "eval_every" and config.chooses_eval_every)
        ]
        changed += ["clock"] * (arm.clock == "step")
        # A new agent's name stands for all of its table. A preset's name does not stand for a cure added to it.
        named = [
            name
            for name in config.agents.get(arm.agent, {}).keys() - {"preset", *config.options}
            if arm.agent != start.preset or not options[name].cure
        ]
        named += config.variants.get(arm.title, {})
        return Origin(start.preset, start.preset_values, tuple(changed), tuple(sorted(named)))


def _starting_point(config: Config, agent: str, stored: Sequence[Arm]) -> Origin:
    """The preset of `agent`, as the folder's `stored` arms remember it or else as it is now.

    So a folder keeps to the presets that it was first trained with.
    """
    table = config.agents.get(agent, {})
    own = {name: {"algorithm": name} for name in config.catalogue.algorithms}
    preset = table.get("preset", agent if agent in PRESETS | own else "")
    if preset in own:
        return Origin(preset, own[preset])
    if (preset or agent) in config.code.offered().keys() - config.agents.keys() - PRESETS.keys():
        raise UserError(
            f"{preset or agent} is no subclass of agents.Agent; a network goes in --approximator, a rule in --rule"
        )
    for arm in stored:
        if arm.preset == preset and (preset or (arm.agent == agent and agent in config.agents)):
            _warn_if_outdated(arm.origin)
            return arm.origin
    if preset in PRESETS:
        return Origin(preset, dict(PRESETS[preset]))
    if preset or agent not in config.agents:
        offered = [name for name, part in config.code.offered().items() if is_algorithm(part)]
        raise unknown(
            "agent", preset or agent, [*PRESETS, *offered, *(name for name in config.agents if name != agent)]
        )
    if not table.keys() & {"approximator", "learning_rate"}:
        raise UserError(
            f"agents.{agent} is a new agent, and would get settings that nobody has tuned.\n"
            'Name the agent that it starts from, as in preset = "dqn".'
        )
    return Origin()


def _warn_if_outdated(origin: Origin) -> None:
    remembered = {name: option.default for name, option in BUILT_IN.options.items()} | origin.preset_values
    if not PRESETS.get(origin.preset, {}).items() <= remembered.items():
        message = f"{origin.preset} keeps the settings that it had when this folder was made"
        warnings.warn(f"{message}; for today's, choose another --out", stacklevel=1)


def refuse_edited_plugin(config: Config, request: GammasByArm, trained: Sequence[Arm]) -> None:
    """An edit to a file has put the old version out of reach, so the folder's runs could not be loaded or go on."""
    now = {name: fingerprint for arm in request for name, fingerprint in arm.depends_on.items()}
    for name in (name for old in trained for name in old.changed_among(now)):
        raise UserError(
            f"{name} has changed since this folder used it.\nRestore it, or choose another --out."
        )
    for arm in request:
        env = config.variants.get(arm.title, {}).get("env", config.env)
        env = arm.task.env if arm.dataset and isinstance(env, str) else env
        for name in (name for name, _ in arm.code if config.code.is_from_file(name, env)):
            known = config.code.env_fingerprints(env) if name == ENV else config.code.fingerprints(name)
            users = [old for old in trained if name != ENV or old.task.env == arm.task.env]
            stored = {dict(old.code)[name] for old in users if name in dict(old.code)}
            if stored and stored.isdisjoint(known):
                raise UserError(
                    f"{env if name == ENV else name} in the plugin {config.plugin} has changed since this folder "
                    "used it.\nRestore it and give the new version another name, or choose another --out."
                )
