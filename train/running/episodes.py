"""A population's envs, which can be saved at any step.

An env is never stored. What is stored is a journal: where the run's stream of seeds stood, and the actions since.
Playing those again brings a new env to the same state.
"""

from collections.abc import Sequence

import numpy as np

from agents.arrays import Array, State, grown
from agents.randomness import draw_seeds, first_counters
from robot_nav.jit import in_place_kernel
from train.tasks.base import ANY_GAMMA, Task

_SPARE_STEPS = 256


class Episodes:
    """A journal goes back to the start of the episode, or of the run if the env `may_remember` earlier episodes."""

    def __init__(self, task: Task, seeds: Sequence[int], stops_midway: bool) -> None:
        runs, problem = len(seeds), task.problem(ANY_GAMMA)
        self.copies, self.ended = task.copies(runs), np.ones(runs, np.bool_)
        self._keeps_all, self._keeps_any = task.may_remember, task.may_remember or stops_midway
        self._stream, self._seeds = first_counters(seeds)[0].copy(), np.zeros(runs, np.uint64)
        self._stream_then, self._lengths = self._stream.copy(), np.zeros(runs, np.int64)
        self._continuous, self._room = problem.continuous, 0
        self._actions = (
            np.zeros((runs, 0, problem.actions), float)
            if problem.continuous
            else np.zeros((runs, 0, 1), np.int32)
        )

    def begin(self, starting: Array) -> None:
        if self._keeps_any and not self._keeps_all:
            _turn_page(starting, self._stream, self._stream_then, self._lengths)
        draw_seeds(self._stream, starting, self._seeds)
        self.copies.reset(starting, self._seeds)

    def step(self, actions: Array, live: Array) -> tuple[Array, Array]:
        if self._keeps_any:
            if not self._room:
                self._room = _SPARE_STEPS
                self._actions = grown(self._actions, int(self._lengths.max()) + self._room)
            self._room -= 1
            _write(self._actions, self._lengths, actions.reshape(len(live), -1), live)
        return self.copies.step(actions, live)

    def state(self) -> State:
        """Arrays whose first axis is the runs."""
        needed = self._keeps_all | ~self.ended
        lengths = self._lengths * needed
        stream = np.where(needed, self._stream_then, self._stream)
        return {"stream": stream, "lengths": lengths, "actions": self._actions[:, : lengths.max()]}

    def restore(self, state: State) -> None:
        self._stream[:] = self._stream_then[:] = state["stream"]
        for time in range(state["lengths"].max()):
            live, actions = time < state["lengths"], state["actions"][:, time]
            if (starting := live & self.ended).any():
                self.begin(starting)
            _, terminated = self.step(
                actions.copy() if self._continuous else actions[:, 0].astype(np.int64), live
            )
            self.ended[live] = (terminated | self.copies.truncated)[live]


@in_place_kernel
def _turn_page(starting: Array, stream: Array, stream_then: Array, lengths: Array) -> None:
    for run in range(len(starting)):
        if starting[run]:
            stream_then[run], lengths[run] = stream[run], 0


@in_place_kernel
def _write(journal: Array, lengths: Array, actions: Array, live: Array) -> None:
    for run in range(len(live)):
        if live[run]:
            for axis in range(actions.shape[1]):
                journal[run, lengths[run], axis] = actions[run, axis]
            lengths[run] += 1
