"""The values that a traced call gets in place of the caller's, and taking them back from wherever it put them."""

import operator
from collections import deque
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.values.handle import Handle
from clarray._jit import allowed, trees
from clarray._jit.arguments import Arguments
from clarray._jit.guards import Guards, Untraceable
from clarray._jit.reflection import MISSING, package_of, slot_value, slots_of
from clarray.ops.ir import live


class StandIns:
    """The arguments with live numbers, device copies of NumPy's arrays, and owners in place of lone views."""

    def __init__(self, arguments: Arguments, numbers: list[Any], guards: Guards) -> None:
        self._arguments, self._guards = arguments, guards
        own = list(trees.containers(arguments.values))
        mutable = [id(each) for each in own if not isinstance(each, tuple)]
        is_aliased = len(set(mutable)) < len(mutable) or not guards.reached.keys().isdisjoint(mutable)
        is_plain = is_aliased or guards.needs_plain_numbers
        self.leaves = arguments.for_tracing(live.fixed(numbers) if is_plain else numbers)
        if all(map(operator.is_, self.leaves, arguments.leaves)):
            self.values = arguments.values
        elif is_aliased:
            raise Untraceable("a list or dict among its arguments can be reached in two ways")
        else:
            self.values = trees.rebuild(arguments.form, iter(self.leaves))
        self.containers = list(trees.containers(self.values))
        self._contents = [(each, each.copy()) for each in self.containers if not isinstance(each, tuple)]
        pairs = zip((*self.containers, *self.leaves), (*own, *arguments.leaves), strict=True)
        self._restored = {id(given): (given, original) for given, original in pairs}

    @property
    def are_the_originals(self) -> bool:
        return self.values is self._arguments.values

    def _fields(self) -> Iterator[tuple[int, str, Any]]:
        """The place of each one's object, its name, and its stand-in."""
        fields = self._arguments.fields
        for (place, name), given in zip(fields, self.leaves[len(self.leaves) - len(fields) :], strict=True):
            yield place, name, given

    def lend_fields(self) -> None:
        for place, name, given in self._fields():
            vars(self.leaves[place])[name] = given

    def changed_fields(self) -> list[tuple[int, str, Any]]:
        found = (
            (place, name, vars(self.leaves[place]).get(name, MISSING), given) for place, name, given in self._fields()
        )
        return [(place, name, now) for place, name, now, given in found if now is not given]

    def take_back_fields(self, keeps_changes: bool) -> None:
        for place, name, given in self._fields():
            members = vars(self.leaves[place])
            if (value := members.get(name, MISSING) if keeps_changes else given) is not MISSING:
                members[name] = self.restored(value)

    def changed_containers(self) -> list[Any]:
        def items(container: Any) -> list[Any]:
            return [*container, *container.values()] if type(container) is dict else container

        pairs = ((each, items(each), items(copy)) for each, copy in self._contents)
        return [each for each, now, then in pairs if len(now) != len(then) or any(map(operator.is_not, now, then))]

    def take_back(self) -> None:
        """Pass changes of lists and dicts on to the caller's, and put the originals where stand-ins were stored."""
        for container in self.changed_containers():
            self._restore_items(container)
            if (original := self._restored[id(container)][1]) is not container:
                original.clear()
                (original.extend if type(original) is list else original.update)(container)
        for container in self._guards.containers:
            self._restore_items(container)
        for value, assign in list(self._guards.places()):
            self._restore_place(value, assign)

    def restored(self, value: Any) -> Any:
        """`value` with the caller's own objects in place of stand-ins. What can change is mended in place."""
        if id(value) in self._restored:
            return self._restored[id(value)][1]
        if live.is_live(value):
            return value.value
        if id(value) in self._guards.reached or allowed.is_constant(value):
            return value
        self._restored[id(value)] = (value, value)
        kind: Any = type(value)
        if kind is Array and value._owner is not None and id(value._owner) in self._arguments.windows:
            self._restored[id(value)] = (value, self._arguments.shown(value._owner, value._layout, value._writeable))
        elif kind is Array and (host := self._arguments.host_behind(value)) is not None:
            self._restored[id(value)] = (value, _same_view_of(host, value))
        elif kind is slice:
            return slice(*map(self.restored, (value.start, value.stop, value.step)))
        elif kind is frozenset or issubclass(kind, tuple):
            items = list(map(self.restored, value))
            if any(map(operator.is_not, items, value)):
                self._restored[id(value)] = (value, kind(items) if kind is frozenset else tuple.__new__(kind, items))
        elif kind is FunctionType:
            for cell in value.__closure__ or ():
                self._restore_attribute(cell, "cell_contents")
            self._restore_attribute(value, "__defaults__")
        elif not issubclass(kind, Handle | MethodType | ModuleType | type) and package_of(value) != "clarray":
            self._restore_items(value)
            self._restore_items(getattr(value, "__dict__", None))
            for slot in slots_of(kind):
                self._restore_place(slot_value(value, slot), lambda new, slot=slot: slot.__set__(value, new))  # type: ignore[misc]
        return self._restored[id(value)][1]

    def _restore_place(self, value: Any, assign: Callable[[Any], None]) -> None:
        if (original := self.restored(value)) is not value:
            assign(original)

    def _restore_attribute(self, holder: Any, name: str) -> None:
        try:
            value = getattr(holder, name)
        except ValueError:  # an empty cell
            return
        self._restore_place(value, lambda original: setattr(holder, name, original))

    def _restore_items(self, container: Any) -> None:
        """Only stand-ins are replaced, since another thread may be changing the rest."""
        if isinstance(container, dict | set):
            keys = list(container)
            first = next((index for index, key in enumerate(keys) if self.restored(key) is not key), len(keys))
            for key in keys[first:]:  # all that follow, to keep the order
                if isinstance(container, dict):
                    container[self.restored(key)] = container.pop(key)
                else:
                    container.remove(key)
                    container.add(self.restored(key))
        if isinstance(container, dict | list | deque):
            for key, item in list(container.items() if isinstance(container, dict) else enumerate(container)):
                if (original := self.restored(item)) is not item:
                    container[key] = original


def _same_view_of(host: Any, view: Array) -> Any:
    """What `view` is of the device copy. It shares memory only with an array in C order."""
    if view.dtype != host.dtype:
        return view
    offset, shape, strides = view._where()
    steps = [stride * host.itemsize for stride in strides]
    return np.lib.stride_tricks.as_strided(host.reshape(-1)[offset:], shape, steps, writeable=view._writeable)
