"""Who is in the benchmark: each entry is an agent with one cure, and the range of the cure's own number."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from agents.options import Search
from train.analysis.searching import around
from train.studies.cures.tasks import GAMMAS, ROBOTS, TASKS

Kind = Literal["plain", "published", "ours", "control", "yours"]
NO_CURE = "plain"


@dataclass(frozen=True)
class Entry:
    agent: str
    cure: str
    kind: Kind
    options: Mapping[str, Any] = field(default_factory=dict)
    """What makes the cure, beside the numbers that are tuned."""
    ranges: Mapping[str, Search] = field(default_factory=dict)
    """The numbers to tune. The step size is tuned for every entry, and needs a range only to move it."""

    @property
    def name(self) -> str:
        return self.agent if self.cure == NO_CURE else f"{self.agent} {self.cure}"

    @property
    def changes_the_task(self) -> bool:
        """Additive costs replace discounting by a cost for each step, so their Q* is not the benchmark's."""
        return "step_cost" in self.ranges

    @property
    def tasks(self) -> tuple[str, ...]:
        return ROBOTS if self.changes_the_task else tuple(TASKS)

    @property
    def gammas(self) -> tuple[float, ...]:
        return (1.0,) if self.changes_the_task else GAMMAS


def _rule(name: str, kind: Kind = "published", **ranges: Search) -> Entry:
    return Entry("dqn", name, kind, {"rule": name}, ranges)


def _from_1993(agent: str, *changed: Entry) -> list[Entry]:
    """The plain agent, and four of Thrun and Schwartz's cures. The fifth, unbounded memory, is `instance`.

    The `changed` entries take the place of the usual ones of their names.
    """
    ranges = {
        "lambda-returns": {"td_lambda": Search(0.05, 0.95, log=False)},
        "pseudo-cost": {"pseudo_cost": around(0.01, 27)},
        "pessimism": {"pessimism": around(0.01, 27)},
        "additive-costs": {"step_cost": around(0.04, 8)},
    }
    cures = [*(Entry(agent, cure, "published", ranges=own) for cure, own in ranges.items()), *changed]
    return [Entry(agent, NO_CURE, "plain"), *{entry.cure: entry for entry in cures}.values()]


_FOR_INSTANCES = (
    # It gains a little with every neighbour that is added, but the time grows with the square of their number.
    Entry("instance", "pseudo-cost", "published", {"neighbours": 78}, {"pseudo_cost": around(0.0333, 27)}),
    Entry("instance", "pessimism", "published", ranges={"pessimism": around(0.3, 27)}),
    Entry("instance", "additive-costs", "published", ranges={"step_cost": around(0.005, 8)}),
)
ENTRIES = (
    *_from_1993("dqn"),
    _rule("double"),
    _rule("double-dqn"),
    _rule("clipped-double"),
    _rule("weighted-double", gap_scale=around(1, 100)),
    _rule("self-correcting", correction=Search(1, 16)),
    _rule("maxmin", estimators=Search(2, 4, log=False), learning_rate=around(0.0012, 27)),
    _rule("ensemble"),
    _rule("ebql"),
    _rule("averaged"),
    _rule("weighted"),
    _rule("mellowmax", omega=around(30, 27)),
    _rule("softmax", tau=around(30, 27)),
    Entry("dqn", "layer-norm", "published", {"layer_norm": True}),
    Entry("dqn", "falling-step-size", "published", ranges={"anneal_episodes": Search(10, 640)}),
    Entry("dqn", "slow-target", "published", ranges={"target_every": Search(50, 3200)}),
    _rule("voted", "ours"),
    _rule("guided", "ours", guide_gamma=Search(0.81, 0.99, log=False)),
    Entry("dqn", "cost-from-residuals", "ours", {"auto_cost": "residual"}),
    Entry("dqn", "cost-from-disagreement", "ours", {"auto_cost": "disagreement"}),
    *_from_1993("sigmoid"),
    *_from_1993("instance", *_FOR_INSTANCES),
    Entry("instance", "capped-memory", "control", {"memory": 1000}),
    Entry("robust", NO_CURE, "ours", ranges={"pseudo_cost": around(0.035, 8)}),
)
