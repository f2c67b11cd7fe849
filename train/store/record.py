"""What is kept of a population: its evaluations and its learners' state, as one archive of plain arrays."""

import io
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from agents.arrays import Array, State, prefixed, section
from agents.learner import Recipe
from train.config.plan import Arm, Population

COUNTS = ("episode", "env_steps", "updates", "diverged")
TRAINING = ("td_error", "training_return", "exploration")


def _is_mostly_zeros(array: Array) -> bool:
    """Stored steps with one-hot inputs are, and shrink twentyfold. Other arrays are not worth the time."""
    return bool(array.nbytes > 1e6 and np.count_nonzero(array) < array.size / 4)


def pack(population: Population, state: Mapping[str, Array]) -> bytes:
    """An archive of `state` that says which runs it holds."""
    runs = {"key": population.key, "gammas": population.gammas, "seeds": population.seeds}
    arrays = {**state, **{f"runs/{name}": np.array(value) for name, value in runs.items()}}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compresslevel=1) as archive:
        for name, array in arrays.items():
            archive.compression = zipfile.ZIP_DEFLATED if _is_mostly_zeros(array) else zipfile.ZIP_STORED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def unpack(source: bytes | Path) -> np.lib.npyio.NpzFile:
    """Reads each array when asked for it. Nothing in it can run code."""
    file: Any = io.BytesIO(source) if isinstance(source, bytes) else source
    return np.lib.npyio.NpzFile(file, allow_pickle=False)


def runs_in(archive: Mapping[str, Array]) -> tuple[str, list[tuple[float, int]]]:
    """The archive's key, and each run's γ and seed."""
    stored = section("runs", archive)
    return str(stored["key"]), list(zip(stored["gammas"].tolist(), stored["seeds"].tolist(), strict=True))


def part_of(state: State, whole: Population, part: Population, recipe: Recipe) -> State:
    """The state that `part` would have, had its runs been trained by themselves."""
    places = {pair: place for place, pair in enumerate(whole.pairs)}
    runs = [places[pair] for pair in part.pairs]
    return {
        "time": state["time"],
        **{name: values[:, runs] for name, values in state.items() if name.startswith("history/")},
        **{
            name: values[runs]
            for name, values in state.items()
            if name.startswith(("maps/", "tallies/", "envs/", "timing"))
        },
        **prefixed("learner", recipe.state_of_runs(section("learner", state), runs)),
    }


@dataclass(frozen=True)
class Progress:
    """The small part of an archive, which tables and curves are made from."""

    time: int = 0
    """The episode or step that the runs have reached."""
    history: State = field(default_factory=dict)
    """Each column by name, (evaluations, runs). NaN where a value is not known."""
    maps: State = field(default_factory=dict)
    """The task's value maps, once training has ended."""
    rewards: Array = field(default_factory=lambda: np.zeros((1, 4)))
    """The most extreme rewards that each run has met, as in `Tallies`."""
    timing: Array = field(default_factory=lambda: np.zeros((1, 2)))
    """Each run's share of the CPU seconds and the steps that were timed. Older archives have none."""

    @classmethod
    def of(cls, archive: Mapping[str, Array]) -> Self:
        time = archive["time" if "time" in archive else "episode"]
        newer = {"rewards": "tallies/rewards", "timing": "timing"}
        found = {name: archive[key] for name, key in newer.items() if key in archive}
        return cls(int(time), section("history", archive), section("maps", archive), **found)


def having_met(arm: Arm, progress: Iterable[Progress]) -> Arm:
    """An equal arm, whose task knows of the rewards that these runs have met."""
    met = np.concatenate([each.rewards for each in progress])
    extremes = np.stack([met[:, ::2].min(0), met[:, 1::2].max(0)], 1)
    return replace(arm, task=arm.task.having_met(extremes))


def cost_of(progress: Iterable[Progress]) -> float:
    """The CPU seconds of training for one step of one run, or NaN if none was timed."""
    seconds, steps = np.concatenate([each.timing for each in progress]).sum(0).tolist()
    return float(seconds / steps) if seconds and steps else np.nan
