"""What a function reads beside its arguments: globals, closure cells, and all that those lead to."""

import ast
import dis
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from clarray._core import sources
from clarray._core.handle import Handle
from clarray.ops.layout import Layout

_UNCHANGING = (
    type(None), type(...), int, float, complex, str, bytes, range, slice, frozenset, Enum, PurePath,
    np.generic, np.dtype, np.ufunc,
)  # fmt: skip
_STATEFUL_MODULES = ("random", "time", "datetime", "secrets", "uuid", "environ")
_HARMLESS_PACKAGES = ("builtins", "clarray", "dataclasses", "numpy", "logging")
_LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_MOST_PROBES = 5000
_MISSING = object()


class Unwatchable(Exception):
    """The function reaches state whose changes cannot be seen."""


def _is_library(module_name: str | None) -> bool:
    if (module_name or "").partition(".")[0] in ("clarray", *sys.builtin_module_names):
        return True
    return (getattr(sys.modules.get(module_name or ""), "__file__", None) or "").startswith(_LIBRARY_FOLDERS)


class _Mentions(NamedTuple):
    global_names: set[str]
    all_names: set[str]  # with attributes, and strings as in getattr(settings, "rate")
    draws: bool  # it takes something from `x.random`, or keeps that, rather than calling it


@lru_cache(maxsize=256)
def _mentions(code: CodeType) -> _Mentions:
    inner = [_mentions(each) for each in code.co_consts if isinstance(each, CodeType)]
    steps = list(dis.get_instructions(code))
    global_names = {step.argval for step in steps if step.opname.endswith(("_GLOBAL", "_NAME"))}
    all_names = {*code.co_names, *(each for each in code.co_consts if isinstance(each, str))}
    takes = ("LOAD_ATTR", "LOAD_METHOD", "STORE")
    draws = any(one.argval == "random" and other.opname.startswith(takes) for one, other in pairwise(steps))
    return _Mentions(
        global_names.union(*(each.global_names for each in inner)),
        all_names.union(*(each.all_names for each in inner)),
        draws or any(each.draws for each in inner),
    )


def _only_updated(function: FunctionType) -> set[str]:
    """Names that occur only as in `calls += 1` or `log.append(1)`, and so cannot affect a result."""
    definition = sources.definition_of(function)
    updates = set()
    for node in ast.walk(definition) if definition else ():
        target: ast.expr | None = node.target if isinstance(node, ast.AugAssign) else None
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            target = node.value.func if getattr(node.value.func, "attr", "") in ("append", "add") else None
        while isinstance(target, ast.Attribute | ast.Subscript):
            target = target.value
        updates.add(target)
    names = [node for node in ast.walk(definition) if isinstance(node, ast.Name)] if definition else []
    return {node.id for node in names} - {node.id for node in names if node not in updates}


def _cell_value(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


class Surroundings:
    """A snapshot, as probes that each tell whether one thing is still what it was."""

    def __init__(self, *roots: Any) -> None:
        self.arrays: dict[int, Handle] = {}  # owners, by identity
        self.asks_for_types = False  # `type(x)` would see through a number's stand-in
        self._probes: list[tuple[Callable[[], Any], Any]] = []
        self._seen: dict[int, tuple[Any, bool]] = {}
        self._draws = False
        self._names = {"__call__"}
        self._namespaces: list[tuple[Any, set[str]]] = []  # modules and classes, and the names followed in each
        self._queue = deque((root, True) for root in roots)
        while self._queue:
            while self._queue:
                self._visit(*self._queue.popleft())
            for namespace, followed in self._namespaces:
                self._follow_names(namespace, followed)

    def is_unchanged(self) -> bool:
        for probe, expected in self._probes:
            found = probe()
            if found is not expected and (type(found) is not type(expected) or not _is_equal(found, expected)):
                return False
        return True

    def _watch(self, probe: Callable[[], Any], matters: bool = True) -> None:
        """What does not matter is searched for arrays only, whose changes a replay would lose."""
        value = probe()
        if matters or isinstance(value, Handle):
            self._probes.append((probe, value))
        self._queue.append((value, matters))
        if len(self._probes) > _MOST_PROBES:
            raise Unwatchable("it reaches too much global data to watch")

    def _visit(self, value: Any, matters: bool) -> None:
        _, mattered = self._seen.get(id(value), (None, None))
        if value is _MISSING or isinstance(value, _UNCHANGING) or mattered in (True, matters):
            return
        self._seen[id(value)] = (value, matters)
        if isinstance(value, Handle):
            owner = value._holder
            self.arrays[id(owner)] = owner
            self._probes += [(partial(getattr, owner, "_value"), owner._value), (value._where, value._where())]
        elif isinstance(value, np.ndarray):
            self._probes.append((value.tobytes, value.tobytes()))
        elif isinstance(value, list | tuple | set | dict | deque | bytearray):
            self._visit_container(value, matters)
        elif isinstance(value, ModuleType | type):
            self._visit_namespace(value)
        elif isinstance(value, MethodType | BuiltinFunctionType | partial):
            parts = ("__self__", "__func__", "func", "args", "keywords")
            self._queue.extend((getattr(value, part, None), matters) for part in parts)
        elif isinstance(value, FunctionType) and not _is_library(value.__module__):
            self._visit_function(value)
        elif matters:
            self._visit_object(value)

    def _visit_container(self, value: Any, matters: bool) -> None:
        def contents() -> list[Any]:
            return [*value, *value.values()] if isinstance(value, dict) else list(value)

        if matters and not isinstance(value, tuple):
            self._probes.append((contents, contents()))
        self._queue.extend((item, matters) for item in contents())

    def _visit_function(self, function: FunctionType) -> None:
        code, ignored = function.__code__, _only_updated(function)
        mentions = _mentions(code)
        self._names |= mentions.all_names
        self._draws |= mentions.draws
        self.asks_for_types |= "type" in mentions.global_names
        for name in mentions.global_names:
            self._watch(partial(function.__globals__.get, name, _MISSING), name not in ignored)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._watch(partial(_cell_value, cell), name not in ignored)
        self._queue.extend((part, True) for part in (function.__defaults__, function.__kwdefaults__))
        self._namespaces.append((function, set()))

    def _visit_namespace(self, value: ModuleType | type) -> None:
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        self._refuse_hidden_state(module)
        if isinstance(value, ModuleType) or not _is_library(module):
            self._namespaces.append((value, set()))
            self._queue.extend((base, True) for base in getattr(value, "__bases__", ()))

    def _follow_names(self, namespace: Any, followed: set[str]) -> None:
        members = vars(namespace)
        is_class = isinstance(namespace, type)
        wanted = {name for name in members if name in self._names or (is_class and callable(members[name]))}
        for name in wanted - followed:
            followed.add(name)
            if not (isinstance(namespace, ModuleType) and _is_library(namespace.__name__)):
                self._watch(partial(members.get, name, _MISSING))
            elif name == "environ" or (name == "random" and self._draws):
                self._refuse_hidden_state(name)

    def _visit_object(self, value: Any) -> None:
        if isinstance(value, property | staticmethod | classmethod):
            self._queue.extend((getattr(value, part, None), True) for part in ("fget", "__func__"))
            return
        module = value.__module__ if isinstance(value, FunctionType) else type(value).__module__
        self._refuse_hidden_state(module)
        if hasattr(value, "__wrapped__"):
            self._queue.append((value.__wrapped__, True))
        elif not _is_library(module) or module in ("types", "argparse"):
            self._queue.extend((part, True) for part in (type(value), getattr(value, "__dict__", None)))
            for slot in (name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ())):
                self._watch(partial(getattr, value, slot, _MISSING))
        elif not (callable(value) or hasattr(value, "__get__") or module.partition(".")[0] in _HARMLESS_PACKAGES):
            raise Unwatchable(f"it uses a {type(value).__name__}, whose changes cannot be seen")
        if isinstance(value, Iterator):
            raise Unwatchable("it uses an iterator")

    @staticmethod
    def _refuse_hidden_state(module: str | None) -> None:
        if stateful := set((module or "").lstrip("_").split(".")).intersection(_STATEFUL_MODULES):
            raise Unwatchable(f"it uses `{stateful.pop()}`, whose results differ from call to call")


def _is_equal(found: Any, expected: Any) -> bool:
    if type(found) is list:
        return len(found) == len(expected) and all(
            a is b or (type(a) is type(b) and _is_equal(a, b)) for a, b in zip(found, expected, strict=True)
        )
    if isinstance(found, float | complex | np.inexact):
        return repr(found) == repr(expected)  # which tells the two zeros apart
    return isinstance(found, (*_UNCHANGING, Layout)) and bool(found == expected)
