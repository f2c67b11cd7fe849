"""Labels, worked out from how arms differ, whichever commands added them.

An arm's label is the name of its variant, and then NAME=VALUE for each option in which it
- differs from another arm of the same agent and variant, or
- departs from its preset while some other arm has another value, unless a name already stands for that.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agents.options import BY_STEPS
from train.config.options import BUILT_IN
from train.config.plan import Arm
from train.formatting import show


def differing(tables: Iterable[Mapping[str, Any]]) -> list[str]:
    """The names that have more than one value among the tables that hold them."""
    values = defaultdict(set)
    for table in tables:
        for name, value in table.items():
            values[name].add(value)
    return [name for name, seen in values.items() if len(seen) > 1]


def labelled(arms: Sequence[Arm]) -> tuple[Arm, ...]:
    """The same arms, each with a `variant` that no other arm of its agent has."""
    options = {arm: arm.all_options() for arm in arms}
    shown = _unlike_others(options)
    siblings, changes = defaultdict(list), _changes_before(arms)
    for arm in arms:
        siblings[arm.agent, arm.title, changes[arm]].append(arm)
    for family in siblings.values():
        # An option that only follows from another, as the estimators do from the rule, is not named again.
        chosen = {name for arm in family for name in arm.origin.changed}
        first = family[0].origin.preset_values.items()
        chosen |= {name for arm in family for name, _ in arm.origin.preset_values.items() ^ first}
        apart = differing(options[arm] for arm in family)
        apart += [by_episodes for by_episodes, by_steps in BY_STEPS.items() if by_steps in apart]
        chosen.intersection_update(apart)
        for arm in family:
            shown[arm] |= chosen

    versions, taken, result = _versions(changes), Counter[str](), []
    for arm in arms:
        words = [f"{name}={show(options[arm][name])}" for name in sorted(shown[arm] & options[arm].keys())]
        label = " ".join(filter(None, [arm.title, *words, versions[arm]]))
        taken[name := f"{arm.agent} {label}".strip()] += 1
        if taken[name] > 1:  # They differ in what no option names, such as how an env was registered.
            label = f"{label} version={taken[name]}".strip()
        result.append(replace(arm, variant=label))
    return tuple(result)


def _unlike_others(options: Mapping[Arm, Mapping[str, Any]]) -> dict[Arm, set[str]]:
    """For each arm, its departures from its preset that some other arm does not share."""
    unexplained = defaultdict(set)
    agents_without = defaultdict(set)
    cures = {name for name, option in BUILT_IN.options.items() if option.cure}
    for arm, values in options.items():
        for name in values.keys() - set(arm.origin.named):
            unexplained[name].add(values[name])
        for name in cures - values.keys():
            agents_without[name].add(arm.agent)

    shown, any_acts = {}, any(not arm.dataset for arm in options)
    for arm in options:
        departures = set(arm.origin.changed) - set(arm.origin.named)
        shown[arm] = {name for name in departures if len(unexplained[name]) > 1}
        shown[arm] |= {name for name in departures if agents_without[name] - {arm.agent}}
        shown[arm] |= {"dataset"} & departures if any_acts else set()
        # Even alone, a user's network goes by its own name, and an oracle is never taken for a learner.
        if "approximator" in departures and arm.settings.get("approximator") in dict(arm.code):
            shown[arm].add("approximator")
        if arm.settings.get("oracle", "none") != "none" and "oracle" not in arm.title:
            shown[arm].add("oracle")
    return shown


def _changes_before(arms: Sequence[Arm]) -> dict[Arm, int]:
    """For each arm, how many outdated revisions of its agent are older. Today's rules may differ in revision too."""
    outdated = {(arm.agent, arm.revision) for arm in arms if arm.is_outdated}
    return {arm: sum(agent == arm.agent and old < arm.revision for agent, old in outdated) for arm in arms}


def _versions(changes: Mapping[Arm, int]) -> dict[Arm, str]:
    """Where the user's code or our algorithm changed between commands, `version=N` counts the changes in order."""
    editions: dict[Any, dict[Any, int]] = defaultdict(dict)
    own = {arm: editions[arm.task.env, *(dict(arm.code) or [arm.agent])] for arm in changes}
    numbers = {arm: own[arm].setdefault((arm.code, changes[arm]), len(own[arm]) + 1) for arm in changes}
    return {arm: f"version={number}" if len(own[arm]) > 1 else "" for arm, number in numbers.items()}
