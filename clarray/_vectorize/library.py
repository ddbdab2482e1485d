"""The built-in, `math`, `cmath` and NumPy functions that a vectorized function may call."""

import cmath
import math
import sys
from collections.abc import Callable, Hashable
from functools import reduce
from typing import Any

import numpy as np

from clarray._vectorize.arithmetic import as_inexact, as_number, folded, operate
from clarray._vectorize.kinds import Value, bounds_of, constant, fits, is_integer, is_weak, joined, promoted, storage
from clarray._vectorize.values import Body, helper
from clarray.ops.functions import special
from clarray.ops.ir import dtypes, elementwise
from clarray.ops.ir.dtypes import BOOL, FLOAT32, INT64, DType
from clarray.ops.ir.elementwise import UFUNCS

Translation = Callable[..., Value]


def _real(body: Body, value: Value) -> Value:
    if storage(value.kind).kind == "c":
        raise TypeError("a complex number where a real one is needed")
    return as_inexact(body, value)


def _complex(body: Body, real: Value, imag: Value | None = None) -> Value:
    if imag is None:
        kind = promoted(real.kind, complex)
        return body.new(kind, body.converted(real, kind))
    kind = promoted(_real(body, real).kind, _real(body, imag).kind, complex)
    return body.apply_map(elementwise.from_components(storage(kind)), [real, imag], kind)


def component(body: Body, value: Value, name: str) -> Value:
    if storage(value.kind).kind != "c":
        return value if name == "real" else constant(0)
    op = elementwise.component(name, storage(value.kind))
    return body.apply_map(op, [value], float if is_weak(value.kind) else None)


def _whole(name: str) -> Translation:
    def translate(body: Body, value: Value) -> Value:
        if is_integer(value.kind):
            is_wide = storage(value.kind).itemsize == 8 and not fits(bounds_of(value), int)
            return value if is_wide or value.unsigned else body.cast(value, int)
        rounded = body.apply(name, _real(body, value))

        def as_real(dtype: DType) -> str:
            return f"({body.converted(rounded, dtype)} + 0)"  # an integer is never -0.0

        # C leaves a number beyond the range undefined. The nearest integer still compares and clips rightly.
        x = body.converted(rounded, rounded.kind)
        whole = body.new(int, f"{x} >= 0x1p63f ? LONG_MAX : {x} < -0x1p63f ? LONG_MIN : (long){x}")
        return whole._replace(as_real=as_real)

    return translate


def _extreme(comparison: str) -> Translation:
    def translate(body: Body, first: Value, second: Value, *rest: Value) -> Value:
        return reduce(lambda a, b: body.select(operate(body, comparison, b, a), b, a), (second, *rest), first)

    return translate


def _operator(name: str) -> Translation:
    return lambda body, *values: operate(body, name, *(as_number(body, each) for each in values))


def _builtin(name: str) -> Translation:
    def translate(body: Body, value: Value) -> Value:
        value = _real(body, value)
        return body.new(value.kind, f"{name}({body.converted(value, value.kind)})")

    return translate


def _on_reals(name: str) -> Translation:
    return lambda body, *values: operate(body, name, *(_real(body, each) for each in values))


def _on_complex(name: str) -> Translation:
    return lambda body, value: body.apply(name, _complex(body, value))


def _log(body: Body, value: Value, base: Value | None = None) -> Value:
    result = body.apply("log", _real(body, value))
    return result if base is None else body.apply("divide", result, _log(body, base))


def _round(body: Body, value: Value, ndigits: Value | None = None) -> Value:
    if ndigits is None:
        return _whole("rint")(body, value)
    if not is_integer(ndigits.kind):
        raise TypeError("a count of digits that is no integer")
    if is_integer(value.kind):
        kind = joined(as_number(body, value))
        op, operands = helper("round_to", storage(kind) if storage(kind).itemsize == 8 else INT64, INT64), []
    else:
        kind = _real(body, value).kind
        working = np.promote_types(storage(kind), FLOAT32)
        op = helper("round_to", working, INT64, working)
        operands = [operate(body, "power", constant(10), operate(body, "absolute", as_number(body, ndigits)))]
    return body.cast(body.apply_map(op, [value, ndigits, *operands]), kind)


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
    math.gcd: _operator("gcd"),
    math.lcm: _operator("lcm"),
    math.ldexp: lambda body, a, b: body.apply("ldexp", _real(body, a), b),
    cmath.phase: _phase,
    abs: _operator("absolute"),
    min: _extreme("less"),
    max: _extreme("greater"),
    pow: _operator("power"),
    round: _round,
    int: _whole("trunc"),
    float: lambda body, value: _real(body, value)._replace(is_pythons=True),
    complex: lambda body, *parts, **named: _complex(body, *parts, **named)._replace(is_pythons=True),
    bool: lambda body, value: body.new(BOOL, body.truth(value)),
    np.real: lambda body, value: component(body, value, "real"),
    np.imag: lambda body, value: component(body, value, "imag"),
    np.angle: _phase,
    np.where: Body.select,
    np.clip: lambda body, x, low, high: operate(body, "minimum", operate(body, "maximum", x, low), high),
}


def _is_in(function: Any, *modules: str) -> bool:
    """A name alone proves nothing: users name their own functions, and decorators copy names."""
    return any(vars(sys.modules[each]).get(function.__name__) is function for each in modules if each in sys.modules)


def _folding(function: Any, translate: Translation) -> Translation:
    return lambda body, *values, **named: (not named and folded(function, *values)) or translate(body, *values, **named)


def translation_of(function: Any) -> Translation | None:
    name = getattr(function, "__name__", "")
    if name in UFUNCS and _is_in(function, "numpy", "scipy.special", "clarray"):
        return lambda body, *values: operate(body, name, *values)
    if name in _SPECIAL and _is_in(function, "scipy.special", "clarray.special"):
        return _special(name)
    if name and _is_in(function, "clarray"):
        function = getattr(np, name, None)
    if isinstance(function, type) and issubclass(function, np.number | np.bool_):
        kind = dtypes.checked(function)
        return lambda body, value: body.cast(value, kind)._replace(bounds=None)  # so it wraps, as NumPy's does
    translate = _FUNCTIONS.get(function) if isinstance(function, Hashable) else None
    return _folding(function, translate) if translate and _is_in(function, "builtins", "math", "cmath") else translate
