"""Every setting of an agent, with its meaning and limits. Flags, files and checks follow from it."""

import math
from dataclasses import dataclass, field
from typing import Any

NETWORK = ("network",)
INSTANCE = ("instance",)
TABULAR = ("tabular",)
BUILT_IN = INSTANCE + TABULAR + NETWORK
GRADIENT = (*NETWORK, "sb3")
EVERY = (*BUILT_IN, "sb3")
UNITS = ("sigmoid", "sine", "rbf")


def option(
    default: Any,
    help: str,
    suits: tuple[str, ...] = BUILT_IN,
    *,
    low: float = 0,
    high: float = math.inf,
    choices: tuple[str, ...] = (),
    cure: bool = False,
) -> Any:
    """A field that `suits` some approximators. The others ignore it, unless it is a `cure`: they refuse it."""
    metadata = {"help": help, "suits": suits, "low": low, "high": high, "choices": choices, "cure": cure}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Settings:
    """An agent: approximator × target rule × replay × exploration. The defaults hold no cure."""

    approximator: str = option("network", "instance, tabular, network, or a class in --plugin")
    neighbours: int = option(16, "instances in each local fit", INSTANCE, low=1, high=512)
    degree: int = option(1, "degree of the local polynomial; 0 is a weighted mean", INSTANCE, high=2)
    ridge: float = option(0.005, "penalty on the local fit's slopes", INSTANCE, low=1e-9, high=1e9)
    bandwidth: float = option(
        1.5, "where a neighbour's weight reaches 0, in distances to the farthest", INSTANCE, low=1.01
    )
    bins: int = option(6, "bins for each number of an observation", TABULAR, low=1, high=10_000)
    hidden: int = option(16, "hidden units per action and layer", GRADIENT, low=1, high=4096)
    depth: int = option(1, "hidden layers", GRADIENT, low=1, high=8)
    activation: str = option("sigmoid", "hidden units", NETWORK, choices=UNITS)
    output: str = option("sigmoid", "output unit", NETWORK, choices=(*UNITS, "linear"))
    init_scale: float = option(1.0, "steepness of the hidden units at the start", NETWORK, low=1e-3, high=100)
    learning_rate: float = option(0.01, "step size", TABULAR + GRADIENT, low=1e-12, high=1e30)
    anneal_episodes: int = option(
        0,
        "episodes after which the step size is halved: it falls as 1/(1 + (t/this)²)",
        TABULAR + NETWORK,
        cure=True,
    )

    replay: str = option("uniform", "replay after each episode", choices=("backward", "uniform", "none"))
    replay_episodes: int = option(80, "episodes in a backward pass, at most", low=1, high=1_000_000)
    batch_size: int = option(16, "transitions per action in a uniform update", EVERY, low=1, high=65_536)
    updates: int = option(24, "uniform updates per episode", EVERY, low=1, high=100_000)
    memory: int = option(0, "transitions kept, the oldest quarter dropped when full; 0 keeps all", EVERY)

    exploration: str = option("epsilon", "how actions are drawn", choices=("epsilon", "boltzmann"))
    epsilon: float = option(0.2, "final share of random actions", EVERY, high=1)
    temperature: float = option(0.05, "final Boltzmann temperature, in half value ranges", low=1e-9)
    explore_episodes: int = option(100, "episodes over which ε or the temperature falls from 1", EVERY)

    rule: str = option(
        "max",
        "target rule: max, double, double-dqn, clipped-double, maxmin, averaged, weighted, mellowmax, "
        "guided, or a function in --plugin",
        cure=True,
    )
    estimators: int = option(0, "estimators in a run; 0 takes the rule's usual number", high=64, cure=True)
    target_every: int = option(0, "episodes between copies to a target network", GRADIENT, cure=True)
    omega: float = option(30.0, "sharpness of mellowmax, per half value range", low=1e-3, high=1e6)
    guide_gamma: float = option(
        0.9, "discount that the guide of rule guided learns with", low=1e-3, high=0.9999
    )
    td_lambda: float = option(0.0, "λ of the λ-returns", high=1, cure=True)
    pseudo_cost: float = option(0.0, "cost taken from every target that bootstraps", cure=True)
    auto_cost: str = option(
        "none",
        "take off the Lemma's overestimation, with the noise measured from this source",
        choices=("none", "residual", "disagreement"),
        cure=True,
    )
    pessimism: float = option(0.0, "pull to low values where data is sparse", INSTANCE + NETWORK, cure=True)
    layer_norm: bool = option(False, "normalise hidden layers before their activation", NETWORK, cure=True)

    @property
    def uses_torch(self) -> bool:
        """True for a plug-in too, which may."""
        return self.approximator not in INSTANCE + TABULAR

    def step_size(self, episode: int) -> float:
        if not self.anneal_episodes:
            return self.learning_rate
        return self.learning_rate / (1 + (episode / self.anneal_episodes) ** 2)
