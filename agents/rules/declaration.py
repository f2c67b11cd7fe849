"""What rules share: how one declares itself, and the step that most cures are built on.

A plug-in's function needs no declaration, but may use the same one.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from agents.arrays import Array, library_of
from agents.options import Option, keyword_options

Function = TypeVar("Function", bound=Callable[..., Array])
Reads = Literal["estimators", "pair", "both", "copies", "errors", "previous"]
"""What the rows of a rule's `q` are:

- estimators: the run's estimators, or their target networks if they have any;
- pair: one estimator, and then its target network;
- both: as estimators, but beside target networks the function is also given `choosers`, the estimators themselves;
- copies: the latest target networks of one estimator;
- errors: the estimates, and then their standard errors;
- previous: a table's entries before their latest update, and then as they are. Others give a pair.
"""


def first_row(q: Any) -> Any:
    return q[0]


def mean_of_estimators(q: Any) -> Any:
    return q.mean(0)


@dataclass(frozen=True)
class Rule:
    value: Callable[..., Array]
    name: str = ""
    options: Mapping[str, Option] = field(default_factory=dict)
    """Each is passed to `value` by keyword, if that has such a parameter."""
    estimators: int = 1
    """How many it usually takes. A rule that usually takes several needs at least two."""
    reads: Reads = "estimators"
    data: Literal["shared", "split", "partitioned"] = "shared"
    """All estimators learn from each batch; one does; or each transition belongs to one of them for good."""
    acts_on: Callable[[Any], Any] = mean_of_estimators
    """From several estimators' values, as an array or a tensor, to the Q function that is acted on."""
    acts_on_latest: bool = False
    """For a rule that reads copies: whether it acts on as many of its latest networks, the learning one included."""
    chooses_by: Callable[[Any], Any] | None = None
    """From its rows to the values whose best action it values, if there is one such action. Tree backup needs it."""
    is_soft: bool = False
    """Whether an action's gap is measured from the rule's own value of the state, and not from the max."""
    guide: bool = False
    """Whether the first estimator is a guide: other cures apply to it alone, and so does any `guide_gamma`."""
    traces: bool = False
    """Whether targets follow the stored episode for as long as it took the guide's actions. See `LaterSteps`."""


def rule(name: str = "", **declared: Any) -> Callable[[Function], Function]:
    """Declare a function as a rule. The keywords are the fields of `Rule`."""

    def declare(function: Function) -> Function:
        options = keyword_options(function, skip=1) | dict(declared.get("options", {}))
        vars(function)["rule"] = replace(Rule(function, name, **declared), options=options)
        return function

    return declare


def rule_of(function: Callable[..., Array]) -> Rule:
    declared = getattr(function, "rule", None)
    return (
        declared if isinstance(declared, Rule) else Rule(function, options=keyword_options(function, skip=1))
    )


def at_best(chooser: Any, judge: Any) -> Any:
    """judge(argmax_a chooser(a)): one estimate chooses the action, and another values it.

    Ties go to the lowest action. The two broadcast together.
    """
    library = library_of(chooser)
    # With few actions and many states, a loop over the actions is faster than argmax.
    best, value = chooser[..., 0], judge[..., 0]
    for action in range(1, chooser.shape[-1]):
        value = library.where(chooser[..., action] > best, judge[..., action], value)
        best = library.maximum(best, chooser[..., action])
    return value
