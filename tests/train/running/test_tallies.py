import numpy as np

from robot_nav import SearchBudgetError
from train.running.tallies import Tallies


def test_a_start_whose_truth_is_out_of_reach_leaves_only_its_own_run_unknown():
    def optimal_q(observations, live):
        if (observations[live] == 1).any():
            raise SearchBudgetError
        return np.broadcast_to([1.0, 0.0], (*live.shape, 2))

    tallies = Tallies([0.9] * 3, 1, optimal_q)
    tallies.note_starts(np.ones(3, bool), np.array([[0], [1], [2]], np.float32), np.array([0, 0, 1]))
    tallies.judge_first_actions()
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(tallies.columns()["optimal_first_action"], [1, np.nan, 0])
