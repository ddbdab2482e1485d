"""What a region has changed outside itself, apart from arrays. Nothing outside sees it before `commit`."""

import operator
from collections.abc import Callable
from types import CellType
from typing import Any

import numpy as np

from clarray.accel.regions.values import ATOMS, MOST_ITEMS, Deferred, Internal, Unsuitable, is_named_tuple, like

MISSING: Any = object()
_PASSED_AS_THEY_ARE = ATOMS | {np.ndarray}

Namespace = dict[str, Any] | CellType


class Journal:
    def __init__(self) -> None:
        self.texts: list[tuple[list[str], dict[str, Any]]] = []  # the arguments of each `print`
        self._stores: dict[tuple[int, str], tuple[Namespace, Any]] = {}
        self._copies: dict[int, Any] = {}  # of the lists, dicts and tuples that came from outside, by their ids
        self._originals: dict[int, Any] = {}  # by the ids of those copies
        self._read: set[int] = set()  # the ids of namespaces
        self._exported: dict[int, Any] = {}
        self._new_contents: list[tuple[Any, Any]] = []

    def load(self, namespace: Namespace, name: str) -> Any:
        if (stored := self._stores.get((id(namespace), name))) is not None:
            return stored[1]
        if isinstance(namespace, CellType):
            return self.admit(namespace.cell_contents)
        self._read.add(id(namespace))
        return self.admit(dict.get(namespace, name, MISSING))

    def store(self, namespace: Namespace, name: str, value: Any) -> None:
        self._stores[id(namespace), name] = namespace, value

    def admit(self, value: Any) -> Any:
        """A value from outside, with copies in the place of its lists and dicts."""
        kind = type(value)
        if kind in _PASSED_AS_THEY_ARE or not (kind in (list, dict, tuple) or is_named_tuple(value)):
            return value
        if (copy := self._copies.get(id(value))) is not None:
            return copy
        if len(value) > MOST_ITEMS:
            raise Unsuitable(f"it uses a {kind.__name__} of {len(value):,} items")
        if kind is dict and not all(type(key) in ATOMS or type(key) is tuple for key in value):
            raise Unsuitable("it uses a dict whose keys are objects")
        if kind in (list, dict):
            copy = self._copies[id(value)] = kind()  # first, since it may hold itself
            _refill(copy, _mapped(self.admit, value))
        else:
            copy = self._copies[id(value)] = like(value, _mapped(self.admit, value))
        self._originals[id(copy)] = value
        return copy

    def export(self, value: Any, number: Callable[[Deferred], Any]) -> Any:
        """The value as the outside is to see it."""
        if isinstance(value, Internal):
            if not isinstance(value, Deferred):
                raise Unsuitable("it leaves a new function or iterator behind")
            return number(value)
        kind = type(value)
        if (original := self._originals.get(id(value))) is not None:
            return original
        if kind in _PASSED_AS_THEY_ARE or not (kind in (list, dict, tuple) or is_named_tuple(value)):
            return value
        if id(value) not in self._exported:
            self._exported[id(value)] = value, value  # the first keeps its id its own
            contents = _mapped(lambda each: self.export(each, number), value)
            if kind in (list, dict):
                _refill(value, contents)
            elif not _is_same(list(value), contents):
                self._exported[id(value)] = value, like(value, contents)
        return self._exported[id(value)][1]

    def prepare(self, number: Callable[[Deferred], Any]) -> None:
        """Do all of `commit` that can fail."""
        if not self._copies.keys().isdisjoint({*self._read, *(space for space, _ in self._stores)}):
            raise Unsuitable("it uses a dict that also holds variables or attributes")
        self._stores = {key: (space, self.export(value, number)) for key, (space, value) in self._stores.items()}
        for copy in self._copies.values():
            if type(copy) in (list, dict):
                original, contents = self._originals[id(copy)], _mapped(lambda each: self.export(each, number), copy)
                if not _is_same(original, contents):
                    self._new_contents.append((original, contents))

    def changes_more_than(self, namespace: Namespace) -> bool:
        return bool(self._new_contents) or any(space is not namespace for space, _ in self._stores.values())

    def changes(self, container: Any) -> bool:
        return any(original is container for original, _ in self._new_contents)

    def stored_names(self) -> set[str]:
        return {name for _, name in self._stores}

    def stores_in(self, namespace: Namespace) -> dict[str, Any]:
        return {name: value for (_, name), (space, value) in self._stores.items() if space is namespace}

    def forget(self, namespace: Namespace, names: set[str]) -> None:
        for name in names:
            self._stores.pop((id(namespace), name), None)

    def commit(self) -> None:
        for original, contents in self._new_contents:
            _refill(original, contents)
        for (_, name), (namespace, value) in self._stores.items():
            if isinstance(namespace, CellType):
                namespace.cell_contents = value
            else:
                dict.__setitem__(namespace, name, value)
        for texts, options in self.texts:
            print(*texts, **options)


def _mapped(function: Callable[[Any], Any], container: Any) -> Any:
    """A new dict or list."""
    if type(container) is dict:
        return {key: function(item) for key, item in container.items()}
    return list(container if _PASSED_AS_THEY_ARE.issuperset(map(type, container)) else map(function, container))


def _refill(container: Any, contents: Any) -> None:
    if type(container) is list:
        container[:] = contents
        return
    # A loop outside the region may be going through this dict, and would lose its place if the keys were put in anew.
    if not _starts_with(contents, container):
        container.clear()
    container.update(contents)


def _starts_with(items: Any, first: Any) -> bool:
    return len(items) >= len(first) and all(map(operator.is_, items, first))


def _is_same(one: Any, other: Any) -> bool:
    if len(one) != len(other) or not _starts_with(one, other):
        return False
    return type(one) is list or _starts_with(one.values(), other.values())
