"""`python -m benchmarks.audits [PART ...]` counts how often `robot_nav.audit` is right, over seeds from 0."""

import argparse
import tempfile
import time
from functools import partial

import numpy as np
from sb3_contrib import QRDQN, TQC
from stable_baselines3 import DDPG, DQN, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import robot_nav
import train
from agents.presets import ACTOR_CRITICS, PRESETS
from benchmarks.audited_learners import Bugs, ddpg, dqn

SOUND, UNCLEAR = "no fault", "could not tell"
PLANTED = {
    "past terminals": (Bugs(past_terminals=True), "terminal"),
    "timeout as end": (Bugs(timeout_as_end=True), "timeout"),
    "wrong last observation": (Bugs(wrong_last_observation=True), "timeout"),
    "γ²": (Bugs(discount=lambda gamma: gamma**2), "discount"),
    "γ = 0.99": (Bugs(discount=lambda _: 0.99), "discount"),
    "γ = 1": (Bugs(discount=lambda _: 1.0), "discount"),
    "rewards × 0.1": (Bugs(reward=lambda reward: 0.1 * reward), "reward"),
    "rewards - 0.5": (Bugs(reward=lambda reward: reward - 0.5), "reward"),
    "rewards clipped": (Bugs(reward=lambda reward: np.clip(reward, -1, 1)), "reward"),
    "rewards' signs": (Bugs(reward=np.sign), "reward"),
    "three at once": (
        Bugs(past_terminals=True, timeout_as_end=True, reward=np.sign),
        "reward, terminal, timeout",
    ),
    "broadcast loss": (Bugs(broadcast=True), UNCLEAR),
}
CURES = [
    {"action_gap": 0.9},
    {"n_step": 3},
    {"n_step": 8, "td_lambda": 0.7},
    {"n_step": 3, "trace": "tree-backup"},
    {"bounded": True},
    {"layer_norm": True},
    {"judge": True},
    {"output": "adaptive"},
    *({"rule": rule} for rule in ("munchausen", "averaged", "double", "weighted-double", "ebql")),
]
SMALL = {"policy_kwargs": {"net_arch": [64, 64]}, "batch_size": 64, "train_freq": 2}
RENEWED = {"target_update_interval": 250}


def sb3(algorithm, env, gamma, steps, seed, normalise=False, **options):
    envs = make_vec_env(lambda: env)
    envs = VecNormalize(envs, gamma=gamma) if normalise else envs
    return algorithm("MlpPolicy", envs, gamma=gamma, seed=seed, buffer_size=steps, **options).learn(steps)


def our_agent(env, gamma, steps, seed, **options):
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"eval_every": 0, "tensorboard": False, "workers": 1, "on_progress": lambda _: None}
        train.run(env=env, gamma=gamma, steps=steps, seeds=1, seed=seed, out=folder, **quiet | options)
        return train.load(folder)


def planted():
    for bug, (bugs, right) in PLANTED.items():
        yield f"DQN, {bug}", partial(dqn, bugs=bugs), False, right
        yield f"DDPG, {bug}", partial(ddpg, bugs=bugs), True, right


def sound():
    yield "DQN", dqn, False, SOUND
    yield "DQN, 3-step", partial(dqn, n_steps=3), False, SOUND
    yield "DQN, soft", partial(dqn, temperature=0.5), False, SOUND
    yield "DDPG", ddpg, True, SOUND
    yield "DDPG, 5-step", partial(ddpg, n_steps=5), True, SOUND


def stable_baselines3():
    quantiles = {"policy_kwargs": {"n_quantiles": 20}, "learning_rate": 1e-3}
    yield "SB3 DQN, defaults", partial(sb3, DQN), False, UNCLEAR
    yield "SB3 DQN, defaults, 3-step", partial(sb3, DQN, n_steps=3), False, UNCLEAR
    yield "SB3 DQN, target renewed", partial(sb3, DQN, **RENEWED), False, SOUND
    yield "SB3 DQN, VecNormalize", partial(sb3, DQN, normalise=True, **RENEWED), False, SOUND
    yield "SB3 QR-DQN", partial(sb3, QRDQN, **quantiles | RENEWED), False, SOUND
    for algorithm in (DDPG, TD3, SAC, TQC):
        yield f"SB3 {algorithm.__name__}", partial(sb3, algorithm, **SMALL), True, SOUND
    yield (
        "SB3 SAC, 3-step, entropy weight 1",
        partial(sb3, SAC, n_steps=3, ent_coef=1.0, **SMALL),
        True,
        SOUND,
    )


def ours():
    for name, preset in PRESETS.items():
        bins = {"bins": 2} if preset.get("approximator") == "tabular" else {}
        yield f"`{name}`", partial(our_agent, agent=name, **bins), name in ACTOR_CRITICS, SOUND


def cures():
    for options in CURES:
        name = " ".join(f"{key}={value}" for key, value in options.items())
        yield f"`dqn` {name}", partial(our_agent, agent="dqn", **options), False, SOUND


PARTS = {part.__name__: part for part in (planted, sound, stable_baselines3, ours, cures)}


def outcome(report):
    return ", ".join(sorted(report.faults)) or (SOUND if report.conclusive else UNCLEAR)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", default="", help="leave out the learners whose name lacks this text")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    print("| Learner | Expected | Got it | Got instead | CPU seconds each |\n|---|---|---|---|---|")
    for part in arguments.parts or PARTS:
        for name, learn, continuous, right in PARTS[part]():
            if arguments.only not in name:
                continue
            started, seeds = time.process_time(), range(arguments.seeds)
            got = [
                outcome(robot_nav.audit(partial(learn, seed=seed), continuous, seed=seed)) for seed in seeds
            ]
            seconds = (time.process_time() - started) / len(seeds)
            others = "; ".join(each for each in got if each != right)
            print(
                f"| {name} | {right} | {got.count(right)} of {len(got)} | {others} | {seconds:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
