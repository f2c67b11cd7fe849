"""Folders of format 1, read as those of format 2. Their runs can be looked at and loaded, but not lengthened."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from agents.approximators import Approximator
from agents.arrays import Array, State, prefixed, section
from agents.catalogue import Catalogue
from agents.fused.memory import EVERYONE, packed
from agents.learner import Setup
from agents.options import Settings
from agents.q_learning.recipe import QLearning
from agents.randomness import Streams, first_counters
from train.config.fingerprints import digest
from train.config.labels import differing
from train.config.plan import Arm, Origin, Population
from train.config.plugins import ENV
from train.formatting import show
from train.store import format2
from train.store.manifest import Manifest, StoredArm, StoredPopulation
from train.tasks.base import ANY_GAMMA
from train.tasks.catalogue import DEFAULT_ENV, read_task

_REVISION = -1  # Its random streams were of another kind.
_RULES = "max double double-dqn clipped-double maxmin averaged weighted mellowmax guided".split()  # noqa: SIM905
_APPROXIMATORS = ("instance", "network", "tabular", "sb3")
# Format 1 stored its columns by position.
_COLUMNS = (
    *("episode", "env_steps", "updates", "diverged", "success_rate", "collision_rate", "path_efficiency"),
    *("overestimation", "policy_loss", "return_gap", "q_error", "bellman_residual", "order_violations"),
    *("max_q", "return", "td_error", "training_return", "exploration"),
)


def manifest(stored: Mapping[str, Any]) -> Manifest:
    arms: dict[Arm, StoredArm] = {}
    for old in stored["arms"]:
        arm = _arm(old, _title(old, stored["arms"]), stored)
        if arm in arms:  # It differed only in an option that had no effect, and its name keeps it apart.
            arm = _arm(old, old["variant"], stored)
        arms[arm] = StoredArm.of(arm)
    populations = [
        StoredPopulation(**old, archive=number, budget=stored["episodes"], key=_key(old, stored))
        for number, old in enumerate(stored["populations"])
    ]
    return Manifest(versions=stored["versions"], arms=list(arms.values()), populations=populations)


def _key(population: Mapping[str, Any], stored: Mapping[str, Any]) -> str:
    return digest(repr((stored["arms"][population["arm"]], population)))


def _options(old: Mapping[str, Any]) -> dict[str, Any]:
    return {**old["settings"], **read_task(old["task"]).options()}


def _swept(old: Mapping[str, Any], all_old: list[Any]) -> list[str]:
    """The options in which the arms of its agent differ."""
    return differing(_options(each) for each in all_old if each["agent"] == old["agent"])


def _title(old: Mapping[str, Any], all_old: list[Any]) -> str:
    """A label was the variant's name, and then NAME=VALUE for each swept option, in alphabetical order."""
    title, options, swept = f" {old['variant']}", _options(old), _swept(old, all_old)
    for name in sorted(options, reverse=True):
        word = f" {name}={show(options[name])}"
        if title.endswith(word) and name in swept:
            title = title.removesuffix(word)
    return title[1:]


def _own_parts(stored: Mapping[str, Any]) -> list[str]:
    """The names in these settings that were not built in then."""
    return sorted(({stored["approximator"]} - set(_APPROXIMATORS)) | ({stored["rule"]} - set(_RULES)))


def _catalogue_for(settings: Settings, own: Iterable[str]) -> Catalogue:
    """With stand-ins for the user's parts, whose code is neither at hand nor needed to read a folder."""
    return Catalogue({name: Approximator if name == settings.approximator else lambda q: q for name in own})


def _settings(stored: dict[str, Any], actions: int) -> Settings:
    if stored["approximator"] == "sb3":  # its sizes counted for each action
        names = ("depth", "learning_rate", "target_every", "memory", "updates", "epsilon", "explore_episodes")
        kept = {name: stored[name] for name in ("approximator", *names)}
        sizes = {name: stored[name] * actions for name in ("hidden", "batch_size")}
        return Settings(format2.settings(kept | sizes), learn_every="episode")
    rule = stored["rule"]
    data = "partitioned" if stored["approximator"] in ("instance", "tabular") else "shared"
    upgraded = Settings(stored, rule="voted" if rule == "weighted" else rule, data=data)
    return _catalogue_for(upgraded, _own_parts(stored)).resolve(upgraded)


def _arm(old: Mapping[str, Any], title: str, stored: Mapping[str, Any]) -> Arm:
    task = read_task(old["task"])
    settings = _settings(old["settings"], task.problem(ANY_GAMMA).actions)
    # The folder does not say whether the plug-in registered the env, so it may have.
    own = [*_own_parts(old["settings"]), *[ENV] * bool(stored["plugin"] and task.env != DEFAULT_ENV)]
    code = tuple((name, stored["plugin"]) for name in own)
    swept = _swept(old, stored["arms"])
    in_title = tuple(name for name in swept if title and f"{name}=" not in old["variant"])
    scoring = stored["eval_every"], stored["starts"], stored["device"]
    origin = Origin(changed=tuple(name for name in swept if name not in in_title), named=in_title)
    return Arm(
        old["agent"], title, settings, task, *scoring, code, old["variant"], origin, revision=_REVISION
    )


def is_old(archive: Mapping[str, Array]) -> bool:
    return "history" in archive


def fits(archive: Mapping[str, Array], population: Population) -> bool:
    """Whether this is an archive of format 1 that can be the population's. It does not say whose it is."""
    return is_old(archive) and archive["history"].shape[1:] == (len(population.seeds), len(_COLUMNS))


def evaluations(archive: Mapping[str, Array]) -> State:
    """The part of an archive that `Progress` reads."""
    history = archive["history"]
    columns = {f"history/{name}": history[..., place] for place, name in enumerate(_COLUMNS)}
    if np.isnan(columns["history/return"]).all():  # It had a column on tasks that cannot know it too.
        del columns["history/return"]
    return columns | {name: archive[name] for name in archive if name.startswith(("episode", "maps/"))}


def state(archive: Mapping[str, Array], population: Population) -> State:
    """All that gives the values. What only further learning would need is left blank."""
    arm, old, runs = population.arm, section("learner", archive), len(population.seeds)
    catalogue = _catalogue_for(settings := format2.settings_to_load(arm), dict(arm.code).keys() - {ENV})
    parts = catalogue.recipe(catalogue.resolve(settings))
    assert isinstance(parts, QLearning)
    if "algorithm" in arm.settings:
        learner = parts.learner(Setup(arm.task.problem, population.gammas, population.seeds)).state()
        learner["memory/returns"] = learner["memory/notes"]
        for name, array in old.items():
            layer, kind = name.split(".")  # In SB3's network, every other layer is a ReLU.
            learner[f"approximator/weights/layers.{int(layer) // 2}.{kind}"] = array[None, None, None]
    else:
        learned = section("approximator", old)
        if settings.approximator == "network":
            learned = _networks(learned, parts, runs, arm.task.problem(ANY_GAMMA).actions)
        memory = _memory(section("memory", old), parts)
        learner = prefixed("memory", memory) | prefixed("approximator", learned)
    learner |= {"passes": np.zeros(runs, np.int64), "noise": np.zeros(runs)}
    streams = Streams(population.seeds).state() | {"counters": first_counters(population.seeds).T}
    learner |= prefixed("streams", streams)
    tallies = {"tallies/diverged": archive["tallies/diverged"]}
    return evaluations(archive) | tallies | prefixed("learner", learner)


def _memory(old: State, parts: QLearning) -> State:
    settings, rows, sizes, forgotten = parts.settings, old["rows"], old["bounds"][:, -1], old["forgotten"]
    inputs, next_inputs = np.split(rows[:, :-2], 2, axis=1)
    if settings.approximator == "network" and settings.activation != "rbf":  # they ended in a constant 1
        inputs, next_inputs = inputs[:, :-1], next_inputs[:, :-1]
    owners = np.full(len(rows), EVERYONE)
    if settings.approximator in _APPROXIMATORS and parts.data == "partitioned":  # they were dealt out in turn
        steps = np.concatenate([np.arange(size) + gone for size, gone in zip(sizes, forgotten, strict=True)])
        owners = steps % parts.estimators
    episodes = np.full(len(sizes), old["bounds"].shape[1] - 1)
    return {
        "rows": packed(rows[:, -2], rows[:, -1], old["actions"], owners, inputs, next_inputs),
        "follows": old["follows"],
        "returns": old["returns"],
        "totals": np.column_stack([sizes, forgotten, episodes]),
        "bounds": old["bounds"] + forgotten[:, None],
    }


def _networks(old: State, parts: QLearning, runs: int, actions: int) -> State:
    settings = parts.settings
    has_bias_input = settings.activation != "rbf"
    names = []  # of each layer's tensors, in the old order
    for layer in range(settings.depth + 1):
        own = [f"layers.{layer}.weight", f"layers.{layer}.bias"][: 1 if has_bias_input and not layer else 2]
        normalised = settings.layer_norm and layer < settings.depth
        names.append(own + [f"norms.{layer}.weight", f"norms.{layer}.bias"] * normalised)
    flat_names = [name for layer in names for name in layer]

    def named(tensors: list[Array]) -> State:
        """Networks were ordered by run, then action, then estimator, and vectors had a last axis of 1."""
        arrays = {}
        for name, tensor in zip(flat_names, tensors, strict=True):
            array = tensor.reshape(runs, actions, -1, *tensor.shape[1:]).swapaxes(1, 2)
            arrays[name] = array if name.startswith("layers") and name.endswith("weight") else array[..., 0]
        if has_bias_input:
            first = arrays["layers.0.weight"]
            arrays["layers.0.weight"], arrays["layers.0.bias"] = first[..., :-1], first[..., -1]
        return arrays

    weights = named([old[f"weights{place}"] for place in range(len(flat_names))])
    state = {"steps": np.repeat(old["steps"][:, None], parts.estimators, 1)} | prefixed("weights", weights)
    for name, array in weights.items():
        state[f"means/{name}"] = state[f"squares/{name}"] = np.zeros_like(array)
        if parts.copies:
            state[f"copies/{name}"] = np.concatenate([array] * parts.copies, axis=1)
    return state
