"""The tasks on which entries are designed and tuned, and the terms that hold on every task."""

from collections.abc import Mapping

from train.studies.cures.held_out import BenchmarkTask
from train.tasks.catalogue import DEFAULT_ENV, SLIPPERY_ENV

GAMMAS, TUNING_GAMMAS = (0.8, 0.9, 0.99), (0.9, 0.99)
LENGTH = {"steps": 10_000, "eval_every": 1250}

_NOISY = {"env": SLIPPERY_ENV, "reward_noise": 0.1}
DESIGN = {
    "robot": BenchmarkTask("Thrun and Schwartz's robot.", {}),
    "noisy": BenchmarkTask("The robot slips, and its rewards are noisy.", _NOISY),
    "side-goal": BenchmarkTask(
        "The noisy robot, with a second goal that pays less.", _NOISY | {"side_goal": (0.2, 0.2)}
    ),
    "gamble": BenchmarkTask(
        "Lan et al.'s choice between a sure 0 and eight noisy gambles that each pay 0.1 on average.",
        {"env": "MaximizationBias-v0", "env_kwargs": {"mean": 0.1, "arms": 8, "noise": "uniform"}},
    ),
    "frozen-lake": BenchmarkTask("Gymnasium's slippery 4 × 4 lake.", {"env": "FrozenLake-v1"}),
    "cliff": BenchmarkTask("Sutton and Barto's walk along a cliff.", {"env": "CliffWalking-v1"}),
}


def robots(tasks: Mapping[str, BenchmarkTask]) -> list[str]:
    """Those whose steps can be given a cost."""
    return [name for name in tasks if tasks[name].keywords.get("env") in (None, DEFAULT_ENV, SLIPPERY_ENV)]
