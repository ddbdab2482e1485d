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
from clarray._core.values.elementwise import record, write_result
from clarray._core.values.handle import Handle
from clarray._core.values.operands import WEAK
from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import BOOL, UnsupportedTypeError
from clarray.ops.ir.elementwise import UFUNCS
from clarray.ops.ir.node import SCALAR, Node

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


def _recorder(name: str, reflected: bool) -> Callable[[Handle, Any], Node | None]:
    """The commonest calls skip the general rules: with another array, or with a number that cannot overflow."""
    row = UFUNCS[name]
    loops = {} if name == "power" else row._loops
    squares = UFUNCS["square"]._loops if name == "power" and not reflected else None

    def quickly(self: Handle, other: Any) -> Node | None:
        kind = type(other)
        if kind is array.Array and not reflected:
            a = self._value if self._layout is None else self._read()
            b = other._value if other._layout is None else other._read()
            if loop := loops.get((a.dtype, b.dtype)):
                shape = a.shape if a.shape == b.shape else graph.broadcast_shapes(a.shape, b.shape)
                return Node(loop, (a, b), shape, loop.dtype)
        elif kind is float or kind is int:
            dtype = self._value.dtype if self._layout is None else self.dtype
            if kind is int and not 0 <= other < 128 and not (dtype.kind == "f" and -(2**15) < other < 2**15):
                return None
            if squares is not None and other == 2 and dtype.kind == "f" and (loop := squares.get((dtype,))):
                a = self._value if self._layout is None else self._read()
                return Node(loop, (a,), a.shape, dtype)
            if loop := loops.get((kind, dtype) if reflected else (dtype, kind)):
                a, dtype = self._value if self._layout is None else self._read(), loop.operands[not reflected]
                b = Node(SCALAR, (), (), dtype, dtype.type(other))
                return Node(loop, (b, a) if reflected else (a, b), a.shape, loop.dtype)
        return None

    return quickly


def binary(name: str, reflected: bool = False) -> Operator:
    row, quickly = UFUNCS[name], _recorder(name, reflected)
    in_numpy = _UNLIKE_THEIR_UFUNCS.get(name, row.ufunc)

    def method(self: "array.Array", other: Any) -> Any:
        try:
            if node := quickly(self, other):
                return _bare(array.Array)._owning(node)
        except BAD_INPUT as error:
            shorten(error)
            raise
        operands = (other, self) if reflected else (self, other)
        if type(other) not in WEAK:
            if labelled.has_own_rules(other):
                return labelled.left_to_owner(in_numpy, f"numpy.{name}", operands, {})
            if name in ("equal", "not_equal") and isinstance(other, str | bytes | None):
                return array.Array(graph.full(self.shape, name == "not_equal", BOOL))
            if name in ("add", "subtract") and type(other).__module__.startswith("scipy.sparse"):
                return method(self, other.toarray())  # the result is dense, and SciPy adds only NumPy's arrays
            is_count = name == "multiply" and self._is_scalar and self.dtype.kind in "iu"
            if (is_count and type(other) in (list, tuple)) or defers_to(other):
                return NotImplemented
        try:
            return array.Array(record(row, operands))
        except UnsupportedTypeError as error:
            return answer(error, in_numpy, f"numpy.{name}", operands, {})
        except BAD_INPUT as error:
            shorten(error)
            raise

    return method


def product(reflected: bool) -> Operator:
    def method(self: "array.Array", other: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        if type(other) is not array.Array:
            if defers_to(other):
                return NotImplemented
            if labelled.has_own_rules(other):
                return labelled.left_to_owner(operator.matmul, "numpy.matmul", operands, {})
        elif len(shape := self.shape) == 1 and other.shape == shape:  # the step of many a loop
            a, b = self._read(), other._read()
            if a.dtype == b.dtype:
                return _bare(array.Array)._owning(graph.dot(b, a) if reflected else graph.dot(a, b))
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
    row, plain, quickly = UFUNCS[name], binary(name), _recorder(name, reflected=False)

    def in_place(self: "array.Array", other: Any) -> Any:
        if self._is_scalar:
            return plain(self, other)
        try:
            write_result(self, quickly(self, other) or record(row, (self, other)), name)
        except UnsupportedTypeError as error:
            return answer(error, row.ufunc, f"numpy.{name}", (self, other), {"out": self})
        except BAD_INPUT as error:
            shorten(error)
            raise
        return self

    return plain, binary(name, reflected=True), in_place


def unary(name: str) -> Callable[["array.Array"], "array.Array"]:
    row = UFUNCS[name]
    return lambda self: array.Array(record(row, (self,)))
