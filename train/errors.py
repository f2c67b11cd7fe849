"""The error that users can mend themselves."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """Bad input. The command line prints its message, one or two lines, without a traceback."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a mistyped name: suggests the nearest one, or else lists a few."""
    names = list(known)
    nearest = difflib.get_close_matches(name.lower(), names, 1) or difflib.get_close_matches(name, names, 1)
    choices = f" Choose from: {', '.join(names)}." if len(names) <= 12 else ""
    return UserError(f"unknown {kind} {name!r}." + (f" Did you mean {nearest[0]!r}?" if nearest else choices))


def missing_extra(feature: str, package: str, extra: str) -> UserError:
    return UserError(f'{feature} needs {package}: run pip install ".[{extra}]" in a clone of robot-nav')
