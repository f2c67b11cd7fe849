"""The `robot-nav` command: picks a subcommand and turns bad input into one short message."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from typing import NoReturn

from train.errors import UserError, unknown

COMMANDS = {
    "train": "sweep agents × γ × seeds and log the measures to TensorBoard",
    "reproduce": "rerun both papers, or the study of cures, and write the report",
    "report": "write one HTML page for a run folder",
    "tune": "search an agent's settings with Optuna",
    "theory": "the papers' bounds, tables and a calculator for γ",
    "evaluate": "score trained agents on fresh starts",
    "watch": "watch trained agents drive, or write a GIF",
    "play": "drive the robot with the keyboard",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(message)


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = Parser(prog="robot-nav", description="See, measure and cure overestimation in Q-learning.")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    commands = {
        name: subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for name, summary in COMMANDS.items()
    }
    if not argv or argv[0] in ("-h", "--help"):
        parser.parse_args(["--help"])
    if argv[0] not in commands:
        raise unknown("command", argv[0], commands)
    command = commands[argv[0]]
    module = importlib.import_module(f"train.commands.{argv[0]}")
    module.add_arguments(command)
    command.set_defaults(main=module.main)
    args, extra = command.parse_known_args(argv[1:])
    if extra and extra[0].startswith("--"):
        raise unknown("option", extra[0].partition("=")[0], command._option_string_actions)
    if extra:
        flags = (
            flag for flag, word in zip(argv, argv[2:], strict=False) if word == extra[0] and flag[:2] == "--"
        )
        hint = next((f": {flag} takes one value" for flag in flags), "")
        raise UserError(f"unexpected argument {extra[0]!r}{hint}")
    return args


def main(argv: Sequence[str] | None = None) -> int:
    try:
        args = parse(sys.argv[1:] if argv is None else argv)
        args.main(args)
    except (UserError, OSError) as error:
        path = getattr(error, "filename", None)
        print(f"robot-nav: {f'{path}: {error.args[-1]}' if path else error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("robot-nav: interrupted", file=sys.stderr)
        return 130
    return 0
