"""Python numbers that may differ when a trace is replayed."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clarray.ops import elementwise
from clarray.ops.dtypes import DType
from clarray.ops.node import SCALAR, Node

# Gives a value from the numbers of one call.
Recipe = Callable[[Sequence[Any]], Any]
# A recipe, and what it must give for a trace to hold.
Condition = tuple[Recipe, Any]


def _recipe_of(function: Callable[..., Any], operands: Sequence[Any]) -> tuple[Recipe, Any]:
    """How to compute `function(*operands)` for any call, and its value in this one."""
    parts = [(each.recipe, None) if type(each) is LiveNumber else (None, each) for each in operands]
    value = function(*(each.value if type(each) is LiveNumber else each for each in operands))
    return lambda numbers: function(*[fixed if part is None else part(numbers) for part, fixed in parts]), value


def _lifted(function: Callable[..., Any], reflected: bool = False, decides: bool = False) -> Callable[..., Any]:
    def method(self: "LiveNumber", *others: Any) -> Any:
        if not all(isinstance(other, int | float | complex | np.number) for other in others):
            return NotImplemented
        return self.derive(function, (*others, self) if reflected else (self, *others), decides)

    return method


def _all_lifted(*functions: Any, decides: bool = False) -> list[Callable[..., Any]]:
    return [_lifted(function, decides=decides) for function in functions]


def _both_ways(function: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _lifted(function), _lifted(function, reflected=True)


class LiveNumber:
    """Passes for its value. Arithmetic stays live; whatever Python must decide from it becomes a condition."""

    __slots__ = ("conditions", "recipe", "value")

    def __init__(self, value: Any, recipe: Recipe, conditions: list[Condition]) -> None:
        self.value, self.recipe, self.conditions = value, recipe, conditions

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def derive(self, function: Callable[..., Any], operands: Sequence[Any], decides: bool = False) -> Any:
        recipe, value = _recipe_of(function, operands)
        if decides or type(value) not in (int, float, complex):
            self.conditions.append((recipe, value))
            return value
        if function is operator.pow:  # the one operation whose type depends on values
            self.conditions.append((lambda numbers: type(recipe(numbers)), type(value)))
        return LiveNumber(value, recipe, self.conditions)

    def fixed(self) -> Any:
        """The value, on which the trace depends from now on."""
        self.conditions.append((self.recipe, self.value))
        return self.value

    def node(self, dtype: DType) -> Node:
        scalar = Node(SCALAR, (), (), dtype, dtype.type(self.value))
        scalar.facts = {"live": self}
        # Behind an operation, so that no shortcut takes the scalar's present value for good.
        return Node(elementwise.cast(dtype), (scalar,), (), dtype)

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __divmod__, __rdivmod__ = _both_ways(divmod)
    __neg__, __pos__, __abs__, __invert__ = _all_lifted(operator.neg, operator.pos, abs, operator.invert)
    __lt__, __le__, __gt__, __ge__ = _all_lifted(operator.lt, operator.le, operator.gt, operator.ge)
    __eq__, __ne__, __bool__ = _all_lifted(operator.eq, operator.ne, bool)
    __int__, __float__, __complex__, __index__, __round__, __hash__, __repr__ = _all_lifted(
        int, float, complex, operator.index, round, hash, repr, decides=True
    )

    def __format__(self, spec: str) -> str:
        return format(self.fixed(), spec)

    def __getattr__(self, name: str) -> Any:
        getattr(self.value, name)
        return getattr(self.fixed(), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.fixed(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return getattr(ufunc, method)(*map(fixed, inputs), **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.result_type:
            return function(*(each.value if type(each) is LiveNumber else each for each in args))
        return function(*fixed(args), **{name: fixed(each) for name, each in kwargs.items()})


def fixed(value: Any) -> Any:
    """`value` with plain numbers in place of live ones."""
    if type(value) is LiveNumber:
        return value.fixed()
    return type(value)(map(fixed, value)) if type(value) in (list, tuple) else value
