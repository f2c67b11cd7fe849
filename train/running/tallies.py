"""What is counted while a population trains: steps, rewards, TD errors, first actions and divergence."""

import math
from collections.abc import Sequence

import numpy as np

from agents.arrays import Array, State
from agents.q_learning.update import td_error, td_target
from robot_nav import SearchBudgetError
from robot_nav.jit import in_place_kernel
from train.tasks.base import QFunction

# The rows of `recent`, which count from the last evaluation.
EPISODES, TD_ERRORS, TD_SIZES, REWARDS = range(4)
# The rows of `first_actions`, which do so too.
JUDGED, OPTIMAL = range(2)
MOST_STARTS = 200  # that wait for `judge_first_actions`, in each run
TIE = 1e-9  # an action is optimal if its Q* is within this share of V*


@in_place_kernel
def _note_step(
    gammas: Array,
    counts: Array,
    diverged: Array,
    recent: Array,
    extremes: Array,
    pending: Array,
    errors: Array,
    live: Array,
    choice: Array,
    rewards: Array,
    terminated: Array,
    truncated: Array,
) -> None:
    """A step's TD error is known one step later, when the next state has been valued.

    Until then, `pending` holds its reward and Q(s, a). `errors` gets those that this step completes. NaN is none.
    """
    for run in range(len(live)):
        errors[run] = math.nan
        if not live[run]:
            continue
        value, best_value = choice[0, run], choice[1, run]
        counts[0, run] += 1
        recent[REWARDS, run] += rewards[run]
        lowest = 2 if terminated[run] else 0
        extremes[run, lowest] = min(extremes[run, lowest], rewards[run])
        extremes[run, lowest + 1] = max(extremes[run, lowest + 1], rewards[run])
        diverged[run] |= math.isnan(best_value)
        errors[run] = td_error(td_target(pending[0, run], gammas[run], best_value, True), pending[1, run])
        for error in (errors[run], td_error(rewards[run], value) if terminated[run] else math.nan):
            if not math.isnan(error):
                recent[TD_ERRORS, run] += 1
                recent[TD_SIZES, run] += abs(error)
        pending[0, run], pending[1, run] = rewards[run], value
        if terminated[run] or truncated[run]:
            counts[1, run] += 1
            recent[EPISODES, run] += 1
            pending[1, run] = math.nan


@in_place_kernel
def _note_starts(starts: Array, counts: Array, starting: Array, observations: Array, actions: Array) -> bool:
    """Says whether a run has no room for another."""
    is_full = False
    for run in range(len(starting)):
        if starting[run]:
            starts[run, counts[run], 0] = actions[run]
            for column in range(observations.shape[1]):
                starts[run, counts[run], 1 + column] = observations[run, column]
            counts[run] += 1
            is_full |= counts[run] == starts.shape[1]
    return is_full


class Tallies:
    """`optimal_q` judges first actions. Nothing here reaches a learner but the TD errors of its own values."""

    def __init__(self, gammas: Sequence[float], observation_size: int, optimal_q: QFunction | None) -> None:
        runs = len(gammas)
        self.gammas, self.optimal_q = np.array(gammas, np.float64), optimal_q
        self._counts, self.diverged = np.zeros((2, runs), np.int64), np.zeros(runs, np.bool_)
        self.env_steps, self.episodes = self._counts
        self.recent, self.first_actions = np.zeros((4, runs)), np.zeros((2, runs))
        self.rewards = np.zeros((runs, 4))
        """The lowest and highest reward of a step that continues, and then of a terminal one. All begin at 0."""
        self._pending, self._errors = np.full((2, runs), np.nan), np.zeros(runs)
        self._starts = np.zeros((runs, MOST_STARTS * bool(optimal_q), 1 + observation_size), np.float32)
        self._start_counts = np.zeros(runs, np.int64)

    def note_step(
        self, live: Array, choice: Array, rewards: Array, terminated: Array, truncated: Array
    ) -> Array:
        """Gives the TD error of each run's step before this one, or NaN."""
        sums = self._counts, self.diverged, self.recent, self.rewards, self._pending, self._errors
        _note_step(self.gammas, *sums, live, choice, rewards, terminated, truncated)
        return self._errors

    def note_starts(self, starting: Array, observations: Array, actions: Array) -> None:
        if self.optimal_q and _note_starts(self._starts, self._start_counts, starting, observations, actions):
            self.judge_first_actions()

    def judge_first_actions(self) -> None:
        """Asking for Q* is slow, so it is done for many episodes at once."""
        if not self.optimal_q or not (most := self._start_counts.max()):
            return
        starts, noted = self._starts[:, :most], np.arange(most) < self._start_counts[:, None]
        try:
            self._judge(self.optimal_q, starts, noted)
        except SearchBudgetError:  # A tight world may have starts whose Q* takes too long to find.
            for run in range(len(noted)):  # Only the runs that met one are left unknown.
                try:
                    self._judge(self.optimal_q, starts, noted & (np.arange(len(noted)) == run)[:, None])
                except SearchBudgetError:
                    self.first_actions[:, run] = np.nan
        self._start_counts[:] = 0

    def _judge(self, optimal_q: QFunction, starts: Array, noted: Array) -> None:
        q_star = optimal_q(np.ascontiguousarray(starts[..., 1:]), noted)
        best, taken = q_star.max(-1), np.take_along_axis(q_star, starts[..., :1].astype(np.intp), -1)[..., 0]
        self.first_actions += noted.sum(1), (noted & (taken >= best - TIE * np.abs(best))).sum(1)

    def columns(self) -> State:
        """For an evaluation's row."""
        share_optimal = self.first_actions[OPTIMAL] / self.first_actions[JUDGED]
        return {
            "env_steps": self.env_steps,
            "td_error": self.recent[TD_SIZES] / self.recent[TD_ERRORS],
            "training_return": self.recent[REWARDS] / self.recent[EPISODES],
        } | ({"optimal_first_action": np.where(self.diverged, 0, share_optimal)} if self.optimal_q else {})

    def start_afresh(self) -> None:
        self.recent[:] = self.first_actions[:] = 0

    def state(self) -> State:
        """Arrays whose first axis is the runs."""
        own = {
            "recent": self.recent.T,
            "first_actions": self.first_actions.T,
            "pending": self._pending.T,
            "rewards": self.rewards,
        }
        return {"env_steps": self.env_steps, "episodes": self.episodes, "diverged": self.diverged} | own

    def restore(self, state: State) -> None:
        for name, array in self.state().items():
            array[:] = state[name]
