"""Episodes: random starts, rewards and endings, for one copy of the task or many."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from robot_nav.jit import inlined, kernel
from robot_nav.kernels.physics import ROBOT, Record, Records, act, place, sense, sense_many
from robot_nav.world import GOAL, MOVING, START_MARGIN, Layout, is_start

# Each copy carries its own random streams (SplitMix64: a counter and a hash), so seeding costs next to
# nothing and no copy affects another. Noise has its own, so that turning it on changes no start.
EPISODE = np.dtype(
    [
        *ROBOT.descr,
        ("steps", np.int64),
        ("outcome", np.int64),
        ("start_stream", np.uint64),
        ("noise_stream", np.uint64),
    ]
)
TERMINATED, TRUNCATED, SUCCEEDED, STEPPED = range(4)  # The rows of `step_all`'s flags.

# A `Layout` as a plain tuple: numba takes as long to recognise a named one as the rest of a step.
LayoutNumbers: TypeAlias = tuple[float, ...]

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)

inlined(is_start)


@inlined
def _hash(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def _uniform(stream: np.uint64) -> tuple[np.uint64, float]:
    """The advanced stream and a number in [0, 1)."""
    stream += _INCREMENT
    return stream, float(_hash(stream) >> np.uint64(11)) * 2.0**-53


@inlined
def _restart(layout: Layout, episode: Record) -> None:
    while True:
        episode.start_stream, u = _uniform(episode.start_stream)
        episode.start_stream, v = _uniform(episode.start_stream)
        x, y = START_MARGIN + (1 - 2 * START_MARGIN) * u, START_MARGIN + (1 - 2 * START_MARGIN) * v
        if is_start(layout, x, y):
            break
    episode.start_stream, turn = _uniform(episode.start_stream)
    place(episode, x, y, math.tau * turn - math.pi)
    episode.steps, episode.outcome = 0, MOVING


@inlined
def _step(layout: Layout, episode: Record, action: int) -> float:
    outcome = act(layout, episode, action)
    episode.outcome = outcome
    episode.steps += 1
    reward = outcome - layout.step_cost
    if layout.reward_noise > 0:  # Box and Muller's transform.
        episode.noise_stream, u = _uniform(episode.noise_stream)
        episode.noise_stream, v = _uniform(episode.noise_stream)
        reward += layout.reward_noise * math.sqrt(-2 * math.log(1 - u)) * math.cos(math.tau * v)
    return reward


@kernel
def seed_all(episodes: Records, seeds: NDArray[np.uint64], chosen: NDArray[np.bool_]) -> None:
    for i in range(len(episodes)):
        if chosen[i]:
            episode = episodes[i]
            episode.start_stream = _hash(seeds[i] + _INCREMENT)
            episode.noise_stream = _hash(episode.start_stream ^ _INCREMENT)


@kernel
def restart_all(
    numbers: LayoutNumbers, episodes: Records, chosen: NDArray[np.bool_], observations: NDArray[np.float32]
) -> None:
    """Give the chosen copies random starts, and observe all."""
    layout = Layout(*numbers)
    for i in range(len(episodes)):
        if chosen[i]:
            _restart(layout, episodes[i])
        sense(layout, episodes[i], observations, i)


@kernel
def restart_one(numbers: LayoutNumbers, episodes: Records, observation: NDArray[np.float32]) -> None:
    layout = Layout(*numbers)
    _restart(layout, episodes[0])
    sense(layout, episodes[0], observation[None], 0)


@kernel
def step_one(
    numbers: LayoutNumbers, episodes: Records, action: int, observation: NDArray[np.float32]
) -> tuple[float, int, int]:
    """Step the only copy, unless it has terminated. Returns the reward, outcome and step count."""
    layout, episode = Layout(*numbers), episodes[0]
    reward = _step(layout, episode, action) if episode.outcome == MOVING else 0.0
    sense(layout, episode, observation[None], 0)
    return reward, episode.outcome, episode.steps


@kernel
def step_all(
    numbers: LayoutNumbers,
    episodes: Records,
    actions: NDArray[np.int64],
    time_limit: int,
    restart_ended: bool,
    observations: NDArray[np.float32],
    rewards: NDArray[np.float64],
    flags: NDArray[np.bool_],
) -> None:
    """Step every copy. One that has already ended restarts or else stays as it is, with reward 0."""
    layout = Layout(*numbers)
    for i in range(len(episodes)):
        episode = episodes[i]
        running = episode.outcome == MOVING and episode.steps < time_limit
        rewards[i] = _step(layout, episode, actions[i]) if running else 0.0
        if not running and restart_ended:
            _restart(layout, episode)
        flags[TERMINATED, i] = episode.outcome != MOVING
        flags[TRUNCATED, i] = episode.steps >= time_limit
        flags[SUCCEEDED, i] = episode.outcome == GOAL
        flags[STEPPED, i] = running
    sense_many(layout, episodes, observations)
