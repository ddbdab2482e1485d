"""Python's operators. Constants are folded exactly, integers have 64 bits, and comparisons never wrap."""

import contextlib
import operator
from bisect import bisect_right
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from clarray._vectorize.kinds import (
    UINT64,
    Bounds,
    Kind,
    Value,
    bounds_of,
    constant,
    fits,
    is_integer,
    is_weak,
    joined,
    limits,
    storage,
    unwrapped,
)
from clarray._vectorize.values import FAILED, Body, helper
from clarray.ops.ir import elementwise
from clarray.ops.ir.dtypes import BOOL, INT64, DType

_COMPARISONS = {
    "equal": operator.eq, "not_equal": operator.ne, "less": operator.lt, "less_equal": operator.le,
    "greater": operator.gt, "greater_equal": operator.ge,
}  # fmt: skip
_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv,
    "floor_divide": operator.floordiv, "remainder": operator.mod, "power": operator.pow, "absolute": abs,
    "negative": operator.neg, "positive": operator.pos, "invert": operator.invert, "left_shift": operator.lshift,
    "right_shift": operator.rshift, "bitwise_and": operator.and_, "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor, **_COMPARISONS,
}  # fmt: skip
_LINEAR = ("add", "subtract", "multiply", "negative", "positive")  # in each operand, so extremes lie at the bounds
_WRAPPING = (*_LINEAR, "left_shift", "bitwise_and", "bitwise_or", "bitwise_xor", "invert")  # need only the low bits
_MOST_BITS = 1 << 16  # of a folded integer


def as_number(body: Body, value: Value) -> Value:
    """Python's booleans are integers in arithmetic."""
    if is_weak(value.kind) or value.kind != BOOL:
        return value
    return body.cast(value, int) if value.code else constant(int(value.constant))


def as_inexact(body: Body, value: Value) -> Value:
    if not is_integer(value.kind):
        return value
    if not value.code:
        return constant(float(value.constant))
    return body.cast(value, float if is_weak(value.kind) else storage(float))


def folded(function: Callable[..., Any], *operands: Value) -> Value | None:
    """Python's own result for Python's constants. Where Python raises there is none, and NumPy's will serve."""
    numbers = [each.constant for each in operands]
    if not all(type(each) in (int, float, complex) for each in numbers):
        return None
    if function in (pow, operator.pow, operator.lshift) and [type(each) for each in numbers] == [int, int]:
        base, count = numbers
        if count * (1 if function is operator.lshift else abs(base).bit_length() - 1) > _MOST_BITS and count > 0:
            raise OverflowError(f"an integer of over {_MOST_BITS} bits")
    with contextlib.suppress(ArithmeticError, ValueError):
        return constant(function(*numbers))
    return None


def operate(body: Body, name: str, *operands: Value) -> Value:
    """The operation that NumPy calls `name`."""
    if len(operands) != (count := getattr(np, name).nin):
        raise TypeError(f"{len(operands)} arguments where {name} takes {count}")
    if name in _OPERATORS and (result := folded(_OPERATORS[name], *operands)):
        return result
    if name == "power":
        return _power(body, *operands)
    are_integers = all(is_integer(each.kind) for each in operands)
    if name == "divide" and are_integers:
        return body.apply(name, *(as_inexact(body, each) for each in operands))
    if are_integers and name not in _WRAPPING and any(each.unsigned for each in operands):
        result = operate(body, name, *map(unwrapped, operands))
        return body.cast(result, joined(*operands)) if storage(result.kind) == UINT64 else result
    if name in _COMPARISONS:
        return _compare(body, name, *operands)
    if are_integers:
        return _on_integers(body, name, *operands)
    large = [each.kind is int and not each.code and not fits(bounds_of(each), int) for each in operands]
    return body.apply(
        name, *(as_inexact(body, each) if big else each for each, big in zip(operands, large, strict=True))
    )


def _on_integers(body: Body, name: str, *operands: Value) -> Value:
    if name not in _OPERATORS and all(type(each.constant) is int for each in operands):
        return body.apply(name, *operands)  # which folds np.sqrt(2)
    kind = joined(*operands)
    if name == "remainder" and operands[1].constant == 2**64:
        return body.cast(operands[0], UINT64)
    bounds = _exact_bounds(name, operands)
    if storage(kind) == UINT64:
        lower, higher = min(operands, key=bounds_of), max(operands, key=bounds_of)
        if name == "add" and is_weak(lower.kind) and -(2**63) < bounds_of(lower)[0] < 0:
            return _on_integers(body, "subtract", higher, operate(body, "negative", lower))
        if name == "subtract" and _is_signed_difference(bounds, *operands):
            return _difference(body, bounds, *operands)
        if name in ("floor_divide", "remainder") and any(bounds_of(each)[0] < 0 for each in operands):
            return _divide_mixed(body, name, *operands)
        if name in ("gcd", "lcm"):
            operands = tuple(body.cast(operate(body, "absolute", each), kind) for each in operands)
        elif name.endswith("_shift"):
            kind = joined(operands[0])
        elif name in _LINEAR and _has_sign(name, operands):
            kind = INT64
    convert = body.cast if name in _OPERATORS else body.hold
    result = body.apply(name, *(convert(each, kind) for each in operands))
    if bounds is None:
        return result
    is_small = fits(bounds, int) and bounds[1] < 2**62
    if storage(kind) == UINT64 and is_small and any(is_weak(each.kind) for each in operands):
        result = body.cast(result, int)  # as in `hash % 100`, which may go on to become negative
    elif storage(kind) == INT64 and not fits(bounds, int) and fits(bounds, UINT64):
        return result._replace(wrapped=body.converted(result, UINT64), unsigned=bounds)
    return _bounded(result, bounds)


def _exact_bounds(name: str, operands: tuple[Value, ...]) -> Bounds | None:
    """Of Python's result, where they are easy to tell."""
    ranges = [bounds_of(unwrapped(each)) for each in operands]
    low, high = ranges[-1]
    if name == "remainder" and low > 0:
        return 0, high - 1
    if name == "bitwise_and" and (masks := [most for least, most in ranges if least >= 0]):
        return 0, min(masks)
    if name in ("bitwise_or", "bitwise_xor") and min(ranges)[0] >= 0:
        return 0, 2 ** max(most for _, most in ranges).bit_length() - 1
    if name in _LINEAR or (name == "floor_divide" and low > 0) or (name.endswith("_shift") and 0 <= low <= high < 64):
        corners = [_OPERATORS[name](*corner) for corner in product(*ranges)]
        return min(corners), max(corners)
    return None


def _is_signed_difference(bounds: Bounds | None, a: Value, b: Value) -> bool:
    """A difference with a uint64 may be negative, unless it is of values that wrap, as those of a hash do."""
    if bounds and fits(bounds, UINT64):
        return False
    return is_weak(a.kind) or is_weak(b.kind) or bool(a.bounds and b.bounds)


def _difference(body: Body, bounds: Bounds | None, a: Value, b: Value) -> Value:
    """It is checked to fit an int64, unless only its low bits are used, as in `x & (x - 1)`."""
    bits = [body.cast(each, UINT64) for each in (a, b)]
    wrapped = body.apply("subtract", *bits)
    if bounds and fits(bounds, INT64):
        return body.cast(wrapped, INT64)._replace(bounds=bounds)
    signs = [operate(body, "less", each, constant(0)) for each in (a, b)]
    checked = helper("checked_difference", INT64, INT64, BOOL, BOOL, more=FAILED)
    return Value(body.inline(checked, bits + signs), INT64, wrapped=wrapped.code)


def _bounded(value: Value, bounds: Bounds) -> Value:
    return value._replace(bounds=bounds) if fits(bounds, value.kind) else value


def _has_sign(name: str, operands: tuple[Value, ...]) -> bool:
    """Whether arithmetic on a uint64 gives an int64. As in Numba, it does beside a number that has a sign."""
    if any(not each.code and each.constant >= 2**63 for each in operands):
        return False
    may_be_negative = [each for each in operands if bounds_of(each)[0] < 0]
    return name == "negative" or any(
        not is_weak(each.kind) or (name == "multiply" and bounds_of(each)[0] > -(2**63)) for each in may_be_negative
    )


def _divide_mixed(body: Body, name: str, a: Value, b: Value) -> Value:
    """`//` or `%` of a uint64 and a signed number, which NumPy would compute as floats."""
    kind = joined(b) if name == "remainder" else UINT64 if b.kind is int and b.code else INT64
    parts = []
    for each in (a, b):
        parts += [body.cast(operate(body, "absolute", each), UINT64), operate(body, "less", each, constant(0))]
    result = body.apply_map(helper(f"mixed_{name}", UINT64, BOOL, UINT64, BOOL), parts)
    return body.cast(result, kind)


def _compare(body: Body, name: str, a: Value, b: Value) -> Value:
    if b.code and not a.code:
        mirrored = name.replace("less", "greater") if "less" in name else name.replace("greater", "less")
        return _compare(body, mirrored, b, a)
    number = b.constant
    if is_integer(a.kind) and type(number) is float and number.is_integer() and not a.as_real:
        b = constant(number := int(number))
    if is_integer(a.kind) and is_integer(b.kind):
        a = body.cast(a, joined(a))  # a power is checked even if the answer seems known
        if not b.code and not fits(bounds_of(b), a.kind):
            return constant(_COMPARISONS[name](0, int(number)))
        b = body.cast(b, joined(b) if b.code else a.kind)
        return body.apply(name, *(each._replace(kind=storage(each.kind)) for each in (a, b)))
    is_exact = type(number) is int or (type(number) is float and not is_weak(b.kind))
    if is_exact and storage(a.kind).kind == "f":
        # The nearest number of the other's type decides, once it is known on which side that lies.
        with np.errstate(all="ignore"):
            nearest = storage(a.kind).type(number)
        if float(nearest) != number:
            if name in ("equal", "not_equal"):
                return constant(name == "not_equal")
            side = name.removesuffix("_equal")
            name = side + "_equal" * _COMPARISONS[side](float(nearest), number)
        b = constant(nearest)
    return body.apply(name, a, b)


def _power(body: Body, base: Value, exponent: Value) -> Value:
    if is_integer(base.kind) and is_integer(exponent.kind) and bounds_of(exponent)[1] >= 0:
        return _integer_power(body, as_number(body, base), exponent)
    if is_weak(exponent.kind) and exponent.constant == 2:
        return body.apply("square", as_inexact(body, base))
    if is_integer(exponent.kind) or not base.code:
        base = as_inexact(body, base)
    return body.apply("power", base, exponent)


def _integer_power(body: Body, base: Value, exponent: Value) -> Value:
    """Used as a float, it is computed as one. Used as an integer, it is checked unless its bounds fit."""
    kind: Kind = joined(base) if storage(joined(base)).itemsize == 8 else INT64
    if kind is int and not is_weak(exponent.kind):
        kind = INT64
    (low, high), size = bounds_of(exponent), max(map(abs, bounds_of(base)))
    if not base.code and size == 1:
        return _bounded(body.select(operate(body, "bitwise_and", exponent, constant(1)), base, constant(1)), (-1, 1))
    if low >= 0 and high < 64 and (largest := max(size**high, 1)) < 2**63 and not base.as_real:
        result = body.apply("power", body.cast(base, kind), body.cast(exponent, kind))
        return _bounded(result, (-largest * (bounds_of(base)[0] < 0), largest))
    a, b = body.cast(base, kind), body.hold(exponent, INT64)

    def as_real(dtype: DType) -> str:
        return body.inline(helper("integer_power", dtype, INT64), [a, b])

    dtype = storage(kind)
    if exponent.code or not 0 < high < 64:
        code = body.inline(helper("checked_power", dtype, INT64, more=FAILED), [a, b])
    else:  # a test of the base is ten times as fast
        least, most = limits(kind)
        roots = -_root(-least if high % 2 else most, high), _root(most, high)
        code = body.inline(elementwise.loop("power", dtype, dtype), [body.within(a, roots), b])
    return Value(code, kind, as_real=as_real)


def _root(number: int, degree: int) -> int:
    """Rounded down, and exact."""
    return number if degree == 1 else bisect_right(range(2**32 + 1), number, key=lambda root: root**degree) - 1
