"""What a study is: the sweeps that it trains, and the page that it makes of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from train.running import pools
from train.store.results import Results
from train.views.report.page import Page

MAIN = ""
"""The part that lives in the study's folder itself. Each other part has a subfolder of its name."""

Sweeps = Mapping[str, Mapping[str, Any]]
"""The keywords of `train.run`, by part."""


@dataclass(frozen=True)
class Size:
    """How much of a study was asked for."""

    quick: bool
    seeds: int


@dataclass(frozen=True)
class Trained:
    """What a study's page is made from."""

    parts: Mapping[str, Results]
    """Those that are finished."""
    size: Size
    command: str
    """Repeats the study."""
    lanes: pools.Lanes
    """Workers, for loading agents."""
    missing: Sequence[str]
    """The `optional` parts that are unfinished."""


@dataclass(frozen=True)
class Study:
    """A study declares itself as `STUDY` in a module of its own, which `catalogue.STUDIES` names."""

    sweeps: Callable[[Size], Sweeps]
    """The runs of a quick study should be among the full one's, which can then go on in its folder."""
    page: Callable[[Trained], Page]
    seeds: int = 8
    quick_seeds: int = 3
    optional: tuple[str, ...] = ()
    """The parts that the page can do without."""
    prepare: Callable[[Size], None] = lambda size: None
    """Makes whatever the sweeps need, such as datasets."""
    edition: str = ""
    """It changes when the study's tasks do. A folder of another edition is neither added to nor judged."""
