"""A user's own networks, rules and envs: from a plug-in file, or passed as objects."""

import ast
import importlib
import os
import sys
import time
import types
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any, NamedTuple, Self

import cloudpickle
import gymnasium as gym

from agents.catalogue import Catalogue, is_algorithm
from agents.learner import Recipe
from agents.one_core import ONE_AT_A_TIME
from agents.own_code import is_library
from agents.presets import PRESETS
from robot_nav.measures.declared import MEASURES
from train.config import data_files, fingerprints
from train.config.options import BUILT_IN
from train.config.plan import Arm
from train.errors import UserError
from train.tasks.env_source import find_spec

ENV = "<env>"
"""Stands for the user's env among the names of an arm's code."""
_MODULE = "robot_nav_plugin_"
_OUR_PARTS = {*BUILT_IN.rules, *BUILT_IN.approximators}


@dataclass(frozen=True)
class PluginFile:
    """Its text travels to the workers, which need no shared disk."""

    path: str
    source: bytes
    neighbours: tuple[tuple[str, bytes], ...]
    """The files beside it that it imports, with their text."""
    read_at: int = field(default_factory=time.time_ns, compare=False)
    """Tells one command from the next."""

    @classmethod
    def read(cls, name: str | os.PathLike[str]) -> Self:
        source = Path(name).expanduser().read_bytes()
        path = Path(name).expanduser().absolute()
        try:
            neighbours = fingerprints.neighbours(path, ast.parse(source, name).body)
        except SyntaxError as error:
            raise UserError(f"the plugin {name} failed to load: {error}") from error
        return cls(str(path), source, tuple(neighbours.items()))

    def fingerprint(self, name: str, env: str | None = None) -> str:
        """Of what `name` depends on. Comments and other parts may change without changing it."""
        return fingerprints.of_part(Path(self.path), self.source, name, env)

    @property
    def digest(self) -> str:
        """Of all of its text. Folders of format 1 know its parts by this."""
        return fingerprints.digest(self.source.replace(b"\r\n", b"\n"))


class _Loaded(NamedTuple):
    file: PluginFile
    module: types.ModuleType
    envs: set[str]
    """The ids that it registered."""
    data: dict[data_files.Read, str]
    """The data files that it read, with their fingerprints."""

    def stands_for(self, file: PluginFile) -> bool:
        """A command keeps to the data that it began with, and the next one takes what has been edited since."""
        return file == self.file and (
            file.read_at == self.file.read_at
            or all(read.fingerprint() == old for read, old in self.data.items())
        )


class _BesideThePlugin:
    """Finds the modules in the plug-in's folder."""

    def __init__(self) -> None:
        self.folders: list[str] = []

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return None if path else PathFinder.find_spec(name, self.folders)


_BESIDE = _BesideThePlugin()
_latest: _Loaded | None = None


def _load(file: PluginFile) -> _Loaded:
    global _latest
    if (loaded := _latest) and loaded.stands_for(file):
        return loaded
    with ONE_AT_A_TIME:  # It may seed torch, while another thread of a worker is training.
        if not (_latest and _latest.stands_for(file)):
            _latest = _run(file)
        return _latest


def _run(file: PluginFile) -> _Loaded:
    _offer_neighbours(file)
    module = types.ModuleType(_MODULE + file.digest)
    module.__file__ = file.path
    sys.modules[module.__name__] = module  # dataclasses look their module up
    before = dict(gym.registry)
    try:
        with data_files.watching() as reads:
            exec(compile(file.source, file.path, "exec"), module.__dict__)
    except Exception as error:
        raise UserError(f"the plugin {Path(file.path).name} failed to load: {error!r}") from error
    cloudpickle.register_pickle_by_value(module)  # Its envs reach workers that have not run it yet.
    envs = {name for name, spec in gym.registry.items() if before.get(name) is not spec}
    return _Loaded(file, module, envs, {read: read.fingerprint() for read in reads})


def _offer_neighbours(file: PluginFile) -> None:
    """Let the plug-in import the files beside it, as they are now."""
    for name, source in file.neighbours:
        path = Path(file.path).parent / name
        if not path.is_file() or path.read_bytes() != source:
            raise UserError(
                f"{Path(file.path).name} imports {name}, which a worker does not find as it was at {path}.\n"
                "Only the plug-in's own text is sent to a cluster: put the code in one file, or on a shared disk."
            )
        module = name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        if not is_library(module):
            sys.modules.pop(module, None)
    _BESIDE.folders = [str(Path(file.path).parent)] if file.neighbours else []
    # Asked last, so that a train.py or random.py beside the plug-in hides nothing, even in an editable install.
    if _BESIDE not in sys.meta_path:
        sys.meta_path.append(_BESIDE)
    importlib.invalidate_caches()


@dataclass(frozen=True)
class Plugin:
    """All of the user's code that a command names. It may be none."""

    file: PluginFile | None = None
    objects: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Any) -> Self:
        """From a file's path, a function or class, a list of these, or None."""
        items = list(given) if isinstance(given, list | tuple) else [given] * (given is not None)
        paths = [item for item in items if isinstance(item, str | os.PathLike)]
        if len(paths) > 1:
            raise UserError(f"plugin takes one file, got {given!r}")
        objects: dict[str, Any] = {}
        for item in (item for item in items if item not in paths):
            if objects.setdefault(name_of(item), item) is not item:
                raise UserError(f"two of your parts are named {name_of(item)}; give each a name of its own")
        return cls(PluginFile.read(paths[0]) if paths else None, objects)

    def offered(self) -> dict[str, Any]:
        """Every function and class that a sweep may name. What the file only imports hides none of ours."""
        if not self.file:
            return dict(self.objects)
        in_file = {
            name: value
            for name, value in vars(_load(self.file).module).items()
            if callable(value) and not (name in _OUR_PARTS and is_library(value.__module__))
        }
        return in_file | dict(self.objects)

    def catalogue(self, names: Iterable[str]) -> Catalogue:
        """Our parts, and those among `names` that are the user's."""
        parts = self.offered()
        own = {name: parts[name] for name in names if name in parts}
        return Catalogue(own) if own else BUILT_IN

    def has_a_built_in_name(self, name: str) -> bool:
        return name in _OUR_PARTS or (name in PRESETS and is_algorithm(self.offered()[name]))

    def recipe_of(self, arm: Arm) -> Recipe:
        """What was the user's when the arm was first trained stays so, whichever names we have given out since."""
        catalogue = self.catalogue(dict(arm.code))
        # An option that is newer than the run gets its default.
        return catalogue.recipe(catalogue.resolve(arm.settings))

    def fingerprints(self, name: str) -> list[str]:
        """Those by which a folder may know a part. The first is the one to store."""
        compiled = fingerprints.of_object(self.offered()[name])
        if name in self.objects or not self.file:
            return [compiled]
        return [self.file.fingerprint(name), self.file.digest, compiled]

    def env_fingerprints(self, env: Any) -> list[str]:
        """The same for an env's id or object. There are none if the env is not the user's own."""
        if not isinstance(env, str):
            return [fingerprints.of_object(env)]
        if self.file and env in _load(self.file).envs:
            entry_point = gym.registry[env].entry_point
            return [self.file.fingerprint(getattr(entry_point, "__name__", "")), self.file.digest]
        entry_point = getattr(gym.registry.get(env), "entry_point", None)
        if isinstance(entry_point, str) and entry_point.startswith("__main__:"):
            entry_point = getattr(sys.modules["__main__"], entry_point.partition(":")[2], None)
        is_own = callable(entry_point) and not is_library(entry_point.__module__)
        return [fingerprints.of_object(entry_point)] if is_own else []

    def data_of(self, names: Iterable[str]) -> dict[str, str]:
        """The fingerprints of the data files that the plug-in read, as it was loaded, for the sake of `names`."""
        if not (self.file and (data := _load(self.file).data)):
            return {}
        lines = {line for name in names for line in fingerprints.lines_behind(self.file.source, name)}
        return {read.label: fingerprint for read, fingerprint in data.items() if read.line in lines}

    def measures(self) -> dict[str, str]:
        """The fingerprints of the measures that the user has declared, and of their data."""
        found = {}
        for name, measure in MEASURES.items():
            if not (formula := measure.formula) or is_library(formula.__module__):
                continue
            if self.file and formula.__module__ == _load(self.file).module.__name__:
                defined_as = formula.__qualname__.partition(".")[0]
                found[f"the measure {name}"] = self.file.fingerprint(defined_as, env="")
                found |= self.data_of([defined_as])
            elif not formula.__module__.startswith(_MODULE):  # which would be an earlier command's plug-in
                found[f"the measure {name}"] = fingerprints.of_object(measure)
        return found

    def env_modules(self, env: Any) -> dict[str, str]:
        """The fingerprints of the modules and data behind an env's id, which `env_fingerprints` does not cover."""
        if not isinstance(env, str):
            return {}
        spec, wanted = find_spec(env), [(env.rpartition(":")[0], "")]
        if isinstance(spec.entry_point, str):
            module, _, name = spec.entry_point.partition(":")
            wanted.append((module, name))
        elif ":" in env:
            wanted.append((spec.entry_point.__module__, getattr(spec.entry_point, "__name__", "")))
        of_code = fingerprints.of_imported(wanted, spec.id)
        data = self.data_of(name for _, name in wanted) if self.is_from_file(ENV, env) else {}
        return data | ({f"the env {spec.id}": of_code} if of_code else {})

    def is_from_file(self, name: str, env: Any) -> bool:
        if not self.file:
            return False
        if name == ENV:
            return isinstance(env, str) and env in _load(self.file).envs
        return name not in self.objects


def name_of(part: Any) -> str:
    name = getattr(part, "__name__", "")
    if not callable(part) or not name.isidentifier():
        raise UserError(
            f"a rule must be a function made with def, and an algorithm or a network a class, got {part!r}"
        )
    return str(name)
