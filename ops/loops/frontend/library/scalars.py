"""Python's built-in functions, `math`, `cmath`, and NumPy's functions of single elements."""

import builtins
from functools import partial, reduce
from typing import Any

import numpy as np

from clarray.ops.functions import special
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import INT64, DType
from clarray.ops.ir.elementwise import TRANSCENDENTAL, UFUNCS, Map
from clarray.ops.loops.frontend.arrays import Component
from clarray.ops.loops.frontend.composites import Maybe, Rows, Table
from clarray.ops.loops.frontend.library import routines
from clarray.ops.loops.frontend.library.table import FUNCTIONS, dtype_of, known_as
from clarray.ops.loops.frontend.statements import Statements
from clarray.ops.loops.frontend.values import (
    ARRAYS,
    NUMBERS,
    SHAPED,
    Lazy,
    Library,
    List,
    Listed,
    Value,
    View,
    Weak,
    kind_of,
)
from clarray.ops.loops.operands import FALSE, TRUE, ZERO, Operand, constant


def _ufunc(name: str, t: Statements, *args: Value, out: Value = None) -> Value:
    count = UFUNCS[name].ufunc.nin
    if not count <= len(args) <= count + 1:
        raise TypeError(f"{name} takes {count} operands")
    result, target = t.elementwise(name, *args[:count]), args[count] if args[count:] else out
    if target is None:
        return result
    t.assign(t.view(target), result)
    return target


def _as_real(t: Statements, value: Value) -> Value:
    if t.number(value).dtype.kind == "c":
        raise TypeError("a complex number where a real one is needed")
    return t.converted(value, t.rules.real(kind_of(value)))


def _as_complex(t: Statements, value: Value) -> Value:
    dtype = t.number(value).dtype
    return t.converted(value, np.dtype(dtypes.promoted(dtype, 1j)) if dtype.kind in "fc" else dtypes.checked(complex))


def _on_reals(name: str, t: Statements, *args: Value) -> Value:
    return t.pythons(t.ufunc(name, *(_as_real(t, each) for each in args)))


def _on_complex(name: str, t: Statements, value: Value) -> Value:
    return t.pythons(t.ufunc(name, _as_complex(t, value)))


def _whole(name: str, t: Statements, value: Value) -> Value:
    number = t.number(value)
    if number.dtype.kind == "c":
        raise TypeError("a complex number where a real one is needed")
    if number.dtype.kind == "f" and name != "trunc":
        number = t.exactly(name, number)
    return t.pythons(number if number.dtype == np.uint64 else t.cast(number, INT64))


_BUILTIN_MAPS: dict[tuple[str, DType], Map] = {}


def _builtin(name: str, scipys: str, t: Statements, value: Value) -> Value:
    x = t.number(_as_real(t, value))
    made = Map(name, special.in_scipy(scipys), (x.dtype,), x.dtype, f"{name}({{0}})", TRANSCENDENTAL)
    return t.pythons(t.compute(_BUILTIN_MAPS.setdefault((name, x.dtype), made), x))


def _special(name: str, t: Statements, value: Value) -> Value:
    return t.mapped(lambda x: t.applied(special.loop(name, special.result_type(name, t.number(x).dtype)), x), value)


def _scalar_type(dtype: DType, t: Statements, value: Value) -> Value:
    if isinstance(value, View) and value.shape and value.dtype == dtype:  # as `asarray` does
        return value
    return t.mapped(lambda x: t.converted(x, dtypes.checked(dtype)), value)


_SHARED = ("sqrt", "exp", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh", "isnan", "isinf", "isfinite")
_INVERSES = {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
_REAL_ONLY = ("cbrt", "exp2", "expm1", "log2", "log1p", "fabs", "hypot", "copysign", "fmod", "degrees", "radians")
_RENAMED = {**_INVERSES, "atan2": "arctan2", "pow": "power", "nextafter": "nextafter"}

FUNCTIONS |= {name: partial(_ufunc, name) for name in UFUNCS}
FUNCTIONS |= {
    f"math.{name}": partial(_on_reals, _RENAMED.get(name, name)) for name in (*_SHARED, *_RENAMED, *_REAL_ONLY)
}
FUNCTIONS |= {
    f"cmath.{name}": partial(_on_complex, _INVERSES.get(name, name)) for name in (*_SHARED, *_INVERSES, "log")
}
FUNCTIONS |= {f"math.{name}": partial(_whole, name) for name in ("floor", "ceil", "trunc")}
FUNCTIONS |= {f"math.{name}": partial(_builtin, name, name) for name in ("erf", "erfc")}
FUNCTIONS |= {"math.gamma": partial(_builtin, "tgamma", "gamma"), "math.lgamma": partial(_builtin, "lgamma", "gammaln")}
FUNCTIONS |= {
    f"special.{name}": partial(_special, name) for name in ("erf", "erfc", "expit", "gamma", "gammaln", "logit")
}
FUNCTIONS |= {
    name: partial(_scalar_type, dtype) for dtype in dtypes.SUPPORTED for name in (dtype.name, dtype.type.__name__)
}
FUNCTIONS |= {"abs": FUNCTIONS["absolute"], "builtins.int": partial(_whole, "trunc"), "longlong": FUNCTIONS["int64"]}


@known_as("math.log")
def log(t: Statements, x: Value, base: Value = None) -> Value:
    result = _on_reals("log", t, x)
    return result if base is None else t.operator("divide", result, log(t, base))


@known_as("math.gcd")
def gcd(t: Statements, a: Value, b: Value) -> Value:
    return t.operator("gcd", a, b)


@known_as("math.ldexp")
def ldexp(t: Statements, x: Value, exponent: Value) -> Value:
    return t.pythons(t.ufunc("ldexp", _as_real(t, x), t.integer(exponent)))


@known_as("builtins.float")
def to_float(t: Statements, value: Value) -> Value:
    return t.literal(float(value)) if isinstance(value, str) else _as_real(t, value)


@known_as("builtins.bool")
def to_bool(t: Statements, value: Value) -> Value:
    return t.is_true(value)


@known_as("builtins.complex")
def to_complex(t: Statements, real: Value, imag: Value = None) -> Value:
    if imag is None:
        return t.pythons(t.number(_as_complex(t, real)))
    a, b = (t.number(_as_real(t, each)) for each in (real, imag))
    return t.pythons(t.joined_parts(a, b, dtypes.promoted(a.dtype, b.dtype, 1j)))


@known_as("builtins.abs")
def absolute(t: Statements, value: Value) -> Value:
    return t.operate("absolute", value)


@known_as("builtins.pow")
def power(t: Statements, base: Value, exponent: Value) -> Value:
    return t.operate("power", base, exponent)


@known_as("builtins.divmod", "divmod")
def divide_with_rest(t: Statements, a: Value, b: Value) -> Value:
    return t.operate("floor_divide", a, b), t.operate("remainder", a, b)


def _rounded(t: Statements, value: Value, digits: Value) -> Operand:
    x = t.number(value)
    if x.dtype.kind != "f":
        if x.dtype.kind == "c" or not t.holds(t.integer(digits)):
            t.decline("this `round`")
        return x
    power, count = UFUNCS["power"].resolve((x.dtype, x.dtype)), t.integer(digits)
    scale = t.applied(power, constant(10, x.dtype), t.exactly("absolute", count))  # since 0.1 is not exact

    def rounded(there: str, back: str) -> Operand:
        scaled = t.exactly(there, x, scale)
        return t.select(t.exactly("isfinite", scaled), t.exactly(back, t.exactly("rint", scaled), scale), x)

    return t.select(t.compare("less", count, ZERO), rounded("divide", "multiply"), rounded("multiply", "divide"))


@known_as("builtins.round")
def round_number(t: Statements, number: Value, ndigits: Value = None) -> Value:
    if ndigits is None:
        return _whole("rint", t, number)
    return t.converted(_rounded(t, number, ndigits), kind_of(number))


@known_as("round", "around")
def round_elements(t: Statements, a: Value, decimals: Value = None) -> Value:
    return t.mapped(lambda x: _rounded(t, x, t.literal(0) if decimals is None else decimals), a)


def _extreme(is_larger: bool, t: Statements, *args: Value) -> Value:
    items = args[0] if len(args) == 1 else args
    if not isinstance(items, tuple):
        t.require((items := t.sequence(items)).count - 1, ValueError, "an empty sequence has no extreme")
        return t.routine(routines.largest if is_larger else routines.smallest, items)

    def better(best: Value, item: Value) -> Value:
        if not isinstance(best, tuple):
            return t.pick(is_larger, best, item)
        return t.either_of(t.operate("greater" if is_larger else "less", item, best), lambda: item, lambda: best)

    return reduce(better, items)


FUNCTIONS |= {"builtins.max": partial(_extreme, True), "builtins.min": partial(_extreme, False)}


def _part(position: int, t: Statements, val: Value) -> Value:
    if isinstance(val, NUMBERS):
        part = t.parts(t.number(val))[position]
        return t.pythons(part) if isinstance(val, Weak) else part
    if position == 0 and val.dtype.kind != "c":
        return val
    parts = t.mapped(partial(_part, position, t), val)
    if not isinstance(val, View) or val.dtype.kind != "c" or not isinstance(parts, Lazy):
        return parts
    return Component(parts.shape, parts.dtype, parts.at, parts.unit_axis, True, whole=val, position=position)


FUNCTIONS |= {"real": partial(_part, 0), "imag": partial(_part, 1)}


@known_as("angle", "cmath.phase")
def angle(t: Statements, z: Value) -> Value:
    return t.mapped(lambda x: t.ufunc("arctan2", *t.parts(t.number(x))[::-1]), z)


@known_as("where")
def where(t: Statements, condition: Value, *choices: Value) -> Value:
    def choose(test: Value, *pair: Value) -> Operand:
        kind = t.rules.joined([kind_of(each) for each in pair])
        a, b = (t.number(t.converted(each, kind)) for each in pair)
        return t.select(t.truth(test), a, b)

    return t.mapped(choose, condition, *choices) if choices else t.call("nonzero", condition)


@known_as("clip")
def clip(t: Statements, a: Value, a_min: Value = None, a_max: Value = None) -> Value:
    """Numbers as limits leave an array its type, in Numba as in NumPy."""
    result = t.mapped(lambda x: x, a) if a_min is None else t.elementwise("maximum", a, a_min)
    result = result if a_max is None else t.elementwise("minimum", result, a_max)
    if t.rules.has_weak_numbers or not isinstance(a, ARRAYS) or any(isinstance(x, SHAPED) for x in (a_min, a_max)):
        return result
    is_alike = result.dtype.kind.replace("u", "i") == a.dtype.kind.replace("u", "i")
    return t.call("astype", result, a.dtype) if is_alike else result


@known_as("dtype")
def dtype(t: Statements, dtype: Value) -> Value:
    return dtype_of(dtype)


@known_as("finfo")
def finfo(t: Statements, dtype: Value) -> Value:
    return np.finfo(dtype_of(dtype))


@known_as("iinfo")
def iinfo(t: Statements, int_type: Value) -> Value:
    return np.iinfo(dtype_of(int_type))


@known_as("builtins.isinstance")
def is_instance(t: Statements, value: Value, classes: Value) -> Value:
    """A number of 64 bits is both Python's and NumPy's."""
    if isinstance(value, Maybe):
        cases = (partial(is_instance, t, each, classes) for each in (value.value, None))
        return t.either_of(value.is_there, *cases)
    own: list[type] = [type(value)]
    if isinstance(value, NUMBERS):
        kind = t.number(value).dtype
        own = [kind.type, *[type(kind.type(0).item())] * (kind.name in ("bool", "int64", "complex128"))]
    elif isinstance(value, (*ARRAYS, List, Listed)):
        own = [list if isinstance(value, List | Listed | Rows) else np.ndarray]
    elif isinstance(value, Table):
        own = [set if value.values is None else dict]
    return TRUE if any(issubclass(each, _class_for(t, classes)) for each in own) else FALSE


def _class_for(t: Statements, value: Value) -> Any:
    if isinstance(value, tuple):
        return tuple(_class_for(t, each) for each in value)
    if isinstance(value, Library):
        home, _, name = value.name.rpartition(".")
        value = getattr(builtins if home == "builtins" else np, "ndarray" if name == "Array" else name, None)
    return value if isinstance(value, type) else t.decline("this `isinstance`")


@known_as("builtins.print")
def print_values(t: Statements, *values: Value) -> None:
    if any(isinstance(each, ARRAYS) for each in values):
        t.decline("`print` of an array")
    t.request("print", values)
