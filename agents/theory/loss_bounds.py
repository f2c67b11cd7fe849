"""Bounds on the loss V* - V_π of the policy π that is greedy for an approximate value function.

ε is the largest absolute error of the values, α that of the payoffs, and δ the largest absolute Bellman
residual, each over all states and actions. Every bound is infinite at γ = 1.
"""

import math

from agents.theory import _checks as check


def value_loss_bound(epsilon: float, gamma: float, reward_error: float = 0.0) -> float:
    """Singh and Yee (1994), Theorem and Corollary 1: loss ≤ (2γε + 2α) / (1 - γ)."""
    error = check.discount(gamma) * check.magnitude("epsilon", epsilon)
    return _forever(2 * (error + check.magnitude("reward_error", reward_error)), gamma)


def q_loss_bound(epsilon: float, gamma: float) -> float:
    """Singh and Yee (1994), Corollary 2: loss ≤ 2ε / (1 - γ), with ε the error of Q."""
    return _forever(2 * check.magnitude("epsilon", epsilon), gamma)


def bertsekas_loss_bound(epsilon: float, gamma: float) -> float:
    """Bertsekas (1987), as Singh and Yee cite it: loss ≤ 2ε / (1 - γ), with ε the error of V."""
    return q_loss_bound(epsilon, gamma)


def error_bound(residual: float, gamma: float) -> float:
    """Singh and Yee (1994), after Eq. 4: ε ≤ δ / (1 - γ), with δ = max |TV - V| or max |TQ - Q|."""
    return _forever(check.magnitude("residual", residual), gamma)


def residual_value_loss_bound(residual: float, gamma: float, reward_error: float = 0.0) -> float:
    """Singh and Yee's Theorem and Corollary 1 at ε = δ / (1 - γ): loss ≤ 2γδ / (1 - γ)² + 2α / (1 - γ).

    δ is taken with the true payoffs. One taken with the approximate payoffs needs α added.
    """
    epsilon = error_bound(residual, gamma)
    return epsilon if epsilon == math.inf else value_loss_bound(epsilon, gamma, reward_error)


def residual_q_loss_bound(residual: float, gamma: float) -> float:
    """Singh and Yee's Corollary 2 at ε = δ / (1 - γ): loss ≤ 2δ / (1 - γ)²."""
    epsilon = error_bound(residual, gamma)
    return epsilon if epsilon == math.inf else q_loss_bound(epsilon, gamma)


def williams_baird_value_bound(residual: float, gamma: float) -> float:
    """Williams and Baird (1993): loss ≤ 2γδ / (1 - γ), with δ the residual of V."""
    return value_loss_bound(check.magnitude("residual", residual), gamma)


def williams_baird_q_bound(residual: float, gamma: float) -> float:
    """Williams and Baird (1993): loss ≤ 2δ / (1 - γ), with δ the residual of Q."""
    return q_loss_bound(check.magnitude("residual", residual), gamma)


def _forever(per_step: float, gamma: float) -> float:
    """The discounted sum of an amount that recurs at every step."""
    gamma = check.discount(gamma)
    return math.inf if gamma == 1 else per_step / (1 - gamma)
