"""`robot-nav benchmark`: enter an agent or a plug-in in the benchmark of cures, or tune the built-in entries."""

import argparse
from pathlib import Path
from typing import Any

from agents.options import Option
from train.commands._flags import add_flags, allow_plugin_flags, given, read_flags
from train.commands.tune import SEARCH
from train.config.options import AGENT, PLACE
from train.errors import UserError

_FLAGS = {
    "agent": Option("dqn", "the agent that the entry starts from, or an algorithm in --plugin"),
    "name": Option(str, "what the entry's cure is called (default: after its options)"),
    "search": SEARCH,
    "out": Option("runs/cures", "the benchmark's folder"),
    "quick": Option(False, "fewer rivals and seeds, in a folder that does not hold the benchmark yet"),
    "seeds": Option(int, "how many seeds (default: as many as the folder has, or 16)", low=1, high=1000),
    "retune": Option(str, "enter nothing, but tune the built-in entries, and write them to this file"),
    "workers": PLACE["workers"],
    "plugin": PLACE["plugin"],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "robot-nav benchmark [--plugin FILE] [--agent NAME] [--rule NAME] [--approximator NAME] [options]"
    )
    parser.epilog = (
        "The entry's own numbers and its step size are tuned, unless a flag gives them a value. "
        "For the benchmark alone, run robot-nav reproduce --study cures."
    )
    add_flags(parser, _FLAGS)
    add_flags(parser.add_argument_group("the entry"), AGENT)
    allow_plugin_flags(parser)


def main(args: argparse.Namespace) -> None:
    flags, of_agent = read_flags(args, _FLAGS), given(args, AGENT)
    if flags["retune"]:
        for name in given(args, _FLAGS | AGENT).keys() - {"retune", "workers"}:
            raise UserError(f"retune tunes the built-in entries, and takes no {name}")
        _retune(Path(flags["retune"]).expanduser(), flags["workers"])
    elif of_agent or flags["search"] or flags["agent"] != "dqn":
        _enter(flags, of_agent)
    else:
        raise UserError(
            "say what to enter, as in --plugin FILE --rule NAME.\n"
            "For the benchmark alone, run robot-nav reproduce --study cures"
        )


def _enter(flags: dict[str, Any], of_agent: dict[str, Any]) -> None:
    from train.studies.cures.entering import enter, make_entry
    from train.studies.reporting import write_report
    from train.studies.running import SizedStudy
    from train.views.report.outcome import print_outcome

    folder, plugin, workers = Path(flags["out"]).expanduser(), flags["plugin"], flags["workers"]
    entry = make_entry(folder, flags["agent"], of_agent, flags["search"] or (), flags["name"], plugin)
    request, marked = SizedStudy.of("cures", flags["quick"], flags["seeds"]), SizedStudy.marked_in(folder)
    if marked and marked.name == "cures":
        request = SizedStudy.of("cures", marked.size.quick, flags["seeds"] or marked.size.seeds)
    request.train(folder, workers=workers)
    enter(entry, folder, request.size, plugin, workers, _say)
    print_outcome(*write_report([folder], workers=workers))


def _retune(path: Path, workers: int) -> None:
    from train.running import pools
    from train.studies.cures.entries import ENTRIES
    from train.studies.cures.tuning import Tuner

    tuner, names = Tuner(path, _say), {entry.name for entry in ENTRIES}
    tuner.tuned = {name: tuned for name, tuned in tuner.tuned.items() if name in names}
    with pools.local(workers or pools.cores()) as lanes:
        tuner.tune(ENTRIES, lanes)
    for entry in ENTRIES:
        for name in tuner.tuned[entry.name].edges:
            print(f"{entry.name}: {name} lies at the edge of the values tried; move its range")
    print(f"Saved as {path}")


def _say(line: str) -> None:
    print(line, flush=True)
