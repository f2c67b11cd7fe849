"""How a sweep ends in the terminal: the closing table, what it means, and what to try next."""

import io
import textwrap
from collections.abc import Sequence
from pathlib import Path

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from agents.options import OF_TARGETS
from train.analysis.summary import Summary, is_oracle, knows, summarise
from train.config.options import BUILT_IN, SWEEP
from train.formatting import counted, show
from train.store.curve import Curve
from train.store.results import Results
from train.views import closing
from train.views.shell import command

PROSE_WIDTH = 100
_UNLIMITED = 10_000  # In a file, a row is never folded.
_RULE_UNDER_HEADINGS = box.Box("    \n" * 2 + " -- \n" + "    \n" * 5, ascii=True)


def print_closing(results: Results, tensorboard: bool, plugin: str | None = None) -> None:
    summaries = summarise(results.curves())
    if not summaries:
        print(_not_evaluated(results))
        return
    console = Console()
    if not console.is_terminal:
        console.width = _UNLIMITED
    _print_table(console, closing.closing_table(summaries))
    commands = _next_steps(results, summaries, plugin)
    if tensorboard:
        commands["See the curves"] = command("tensorboard", "--logdir", results.path)
    # These are left for the terminal to fold, so that each is copied as one line.
    print()
    for purpose, line in commands.items():
        print(f"{purpose}:\n  {line}")
    print(f"Every evaluation is in {results.path / 'metrics.csv'}")


def table_text(results: Results) -> str:
    """The closing table and its explanation, as plain text."""
    summaries = summarise(results.curves())
    if not summaries:
        return _not_evaluated(results)
    text = io.StringIO()
    console = Console(file=text, width=_UNLIMITED, force_jupyter=False, color_system=None)
    _print_table(console, closing.closing_table(summaries))
    return text.getvalue().rstrip()


def _not_evaluated(results: Results) -> str:
    runs = sum(map(len, results.groups.values()))
    return f"{results.path} holds {counted(runs, 'run')}, without evaluation."


def _print_table(console: Console, table: closing.Closing) -> None:
    grid = rich.table.Table(box=_RULE_UNDER_HEADINGS, show_edge=False, pad_edge=False, collapse_padding=True)
    columns = []
    for heading, cells in zip(map(_spelled, table.columns), table.columns.values(), strict=True):
        # Numbers are aligned here, since Rich would drop the space that keeps them in line with marked ones.
        width = 0 if heading in ("agent", "note") else max(map(len, (heading, *cells)))
        style = "bold red" if heading == "note" else ""
        grid.add_column(heading.rjust(width), no_wrap=bool(width), overflow="fold", style=style)
        columns.append([Text(cell.rjust(width)) for cell in cells])
    for row in zip(*columns, strict=True):
        grid.add_row(*row)
    console.print(grid)

    def paragraph(text: str, indent: str = "", style: str = "") -> None:
        lines = textwrap.fill(_spelled(text), min(console.width, PROSE_WIDTH), subsequent_indent=indent)
        console.print(Text(lines, style))

    console.print()
    paragraph(table.caption)
    widest = max(map(len, table.meanings), default=0)
    for word, meaning in table.meanings.items():
        paragraph(f"{word:>{widest}}: {meaning}", indent=" " * (widest + 2))
    console.print()
    paragraph(table.verdict, style="bold")


def _spelled(text: str) -> str:
    """As in the flag's name. Redirected output on Windows has no Greek letters."""
    return text.replace("γ = ", "γ ").replace("γ", "gamma")


def _next_steps(results: Results, summaries: Sequence[Summary], plugin: str | None) -> dict[str, str]:
    """Commands to try, by what they are for."""
    subject, steps = closing.worst(summaries), {}
    # A diagnosis trains oracles, which need Q*. A folder that holds oracles is one already.
    diagnosed = any(is_oracle(each.curve.arm) for each in summaries)
    if subject and _is_still_learning(subject):
        longer = command(f"--{subject.curve.arm.length_option}", 2 * subject.curve.times[-1])
        steps["Its values are still too low, so next train for longer. Repeat your command with"] = longer
    elif (subject := subject or closing.too_high(summaries)) and not diagnosed:
        has_truth = knows(subject.curve, "overestimation")
        aim = (
            "test whether the max in Q-learning's target is the cause"
            if has_truth
            else "see where the gap arises"
        )
        steps[f"Next, {aim}"] = _diagnosis(subject.curve, results.path, plugin)
    purpose = "Write a report with intervals" if steps else "Next, write a report with intervals"
    return steps | {purpose: command("robot-nav", "report", results.path)}


def _is_still_learning(failing: Summary) -> bool:
    """Under a ceiling, low values do not rule out the max as the cause. And a cure may be what keeps them low."""
    arm = failing.curve.arm
    added = arm.departures().keys() & BUILT_IN.options.keys()
    is_cured = (
        arm.settings.get("rule") != "max"
        or any(BUILT_IN.options[name].cure for name in added)
        or any(arm.settings.get(name, cure.default) != cure.default for name, cure in OF_TARGETS.items())
    )
    return not (failing.flags or closing.is_bounded(arm) or is_cured) and failing.mean("overestimation") < 0


def _diagnosis(curve: Curve, folder: Path, plugin: str | None) -> str:
    """The command that diagnoses this very agent on this very task, in a folder beside `folder`."""
    options: dict[str, object] = {"agent": curve.arm.preset or curve.arm.agent, "gamma": curve.gamma}
    options |= curve.arm.departures()
    if curve.arm.clock != "episode" or curve.times[-1] != SWEEP["episodes"].default:
        options[curve.arm.length_option] = curve.times[-1]
    if plugin:
        options["plugin"] = plugin
    options["out"] = f"{folder.resolve() if folder.name in ('', '..') else folder}-diagnosis"
    words = []
    for name, value in options.items():
        words += [f"--{name.replace('_', '-')}", *map(show, value if isinstance(value, tuple) else [value])]
    return command("robot-nav", "diagnose", *words)
