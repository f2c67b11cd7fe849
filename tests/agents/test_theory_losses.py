"""The loss bounds against real losses on solved MDPs."""

import math

import numpy as np
import pytest

from agents import theory


@pytest.fixture(scope="module")
def trials() -> list[theory.LossTrial]:
    return theory.loss_experiment(size=17)


def test_bounds_at_a_point_worked_on_paper() -> None:
    assert theory.value_loss_bound(1, 0.75) == theory.williams_baird_value_bound(1, 0.75) == 6
    assert theory.value_loss_bound(1, 0.75, reward_error=0.5) == 10
    assert theory.q_loss_bound(1, 0.75) == theory.bertsekas_loss_bound(1, 0.75) == 8
    assert theory.williams_baird_q_bound(1, 0.75) == 8
    assert theory.error_bound(1, 0.75) == 4
    assert theory.residual_value_loss_bound(1, 0.75) == 24
    assert theory.residual_q_loss_bound(1, 0.75) == 32


@pytest.mark.parametrize("error", [0, 0.1])
def test_bounds_are_infinite_without_discounting(error: float) -> None:
    assert theory.value_loss_bound(error, 1) == theory.q_loss_bound(error, 1) == math.inf
    assert theory.residual_value_loss_bound(error, 1) == theory.residual_q_loss_bound(error, 1) == math.inf


def test_no_bound_is_broken(trials: list[theory.LossTrial]) -> None:
    assert sum(trial.task == "random" and trial.form == "V" for trial in trials) > 2000
    for trial in trials:
        assert -1e-9 <= trial.loss <= min(trial.bounds.values()) + 1e-9
        assert trial.epsilon <= theory.error_bound(trial.residual, trial.gamma) + 1e-9
        assert not trial.breaks_a_bound


def test_every_task_and_form_meets_real_losses(trials: list[theory.LossTrial]) -> None:
    assert len({(trial.task, trial.form) for trial in trials if trial.loss > 0.05 * trial.singh_yee}) == 5 * 3


@pytest.mark.parametrize("gamma", [0.1, 0.9, 0.999])
def test_the_tight_mdp_attains_the_theorem_and_both_corollaries(gamma: float) -> None:
    per_step = [trial.loss * (1 - gamma) for trial in theory.tight_trials(0.1, gamma, reward_error=0.3)]
    assert per_step == pytest.approx([0.2 * gamma, 0.2 * gamma + 0.6, 0.2])


def test_williams_and_bairds_bounds_are_attained() -> None:
    """State 0 leads for good to state 1, which pays -1 a step, or state 2, which pays +1."""
    gamma, transitions = 0.9, np.eye(3)[[[1, 2], [1, 1], [2, 2]]]

    def loss_and_residual(rewards: list[list[float]]) -> tuple[float, float]:
        # For an estimate of 0 everywhere, ties send the greedy policy to state 1.
        optimal = theory.solve_mdp(transitions, rewards, gamma).max(axis=1)
        greedy = theory.evaluate_policy(transitions, rewards, [0, 0, 0], gamma)
        return (optimal - greedy).max(), np.abs(rewards).max()

    loss, residual = loss_and_residual([[0, 0], [-1, -1], [1, 1]])
    assert loss == pytest.approx(theory.williams_baird_value_bound(residual, gamma))
    loss, residual = loss_and_residual([[-1, 1], [-1, -1], [1, 1]])
    assert loss == pytest.approx(theory.williams_baird_q_bound(residual, gamma))


@pytest.mark.parametrize(
    ("discounted", "absolute"), [(False, False), (False, True), (True, False), (True, True)]
)
def test_equation_4_needs_both_gamma_and_an_absolute_value(discounted: bool, absolute: bool) -> None:
    rng, gamma, failures = np.random.default_rng(0), 0.5, 0
    for _ in range(300):
        mdp = theory.random_mdp(rng, max_states=3)
        optimal = theory.solve_mdp(mdp.transitions, mdp.rewards, gamma).max(axis=1)
        values = optimal + rng.normal(0, 2) + rng.normal(0, 0.1, optimal.shape)
        change = (mdp.rewards + (gamma if discounted else 1) * mdp.transitions @ values).max(axis=1) - values
        delta = (np.abs(change) if absolute else change).max()
        failures += np.abs(values - optimal).max() > delta / (1 - gamma) + 1e-9
    assert (failures == 0) == (discounted and absolute)


def test_the_printed_q_loss_can_be_negative_while_the_policy_loses() -> None:
    mdp, gamma = theory.tight_mdp(cost=0.1), 0.9
    optimal = theory.solve_mdp(mdp.transitions, mdp.rewards, gamma)
    estimate = optimal + np.array([[0.2, 0], [0, 0]])
    earned = theory.evaluate_policy(mdp.transitions, mdp.rewards, estimate.argmax(axis=1), gamma)
    assert optimal[0].max() - estimate[0].max() == pytest.approx(-0.1)
    assert optimal[0].max() - earned[0] == pytest.approx(1)


def test_trials_follow_the_seed() -> None:
    def run(seed: int) -> list[theory.LossTrial]:
        rng = np.random.default_rng(seed)
        return list(theory.perturbed_trials("mine", theory.random_mdp(rng), 0.9, rng, size=3))

    assert run(0) == run(0) != run(1)
