"""Looking into Python's objects without running their code."""

import gc
import sys
from collections.abc import Iterator
from pathlib import PurePath
from types import (
    BuiltinFunctionType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

MISSING = object()
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9  # in a class's `__flags__`


def package_of(value: Any) -> str:
    """Where the code of a function, class or object comes from. `functools.wraps` does not hide that."""
    if type(value) is FunctionType:
        module = value.__globals__.get("__name__")
    else:
        module = (value if issubclass(type(value), type) else type(value)).__module__
    return str(module).partition(".")[0]


def is_path(kind: type) -> bool:
    return issubclass(kind, PurePath) and package_of(kind) == "pathlib"


def slots_of(kind: type) -> Iterator[MemberDescriptorType]:
    for base in kind.__mro__:
        if "__slots__" in vars(base):
            yield from (member for member in vars(base).values() if type(member) is MemberDescriptorType)


def slot_value(instance: Any, slot: MemberDescriptorType) -> Any:
    try:
        return slot.__get__(instance)
    except AttributeError:
        return MISSING


def cell_value(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def cached_values(function: Any) -> list[Any]:
    """The arguments and results that `functools.lru_cache` holds, which only the garbage collector is shown."""
    parts = [part for part in gc.get_referents(function) if part is not vars(function)]
    values = [each for part in parts for each in ([*part, *part.values()] if type(part) is dict else [part])]
    return sorted((each for each in values if not _is_part_of_a_cache(each)), key=id)


def _is_part_of_a_cache(value: Any) -> bool:
    kind = value if issubclass(type(value), type) else type(value)
    return kind.__module__ == "functools" and kind.__name__ in ("CacheInfo", "_lru_cache_wrapper", "_lru_list_elem")


def is_installed(function: FunctionType) -> bool:
    return "-packages" in function.__code__.co_filename or package_of(function) in sys.stdlib_module_names


def is_array_module(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] in ("clarray", "numpy")


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def is_native(kind: type) -> bool:
    """Whether the class is compiled, so that its objects can hold state that has no attribute."""
    if not kind.__flags__ & _HEAP_TYPE or kind.__flags__ & _IMMUTABLE_TYPE:
        return True
    return any(
        member.__objclass__ is kind
        if type(member) in (WrapperDescriptorType, MethodDescriptorType)
        else type(member) is BuiltinFunctionType and member.__self__ is kind
        for member in vars(kind).values()
    )


def is_made_by_dataclass(member: Any) -> bool:
    """Such methods only read and set the fields."""
    code = getattr(getattr(member, "__wrapped__", member), "__code__", None)
    return code is not None and code.co_qualname.startswith("__create_fn__.")
