"""What the study of the papers trains: their experiment, and four smaller ones beside it."""

from typing import Any

from agents.presets import PAPER_AGENTS
from train.analysis.diagnosis import VARIANTS
from train.studies.scores import FEW_GAMMAS, as_in_the_paper
from train.studies.study import MAIN, Size, Sweeps

DIAGNOSIS, ADAM, RIDGE, SLIPPERY = SIDE_PARTS = ("diagnosis", "adam", "ridge", "slippery")
FAILING_GAMMA = 0.98
"""Where the paper reports that learning fails completely."""

_ADAM = {"optimizer": "adam", "replay": "uniform", "batch_size": 16, "updates": 24}
# For each network with `_ADAM`, the best of 50 trials of `robot-nav tune` on 4 seeds from 1000.
_TUNED_FOR_ADAM = {
    "sigmoid": {"learning_rate": 0.002, "init_scale": 1.01, "epsilon": 0.52, "explore_episodes": 45},
    "sine": {"learning_rate": 0.000401, "init_scale": 0.842, "epsilon": 0.552, "explore_episodes": 56},
    "rbf": {"learning_rate": 0.00225, "init_scale": 0.697, "epsilon": 0.33, "explore_episodes": 8},
    "rbf-sigmoid": {"learning_rate": 0.00338, "init_scale": 3.19, "epsilon": 0.0201, "explore_episodes": 14},
    "rbf-linear": {"learning_rate": 0.00715, "init_scale": 0.928, "epsilon": 0.435, "explore_episodes": 15},
}
_OTHER_RIDGES = (0.0005, 0.05, 0.5)  # The first two lie on either side of the collapse.


def sweeps(size: Size) -> Sweeps:
    main = as_in_the_paper(size) | {"agent": PAPER_AGENTS}
    side: dict[str, Any] = main | {"tensorboard": False}
    half_of_the_seeds = {"seeds": min(size.seeds, max(2, size.seeds // 2))}
    # The runs "as it is" are those of the main part.
    oracles = {name: {"oracle": oracle} for name, oracle in VARIANTS.items() if oracle != "none"}
    adam = {"agent": tuple(_TUNED_FOR_ADAM), "agents": _TUNED_FOR_ADAM, "variants": {"adam": _ADAM}}
    slippery = {"agent": ("sigmoid", "rbf-linear"), "variants": {"slippery": {"env": "RobotNavSlippery-v0"}}}
    return {
        MAIN: main,
        DIAGNOSIS: side | {"gamma": FAILING_GAMMA, "variants": oracles},
        ADAM: side | adam | {"gamma": (0.9, FAILING_GAMMA) if size.quick else FEW_GAMMAS},
        RIDGE: side
        | half_of_the_seeds
        | {
            "agent": "instance",
            "gamma": FAILING_GAMMA,
            "ridge": _OTHER_RIDGES[:2] if size.quick else _OTHER_RIDGES,
        },
        SLIPPERY: side | half_of_the_seeds | slippery | {"gamma": (0.5, FAILING_GAMMA)},
    }
