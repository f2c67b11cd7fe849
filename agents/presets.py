"""Agents by name. What makes each one itself is here; what was tuned for it is in `tuned.toml`."""

import tomllib
from importlib import resources
from typing import Any

PAPER_AGENTS = ("instance", "sigmoid", "sine", "rbf", "rbf-sigmoid", "rbf-linear")
"""Thrun and Schwartz's (a) to (f)."""

ACTOR_CRITICS = ("ddpg", "td3", "sac", "redq", "sb3-ddpg", "sb3-td3", "sb3-sac")
"""For continuous actions. Their settings are their classes' defaults."""

FOR_DATASETS = ("cql", "iql", "td3-bc")

_FULL_PASSES = {"replay": "backward", "replay_episodes": 300}
# Plain backpropagation, with Lin's replay of recent episodes.
_AS_IN_1993 = {
    "optimizer": "sgd",
    "replay": "backward",
    "replay_episodes": 24,
    "replay_window": 100,
    "side_by_side": 1,
}
_DQN = {"hidden": 64, "depth": 2, "learn_every": "step", "updates": 1, "batch_size": 32, "target_every": 100}
_OUR_DQN = {"layout": "joint", "activation": "relu", "output": "unscaled", "loss": "huber", **_DQN}
ROBUST_CURES = {"n_step": 3, "trace": "tree-backup", "action_gap": 0.7, "fading_cost": 0.2, "judge": True}
"""What `robust` does to its targets. The rest of its preset is a set-up that suits any cure."""
_FIXED: dict[str, dict[str, Any]] = {
    "instance": {"approximator": "instance", **_FULL_PASSES},
    "sigmoid": {"activation": "sigmoid", "output": "sigmoid", **_AS_IN_1993},
    "sine": {"activation": "sine", "output": "sine", **_AS_IN_1993},
    "rbf": {"activation": "rbf", "output": "rbf", **_AS_IN_1993},
    "rbf-sigmoid": {"activation": "rbf", "output": "sigmoid", **_AS_IN_1993},
    "rbf-linear": {"activation": "rbf", "output": "linear", **_AS_IN_1993},
    "averager": {"approximator": "instance", "degree": 0, **_FULL_PASSES},
    "tabular": {"approximator": "tabular", **_FULL_PASSES},
    "q-learning": {
        **{"approximator": "tabular", "layout": "joint", "learn_every": "step", "replay": "none"},
        **{"learning_rate": 0.1, "epsilon": 0.1, "explore_episodes": 0},
        **{"updates": 1, "batch_size": 1},  # for when replay is switched on
    },
    "dqn": _OUR_DQN,
    "double-dqn": {**_OUR_DQN, "rule": "double-dqn"},
    "sb3-dqn": {"algorithm": "sb3-dqn", **_DQN},
    "robust": {
        **_OUR_DQN,
        **{"output": "adaptive", "loss": "squared", "learning_rate": 0.002, "anneal_steps": 2000},
        **{"target_every": 10, "epsilon": 0.3, "explore_steps": 4000, "layer_norm": True, "bounded": True},
        **ROBUST_CURES,
    },
    **{name: {"algorithm": name} for name in ("qr-dqn", *ACTOR_CRITICS, *FOR_DATASETS)},
}
_TUNED = tomllib.loads(resources.files("agents").joinpath("tuned.toml").read_text("utf-8"))["agents"]
_TUNED["sb3-dqn"] = _TUNED["double-dqn"] = _TUNED["dqn"]  # so that they can be compared at equal settings

PRESETS = {name: fixed | _TUNED.get(name, {}) for name, fixed in _FIXED.items()}
