"""`run.json`, which says what runs a folder holds: from a `Plan` to the file's models, and back."""

import platform
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, model_validator

from agents.catalogue import with_newer_options
from train.config.options import AGENT, read_values
from train.config.plan import Arm, Clock, Origin, Plan, Population
from train.tasks.catalogue import read_task, store_task
from train.tasks.datasets import DatasetId

FORMAT = 3
_PACKAGES = ("robot-nav", "gymnasium", "numpy", "numba", "torch", "stable-baselines3")
# A name goes into metrics.csv, where a spreadsheet would take a leading = + - or @ for a formula.
Name = Annotated[str, Field(pattern=r"^(\w.*)?$")]


class StoredArm(BaseModel):
    agent: Name
    variant: Name
    title: Name
    settings: dict[str, bool | int | float | str]
    task: dict[str, Any]
    eval_every: NonNegativeInt
    starts: PositiveInt
    device: str
    code: dict[str, str]
    origin: Origin
    clock: Clock = "episode"
    revision: int = 0
    depends_on: dict[str, str] = {}
    dataset: DatasetId | None = None

    @classmethod
    def of(cls, arm: Arm) -> Self:
        plain = {"settings": dict(arm.settings), "task": store_task(arm.task), "code": dict(arm.code)}
        fields = {name: getattr(arm, name) for name in cls.model_fields}
        return cls.model_validate(fields | plain)

    def arm(self) -> Arm:
        if not self.code:  # A user's part may give a name its own range.
            read_values(AGENT, self.settings)
        parsed: dict[str, Any] = {
            "settings": with_newer_options(self.settings),
            "task": read_task(self.task),
            "code": tuple(self.code.items()),
        }
        return Arm(**dict(self) | parsed)


class StoredPopulation(BaseModel):
    arm: NonNegativeInt
    """Its place in the list of arms."""
    archive: NonNegativeInt
    """The number in its file's name."""
    key: str
    budget: PositiveInt
    gammas: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field(min_length=1)
    seeds: tuple[NonNegativeInt, ...]
    set_aside: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _has_a_seed_for_each_gamma(self) -> Self:
        if len(self.gammas) != len(self.seeds):
            raise ValueError("gammas and seeds differ in number")
        return self


class Manifest(BaseModel):
    format: int = FORMAT
    versions: list[dict[str, str]]
    """Each set of versions that has trained here, the first first."""
    arms: list[StoredArm]
    populations: list[StoredPopulation] = Field(min_length=1)

    @classmethod
    def of(cls, plan: Plan, earlier_versions: list[dict[str, str]]) -> Self:
        now = {"python": platform.python_version()} | {name: metadata.version(name) for name in _PACKAGES}
        places = {arm: place for place, arm in enumerate(plan.arms)}
        return cls(
            versions=earlier_versions if now in earlier_versions else [*earlier_versions, now],
            arms=[StoredArm.of(arm) for arm in plan.arms],
            populations=[
                StoredPopulation.model_validate(
                    vars(each) | {"arm": places[each.arm], "archive": int(each.archive.stem)}
                )
                for each in plan.populations
            ],
        )

    def plan(self, folder: Path) -> Plan:
        arms = tuple(stored.arm() for stored in self.arms)
        populations = (
            Population(
                arms[each.arm],
                file=str(archive_path(folder, each.archive)),
                **each.model_dump(exclude={"arm", "archive"}),
            )
            for each in self.populations
        )
        return Plan(arms, tuple(populations))


def archive_path(folder: Path, number: int) -> Path:
    return folder / "populations" / f"{number:04}.npz"
