"""One call's arguments: the signature that they have, and the values that a trace works on."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.handle import Handle
from clarray._core.operands import node_of
from clarray._core.selections import Uncounted
from clarray._jit import trees
from clarray.backends import runtime
from clarray.ops.live import Condition, LiveNumber

_NUMBERS = (int, float, complex)


def _key_for(value: Any) -> Hashable:
    """What cannot be hashed goes by identity. A trace watches it, and so keeps that identity from being reused."""
    if type(value) is slice:
        return tuple(map(_key_for, (value.start, value.stop, value.step)))
    try:
        hash(value)
    except TypeError:
        return id(value)
    return value  # type: ignore[no-any-return]


class Arguments:
    """Arrays are reduced to their owners, so that aliases stay aliases. Numbers may differ between calls."""

    def __init__(self, values: tuple[Any, ...]) -> None:
        self.values = values
        self.leaves: list[Any] = []
        self.form = trees.flatten(values, self.leaves)
        self.owners: list[Handle] = []
        self.numbers: list[Any] = []
        self.others: list[Any] = []
        self.hosts: dict[int, tuple[Any, Array]] = {}  # NumPy arrays by identity, each with its device copy
        self.windows: dict[int, Array] = {}  # views, by the identity of the owner that stands in for each
        self.signature = (self.form, *[self._take(leaf) for leaf in self.leaves])

    def _take(self, leaf: Any) -> Any:
        """The leaf's part of the signature."""
        kind = type(leaf)
        if kind is not Array and (kind in _NUMBERS or issubclass(kind, np.number)):
            self.numbers.append(leaf)
            return kind
        if kind is np.ndarray:
            if id(leaf) not in self.hosts:
                self.hosts[id(leaf)] = (leaf, Array(node_of(leaf))._as_true_array())
                self.hosts[id(leaf)][1]._writeable = leaf.flags.writeable
            leaf = self.hosts[id(leaf)][1]
        elif isinstance(leaf, Uncounted):
            leaf._read()  # which gives it a shape, and makes it a plain array
        elif kind is not Array:
            self.others.append(leaf)
            return kind, _key_for(leaf)
        owner, layout = leaf._root, leaf._layout
        if owner is not leaf and self._is_lone_window(leaf):
            owner, layout = Array(leaf._read())._as_true_array(), None
            self.windows[id(owner)] = leaf
        for index, known in enumerate(self.owners):
            if known is owner:
                return index, layout, leaf._writeable, owner is leaf
        self.owners.append(owner)
        value = owner._value
        return value.shape, value.dtype, value.home, layout, leaf._writeable, owner is leaf

    def _is_lone_window(self, view: Array) -> bool:
        """A contiguous view that aliases nothing goes by value, so that its offset needs no new trace."""
        owner = view._base
        sharers = sum(type(leaf) is Array and leaf._holder is owner for leaf in self.leaves)
        return sharers == 1 and view._owner is owner and view._where().is_contiguous

    @property
    def hosts_overlap(self) -> bool:
        hosts = [host for host, _ in self.hosts.values()]
        return any(np.may_share_memory(a, b) for index, a in enumerate(hosts) for b in hosts[:index])

    def on_device(self) -> list[Any]:
        """The leaves, with device copies for NumPy arrays."""
        return [self.hosts[id(leaf)][1] if type(leaf) is np.ndarray else leaf for leaf in self.leaves]

    def for_tracing(self, conditions: list[Condition], fix_numbers: bool) -> list[Any]:
        """The leaves, with stand-ins for views and, unless they are fixed, for Python's numbers."""
        stand_ins = {id(self.windows[id(owner)]): owner for owner in self.owners if id(owner) in self.windows}
        leaves, count = [], 0
        for leaf in self.on_device():
            if id(leaf) in stand_ins:
                stand_ins[id(leaf)]._writeable = leaf._writeable
                leaf = stand_ins[id(leaf)]
            elif type(leaf) in _NUMBERS or isinstance(leaf, np.number):
                number = LiveNumber(leaf, lambda numbers, index=count: numbers[index], conditions)  # type: ignore[misc]
                count += 1
                if isinstance(leaf, np.number):
                    leaf = Array(number.node(leaf.dtype))
                else:
                    leaf = number.fixed() if fix_numbers else number
            leaves.append(leaf)
        return leaves

    def originals(self, given: Any, leaves: list[Any]) -> dict[int, Any]:
        """By identity, what each container and leaf of a rebuilt tree stands for."""
        pairs = zip((*trees.containers(given), *leaves), (*trees.containers(self.values), *self.leaves), strict=True)
        return {id(copy): (copy, original) for copy, original in pairs if copy is not original}

    def restored(self, value: Any, originals: dict[int, Any]) -> Any:
        """`value` with the caller's own objects in place of stand-ins."""
        if id(value) in originals:
            return originals[id(value)][1]
        if type(value) is LiveNumber:
            return value.value
        if type(value) is Array and value._owner is not None and id(value._owner) in self.windows:
            return self.shown(value._owner, value._layout, value._writeable)
        leaves: list[Any] = []
        if (form := trees.flatten(value, leaves)) is None:
            return value
        return trees.rebuild(form, (self.restored(leaf, originals) for leaf in leaves))

    def update_containers(self, originals: dict[int, Any]) -> None:
        """Pass changes of rebuilt lists and dicts on to the caller's."""
        for copy, original in originals.values():
            if type(copy) is list:
                original[:] = [self.restored(item, originals) for item in copy]
            elif type(copy) is dict:
                items = {key: self.restored(item, originals) for key, item in copy.items()}
                original.clear()
                original.update(items)

    def write_back(self, changed: list[Handle]) -> None:
        """Pass changes of owners on to the views and NumPy arrays that they stand for."""
        for owner in changed:
            if (view := self.windows.get(id(owner))) is not None:
                view._write(owner._value)
        for host, array in self.hosts.values():
            if any(array._root is owner for owner in changed):
                host[...] = runtime.fetch(array._read())

    def shown(self, owner: Handle, layout: Any, writeable: bool) -> Any:
        """A result that is an argument's owner (no layout) or a view of it, as the caller knows it."""
        view = self.windows.get(id(owner))
        if layout is None:
            return owner if view is None else view
        if view is None:
            return owner._view(layout, writeable)
        return view._view(layout._replace(offset=layout.offset + view._where().offset), writeable)
