"""Elementwise operations: one table row each, with NumPy's dtype rules and a C expression.

In an expression, `{0}`, `{1}`... are the operands, `{T}` is the first operand's C type, `{U}` an
unsigned type in which its integer arithmetic wraps, and `name_{t}` a helper from the kernel library
for that type. Expressions are keyed by NumPy's kind letters: b, i, u, f and c, or by the name
of a type that needs its own.
"""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import BOOL, FLOAT16, DType
from clarray.ops.ir.node import Op, mark_of

CHEAP, DIVISION, TRANSCENDENTAL = 1, 4, 16

# On NumPy's scalars these give the ufunc's result in a tenth of its time.
_OPERATORS: dict[np.ufunc, Callable[..., Any]] = {
    np.equal: operator.eq, np.not_equal: operator.ne, np.less: operator.lt, np.less_equal: operator.le,
    np.greater: operator.gt, np.greater_equal: operator.ge,
    np.bitwise_and: operator.and_, np.bitwise_or: operator.or_, np.bitwise_xor: operator.xor,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Map(Op):
    """An elementwise operation for fixed types. Inputs broadcast, and are cast to `operands` first."""

    name = "map"
    label: str  # only for people to read: a user's function may have any name
    function: Callable[..., Any]  # the same operation on NumPy arrays
    operands: tuple[DType, ...]
    dtype: DType
    code: str
    cost: int = CHEAP
    library: str = ""  # a file of helpers in the kernel library, beyond the usual ones
    source: str = ""  # C definitions that `code` needs
    ufunc: np.ufunc | None = field(default=None, kw_only=True)  # set by the table alone, so rules may match on it
    # The operation on NumPy's scalars, if NumPy rounds it as every device does.
    exactly: Callable[..., Any] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "mark", mark_of(self.label))

    def of_numbers(self, *numbers: Any) -> Any:
        """The result for NumPy's scalars, if it can be had `exactly`."""
        assert self.exactly is not None
        return self.dtype.type(self.exactly(*map(_converted, numbers, self.operands)))


def _converted(number: Any, dtype: DType) -> Any:
    if number.dtype is dtype:
        return number
    with np.errstate(all="ignore"):
        return number.astype(dtype)


@dataclass(frozen=True, eq=False)
class Ufunc:
    """A row of the table."""

    ufunc: np.ufunc
    code: Mapping[str, str]
    cost: int
    output: int = 0  # which one, of a ufunc that has two
    _loops: dict[tuple[Any, ...], Map] = field(default_factory=dict)
    _widening: dict[tuple[Any, ...], Map] = field(default_factory=dict)  # those that bring double precision in

    def resolve(self, types: tuple[Any, ...], dtype: DType | None = None) -> Map:
        """The loop NumPy picks for `types` (dtypes, or int, float and complex for Python scalars)."""
        # A dtype compares equal to the Python type that it stands for, but hashes differently.
        key = types if dtype is None else (*types, dtype)
        loop = self._loops.get(key)
        if loop is not None:
            return loop
        if (loop := self._widening.get(key)) is None:
            loop = self._ask_numpy(types, dtype)
            had_double = any(dtypes.is_double(kind) for kind in key if isinstance(kind, np.dtype))
            if had_double or not any(map(dtypes.is_double, (*loop.operands, loop.dtype))):
                return self._loops.setdefault(key, loop)
            self._widening[key] = loop
        if dtypes.wants_single():
            return _loop(self, tuple(map(dtypes.single, loop.operands)), dtypes.single(loop.dtype))
        return loop

    def _ask_numpy(self, types: tuple[Any, ...], dtype: DType | None) -> Map:
        options: dict[str, Any] = {}
        others = (None,) * (self.ufunc.nout - 1)
        if dtype is not None:
            options = {"signature": (None,) * len(types) + (dtype, *others), "casting": "unsafe"}
        if all(kind is int for kind in types):
            types = (dtypes.INT64,) * len(types)
        resolved = tuple(map(dtypes.native, self.ufunc.resolve_dtypes((*types, None, *others), **options)))
        return _loop(self, resolved[: len(types)], resolved[len(types) + self.output])


@cache
def _loop(row: Ufunc, operands: tuple[DType, ...], dtype: DType) -> Map:
    kinds = "".join(operand.kind for operand in operands)
    special = row.code.get(operands[0].name) or row.code.get(f"{kinds} mixed")
    code = special or next(c for key, c in row.code.items() if kinds[0] in key and key.isalpha())
    library = "builtins" if special and operands[0].kind == "f" and operands[0] != FLOAT16 else ""
    function = row.ufunc if row.ufunc.nout == 1 else lambda *inputs: row.ufunc(*inputs)[row.output]
    if "c" in kinds or ("f" in kinds and row.cost >= TRANSCENDENTAL):
        exactly = None
    elif row.ufunc in _OPERATORS or ("f" not in kinds and row.cost == CHEAP):  # these never warn
        exactly = _OPERATORS.get(row.ufunc, function)
    else:
        exactly = np.errstate(all="ignore")(function)
    name = row.ufunc.__name__
    return Map(name, function, operands, dtype, code, row.cost, library, ufunc=row.ufunc, exactly=exactly)


UFUNCS: dict[str, Ufunc] = {}


def _row(name: str, cost: int = CHEAP, mixed: Mapping[str, str] | None = None, **code: str) -> None:
    UFUNCS[name] = Ufunc(getattr(np, name), {**code, **{f"{k} mixed": c for k, c in (mixed or {}).items()}}, cost)


def _helper(name: str, operands: int = 1) -> str:
    return f"{name}_{{t}}({', '.join(f'{{{k}}}' for k in range(operands))})"


_row("add", b="{0} | {1}", iu="({U}){0} + ({U}){1}", fc="{0} + {1}")
_row("subtract", iu="({U}){0} - ({U}){1}", fc="{0} - {1}")
_row("multiply", b="{0} & {1}", iu="({U}){0} * ({U}){1}", f="{0} * {1}", c=_helper("multiply", 2))
_row("divide", DIVISION, f="{0} / {1}", c=_helper("divide", 2))
_row("floor_divide", TRANSCENDENTAL, iuf=_helper("floor_divide", 2))
_row("remainder", TRANSCENDENTAL, iuf=_helper("remainder", 2))
_row("fmod", TRANSCENDENTAL, iuf=_helper("fmod", 2))
_row("power", TRANSCENDENTAL, iuc=_helper("power", 2), f="pow({0}, {1})")
_row("float_power", TRANSCENDENTAL, c=_helper("power", 2), f="pow({0}, {1})")
_row("negative", iu="-({U}){0}", fc="-{0}")
_row("positive", biufc="{0}")
_row("absolute", bu="{0}", i="abs({0})", f="fabs({0})", c=_helper("absolute"))
_row("fabs", f="fabs({0})")
_row("sign", iu="({0} > 0) - ({0} < 0)", fc=_helper("sign"))
_row("conjugate", iuf="{0}", c="({T})({0}.x, -{0}.y)")
_row("square", iu="({U}){0} * ({U}){0}", f="{0} * {0}", c="multiply_{t}({0}, {0})")
_row("reciprocal", DIVISION, iuc=_helper("reciprocal"), f="1 / {0}")
_row("sqrt", DIVISION, f="sqrt({0})", c=_helper("sqrt"))
_row("cbrt", TRANSCENDENTAL, f="cbrt({0})")
for _name in ("sin", "cos", "tan"):
    _row(_name, TRANSCENDENTAL, f=f"{_name}({{0}})", float32=f"{_name}32({{0}})", c=_helper(_name))
for _name in ("exp", "sinh", "cosh"):
    _row(_name, TRANSCENDENTAL, f=f"{_name}({{0}})", float64=f"{_name}64({{0}})", c=_helper(_name))
for _name in ("exp2", "expm1", "log", "log2", "log10", "log1p", "tanh"):
    _row(_name, TRANSCENDENTAL, f=f"{_name}({{0}})", c=_helper(_name))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _row(f"arc{_name}", TRANSCENDENTAL, f=f"a{_name}({{0}})", c=_helper(f"arc{_name}"))
_row("arctan2", TRANSCENDENTAL, f="atan2({0}, {1})")
_row("hypot", TRANSCENDENTAL, f="hypot({0}, {1})")
for _name in ("logaddexp", "logaddexp2"):
    _row(_name, TRANSCENDENTAL, f=_helper(_name, 2))
for _name in ("deg2rad", "radians"):
    _row(_name, f=_helper("radians"))
for _name in ("rad2deg", "degrees"):
    _row(_name, f=_helper("degrees"))
for _name in ("floor", "ceil", "trunc"):
    _row(_name, biu="{0}", f=f"{_name}({{0}})")
_row("rint", f="rint({0})", c="({T})(rint({0}.x), rint({0}.y))")
_row("copysign", f="copysign({0}, {1})")
_row("heaviside", f="{0} != {0} ? {0} : {0} == 0 ? {1} : {0} > 0")
_row("ldexp", DIVISION, f="ldexp({0}, (int)clamp((long){1}, -100000L, 100000L))")
_row(
    "nextafter", DIVISION, f="nextafter({0}, {1})", float32="nextafter32({0}, {1})", float16="nextafter_half({0}, {1})"
)
_row("spacing", DIVISION, f=_helper("spacing"), float16="spacing_half({0})")

for _name, _skips_nan, _order in (("maximum", "fmax", ">"), ("minimum", "fmin", "<")):
    _pick = f"{{0}} {_order} {{1}} ? {{0}} : {{1}}"
    _row(_name, biu=_pick, f=f"({{0}} != {{0}}) | ({{0}} {_order} {{1}}) ? {{0}} : {{1}}", c=_helper(_name, 2))
    _row(
        _skips_nan,
        biu=_pick,
        f=f"({{1}} != {{1}}) | ({{0}} {_order} {{1}}) ? {{0}} : {{1}}",
        c=_helper(_skips_nan, 2),
    )

for _name, _operator, _complex in (
    ("equal", "==", "{0}.x == {1}.x && {0}.y == {1}.y"),
    ("not_equal", "!=", "{0}.x != {1}.x || {0}.y != {1}.y"),
    ("less", "<", "less_{t}({0}, {1})"),
    ("less_equal", "<=", "less_equal_{t}({0}, {1})"),
    ("greater", ">", "less_{t}({1}, {0})"),
    ("greater_equal", ">=", "less_equal_{t}({1}, {0})"),
):
    _signed_with_unsigned = {
        "iu": f"{{0}} < 0 ? 0 {_operator} 1 : (ulong){{0}} {_operator} {{1}}",
        "ui": f"{{1}} < 0 ? 1 {_operator} 0 : {{0}} {_operator} (ulong){{1}}",
    }
    _row(_name, mixed=_signed_with_unsigned, biuf=f"{{0}} {_operator} {{1}}", c=_complex)

for _name, _operator in (("and", "&"), ("or", "|"), ("xor", "^")):
    _row(f"bitwise_{_name}", biu=f"{{0}} {_operator} {{1}}")
    _row(
        f"logical_{_name}",
        biuf=f"({{0}} != 0) {_operator} ({{1}} != 0)",
        c=f"nonzero_{{t}}({{0}}) {_operator} nonzero_{{t}}({{1}})",
    )
_row("logical_not", biuf="{0} == 0", c="!nonzero_{t}({0})")
_row("invert", b="!{0}", iu="~{0}")
_row("left_shift", iu=_helper("left_shift", 2))
_row("right_shift", iu=_helper("right_shift", 2))
_row("bitwise_count", iu="popcount(abs({0}))")
_row("gcd", TRANSCENDENTAL, iu=_helper("gcd", 2))
_row("lcm", TRANSCENDENTAL, iu=_helper("lcm", 2))

_row("isnan", biu="0", f="{0} != {0}", c="{0}.x != {0}.x || {0}.y != {0}.y")
_row("isinf", biu="0", f="fabs({0}) == INFINITY", c="isinf({0}.x) || isinf({0}.y)")
_row("isfinite", biu="1", f="fabs({0}) < INFINITY", c="isfinite({0}.x) && isfinite({0}.y)")
_row("signbit", f="signbit({0}) != 0")

# Ufuncs with two results have a row for each.
PAIRS = {
    "divmod": (UFUNCS["floor_divide"], UFUNCS["remainder"]),
    "frexp": (
        Ufunc(np.frexp, {"f": _helper("mantissa")}, DIVISION),
        Ufunc(np.frexp, {"f": _helper("exponent")}, DIVISION, output=1),
    ),
    "modf": (Ufunc(np.modf, {"f": _helper("fraction")}, CHEAP), Ufunc(np.modf, {"f": "trunc({0})"}, CHEAP, output=1)),
}


def loop(name: str, *operands: DType) -> Map:
    """The table's operation `name` on arrays of these types."""
    return UFUNCS[name].resolve(operands)


@cache
def cast(dtype: DType) -> Map:
    return Map("astype", np.asarray, (dtype,), dtype, "{0}", cost=0)


@cache
def same_bits(source: DType, target: DType) -> Map:
    """Read an integer or real type as another of its size, one of the two being an unsigned integer."""
    if FLOAT16 in (source, target):
        code = "half_to_bits({0})" if source == FLOAT16 else "half_from_bits({0})"
    elif target.kind == "f":
        code = "as_float({0})" if target.itemsize == 4 else "as_double({0})"
    elif source.kind == "f":
        code = "as_uint({0})" if target.itemsize == 4 else "as_ulong({0})"
    else:
        return cast(target)
    return Map("view", lambda x: x.view(target), (source,), target, code, cost=0)


@cache
def whole_power(dtype: DType) -> Map:
    """A real number to a small whole power, at a fraction of the cost of `pow`."""
    return Map("power", np.power, (dtype, dtype), dtype, _helper("whole_power", 2), 2 * DIVISION)


@cache
def plus_zero(dtype: DType) -> Map:
    """`x + 0` with no scalar, for rewrite rules. It turns -0.0 into 0.0."""
    return Map("plus_zero", lambda x: x + 0, (dtype,), dtype, "{0} + ({T})(0)")


@cache
def where(dtype: DType) -> Map:
    return Map("where", np.where, (BOOL, dtype, dtype), dtype, "{0} ? {1} : {2}")


@cache
def component(name: str, dtype: DType) -> Map:
    """The "real" or "imag" part of a complex type."""
    code = "{0}.x" if name == "real" else "{0}.y"
    return Map(name, getattr(np, name), (dtype,), dtypes.real_part(dtype), code, cost=0)


@cache
def from_components(dtype: DType) -> Map:
    """Join a real and an imaginary part, with none of the NaNs that `re + 1j * im` can make."""

    def join(real: Any, imag: Any) -> Any:
        result = np.empty(np.broadcast_shapes(real.shape, imag.shape), dtype)
        result.real, result.imag = real, imag
        return result

    part = dtypes.real_part(dtype)
    return Map("complex", join, (part, part), dtype, "({T}2)({0}, {1})", cost=0)
