"""Train a study, and mark its folder so that `robot-nav report` knows which study it holds."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from train.api import run
from train.config.request import Config
from train.errors import UserError
from train.store.folder import RunFolder, write_whole
from train.store.results import Results
from train.studies.catalogue import STUDIES, study_named
from train.studies.study import Size, Sweeps
from train.views.progress import progress_bar, waiting

MARK = "study.json"


@dataclass(frozen=True)
class SizedStudy:
    """A study at some size."""

    name: str
    size: Size
    edition: str = ""

    @classmethod
    def of(cls, name: str, quick: bool, seeds: int | None) -> Self:
        return cls(name, Size(quick, seeds or _usual_seeds(name, quick)), study_named(name).edition)

    @classmethod
    def marked_in(cls, folder: Path) -> Self | None:
        """What was last asked of a folder, if it holds a study."""
        try:
            stored = json.loads((folder / MARK).read_bytes())
            if stored["name"] not in STUDIES:
                return None
            name, quick, seeds = stored["name"], bool(stored["quick"]), max(0, int(stored.get("seeds", 0)))
        except (FileNotFoundError, NotADirectoryError, ValueError, TypeError, KeyError):
            return None  # no such file, or one of the user's own
        return replace(cls.of(name, quick, seeds), edition=stored.get("edition", ""))

    @property
    def is_outdated(self) -> bool:
        return self.edition != study_named(self.name).edition

    @property
    def sweeps(self) -> Sweeps:
        return study_named(self.name).sweeps(self.size)

    @property
    def command(self) -> str:
        words = ["robot-nav reproduce --study", self.name]
        if self.size.quick:
            words.append("--quick")
        if self.size.seeds != _usual_seeds(self.name, self.size.quick):
            words.append(f"--seeds {self.size.seeds}")
        return " ".join([*words, "--out FOLDER"])

    def started_parts(self, folder: Path) -> dict[str, Results]:
        return {part: Results.read(folder / part) for part in self.sweeps if _has_runs(folder / part)}

    def is_done(self, part: str, results: Results) -> bool:
        """Whether a part is trained, with as many seeds as this size asks of it."""
        seeds = max((len(curve.seeds) for curve in results.curves()), default=0)
        return results.finished and seeds >= self.sweeps[part].get("seeds", 1)

    def train(self, folder: Path, **place: Any) -> None:
        """Train what the folder lacks. `place` holds `workers` and `scheduler`."""
        earlier = self._earlier_study(folder)
        configs = [Config(**keys, **place, out=folder / part) for part, keys in self.sweeps.items()]
        if not earlier:
            self._mark(folder)  # first, so that no kill leaves runs without it
        with waiting("preparing"):
            study_named(self.name).prepare(self.size)
        for index, config in enumerate(configs, 1):
            which = f" (part {index} of {len(configs)})" if len(configs) > 1 else ""
            with progress_bar(f"training{which}") as show_progress:

                def on_progress(results: Results) -> None:
                    # An earlier mark is replaced only once this size has been accepted.
                    if self.marked_in(folder) != self:
                        self._mark(folder)
                    show_progress(results)

                run(config, on_progress)

    def _earlier_study(self, folder: Path) -> Self | None:
        """What the folder's runs were trained for. Other work than this study's is refused."""
        marked = self.marked_in(folder)
        if not marked:
            if (folder / MARK).exists() or any(_has_runs(folder / part) for part in ("", *self.sweeps)):
                raise UserError(f"{folder} holds other work than a study's; choose another --out")
            return None
        if marked.is_outdated and run_folders_in(folder):
            raise UserError(
                f"{folder} holds the {marked.name} study on other tasks than today's; choose another --out.\n"
                "robot-nav report still opens its runs."
            )
        if not any(_has_runs(folder / part) for part in marked.sweeps):
            return None
        if marked.name != self.name:
            raise UserError(f"{folder} holds the {marked.name} study; choose another --out")
        return marked

    def _mark(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"cannot write to {folder}: {error.strerror}") from error
        stored = {"name": self.name, "quick": self.size.quick, "seeds": self.size.seeds}
        write_whole(folder / MARK, json.dumps(stored | {"edition": self.edition}).encode())


def _usual_seeds(name: str, quick: bool) -> int:
    study = study_named(name)
    return study.quick_seeds if quick else study.seeds


def _has_runs(folder: Path) -> bool:
    return RunFolder(folder).manifest.exists()


def run_folders_in(folder: Path) -> list[Path]:
    return [place for place in sorted(folder.glob("**")) if _has_runs(place)]
