"""Symbols for the numbers that a user gives to a jitted function, which may differ when its trace is replayed."""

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
from clarray.ops.ir.symbols import Log, Symbol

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


def _under_error_state(errors: Any, function: Callable[..., Any], *operands: Any) -> Any:
    with np.errstate(**errors):
        return function(*operands)


class Arithmetic(Log):
    """The log of one traced call. A replay repeats every step, so it meets any error that the plain function would."""

    keeps_unused = True

    def __init__(self, inputs: Sequence[Any]) -> None:
        super().__init__(tuple(inputs))
        self.thread: int | None = get_ident()  # to any other thread, and once this is None, the numbers are plain
        self._errors = np.geterr()
        self._wanted: list[Any] = []

    def _class_for(self, value: Any) -> type[Symbol]:
        return LiveScalar if isinstance(value, np.generic) else LiveNumber

    def has(self, number: Any) -> bool:
        return is_live(number) and number.log is self

    def _own(self, number: Any) -> Any:
        return number.value if is_live(number) and number.log is not self else number

    def call(self, function: Callable[..., Any], operands: Sequence[Any], value: Any) -> Any:
        if (errors := np.geterr()) != self._errors:
            function = partial(_under_error_state, errors, function)
        return super().call(function, list(map(self._own, operands)), value)

    def place_of(self, number: Any) -> int:
        """Where a replay will find this number among the results of `finished`."""
        self._wanted.append(self._own(number))
        return len(self._wanted) - 1

    def finished(self) -> Callable[[list[Any]], Sequence[Any] | None]:
        """A function from other inputs to the wanted numbers, or to None if a guard or a step fails."""
        self.thread, bind = None, self.compiled(tuple(self._wanted))

        def numbers_for(inputs: list[Any]) -> Any:
            try:
                return bind(inputs)
            except Exception:
                return None

        return numbers_for


def _unary(*functions: Any, decides: bool = False) -> list[Callable[..., Any]]:
    def lifted(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda self: self.derive(function, (self,), decides)

    return list(map(lifted, functions))


class LiveNumber(Symbol):
    """A symbol that passes for its value in any code, with the types and errors of Python's and NumPy's arithmetic."""

    __slots__ = ()
    log: Arithmetic

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def derive(self, function: Callable[..., Any], operands: Sequence[Any], decides: bool = False) -> Any:
        """`function(*operands)`: a live number, unless it is no number or Python `decides` by it."""
        try:
            value = function(*(each.value if is_live(each) else each for each in operands))
        except TypeError:
            raise  # which other values would too
        except Exception:
            fixed(list(operands))  # since the error may be caught
            raise
        if self.log.thread != get_ident():
            fixed(list(operands))  # another operand may be live
            return value
        result = self.log.call(function, operands, value)
        if decides or not (type(value) in (int, float, complex) or isinstance(value, np.number)):
            return result.fixed()
        if function is operator.pow or isinstance(function, np.ufunc):  # their types can depend on values
            result.derive(type, (result,), decides=True)
        return result

    def fixed(self) -> Any:
        if self.log.thread == get_ident():
            self.log.require("{}({}, {})", (is_same, self, self.value))
        return self.value

    def combined(self, function: Callable[[Any, Any], Any], other: Any, is_reflected: bool = False) -> Any:
        operands = (other, self) if is_reflected else (self, other)
        if isinstance(other, _NUMBERS):
            return self.derive(function, operands)
        if type(self) is LiveScalar and isinstance(other, list | tuple | range):
            return function(*map(fixed, operands))  # NumPy's scalars take a sequence for an array
        return NotImplemented

    def compared(self, function: Callable[[Any, Any], Any], other: Any) -> Any:
        return self.combined(function, other)

    def node(self, dtype: DType) -> Node:
        if dtype.kind == "b" or self.log.thread != get_ident():
            return Node(SCALAR, (), (), dtype, dtype.type(self.fixed()))
        number = self.derive(dtype.type, (self,))
        scalar = Node(SCALAR, (), (), dtype, number.value)
        scalar.facts = {"live": number}
        # Behind an operation, so that no shortcut takes the scalar's present value for good.
        return Node(elementwise.cast(dtype), (scalar,), (), dtype)

    __neg__, __pos__, __abs__, __invert__ = _unary(operator.neg, operator.pos, abs, operator.invert)
    __bool__, __int__, __float__, __complex__, __index__, __floor__, __ceil__, __trunc__, __repr__, __str__ = _unary(
        bool, int, float, complex, operator.index, math.floor, math.ceil, math.trunc, repr, str, decides=True
    )

    def __ne__(self, other: object) -> Any:
        return self.combined(operator.ne, other)

    def __divmod__(self, other: Any) -> Any:
        return self.combined(divmod, other)

    def __rdivmod__(self, other: Any) -> Any:
        return self.combined(divmod, other, is_reflected=True)

    def __pow__(self, other: Any, modulus: Any = None) -> Any:
        return self.combined(operator.pow, other) if modulus is None else pow(*fixed([self, other, modulus]))

    def __round__(self, *digits: Any) -> Any:
        return self.derive(round, (self, *digits), decides=True)

    @property
    def bit_length(self) -> Any:
        return self.fixed().bit_length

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
