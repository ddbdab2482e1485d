"""What a loop leaves in its variables, in the types that plain Python would.

A new array or a NumPy number belongs to clarray if it was computed from anything of clarray's, and else to NumPy.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._loops.exact.inputs import Inputs
from clarray._loops.results import numpy_view
from clarray.backends import runtime
from clarray.ops.ir.dtypes import HostArray
from clarray.ops.loops.exact import OneOf, Perhaps, Scalar
from clarray.ops.loops.exact.paths import KINDS
from clarray.ops.loops.frontend.calls import RESULT
from clarray.ops.loops.frontend.liveness import names_in
from clarray.ops.loops.translate import UNBOUND, Region

_DESCRIBING = ("shape", "size", "ndim", "dtype")
_GIVING_PYTHONS = ("len", "range", "int", "float", "bool", "complex")
_CONVERTING = ("array", "asarray", "ndenumerate")
_DEEPEST = 4
_MOST_ITEMS = 64

_Fetched = dict[int, HostArray]  # by the identity of the array that owns the elements


def _names_behind(node: ast.AST | None) -> Iterator[str]:
    """Those that decide which library an expression's value belongs to."""
    match node:
        case ast.Name(name):
            yield name
        case ast.Attribute(_, name) if name in _DESCRIBING:
            pass
        case ast.Call(ast.Name(name)) if name in _GIVING_PYTHONS:
            pass
        case ast.Call(ast.Attribute(ast.Name(library), name)) if name in _CONVERTING:
            yield library
        case ast.Subscript(owner):
            yield from _names_behind(owner)
        case ast.IfExp(_, then, otherwise):
            yield from (*_names_behind(then), *_names_behind(otherwise))
        case ast.AST():
            yield from (name for child in ast.iter_child_nodes(node) for name in _names_behind(child))


def _assignments(loop: ast.AST, with_updates: bool) -> Iterator[tuple[frozenset[str], ast.expr | None]]:
    for node in ast.walk(loop):
        match node:
            case ast.Assign(targets, source):
                yield names_in(targets, ast.Store), source
            case ast.AnnAssign(target, _, source) | ast.For(target, source):
                yield names_in([target], ast.Store), source
            case ast.AugAssign(target, _, source) if with_updates:
                yield names_in([target], ast.Store), source
            case ast.Return(source):
                yield frozenset([RESULT]), source


def _sources(loop: ast.AST, with_updates: bool) -> dict[str, set[str]]:
    """For each name that it assigns, all that its values may come from."""
    found: dict[str, set[str]] = defaultdict(set)
    for names, source in _assignments(loop, with_updates):
        for name in names:
            found[name].update([name], _names_behind(source))
    for between, its in list(found.items()):
        for sources in found.values():
            sources |= its if between in sources else set()
    return found


def _is_own(value: Any, depth: int = 0) -> bool:
    """Whether it is clarray's, or holds or names something that is."""
    kind = type(value)
    if issubclass(kind, ModuleType):
        return bool(value.__name__.partition(".")[0] == "clarray")
    if kind is FunctionType and str(value.__module__).partition(".")[0] not in ("clarray", "numpy"):
        parts = [value.__globals__.get(name) for name in value.__code__.co_names]
    elif kind is MethodType:
        parts = [value.__func__, value.__self__]
    elif kind is partial:
        parts = [value.func, value.args, value.keywords]
    elif issubclass(kind, tuple | list | dict):
        parts = list(value.values() if issubclass(kind, dict) else value[:_MOST_ITEMS])
    elif (package := str(value.__module__ if kind is FunctionType else kind.__module__)).startswith("clarray"):
        return not package.startswith(("clarray.ops", "clarray._jit", "clarray._loops"))
    else:
        parts = list(getattr(value, "__dict__", {}).values())
    return depth < _DEEPEST and any(_is_own(each, depth + 1) for each in parts[:_MOST_ITEMS])


class Outputs:
    def __init__(self, region: Region) -> None:
        self._region = region

    @cached_property
    def _sources(self) -> dict[bool, dict[str, set[str]]]:
        """For numbers, and for arrays, which stay what they are when they are updated."""
        return {is_number: _sources(self._region.statements[0], is_number) for is_number in (True, False)}

    def _is_own(self, name: str, is_number: bool, given: Mapping[str, Any]) -> bool:
        outside = self._region.function.__globals__
        return any(_is_own(given.get(each, outside.get(each))) for each in self._sources[is_number][name] | {name})

    def has_own(self, given: Mapping[str, Any]) -> bool:
        return any(self._is_own(name, True, given) for name in (RESULT, *(self._region.outputs or ())))

    def returned(self, value: Any, given: Mapping[str, Any], inputs: Inputs) -> Any:
        return self._finished(RESULT, given, inputs, {}, value)

    def assigned(self, values: tuple[Any, ...], given: Mapping[str, Any], inputs: Inputs) -> dict[str, Any]:
        pairs = zip(self._region.outputs or (), values, strict=True)
        fetched: _Fetched = {}
        found = {name: self._finished(name, given, inputs, fetched, value) for name, value in pairs}
        return {name: value for name, value in found.items() if value is not UNBOUND}

    def _finished(self, name: str, given: Mapping[str, Any], inputs: Inputs, fetched: _Fetched, value: Any) -> Any:
        finish = partial(self._finished, name, given, inputs, fetched)
        match value:
            case Perhaps(is_there, inner, otherwise):
                return finish(inner) if is_there else otherwise
            case OneOf(tag, number, _) if isinstance(KINDS[tag], type):
                return KINDS[tag](number if KINDS[tag] is complex else number.real)
            case OneOf(tag, _, scalar):
                return _in_type(finish(scalar), KINDS[tag])
            case Scalar(array) if type(array) is np.ndarray:
                return array[()]
            case Scalar(array):
                return Array(array._read()) if self._is_own(name, True, given) else runtime.fetch(array._read())[()]
            case tuple():
                return tuple.__new__(type(value), map(finish, value))
            case list():
                return list(map(finish, value))
        is_new = type(value) is Array and not any(span.owner is value._root for span in inputs.spans)
        return _as_numpys(value, fetched) if is_new and not self._is_own(name, False, given) else value


def _as_numpys(array: Array, fetched: _Fetched) -> HostArray:
    """Results that share memory on the device share it on the host too."""
    if id(root := array._root) not in fetched:
        fetched[id(root)] = np.asarray(runtime.fetch(root._read()), order="C")
    return fetched[id(root)] if array is root else numpy_view(fetched[id(root)], array._where())


def _in_type(number: Any, dtype: Any) -> Any:
    return number if number.dtype == dtype else (number if dtype.kind == "c" else number.real).astype(dtype)
