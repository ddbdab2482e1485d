"""The library's functions that are known to give just what Python's and NumPy's give, and what some need for that."""

from functools import partial
from typing import Any

import numpy as np

from clarray.ops.ir import dtypes
from clarray.ops.ir.elementwise import UFUNCS
from clarray.ops.loops.exact.arithmetic import EXACT_IN_FLOAT, LARGEST
from clarray.ops.loops.exact.objects import Objects
from clarray.ops.loops.frontend.environment import Callee
from clarray.ops.loops.frontend.library import routines
from clarray.ops.loops.frontend.library.table import dtype_of
from clarray.ops.loops.frontend.rules import NUMBA
from clarray.ops.loops.frontend.values import ARRAYS, NUMBERS, Library, Selection, Sequence, Value, View, Weak, like

_WHATEVER_THE_TYPE = {
    *UFUNCS, "abs", "prange", "ndindex",
    *(f"builtins.{name}" for name in ("abs", "divmod", "max", "min", "pow", "range")),
}  # fmt: skip
_EXACT = {
    *_WHATEVER_THE_TYPE, *(f"{name}.outer" for name in UFUNCS),
    *(name for dtype in dtypes.SUPPORTED for name in (dtype.name, dtype.type.__name__)),
    *(f"builtins.{name}" for name in ("enumerate", "reversed", "tuple", "zip")), "ndenumerate",
    "where", "clip", "round", "around", "angle", "isclose", "dtype", "finfo", "iinfo", "astype", "copy",
    "empty", "zeros", "ones", "full", "empty_like", "zeros_like", "ones_like", "full_like", "ndarray", "Array",
    "array", "asarray", "arange", "linspace", "eye", "identity", "triu", "tril", "fill",
    "concatenate", "stack", "hstack", "vstack", "column_stack", "append", "repeat", "roll", "diff", "take",
    "shape", "ndim", "transpose", "swapaxes", "expand_dims", "flip", "flatten",
    "sum", "prod", "max", "min", "amax", "amin", "any", "all", "mean", "var", "std", "ptp", "argmax", "argmin",
    "count_nonzero", "trace", "matmul", "dot", "vdot", "outer", "cross", "cumsum", "cumprod", "nonzero", "flatnonzero",
    "sort", "ndarray.sort", "searchsorted", "linalg.norm", "linalg.solve", "linalg.inv", "linalg.det",
    "linalg.cholesky",
}  # fmt: skip
_MAYBE_VIEWS = ("real", "imag", "diag", "reshape", "ravel")
_GIVING_PYTHONS = (
    "size", "item", "allclose", "array_equal", "builtins.len", "builtins.bool", "builtins.any", "builtins.all",
)  # fmt: skip
_TO_INTEGERS = ("builtins.int", "builtins.round", "math.floor", "math.ceil", "math.trunc")
_CONVERSIONS = ("builtins.float", "builtins.complex")


def _is_numpys(kinds: str, value: Value) -> bool:
    return isinstance(value, NUMBERS) and not isinstance(value, Weak) and value.dtype.kind in kinds


def _is_unusual(name: str, values: tuple[Value, ...]) -> bool:
    """Whether Python refuses these arguments, or treats them otherwise than the compiler would."""
    match name, values:
        case "builtins.range" | "builtins.round", _:
            return any(_is_numpys("b", each) for each in values)
        case "real" | "imag", [Weak(operand)]:
            return operand.dtype.kind == "b"
        case "math.trunc", [number]:
            return _is_numpys("biuf", number) and number.dtype != np.float64
        case "math.ldexp", [_, exponent]:
            return _is_numpys("biu", exponent)
        case "builtins.reversed", [items]:
            return isinstance(items, Sequence)
    return False


class NumbasCallee(Callee):
    """A function under `njit`."""

    __slots__ = ()


class Functions(Objects):
    def call(self, function: Any, *args: Value, **keywords: Value) -> Value:
        if not self.is_exact or not isinstance(function, Library):
            return super().call(function, *args, **keywords)
        name, values = function.name, tuple(map(self.present, (*function.bound, *args)))
        if function.bound and name == "conjugate" and isinstance(values[0], View):  # a real array gives itself
            return self._maybe_view(name, *values, **keywords)
        if function.bound and name == "copy" and isinstance(values[0], NUMBERS):
            return values[0]
        if _is_unusual(name, values):
            self.decline(f"`{name.rpartition('.')[2]}` of such a value")
        if name in _TO_INTEGERS or name in _CONVERSIONS or name.startswith(("math.", "cmath.")):
            return self._on_pythons(name, *values, **keywords)
        if name in _MAYBE_VIEWS:
            return self.by_case(partial(self._maybe_view, name, **keywords), *values)
        if name in _GIVING_PYTHONS:
            return self._giving_pythons(name, *values, **keywords)
        if name == "builtins.sum" and len(values) == 1 and not keywords:
            return self._sum(values[0])
        if name not in _EXACT:
            self.decline(f"`{name.removeprefix('builtins.')}`")
        values = self._checked(name, values, keywords)
        run = partial(super().call, name, **keywords)
        return run(*values) if name in _WHATEVER_THE_TYPE else self.by_case(run, *values)

    def _checked(self, name: str, values: tuple[Value, ...], keywords: dict[str, Value]) -> tuple[Value, ...]:
        """Declines the uses of a function in which NumPy's would differ."""
        first, given = values[0] if values else None, [*values, *keywords.values()]
        if name in UFUNCS and len(given) > UFUNCS[name].ufunc.nin:
            result = self.array(self.elementwise(name, *given[:-1]))
            self.check_in_place(given[-1], result)
        elif name in ("builtins.max", "builtins.min") and len(values) == 1 and not isinstance(first, tuple):
            self.decline(f"`{name[-3:]}` of an array, which treats NaNs otherwise than `numpy.{name[-3:]}`,")
        elif name in ("builtins.range", "prange"):
            for each in values:
                self.note_read(each)
        elif name in ("arange", "linspace"):
            numbers = [self.number(each) for each in given if isinstance(each, NUMBERS)]
            if any(each.dtype not in (np.int64, dtype_of(None)) for each in numbers):
                self.decline(f"this `{name}`")
        elif name == "clip" and isinstance(first, Weak):  # NumPy makes an array of it
            return first.operand, *values[1:]
        elif name in ("array", "asarray") and len(given) == 2:
            return self.storable(first, dtype_of(given[1])), *values[1:]
        return values

    def check_in_place(self, target: Value, result: Value) -> None:
        if not isinstance(target, ARRAYS) or not np.can_cast(result.dtype, target.dtype, "same_kind"):
            raise TypeError(f"a result of type {result.dtype} cannot be stored there")
        are_shaped = not any(isinstance(each, (Selection, *NUMBERS)) for each in (target, result))
        if are_shaped and len(result.shape) > len(target.shape):  # type: ignore[union-attr]
            raise ValueError("the result has more dimensions than the array that is to take it")

    def _on_pythons(self, name: str, *values: Value) -> Value:
        """The functions that turn their arguments into Python's numbers."""
        if name == "builtins.float" and isinstance(values[0], str):
            return super().call(name, *values)
        if name == "math.log" and len(values) == 2:
            return self.operator("divide", *(self._on_pythons(name, each) for each in values))
        if name == "builtins.round" and len(values) > 1:
            self.decline("`round` to digits")
        if name in _TO_INTEGERS and (number := self.number(values[0])).dtype.kind == "f":
            self.insist_fits(number, -LARGEST, LARGEST)
        if name in ("math.floor", "math.ceil") and _is_numpys("iu", values[0]):  # it goes through a float
            self.insist_fits(self.number(values[0]), -EXACT_IN_FLOAT, EXACT_IN_FLOAT)
        given = list(map(self.as_pythons, values))
        result = self.number(super().call(name, *given))
        self.require_double(result.dtype)
        if result.dtype.kind in "fc" and name not in _CONVERSIONS:
            self.insist_finite(result, *map(self.number, given))
        return self.pythons(result)

    def _giving_pythons(self, name: str, *values: Value, **keywords: Value) -> Value:
        if name in ("builtins.any", "builtins.all") and len(self.array(values[0]).shape) != 1:
            self.decline(f"`{name[-3:]}` of anything but a vector")
        result = super().call(name, *values, **keywords)
        return self.as_pythons(self.number(result) if name == "item" else result)

    def _sum(self, items: Value) -> Value:
        if isinstance(items, tuple):
            return super().call("builtins.sum", items)
        return self.call_function(Callee(routines.total), (items, self.literal(0)), {})

    def _maybe_view(self, name: str, source: Value, *args: Value, **keywords: Value) -> Value:
        """NumPy gives a view in some cases and a copy in others, which need not be those in which a kernel does."""
        result = super().call(name, source, *args, **keywords)
        if not isinstance(source, View) or not isinstance(result, ARRAYS) or result is source:
            return result
        if name in ("reshape", "ravel"):
            pairs = zip(self.placement(source)[1], self.c_strides(source.shape), strict=True)
            is_view = isinstance(result, View) and result.base.memory is source.base.memory
            if is_view and (name == "reshape" or all(self.are_equal(*pair) for pair in pairs)):
                return result
        return self.only_for_reading(self.array(result), name)

    def attribute(self, owner: Value, name: str) -> Value:
        if not self.is_exact or not isinstance(owner, ARRAYS + NUMBERS):
            return super().attribute(owner, name)
        if name in ("real", "imag", "size"):
            return (
                self.call(Library(name), owner)
                if name != "size" or isinstance(owner, ARRAYS)
                else self.decline("`size`")
            )
        if name == "flat":
            self.decline("`flat`")
        if isinstance(owner, NUMBERS):
            return self.by_case(partial(self._attribute_of_number, name), owner)
        return super().attribute(owner, name)

    def _attribute_of_number(self, name: str, number: Value) -> Value:
        if isinstance(number, Weak) or name == "T":
            self.decline(f"`{name}` of a number")
        return super().attribute(number, name)

    def routine(self, function: Any, *args: Value) -> Value:
        return self._by_numbas_rules(Callee(function), args, {})

    def call_function(self, callee: Callee, args: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
        for name in (defaults := callee.function.__kwdefaults__ or {}):
            self.environment.watch((id(defaults), name), partial(defaults.get, name))
        if not self.is_exact or not isinstance(callee, NumbasCallee):
            return super().call_function(callee, args, keywords)
        return self._with_pythons(self._by_numbas_rules(callee, args, keywords))

    def _with_pythons(self, value: Value) -> Value:
        if isinstance(value, tuple):
            return like(value, map(self._with_pythons, value))
        return self.as_pythons(value) if isinstance(value, NUMBERS) else value

    def _by_numbas_rules(self, callee: Callee, args: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
        args = self.as_numbas(self.stored(args))
        keywords = {name: self.as_numbas(self.stored(each)) for name, each in keywords.items()}
        outer, self.rules = self.rules, NUMBA
        try:
            return super().call_function(callee, args, keywords)
        finally:
            self.rules = outer
