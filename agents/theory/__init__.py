"""The theory of Thrun and Schwartz (1993) and Singh and Yee (1994): bounds, an MDP solver, experiments."""

from agents.theory.loss_bounds import (
    bertsekas_loss_bound,
    error_bound,
    q_loss_bound,
    residual_q_loss_bound,
    residual_value_loss_bound,
    value_loss_bound,
    williams_baird_q_bound,
    williams_baird_value_bound,
)
from agents.theory.losses import LossTrial, loss_experiment, perturbed_trials, tight_trials
from agents.theory.mdp import FiniteMDP, evaluate_policy, read_mdp, solve_mdp
from agents.theory.overestimation import (
    expected_max_noise,
    expected_overestimation,
    gamma_range,
    max_error,
    max_gamma,
    max_path_length,
    maxmin_bias,
    overestimation_of,
    overestimation_range,
)
from agents.theory.simulations import (
    ChainCell,
    LemmaTrial,
    chain_experiment,
    figure_1,
    lemma_by_actions,
    lemma_by_gap,
    simulate_lemma,
)
from agents.theory.tables import table_1, table_2
from agents.theory.tasks import gymnasium_mdps, random_mdp, tight_mdp

__all__ = [
    "ChainCell",
    "FiniteMDP",
    "LemmaTrial",
    "LossTrial",
    "bertsekas_loss_bound",
    "chain_experiment",
    "error_bound",
    "evaluate_policy",
    "expected_max_noise",
    "expected_overestimation",
    "figure_1",
    "gamma_range",
    "gymnasium_mdps",
    "lemma_by_actions",
    "lemma_by_gap",
    "loss_experiment",
    "max_error",
    "max_gamma",
    "max_path_length",
    "maxmin_bias",
    "overestimation_of",
    "overestimation_range",
    "perturbed_trials",
    "q_loss_bound",
    "random_mdp",
    "read_mdp",
    "residual_q_loss_bound",
    "residual_value_loss_bound",
    "simulate_lemma",
    "solve_mdp",
    "table_1",
    "table_2",
    "tight_mdp",
    "tight_trials",
    "value_loss_bound",
    "williams_baird_q_bound",
    "williams_baird_value_bound",
]
