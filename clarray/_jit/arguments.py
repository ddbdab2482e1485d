"""One call's arguments: the signature that they have, and the values that a trace works on."""

from dataclasses import is_dataclass
from pathlib import PurePath
from types import MethodType
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.array.selections import Uncounted
from clarray._core.values.handle import Handle
from clarray._core.values.operands import node_of
from clarray._jit import trees
from clarray._strides import may_repeat_elements
from clarray.backends import runtime
from clarray.ops.ir import dtypes, graph

_NUMBERS = frozenset((int, float, complex, *(np.dtype(code).type for code in "bBhHiIlLqQefdFD")))
_BY_VALUE = frozenset((type(None), bool, bytes, int, str))
_DEEPEST_KEY = 6


def key_for(value: Any, depth: int = 0) -> Any:
    """Equal only for values that no code can tell apart, which `==` does not promise.

    The rest go by identity. A trace watches them, and so keeps that identity from being reused.
    """
    kind: Any = type(value)
    if kind in _BY_VALUE:
        return kind, value
    if kind is float or kind is complex:
        return kind, value if kind is float and value else repr(value)
    if depth == _DEEPEST_KEY:
        return id(value)
    if kind is tuple or kind is frozenset or (issubclass(kind, tuple) and trees.is_container(value)):
        parts = value
    elif kind is slice or kind is range:
        parts = value.start, value.stop, value.step
    elif kind is MethodType:
        parts = value.__func__, value.__self__
    elif issubclass(kind, np.dtype):
        return kind, value
    elif issubclass(kind, np.number | np.bool_ | np.character | np.datetime64 | PurePath):
        return kind, str(value) if isinstance(value, PurePath) else (value.dtype, value.tobytes())
    elif kind.__new__ is object.__new__ and kind.__hash__ not in (None, object.__hash__) and kind is not Array:
        # An object that stands for a value, such as a frozen dataclass.
        state: Any = object.__getstate__(value)
        state = {**(state[0] or {}), **state[1]} if type(state) is tuple else state or {}
        return kind, *state, *[key_for(part, depth + 1) for part in state.values()]
    else:
        return id(value)
    return kind, *[key_for(part, depth + 1) for part in parts]


def fields_of(value: Any) -> list[str]:
    """The attributes of an object that can count as arguments: its clarray arrays and its numbers."""
    kind: Any = type(value)
    is_plain = kind.__new__ is object.__new__ and kind.__getattribute__ is object.__getattribute__
    members = vars(value) if is_plain and kind.__dictoffset__ else {}
    return [name for name, each in members.items() if type(each) is Array or type(each) in _NUMBERS]


class Arguments:
    """Arrays are reduced to their owners, so that aliases stay aliases. Numbers may differ between calls."""

    def __init__(self, values: tuple[Any, ...], names: frozenset[str] = frozenset()) -> None:
        """The fields with these names, of the objects among the values, are further leaves."""
        self.values = values
        self.leaves: list[Any] = []
        self.form = trees.flatten(values, self.leaves)
        self.owners: list[Handle] = []
        self.numbers: list[Any] = []
        self.others: list[Any] = []
        self.hosts: dict[int, tuple[Any, Array]] = {}  # NumPy arrays by identity, each with its device copy
        self.windows: dict[int, Array] = {}  # views, by the identity of the owner that stands in for each
        self.fields: list[tuple[int, str]] = []  # for each of the last leaves: the place of its object, and its name
        if names:
            self._take_fields(names)
        else:
            self.signature = (self.form, *map(self._take, self.leaves))

    def _take_fields(self, names: frozenset[str]) -> None:
        """A dataclass goes by its other fields, so that each call may bring a new one."""
        keys: dict[int, Any] = {}
        firsts: dict[int, int] = {}
        for place, leaf in enumerate(self.leaves[:]):
            if type(leaf) is Array or not (taken := [name for name in fields_of(leaf) if name in names]):
                continue
            if (first := firsts.setdefault(id(leaf), place)) != place:
                keys[place] = first
                continue
            members = vars(leaf)
            self.fields += [(place, name) for name in taken]
            self.leaves += [members[name] for name in taken]
            others = ((name, key_for(each)) for name, each in members.items() if name not in taken)
            keys[place] = (type(leaf), *others) if is_dataclass(leaf) else id(leaf)
        self.others += [self.leaves[place] for place in keys]
        parts = [keys[place] if place in keys else self._take(leaf) for place, leaf in enumerate(self.leaves)]
        self.signature = (self.form, *parts, *self.fields)

    def _take(self, leaf: Any) -> Any:
        """The leaf's part of the signature."""
        kind = type(leaf)
        if kind in _NUMBERS:
            self.numbers.append(leaf)
            return kind
        if kind is not Array:
            if kind is np.ndarray and leaf.dtype.isnative and dtypes.is_supported(leaf.dtype):
                return np.ndarray, leaf.flags.c_contiguous, self._take(self._device_copy(leaf))
            if kind is Uncounted:
                leaf._read()  # which gives it a shape, and makes it a plain array
            else:
                self.others.append(leaf)
                return key_for(leaf)
        owner, layout = leaf._owner, leaf._layout
        if owner is None:
            owner = leaf
        elif self._is_lone_window(leaf):
            owner, layout = Array(leaf._read())._as_true_array(), None
            self.windows[id(owner)] = leaf
        for index, known in enumerate(self.owners):
            if known is owner:
                return index, layout, leaf._writeable, owner is leaf
        self.owners.append(owner)
        value = owner._value
        return value.shape, value.dtype, value.placement, layout, leaf._writeable, owner is leaf

    def _device_copy(self, host: Any) -> Array:
        """It has zeros until `upload`, which a call that is not replayed does without."""
        if id(host) not in self.hosts:
            zeros = graph.broadcast(graph.scalar(0, dtypes.checked(host.dtype)), host.shape)
            self.hosts[id(host)] = (host, copy := Array(zeros)._as_true_array())
            copy._writeable = host.flags.writeable
        return self.hosts[id(host)][1]

    def upload(self) -> None:
        for host, copy in self.hosts.values():
            copy._value = node_of(host)

    def _is_lone_window(self, view: Array) -> bool:
        """A contiguous view that aliases nothing goes by value, so that its offset needs no new trace."""
        owner = view._base
        sharers = sum(type(leaf) is Array and leaf._holder is owner for leaf in self.leaves)
        return sharers == 1 and view._owner is owner and view._where().is_contiguous

    def shares_memory_with(self, arrays: dict[int, Handle], hosts: list[Any]) -> bool:
        """Whether an argument is one of these owners or NumPy arrays, or a view of one."""
        for leaf in self.leaves:
            if isinstance(leaf, Handle) and id(leaf if leaf._owner is None else leaf._holder) in arrays:
                return True
        return bool(hosts) and any(np.may_share_memory(a, b) for a, _ in self.hosts.values() for b in hosts)

    @property
    def hosts_overlap(self) -> bool:
        """Each other or themselves, which their device copies would not."""
        hosts = [host for host, _ in self.hosts.values()]
        if any(host.flags.writeable and may_repeat_elements(host) for host in hosts):
            return True
        return any(np.may_share_memory(a, b) for index, a in enumerate(hosts) for b in hosts[:index])

    def for_tracing(self, numbers: list[Any]) -> list[Any]:
        """The leaves, with these numbers, device copies of NumPy's arrays, and owners in place of lone views."""
        stand_ins = {id(self.windows[id(owner)]): owner for owner in self.owners if id(owner) in self.windows}
        by_identity = {id(number) for number in self.numbers}
        leaves, rest = [], iter(numbers)
        for leaf in self.leaves:
            if id(leaf) in by_identity:
                leaf = next(rest)
            elif id(leaf) in self.hosts:
                leaf = self.hosts[id(leaf)][1]
            if id(leaf) in stand_ins:
                stand_ins[id(leaf)]._writeable = leaf._writeable
                leaf = stand_ins[id(leaf)]
            leaves.append(leaf)
        return leaves

    def write_back(self, changed: list[Handle]) -> None:
        """Pass changes of owners on to the views and NumPy arrays that they stand for."""
        for owner in changed:
            if (view := self.windows.get(id(owner))) is not None:
                view._write(owner._value)
        for host, array in self.hosts.values():
            if any(array._root is owner for owner in changed):
                host[...] = runtime.fetch(array._read())

    def host_behind(self, array: Handle) -> Any:
        """The NumPy array whose device copy this is a view of, or None."""
        return next((host for host, copy in self.hosts.values() if array._base is copy), None)

    def shown(self, owner: Handle, layout: Any, writeable: bool) -> Any:
        """A result that is an argument's owner (no layout) or a view of it, as the caller knows it."""
        view = self.windows.get(id(owner))
        if layout is None:
            return owner if view is None else view
        if view is None:
            return owner._view(layout, writeable)
        return view._view(layout._replace(offset=layout.offset + view._where().offset), writeable)
