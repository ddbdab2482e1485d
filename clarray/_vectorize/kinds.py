"""The types of the values in a compiled function."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import BOOL, INT64, DType

# A dtype; or int, float or complex for a Python number, which takes the other operand's precision.
Kind = Any
Bounds = tuple[int, int]

UINT64 = np.dtype(np.uint64)
PYTHON_TYPES = {"i": int, "f": float, "c": complex}
_SMALLEST_SINGLE, _LARGEST_SINGLE = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)


class Value(NamedTuple):
    code: str  # a C expression, or nothing for a constant
    kind: Kind
    constant: Any = None
    bounds: Bounds | None = None  # of an integer, if more is known than its type says
    # For an integer that 64 bits may not hold, such as a power: the C expression for it in a real type.
    as_real: Callable[[DType], str] | None = None
    wrapped: str = ""  # for an integer that an int64 may not hold: the C expression for its low 64 bits, as a uint64
    unsigned: Bounds | None = None  # its bounds, if they show that this uint64 is exact
    is_pythons: bool = False  # whether `float()` or `complex()` made it, in whatever precision


def storage(kind: Kind) -> DType:
    """The type in which a value is held. This alone decides what a Python float is."""
    return kind if isinstance(kind, np.dtype) else dtypes.checked(kind)


def is_weak(kind: Kind) -> bool:
    return not isinstance(kind, np.dtype)


def is_same(a: Kind, b: Kind) -> bool:
    return is_weak(a) == is_weak(b) and storage(a) == storage(b)


def is_integer(kind: Kind) -> bool:
    return storage(kind).kind in "biu"


def kind_of(number: Any) -> Kind:
    """That of a Python number. A float that single precision would turn into zero or infinity stays a double."""
    kind = number.__class__
    if kind is not int and (_LARGEST_SINGLE < abs(number) < np.inf or 0 < abs(number) < _SMALLEST_SINGLE):
        return storage(kind)
    return kind


def constant(number: Any) -> Value:
    if isinstance(number, bool | np.generic):
        return Value("", dtypes.checked(np.asarray(number).dtype), number)
    return Value("", kind_of(number), number)


def limits(kind: Kind) -> Bounds:
    dtype = storage(kind)
    return (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def bounds_of(value: Value) -> Bounds:
    return (value.bounds or limits(value.kind)) if value.code else (int(value.constant), int(value.constant))


def spanning(variable: Value, values: Sequence[Value]) -> Value:
    """A variable that holds one of these values, with their bounds."""
    if not is_integer(variable.kind):
        return variable
    ends = [end for each in values for end in bounds_of(each)]
    return variable._replace(bounds=(min(ends), max(ends)) if fits((min(ends), max(ends)), variable.kind) else None)


def unwrapped(value: Value) -> Value:
    """As a uint64, if it is exact only as one, like a product of two uint32."""
    return Value(value.wrapped, UINT64, bounds=value.unsigned) if value.unsigned else value


def fits(bounds: Bounds, kind: Kind) -> bool:
    low, high = limits(kind)
    return low <= bounds[0] and bounds[1] <= high


def promoted(*kinds: Kind) -> Kind:
    """NumPy's type for an operation on these. Python's numbers give a Python number."""
    result = np.result_type(*(kind(0) if is_weak(kind) else kind for kind in kinds))
    stays_weak = all(is_weak(kind) or kind == BOOL for kind in kinds) and result != BOOL
    if stays_weak:
        return PYTHON_TYPES[result.kind]
    return result if any(not is_weak(kind) and dtypes.is_double(kind) for kind in kinds) else dtypes.checked(result)


def joined(*values: Value) -> Kind:
    """The type of a variable that holds all these. Integers stay integers, of 64 bits if fewer may be too few."""
    kind = promoted(*(each.kind for each in values))
    if not all(is_integer(each.kind) for each in values):
        return kind
    if is_integer(kind) and all(fits(bounds_of(each), kind) for each in values):
        return kind
    return UINT64 if any(storage(each.kind) == UINT64 or bounds_of(each)[1] >= 2**63 for each in values) else INT64


def widened(kind: Kind, beside: Sequence[Kind]) -> Kind:
    """The type in which an element is computed: 64 bits for any integer.

    It counts as a Python integer where int64 would change NumPy's promotion with the function's other arguments:
    it would make a double of a float32, or give a sign to a uint64.
    """
    if is_weak(kind) or kind.kind not in "iu" or kind.itemsize == 8:
        return kind
    singles = [each for each in beside if not is_integer(each) and not is_weak(each) and not dtypes.is_double(each)]
    return int if (all(np.can_cast(kind, each) for each in singles) if singles else kind.kind == "u") else INT64
