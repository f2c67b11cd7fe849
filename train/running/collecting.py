"""Play a policy on a task, and record its steps as a Minari dataset."""

import copy
import shutil
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from agents.arrays import Array
from robot_nav.copies import GymCopies
from robot_nav.observation_rows import batched
from train.errors import UserError
from train.running.tallies import TIE
from train.store.trained import TrainedAgent
from train.tasks import datasets
from train.tasks.base import ANY_GAMMA, Task
from train.tasks.catalogue import make_task

Policy = Callable[[Any, Array | None, np.random.Generator], Any]
"""From an observation and its mask to an action. Discrete ones count from 0."""


def expert(task: Task, gamma: float) -> Policy:
    """It follows Q*. Of several best actions it draws one."""
    if (optimal_q := task.optimal_q([gamma])) is None:
        raise UserError(
            f"the expert follows Q*, which is not known for {task.env}; give --policy a run folder"
        )
    task.check([gamma], [0], 1)
    continuous = task.problem([gamma]).continuous

    def act(observation: Any, legal: Array | None, rng: np.random.Generator) -> Any:
        truth = optimal_q(task.rows(observation)[None, None], np.ones((1, 1), bool))[0, 0]
        if continuous:
            return truth[1:]
        return rng.choice(np.flatnonzero(truth >= truth.max() - TIE * abs(truth.max())))

    return act


def task_for(agent: TrainedAgent, asked: dict[str, Any]) -> Task:
    """The agent's own task, unless another is `asked` for on which it can act."""
    env = asked.pop("env", agent.task.env)
    if env == agent.task.env and not asked:
        return agent.task
    task = make_task(env, asked)
    with task.make_env() as new, agent.task.make_env() as own:
        if (new.observation_space, new.action_space) != (own.observation_space, own.action_space):
            raise UserError(
                f"{agent.run.agent} learned {agent.task.env}, whose spaces differ from {task.env}'s"
            )
    return task


def greedy(agent: TrainedAgent) -> Policy:
    if agent.diverged:
        raise UserError(f"this run of {agent.run.agent} diverged, and has no values to act by")

    def act(observation: Any, legal: Array | None, rng: np.random.Generator) -> Any:
        return agent.predict(observation, action_masks=legal)[0] - agent.task.first_action

    return act


def collect(
    name: str, task: Task, policy: Policy | None, noise: float, steps: int, seed: int, description: str
) -> Path:
    """With chance `noise`, or always if there is no policy, the action is a random legal one."""
    minari, folder = datasets.minari_module(), datasets.folder_of(name)
    if folder.exists():
        raise UserError(f"the dataset {name} exists already, in {folder}; choose another name")
    copies = GymCopies(task.make_env, 1, task.time_limit, task.problem(ANY_GAMMA).masked)
    recorded = _as_recorded(copies.envs[0], task)
    is_ours = False

    def episodes() -> Iterator[Any]:
        nonlocal is_ours
        is_ours = True  # Minari has made the folder, which it does only where there is none.
        rng, left = np.random.default_rng(seed), steps
        copies.action_space.seed(int(rng.integers(2**31)))
        while left:
            episode = _episode(copies, recorded, policy, noise, left, rng)
            left -= len(episode["rewards"])
            yield minari.data_collector.EpisodeBuffer(**episode)

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="minari")  # It asks for an author and a link.
            minari.create_dataset_from_buffers(
                datasets.full_name(name), episodes(), recorded, description=description, jpeg_encoding=False
            )
    except BaseException:
        if is_ours:
            shutil.rmtree(folder)
        raise
    finally:
        copies.close()
    return folder


def _as_recorded(env: gym.Env[Any, Any], task: Task) -> gym.Env[Any, Any]:
    """All that Minari reads of an env: its own spaces, and a spec that JSON can hold."""
    recorded: gym.Env[Any, Any] = gym.Env()
    recorded.observation_space, recorded.action_space = env.observation_space, task.own_action_space(env)
    if (spec := gym.registry.get(task.env)) and (made := env.unwrapped.spec):
        entry_point = spec.entry_point if isinstance(spec.entry_point, str) else None
        limit = None if "time_limit" in made.kwargs else task.time_limit
        recorded.spec = replace(spec, entry_point=entry_point, kwargs=made.kwargs, max_episode_steps=limit)
    return recorded


def _episode(
    copies: GymCopies,
    recorded: gym.Env[Any, Any],
    policy: Policy | None,
    noise: float,
    most: int,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """The fields of an `EpisodeBuffer`. After `most` steps the episode is cut off."""
    live, seed, space = np.ones(1, bool), int(rng.integers(2**31)), recorded.action_space
    copies.reset(live, np.array([seed], np.uint64))
    steps: list[tuple[Any, ...]] = []
    seen, masks, has_ended = [], [], False
    while True:
        seen.append(copy.deepcopy(copies.seen[0]))
        masks.append(legal := None if copies.masks is None else copies.masks[0].astype(np.int8))
        if has_ended:
            break
        if policy and rng.random() >= noise:
            action = np.asarray(policy(seen[-1], legal, rng))
        else:
            action = np.asarray(copies.action_space.sample(legal))
        action = action if np.issubdtype(space.dtype, np.floating) else np.rint(action)
        action = action.astype(space.dtype).reshape(space.shape or ())
        (reward,), (terminated,) = copies.step(action.reshape(1, -1) if space.shape else action[None], live)
        truncated = not terminated and (copies.truncated[0] or len(steps) + 1 == most)
        steps.append((action + getattr(space, "start", 0), reward, terminated, truncated))
        has_ended = terminated or truncated
    names = "actions", "rewards", "terminations", "truncations"
    fields = {name: np.array(column) for name, column in zip(names, zip(*steps, strict=True), strict=True)}
    infos = {"infos": {"action_mask": np.array(masks)}} if copies.masks is not None else {}
    return {"seed": seed, "observations": batched(seen, recorded.observation_space)} | fields | infos
