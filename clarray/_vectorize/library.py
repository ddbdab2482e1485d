"""The functions of numbers whose types differ from those in `njit`. All others are the front end's own."""

import builtins
import cmath
import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from clarray._vectorize.arithmetic import as_inexact, as_number, folded, helper, operate
from clarray._vectorize.conversions import Conversions
from clarray._vectorize.rules import are_integers, bounds_of, fits, is_weak, joined, kind_of, noted, notes_of, promoted
from clarray.ops.functions import special
from clarray.ops.ir import dtypes, elementwise
from clarray.ops.ir.dtypes import FLOAT32, INT64, DType
from clarray.ops.ir.elementwise import UFUNCS, Map
from clarray.ops.loops.frontend.library import table
from clarray.ops.loops.frontend.rules import storage
from clarray.ops.loops.frontend.values import Value
from clarray.ops.loops.operands import HIGHEST, LOWEST, Operand, constant


def _real(t: Conversions, value: Value) -> Value:
    if storage(kind_of(value)).kind == "c":
        raise TypeError("a complex number where a real one is needed")
    return as_inexact(t, value)


def _complex(t: Conversions, real: Value, imag: Value = None) -> Value:
    if imag is None:
        return t.converted(real, promoted(kind_of(real), complex))
    kind = promoted(kind_of(_real(t, real)), kind_of(_real(t, imag)), complex)
    return t.converted(t.apply_map(elementwise.from_components(storage(kind)), real, imag), kind)


def _part(position: int, t: Conversions, val: Value) -> Value:
    if storage(kind_of(val)).kind != "c":
        return t.literal(0) if position else val
    part = t.parts(t.number(val))[position]
    return t.converted(part, float) if is_weak(kind_of(val)) else part


@cache
def _nearest_integer(dtype: DType) -> Map:
    """C leaves a number beyond the range undefined. The nearest integer still compares and clips rightly."""

    def on_host(x: Any) -> int:
        return int(x) if abs(float(x)) < 2.0**63 else HIGHEST if x > 0 else LOWEST

    code = "{0} >= 0x1p63f ? LONG_MAX : {0} >= -0x1p63f ? (long){0} : LONG_MIN"
    return Map("int", on_host, (dtype,), INT64, code)


def _whole(name: str, t: Conversions, value: Value) -> Value:
    if are_integers(value):
        is_wide = storage(kind_of(value)).itemsize == 8 and not fits(bounds_of(value), int)
        return value if is_wide or notes_of(value).unsigned else t.retyped(value, int)
    rounded = t.number(t.apply(name, _real(t, value)))

    def as_real(dtype: DType) -> Operand:
        return t.exactly("add", t.cast(rounded, dtype), constant(0, dtype))  # an integer is never -0.0

    return noted(t.pythons(t.compute(_nearest_integer(rounded.dtype), rounded)), as_real=as_real)


def _ufunc(name: str, t: Conversions, *values: Value) -> Value:
    return operate(t, name, *values)


def _on_reals(name: str, t: Conversions, *values: Value) -> Value:
    return operate(t, name, *(_real(t, each) for each in values))


def _on_complex(name: str, t: Conversions, value: Value) -> Value:
    return t.apply(name, _complex(t, value))


def _in_own_precision(name: str, t: Conversions, value: Value) -> Value:
    value = _real(t, value)
    return t.converted(table.FUNCTIONS[name](t, value), kind_of(value))


def _special(name: str, t: Conversions, value: Value) -> Value:
    value = _real(t, value)
    result = t.apply_map(special.loop(name, special.result_type(name, storage(kind_of(value)))), value)
    return t.converted(result, float) if is_weak(kind_of(value)) else result


def _scalar_type(dtype: DType, t: Conversions, value: Value) -> Value:
    return noted(t.converted(value, dtypes.checked(dtype)))  # with no bounds, so that it wraps as NumPy's does


def _log(t: Conversions, value: Value, base: Value = None) -> Value:
    result = t.apply("log", _real(t, value))
    return result if base is None else t.apply("divide", result, _log(t, base))


def _round_on_host(number: Any, digits: Any, _: Any = None) -> Any:
    return round(number.item(), max(int(digits), -400))


def _round(t: Conversions, number: Value, ndigits: Value = None) -> Value:
    if ndigits is None:
        return _whole("rint", t, number)
    if not are_integers(ndigits):
        raise TypeError("a count of digits that is no integer")
    if are_integers(number):
        kind = joined(as_number(t, number))
        wide = storage(kind) if storage(kind).itemsize == 8 else INT64
        return t.converted(t.apply_map(helper("round_to", _round_on_host, wide, wide, INT64), number, ndigits), kind)
    kind = kind_of(_real(t, number))
    working = np.promote_types(storage(kind), FLOAT32)
    unit = operate(t, "power", t.literal(10), operate(t, "absolute", as_number(t, ndigits)))
    op = helper("round_to", _round_on_host, working, working, INT64, working)
    return t.converted(t.apply_map(op, number, ndigits, unit), kind)


def _phase(t: Conversions, z: Value) -> Value:
    return t.apply("arctan2", _real(t, _part(1, t, z)), _real(t, _part(0, t, z)))


def _clip(t: Conversions, a: Value, a_min: Value = None, a_max: Value = None) -> Value:
    a = a if a_min is None else operate(t, "maximum", a, a_min)
    return a if a_max is None else operate(t, "minimum", a, a_max)


def _folding(function: Any, translate: Callable[..., Value], t: Conversions, *values: Value, **named: Value) -> Value:
    return (not named and folded(t, function, *values)) or translate(t, *values, **named)


_RENAMED = {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")}
_RENAMED["pow"] = "power"


def _ufuncs_of(module: Any, translate: Callable[..., Value]) -> dict[Any, Callable[..., Value]]:
    named = {function: _RENAMED.get(name, name) for name, function in vars(module).items() if callable(function)}
    # The remainder of `math` is IEEE's, and not NumPy's.
    return {
        function: partial(translate, name) for function, name in named.items() if name in UFUNCS.keys() - {"remainder"}
    }


_PYTHONS: dict[Any, Callable[..., Value]] = {
    **_ufuncs_of(math, _on_reals),
    **_ufuncs_of(cmath, _on_complex),
    **{each: partial(_whole, each.__name__) for each in (math.floor, math.ceil, math.trunc)},
    **{
        each: partial(_in_own_precision, f"math.{each.__name__}")
        for each in (math.erf, math.erfc, math.gamma, math.lgamma)
    },
    math.log: _log,
    math.gcd: lambda t, a, b: t.operator("gcd", a, b),
    math.lcm: lambda t, a, b: t.operator("lcm", a, b),
    math.ldexp: lambda t, a, b: t.apply("ldexp", _real(t, a), b),
    cmath.phase: _phase,
    builtins.round: _round,
    int: partial(_whole, "trunc"),
    float: lambda t, value: noted(_real(t, value), is_pythons=True),
    complex: lambda t, *parts, **named: noted(_complex(t, *parts, **named), is_pythons=True),
}

# By the front end's names.
FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{f"{each.__module__}.{each.__name__}": partial(_folding, each, own) for each, own in _PYTHONS.items()},
    **{name: partial(_ufunc, name) for name in UFUNCS},
    **{f"special.{name}": partial(_ufunc, name) for name in ("cbrt", "exp2", "expm1", "log1p")},
    **{f"special.{name}": partial(_special, name) for name in ("erf", "erfc", "expit", "gamma", "gammaln", "logit")},
    **{np.dtype(code).type.__name__: partial(_scalar_type, np.dtype(code)) for code in "?bhilqBHILQefdFD"},
    "real": partial(_part, 0),
    "imag": partial(_part, 1),
    "angle": _phase,
    "where": Conversions.chosen,
    "clip": _clip,
}
