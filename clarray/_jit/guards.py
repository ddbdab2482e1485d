"""All that a function can reach beside its arguments: the proof that a replay can take its place.

The walk starts at the function, and reads the bytecode of each function that it meets, wherever that is installed. It
follows the variables that the code names, the items of containers, and the attributes whose names occur in any of that
code. Each value must be on the allow-list, or be data that guards can watch. Anything else ends the proof.
"""

import builtins
import dataclasses
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property, partial
from importlib.util import resolve_name
from pathlib import Path, PurePath
from types import (
    BuiltinFunctionType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from clarray._core.values.handle import Handle
from clarray._jit import allowed, bytecode, reflection
from clarray._jit.expectations import Expectations
from clarray._jit.reflection import MISSING
from clarray.random import Generator, RandomState
from clarray.random._draws import Stream

_MOST_GUARDS = 5000
_CACHED_FUNCTION = type(cache(abs))
_TUPLE_FIELD = type(vars(NamedTuple("_Sample", [("field", int)]))["field"])
_CONTAINERS = (OrderedDict, dict, MappingProxyType, list, deque, set, bytearray, tuple, frozenset)
_PARTS: dict[type, tuple[str, ...]] = {
    slice: ("start", "stop", "step"),
    partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    cached_property: ("func",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    MethodDescriptorType: ("__objclass__",),
    WrapperDescriptorType: ("__objclass__",),
    MemberDescriptorType: (),
    _TUPLE_FIELD: (),
}
# Attributes that Python, NumPy and clarray look for by themselves.
_PROTOCOL_NAMES = ("_missing_", "_value_", "dtype", "keys", "ndim", "shape", "size")
_CONSTRUCTORS = frozenset(("__init__", "__new__", "__post_init__"))
# Special methods that nothing on the allow-list calls.
_NEVER_CALLED = frozenset((
    "__annotate__", "__annotate_func__", "__class_getitem__", "__dir__", "__getnewargs__", "__getstate__",
    "__init_subclass__", "__reduce__", "__reduce_ex__", "__replace__", "__set_name__", "__setstate__",
    "__subclasshook__",
))  # fmt: skip
_FILE_METHODS = frozenset(dir(Path)) - frozenset(dir(PurePath))

_Members: TypeAlias = dict[str, Any] | MappingProxyType[str, Any]


class Untraceable(Exception):
    """With a reason, and perhaps the file and line to blame."""


class _Origin(NamedTuple):
    """The words of the user's code that led to a value."""

    text: str
    file: str
    line: int


@dataclasses.dataclass
class _Namespace:
    """The variables of a module, or the attributes of an object, class or function."""

    members: _Members
    assign: Callable[[str, Any], None]
    wanted: Callable[[], Iterable[str]]  # the names that matter, as far as the walk has come
    origin: _Origin | None
    followed: set[str] = dataclasses.field(default_factory=set)


class Guards:
    """Raises `Untraceable` if the roots lead to anything that is neither allowed nor can be watched."""

    def __init__(self, *roots: Any, taken: Iterable[tuple[Any, str]] = ()) -> None:
        """The attributes that are `taken` count as arguments, and so need no guards."""
        self._taken = {(id(vars(holder)), name) for holder, name in taken}
        self.assigned: set[str] = set()  # the attributes that the code assigns to
        self.expected = Expectations()
        self.found: set[int] = set()  # by identity: what is reached in another way than as a root
        self.reached: dict[int, Any] = {}  # by identity; holding them keeps identities from being reused
        self.arrays: dict[int, Handle] = {}  # owners, by identity
        self.hosts: list[Any] = []  # NumPy's arrays
        self.streams: list[Stream] = []
        self.containers: list[Any] = []  # those that can change
        self.needs_plain_numbers = False  # since the code could tell a stand-in from a number
        self.has_caches = False  # which a first call may fill
        self.has_loops = False
        self._mentioned: set[str] = set()  # attributes that the code names
        self._names = set(_PROTOCOL_NAMES)  # those, and what is looked for on its behalf
        self._reaches_any_attribute = self._reaches_any_class = False
        self._classes: set[int] = set()
        self._modules: dict[int, _Namespace] = {}  # by the identity of their variables
        self._open_modules: set[int] = set()  # those that are passed around, so that any name may be taken from them
        self._namespaces: list[_Namespace] = []
        self._slots: list[tuple[Any, MemberDescriptorType]] = []
        self._paths: list[tuple[PurePath, _Origin | None]] = []
        self._origin: _Origin | None = None
        self._queue: deque[tuple[Any, _Origin | None]] = deque((root, None) for root in roots)
        self._walk()

    @property
    def named_attributes(self) -> set[str]:
        """Those that the code can read, unless it can read any."""
        return set() if self._reaches_any_attribute else self._names

    def places(self) -> Iterator[tuple[Any, Callable[[Any], None]]]:
        """The value of each variable and attribute that the code can assign to, with a function that does."""
        for space in self._namespaces:
            for name in space.followed & space.members.keys():
                yield space.members[name], partial(space.assign, name)
        for instance, slot in self._slots:
            yield reflection.slot_value(instance, slot), partial(slot.__set__, instance)

    def _walk(self) -> None:
        progress = None
        while progress != (progress := (len(self.reached), len(self.expected), len(self._names))) or self._queue:
            while self._queue:
                value, self._origin = self._queue.popleft()
                self._visit(value)
                if len(self.expected) > _MOST_GUARDS:
                    raise Untraceable("it reaches too much outside data to watch")
            for space in self._namespaces:
                self._origin = space.origin
                for name in sorted(set(space.wanted()) - space.followed):
                    self._reach(self._member(space, name))
        for path, self._origin in self._paths:  # noqa: B020
            if self._reaches_any_attribute or self._names & _FILE_METHODS:
                raise self._refusal(path)
        for space in self._namespaces:
            if absent := space.followed - space.members.keys():
                self.expected.add(partial(space.members.keys().isdisjoint, absent))

    def _refusal(self, value: Any) -> Untraceable:
        name = getattr(value, "__qualname__", None) if callable(value) else None
        what = f"`{name}`" if isinstance(name, str) else f"a {type(value).__name__}"
        if self._origin is None:
            return Untraceable(f"it uses {what}, which is not known to be safe to replay")
        text, *place = self._origin
        return Untraceable(f"it uses `{text}`, which is not known to be safe to replay", *place)

    def _reach(self, *values: Any) -> None:
        for value in values:
            if not allowed.is_constant(value) and id(value) not in self.found:
                self.found.add(id(value))
                self._queue.append((value, self._origin))

    def _member(self, space: _Namespace, name: str) -> Any:
        if name not in space.followed and name in space.members:
            self.expected.add(partial(space.members.get, name, MISSING))
        space.followed.add(name)
        return space.members.get(name, MISSING)

    def _add_namespace(
        self, members: _Members, assign: Callable[[str, Any], None], wanted: Callable[[], Iterable[str]]
    ) -> _Namespace:
        self._namespaces.append(space := _Namespace(members, assign, wanted, self._origin))
        return space

    def _visit(self, value: Any) -> None:
        if id(value) in self.reached or allowed.is_constant(value):
            return
        self.reached[id(value)] = value
        kind = type(value)
        if allowed.is_allowed(value):
            self._visit_allowed(value)
        elif kind in _PARTS:
            self.has_caches |= kind is cached_property
            self._reaches_any_class |= kind is classmethod
            self._reach(*(getattr(value, part) for part in _PARTS[kind]))
        elif kind is FunctionType:
            self._visit_function(value)
        elif kind in (MethodType, BuiltinFunctionType, MethodWrapperType):
            self._visit_method(value)
        elif kind is ModuleType:
            self._open_modules.add(id(vars(value)))
            self._module(vars(value)).origin = self._origin
        elif issubclass(kind, type):
            self._visit_class(value)
        elif issubclass(kind, Handle) and reflection.package_of(kind) == "clarray":
            owner = self.arrays[id(value._holder)] = value._holder
            self.expected.add(partial(getattr, owner, "_value"))
            self.expected.add(partial(getattr, value, "_layout"))
            self.expected.add(partial(getattr, value, "_writeable"))
        elif kind is np.ndarray and not value.dtype.hasobject:
            self.hosts.append(value)
            self.expected.add_equal(lambda: (value.shape, value.dtype, value.tobytes()))
        elif kind in (Generator, RandomState):
            self.streams.append(self.expected.add(partial(getattr, value, "_stream")))
            self.expected.add(partial(getattr, value._seeds, "n_children_spawned"))
        elif allowed.is_our_wrapper(value):
            self._visit_attributes(value)
            self._reach(value.__wrapped__)
        elif kind is _CACHED_FUNCTION:
            self.has_caches = True
            self._reach(value.__wrapped__, *self.expected.add_items(partial(reflection.cached_values, value)))
        elif reflection.is_path(kind):
            self._paths.append((value, self._origin))
        else:
            self._visit_object(value)

    def _visit_allowed(self, value: Any) -> None:
        self._reaches_any_attribute |= any(value is each for each in allowed.ANY_ATTRIBUTE)
        self._reaches_any_class |= any(value is each for each in allowed.ANY_CLASS)
        self.needs_plain_numbers |= value is type
        self._names.add(getattr(value, "__name__", "shape"))  # np.sum(x) calls x.sum()

    def _visit_method(self, method: Any) -> None:
        owner = method.__self__
        if owner is None or type(owner) is ModuleType:
            raise self._refusal(method)
        self._reach(owner)
        if type(method) is MethodType and reflection.package_of(method.__func__) != "clarray":
            self._reach(method.__func__)
        else:
            self._mention(method.__name__)

    def _visit_function(self, function: FunctionType) -> None:
        if reflection.package_of(function) in ("clarray", "numpy"):
            raise self._refusal(function)
        code = self.expected.add(partial(getattr, function, "__code__"))
        origin = self._origin if reflection.is_installed(function) else None  # blame the user's line, not a library's
        found = bytecode.mentions(code)
        if found.obstacle and origin:
            raise self._refusal(function)
        if found.obstacle:
            raise Untraceable(found.obstacle[0], code.co_filename, found.obstacle[1])
        self.needs_plain_numbers |= found.catches_any  # it could catch an error that only a stand-in causes
        self.has_loops |= found.has_loops
        self.assigned |= found.assigned
        self._reaches_any_attribute |= found.matches_classes
        for part in ("__defaults__", "__kwdefaults__"):
            if getattr(function, part):
                self._reach(self.expected.add(partial(getattr, function, part)))
        self._visit_attributes(function)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        cell_value = cache(lambda name: self.expected.add(partial(reflection.cell_value, cells[name])))
        for is_global, name, attributes, line in found.references:
            self._origin = origin or _Origin(".".join((name, *attributes)), code.co_filename, line)
            if not is_global:
                value = cell_value(name)
            elif (value := self._member(self._module(function.__globals__), name)) is MISSING:
                value = vars(builtins).get(name, MISSING)
            self._follow(value, attributes)
        for name, binds_package, line in found.imports:
            self._origin = origin or _Origin(f"import {name}", code.co_filename, line)
            name = resolve_name(name, function.__globals__.get("__package__"))
            if name not in sys.modules:
                raise self._refusal(function)
            self._reach(sys.modules[name], sys.modules.get(name.partition(".")[0]) if binds_package else None)
        for name, line in found.attributes.items():
            self._origin = origin or _Origin(name, code.co_filename, line)
            self._mention(name)

    def _follow(self, value: Any, attributes: tuple[str, ...]) -> None:
        """Of `np.linalg.norm`, only the function is reached, and not the rest of those modules."""
        for name in attributes:
            if type(value) is ModuleType:
                value = self._module_member(value, name)
            else:
                self._reach(value)
                self._mention(name)
                value = None
        self._reach(value)

    def _mention(self, name: str) -> None:
        if name in allowed.FORBIDDEN_ATTRIBUTES:
            raise self._refusal(name)
        self._names.add(name)
        self._mentioned.add(name)
        self._reaches_any_attribute |= name in allowed.ANY_ATTRIBUTE_NAMES
        self._reaches_any_class |= name == "__class__"
        if name == "__array_namespace__":
            self._reach(sys.modules["clarray"])

    def _module(self, members: dict[str, Any]) -> _Namespace:
        def wanted() -> Iterable[str]:
            if id(members) not in self._open_modules:
                return ()
            names, module = self._attributes_among(members), sys.modules.get(members.get("__name__", ""))
            if "__getattr__" not in members:
                return names
            if module is None or not reflection.is_array_module(module):
                return names | {"__getattr__"}
            for name in names.intersection(getattr(module, "__all__", ())) - members.keys():
                self._reach(self._module_member(module, name))
            return names

        if id(members) not in self._modules:
            self._modules[id(members)] = self._add_namespace(members, members.__setitem__, wanted)
        return self._modules[id(members)]

    def _module_member(self, module: ModuleType, name: str) -> Any:
        members = vars(module)
        if name not in members and "__getattr__" in members:
            if not reflection.is_array_module(module):
                raise self._refusal(module)
            # NumPy imports some of its modules on demand, and clarray makes its host fallbacks so.
            found = getattr(module, name, MISSING)
            if name not in members:
                return found
        if name.startswith("__"):
            self._reach(module)
            self._mention(name)
        return self._member(self._module(members), name)

    def _attributes_among(self, members: Mapping[str, Any]) -> set[str]:
        return self._names.union(members) if self._reaches_any_attribute else self._names

    def _visit_attributes(self, function: Any) -> None:
        """Those that the user may have given a function, such as a count of calls."""
        members = vars(function)
        self._add_namespace(members, members.__setitem__, lambda: self._attributes_of_function(members))

    def _attributes_of_function(self, members: dict[str, Any]) -> set[str]:
        own = {name for name in members if self._reaches_any_attribute and not name.startswith("_")}
        return own | self._mentioned

    def _visit_class(self, kind: type) -> None:
        """Its constructors count only if the class itself is reached, since they often draw random numbers."""
        for base in (*kind.__mro__, *type(kind).__mro__):
            if id(base) in self._classes or allowed.is_allowed(base):
                continue
            if reflection.is_native(base) or reflection.package_of(base) in ("clarray", "numpy"):
                raise self._refusal(base)
            self._classes.add(id(base))
            self._names.update(vars(base).get("__dataclass_fields__", ()))
            self._add_namespace(vars(base), partial(type.__setattr__, base), partial(self._class_members, base))

    def _class_members(self, kind: type) -> Iterator[str]:
        members = vars(kind)
        constructs = self._reaches_any_class or any(
            type.__subclasscheck__(kind, each) for each in self.reached.values() if issubclass(type(each), type)
        )
        if constructs:
            fields = members.get("__dataclass_fields__", {}).values()
            makers = (part for field in fields for part in (field.default, field.default_factory))
            self._reach(*(each for each in makers if each is not dataclasses.MISSING))
        names = self._attributes_among(members) - {"_abc_impl"}
        yield from (name for name in names if not reflection.is_special(name))
        for name, member in members.items():
            is_method = callable(member) or isinstance(member, classmethod | property)
            is_called = name not in _NEVER_CALLED and (constructs or name in self._names or name not in _CONSTRUCTORS)
            if reflection.is_special(name) and is_method and is_called and not reflection.is_made_by_dataclass(member):
                self.needs_plain_numbers |= name == "__exit__"  # which can swallow errors
                yield name

    def _visit_object(self, value: Any) -> None:
        kind = type(value)
        if not all(allowed.holds_only_data(base) for base in kind.__mro__ if reflection.is_native(base)):
            raise self._refusal(value)
        self._visit_class(kind)
        if container := next((base for base in _CONTAINERS if issubclass(kind, base)), None):
            self._visit_container(value, container)
        if not reflection.is_native(kind):
            self.expected.add(partial(type, value))
        if kind.__dictoffset__:
            members = self.expected.add(partial(object.__getattribute__, value, "__dict__"))
            self._add_namespace(members, members.__setitem__, partial(self._object_attributes, members))
            if issubclass(kind, SimpleNamespace):  # its `==` and `repr` read fields that no code names
                self._reach(members)
        for slot in reflection.slots_of(kind):
            self._slots.append((value, slot))
            self._reach(self.expected.add(partial(reflection.slot_value, value, slot)))

    def _object_attributes(self, members: dict[str, Any]) -> Iterable[str]:
        if self._reaches_any_attribute:
            self._reach(members)  # as a dict, so that a new name shows too
        return {name for name in self._names if (id(members), name) not in self._taken}

    def _visit_container(self, value: Any, base: Any) -> None:
        def items() -> list[Any]:
            return [*base.keys(value), *base.values(value)] if is_mapping else [*base.__iter__(value)]

        is_mapping = issubclass(base, Mapping)
        if base in (tuple, frozenset):
            self._reach(*items())
            return
        self.containers.append(value)
        self._reach(*self.expected.add_items(items))
        if isinstance(value, defaultdict):
            self._reach(self.expected.add(partial(getattr, value, "default_factory")))
