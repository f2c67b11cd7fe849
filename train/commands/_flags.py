"""Flags made from a table of options."""

import argparse
from collections.abc import Iterable, Mapping
from typing import Any

from agents.options import Option
from train.config.options import read_values
from train.formatting import show


def add_flags(parser: Any, options: Mapping[str, Option]) -> None:
    """Values stay text, and absent when not given: `read_values` checks them, as it does a file's."""
    for name, option in options.items():
        flag = "--" + name.replace("_", "-")
        details: dict[str, Any] = {"metavar": "{" + ",".join(option.choices) + "}" if option.choices else "X"}
        if option.kind is bool:
            details = {"nargs": "*" if option.many else "?", "metavar": "true|false"}
            if not option.many:
                parser.set_defaults(switches=(*(parser.get_default("switches") or ()), flag))
        elif option.many or option.kind in (dict, tuple):
            details |= {"nargs": "+", "action": "extend"}
        if option.kind is dict:
            details["metavar"] = "NAME=VALUE"
        default = "" if option.default is None else f" (default: {show(option.default).strip('()')})"
        parser.add_argument(
            flag, default=argparse.SUPPRESS, help=(option.help + default).replace("%", "%%"), **details
        )


def allow_plugin_flags(parser: argparse.ArgumentParser) -> None:
    """With --plugin, unknown flags are taken for its parameters. `given` passes them on for `Config` to check."""
    parser.set_defaults(plugin_flags=())


def given(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The flags that were given. One that stands alone means true."""
    values = {name: getattr(args, name) for name in names if hasattr(args, name)}
    values |= dict(getattr(args, "plugin_flags", ()))
    return {name: True if value in ([], None) else value for name, value in values.items()}


def read_flags(args: argparse.Namespace, options: Mapping[str, Option]) -> dict[str, Any]:
    """Each option's checked value, or its default."""
    defaults = {name: option.default for name, option in options.items()}
    return defaults | read_values(options, given(args, options))
