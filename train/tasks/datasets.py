"""Minari's datasets: find one, say which env made it, and read its steps. Nothing is downloaded, and no code is run."""

import contextlib
import difflib
import functools
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from agents.arrays import Array
from agents.learner import Dataset
from robot_nav.observation_rows import row_bounds
from train.errors import UserError, missing_extra
from train.tasks.base import ANY_GAMMA, Task
from train.tasks.env_source import find_spec, read_keywords

OF_SCORING = ("time_limit", "value_range")
"""The options of a task that may differ from the dataset's."""


class DatasetId(NamedTuple):
    name: str
    digest: str
    """Of its steps, so that a changed dataset is another one."""
    steps: int


def minari_module() -> Any:
    try:
        import minari
    except ImportError as error:
        raise missing_extra("a dataset", "Minari", "offline") from error
    return minari


def full_name(name: str) -> str:
    """Minari's names end in a version, which is 0 unless it is given."""
    if not re.fullmatch(r"([-\w]{2,}/)*[-\w]+", name):
        raise UserError(
            "a dataset's name holds letters, digits, - and _, at least two of them before a /, "
            f"as in robot/expert-v0; got {name!r}"
        )
    return name if re.search(r"[^/]-v\d+$", name) else f"{name}-v0"


def folder_of(name: str) -> Path:
    return Path(minari_module().storage.get_dataset_path(full_name(name)))


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # Minari and its storage libraries raise all kinds.
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise UserError(f"cannot read the dataset {name}: {cause}") from error


def _metadata(name: str) -> dict[str, Any]:
    if not (folder := folder_of(name)).is_dir():
        root = minari_module().storage.get_dataset_path()
        known = [each.parents[1].relative_to(root).as_posix() for each in root.glob("**/data/metadata.json")]
        hint = "".join(f". Did you mean {each!r}?" for each in difflib.get_close_matches(name, known, 1))
        raise UserError(f"there is no dataset {name} in {root}, and robot-nav downloads none{hint}")
    with _reading(name):
        metadata = dict(json.loads((folder / "data" / "metadata.json").read_bytes()))
    if not metadata.keys() >= {"observation_space", "action_space"}:  # Minari would run its env to find them.
        raise UserError(f"the dataset {name} does not say what its observations and actions are")
    return metadata


def env_of(name: str, asked: Any, options: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The env that made a dataset, and its task's options. The env that the user `asked` for may stand in for it."""
    metadata = _metadata(name)
    if isinstance(asked, str):
        asked_id = find_spec(asked).id  # which may register it
    with _reading(name):
        spec = json.loads(metadata.get("env_spec") or "{}")
        obstacle = _why_not_rebuilt(spec)
    if asked and (obstacle or not isinstance(asked, str)):
        return asked, dict(options)
    if obstacle:
        raise UserError(
            f"the env of the dataset {name} {obstacle}; name one to score on with --env and --plugin"
        )
    if asked and asked_id != spec["id"]:
        raise UserError(f"the dataset {name} was made on {spec['id']}, not on {asked_id}; leave out --env")
    usual = json.loads(json.dumps(gym.registry[spec["id"]].kwargs, default=repr))
    keywords = {key: value for key, value in spec["kwargs"].items() if usual.get(key, ...) != value}
    keywords.pop("render_mode", None)
    own_limit = (
        keywords.pop("time_limit", None) if str(spec["entry_point"]).startswith("robot_nav.") else None
    )
    given = {key: value for key, value in options.items() if key not in (*OF_SCORING, "env_kwargs")}
    for key, value in (given | read_keywords(options.get("env_kwargs", ()))).items():
        if json.loads(json.dumps(value, default=repr)) != spec["kwargs"].get(key):
            raise UserError(f"{key} would change the env that made the dataset {name}; leave it out")
    limit = min(filter(None, [own_limit, spec["max_episode_steps"]]), default=None)
    kept = {key: options[key] for key in OF_SCORING if key in options}
    return asked or spec["id"], {"env_kwargs": keywords, "time_limit": limit} | kept


def _why_not_rebuilt(spec: dict[str, Any]) -> str:
    """A spec names code, which a stranger may have chosen. So it only ever picks among the registered envs."""
    if not spec:
        return "is not recorded"
    if not (registered := gym.registry.get(spec["id"])):
        return f"is {spec['id']!r}, which is not registered"
    if isinstance(registered.entry_point, str) and spec["entry_point"] not in (registered.entry_point, None):
        return f"is {spec['entry_point']!r}, which is not the registered {spec['id']}"
    wrappers = [
        each["name"] for each in spec["additional_wrappers"] if each["name"] != "RecordEpisodeStatistics"
    ]
    if wrappers != [each.name for each in registered.additional_wrappers]:
        return f"has the wrappers {wrappers}, which are not rebuilt"
    return ""


def read(name: str, task: Task) -> tuple[DatasetId, Dataset]:
    """A process keeps what it has read, until the files change."""
    _metadata(name)
    files = sorted(each for each in folder_of(name).rglob("*") if each.is_file())
    with _reading(name):
        return _read(full_name(name), task, *((each, each.stat().st_mtime_ns) for each in files))


def steps_of(wanted: DatasetId, task: Task) -> Dataset:
    found, dataset = read(wanted.name, task)
    if found != wanted:
        raise UserError(f"the dataset {wanted.name} has changed since these runs began")
    return dataset


@functools.lru_cache(maxsize=16)
def _read(name: str, task: Task, *_stamps: object) -> tuple[DatasetId, Dataset]:
    source, problem = minari_module().load_dataset(name, download=False), task.problem(ANY_GAMMA)
    with task.make_env() as env:
        spaces = {"observation": env.observation_space, "action": task.own_action_space(env)}
    for kind, space in spaces.items():
        if (own := getattr(source, f"{kind}_space")) != space:
            both = " ".join(f"{own}, and that of {task.env} is {space}".split())
            raise UserError(f"the {kind} space of the dataset {name} is {both}")
    if not (size := source.total_steps):
        raise UserError(f"the dataset {name} has no steps")

    columns: list[Array] = []
    filled = 0
    for episode in filter(len, source.iterate_episodes()):
        parts = _columns(episode, task, problem.masked, f"episode {episode.id} of the dataset {name}")
        columns = columns or [np.zeros((size, *part.shape[1:]), part.dtype) for part in parts]
        for column, part in zip(columns, parts, strict=True):
            column[filled : filled + len(episode)] = part
        filled += len(episode)
    if filled != size:
        raise UserError(f"the dataset {name} should have {size} steps, but has {filled}")
    dataset = Dataset(*columns)
    for field in ("observations", "next_observations", "actions", "rewards"):
        if not np.isfinite(getattr(dataset, field)).all():
            raise UserError(f"the dataset {name} has NaN or infinity among its {field.removeprefix('next_')}")
    low, high, is_category = row_bounds(spaces["observation"])
    for rows in (dataset.observations, dataset.next_observations):
        if (is_category & ((rows.min(0) < low) | (rows.max(0) > high))).any():
            raise UserError(f"the dataset {name} has observations outside {spaces['observation']}")
    if not problem.continuous:
        if not np.isin(counted := dataset.actions[:, 0] - task.first_action, range(problem.actions)).all():
            raise UserError(f"the dataset {name} has actions outside {spaces['action']}")
        dataset = dataset._replace(actions=counted.astype(np.int64))
    digest = hashlib.sha256()
    for column in columns:
        digest.update(column.data)
    return DatasetId(name, digest.hexdigest()[:16], size), dataset


def _columns(episode: Any, task: Task, masked: bool, where: str) -> list[Array]:
    """An episode's part of each field of a `Dataset`. Its last step ends it, even if the recording just broke off."""
    rows, length = task.rows(episode.observations), len(episode)
    terminated = np.asarray(episode.terminations, bool)
    if len(rows) != length + 1 or len(episode.actions) != length or len(terminated) != length:
        raise UserError(f"{where} must have an action for each reward, and one observation more")
    if terminated[:-1].any() or np.any(episode.truncations[:-1]):
        raise UserError(f"{where} goes on after it has ended")
    actions, rewards = np.asarray(episode.actions, np.float32), np.asarray(episode.rewards, np.float32)
    ends = np.arange(length) == length - 1
    columns = [rows[:-1], actions.reshape(length, -1), rewards.reshape(length), rows[1:], terminated, ends]
    if not masked:
        return columns
    if "action_mask" in (episode.infos or {}):
        masks = np.asarray(episode.infos["action_mask"], bool)
    elif (mdp := task.testbed().mdp) is not None:
        masks = mdp.masks[mdp.states_of(rows)]
    else:
        raise UserError(f"{where} lacks the action_mask of {task.env}; record it with record_infos=True")
    return [*columns, masks[:-1], masks[1:]]
