"""Python's operators. Constants are folded exactly, integers have 64 bits, and comparisons never wrap."""

import contextlib
import operator
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from clarray._vectorize.conversions import Conversions
from clarray._vectorize.rules import (
    SMALL,
    are_integers,
    bounds_of,
    constant_of,
    fits,
    has_bounds,
    is_weak,
    joined,
    kind_of,
    limits,
    noted,
    notes_of,
    unwrapped,
)
from clarray.ops.ir import elementwise
from clarray.ops.ir.dtypes import BOOL, INT64, DType
from clarray.ops.ir.elementwise import TRANSCENDENTAL, UFUNCS, Map
from clarray.ops.loops import operations
from clarray.ops.loops.frontend.rules import Kind, storage
from clarray.ops.loops.frontend.values import Value
from clarray.ops.loops.operands import UINT64, ZERO, Interval, Operand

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
_WHOLE_POWERS = range(3, 17)
_BAD_POWER = "a power of integers cannot have Python's value, a fraction or one beyond 64 bits (write 2.0 ** k)"
_BAD_DIFFERENCE = "a difference is outside int64 (write np.uint64(a - b) for one that is unsigned)"


@lru_cache(maxsize=1024)
def helper(name: str, on_host: Callable[..., Any], result: DType, *operands: DType) -> Map:
    """A function of `python_integer.cl` or `python_real.cl`, for the type of its first operand."""
    code = f"{name}_{{t}}({', '.join(f'{{{k}}}' for k in range(len(operands)))})"
    library = "python_real" if operands[0].kind == "f" else "python_integer"
    return Map(name, on_host, operands, result, code, TRANSCENDENTAL, library)


def _is_constant(value: Value) -> bool:
    return constant_of(value) is not None


def as_number(t: Conversions, value: Value) -> Value:
    """Python's booleans are integers in arithmetic."""
    return t.retyped(value, int) if storage(kind_of(value)) == BOOL else value


def as_inexact(t: Conversions, value: Value) -> Value:
    if not are_integers(value):
        return value
    if type(number := constant_of(value)) is int:
        return t.literal(float(number))
    return t.converted(value, t.rules.real(kind_of(value)))


def folded(t: Conversions, function: Callable[..., Any], *operands: Value) -> Value | None:
    """Python's own result for Python's constants. Where Python raises there is none, and NumPy's will serve."""
    numbers = list(map(constant_of, operands))
    if not all(type(each) in (int, float, complex) for each in numbers):
        return None
    if function in (operator.pow, operator.lshift) and [type(each) for each in numbers] == [int, int]:
        base, count = numbers
        if count * (1 if function is operator.lshift else abs(base).bit_length() - 1) > _MOST_BITS and count > 0:
            raise OverflowError(f"an integer of over {_MOST_BITS} bits")
    with contextlib.suppress(ArithmeticError, ValueError):
        return t.literal(function(*numbers))
    return None


def operate(t: Conversions, name: str, *operands: Value) -> Value:
    """The operation that NumPy calls `name`."""
    if name not in UFUNCS or len(operands) != UFUNCS[name].ufunc.nin:
        raise TypeError(f"{name} does not take {len(operands)} numbers")
    if name in _OPERATORS and (result := folded(t, _OPERATORS[name], *operands)):
        return result
    if name == "power":
        return _power(t, *operands)
    is_whole = are_integers(*operands)
    if name == "divide" and is_whole:
        return t.apply(name, *(as_inexact(t, each) for each in operands))
    if is_whole and name not in _WRAPPING and any(notes_of(each).unsigned for each in operands):
        result = operate(t, name, *map(unwrapped, operands))
        return t.retyped(result, joined(*operands)) if storage(kind_of(result)) == UINT64 else result
    if name in _COMPARISONS:
        return _compare(t, name, *operands)
    if is_whole:
        return _on_integers(t, name, *operands)
    large = [type(constant_of(each)) is int and not fits(bounds_of(each), int) for each in operands]
    return t.apply(name, *(as_inexact(t, each) if big else each for each, big in zip(operands, large, strict=True)))


def _on_integers(t: Conversions, name: str, *operands: Value) -> Value:
    if name not in _OPERATORS and all(type(constant_of(each)) is int for each in operands):
        return t.apply(name, *operands)  # which folds np.sqrt(2)
    kind = joined(*operands)
    if name == "remainder" and constant_of(operands[1]) == 2**64:
        return t.retyped(operands[0], UINT64)
    bounds = _exact_bounds(name, operands)
    if storage(kind) == UINT64:
        lower, higher = min(operands, key=bounds_of), max(operands, key=bounds_of)
        if name == "add" and is_weak(kind_of(lower)) and -(2**63) < bounds_of(lower)[0] < 0:
            return _on_integers(t, "subtract", higher, operate(t, "negative", lower))
        if name == "subtract" and _is_signed_difference(bounds, *operands):
            return _difference(t, bounds, *operands)
        if name in ("floor_divide", "remainder") and any(bounds_of(each)[0] < 0 for each in operands):
            return _divide_mixed(t, name, *operands)
        if name in ("gcd", "lcm"):
            operands = tuple(t.retyped(operate(t, "absolute", each), kind) for each in operands)
        elif name.endswith("_shift"):
            kind = joined(operands[0])
        elif name in _LINEAR and _has_sign(name, operands):
            kind = INT64
    convert = t.converted if name in _OPERATORS else t.held
    result = t.apply(name, *(convert(each, kind) for each in operands))
    if bounds is None:
        return result
    is_small = fits(bounds, int) and bounds[1] < SMALL
    if storage(kind) == UINT64 and is_small and any(is_weak(kind_of(each)) for each in operands):
        result = t.converted(result, int)  # as in `hash % 100`, which may go on to become negative
    elif storage(kind) == INT64 and not fits(bounds, int) and fits(bounds, UINT64):
        return noted(result, wrapped=t.converted(result, UINT64), unsigned=bounds)
    return t.bounded(result, bounds)


def _exact_bounds(name: str, operands: tuple[Value, ...]) -> Interval | None:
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


def _is_signed_difference(bounds: Interval | None, a: Value, b: Value) -> bool:
    """A difference with a uint64 may be negative, unless it is of values that wrap, as those of a hash do."""
    if bounds and fits(bounds, UINT64):
        return False
    return is_weak(kind_of(a)) or is_weak(kind_of(b)) or (has_bounds(a) and has_bounds(b))


def _is_negative(t: Conversions, value: Value) -> Operand:
    return t.truth(operate(t, "less", value, t.literal(0)))


def _difference(t: Conversions, bounds: Interval | None, a: Value, b: Value) -> Value:
    """It is checked to fit an int64, unless only its low bits are used, as in `x & (x - 1)`."""
    bits = [t.converted(each, UINT64) for each in (a, b)]
    wrapped = t.exactly("subtract", *bits)
    result = t.integer(wrapped)
    if bounds and fits(bounds, INT64):
        return t.bounded(result, bounds)
    borrows = t.integer(_is_negative(t, a)) - t.integer(_is_negative(t, b)) + t.integer(t.exactly("less", *bits))
    holds = t.compare("equal", borrows, t.integer(t.compare("less", result, ZERO)))
    return noted(result, check=t.overflow_check(holds, _BAD_DIFFERENCE), wrapped=wrapped)


def _has_sign(name: str, operands: tuple[Value, ...]) -> bool:
    """Whether arithmetic on a uint64 gives an int64. As in Numba, it does beside a number that has a sign."""
    if any(_is_constant(each) and constant_of(each) >= 2**63 for each in operands):
        return False
    may_be_negative = [each for each in operands if bounds_of(each)[0] < 0]
    return name == "negative" or any(
        not is_weak(kind_of(each)) or (name == "multiply" and bounds_of(each)[0] > -(2**63)) for each in may_be_negative
    )


def _signed(size: Any, is_negative: Any) -> int:
    return -int(size) if is_negative else int(size)


_MIXED = {
    "floor_divide": lambda a, a_sign, b, b_sign: _signed(a, a_sign) // _signed(b, b_sign) if b else 0,
    "remainder": lambda a, a_sign, b, b_sign: _signed(a, a_sign) % _signed(b, b_sign) if b else 0,
}


def _divide_mixed(t: Conversions, name: str, a: Value, b: Value) -> Value:
    """`//` or `%` of a uint64 and a signed number, which NumPy would compute as floats."""
    kind = joined(b) if name == "remainder" else UINT64 if kind_of(b) is int and not _is_constant(b) else INT64
    parts = [part for each in (a, b) for part in (operate(t, "absolute", each), _is_negative(t, each))]
    op = helper(f"mixed_{name}", _MIXED[name], UINT64, UINT64, BOOL, UINT64, BOOL)
    return t.converted(t.apply_map(op, *parts), kind)


def _compare(t: Conversions, name: str, a: Value, b: Value) -> Value:
    if _is_constant(a) and (not _is_constant(b) or (is_weak(kind_of(a)) and not is_weak(kind_of(b)))):
        mirrored = name.replace("less", "greater") if "less" in name else name.replace("greater", "less")
        return _compare(t, mirrored, b, a)
    number = constant_of(b)
    if are_integers(a) and type(number) is float and number.is_integer() and not notes_of(a).as_real:
        b = t.literal(number := int(number))
    if are_integers(a, b):
        own = storage(joined(a))
        left = t.converted(a, own)  # a power is checked even if the answer seems known
        if number is not None and not fits(bounds_of(b), own):
            return t.literal(_COMPARISONS[name](0, int(number)))
        return t.apply(name, left, t.converted(b, storage(joined(b)) if number is None else own))
    is_exact = type(number) is int or (type(number) is float and not is_weak(kind_of(b)))
    if is_exact and storage(kind_of(a)).kind == "f":
        # The nearest number of the other's type decides, once it is known on which side that lies.
        with np.errstate(all="ignore"):
            nearest = storage(kind_of(a)).type(number)
        if float(nearest) != number:
            if name in ("equal", "not_equal"):
                return t.literal(name == "not_equal")
            side = name.removesuffix("_equal")
            name = side + "_equal" * _COMPARISONS[side](float(nearest), number)
        b = t.literal(nearest)
    return t.apply(name, a, b)


def _power(t: Conversions, base: Value, exponent: Value) -> Value:
    if are_integers(base, exponent) and bounds_of(exponent)[1] >= 0:
        return _integer_power(t, as_number(t, base), exponent)
    count = constant_of(exponent) if is_weak(kind_of(exponent)) else None
    if count == 2:
        return t.apply("square", as_inexact(t, base))
    if are_integers(exponent) or _is_constant(base):
        base = as_inexact(t, base)
    if type(count) is int and count in _WHOLE_POWERS and (dtype := storage(kind_of(base))).kind == "f":
        return t.converted(t.apply_map(elementwise.whole_power(dtype), base, exponent), kind_of(base))
    return t.apply("power", base, exponent)


def _power_fits(base: Any, exponent: Any) -> bool:
    if abs(int(base)) <= 1:
        return bool(base or exponent >= 0)
    return bool(0 <= exponent < 64) and fits((power := int(base) ** int(exponent), power), base.dtype)


def _integer_power(t: Conversions, base: Value, exponent: Value) -> Value:
    """Used as a float, it is computed as one. Used as an integer, it is checked unless its bounds fit."""
    kind: Kind = joined(base) if storage(joined(base)).itemsize == 8 else INT64
    if kind is int and not is_weak(kind_of(exponent)):
        kind = INT64
    dtype, (low, high), size = storage(kind), bounds_of(exponent), max(map(abs, bounds_of(base)))
    if _is_constant(base) and size == 1:
        return t.bounded(t.chosen(operate(t, "bitwise_and", exponent, t.literal(1)), base, t.literal(1)), (-1, 1))
    if low >= 0 and high < 64 and (largest := max(size**high, 1)) < 2**63 and not notes_of(base).as_real:
        result = t.apply("power", t.converted(base, kind), t.converted(exponent, kind))
        return t.bounded(result, (-largest * (bounds_of(base)[0] < 0), largest))
    a, b = t.converted(base, dtype), t.held(exponent, INT64)
    if _is_constant(exponent) and 0 < high < 64:  # a test of the base is ten times as fast
        least, most = limits(kind)
        holds = t.is_within(a, (-_root(-least if high % 2 else most, high), _root(most, high)))
        power = t.exactly("power", a, t.cast(b, dtype))
    else:
        holds = t.compute(helper("power_fits", _power_fits, BOOL, dtype, INT64), a, b)
        power = t.compute(operations.ufunc("power", dtype, dtype), a, t.cast(t.exactly("absolute", b), dtype))

    def as_real(real: DType) -> Operand:
        return t.apply_map(operations.integer_power(real), a, b)

    return noted(t.converted(power, kind), check=t.overflow_check(holds, _BAD_POWER), as_real=as_real)


def _root(number: int, degree: int) -> int:
    """Rounded down, and exact."""
    return number if degree == 1 else bisect_right(range(2**32 + 1), number, key=lambda root: root**degree) - 1
