"""Which parts an agent's settings name, and the one place that refuses parts that do not go together."""

import pkgutil
from dataclasses import dataclass, fields
from typing import Any, Self, cast

from agents.approximators import APPROXIMATORS, Approximator
from agents.rules import RULES, Rule
from agents.settings import BUILT_IN, EVERY, Settings

_FIELDS = {field.name: field for field in fields(Settings)}


def suits(name: str, approximator: str) -> bool:
    """Whether a setting means anything to an approximator. A plug-in may read any that is not another's cure."""
    metadata = _FIELDS[name].metadata
    if approximator in EVERY:
        return approximator in metadata["suits"]
    return not metadata["cure"] or metadata["suits"] == BUILT_IN


def plugged_in(settings: Settings) -> set[str]:
    """The names that must come from a user's file."""
    return ({settings.approximator} - set(EVERY)) | ({settings.rule} - RULES.keys())


def _refuse_mismatches(settings: Settings, rule: Rule, rows: int) -> None:
    kind = settings.approximator
    for name, field in _FIELDS.items():
        if field.metadata["cure"] and getattr(settings, name) != field.default and not suits(name, kind):
            raise ValueError(f"{name} is no option for the {kind} approximator")
    separate = rule.reads == "estimators"
    problems = {
        f"rule {settings.rule} needs a network": not separate and kind != "network",
        f"rule {settings.rule} needs at least 2 estimators": rule.estimators > 1 and rows < 2,
        f"rule {settings.rule} takes one estimator": rule.reads == "pair" and rows > 1,
        "auto_cost disagreement needs at least 2 estimators": settings.auto_cost == "disagreement"
        and rows < 2,
        "layer_norm would erase the centres and widths of rbf units": settings.layer_norm
        and settings.activation == "rbf",
        "layer_norm needs at least 2 hidden units": settings.layer_norm and settings.hidden < 2,
        "a table's learning_rate must be at most 1": kind == "tabular" and settings.learning_rate > 1,
    }
    for message, present in problems.items():
        if present:
            raise ValueError(message)


@dataclass(frozen=True)
class Parts:
    source: Any
    """The approximator's class, or where to import it from."""
    rule: Rule
    estimators: int
    """How many learn."""
    copies: int
    """How many frozen copies of them are kept."""
    copy_every: int

    @classmethod
    def of(cls, settings: Settings, plugin: object = None) -> Self:
        """Names that are not built in are attributes of `plugin`, the user's module."""
        rule = RULES.get(settings.rule) or Rule(getattr(plugin, settings.rule))
        usual = max(rule.estimators, 2 if settings.auto_cost == "disagreement" else 1)
        rows = settings.estimators or usual
        _refuse_mismatches(settings, rule, rows)
        kind = settings.approximator
        source = APPROXIMATORS.get(kind) if kind in EVERY else getattr(plugin, kind)
        if rule.reads == "copies":
            return cls(source, rule, 1, rows, settings.target_every or 1)
        copies = int(rule.reads == "pair" or settings.target_every > 0)
        return cls(source, rule, rows, copies, settings.target_every or 1)

    def approximator(self) -> type[Approximator]:
        found = pkgutil.resolve_name(self.source) if isinstance(self.source, str) else self.source
        return cast(type[Approximator], found)
