"""Thrun and Schwartz's robot and other tasks as Gymnasium environments, with exact Q*.

Importing this registers the envs. Whatever needs numba or torch is loaded on first use.
"""

import importlib
from typing import TYPE_CHECKING

import gymnasium

from robot_nav.world import ContinuousWorld, SlipperyWorld, World

if TYPE_CHECKING:
    from robot_nav import dynamics, sb3
    from robot_nav.auditing import audit
    from robot_nav.dynamics import poses_from_observations
    from robot_nav.exact import exact_q
    from robot_nav.finite import FiniteEnv
    from robot_nav.gap import check
    from robot_nav.ground_truth import optimal_q
    from robot_nav.measures import Measures, measure
    from robot_nav.search import SearchBudgetError, steps_to_goal

__all__ = [
    "ContinuousWorld",
    "FiniteEnv",
    "Measures",
    "SearchBudgetError",
    "SlipperyWorld",
    "World",
    "audit",
    "check",
    "dynamics",
    "exact_q",
    "measure",
    "optimal_q",
    "poses_from_observations",
    "sb3",
    "steps_to_goal",
]

_HOME_MODULES = {
    "Measures": "measures",
    "SearchBudgetError": "search",
    "FiniteEnv": "finite",
    "audit": "auditing",
    "check": "gap",
    "exact_q": "exact",
    "measure": "measures",
    "optimal_q": "ground_truth",
    "poses_from_observations": "dynamics",
    "steps_to_goal": "search",
}

for _name in ("RobotNav", "RobotNavSlippery", "RobotNavContinuous"):
    gymnasium.register(
        f"{_name}-v0",
        entry_point=f"robot_nav.env:{_name}Env",
        vector_entry_point=f"robot_nav.vector_env:{_name}VectorEnv",
        # The env makes these checks itself, and each wrapper would add a fifth to a step.
        order_enforce=False,
        disable_env_checker=True,
    )
gymnasium.register("MaximizationBias-v0", entry_point="robot_nav.finite.classics:MaximizationBiasEnv")
gymnasium.register("NoisyGrid-v0", entry_point="robot_nav.finite.classics:NoisyGridEnv")
gymnasium.register("RandomMDP-v0", entry_point="robot_nav.finite.generated:RandomMDPEnv")
gymnasium.register("RepeatedGamble-v0", entry_point="robot_nav.finite.generated:RepeatedGambleEnv")
for _name, _continuous in (("AuditProbes", False), ("AuditProbesContinuous", True)):
    gymnasium.register(
        f"{_name}-v0",
        entry_point="robot_nav.auditing.probes:ProbeEnv",
        kwargs={"continuous": _continuous},
        order_enforce=False,
        disable_env_checker=True,
    )

if not TYPE_CHECKING:  # Else a type checker would accept any attribute.

    def __getattr__(name: str) -> object:
        if name in _HOME_MODULES:
            return getattr(importlib.import_module(f"{__name__}.{_HOME_MODULES[name]}"), name)
        if name in __all__:
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
