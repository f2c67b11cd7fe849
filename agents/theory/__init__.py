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
from agents.theory.mdp import FiniteMDP, backup, evaluate_policy, read_mdp, solve_mdp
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
from agents.theory.tables import table_1, table_2

__all__ = [
    "FiniteMDP",
    "backup",
    "bertsekas_loss_bound",
    "error_bound",
    "evaluate_policy",
    "expected_max_noise",
    "expected_overestimation",
    "gamma_range",
    "max_error",
    "max_gamma",
    "max_path_length",
    "maxmin_bias",
    "overestimation_of",
    "overestimation_range",
    "q_loss_bound",
    "read_mdp",
    "residual_q_loss_bound",
    "residual_value_loss_bound",
    "solve_mdp",
    "table_1",
    "table_2",
    "value_loss_bound",
    "williams_baird_q_bound",
    "williams_baird_value_bound",
]
