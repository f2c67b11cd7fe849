"""Agents by name. What makes each one itself is here; what was tuned for it is in `tuned.toml`."""

import tomllib
from importlib import resources
from typing import Any

PAPER_AGENTS = ("instance", "sigmoid", "sine", "rbf", "rbf-sigmoid", "rbf-linear")
"""Thrun and Schwartz's (a) to (f)."""

_FULL_PASSES = {"replay": "backward", "replay_episodes": 300}
_FIXED: dict[str, dict[str, Any]] = {
    "instance": {"approximator": "instance", **_FULL_PASSES},
    "sigmoid": {"activation": "sigmoid", "output": "sigmoid"},
    "sine": {"activation": "sine", "output": "sine"},
    "rbf": {"activation": "rbf", "output": "rbf"},
    "rbf-sigmoid": {"activation": "rbf", "output": "sigmoid"},
    "rbf-linear": {"activation": "rbf", "output": "linear"},
    "averager": {"approximator": "instance", "degree": 0, **_FULL_PASSES},
    "tabular": {"approximator": "tabular", **_FULL_PASSES},
    "sb3-dqn": {"approximator": "sb3", "target_every": 1},
    "robust": {"rule": "guided", "hidden": 32, "updates": 48},
}
_TUNED = tomllib.loads(resources.files("agents").joinpath("tuned.toml").read_text("utf-8"))["agents"]

PRESETS = {name: fixed | _TUNED.get(name, {}) for name, fixed in _FIXED.items()}
