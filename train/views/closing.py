"""The closing table of a sweep, with the words that explain it. The terminal, notebooks and TensorBoard show it."""

import html
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from train.analysis.summary import (
    FAR_TOO_HIGH,
    MEANINGS,
    SUCCESS,
    Summary,
    is_oracle,
    known_measures,
    terms_for_actors,
)
from train.config.plan import Arm, Clock
from train.formatting import counted, listed, number, printable, show
from train.store.curve import Curve

HEADINGS = {
    SUCCESS: "success",
    "return": "return",
    "overestimation": "overestimation",
    "return_gap": "return gap",
}
OUTCOMES, ERRORS = (SUCCESS, "return"), ("overestimation", "return_gap")
"""How well an agent does, and how far off its values are. Of each pair, the first says more if it is known."""
BOUNDED = "*"

_MEANINGS = {
    "return": "the sum of the rewards in a test episode, in which the agent does not explore.",
    SUCCESS: "the share of test episodes that reach the goal. 1 is best.",
    "overestimation": "the agent's value of a start, max Q, minus the true best value, V*. 0 is right.",
    "return_gap": "that start's max Q minus the discounted return that the agent then gets. 0 is right.",
}
_VALUES = (
    "too high or too low if the gap's 95% interval over the seeds lies beyond 5% of the largest return. "
    "Far too high if Q is far above what the rewards could ever add up to."
)
_ORACLE = "a control that is told part of the true Q*. It shows what is possible, and is not a real method."


@dataclass(frozen=True)
class Closing:
    columns: dict[str, list[str]]
    """By heading. The first is "agent". The last is "note" if something went wrong."""
    caption: str
    meanings: dict[str, str]
    """What each heading and each mark means."""
    verdict: str


def closing_table(summaries: Sequence[Summary]) -> Closing:
    curves, clocks = [each.curve for each in summaries], by_clock(summaries)
    measures = headline_measures(curves)
    columns = {"agent": [label(curve.arm) for curve in curves], "γ": [show(curve.gamma) for curve in curves]}
    sizes = {"seeds": [str(each.runs) for each in summaries]}
    for clock in clocks:
        sizes[f"{clock}s"] = [str(curve.times[-1]) if curve.arm.clock == clock else "" for curve in curves]
    columns |= {heading: cells for heading, cells in sizes.items() if len(set(cells)) > 1}
    for measure in measures:
        columns[HEADINGS[measure]] = [number(each.mean(measure), unknown="-") for each in summaries]
    meanings = {HEADINGS[measure]: _MEANINGS[measure] for measure in measures}
    if "overestimation" not in measures and "return gap" in meanings:
        meanings["return gap"] = meanings["return gap"].replace("that start's", "a start's")
    meanings |= terms_for_actors(curves)

    bounded = [each for each in summaries if is_bounded(each.curve.arm)]
    if bounded and "overestimation" in measures:
        columns["overestimation"] = [
            cell + (BOUNDED if is_bounded(each.curve.arm) else " ")
            for cell, each in zip(columns["overestimation"], summaries, strict=True)
        ]
        meanings[BOUNDED] = _bounded_warning(bounded)
    if any(cells := [each.values for each in summaries]):
        columns["values"], meanings["values"] = cells, _VALUES
    if any(each.flags for each in summaries):
        columns["note"] = [", ".join(each.flags) for each in summaries]
        for word, meaning in MEANINGS.items():
            if any(word in note for note in columns["note"]):
                meanings[word] = meaning if word == "collapsed" else f"said of a run when {meaning}"
    if any(is_oracle(each.curve.arm) for each in summaries):
        meanings["oracle"] = _ORACLE
    caption = f"Means over {', or over '.join(map(extent, clocks.values()))}."
    verdicts = (f"By {clock}s: " * (len(clocks) > 1) + _verdict(own) for clock, own in clocks.items())
    return Closing(columns, caption, meanings, " ".join(verdicts))


def as_html(table: Closing) -> str:
    """With only the tags that both Jupyter and TensorBoard allow."""

    def cells(tag: str, texts: Iterable[str]) -> str:
        return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    rows = "".join(f"<tr>{cells('td', row)}</tr>" for row in zip(*table.columns.values(), strict=True))
    meanings = "".join(
        f"<li><strong>{html.escape(word)}</strong>: {html.escape(meaning)}</li>"
        for word, meaning in table.meanings.items()
    )
    return (
        f"<table><thead><tr>{cells('th', table.columns)}</tr></thead><tbody>{rows}</tbody></table>\n"
        f"<p>{html.escape(table.caption)}</p>\n<ul>{meanings}</ul>\n"
        f"<p><strong>{html.escape(table.verdict)}</strong></p>"
    )


def headline_measures(curves: Sequence[Curve]) -> list[str]:
    """What every view shows, as far as the task lets us know it. The first two are an outcome and an error."""
    outcomes, errors = known_measures(curves, OUTCOMES), known_measures(curves, ERRORS)
    return [*outcomes[:1], *errors[:1], *outcomes[1:], *errors[1:]]


def by_clock(summaries: Sequence[Summary]) -> dict[Clock, list[Summary]]:
    """Runs on a budget of episodes and runs on a budget of steps are never compared."""
    clocks = dict.fromkeys(each.curve.arm.clock for each in summaries)
    return {clock: [each for each in summaries if each.curve.arm.clock == clock] for clock in clocks}


def final_stretch(curves: Sequence[Curve]) -> str:
    """What the final means of curves on one clock cover, such as "the last 50 of 300 episodes"."""
    if all(curve.times[-1] <= curve.final_span for curve in curves):
        return _all_of(curves)
    if len({curve.times[-1] for curve in curves}) == 1:
        return f"the last {curves[0].final_span:,} of {lengths(curves)}"
    return f"the last {_from_to((curve.final_span for curve in curves), curves[0].arm.clock)}"


def extent(summaries: Sequence[Summary], final: bool = True) -> str:
    """What the means of runs on one clock cover, such as "8 seeds and the last 50 of 300 episodes"."""
    curves, seeds = [each.curve for each in summaries], _from_to((each.runs for each in summaries), "seed")
    return f"{seeds} and {final_stretch(curves) if final else _all_of(curves)}"


def lengths(curves: Sequence[Curve]) -> str:
    """Such as "100 to 300 episodes", of curves on one clock."""
    return _from_to((int(curve.times[-1]) for curve in curves), curves[0].arm.clock)


def _all_of(curves: Sequence[Curve]) -> str:
    are_equal = len({curve.times[-1] for curve in curves}) == 1
    return lengths(curves) if are_equal else f"all {curves[0].arm.clock}s"


def _from_to(counts: Iterable[int], noun: str) -> str:
    *fewer, most = sorted(set(counts))
    return f"{fewer[0]:,} to {counted(most, noun)}" if fewer else counted(most, noun)


def label(arm: Arm) -> str:
    """An arm's name, safe to show anywhere."""
    return printable(arm.name)


def is_bounded(arm: Arm) -> bool:
    """Whether the arm is a network whose output unit can only express a fixed range of values."""
    options = arm.options()
    is_network = options.get("approximator") == "network"
    return is_network and options["output"] not in ("linear", "unscaled", "adaptive")


def worst(summaries: Sequence[Summary]) -> Summary | None:
    """The curve that most needs explaining, or None if all went well."""
    troubled = [each for each in _learners(summaries) if each.flags or each.failing]

    def gravity(each: Summary) -> tuple[bool, float, float]:
        lost = each.collapse.success - each.mean(SUCCESS) if each.collapse else 0.0
        if each.flags:
            return True, lost, (2 * each.diverged + each.blown_up) / each.runs
        return False, lost, -each.mean(SUCCESS)

    return max(troubled, key=gravity, default=None)


def _verdict(summaries: Sequence[Summary]) -> str:
    """One sentence on what happened."""
    if not (subject := worst(summaries)):
        return _too_high(summaries) or _all_went_well(summaries)
    name, gamma = label(subject.curve.arm), f"γ = {show(subject.curve.gamma)}"
    success = number(subject.mean(SUCCESS), 2)
    if subject.collapse:
        sentence = f"{name} collapsed at {gamma}: its success is {success}, down from {subject.collapse}"
    elif subject.flags:
        counts = {"diverged": subject.diverged, "blew up": subject.blown_up}
        events = [
            f"{word} in {count} of {counted(subject.runs, 'run')}" for word, count in counts.items() if count
        ]
        return f"The values of {name} at {gamma} {listed(events)}{_others(summaries, subject)}."
    else:
        sentence = f"{name} has not learned the task at {gamma}: its success is only {success}"
    if error := number(subject.mean("overestimation")):
        mark = BOUNDED if is_bounded(subject.curve.arm) else ""
        sentence += f", and its overestimation is {error}{mark}"
    return f"{sentence}{_others(summaries, subject)}."


def too_high(summaries: Sequence[Summary]) -> Summary | None:
    """Where Q* is not known, the curve whose values are furthest above its returns, if any clearly are."""
    found = (each for each in summaries if each.values.endswith("too high"))
    return max(found, key=lambda each: (each.values == FAR_TOO_HIGH, each.mean("return_gap")), default=None)


def _too_high(summaries: Sequence[Summary]) -> str:
    if not (subject := too_high(summaries)):
        return ""
    q, gap = subject.mean("max_q"), subject.mean("return_gap")
    limit = f", and none could pass {number(subject.ceiling, 2)}" * (subject.values == FAR_TOO_HIGH)
    return (
        f"The values of {label(subject.curve.arm)} at γ = {show(subject.curve.gamma)} are {subject.values}: Q is "
        f"{number(q, 2)} at the start, where the discounted return is {number(q - gap, 2)}{limit}."
    )


def _others(summaries: Sequence[Summary], subject: Summary) -> str:
    others = [each for each in summaries if each.flags and each is not subject]
    if len(others) > 1:
        return f"; {len(others)} other rows have a note too"
    if not others:
        return ""
    other = others[0]
    event = "collapsed" if other.collapse else "diverged" if other.diverged else "blew up"
    return f"; also, {label(other.curve.arm)} {event} at γ = {show(other.curve.gamma)}"


def _all_went_well(summaries: Sequence[Summary]) -> str:
    learners = _learners(summaries)
    outcome = _extreme(learners, SUCCESS, "lowest") or _extreme(learners, "return", "lowest")
    # If all values are too low, the highest error would be the mildest.
    are_all_low = all(each.mean("overestimation") < 0 for each in learners)
    error = _extreme(learners, "overestimation", "lowest" if are_all_low else "highest")
    error = error or _extreme(learners, "return_gap", "highest")
    facts = ", and the ".join(filter(None, (outcome, error)))
    if SUCCESS in headline_measures([each.curve for each in summaries]) and not any(
        each.flags for each in summaries
    ):
        return f"No agent collapsed: the {facts}."
    return f"The {facts}."


def _extreme(summaries: Sequence[Summary], measure: str, which: Literal["lowest", "highest"]) -> str:
    """Such as "lowest success is 0.880 (sigmoid at γ = 0.98)". Empty if the measure is not known."""
    known = sorted(
        (each for each in summaries if not math.isnan(each.mean(measure))),
        key=lambda each: each.mean(measure),
    )
    if not known:
        return ""
    each = known[0] if which == "lowest" else known[-1]
    fact = f"{HEADINGS[measure]} is {number(each.mean(measure))}"
    if len(summaries) == 1:
        return fact
    return f"{which} {fact} ({label(each.curve.arm)} at γ = {show(each.curve.gamma)})"


def _learners(summaries: Sequence[Summary]) -> Sequence[Summary]:
    """Oracles are only controls, so they are spoken of only where there is nothing else."""
    return [each for each in summaries if not is_oracle(each.curve.arm)] or summaries


def _bounded_warning(bounded: Sequence[Summary]) -> str:
    """With the clearest case in the table of success and overestimation falling together, if there is one."""
    warning = (
        "this network's output has a ceiling, so its overestimation can stay small, or even fall, "
        "while its learning fails. Judge it by what it achieves and by its return gap."
    )
    falls = [
        (low.mean(SUCCESS) - high.mean(SUCCESS), low, high)
        for low, high in itertools.pairwise(bounded)
        if low.curve.arm == high.curve.arm and high.mean("overestimation") < low.mean("overestimation")
    ]
    clear = [fall for fall in falls if fall[0] >= 0.1]
    if not clear:
        return warning
    _, low, high = max(clear, key=lambda fall: fall[0])
    success, error = (
        f"from {number(low.mean(name))} to {number(high.mean(name))}" for name in (SUCCESS, "overestimation")
    )
    return (
        f"{warning} Here, as γ rises from {show(low.curve.gamma)} to {show(high.curve.gamma)}, the success of "
        f"{label(low.curve.arm)} falls {success}, yet its overestimation falls too, {error}."
    )
