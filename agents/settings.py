"""An agent's settings, and the options that every agent has. Each part declares its own options beside it."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from agents.options import Option, Search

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
    "td_lambda": Option(
        0.0,
        "λ of the λ-returns: how far the next step's own target replaces the next state's value",
        high=1,
        cure=True,
        search=Search(0.05, 0.95, log=False),
    ),
    "pseudo_cost": Option(
        0.0, "cost taken from every target that bootstraps", cure=True, search=Search(5e-4, 0.2)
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
