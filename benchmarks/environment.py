"""The environment and the search, beside Gymnasium's CartPole and Pendulum."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import gymnasium as gym
import numpy as np

from benchmarks.timing import Row, best_time, faster, no_slower, process_time
from robot_nav import ContinuousWorld, World, dynamics, steps_to_goal
from robot_nav.certified import CertifiedQ

OURS, SLIPPERY, PEER = "RobotNav-v0", "RobotNavSlippery-v0", "CartPole-v1"
CONTINUOUS, CONTINUOUS_PEER = "RobotNavContinuous-v0", "Pendulum-v1"
FIRST_STEP = f"import gymnasium; env = gymnasium.make('robot_nav:{OURS}'); env.reset(); env.step(0)"


def step_rows() -> Iterator[Row]:
    yield _faster("`gym.make` step", _step_time, "steps", target=2)
    yield _faster("`gym.make_vec`, 256 copies", partial(_vector_time, 256), "steps", target=2)


def rows() -> Iterator[Row]:
    yield from step_rows()
    yield _faster("`gym.make` reset", _reset_time, "resets", target=2)
    for copies, target in ((16, 2), (4096, 1)):
        yield _faster(f"`gym.make_vec`, {copies:,} copies", partial(_vector_time, copies), "steps", target)
    yield _faster("The slippery robot's step", _step_time, "steps", 2, SLIPPERY)
    yield _faster("The slippery robot, 256 copies", partial(_vector_time, 256), "steps", 2, SLIPPERY)
    yield _faster("The continuous robot's step", _step_time, "steps", 4, CONTINUOUS, CONTINUOUS_PEER)
    yield _faster("`rgb_array` rendering", _pixel_time, "pixels", target=2)

    cartpole_step = _step_time(PEER)
    for step_length, target in ((0.05, 1), (0.015, 100)):
        world = World(step_length=step_length)
        poses = dynamics.sample_starts(np.random.default_rng(0), 5000, world)
        ours = best_time(partial(steps_to_goal, poses, world)) / len(poses)
        shown = f"{ours * 1e6:.1f} µs a pose", f"CartPole step, {cartpole_step * 1e6:.1f} µs"
        yield no_slower(f"`steps_to_goal` at step {step_length}", *shown, ours / cartpole_step, target)

    q = CertifiedQ(ContinuousWorld(), 0.9)
    observations = dynamics.observe(dynamics.sample_starts(np.random.default_rng(0), 5000))
    ours = best_time(partial(q.bounds, observations, (1, 0))) / len(observations)
    shown = f"{ours * 1e6:.1f} µs a state", f"CartPole step, {cartpole_step * 1e6:.1f} µs"
    yield no_slower("Both bounds on the continuous robot's Q*", *shown, ours / cartpole_step, target=1)

    ours, peer = (
        process_time(sys.executable, "-c", FIRST_STEP),
        process_time(sys.executable, "-c", "import gymnasium"),
    )
    shown = f"{ours:.2f} s", f"`import gymnasium`, {peer:.2f} s"
    yield no_slower("First step in a new process, warm cache", *shown, ours / peer, target=6)


def _faster(
    work: str,
    seconds_each: Callable[[str], float],
    unit: str,
    target: float,
    env_id: str = OURS,
    peer_id: str = PEER,
) -> Row:
    # Taking turns spreads any other load on the machine over both.
    ours, peer = np.min([(seconds_each(env_id), seconds_each(peer_id)) for _ in range(3)], axis=0).tolist()
    shown = f"{1e-6 / ours:,.2f} M {unit}/s", f"{peer_id.removesuffix('-v1')}, {1e-6 / peer:,.2f} M"
    return faster(work, *shown, peer / ours, target)


def _step_time(env_id: str) -> float:
    """Under random actions, with the resets that they lead to."""
    env = gym.make(env_id)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(5000)]

    def play() -> None:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return best_time(play) / len(actions)


def _reset_time(env_id: str) -> float:
    """Without a seed. With one, making the random generator takes most of the time, in CartPole too."""
    env = gym.make(env_id)
    env.reset(seed=0)
    return best_time(env.reset, number=5000)


def _vector_time(copies: int, env_id: str) -> float:
    envs = gym.make_vec(env_id, copies, "vector_entry_point")
    envs.reset(seed=0)
    envs.action_space.seed(0)
    batches = [envs.action_space.sample() for _ in range(200)]

    def play() -> None:
        for actions in batches:
            envs.step(actions)

    return best_time(play) / (len(batches) * copies)


def _pixel_time(env_id: str) -> float:
    """Over moving scenes, so that the trail is drawn too. The steps are timed with the frames."""
    env = gym.make(env_id, render_mode="rgb_array")
    env.reset(seed=0)
    env.action_space.seed(0)

    def draw() -> None:
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()
        env.render()

    pixels = np.asarray(env.render())[..., 0].size
    seconds = best_time(draw, number=40, repeat=3)
    env.close()
    return seconds / pixels
