"""From what a command asks for and what its folder holds, to the folder's new plan."""

import itertools
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from train.config.labels import labelled
from train.config.plan import Arm, GammasByArm, Plan, Population
from train.config.request import Config
from train.running import sizing

Pairs = list[tuple[float, int]]
"""Runs of one arm, as their γ and seed."""


@dataclass
class Extension:
    plan: Plan
    asked: list[int]
    """The populations that hold runs which the command asks for, by their place in the plan."""
    splits: list[tuple[Population, list[Population]]] = field(default_factory=list)
    """Each stored population of which only some runs are to go on, with the two that take its place."""
    new: list[Population] = field(default_factory=list)
    """Those that have no archive yet."""


def with_finished_runs(
    request: GammasByArm, config: Config, saved: Sequence[Population], reached: Mapping[Path, int]
) -> GammasByArm:
    """Runs of an earlier revision of an algorithm are never lengthened. They serve only if nothing is left to do."""
    result = {}
    for arm, gammas in request.items():
        outdated = [each for each in saved if each.arm.agent == arm.agent and each.arm.is_outdated]
        earlier = [each for each in outdated if each.arm.revision < arm.revision]
        alike = [each for each in earlier if replace(each.arm, revision=arm.revision) == arm]
        done = {pair for each in alike if reached[each.archive] >= config.budget for pair in each.pairs}
        is_begun = any(each.arm == arm for each in saved)
        if not is_begun and done.issuperset(itertools.product(gammas, config.seed_range)):
            arm = alike[0].arm
        elif earlier and not is_begun:
            message = f"{arm.agent} has changed since this folder's runs of it were trained"
            warnings.warn(
                f"{message}; they are kept as they are, and new runs stand beside them", stacklevel=1
            )
        result[arm] = gammas
    return result


def extend(
    config: Config, request: GammasByArm, old: Plan, reached: Mapping[Path, int], unused: Iterator[Path]
) -> Extension:
    """`old` holds the populations that have been saved, and `reached` how far each has come, by archive.

    New archives take their paths from `unused`.
    """
    arms = {arm: arm for arm in _arms_after(request, old)}
    seeds, splits = config.seed_range, []
    populations: list[Population] = []
    asked: list[int] = []
    stored: dict[Arm, set[tuple[float, int]]] = {arm: set() for arm in arms}

    def add(population: Population, is_asked: bool) -> None:
        if is_asked:
            asked.append(len(populations))
        populations.append(_with_set_aside(population, request.get(population.arm, ()), seeds))

    for saved in old.populations:
        saved = replace(saved, arm=arms[saved.arm])
        stored[saved.arm].update(saved.pairs)
        gammas, time = request.get(saved.arm, ()), reached[saved.archive]
        wanted = [(gamma, seed) for gamma, seed in saved.pairs if gamma in gammas and seed in seeds]
        if not wanted:
            add(saved, False)
        elif not 0 < time < config.budget or len(wanted) == len(saved.pairs):  # 0: its archive is missing
            add(replace(saved, budget=max(time, config.budget)), True)
        else:
            others = sorted(set(saved.pairs) - set(wanted))
            going_on = Population.new(saved.arm, wanted, config.budget, next(unused))
            staying = Population.new(saved.arm, others, saved.budget, next(unused))
            splits.append((saved, [going_on, staying]))
            add(going_on, True)
            add(replace(staying, set_aside=saved.set_aside), False)
    if (furthest := max((populations[index].budget for index in asked), default=0)) > config.budget:
        clock = populations[asked[0]].arm.clock
        message = f"some of these runs have had {furthest} {clock}s already, and are kept as they are"
        warnings.warn(f"{message}; to stop at {config.budget}, choose another --out", stacklevel=1)

    count = len(populations)
    for arm, gammas in request.items():
        for pairs in _split(arm, list(itertools.product(gammas, seeds)), config, len(request) == 1):
            if missing := [pair for pair in pairs if pair not in stored[arm]]:
                add(Population.new(arms[arm], missing, config.budget, next(unused)), True)
    return Extension(Plan(tuple(arms), tuple(populations)), asked, splits, populations[count:])


def _with_set_aside(population: Population, gammas: tuple[float, ...], seeds: range) -> Population:
    """At each of the `gammas` that are asked for, it is set aside unless it holds one of the `seeds`."""
    awaited = {gamma for gamma, seed in population.pairs if gamma in gammas and seed in seeds}
    aside = {*population.set_aside, *gammas}.intersection(population.gammas) - awaited
    return replace(population, set_aside=tuple(sorted(aside)))


def _arms_after(request: GammasByArm, old: Plan) -> tuple[Arm, ...]:
    """An old arm that was never saved and is not asked for again is dropped, so a slip can be taken back."""
    saved, asked = {population.arm for population in old.populations}, {arm: arm for arm in request}
    kept = [arm for arm in old.arms if arm in saved or arm in asked]
    # The requested arm can make its env, which the equal one from the folder may not.
    arms = tuple(asked.get(arm, arm) for arm in dict.fromkeys([*kept, *request]))
    return arms if arms == old.arms else labelled(arms)


def _split(arm: Arm, pairs: Pairs, config: Config, is_alone: bool) -> Iterator[Pairs]:
    """Into populations of even size. The split never depends on what has been saved."""
    count = math.ceil(len(pairs) / sizing.population_size(arm, config))
    # torch's last bit can depend on a population's size, so its split must not depend on the workers either.
    uses_torch = config.code.recipe_of(arm).uses_torch(arm.device)
    if is_alone and len(pairs) >= 8 and not config.population and (config.workers != 1 or uses_torch):
        count = max(count, 2)  # so that there is work for a second core
    for part in range(count):
        yield pairs[part * len(pairs) // count : (part + 1) * len(pairs) // count]
