"""The type rules of `vectorize`: NumPy's for floats, and 64 bits for integers, whose bounds are followed."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from clarray._vectorize.promotion import with_default_types
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import BOOL, INT64, DType
from clarray.ops.loops.frontend import values
from clarray.ops.loops.frontend.environment import Signature
from clarray.ops.loops.frontend.rules import Kind, Rules, storage
from clarray.ops.loops.frontend.values import Value, Weak
from clarray.ops.loops.operands import UINT64, Affine, Interval, Operand, Var, interval_of, known, value_of
from clarray.ops.loops.operands import limits as limits_of_dtype
from clarray.ops.loops.tree import Check

PYTHON_TYPES = {"i": int, "f": float, "c": complex}
SMALL = 2**62  # so that sums of two cannot wrap
_SMALLEST_SINGLE, _LARGEST_SINGLE = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)


class Notes(NamedTuple):
    """What is known of a number beyond its operand in the loop tree."""

    bounds: Interval | None = None
    # For an integer that 64 bits may not hold, such as a power:
    check: Check | None = None  # what must hold if it is used as an integer
    as_real: Callable[[DType], Operand] | None = None  # computes it in a real type
    wrapped: Operand | None = None  # its low 64 bits, as a uint64
    unsigned: Interval | None = None  # its bounds, if they show that this uint64 is exact
    is_pythons: bool = False  # whether `float()` or `complex()` made it, in whatever precision


class Noted(Var):
    """A number with notes. The front end takes it for a variable, but only its `operand` goes into the tree."""

    __slots__ = ("notes", "operand")

    def __init__(self, operand: Operand, notes: Notes) -> None:
        super().__init__(operand.dtype)
        self.operand, self.notes = operand, notes


def _bare(value: Value) -> Operand:
    return value.operand if isinstance(value, Weak) else value


def notes_of(value: Value) -> Notes:
    return number.notes if isinstance(number := _bare(value), Noted) else Notes()


def noted(value: Value, **notes: Any) -> Value:
    """The number with these notes more. It no longer counts as a constant."""
    number = _bare(value)
    result = Noted(number.operand if isinstance(number, Noted) else number, notes_of(value)._replace(**notes))
    return Weak(result) if isinstance(value, Weak) else result


def constant_of(value: Value) -> Any:
    """Python's own number, NumPy's scalar, or None if it is no constant. Python's integers may have any size."""
    number = known(_bare(value))
    if isinstance(value, Weak):
        return number.item() if isinstance(number, np.generic) else number
    return np.int64(number) if isinstance(number, int) else number


def kind_of_number(number: Any) -> Kind:
    """That of a Python number. A float that single precision would turn into zero or infinity stays a double."""
    kind = number.__class__
    if kind is not int and (_LARGEST_SINGLE < abs(number) < np.inf or 0 < abs(number) < _SMALLEST_SINGLE):
        return storage(kind)
    return kind


def kind_of(value: Value) -> Kind:
    if isinstance(value, Weak) and (number := constant_of(value)) is not None:
        return kind_of_number(number)
    return values.kind_of(value)


def any_of(kind: Kind) -> Value:
    """Stands for all numbers of this type."""
    operand = value_of(Var(storage(kind)))
    return Weak(operand) if is_weak(kind) else operand


def is_weak(kind: Kind) -> bool:
    return not isinstance(kind, np.dtype)


def is_integer(kind: Kind) -> bool:
    return storage(kind).kind in "biu"


def are_integers(*numbers: Value) -> bool:
    return all(_bare(each).dtype.kind in "biu" for each in numbers)


def limits(kind: Kind) -> Interval:
    return limits_of_dtype(storage(kind))


def fits(bounds: Interval, kind: Kind) -> bool:
    low, high = limits(kind)
    return low <= bounds[0] and bounds[1] <= high


def bounds_of(value: Value) -> Interval:
    """The front end's own wide bounds, as of a loop's counter, do not count. They would make results unsigned."""
    number = _bare(value)
    low, high = notes_of(value).bounds or interval_of(number)
    is_wide = isinstance(number, Affine) and number.terms and max(-low, high) >= SMALL
    return limits(INT64) if is_wide else (low, high)


def has_bounds(value: Value) -> bool:
    """Whether it is a variable that has not wrapped, as far as is known."""
    is_narrow = constant_of(value) is None and bounds_of(value) != limits(kind_of(value))
    return is_narrow or notes_of(value).bounds is not None


def unwrapped(value: Value) -> Value:
    """As a uint64, if it is exact only as one, like a product of two uint32."""
    notes = notes_of(value)
    return noted(notes.wrapped, bounds=notes.unsigned) if notes.unsigned else value


def promoted(*kinds: Kind) -> Kind:
    """NumPy's type for an operation on these. Python's numbers give a Python number."""
    result = np.result_type(*(kind(0) if is_weak(kind) else kind for kind in kinds))
    stays_weak = all(is_weak(kind) or kind == BOOL for kind in kinds) and result != BOOL
    if stays_weak:
        return PYTHON_TYPES[result.kind]
    return result if any(not is_weak(kind) and dtypes.is_double(kind) for kind in kinds) else dtypes.checked(result)


def joined(*numbers: Value) -> Kind:
    """The type of a variable that holds all these. Integers stay integers, of 64 bits if fewer may be too few."""
    kind = promoted(*map(kind_of, numbers))
    if not are_integers(*numbers):
        return kind
    if is_integer(kind) and all(fits(bounds_of(each), kind) for each in numbers):
        return kind
    return UINT64 if any(_bare(each).dtype == UINT64 or bounds_of(each)[1] >= 2**63 for each in numbers) else INT64


def widened(kind: Kind, beside: Sequence[Kind]) -> Kind:
    """The type in which an element is computed: 64 bits for any integer.

    It counts as a Python integer where int64 would change NumPy's promotion with the function's other arguments:
    it would make a double of a float32, or give a sign to a uint64.
    """
    if is_weak(kind) or kind.kind not in "iu" or kind.itemsize == 8:
        return kind
    singles = [each for each in beside if not is_integer(each) and not is_weak(each) and not dtypes.is_double(each)]
    return int if (all(np.can_cast(kind, each) for each in singles) if singles else kind.kind == "u") else INT64


def argument_types(signature: Signature) -> list[DType]:
    return [each.dtype for each in signature.arguments if each]


def is_lossless(value: Value, dtype: DType) -> bool:
    kind = kind_of(value)
    if storage(kind).kind in "iu":
        if dtype.kind in "iu":
            return fits(bounds_of(value), dtype)
        if dtype.kind in "fc" and max(map(abs, bounds_of(value))) <= 2 ** (np.finfo(dtype).nmant + 1):
            return True
    return bool(np.result_type(kind(0), dtype) == dtype if is_weak(kind) else np.can_cast(kind, dtype))


def first_lossless(signatures: Sequence[Signature], arguments: Sequence[Value]) -> Signature | None:
    """An integer is judged by the values that it can have."""
    kinds = with_default_types(list(map(kind_of, arguments)))
    widened = [each if is_integer(kind) else any_of(kind) for each, kind in zip(arguments, kinds, strict=True)]
    pairs = product((widened, arguments), signatures)
    return next((each for tried, each in pairs if all(map(is_lossless, tried, argument_types(each)))), None)


def last_of_same_kind(signatures: Sequence[Signature], arguments: Sequence[Value]) -> Signature | None:
    """For a call inside a compiled function, whose values may have become wider than the user's types."""

    def accepts(value: Value, dtype: DType) -> bool:
        return (are_integers(value) and dtype.kind in "iu") or np.can_cast(kind_of(value), dtype, "same_kind")

    return next((each for each in signatures[::-1] if all(map(accepts, arguments, argument_types(each)))), None)


class ElementRules(Rules):
    def raises_on_zero(self, kinds: Sequence[Kind]) -> bool:
        return False

    def joined(self, kinds: Sequence[Kind]) -> Kind:
        return joined(*map(any_of, kinds))

    def real(self, kind: Kind) -> Kind:
        return kind if not is_integer(kind) else float if is_weak(kind) else storage(float)


RULES = ElementRules()
