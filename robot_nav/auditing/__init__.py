"""Is it overestimation, or a bug? `audit` trains a learner on a tiny env whose true values are known.

`probes.py` is that env, `evidence.py` reads the learned values, and `findings.py` judges them.
"""

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from robot_nav.auditing.evidence import Evidence
from robot_nav.auditing.findings import Finding, findings, why_unclear
from robot_nav.auditing.probes import GAMMA, NOISE, PRIZE, PROBES, ProbeEnv, observation_of
from robot_nav.checks import checked_count, seed_bits
from robot_nav.critics import Array, Critic, as_critic, is_our_agent, is_sb3_model
from robot_nav.luck import own_random_state

ACTIONS_DRAWN = 32
"""A soft policy draws its actions, so each state's value is a mean over several."""
TOPICS = {"terminal": "terminal steps", "timeout": "cut-offs", "discount": "γ", "reward": "rewards"}


@dataclass(frozen=True, repr=False)
class AuditReport:
    """What `audit` found. Print it."""

    faults: set[str]
    """Any of "terminal", "timeout", "discount" and "reward"."""
    conclusive: bool
    """Whether it found a fault, or could rule out all four."""
    overestimation: float | None
    """The value given to a reward of pure noise, less its mean. None if terminal steps or rewards are in question."""
    values: Mapping[str, tuple[float, float]]
    """The true value and the learner's, for each state of the env."""
    paragraphs: tuple[str, ...] = field(compare=False)

    def __repr__(self) -> str:
        return "\n".join(
            textwrap.fill(paragraph, 110, subsequent_indent="  ") for paragraph in self.paragraphs
        )


def audit(
    learn: Callable[[gym.Env[Any, Any], float, int], Any],
    continuous: bool = False,
    *,
    steps: int = 6000,
    seed: int = 0,
    reward: Callable[[Array], Any] | None = None,
    entropy_weight: float | None = None,
) -> AuditReport:
    """Call `learn(env, gamma, steps)` once, and name the faults that show in the critic that it returns.

    It may return anything that `check` takes. `seed` seeds the env and the global generators, which are afterwards
    as they were. `reward` announces a change that the learner is meant to make to its rewards. `entropy_weight` may
    be given as to `check`, but the findings hold for any weight.
    """
    if not callable(learn) or is_our_agent(learn) or hasattr(learn, "parameters"):
        raise TypeError(
            f"audit takes a function learn(env, gamma, steps) that trains a new critic, got {type(learn).__name__}. "
            "For a critic that is already trained, use check."
        )
    if not isinstance(continuous, bool | np.bool_):
        raise ValueError(f"continuous must be True or False, got {continuous!r}")
    steps, seed = checked_count("steps", steps), seed_bits(seed)
    if reward is not None and not (
        callable(reward) and np.ptp(Critic(reward=reward).taught(PRIZE * np.array([1, -1]))) > 0
    ):
        raise ValueError(f"reward must be a function that tells rewards of ±{PRIZE:g} apart, got {reward!r}")

    env = gym.make("AuditProbesContinuous-v0" if continuous else "AuditProbes-v0")
    env.reset(seed=seed)
    env.action_space.seed(seed)
    with own_random_state(seed):
        learned = learn(env, GAMMA, steps)
        try:
            critic = _critic_of(learned, reward, entropy_weight)
            seen = Evidence(
                _values(critic, env.action_space, seed), lambda paid: critic.taught(np.array([paid]))[0]
            )
        except Exception as error:
            error.add_note(
                f"learn returned {type(learned).__name__}. It must return what it trained on the env that it was "
                "given: a Q function, a pair (q, policy), a Stable-Baselines3 model or an agent of robot-nav."
            )
            raise
    # Only a model can say which γ it used, and how far its returns look ahead.
    lookahead = getattr(learned, "n_steps", 1)
    found = findings(seen, critic.gamma, lookahead)
    assert isinstance(env.unwrapped, ProbeEnv)
    return _report(seen, found, lookahead, steps, env.unwrapped.steps_taken)


def _critic_of(learned: Any, reward: Callable[[Array], Any] | None, entropy_weight: float | None) -> Critic:
    brings_gamma = is_sb3_model(learned) or is_our_agent(learned)
    critic = as_critic(
        learned, None if brings_gamma else GAMMA, reward=reward, entropy_weight=entropy_weight or 0.0
    )
    if not critic.has_values:
        raise TypeError(f"{type(learned).__name__} learns no Q function, so there is nothing to audit")
    return critic


def _values(critic: Critic, actions: gym.Space[Any], seed: int) -> dict[str, float]:
    """Q of the policy's own action in each state."""
    observations = np.tile([observation_of(state) for state in PROBES], (ACTIONS_DRAWN, 1))
    values = critic.choose(observations, np.random.default_rng(seed)).values
    if critic.policy is None:
        if not isinstance(actions, gym.spaces.Discrete):
            raise TypeError(
                "with continuous actions a critic is a pair: q(observations, actions), policy(observations)"
            )
        if (columns := critic.q_values(observations).shape[1]) != actions.n:
            raise ValueError(f"the Q function values {columns} actions, but the env has {actions.n}")
    if len(values) != len(observations):
        raise ValueError(f"the Q function gave {len(values)} rows for {len(observations)} observations")
    with np.errstate(all="ignore"):
        return dict(zip(PROBES, values.reshape(ACTIONS_DRAWN, -1).mean(0).tolist(), strict=True))


def _report(
    seen: Evidence, found: Mapping[str, Finding], lookahead: float, steps: int, steps_taken: int
) -> AuditReport:
    faults, passed, unclear = (
        [name for name, finding in found.items() if finding.outcome == outcome]
        for outcome in ("failed", "passed", "unclear")
    )
    if faults:
        paragraphs = [f"Found {'a fault' if len(faults) == 1 else f'{len(faults)} faults'}."]
        paragraphs += [f"{name}: {found[name].evidence}" for name in faults]
        if unclear:
            paragraphs.append(f"Could not tell about {_topics(unclear)}. Mend the rest, and audit again.")
    elif unclear:
        paragraphs = [f"Could not tell about {_topics(unclear)}. {why_unclear(seen, lookahead)}"]
        if 0 < steps_taken < 0.9 * steps:  # Steps in copies of the env are not counted.
            paragraphs.append(
                f"It was asked for {steps:,} steps, but took {steps_taken:,} in the env that it was given."
            )
    else:
        paragraphs = [f"Found no fault with {_topics(passed)}."]
        if abs(seen.added_on_the_way) > 0.05 * seen.true_prize:
            paragraphs.append(
                f"It adds {seen.added_on_the_way:+.2f} to each step that does not end an episode. An entropy bonus, a "
                "pseudo-cost, cautious twin critics or the max of noisy estimates can do that, and none is a fault."
            )

    overestimation = None
    if {"terminal", "reward"} <= set(passed):
        mean_reward = np.mean([seen.taught(noise) for noise in np.linspace(-NOISE, NOISE, 101)])
        overestimation = float(seen.values["noise"] - mean_reward)
        direction = "overestimates" if overestimation >= 0 else "underestimates"
        paragraphs.append(
            f"Where the reward is pure noise, from {-NOISE:g} to {NOISE:g}, it {direction} by "
            f"{abs(overestimation):.2f} in this run. That is no fault. On average, the best of several noisy "
            "estimates is too high."
        )
    values = {state: (float(seen.true_value(state)), value) for state, value in seen.values.items()}
    return AuditReport(set(faults), bool(faults) or not unclear, overestimation, values, tuple(paragraphs))


def _topics(names: list[str]) -> str:
    *most, last = (TOPICS[name] for name in names)
    return f"{', '.join(most)} or {last}" if most else last
