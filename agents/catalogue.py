"""Every part and algorithm that an agent can name, ours and the user's, and the way from options to its settings."""

import pkgutil
import sys
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from agents.algorithms.catalogue import ALGORITHMS, OF_ALGORITHMS, OF_CONTINUOUS, USUAL
from agents.approximators import Approximator
from agents.approximators.instances import Instances
from agents.approximators.network.networks import Networks, own_network
from agents.approximators.table import Table
from agents.learner import Recipe
from agents.options import BY_STEPS, COMMON, OF_TARGETS, Option, Settings
from agents.q_learning.recipe import QLearning
from agents.q_learning.replay import REPLAYS
from agents.rules import RULES
from agents.rules.declaration import rule_of

APPROXIMATORS: dict[str, type[Approximator]] = {"instance": Instances, "network": Networks, "tabular": Table}

_OF_APPROXIMATORS = {name: option for kind in APPROXIMATORS.values() for name, option in kind.options.items()}
BUILT_IN_OPTIONS = {
    **COMMON,
    **_OF_APPROXIMATORS,
    **{name: option for replay in REPLAYS.values() for name, option in replay.options.items()},
    **{name: option for rule in RULES.values() for name, option in rule.options.items()},
    **OF_TARGETS,
    "replay": replace(COMMON["replay"], choices=tuple(REPLAYS)),
    "rule": replace(COMMON["rule"], help=f"{', '.join(RULES)}, or a function in --plugin"),
}
BUILT_IN_OPTIONS |= {
    name: option
    for name, option in (USUAL | OF_CONTINUOUS | OF_ALGORITHMS).items()
    if name not in BUILT_IN_OPTIONS
}


def revision_of(settings: Settings) -> int:
    """It rises when an algorithm changes. A run is lengthened only by the revision that began it."""
    if "algorithm" in settings:
        return int(settings.algorithm == "sb3-dqn")
    chooses_itself = settings.rule in ("double", "weighted-double", "ebql") and settings.get("target_every")
    starts_smaller = settings.approximator == "network" and settings.get("layer_norm")
    return int(bool(chooses_itself or starts_smaller or settings.rule == "averaged"))


def with_newer_options(stored: Mapping[str, Any]) -> Settings:
    """Stored settings, in which the cures that they are too old to know of are switched off."""
    newer = {BY_STEPS[name] for name in BY_STEPS if name in stored}
    if "algorithm" in stored:
        newer &= COMMON.keys()  # The class's own parameters may have the other names.
    else:
        newer |= OF_TARGETS.keys() - {"trace"}
    return Settings(
        stored, **{name: BUILT_IN_OPTIONS[name].default for name in sorted(newer) if name not in stored}
    )


def _derives(part: Any, module: str, name: str) -> bool:
    """Whether `part` is a subclass of a class that needs torch. It cannot be, if that has not been imported."""
    base = getattr(sys.modules.get(module), name, None)
    return bool(base and isinstance(part, type) and issubclass(part, base) and part is not base)


def is_algorithm(part: Any) -> bool:
    return _derives(part, "agents.agent", "Agent")


class Catalogue:
    """Our parts, and the user's `own`, which take the place of any of ours that have their names.

    Functions are rules, torch modules and `Approximator`s are approximators, and `Agent`s are algorithms. Settings
    that name an `algorithm` are its own. All others are Q-learning's.
    """

    def __init__(self, own: Mapping[str, Any] = {}) -> None:
        self.own = own
        self.rules, self.approximators = dict(RULES), dict(APPROXIMATORS)
        self.algorithms: dict[str, Any] = {}
        """The user's."""
        self.options = dict(BUILT_IN_OPTIONS)
        for name, part in own.items():
            if is_algorithm(part):
                self.algorithms[name] = part
                self._offer(self._algorithm(Settings(algorithm=name)).own_options())
            elif isinstance(part, type) and issubclass(part, Approximator):
                self.approximators[name] = part
                self._offer(part.keyword_options())
            elif _derives(part, "torch.nn", "Module"):
                self.approximators[name] = own_network(part)
                self._offer(self.approximators[name].keyword_options())
            elif callable(part) and not isinstance(part, type):
                self.rules[name] = rule_of(part)
                self._offer(self.rules[name].options)

    def own_among(self, settings: Settings) -> set[str]:
        """The names of the user's parts that these settings use."""
        if "algorithm" in settings:
            return {settings.algorithm} & self.algorithms.keys()
        return {settings.approximator, settings.rule} & self.own.keys()

    def _offer(self, options: Mapping[str, Option]) -> None:
        """A flag serves every part that has an option of its name, and so takes a fraction if any of them does."""
        for name, option in options.items():
            earlier = self.options.get(name, option)
            if (earlier.kind, option.kind) == (float, int):
                option = replace(option, default=float(option.default))
            if name not in COMMON:
                self.options[name] = option

    def resolve(self, values: Mapping[str, Any], preset: Mapping[str, Any] = {}) -> Settings:
        """An agent's settings: `values`, else the `preset`'s, else the defaults, less all that has no effect.

        A ValueError says which parts are unknown or do not go together.
        """
        given = {**preset, **values}
        for by_episodes, by_steps in BY_STEPS.items():
            if by_episodes in values and by_steps not in values:
                given.pop(by_steps, None)
            elif values.get(by_episodes) and values.get(by_steps):
                raise ValueError(f"give {by_episodes} or {by_steps}, not both")
        chosen, algorithm = Settings(given), given.get("algorithm")
        if not algorithm:
            only_in_preset = preset.keys() - values.keys()
            for name in self._users_keywords(chosen) & only_in_preset & BUILT_IN_OPTIONS.keys():
                del given[name]  # the preset's `hidden` is about our network, not about the user's
            for name in self._giving_way(Settings(given), only_in_preset & given.keys()):
                del given[name]
                warnings.warn(
                    f"the preset's {name} is left out where it cannot go with your options", stacklevel=1
                )
        options = self._algorithm(chosen).options if algorithm else self._declared(chosen)
        full = Settings({name: _checked(name, option, given) for name, option in options.items()})
        idle = {
            name for name, o in options.items() if o.needs and getattr(full, o.needs[0], None) != o.needs[1]
        }
        idle |= {by_episodes for by_episodes, by_steps in BY_STEPS.items() if full.get(by_steps)}
        if algorithm not in self.algorithms:  # A user's algorithm is a cure itself, to be swept beside ours.
            for name in sorted(given.keys() - options.keys()):
                option = BUILT_IN_OPTIONS.get(name)
                if option and option.cure and given[name] != option.default:
                    raise ValueError(
                        f"{name} is no option for {algorithm or f'the {chosen.approximator} approximator'}"
                    )
        if algorithm:
            return Settings({name: full[name] for name in full if name not in idle}, algorithm=algorithm)
        idle |= self._idle_parts(full)
        settings = Settings({name: full[name] for name in full if name not in idle})
        self._q_learning(settings).check()
        return settings

    def _giving_way(self, chosen: Settings, only_in_preset: set[str]) -> list[str]:
        """A preset's cures that cannot go with the rule or the approximator that was put in place of its own."""
        options = self._declared(chosen)
        parts = self._q_learning(Settings({name: _checked(name, options[name], chosen) for name in options}))
        clashes = {
            ("layer_norm",): "layer_norm" not in options or chosen.get("activation") == "rbf",
            ("judge",): parts.rule.guide,
            ("n_step", "trace"): parts.rule.traces or not parts.has_one_policy,
        }
        return [
            name
            for names, clash in clashes.items()
            if clash and only_in_preset.issuperset(names)
            for name in names
            if chosen[name] != BUILT_IN_OPTIONS[name].default
        ]

    def recipe(self, settings: Settings) -> Recipe:
        return self._algorithm(settings) if "algorithm" in settings else self._q_learning(settings)

    def _algorithm(self, settings: Settings) -> Recipe:
        from agents.algorithms.recipe import Algorithm, options_of

        own = self.algorithms.get(settings.algorithm)
        kind = own or pkgutil.resolve_name(ALGORITHMS[settings.algorithm])
        return Algorithm(settings, options_of(kind, is_ours=not own), kind, is_ours=not own)

    def _q_learning(self, settings: Settings) -> QLearning:
        options = {name: option for name, option in self._declared(settings).items() if name in settings}
        approximator = self.approximators[settings.approximator]
        return QLearning(settings, options, approximator, self.rules[settings.rule], REPLAYS[settings.replay])

    def _idle_parts(self, full: Settings) -> set[str]:
        """The options of Q-learning that have no effect beside the others."""
        idle = self.approximators[full.approximator].idle_options(full)
        if full.exploration == "visits":
            idle |= {"explore_episodes", "explore_steps"}
        if full.replay == "none" and full.learn_every == "step":  # only the newest step is kept
            idle.add("memory")
        parts = self._q_learning(full)
        if parts.estimators == 1:
            idle.add("data")
        if parts.cures.n_step == 1 and parts.options["trace"] is OF_TARGETS["trace"]:
            idle.add("trace")
        return idle

    def needed_for(self, name: str) -> str:
        """What gives an option an effect, such as "replay=uniform". Empty if only the approximator decides."""
        if needs := self.options[name].needs:
            return "=".join(needs)
        switches: dict[str, Mapping[str, Any]] = {"replay": REPLAYS, "rule": self.rules}
        found = (
            f"{key}={value}"
            for key, parts in switches.items()
            for value in parts
            if name in parts[value].options
        )
        others = {
            "data": "a rule with several estimators",
            "bins": "a table, on a task that is not discrete",
            "trace": "n_step 2 or more",
        }
        return others.get(name) or ("" if name in OF_TARGETS else next(found, ""))

    def _users_keywords(self, chosen: Settings) -> set[str]:
        for key, known in (("approximator", self.approximators), ("rule", self.rules), ("replay", REPLAYS)):
            if getattr(chosen, key) not in known:
                raise ValueError(f"unknown {key} {getattr(chosen, key)!r}. Choose from: {', '.join(known)}.")
        of_rule = self.rules[chosen.rule].options if chosen.rule in self.own else ()
        return {*self.approximators[chosen.approximator].keyword_options(), *of_rule}

    def _declared(self, chosen: Settings) -> dict[str, Option]:
        """The options of the chosen parts."""
        kind, rule = self.approximators[chosen.approximator], self.rules[chosen.rule]
        options = {**COMMON, **REPLAYS[chosen.replay].options, **kind.options}
        for owner, declared in ((chosen.approximator, kind.keyword_options()), (chosen.rule, rule.options)):
            for name in declared.keys() & options.keys():
                raise ValueError(
                    f"{owner}'s parameter {name} has the name of another option of this agent; rename it"
                )
            options |= declared
        options |= {name: option for name, option in OF_TARGETS.items() if name not in options}
        if not kind.declares_options():
            asked = {"target_every"} & chosen.keys()  # Of our approximators' cures, any can take this one.
            return {name: o for name, o in _OF_APPROXIMATORS.items() if not o.cure or name in asked} | options
        return options


def _checked(name: str, option: Option, given: Mapping[str, Any]) -> Any:
    """Its value. The flag's check is not enough, since another part's parameter may have widened the flag."""
    value = given.get(name, option.default)
    if option.choices and value not in option.choices:
        raise ValueError(f"{name} must be {' or '.join(option.choices)} for this agent, got {value}")
    if option.kind not in (int, float):
        return value
    if isinstance(value, str) or not option.low <= value <= option.high:
        raise ValueError(f"{name} must be from {option.low:g} to {option.high:g}, got {value}")
    if option.kind(value) != value:
        raise ValueError(f"{name} must be a whole number, got {value}")
    return option.kind(value)
