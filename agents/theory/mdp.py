"""Finite MDPs, solved exactly. Probability missing from a row of `transitions` ends the episode."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agents.theory import _checks as check

Floats = NDArray[np.float64]

_ROW_SUM_SLACK = 1e-6  # Admits rows that were normalised in float32.
_TIE = 1e-14  # A gain below this share of the largest value is rounding.


@dataclass(frozen=True, eq=False)
class FiniteMDP:
    """`transitions` (S, A, S) without the terminating mass, expected `rewards` (S, A) and `starts` (S,)."""

    transitions: Floats
    rewards: Floats
    starts: Floats


def backup(transitions: Floats, rewards: Floats, values: Floats, gamma: float) -> Floats:
    """One step of look-ahead, (S,) -> (S, A): Q(s, a) = R(s, a) + γ Σ_y P(y | s, a) V(y)."""
    return rewards + gamma * (transitions @ values)


def evaluate_policy(transitions: ArrayLike, rewards: ArrayLike, policy: ArrayLike, gamma: float) -> Floats:
    """V_π (S,) of a policy with one action per state (S,): the solution of (I - γ P_π) V = R_π, γ < 1."""
    transitions, rewards, gamma = _checked(transitions, rewards, gamma)
    n_states, n_actions = rewards.shape
    actions = np.asarray(policy)
    if actions.shape != (n_states,) or not np.isin(actions, np.arange(n_actions)).all():
        raise ValueError(
            f"policy must hold an action from 0 to {n_actions - 1} for each of {n_states} states"
        )
    return _policy_values(transitions, rewards, actions.astype(np.intp), gamma)


def solve_mdp(transitions: ArrayLike, rewards: ArrayLike, gamma: float) -> Floats:
    """Q* (S, A) by policy iteration, from `transitions` (S, A, S), `rewards` (S, A) and γ < 1."""
    transitions, rewards, gamma = _checked(transitions, rewards, gamma)
    states = np.arange(len(rewards))
    policy = rewards.argmax(axis=1)
    tried = set()
    while True:
        tried.add(policy.tobytes())
        q = backup(transitions, rewards, _policy_values(transitions, rewards, policy, gamma), gamma)
        improves = q.max(axis=1) - q[states, policy] > _TIE * np.abs(q).max()
        policy = np.where(improves, q.argmax(axis=1), policy)
        # Any repeat ends the search, because near γ = 1 rounding can make tied policies take turns.
        if policy.tobytes() in tried:
            return q


def read_mdp(env: Any) -> FiniteMDP | None:
    """The MDP of a Gymnasium env whose `P[s][a]` lists (probability, next state, reward, terminated).

    None if the env has no such table. Wrappers, the time limit among them, are not taken into account.
    Starts are the env's `initial_state_distrib`, or uniform where it has none.
    """
    task = env.unwrapped
    table = getattr(task, "P", None)
    n_states = getattr(task.observation_space, "n", None)
    n_actions = getattr(task.action_space, "n", None)
    if not isinstance(table, dict | list | tuple) or n_states is None or n_actions is None:
        return None
    if getattr(task, "fickle_passenger", False):  # Taxi plays this option outside its table.
        return None
    transitions = np.zeros((n_states, n_actions, n_states))
    rewards = np.zeros((n_states, n_actions))
    for state, action in np.ndindex(rewards.shape):
        for probability, successor, reward, terminated in table[state][action]:
            rewards[state, action] += probability * reward
            if not terminated:
                transitions[state, action, successor] += probability
    starts = np.asarray(getattr(task, "initial_state_distrib", np.ones(n_states)), dtype=np.float64)
    return FiniteMDP(transitions, rewards, starts / starts.sum())


def _policy_values(transitions: Floats, rewards: Floats, policy: NDArray[np.intp], gamma: float) -> Floats:
    states = np.arange(len(rewards))
    system = np.eye(len(states)) - gamma * transitions[states, policy]
    return np.asarray(np.linalg.solve(system, rewards[states, policy]), dtype=np.float64)


def _checked(transitions: ArrayLike, rewards: ArrayLike, gamma: float) -> tuple[Floats, Floats, float]:
    if check.discount(gamma) == 1:
        raise ValueError("gamma must be below 1: without discounting, a policy's value can be infinite")
    p, r = np.asarray(transitions, dtype=np.float64), np.asarray(rewards, dtype=np.float64)
    if r.ndim != 2 or r.size == 0 or p.shape != (*r.shape, len(r)):
        raise ValueError(f"transitions must be (S, A, S) and rewards (S, A), not {p.shape} and {r.shape}")
    if not np.isfinite(r).all():
        raise ValueError("rewards must be finite")
    if not p.min() >= 0:
        raise ValueError(f"transitions must be probabilities, but one is {p.min()}")
    mass = p.sum(axis=2).max()
    if mass > 1 + _ROW_SUM_SLACK or gamma * mass >= 1:
        raise ValueError(f"each row of transitions must sum to at most 1, but one sums to {mass}")
    return p, r, float(gamma)
