"""Python's own numbers: integers that never wrap, and operations that raise where NumPy's give a NaN.

Each of Python's integers is kept within `LARGEST`, give or take what small steps add. No run is long enough for those
to reach the end of an int64, so that `count += 1` needs no check, and can still be a reduction.
"""

from functools import reduce
from typing import Any, cast

import numpy as np

from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import FLOAT32, INT64, DType
from clarray.ops.loops.errors import RerunError
from clarray.ops.loops.frontend.rules import COMPARISONS, WEAK_KINDS, Kind, storage
from clarray.ops.loops.frontend.values import NUMBERS, Value, Weak, kind_of
from clarray.ops.loops.operands import (
    HIGHEST,
    MODERATE,
    ONE,
    TRUE,
    UINT64,
    Affine,
    Operand,
    affine,
    constant,
    interval_of,
    known,
    limits,
    newest_in,
)
from clarray.ops.loops.operations import ufunc
from clarray.ops.loops.translate import Translator
from clarray.ops.loops.tree import Check, Failure

LARGEST = 2**62
SMALL_STEP = 256
_SAFE_FACTOR = 2**30
EXACT_IN_FLOAT = 2**53
_LONGEST_PRODUCT = 8  # the rounding errors of a power's factors add up
_TOO_LARGE = "an integer grows beyond 62 bits"


def size_of(operand: Operand) -> int:
    """The most that an integer's magnitude can be."""
    return max(map(abs, interval_of(operand)))


class Arithmetic(Translator):
    reads_values = False

    @property
    def is_exact(self) -> bool:
        """It is not inside the library's routines and `njit` functions, which follow Numba's rules."""
        return self.rules.has_weak_numbers

    def note_read(self, value: Value) -> None:
        """Python would need this value on the host."""
        if self.is_exact and isinstance(value, NUMBERS) and not isinstance(value, Weak):
            self.reads_values |= newest_in([self.number(value)]) > 0

    def insist(self, holds: Operand, otherwise: str) -> None:
        """A check that tells the prover nothing."""
        if holds != TRUE and not self.prover.assumes(holds):
            self.emit(Check(holds, Failure(RerunError, otherwise, self.place)))

    def insist_between(self, low: int, value: Affine, high: int, otherwise: str) -> None:
        if not self.holds(value - low, -value + high):
            is_above = self.compare("less_equal", affine(low), value)
            self.insist(self.both(is_above, self.compare("less_equal", value, affine(high))), otherwise)

    def insist_fits(self, number: Operand, low: int, high: int) -> None:
        """That a real number lies among these integers."""
        otherwise = f"a number does not lie between {low} and {high}"
        if number.dtype.kind == "f":
            real = self.cast(number, dtypes.promoted(number.dtype, FLOAT32))
            is_above = self.exactly("greater_equal", real, constant(float(low), real.dtype))
            self.insist(self.both(is_above, self.exactly("less", real, constant(high + 1.0, real.dtype))), otherwise)
        elif number.dtype == UINT64:
            self.insist(self.exactly("less_equal", number, constant(high, UINT64)), otherwise)
        else:
            self.insist_between(low, self.integer(number), min(high, HIGHEST), otherwise)

    def insist_finite(self, result: Operand, *operands: Operand) -> None:
        """Python raises where a function of numbers overflows or has no value. It lets a NaN through."""
        excuses = [self.exactly("isnan", each) for each in operands if each.dtype.kind in "fc"]
        self.insist(reduce(self.either, excuses, self.exactly("isfinite", result)), "a result is not finite")

    def require_double(self, dtype: DType) -> None:
        if dtype.kind in "fc" and dtypes.wants_single():
            self.decline("arithmetic on Python's floats, which the option `float64` would round,")

    def literal(self, number: Any) -> Value:
        if self.is_exact and isinstance(number, int):
            if abs(number) > LARGEST:
                self.decline("an integer beyond 62 bits")
            return Weak(constant(number, storage(bool if isinstance(number, bool) else int)))
        return super().literal(number)

    def pythons(self, operand: Operand) -> Value:
        if not self.is_exact:
            return operand
        return super().converted(operand, WEAK_KINDS[operand.dtype.kind.replace("u", "i")])

    def as_pythons(self, value: Value) -> Value:
        """What `item` gives."""
        if isinstance(value, Weak):
            return value
        self.note_read(value)
        if (number := self.number(value)).dtype.kind in "iu":
            self.insist_fits(number, -LARGEST, LARGEST)
        return self.pythons(number)

    def converted(self, value: Value, kind: Kind) -> Value:
        """NumPy refuses one of Python's numbers that an integer type cannot hold."""
        dtype = storage(kind)
        if isinstance(value, Weak) and dtype.kind in "iu" and value.operand.dtype != dtype:
            if value.operand.dtype.kind == "c":
                raise TypeError("a complex number cannot be converted to an integer")
            self.insist_fits(value.operand, *limits(dtype))
        return super().converted(value, kind)

    def ufunc(self, name: str, *values: Value) -> Operand:
        if not self.is_exact:
            return super().ufunc(name, *values)
        numbers = list(map(self.number, values))
        is_whole = all(each.dtype.kind in "biu" for each in numbers)
        if is_whole and name == "power" and numbers[1].dtype.kind == "i":
            self.insist_between(0, self.integer(numbers[1]), HIGHEST, "an integer has a negative power")
        return super().ufunc(name, *(numbers if is_whole and name in COMPARISONS else values))

    def _power(self, dtype: DType, base: Value, exponent: Value) -> Operand | None:
        count = known(self.number(exponent))
        is_short = count is not None and abs(count) <= _LONGEST_PRODUCT
        return None if self.is_exact and dtype.kind in "fc" and not is_short else super()._power(dtype, base, exponent)

    def operator(self, name: str, *values: Value) -> Value:
        if not self.is_exact:
            return super().operator(name, *values)
        if not all(isinstance(each, Weak) for each in values):
            return self.ufunc(name, *values)
        numbers, kinds = list(map(self.number, values)), list(map(kind_of, values))
        if complex in kinds and name in COMPARISONS[2:]:
            raise TypeError("complex numbers have no order")
        if name in COMPARISONS and int in kinds and float in kinds:
            self._insist_comparable(numbers[kinds.index(int)], numbers[kinds.index(float)])
        if name == "power" and kinds[1] is int and (known(numbers[1]) or 0) < 0:
            kinds[1] = float
        op = self.rules.operator(name, kinds)
        self.require_double(op.operands[0])
        if name in ("divide", "floor_divide", "remainder"):
            self._check_divisor(numbers[1])
        if op.dtype == INT64:
            return Weak(self._on_whole_numbers(name, *map(self.integer, numbers)))
        result = self.applied(op, *numbers)
        if name == "power":
            self.insist_finite(result, *numbers)
        return Weak(result)

    def _insist_comparable(self, whole: Operand, real: Operand) -> None:
        """Python compares an integer with a float exactly, and a kernel rounds it first."""
        if known(real) is None or EXACT_IN_FLOAT <= abs(known(real)) <= 2 * LARGEST:
            self.insist_fits(whole, -EXACT_IN_FLOAT, EXACT_IN_FLOAT)

    def _on_whole_numbers(self, name: str, *numbers: Affine) -> Affine:
        a, b = numbers[0], numbers[-1]
        if name == "multiply":
            return self._product(a, b)
        if name == "power":
            return self._whole_power(a, b)
        if name.endswith("_shift"):
            self.insist_between(0, b, 62 if name == "left_shift" else HIGHEST, "a shift is negative or too long")
        if name == "left_shift":
            return self._product(a, cast(Affine, self.exactly(name, ONE, b)))
        result = cast(Affine, self.exactly(name, *numbers))
        harmless = {"add": SMALL_STEP, "subtract": SMALL_STEP, "bitwise_or": MODERATE, "bitwise_xor": MODERATE}
        if min(map(size_of, numbers)) > harmless.get(name, 2 * LARGEST):
            self.insist_between(-LARGEST, result, LARGEST, _TOO_LARGE)
        return result

    def _product(self, a: Affine, b: Affine) -> Affine:
        product = self.times(a, b)
        if size_of(a) * size_of(b) <= LARGEST:
            return product
        if not a.terms or not b.terms:
            factor, other = (b, a) if a.terms else (a, b)
            most = LARGEST // abs(factor.constant)
            self.insist_between(-most, other, most, _TOO_LARGE)
        elif self.holds(*(side + _SAFE_FACTOR for each in (a, b) for side in (each, -each))):
            least = 0 if min(a.interval[0], b.interval[0]) >= 0 else -(_SAFE_FACTOR**2)
            return affine(self.define(None, product, within=(least, _SAFE_FACTOR**2)))
        else:
            self._insist_roughly("multiply", a, b)
        return product

    def _whole_power(self, base: Affine, exponent: Affine) -> Affine:
        if not exponent.terms and exponent.constant <= _LONGEST_PRODUCT:
            return reduce(self._product, [base] * exponent.constant, ONE)
        self.insist_between(0, exponent, HIGHEST, "an integer has a negative power")
        self._insist_roughly("power", base, exponent)
        return cast(Affine, self.compute(ufunc("power", INT64, INT64), base, exponent))

    def _insist_roughly(self, name: str, a: Affine, b: Affine) -> None:
        """That the result is not too large, by computing it in floats."""
        rough = self.compute(ufunc(name, FLOAT32, FLOAT32), self.cast(a, FLOAT32), self.cast(b, FLOAT32))
        most = constant(np.float32(LARGEST), FLOAT32)
        self.insist(self.exactly("less_equal", self.exactly("absolute", rough), most), _TOO_LARGE)
