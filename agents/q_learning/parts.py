"""The parts that an agent's settings name, and the one place that refuses parts that do not go together."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from agents.approximators import Approximator
from agents.arrays import Array
from agents.options import OF_TARGETS, Option, Settings
from agents.q_learning.replay import Replay
from agents.rules.declaration import Reads, Rule


@dataclass(frozen=True)
class Parts:
    settings: Settings
    options: Mapping[str, Option]
    approximator: type[Approximator]
    rule: Rule
    replay: Replay

    @cached_property
    def _passed_to_rule(self) -> list[str]:
        return [name for name in self.rule.options if name in inspect.signature(self.rule.value).parameters]

    @cached_property
    def cures(self) -> Settings:
        """The options of `OF_TARGETS`. One is off if its name is that of a parameter of the user's code."""
        taken = {*self._passed_to_rule, *self.approximator.keyword_options()}
        ours = {name: self.settings[name] for name in OF_TARGETS.keys() & self.settings.keys() - taken}
        return Settings({name: option.default for name, option in OF_TARGETS.items()}, **ours)

    @cached_property
    def reads(self) -> Reads:
        if self.rule.reads == "both" and not self.settings.get("target_every"):
            return "estimators"
        by_entry = "previous" in self.approximator.abilities and not self.settings.get("target_every")
        return "pair" if self.rule.reads == "previous" and not by_entry else self.rule.reads

    @cached_property
    def _count(self) -> int:
        """The number of estimators, or of copies for a rule that reads copies."""
        knows_errors = self.rule.reads == "errors" and "errors" in self.approximator.abilities
        usual = max(
            1 if knows_errors else self.rule.estimators, 1 + (self.settings.auto_cost == "disagreement")
        )
        return int(self.settings.estimators or usual)

    @cached_property
    def estimators(self) -> int:
        """How many learn."""
        return 1 if self.reads == "copies" else self._count

    @cached_property
    def copies(self) -> int:
        """How many frozen copies of them are kept."""
        if self.reads == "copies":
            return self._count
        return int(self.reads == "pair" or self.settings.get("target_every", 0) > 0)

    @cached_property
    def copy_every(self) -> int:
        return int(self.settings.get("target_every") or 1)

    @cached_property
    def data(self) -> str:
        """Which estimators learn from what: shared, split or partitioned, as in `Rule.data`."""
        asked = self.settings.data
        if self.estimators == 1 or asked in ("shared", "partitioned"):
            return "shared" if self.estimators == 1 else str(asked)
        if (
            self.rule.data == "shared"
            and asked == "usual"
            and not self.approximator.starts_alike(self.settings)
        ):
            return "shared"
        # Only uniform replay has batches to give out. An instance, once stored, belongs to one estimator.
        by_batch = self.settings.replay == "uniform" and "shared" in self.approximator.abilities
        return "split" if self.rule.data == "split" and by_batch else "partitioned"

    @cached_property
    def notes(self) -> int:
        """How many numbers `LaterSteps` keeps about each transition."""
        return 3 if self.rule.traces else int(self.settings.td_lambda > 0 and self.cures.n_step == 1)

    @cached_property
    def reads_gaps(self) -> bool:
        """Whether a target needs the values of the transition's own state. A rule with traces has notes of them."""
        return self.cures.action_gap > 0 and not self.rule.traces

    @property
    def has_one_function(self) -> bool:
        """Whether one function, with one batch, serves all actions."""
        return bool(self.settings.get("layout") == "joint")

    @property
    def memory_limit(self) -> int:
        only_the_newest = self.settings.replay == "none" and self.settings.learn_every == "step"
        return 1 if only_the_newest else int(self.settings.memory)

    def farthest_discounts(self, gammas: Sequence[float]) -> list[float]:
        """For each run, the γ whose values its outputs must span: a guide may look further ahead than its run."""
        return [max(gamma, self.settings.get("guide_gamma", 0)) for gamma in gammas]

    def bound_rule(self, value_scale: Array) -> Callable[[Array], Array]:
        """The rule's function with its options filled in, each in the units of the (runs,) `value_scale`."""
        keywords = {}
        for name in self._passed_to_rule:
            value, power = self.settings[name], self.rule.options[name].value_power
            keywords[name] = value * value_scale[:, None] ** power if power else value
        function, count = partial(self.rule.value, **keywords), self.estimators
        return (lambda q: function(q[count:], choosers=q[:count])) if self.reads == "both" else function

    @property
    def has_one_policy(self) -> bool:
        """Whether the rule names one greedy action in each state, as tree backup needs."""
        return self.rule.chooses_by is not None and (self.estimators == 1 or self.rule.estimators > 1)

    def check(self) -> None:
        settings, rule, can = self.settings, self.rule, self.approximator.abilities
        name, kind, by_step = settings.rule, settings.approximator, settings.learn_every == "step"
        disagreement = settings.auto_cost == "disagreement"
        needs_several = rule.estimators > 1 and not (rule.reads == "errors" and "errors" in can)
        looks_ahead, kind_of = self.cures.n_step > 1, self.approximator
        faults = {
            f"rule {name} needs a network or a table, not {kind}": self.copies and "copies" not in can,
            f"{kind} is made of the memory's steps, so no copy of it stays frozen; give target_every 0": (
                self.copies and self.approximator.keeps_steps()
            ),
            f"rule {name} needs at least 2 estimators": needs_several and self._count < 2,
            f"rule {name} takes one estimator": self.reads in ("pair", "previous") and self._count > 1,
            "auto_cost disagreement needs at least 2 estimators": disagreement and self._count < 2,
            f"{kind} cannot share data: its estimators would all be the same": (
                settings.data == "shared" and self.estimators > 1 and "shared" not in can
            ),
            f"{kind} can only learn after each episode": by_step and "steps" not in can,
            f"replay {settings.replay} needs whole episodes; use learn_every episode or another replay": (
                by_step and not self.replay.after_steps
            ),
            "td_lambda, n_step and rule judged need later steps; use learn_every episode, or replay uniform": (
                (self.notes or looks_ahead) and by_step and settings.replay == "none"
            ),
            f"rule {name} has a judge of its own": self.cures.judge and rule.guide,
            f"a judge needs a network or a table, not {kind}": self.cures.judge and kind_of.keeps_steps(),
            f"rule {name} has traces of its own, and takes no n_step": rule.traces and looks_ahead,
            "trace tree-backup needs one greedy policy: rule max with one estimator, double-dqn, clipped-double, "
            "maxmin, ensemble or guided": self.cures.trace == "tree-backup" and not self.has_one_policy,
            f"{kind} keeps its own copies, so it needs predict_frozen for action_gap and rule averaged": (
                (rule.acts_on_latest or (self.reads_gaps and self.copies))
                and kind_of.keep_copy is not Approximator.keep_copy
                and kind_of.predict_frozen is Approximator.predict_frozen
            ),
            f"exploration visits needs a table, not {kind}": settings.exploration == "visits"
            and "visits" not in can,
        }
        for message, present in faults.items():
            if present:
                raise ValueError(message)
        self.approximator.check(settings)

    def check_use(self, on_dataset: bool = False) -> None:
        """Refuse parts that would run, but would not be what their name says. Stored runs of them still open."""
        settings, name = self.settings, self.settings.rule
        one_batch = on_dataset or settings.get("updates", 1 if settings.learn_every == "step" else 0) == 1
        if on_dataset and settings.auto_cost == "residual":
            raise ValueError(
                "auto_cost residual measures new steps, and a dataset has none; try disagreement"
            )
        if settings.auto_cost == "disagreement" and (self.rule.guide or self.rule.reads == "errors"):
            raise ValueError(
                f"auto_cost disagreement cannot go with rule {name}, whose rows differ by more than noise"
            )
        if self.reads == "pair" and self.copy_every == 1 and one_batch:
            raise ValueError(f"rule {name} needs a target network that lags; give target_every 2 or more")
        stay_alike = self.approximator.starts_alike(settings) and not self.rule.guide
        if self.estimators > 1 and self.data == "shared" and stay_alike:
            raise ValueError(
                "tables that start alike and share their data stay the same; give initial_spread"
            )
