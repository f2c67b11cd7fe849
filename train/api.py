"""What `import train` offers. It joins a sweep to its views, so that the sweep itself needs to know of none."""

import contextlib
import functools
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from train.config.request import Config, read_toml, with_flags
from train.config.resolved import resolved_toml
from train.errors import UserError
from train.running import sweep
from train.store import results as stored
from train.store import trained
from train.store.folder import write_whole
from train.views import board
from train.views.progress import progress_bar

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from train.views.board.writer import Board

VIEWS_SHARE = 0.05
"""The most of a sweep's time that each view may take. A large sweep renews its views less often."""


class Results(stored.Results):
    """The evaluations in a run folder. In a notebook they show as a table."""

    def plot(self, *measures: str) -> "Figure":
        from train.views import notebook

        return notebook.plot(self, *measures)

    def _repr_html_(self) -> str:
        from train.views import notebook

        return notebook.table_html(self)

    def __repr__(self) -> str:
        from train.views import terminal

        return terminal.table_text(self)


class TrainedAgent(trained.TrainedAgent):
    def drive(self, episodes: int = 3, seed: int = 0) -> Any:
        """An animation of the agent driving, which a notebook plays."""
        from train.views import notebook

        return notebook.drive(self, episodes, seed)


def run(
    config: Config | Mapping[str, Any] | str | Path | None = None,
    on_progress: Callable[[Results], None] | None = None,
    **options: Any,
) -> Results:
    """Train what `config` asks for and its folder lacks. It is a `Config`, its keywords, or a TOML file.

    Keywords may also be given as `options`. `on_progress` is called at the start and after each save, in place
    of the progress bar.
    """
    if not isinstance(config, Config):
        config = {} if config is None else config
        keys = (
            {**config, **options} if isinstance(config, Mapping) else with_flags(read_toml(config), options)
        )
        config = Config(**keys)
    elif options:
        raise UserError(f"a Config cannot be changed; give {', '.join(options)} when you make it")
    with contextlib.ExitStack() as stack:
        show_progress = on_progress or stack.enter_context(progress_bar())
        running = stack.enter_context(sweep.opened(config, Results))
        results = running.results
        assert isinstance(results, Results)
        trained.remember(running.request, config.code)
        path, text = results.path / "resolved.toml", resolved_toml(config, running.request)
        _View("resolved.toml", lambda _: write_whole(path, text, durable=False)).finish()
        views = [_metrics_view(results), _tensorboard_view(results, config.tensorboard)]
        for view in views:
            stack.callback(view.finish)  # also after Ctrl-C
        for _ in running.saves():
            for view in views:
                view.renew()
            show_progress(results)
    return results


def load(
    folder: str | Path,
    agent: str | None = None,
    gamma: float | None = None,
    seed: int | None = None,
    variant: str | None = None,
    plugin: Any = None,
) -> TrainedAgent:
    """One run of a folder. Leave out what the folder has only one of; `seed` defaults to the first.

    `plugin` is the file, or the function or class or a list of them, that the agent was trained with.
    """
    return TrainedAgent.load(folder, plugin, agent=agent, variant=variant, gamma=gamma, seed=seed)


class _View:
    """Files that are made from the results. Whatever goes wrong with them, training goes on."""

    def __init__(self, name: str, write: Callable[[bool], None]) -> None:
        self.name, self.write = name, write
        self.due: float | None = None

    def renew(self) -> None:
        started = time.monotonic()
        if self.due is None or started >= self.due:
            with contextlib.suppress(Exception):  # If the fault lasts, `finish` tells of it.
                self.write(False)
            # The first time includes imports, and so says nothing about the cost.
            self.due = started + (0 if self.due is None else (time.monotonic() - started) / VIEWS_SHARE)

    def finish(self) -> None:
        try:
            self.write(True)
        except (OSError, UserError) as error:
            remedy = "The runs are saved, and the same command renews it."
            warnings.warn(f"{self.name} is out of date ({error}). {remedy}", stacklevel=1)


def _metrics_view(results: Results) -> _View:
    return _View(
        "metrics.csv", lambda _: write_whole(results.path / "metrics.csv", results.csv(), durable=False)
    )


def _tensorboard_view(results: Results, wanted: bool) -> _View:
    if not (wanted and any(arm.eval_every for arm in results.plan.arms)):
        return _View("The TensorBoard view", lambda _: board.remove(results.path))

    @functools.cache
    def writer() -> "Board":
        from train.views.board.writer import Board  # imported while the workers start

        return Board(results)

    return _View("The TensorBoard view", lambda last: writer().update(last=last))
