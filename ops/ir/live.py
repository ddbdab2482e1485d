"""Numbers that may differ when a trace is replayed, and the arithmetic that Python did on them."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from threading import get_ident
from typing import Any

import numpy as np

from clarray.ops.ir import elementwise
from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.node import SCALAR, Node

_NUMBERS = (int, float, complex, np.number, np.bool_)
_SAME_FOR_ALL_VALUES = ("__array_priority__", "dtype", "itemsize", "nbytes", "ndim", "shape", "size")


def is_same(a: Any, b: Any) -> bool:
    """Whether one value can take the other's place. Unlike `==`, this tells 1 from 1.0, and 0.0 from -0.0."""
    if a is b:
        return True
    if (kind := type(a)) is not type(b):
        return False
    if kind is int or kind is str or kind is bytes:
        return bool(a == b)
    if kind is float or kind is complex:
        return (kind is float and a == b != 0) or repr(a) == repr(b)
    if kind is tuple:
        return len(a) == len(b) and all(map(is_same, a, b))
    return issubclass(kind, np.number) and a.dtype == b.dtype and bool(a.tobytes() == b.tobytes())


def _require(found: Any, expected: Any) -> None:
    if not is_same(found, expected):
        raise ValueError("the trace was made for another value")


def _under_error_state(errors: Any, function: Callable[..., Any], *operands: Any) -> Any:
    with np.errstate(**errors):
        return function(*operands)


class Arithmetic:
    """A straight-line program over a call's numbers, with checks of all that Python decided from them.

    Values are numbered: the inputs first, then constants and results. A replay repeats every step, used or not, so
    it meets any error that the plain function would.
    """

    def __init__(self, inputs: Sequence[Any]) -> None:
        self.inputs = [_live(value, slot, self) for slot, value in enumerate(inputs)]
        self.thread: int | None = get_ident()  # to any other thread, and once this is None, the numbers are plain
        self._errors = np.geterr()
        self._count = len(inputs)
        self._constants: list[Any] = []  # by slot, after the inputs; None for results
        self._steps: dict[tuple[Callable[..., Any], int, int | None], int] = {}  # with the slot of each result

    def _new_slot(self, constant: Any = None) -> int:
        self._constants.append(constant)
        return self._count + len(self._constants) - 1

    def slot_of(self, operand: Any) -> int:
        if not is_live(operand):
            return self._new_slot(operand)
        return int(operand.slot) if operand.arithmetic is self else self._new_slot(operand.value)

    def add(self, function: Callable[..., Any], a: Any, b: Any = None) -> int:
        """The slot of `function(a, b)`, or of `function(a)`."""
        if (errors := np.geterr()) != self._errors:
            function = partial(_under_error_state, errors, function)
        step = function, self.slot_of(a), None if b is None else self.slot_of(b)
        if step not in self._steps:
            self._steps[step] = self._new_slot()
        return self._steps[step]

    def run(self, inputs: list[Any]) -> list[Any] | None:
        """All values by slot, or None if a check or a step fails."""
        values = inputs + self._constants
        try:
            for (function, a, b), slot in self._steps.items():
                values[slot] = function(values[a]) if b is None else function(values[a], values[b])
        except Exception:
            return None
        return values


def _live(value: Any, slot: int, arithmetic: Arithmetic) -> "LiveNumber":
    return (LiveScalar if isinstance(value, np.generic) else LiveNumber)(value, slot, arithmetic)


def _lifted(function: Callable[..., Any], reflected: bool = False, decides: bool = False) -> Callable[..., Any]:
    def method(self: "LiveNumber", *others: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        if len(others) < 2 and all(isinstance(other, _NUMBERS) for other in others):
            return self.derive(function, operands, decides)
        if len(others) > 1 or (type(self) is LiveScalar and isinstance(others[0], list | tuple | range)):
            return function(*map(fixed, operands))  # NumPy's scalars take a sequence for an array
        return NotImplemented

    return method


def _all_lifted(*functions: Any, decides: bool = False) -> list[Callable[..., Any]]:
    return [_lifted(function, decides=decides) for function in functions]


def _both_ways(function: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _lifted(function), _lifted(function, reflected=True)


class LiveNumber:
    """Passes for its value. Arithmetic stays live; whatever Python must decide from it is checked at each replay."""

    __slots__ = ("_is_fixed", "arithmetic", "slot", "value")

    def __init__(self, value: Any, slot: int, arithmetic: Arithmetic) -> None:
        self.value, self.slot, self.arithmetic = value, slot, arithmetic
        self._is_fixed = False

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def derive(self, function: Callable[..., Any], operands: Sequence[Any], decides: bool = False) -> Any:
        try:
            value = function(*(each.value if is_live(each) else each for each in operands))
        except TypeError:
            raise  # which other values would too
        except Exception:
            fixed(list(operands))  # since the error may be caught
            raise
        if self.arithmetic.thread != get_ident():
            fixed(list(operands))  # another operand may be live
            return value
        result = _live(value, self.arithmetic.add(function, *operands), self.arithmetic)
        if decides or not (type(value) in (int, float, complex) or isinstance(value, np.number)):
            return result.fixed()
        if function is pow or isinstance(function, np.ufunc):  # their types can depend on values
            result.derive(type, (result,), decides=True)
        return result

    def fixed(self) -> Any:
        """The value, on which the trace depends from now on."""
        if not self._is_fixed and self.arithmetic.thread == get_ident():
            self._is_fixed = True
            self.arithmetic.add(_require, self, self.value)
        return self.value

    def node(self, dtype: DType) -> Node:
        if dtype.kind == "b" or self.arithmetic.thread != get_ident():
            return Node(SCALAR, (), (), dtype, dtype.type(self.fixed()))
        number = self.derive(dtype.type, (self,))
        scalar = Node(SCALAR, (), (), dtype, number.value)
        scalar.facts = {"live": number}
        # Behind an operation, so that no shortcut takes the scalar's present value for good.
        return Node(elementwise.cast(dtype), (scalar,), (), dtype)

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(pow)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __divmod__, __rdivmod__ = _both_ways(divmod)
    __neg__, __pos__, __abs__, __invert__ = _all_lifted(operator.neg, operator.pos, abs, operator.invert)
    __lt__, __le__, __gt__, __ge__ = _all_lifted(operator.lt, operator.le, operator.gt, operator.ge)
    __eq__, __ne__, __bool__ = _all_lifted(operator.eq, operator.ne, bool)
    __int__, __float__, __complex__, __index__, __round__, __floor__, __ceil__, __trunc__ = _all_lifted(
        int, float, complex, operator.index, round, math.floor, math.ceil, math.trunc, decides=True
    )
    __repr__, __str__ = _all_lifted(repr, str, decides=True)

    def __hash__(self) -> int:
        return hash(self.fixed())

    def __format__(self, spec: str) -> str:
        return format(self.fixed(), spec)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(self.value), (self.fixed(),)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.value, name)
        if name not in _SAME_FOR_ALL_VALUES:
            self.fixed()
        return found

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.fixed(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        is_plain_call = method == "__call__" and not kwargs and len(inputs) <= 2
        if is_plain_call and all(isinstance(each, _NUMBERS) for each in inputs):
            return self.derive(ufunc, inputs)
        if (array := _device_array_among(inputs)) is not None and (
            result := array.__array_ufunc__(ufunc, method, *inputs, **kwargs)
        ) is not NotImplemented:
            return result
        return getattr(ufunc, method)(*map(fixed, inputs), **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.result_type, np.ndim, np.shape) and not kwargs:
            return function(*(each.value if is_live(each) else each for each in args))
        if (array := _device_array_among(args)) is not None and (
            result := array.__array_function__(function, types, args, kwargs)
        ) is not NotImplemented:
            return result
        return function(*fixed(args), **{name: fixed(each) for name, each in kwargs.items()})


class LiveScalar(LiveNumber):
    """Passes for one of NumPy's scalars, which unlike Python's numbers keep their precision beside an array."""

    __slots__ = ()
    __iter__ = None  # which Python would derive from `__getitem__`

    def __getitem__(self, index: Any) -> Any:
        return self.fixed()[index]


def is_live(value: Any) -> bool:
    return type(value) is LiveNumber or type(value) is LiveScalar


def _device_array_among(values: Sequence[Any]) -> Any:
    return next((each for each in values if type(each).__module__ == "clarray"), None)


def fixed(value: Any) -> Any:
    """`value` with plain numbers in place of live ones."""
    if is_live(value):
        return value.fixed()
    return type(value)(map(fixed, value)) if type(value) in (list, tuple) else value
