"""Python's operators, as methods for `Array`."""

import datetime
import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from clarray._core import array
from clarray._core.interop import labelled
from clarray._core.interop.boundary import answer, unguarded
from clarray._core.support.tracebacks import BAD_INPUT, shorten
from clarray._core.values.elementwise import record_arrays, record_one, record_two, write_result
from clarray._core.values.handle import Handle
from clarray._core.values.operands import NUMBERS
from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import BOOL, UnsupportedTypeError
from clarray.ops.ir.elementwise import UFUNCS
from clarray.ops.ir.node import Node

Operator = Callable[["array.Array", Any], "array.Array"]

_bare = object.__new__

# A matrix gives `*` another meaning, and arrays of unrelated types are unequal where the ufunc raises.
_UNLIKE_THEIR_UFUNCS: dict[str, Callable[..., Any]] = {
    "multiply": operator.mul,
    "equal": operator.eq,
    "not_equal": operator.ne,
}


def defers_to(other: object) -> bool:
    """Whether the other operand should get its turn, as for NumPy's own operators."""
    if isinstance(other, Handle | np.ndarray | np.generic | int | float | complex | list | tuple | range):
        return False
    if hasattr(other, "__array_priority__"):
        return True
    is_element = isinstance(other, numbers.Number | datetime.timedelta)  # NumPy makes arrays of such objects
    return getattr(other, "__array_ufunc__", is_element or None) is None


def outranks_arrays(other: object) -> bool:
    """Whether NumPy's in-place operators give way to it, as to a sparse matrix. Python then tries the plain ones."""
    return getattr(other, "__array_priority__", 0) > 0 and not hasattr(other, "__array_ufunc__")


def binary(name: str, reflected: bool = False) -> Operator:
    row = UFUNCS[name]
    in_numpy = _UNLIKE_THEIR_UFUNCS.get(name, row.ufunc)
    is_plain = not reflected and name != "power"

    def method(self: "array.Array", other: Any) -> Any:
        is_array = type(other) is type(self)
        if not is_array and type(other) not in NUMBERS:
            if labelled.has_own_rules(other):
                operands = (other, self) if reflected else (self, other)
                return labelled.left_to_owner(in_numpy, f"numpy.{name}", operands, {})
            if name in ("equal", "not_equal") and isinstance(other, str | bytes | None):
                return array.Array(graph.full(self.shape, name == "not_equal", BOOL))
            if name in ("add", "subtract") and type(other).__module__.startswith("scipy.sparse"):
                return method(self, other.toarray())  # the result is dense, and SciPy adds only NumPy's arrays
            is_count = name == "multiply" and self._is_scalar and self.dtype.kind in "iu"
            if (is_count and type(other) in (list, tuple)) or defers_to(other):
                return NotImplemented
        try:
            if is_array and is_plain:
                return _bare(array.Array)._owning(record_arrays(row, self, other))
            return _bare(array.Array)._owning(record_two(row, self, other, reflected))
        except UnsupportedTypeError as error:
            return answer(error, in_numpy, f"numpy.{name}", (other, self) if reflected else (self, other), {})
        except BAD_INPUT as error:
            shorten(error)
            raise

    return method


def _dot_of_vectors(first: Handle, second: Handle) -> Node | None:
    """The step of many a loop, if these are vectors of one length and type."""
    if len(first.shape) == len(second.shape) == 1:
        a, b = first._read(), second._read()
        if a.shape == b.shape and a.dtype is b.dtype:
            return graph.dot(a, b)
    return None


def product(reflected: bool) -> Operator:
    def method(self: "array.Array", other: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        if type(other) is not array.Array:
            if defers_to(other):
                return NotImplemented
            if labelled.has_own_rules(other):
                return labelled.left_to_owner(operator.matmul, "numpy.matmul", operands, {})
        elif node := _dot_of_vectors(self, other):
            return _bare(array.Array)._owning(node)
        try:
            return unguarded.matmul(*operands)
        except UnsupportedTypeError as error:
            return answer(error, operator.matmul, "numpy.matmul", operands, {})
        except BAD_INPUT as error:
            shorten(error)
            raise

    return method


def forms(name: str) -> tuple[Operator, Operator, Operator]:
    """The plain, reflected and in-place forms."""
    row, plain = UFUNCS[name], binary(name)

    def in_place(self: "array.Array", other: Any) -> Any:
        if self._window is None and not self._value.shape:  # a scalar is immutable
            return plain(self, other)
        try:
            write_result(self, record_two(row, self, other), name)
        except UnsupportedTypeError as error:
            if outranks_arrays(other):
                return NotImplemented
            return answer(error, row.ufunc, f"numpy.{name}", (self, other), {"out": self})
        except BAD_INPUT as error:
            shorten(error)
            raise
        return self

    return plain, binary(name, reflected=True), in_place


def unary(name: str) -> Callable[["array.Array"], "array.Array"]:
    row = UFUNCS[name]
    return lambda self: _bare(array.Array)._owning(record_one(row, self))
