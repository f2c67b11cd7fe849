"""MDPs to try the loss bounds on."""

import numpy as np

from agents.theory import _checks as check
from agents.theory.mdp import FiniteMDP, read_mdp

_GYMNASIUM_TASKS = ("FrozenLake", "CliffWalking", "Taxi")


def random_mdp(rng: np.random.Generator, max_states: int = 6, max_actions: int = 4) -> FiniteMDP:
    """A small MDP with rewards in [-1, 1], anywhere from all but deterministic to well mixed."""
    n_states = int(rng.integers(2, check.count("max_states", max_states, least=2) + 1))
    n_actions = int(rng.integers(2, check.count("max_actions", max_actions, least=2) + 1))
    # Peaked rows matter: mixing averages errors away, and the loss then stays far below any bound.
    concentration = 10 ** rng.uniform(-2, 0)
    return FiniteMDP(
        transitions=rng.dirichlet(np.full(n_states, concentration), (n_states, n_actions)),
        rewards=rng.uniform(-1, 1, (n_states, n_actions)),
        starts=np.full(n_states, 1 / n_states),
    )


def tight_mdp(cost: float) -> FiniteMDP:
    """In state 0, action 0 pays `cost` to stay and action 1 leaves for good, free of charge.

    V* is 0 and staying loses cost / (1 - γ). Errors that favour staying hide a cost of up to 2γε + 2α in
    values and payoffs, or 2ε in Q, so the loss attains each of Singh and Yee's bounds.
    """
    return FiniteMDP(
        transitions=np.array([[[1.0, 0.0], [0.0, 1.0]], [[0.0, 1.0], [0.0, 1.0]]]),
        rewards=np.array([[-check.magnitude("cost", cost), 0.0], [0.0, 0.0]]),
        starts=np.array([1.0, 0.0]),
    )


def gymnasium_mdps() -> dict[str, FiniteMDP]:
    """FrozenLake, CliffWalking and Taxi, by the id of the newest version that Gymnasium has."""
    import gymnasium as gym

    mdps = {}
    for name in _GYMNASIUM_TASKS:
        specs = (spec for spec in gym.registry.values() if spec.name == name and spec.namespace is None)
        newest = max(specs, key=lambda spec: spec.version or 0)
        with gym.make(newest.id) as env:
            mdp = read_mdp(env)
        if mdp is None:
            raise RuntimeError(f"{newest.id} has no transition table in Gymnasium {gym.__version__}")
        mdps[newest.id] = mdp
    return mdps
