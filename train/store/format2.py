"""Folders of format 2, read as today's. Nothing here writes a file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from agents.algorithms.catalogue import OF_DISCRETE, USUAL
from agents.arrays import Array, State
from agents.options import Settings
from train.config.plan import Arm
from train.store.manifest import Manifest


def manifest(stored: Mapping[str, Any]) -> Manifest:
    populations = [each | {"budget": each["episodes"]} for each in stored["populations"]]
    arms = []
    for arm in stored["arms"]:
        origin = arm["origin"] | {"preset_values": settings(arm["origin"]["preset_values"])}
        arms.append(arm | {"settings": settings(arm["settings"]), "origin": origin})
    return Manifest.model_validate({**stored, "arms": arms, "populations": populations})


def settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Stable-Baselines3's DQN was an approximator then, and had fewer options."""
    if stored.get("approximator") != "sb3":
        return dict(stored)
    usual = {name: option.default for name, option in (USUAL | OF_DISCRETE).items() if name != "temperature"}
    kept = {name: value for name, value in stored.items() if name != "approximator"}
    return usual | kept | {"algorithm": "sb3-dqn"}


def settings_to_load(arm: Arm) -> Settings:
    """`averaged` acted on its newest weights. `sb3-dqn`'s were saved as those of our network of the same shape."""
    if arm.settings.rule == "averaged" and arm.is_outdated and "averaged" not in dict(arm.code):
        return Settings(arm.settings, rule="averaged-target")
    if arm.settings.get("algorithm") != "sb3-dqn" or arm.revision > 0:
        return arm.settings
    shape = {"hidden": arm.settings.hidden, "depth": arm.settings.depth, "layout": "joint"}
    return Settings(shape, activation="relu", output="unscaled", optimizer="sgd")


def as_named_in(offered: Mapping[str, Any], arm: Arm) -> Arm:
    """A user's part that had the name of a built-in one was stored with `own_` before its name."""
    names = {name: name.removeprefix("own_") for name, _ in arm.code if name not in offered}
    renamed = {
        key: names[name] for key in ("rule", "approximator") if (name := arm.settings.get(key)) in names
    }
    code = tuple((names.get(name, name), fingerprint) for name, fingerprint in arm.code)
    return replace(arm, settings=Settings(arm.settings, **renamed), code=code)


def is_old(archive: Mapping[str, Array]) -> bool:
    return "time" not in archive


def state(archive: Mapping[str, Array]) -> State:
    """It was saved between episodes, and its learner held the stream of the envs' seeds."""
    old, runs = dict(archive), len(archive["tallies/diverged"])
    counters = old["learner/streams/counters"]
    notes = old.pop("learner/memory/returns")
    return old | {
        "time": old["episode"],
        "tallies/episodes": old["learner/memory/totals"][:, 2],
        "tallies/pending": np.full((runs, 2), np.nan),
        "tallies/rewards": np.zeros((runs, 4)),
        "envs/stream": counters[:, 0],
        "envs/lengths": np.zeros(runs, np.int64),
        "envs/actions": np.zeros((runs, 0, 1), np.int32),
        "learner/streams/counters": counters[:, 1:],
        "learner/memory/notes": notes,
        "learner/residuals": np.zeros((runs, 0)),
    }
