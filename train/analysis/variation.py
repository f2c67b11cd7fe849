"""Which numbers were swept, found from the settings of the arms, whichever commands trained them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from train.config.plan import Arm
from train.formatting import show


@dataclass(frozen=True)
class SweptNumber:
    option: str
    families: dict[str, dict[Arm, float]]
    """By name, the arms that differ in nothing but this option, each with its value."""
    baselines: list[Arm]
    """The other arms on the same task, which do not vary it."""


def swept_numbers(arms: Iterable[Arm]) -> list[SweptNumber]:
    options = {arm: arm.options() for arm in arms}
    numbers = dict.fromkeys(key for own in options.values() for key in own if _is_number(own[key]))
    varied = [key for key in numbers if len({own.get(key) for own in options.values()}) > 1]
    return [swept for option in varied if (swept := _swept(option, options)).families]


def _swept(option: str, options: dict[Arm, dict[str, Any]]) -> SweptNumber:
    alike: dict[Any, dict[Arm, float]] = defaultdict(dict)
    having = {arm: own for arm, own in options.items() if _is_number(own.get(option))}
    in_all: dict[str, set[str]] = {}  # by agent, the options that all of its arms have
    for arm, own in having.items():
        in_all.setdefault(arm.agent, set(own)).intersection_update(own)
    for arm, own in having.items():
        # Unless it was asked for, an option may only follow from the swept one, as a time limit does from the
        # length of a step. So may one that some arms lack, as a fit of degree 0 lacks a ridge.
        followers = {"time_limit", *(own.keys() - in_all[arm.agent])}
        ignored = {option, *followers.difference(arm.origin.changed)}
        others = sorted((key, show(value)) for key, value in own.items() if key not in ignored)
        alike[arm.agent, arm.task.env, arm.code, *others][arm] = own[option]
    families: dict[str, dict[Arm, float]] = {}
    for family in alike.values():
        if len(set(family.values())) > 1:
            name = _family_name(option, family)
            families[name if name not in families else " / ".join(arm.name for arm in family)] = family
    members = [arm for family in families.values() for arm in family]
    return SweptNumber(option, families, _baselines([arm for arm in options if arm not in members], members))


def _baselines(others: Sequence[Arm], members: Sequence[Arm]) -> list[Arm]:
    """Those of the swept agents come first. Where the task itself was swept, no arm is like all members."""
    agents = {arm.agent for arm in members}
    same_task = [arm for arm in others if all(arm.task == member.task for member in members)]
    return sorted(same_task, key=lambda arm: arm.agent not in agents)


def _family_name(option: str, family: dict[Arm, float]) -> str:
    """The arms' name without the option, or the agent's where they have names of their own."""
    names = {
        re.sub(f" {re.escape(f'{option}={show(value)}')}(?= |$)", "", arm.name)
        for arm, value in family.items()
    }
    return names.pop() if len(names) == 1 else next(iter(family)).agent


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
