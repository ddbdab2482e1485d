"""Operators outside kernels, with the types that the rules give them."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.support.namespace import unguarded
from clarray._loops.results import PYTHONS
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import DType
from clarray.ops.loops import operations
from clarray.ops.loops.frontend.rules import Rules

_PYTHONS = {
    "add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "floor_divide": "floordiv",
    "remainder": "mod", "power": "pow", "matmul": "matmul", "left_shift": "lshift", "right_shift": "rshift",
    "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor",
}  # fmt: skip
_PLAIN = {name: getattr(operator, f"__{method}__") for name, method in _PYTHONS.items()}
_IN_PLACE = {name: getattr(operator, f"__i{method}__") for name, method in _PYTHONS.items()}


def _dtype_of(value: Any) -> DType | None:
    if isinstance(value, Array | np.ndarray | np.generic):
        return value.dtype
    return dtypes.checked(type(value)) if type(value) in (bool, int, float, complex) else None


class Operations:
    key = np.s_

    def __init__(self, rules: Rules, raises_on_zero: bool) -> None:
        self._rules, self._raises_on_zero = rules, raises_on_zero

    def _converted(self, name: str, values: tuple[Any, ...], is_ufunc: bool) -> list[Any] | None:
        """Operands on which NumPy's rules give the wanted type. None if they are numbers on the host."""
        kinds = list(map(_dtype_of, values))
        if self._rules.has_weak_numbers or name == "matmul" or any(kind is None for kind in kinds):
            return list(values)
        if not any(isinstance(each, Array | np.ndarray) for each in values):
            return None
        has_arrays = is_ufunc or any(getattr(each, "ndim", 0) for each in values)
        op = (self._rules.ufunc if has_arrays else self._rules.operator)(name, kinds)
        operands = []
        for value, kind, dtype in zip(values, kinds, op.operands, strict=True):
            if isinstance(value, Array | np.ndarray):
                operands.append(
                    value if isinstance(value, Array) and kind == dtype else unguarded.asarray(value, dtype)
                )
            else:
                number = operations.converted(value, dtype)
                operands.append(number.item() if len(set(op.operands)) == 1 else number)
        return operands

    def _on_numbers(self, name: str, values: tuple[Any, ...], is_ufunc: bool) -> Any:
        op = (self._rules.ufunc if is_ufunc else self._rules.operator)(name, list(map(_dtype_of, values)))
        if name in ("divide", "floor_divide", "remainder") and not is_ufunc and self._raises_on_zero and not values[1]:
            raise ZeroDivisionError("division by zero")
        if name == "power" and op.dtype.kind == "i" and values[1] < 0:
            return int(values[0] ** values[1])
        with np.errstate(all="ignore"):
            result = operations.evaluate(op, values)
        return result.item() if op.dtype in PYTHONS else result

    def operate(self, name: str, *values: Any) -> Any:
        operands = self._converted(name, values, False)
        return self._on_numbers(name, values, False) if operands is None else _PLAIN[name](*operands)

    def ufunc(self, name: str, function: Callable[..., Any], *values: Any, **options: Any) -> Any:
        if options or len(values) != getattr(np, name).nin:
            return function(*values, **options)
        operands = self._converted(name, values, True)
        return self._on_numbers(name, values, True) if operands is None else function(*operands)

    def update(self, name: str, target: Any, change: Any) -> Any:
        if isinstance(target, np.ndarray) or (isinstance(target, Array) and not target._is_scalar):
            target[...] = self.operate(name, target, change)
            return target
        return _IN_PLACE[name](target, change) if _dtype_of(target) is None else self.operate(name, target, change)

    def item(self, owner: Any, key: Any) -> tuple[Any, Any, Any]:
        """It is read before its change is computed, which may write to it."""
        return owner, key, owner[key]

    def update_item(self, name: str, owner: Any, key: Any, old: Any, change: Any) -> None:
        is_array = isinstance(owner, Array | np.ndarray)
        owner[key] = (self.operate if is_array else self.update)(name, old, change)
