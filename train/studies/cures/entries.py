"""Who is in the benchmark: each entry is one cure on the same network, and the range of the cure's own number."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from agents.options import Search
from agents.presets import PRESETS, ROBUST_CURES
from train.analysis.searching import around
from train.studies.cures.held_out import BenchmarkTask
from train.studies.cures.tasks import robots

Kind = Literal["plain", "published", "ours", "control", "ablation", "yours"]
NO_CURE = "plain"

SET_UP = {
    name: value
    for name, value in PRESETS["robust"].items()
    if name not in ROBUST_CURES and value != PRESETS["dqn"].get(name)
} | {"learning_rate": 0.0007}
"""What all entries share, and tune the step size from. Only an adaptive output suits rewards of every size."""
STABILISERS = {"layer_norm": True, "bounded": True}
"""Two published cures that are part of the set-up, so that every other cure has them too."""


@dataclass(frozen=True)
class Entry:
    agent: str
    cure: str
    kind: Kind
    options: Mapping[str, Any] = field(default_factory=dict)
    """What makes the cure. An option that is also among the `ranges` is tuned."""
    ranges: Mapping[str, Search] = field(default_factory=dict)
    """The numbers to tune. The step size is tuned for every entry, and needs a range only to move it."""
    is_preset: bool = False
    """Whether the cure is also a preset. It is then tuned like any other, but ranked just as users get it."""

    @property
    def name(self) -> str:
        if self.is_preset:
            return self.cure
        return self.agent if self.cure == NO_CURE else f"{self.agent} {self.cure}"

    @property
    def declines(self) -> set[str]:
        """What it leaves out of the set-up.

        Plain dqn and other presets keep their own, and a stabiliser stands alone.
        """
        if self.kind == "plain" or self.agent in PRESETS.keys() - {"dqn", "qr-dqn"}:
            return set(SET_UP)
        is_stabiliser = self.kind == "published" and STABILISERS.keys() & self.options
        return set(STABILISERS) if self.kind == "control" or is_stabiliser else set()

    @property
    def changes_the_task(self) -> bool:
        """Additive costs replace discounting by a cost for each step, so their Q* is not the benchmark's."""
        return "step_cost" in self.ranges

    def tasks(self, among: Mapping[str, BenchmarkTask]) -> list[str]:
        return robots(among) if self.changes_the_task else list(among)

    def gammas(self, usual: tuple[float, ...]) -> tuple[float, ...]:
        return (1.0,) if self.changes_the_task else usual


def _cure(name: str, options: Mapping[str, Any] = {}, **ranges: Search) -> Entry:
    return Entry("dqn", name, "published", options, ranges)


def _rule(name: str, **ranges: Search) -> Entry:
    return _cure(name, {"rule": name}, **ranges)


_SHARE = Search(0.05, 0.95, log=False)
_LAG = around(40, 27)  # for rules that live on the difference between a network and its copies
_SLOW = around(0.00015, 27)  # for cures whose search, from the usual step size, found only collapses
ENTRIES = (
    Entry("dqn", NO_CURE, "plain"),
    Entry("dqn", "set-up-alone", "control"),
    # Thrun and Schwartz's five. Every entry has the first, unbounded memory, so a control takes that away.
    Entry("dqn", "capped-memory", "control", {"memory": 1000}),
    _cure("cached-lambda", td_lambda=_SHARE),
    _cure("pseudo-cost", pseudo_cost=around(0.03, 27)),
    _cure("pessimism", pessimism=around(0.01, 27)),
    _cure("additive-costs", step_cost=around(0.04, 8)),
    _rule("double"),
    _rule("double-dqn", target_every=_LAG),
    _rule("clipped-double"),
    _rule("weighted-double", gap_scale=around(1, 100)),
    _rule("self-correcting", correction=Search(1, 16)),
    _rule("maxmin", estimators=around(3, 2)),
    _rule("ensemble"),
    _rule("ebql"),
    _rule("averaged", target_every=_LAG),
    _rule("weighted"),
    _rule("mellowmax", omega=around(30, 27), learning_rate=_SLOW),
    _rule("softmax", tau=around(30, 27), learning_rate=_SLOW),
    _rule("munchausen", entropy_temperature=around(0.01, 27)),
    _cure("advantage-learning", action_gap=Search(0.35, 0.95, log=False)),
    _cure("n-step", n_step=Search(1.5, 12)),
    _cure("tree-backup", {"trace": "tree-backup", "n_step": 8}, n_step=around(4, 4), learning_rate=_SLOW),
    _cure("peng-lambda", {"n_step": 16}, td_lambda=_SHARE),
    _cure("bounded", {"bounded": True}),
    _cure("layer-norm", {"layer_norm": True}),
    _cure("bounded-layer-norm", STABILISERS),
    _cure("falling-step-size", anneal_steps=around(2000, 27), learning_rate=_SLOW),
    _cure("slow-target", target_every=around(100, 8)),
    Entry("qr-dqn", NO_CURE, "published"),
    Entry("dqn", "robust", "ours", ROBUST_CURES, {"fading_cost": around(0.2, 8)}, is_preset=True),
)

_PARTS_OF_ROBUST: dict[str, dict[str, Any]] = {
    "judge": {"judge": False},
    "cost": {"fading_cost": 0.0},
    "action gap": {"action_gap": 0.0},
    "tree backup": {"n_step": 1},
    "bounds": {"bounded": False},
    "layer norm": {"layer_norm": False},
    "adaptive output": {"output": "tanh"},
}
ABLATIONS = tuple(
    Entry("robust", f"without its {part}", "ablation", off) for part, off in _PARTS_OF_ROBUST.items()
)
"""`robust` with one part taken away, and all else as in its preset."""
LENT: dict[str, dict[str, Any]] = {"a judge": {"judge": True}}
"""The parts of `robust` that are given, one at a time, to the published cure that did best in tuning, and to:"""
BEST_RANKED = "ebql"
