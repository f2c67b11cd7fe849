"""`resolved.toml`: a file for --config that repeats a command, with its presets spelled out."""

from typing import Any

import tomli_w

from agents.options import BY_STEPS
from train.config.options import BUILT_IN, SWEEP
from train.config.plan import Arm, GammasByArm
from train.config.request import Config
from train.tasks.env_source import keyword_words, read_keywords


def resolved_toml(config: Config, request: GammasByArm) -> bytes:
    agents: dict[str, dict[str, Any]] = {}
    given_way = {(arm.agent, name) for arm in request for name in _given_way(arm)}
    for arm in request:
        # A parameter of the user's may share its name with one of ours, and must not be given our value.
        options = config.catalogue.options
        preset = {
            name: value
            for name, value in arm.origin.preset_values.items()
            if options.get(name) is BUILT_IN.options.get(name) and (arm.agent, name) not in given_way
        }
        values = preset | config.agents.get(arm.agent, {})
        table = agents.setdefault(arm.agent, {"preset": arm.preset} if arm.preset else {})
        table.update({name: value for name, value in values.items() if name in arm.options()})
    envs = {arm.title: arm.task.env for arm in request}
    top = {name: getattr(config, name) for name in SWEEP} | config.options
    del top["episodes" if config.steps else "steps"]
    if not config.names_env and any(arm.dataset for arm in request):  # Each dataset has its own.
        del top["env"]
    if config.chooses_eval_every:  # Runs that were lengthened keep their own.
        top["eval_every"], *others = {arm.eval_every for arm in request}
        if others:
            del top["eval_every"]
    variants = {title: _spelled(table, envs[title]) for title, table in config.variants.items()}
    shared_env = next((env for title, env in envs.items() if "env" not in variants.get(title, ())), "")
    tables = {"variants": variants} if variants else {}
    return tomli_w.dumps(_spelled(top, shared_env) | tables | {"agents": agents}).encode()


def _given_way(arm: Arm) -> set[str]:
    """Its preset's cures and schedules that gave way to other options. Spelled out, they would clash with those."""
    can_give_way = {name for name, option in BUILT_IN.options.items() if option.cure} | set(BY_STEPS.values())
    lost = {name for name, value in arm.origin.preset_values.items() if arm.settings.get(name) != value}
    return (lost & can_give_way) - set(arm.origin.changed)


def _spelled(table: dict[str, Any], env_name: str) -> dict[str, Any]:
    """With only what TOML can hold. An env that was passed as an object goes by its name."""
    spelled = dict(table)
    if not isinstance(table.get("env", ""), str):
        spelled["env"] = env_name
    if "env_kwargs" in table:
        spelled["env_kwargs"] = keyword_words(read_keywords(table["env_kwargs"]))
    return spelled
