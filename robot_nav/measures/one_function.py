"""Score one Q function, whatever it is made of."""

import math
import warnings
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import gymnasium as gym
import numpy as np

from robot_nav.copies import GymCopies
from robot_nav.critics import Critic
from robot_nav.luck import own_random_state
from robot_nav.measures.any_env import RolloutEvaluator
from robot_nav.measures.base import Questions
from robot_nav.measures.declared import MEASURES
from robot_nav.measures.play import MAX_TAIL_STEPS
from robot_nav.measures.subject import as_population, critic_and_testbed
from robot_nav.measures.testbed import Testbed
from robot_nav.snapshot import wrappers_of
from robot_nav.world import World

_NEEDS_VALUES = {"q", "targets", "path_q", "visited_gaps"}


@dataclass(frozen=True)
class Measures:
    """One Q function's scores, NaN where they cannot be known. `MEASURES[name].help` says what each means.

    `scores[name]` gives any measure, also one without a field, such as "return".
    """

    success_rate: float
    collision_rate: float
    path_efficiency: float
    overestimation: float
    policy_loss: float
    return_gap: float
    q_error: float
    bellman_residual: float
    order_violations: float
    max_q: float
    visited_return_gap: float

    @classmethod
    def of(cls, scores: dict[str, float]) -> Self:
        measures = cls(*(scores.get(field.name, math.nan) for field in fields(cls)))
        vars(measures).update(scores)
        return measures

    def __getitem__(self, name: str) -> float:
        return float(vars(self).get(MEASURES[name].name, math.nan))


def measure(
    q_function: Any,
    gamma: float | None = None,
    world: World | None = None,
    starts: int = 20,
    seed: int = 0,
    *,
    time_limit: int | None = None,
    env: Any = None,
    observations: Any = None,
) -> Measures:
    """Score a Q function, and its greedy policy, against the exact Q* wherever that is known.

    Args:
        q_function: Maps N observations to Q-values (N, actions), always the same way. A plain callable, a
            torch module, a model with scikit-learn's `predict`, a Stable-Baselines3 model or a loaded agent.
            The last two bring their own γ and task. With Box actions, a pair (q, policy) takes a function's place.
        gamma: The discount that it was trained with.
        world: The robot's world that it was trained in, if not the default.
        starts: The number of test starts.
        seed: Fixes the test starts, and the luck of the episodes.
        time_limit: Steps after which a greedy episode is cut off; by default the task's.
        env: Instead of a world: any env, its id, or a class or function that makes it.
        observations: States to use as the test starts, such as a replay buffer's.
    """
    with own_random_state(seed):
        critic, testbed = critic_and_testbed(q_function, gamma, world, env)
        if time_limit is not None:
            testbed = replace(testbed, time_limit=time_limit, limit_is_known=True)
        warn_of_omissions(critic, testbed)
        return Measures.of(score(critic, testbed, starts, seed, observations))


def warn_of_omissions(critic: Critic, testbed: Testbed) -> None:
    if testbed.lost_truth:
        warnings.warn(f"the measures that need Q* are left out: {testbed.lost_truth}", stacklevel=3)
    if critic.reward is not None and critic.has_values:
        warnings.warn(
            "the measures of Q are left out, since VecNormalize rescales the rewards that it was taught. "
            "The gap of robot_nav.check allows for that.",
            stacklevel=3,
        )


def score(
    critic: Critic, testbed: Testbed, starts: int, seed: int, observations: Any = None
) -> dict[str, float]:
    """The measures that can be known of this critic on this task, by name."""
    # The way to learn when an env cuts its episodes off, if it does not say, is to wait.
    limit = testbed.time_limit if testbed.limit_is_known else MAX_TAIL_STEPS
    evaluator = replace(testbed, time_limit=limit).evaluator([critic.gamma], [seed], starts, observations)
    copies = evaluator.copies if isinstance(evaluator, RolloutEvaluator) else None
    actions = gym.spaces.Discrete(evaluator.actions) if copies is None else copies.action_space
    if isinstance(actions, gym.spaces.Discrete) != (critic.table is not None):
        raise ValueError(
            f"the env has {actions}. measure takes Q of every action for Discrete actions, and (q, policy) for a Box"
        )
    with critic.evaluating():
        scores = evaluator(as_population(critic, testbed.space, actions))
    if isinstance(copies, GymCopies):
        copies.close()
        if not testbed.limit_is_known and max(copies.steps) >= limit:
            return score(critic, replace(testbed, limit_is_known=True), starts, seed)
        if any(isinstance(each, gym.wrappers.NormalizeReward) for each in wrappers_of(copies.envs[0])):
            warnings.warn(
                "return is in the scale of NormalizeReward, as its statistics now stand", stacklevel=3
            )
    knows_values = critic.has_values and critic.reward is None
    return {
        name: float(values[0])
        for name, values in scores.items()
        if knows_values or _NEEDS_VALUES.isdisjoint(MEASURES[name].needs)
    }


@dataclass(frozen=True)
class WorstCase:
    """The largest errors over all states of a finite task, which Singh and Yee's bounds are about.

    Attributes:
        q_error: The largest |Q - Q*| of any legal action: their ε for Q-learning.
        value_error: The largest |max Q - V*|.
        bellman_residual: The largest distance of Q from its own one-step look-ahead: their δ.
        loss: The largest V* - V of the greedy policy, which they prove to be at most 2ε / (1 - γ).
        start_loss: The mean of V* - V over the task's starts. Like `loss`, it has no time limit.
    """

    q_error: float
    value_error: float
    bellman_residual: float
    loss: float
    start_loss: float


def worst_case(
    q_function: Any, gamma: float | None = None, world: World | None = None, *, env: Any = None
) -> WorstCase:
    """Ask for Q in every state, and solve for the greedy policy's exact value. The arguments are `measure`'s."""
    with own_random_state(0):
        critic, testbed = critic_and_testbed(q_function, gamma, world, env)
    if critic.reward is not None or not critic.has_values or critic.table is None:
        raise ValueError("worst_case needs Q of every action, taught on the env's own rewards")
    if (mdp := testbed.mdp) is None:
        reason = testbed.lost_truth and f", but {testbed.lost_truth}"
        raise ValueError(f"worst_case needs a task with finitely many states and a table of them{reason}")
    population: Any = as_population(critic, testbed.space, mdp.n_actions)
    ask, gamma = Questions(population, 1, mdp.n_actions), critic.gamma
    (q,) = ask(mdp.observations[None], np.ones((1, mdp.n_states), bool), mdp.masks[None])
    if ask.diverged.any():
        return WorstCase(*[math.nan] * len(fields(WorstCase)))
    q_star, values, legal = mdp.optimal_q(gamma), q.max(-1), mdp.masks
    losses, is_start = q_star.max(-1) - mdp.policy_values(q.argmax(-1), gamma), mdp.starts > 0
    return WorstCase(
        q_error=float(np.abs(q[legal] - q_star[legal]).max()),
        value_error=float(np.abs(values - q_star.max(-1)).max()),
        bellman_residual=float(np.abs(q[legal] - mdp.backup(values, gamma)[legal]).max()),
        loss=float(losses.max()),
        start_loss=float(losses[is_start] @ mdp.starts[is_start]),
    )
