"""Starts and steps of many copies of a finite MDP, drawn from its table of outcomes."""

import numpy as np
from numpy.typing import NDArray

from robot_nav.jit import inlined, kernel
from robot_nav.kernels import streams
from robot_nav.kernels.physics import Record, Records

COPY = np.dtype([("state", np.int64), ("steps", np.int64), ("stream", np.uint64)])
TERMINATED, TRUNCATED, SUCCEEDED = range(3)  # The rows of `step_all`'s flags.
Shown = tuple[NDArray[np.float32], NDArray[np.bool_]]
"""Each copy's observation and legal actions."""


@kernel
def seed_all(copies: Records, seeds: NDArray[np.uint64], chosen: NDArray[np.bool_]) -> None:
    for i in range(len(copies)):
        if chosen[i]:
            copies[i].stream = streams.from_seed(seeds[i])


@inlined
def _show(state: int, seen_in: NDArray[np.float32], legal: NDArray[np.bool_], shown: Shown, i: int) -> None:
    observations, masks = shown
    for k in range(observations.shape[1]):
        observations[i, k] = seen_in[state, k]
    for action in range(masks.shape[1]):
        masks[i, action] = legal[state, action]


@kernel
def restart_all(
    copies: Records,
    chosen: NDArray[np.bool_],
    cumulative_starts: NDArray[np.float64],
    states: NDArray[np.int64],
    legal: NDArray[np.bool_],
    seen_in: NDArray[np.float32],
    observations: NDArray[np.float32],
    masks: NDArray[np.bool_],
    flags: NDArray[np.bool_],
) -> None:
    """Start the chosen copies in `states`, or at random if that is empty, and write what they see."""
    for i in range(len(copies)):
        if chosen[i]:
            copy = copies[i]
            copy.stream, u = streams.uniform(copy.stream)
            drawn = np.searchsorted(cumulative_starts, u * cumulative_starts[-1], "right")
            copy.state, copy.steps = states[i] if len(states) else drawn, 0
            flags[TERMINATED, i] = flags[TRUNCATED, i] = flags[SUCCEEDED, i] = False
            _show(copy.state, seen_in, legal, (observations, masks), i)


@kernel
def step_all(
    copies: Records,
    actions: NDArray[np.int64],
    live: NDArray[np.bool_],
    outcomes: Records,
    offsets: NDArray[np.int64],
    legal: NDArray[np.bool_],
    rules: tuple[float, bool, int],
    seen_in: NDArray[np.float32],
    observations: NDArray[np.float32],
    masks: NDArray[np.bool_],
    rewards: NDArray[np.float64],
    flags: NDArray[np.bool_],
) -> bool:
    """Step the live copies and write what they see. Returns False, with no change, if an action is unknown."""
    slip, normal_noise, time_limit = rules
    n_actions = legal.shape[1]
    if not len(copies) == len(actions) == len(live):
        return False
    for i in range(len(copies)):
        if live[i] and not 0 <= actions[i] < n_actions:
            return False
    for i in range(len(copies)):
        copy = copies[i]
        rewards[i], flags[TERMINATED, i], flags[TRUNCATED, i] = 0.0, False, False
        if not live[i]:
            continue
        row = copy.state * n_actions + _carried_out(copy, legal, actions[i], slip)
        outcome = outcomes[_drawn(copy, outcomes, offsets[row], offsets[row + 1])]
        rewards[i] = outcome.reward + _noise(copy, outcome.noise, normal_noise)
        copy.state, copy.steps = outcome.next_state, copy.steps + 1
        flags[TERMINATED, i], flags[SUCCEEDED, i] = outcome.terminated, outcome.success
        flags[TRUNCATED, i] = copy.steps >= time_limit
        _show(copy.state, seen_in, legal, (observations, masks), i)
    return True


@inlined
def _carried_out(copy: Record, legal: NDArray[np.bool_], action: int, slip: float) -> int:
    if slip > 0:
        copy.stream, u = streams.uniform(copy.stream)
        while u < slip:
            copy.stream, v = streams.uniform(copy.stream)
            if legal[copy.state, int(v * legal.shape[1])]:
                return int(v * legal.shape[1])
    if not legal[copy.state, action]:  # A masked action stands for the last legal one.
        action = legal.shape[1] - 1
        while not legal[copy.state, action]:
            action -= 1
    return action


@inlined
def _drawn(copy: Record, outcomes: Records, first: int, end: int) -> int:
    """The index of one of the outcomes from `first` to before `end`, by their probabilities."""
    if end - first == 1:
        return first
    while True:  # Draws again only if rounding has left the probabilities short of 1.
        copy.stream, u = streams.uniform(copy.stream)
        for index in range(first, end):
            u -= outcomes[index].probability
            if u < 0:
                return index


@inlined
def _noise(copy: Record, size: float, normal: bool) -> float:
    if size == 0:
        return 0.0
    if normal:
        copy.stream, noise = streams.normal(copy.stream, size)
        return noise
    copy.stream, u = streams.uniform(copy.stream)
    return size * (2 * u - 1)
