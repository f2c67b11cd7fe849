"""`td3` in the training loop, beside a TD3 written wholly in JAX and beside Stable-Baselines3's."""

from collections.abc import Iterator

from stable_baselines3 import TD3

from benchmarks.networks import beside_jax, beside_sb3
from benchmarks.timing import Row, one_processor

ENV = "RobotNavContinuous-v0"
# The baseline's own settings. It updates from its first step.
STANDARD = {"agent": "td3", "env": ENV, "gamma": 0.9, "steps": 10_000, "warmup": 0}
GROUPS = dict.fromkeys((1, 8, 32), 5000)


def td3_rows(targets: dict[int, float]) -> Iterator[Row]:
    yield from beside_jax("`td3`", STANDARD, targets, script="jax_td3.py", groups=GROUPS)
    options = {"batch_size": 64, "learning_starts": 0, "policy_kwargs": {"net_arch": [64, 64]}}
    model = TD3("MlpPolicy", f"robot_nav:{ENV}", seed=0, device="cpu", **options)
    yield beside_sb3("`td3`", STANDARD | {"seeds": 1}, model, 5)


def rows() -> Iterator[Row]:
    with one_processor():
        yield from td3_rows({32: 1.5, 8: 1.0})
