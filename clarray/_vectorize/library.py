"""The built-in, `math`, `cmath` and NumPy functions that a vectorized function may call."""

import cmath
import math
from collections.abc import Callable, Hashable
from functools import reduce
from typing import Any

import numpy as np

from clarray._vectorize.values import Body, Value, constant, is_weak, joined, storage
from clarray.ops import dtypes, elementwise, special
from clarray.ops.dtypes import BOOL, FLOAT64
from clarray.ops.elementwise import UFUNCS

Translation = Callable[..., Value]


def as_number(body: Body, value: Value) -> Value:
    """Python's booleans are integers in arithmetic."""
    if is_weak(value.kind) or value.kind != BOOL:
        return value
    return body.new(int, value.code) if value.code else constant(int(value.constant))


def _real(body: Body, value: Value) -> Value:
    kind = storage(value.kind).kind
    if kind == "c":
        raise TypeError("a complex number where a real one is needed")
    if kind == "f":
        return value
    wide = float if is_weak(value.kind) else FLOAT64
    return body.new(wide, body.converted(value, wide)) if value.code else constant(float(value.constant))


def _complex(body: Body, real: Value, imag: Value | None = None) -> Value:
    if imag is None:
        kind = joined(real.kind, complex)
        return body.new(kind, body.converted(real, kind))
    kind = joined(_real(body, real).kind, _real(body, imag).kind, complex)
    return body.apply_map(elementwise.from_components(storage(kind)), [real, imag], kind)


def component(body: Body, value: Value, name: str) -> Value:
    if storage(value.kind).kind != "c":
        return value if name == "real" else constant(0)
    op = elementwise.component(name, storage(value.kind))
    return body.apply_map(op, [value], float if is_weak(value.kind) else None)


def power(body: Body, base: Value, exponent: Value) -> Value:
    if not exponent.code and is_weak(exponent.kind) and exponent.constant == 2:
        return body.apply("square", base if exponent.kind is int else _inexact(body, base))
    if not exponent.code and exponent.kind is int and exponent.constant < 0:
        return body.apply("power", _inexact(body, base), exponent)
    if not exponent.code or storage(joined(base.kind, exponent.kind)).kind != "i":
        return body.apply("power", base, exponent)
    # The result is an integer whatever the exponent's sign, so a fraction is cut to zero.
    is_large = body.apply("greater", body.apply("absolute", base), constant(1))
    is_fraction = body.apply("logical_and", is_large, body.apply("less", exponent, constant(0)))
    return body.select(is_fraction, constant(0), body.apply("power", base, body.apply("absolute", exponent)))


def _inexact(body: Body, value: Value) -> Value:
    return value if storage(value.kind).kind in "fc" else _real(body, value)


def _whole(name: str) -> Translation:
    def translate(body: Body, value: Value) -> Value:
        rounded = body.apply(name, _real(body, value)) if storage(value.kind).kind in "fc" else value
        return body.new(int, body.converted(rounded, int))

    return translate


def _extreme(comparison: str) -> Translation:
    def translate(body: Body, first: Value, second: Value, *rest: Value) -> Value:
        return reduce(lambda a, b: body.select(body.apply(comparison, b, a), b, a), (second, *rest), first)

    return translate


def _builtin(name: str) -> Translation:
    def translate(body: Body, value: Value) -> Value:
        value = _real(body, value)
        return body.new(value.kind, f"{name}({body.converted(value, value.kind)})")

    return translate


def _on_reals(name: str) -> Translation:
    return lambda body, *values: body.apply(name, *(_real(body, each) for each in values))


def _on_complex(name: str) -> Translation:
    return lambda body, value: body.apply(name, _complex(body, value))


def _log(body: Body, value: Value, base: Value | None = None) -> Value:
    result = body.apply("log", _real(body, value))
    return result if base is None else body.apply("divide", result, _log(body, base))


def _round(body: Body, value: Value, digits: Value | None = None) -> Value:
    if digits is None:
        return _whole("rint")(body, value)
    scale = power(body, constant(10.0), digits)
    rounded = body.apply("divide", body.apply("rint", body.apply("multiply", value, scale)), scale)
    if storage(value.kind).kind in "fc":
        return rounded
    whole = body.new(value.kind, body.converted(body.apply("rint", rounded), value.kind))
    return body.select(body.apply("less", digits, constant(0)), whole, value)


def _special(name: str) -> Translation:
    def translate(body: Body, value: Value) -> Value:
        value = _real(body, value)
        op = special.loop(name, special.result_type(name, storage(value.kind)))
        return body.apply_map(op, [value], float if is_weak(value.kind) else None)

    return translate


def _phase(body: Body, value: Value) -> Value:
    return body.apply("arctan2", *(_real(body, component(body, value, part)) for part in ("imag", "real")))


_SHARED = ("sqrt", "exp", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh", "isnan", "isinf", "isfinite")
_INVERSES = {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
_SPECIAL = ("erf", "erfc", "expit", "gamma", "gammaln", "logit")
_REAL_ONLY = ("cbrt", "exp2", "expm1", "log2", "log1p", "fabs", "hypot", "copysign", "fmod", "degrees", "radians")

_FUNCTIONS: dict[Any, Translation] = {
    **{getattr(math, name): _on_reals(_INVERSES.get(name, name)) for name in (*_SHARED, *_INVERSES, *_REAL_ONLY)},
    **{getattr(cmath, name): _on_complex(_INVERSES.get(name, name)) for name in (*_SHARED, *_INVERSES, "log")},
    **{getattr(math, name): _whole(name) for name in ("floor", "ceil", "trunc")},
    **{getattr(math, name): _builtin(name) for name in ("erf", "erfc", "lgamma")},
    math.gamma: _builtin("tgamma"),
    math.atan2: _on_reals("arctan2"),
    math.pow: _on_reals("power"),
    math.log: _log,
    math.gcd: lambda body, a, b: body.apply("gcd", a, b),
    math.lcm: lambda body, a, b: body.apply("lcm", a, b),
    math.ldexp: lambda body, a, b: body.apply("ldexp", _real(body, a), b),
    cmath.phase: _phase,
    abs: lambda body, value: body.apply("absolute", as_number(body, value)),
    min: _extreme("less"),
    max: _extreme("greater"),
    pow: power,
    round: _round,
    int: _whole("trunc"),
    float: _real,
    complex: _complex,
    bool: lambda body, value: body.new(BOOL, body.truth(value)),
    np.real: lambda body, value: component(body, value, "real"),
    np.imag: lambda body, value: component(body, value, "imag"),
    np.angle: _phase,
    np.where: Body.select,
    np.clip: lambda body, x, low, high: body.apply("minimum", body.apply("maximum", x, low), high),
}


def translation_of(function: Any) -> Translation | None:
    name, module = getattr(function, "__name__", ""), getattr(function, "__module__", None) or ""
    is_ufunc = type(function).__name__ == "ufunc"  # NumPy's, SciPy's or clarray's
    if is_ufunc and name in UFUNCS:
        return lambda body, *values: body.apply(name, *values)
    if (is_ufunc or module == "clarray.special") and name in _SPECIAL:
        return _special(name)
    if module.startswith("clarray._numpy"):
        function = getattr(np, name, None)
    if isinstance(function, type) and issubclass(function, np.number | np.bool_):
        kind = dtypes.checked(function)
        return lambda body, value: body.new(kind, body.converted(value, kind))
    return _FUNCTIONS.get(function) if isinstance(function, Hashable) else None
