"""Which parts an agent's settings name, and the one place that refuses parts that do not go together."""

import pkgutil
from dataclasses import dataclass, fields
from typing import Any, Self, cast

import numpy as np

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
        f"rule {settings.rule} needs a network, such as sigmoid, not {kind}": not separate
        and kind != "network",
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

    def check_rule(self, name: str, actions: int) -> None:
        """A wrong shape from a user's rule could broadcast, and mix the runs of a population unnoticed."""
        q = np.linspace(0, 1, self.estimators * 21 * actions, dtype=np.float32).reshape(-1, 3, 7, actions)
        try:
            shape = np.shape(self.rule.value(q))
        except Exception as error:
            raise ValueError(f"rule {name} failed on values of shape {q.shape}: {error!r}") from error
        if shape not in (q.shape[:-1], (1, *q.shape[1:-1])):
            raise ValueError(
                f"rule {name} must drop the last axis, the actions: from shape {q.shape} it gave {shape}"
            )

    def approximator(self) -> type[Approximator]:
        found = pkgutil.resolve_name(self.source) if isinstance(self.source, str) else self.source
        return cast(type[Approximator], found)
