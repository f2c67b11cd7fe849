"""Options, the ones that most agents have, and an agent's settings.

Each part declares its own options beside it. Flags, checks, tuning and tables all follow from the declaration.
"""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple


class Search(NamedTuple):
    """The range in which tuning looks for an option's best value."""

    low: float
    high: float
    log: bool = True


@dataclass(frozen=True)
class Option:
    """A setting of an agent, a task or a command. Tables of options give each its name."""

    default: Any
    """Give a type here for an option that has no default."""
    help: str
    low: float = 0
    high: float = math.inf
    choices: tuple[str, ...] = ()
    cure: bool = False
    """An agent that cannot take a cure refuses it. Any other option that means nothing to it is ignored."""
    search: Search | None = None
    needs: tuple[str, str] | None = None
    """Another option, and the value that it must have for this one to have an effect."""
    value_power: int = 0
    """For a rule's option: 1 if it is measured in half ranges of value, and -1 if it is per half range."""
    takes: type | None = None
    """Its `kind`, if the default does not show that."""
    many: bool = False
    """Whether it takes a list, to be swept."""
    above_low: bool = False
    """Whether `low` itself is refused."""

    def __post_init__(self) -> None:
        if isinstance(self.default, type):
            vars(self).update(takes=self.default, default=None)

    @property
    def kind(self) -> type:
        """bool, int, float, str, tuple for a pair of numbers, or dict for NAME=VALUE words."""
        return self.takes or type(self.default)


def keyword_options(function: Callable[..., Any], skip: int, owner: str = "") -> dict[str, Option]:
    """An option for each parameter, after the first `skip`, whose default is a number, a bool or text."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[skip:]
    except ValueError:  # some built-in functions have no signature
        return {}
    options = {}
    for parameter in parameters:
        default = parameter.default
        if type(default) is int and parameter.annotation in (float, "float"):
            default = float(default)
        if type(default) in (bool, int, float, str):
            owner = owner or getattr(function, "__name__", "your part")
            options[parameter.name] = Option(default, f"parameter of {owner}", low=-math.inf)
    return options


COMMON = {
    "approximator": Option("network", "instance, tabular, network, or a class in --plugin"),
    "rule": Option(
        "max", "how the next state is valued: a built-in rule, or a function in --plugin", cure=True
    ),
    "estimators": Option(0, "estimators in a run; 0 takes the rule's usual number", high=64, cure=True),
    "data": Option(
        "usual",
        "whether each transition or batch trains one of the estimators (split) or all (shared)",
        choices=("usual", "split", "shared", "partitioned"),
    ),
    "learn_every": Option("episode", "when learning happens", choices=("episode", "step")),
    "replay": Option("uniform", "which stored transitions are learned from"),
    "memory": Option(0, "transitions kept, the oldest quarter dropped when full; 0 keeps all"),
    "exploration": Option("epsilon", "how actions are drawn", choices=("epsilon", "boltzmann", "visits")),
    "epsilon": Option(
        0.2,
        "final share of random actions",
        high=1,
        search=Search(0.02, 0.6, log=False),
        needs=("exploration", "epsilon"),
    ),
    "temperature": Option(
        0.05,
        "final Boltzmann temperature, in half ranges of value",
        low=1e-9,
        search=Search(0.003, 0.5),
        needs=("exploration", "boltzmann"),
    ),
    "explore_episodes": Option(
        100, "episodes over which ε or the temperature falls from 1", search=Search(5, 200)
    ),
    "explore_steps": Option(0, "steps over which it falls, in place of explore_episodes"),
    "td_lambda": Option(
        0.0,
        "how far the next step's own target replaces the next state's value. With n_step it is Peng's Q(λ); "
        "without, that target is cached from the step's last replay, and may be stale",
        high=1,
        cure=True,
        search=Search(0.05, 0.95, log=False),
    ),
    "pseudo_cost": Option(
        0.0,
        "cost taken from every target that bootstraps; with an adaptive output, in the targets' standard deviations",
        cure=True,
        search=Search(5e-4, 0.2),
    ),
    "auto_cost": Option(
        "none",
        "measure the noise from this source, and take off the overestimation that it should cause",
        choices=("none", "residual", "disagreement"),
        cure=True,
    ),
    "oracle": Option(
        "none",
        "a control that is told Q*: the next action is chosen by Q* (choice), or the next value is V* (value)",
        choices=("none", "choice", "value"),
        cure=True,
    ),
}
OF_TARGETS = {
    "action_gap": Option(
        0.0,
        "α of advantage learning: a target is lowered by this share of its action's shortfall from the best",
        high=0.99,
        cure=True,
        search=Search(0.1, 0.95, log=False),
    ),
    "n_step": Option(
        1,
        "how many steps of the stored episode a target follows",
        low=1,
        high=1000,
        cure=True,
        search=Search(2, 16),
    ),
    "trace": Option(
        "none",
        "tree-backup stops following the stored episode at the first action that is not the greedy one",
        choices=("none", "tree-backup"),
        cure=True,
    ),
    "fading_cost": Option(
        0.0,
        "a pseudo-cost that falls with the step size, in half ranges of value or an adaptive output's unit",
        cure=True,
        search=Search(0.01, 0.5),
    ),
    "judge": Option(
        False, "take the greedy action's value from an estimator that learns only that", cure=True
    ),
    "bounded": Option(False, "clip targets to the range of possible returns", cure=True),
}
"""More of Q-learning's cures. A rule may give one another default, and a user's parameter may take its name."""
BY_STEPS = {"explore_episodes": "explore_steps", "anneal_episodes": "anneal_steps"}
"""Each schedule that counts episodes, with the one that can take its place."""
IDLE_ON_A_DATASET = frozenset(
    {
        "exploration",
        "epsilon",
        "temperature",
        "explore_episodes",
        "explore_steps",
        "action_noise",
        "warmup",
        "memory",
    }
)
"""The options that say how steps are gathered."""
UNIFORM_REPLAY = {
    "batch_size": Option(16, "transitions for each network in a uniform update", low=1, high=1 << 20),
    "updates": Option(24, "uniform updates after each episode or step", low=1, high=100_000),
}


class Settings(Mapping[str, Any]):
    """The value of every option that has an effect on one agent. `Catalogue.resolve` makes it.

    Options can be read as attributes too. One of `COMMON` that has no effect then gives its default.
    """

    def __init__(self, values: Mapping[str, Any] = {}, /, **more: Any) -> None:
        self.__dict__["_values"] = own = {**values, **more}
        self.__dict__["_hash"] = None
        readable = {name: option.default for name, option in COMMON.items()} | own
        self.__dict__.update({name: value for name, value in readable.items() if not hasattr(Settings, name)})

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("settings cannot be changed")

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        yield from self._values

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        return bool(self._values == (other._values if isinstance(other, Settings) else other))

    def __hash__(self) -> int:
        if self._hash is None:
            self.__dict__["_hash"] = hash(frozenset(self._values.items()))
        return int(self._hash)

    def __reduce__(self) -> tuple[Any, ...]:
        return Settings, (self._values,)  # without the hash, which differs between processes

    def __repr__(self) -> str:
        return f"Settings({self._values})"
