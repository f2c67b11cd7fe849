"""Fingerprints of a user's code. A run folder keeps them, to tell when the code has been edited.

Code in a file is known by the text of the statements that it depends on, so comments and other parts may change.
An object that is passed from Python may have no text, and is known by its compiled code.
"""

import ast
import hashlib
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from agents.own_code import OUR_PACKAGES, describe, is_library


def digest(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[:16]


def of_object(value: Any) -> str:
    """Of a function, class or env, and of all of the user's code and data that it refers to."""
    return digest("\n".join(describe(value, is_left_out=_changes_with_use)))


def _changes_with_use(value: Any) -> bool:
    return isinstance(value, np.random.Generator | np.random.RandomState)


def of_part(plugin: Path, source: bytes, name: str, env: str | None) -> str:
    """Of what a plug-in calls `name`, and of the files beside it that this imports."""
    statements = _statements_behind(source, name, env)
    beside = [ast.parse(text) for _, text in sorted(neighbours(plugin, statements).items())]
    return _of_text([*statements, *beside])


def of_imported(wanted: list[tuple[str, str]], env: str) -> str:
    """Of each (module, name), and of what they import from the user's other modules. Empty if none is the user's.

    The modules have been imported already. The name "*" stands for all of a module.
    """
    found: list[ast.stmt] = []
    for module_name, name in (wanted := list(wanted)):
        module = sys.modules.get(module_name)
        path = Path(getattr(module, "__file__", None) or "")
        if not module or module_name == "__main__" or is_library(module_name) or path.suffix != ".py":
            continue
        source = path.read_bytes() if path.is_file() else b""
        statements = ast.parse(source).body if name == "*" else _statements_behind(source, name, env)
        found += statements
        wanted += [each for each in _imports(statements, module.__package__) if each not in wanted]
    return _of_text(found) if found else ""


def _of_text(code: Iterable[ast.AST]) -> str:
    return digest("\n".join(map(ast.unparse, code)))


def neighbours(plugin: Path, statements: list[ast.stmt]) -> dict[str, bytes]:
    """The files beside `plugin` that the statements import, and those that these import in turn."""
    found: dict[str, bytes] = {}
    for module, _ in (wanted := list(_imports(statements))):
        if (top := module.partition(".")[0]) in OUR_PACKAGES:
            continue
        for path in (plugin.parent / f"{top}.py", *sorted(plugin.parent.glob(f"{top}/**/*.py"))):
            name = path.relative_to(plugin.parent).as_posix()
            if name not in found and path.is_file():
                found[name] = path.read_bytes()
                wanted += _imports(ast.parse(found[name], path).body)
    return found


def lines_behind(source: bytes, name: str) -> Iterator[int]:
    """The lines of a file that can affect what it calls `name`."""
    for statement in _statements_behind(source, name):
        first = min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))
        yield from range(first, (statement.end_lineno or first) + 1)


def _statements_behind(source: bytes, name: str, env: str | None = None) -> list[ast.stmt]:
    """The statements of a file that can affect what it calls `name`: all but the definitions that go unused.

    Given `env`, the calls that register other envs are left out too.
    """
    body = [each for each in ast.parse(source).body if env is None or _registered_by(each) in (None, env)]
    needed: set[str] = set()
    found = {name}
    while not found <= needed:
        needed |= found
        kept = [each for each in body if _defined_by(each) & needed or _always_counts(each)]
        found = {node.id for each in kept for node in ast.walk(each) if isinstance(node, ast.Name)}
    return kept


def _registered_by(statement: ast.stmt) -> Any:
    match statement:
        case ast.Expr(ast.Call(ast.Name("register") | ast.Attribute(attr="register"), arguments, keywords)):
            ids = [*arguments[:1], *(each.value for each in keywords if each.arg == "id")]
            return next((each.value for each in ids if isinstance(each, ast.Constant)), None)
    return None


def _defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in statement.names} - {"*"}
    if isinstance(statement, ast.Assign) and all(isinstance(each, ast.Name) for each in statement.targets):
        return {ast.unparse(target) for target in statement.targets}
    return set()


def _always_counts(statement: ast.stmt) -> bool:
    """Whatever does more than define a name, such as a call that registers an env."""
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    is_for_scripts = isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"
    return not is_docstring and not is_for_scripts and not _defined_by(statement)


def _imports(statements: list[ast.stmt], package: str | None = None) -> Iterator[tuple[str, str]]:
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "*") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:  # It may be a module itself.
                yield from ((module, alias.name), (f"{module}.{alias.name}", "*"))
