"""Python's operators and NumPy's ufuncs on numbers."""

from collections.abc import Sequence
from typing import Any, NoReturn, cast

import numpy as np

from clarray.ops.ir import dtypes, elementwise
from clarray.ops.ir.dtypes import BOOL, INT64, DType
from clarray.ops.ir.elementwise import Map
from clarray.ops.loops import operations
from clarray.ops.loops.builder import Builder, facts_if
from clarray.ops.loops.errors import DeclinedError
from clarray.ops.loops.frontend.rules import COMPARISONS, Kind, Rules, storage
from clarray.ops.loops.frontend.values import NUMBERS, Mixed, Value, Weak, describe, kind_of
from clarray.ops.loops.operands import (
    FALSE,
    HIGHEST,
    LOWEST,
    MODERATE,
    ONE,
    TRUE,
    UINT64,
    ZERO,
    Affine,
    Operand,
    Var,
    affine,
    constant,
    interval_of,
    known,
)
from clarray.ops.loops.operations import ufunc
from clarray.ops.loops.tree import Check, Failure

_DIVISIONS = ("divide", "floor_divide", "remainder")
_LONGEST_UNCHECKED = 1 << 56  # the allocation refuses such a length, and sums of a few cannot wrap
_LARGEST_UNROLLED_POWER = 1 << 16


class Numbers(Builder):
    rules: Rules
    raises_on_zero = True

    def decline(self, what: str) -> NoReturn:
        raise DeclinedError(what, self.place)

    def check(self, holds: Operand, kind: type[BaseException], message: str, *details: Affine) -> None:
        if holds != TRUE and not self.prover.assumes(holds):
            self.emit(Check(holds, Failure(kind, message, self.place), details))
        self.scope.facts += facts_if(holds, True)

    def require(self, claim: Affine, kind: type[BaseException], message: str, *details: Affine) -> None:
        """That it is at least zero."""
        if not self.holds(claim):
            self.check(self.compare("less_equal", ZERO, self.fitted(claim)), kind, message, *details)

    def require_equal(self, a: Affine, b: Affine, message: str, kind: type[BaseException] = ValueError) -> None:
        if not self.are_equal(a, b):
            self.check(self.compare("equal", a, b), kind, message, a, b)

    def moderate(self, extent: Affine) -> Affine:
        """A length of at least zero, checked to be one that an array can have."""
        if extent.interval[1] <= _LONGEST_UNCHECKED:
            return extent
        self.check(
            self.compare("less_equal", extent, affine(MODERATE)), MemoryError, "an axis of {} is too long", extent
        )
        var = self.define(operations.smaller(INT64), extent, affine(MODERATE), within=(0, MODERATE))
        var.facts, var.ceiling = (extent - affine(var), affine(var) - extent), extent
        return affine(var)

    def size(self, shape: Sequence[Affine]) -> Affine:
        """How many elements an array of this shape has."""
        if len(shape) > 1 and (var := self.product(shape).as_var) and var.op is ufunc("multiply", INT64, INT64):
            return affine(self.define(None, affine(var), within=(0, MODERATE)))
        return self.product(shape)

    def checked_size(self, shape: Sequence[Affine]) -> Affine:
        """The product of lengths that the user gave, which must not wrap."""
        size = ONE
        for extent in shape[::-1]:
            if (size != ONE and size.interval[1] * extent.interval[1] > HIGHEST) or size.interval[0] < 0:
                excess = self.compute(operations.EXCESS, size, extent)
                self.check(self.negated(excess), MemoryError, "an array of this shape is too large")
            size = self.times(size, extent)
        return size

    def unravelled(self, position: Affine, shape: Sequence[Affine]) -> tuple[Affine, ...]:
        """The index of a position in C order."""
        index = []
        for extent in shape[:0:-1]:
            index.append(self.rest(position, extent))
            position = self.quotient(position, extent)
        return (position, *index[::-1])

    def literal(self, number: Any) -> Value:
        if isinstance(number, bool | np.generic):
            return constant(number, dtypes.checked(np.asarray(number).dtype))
        if isinstance(number, int) and not LOWEST <= number <= HIGHEST:
            if not 0 < number < 2**64:
                raise OverflowError("an integer beyond 64 bits: write it as a float")
            return constant(number, UINT64)
        kind = next(each for each in (int, float, complex) if isinstance(number, each))
        return self.pythons(constant(kind(number), storage(kind)))

    def pythons(self, operand: Operand) -> Value:
        """As one of Python's own numbers."""
        return Weak(operand) if self.rules.has_weak_numbers and operand.dtype != BOOL else operand

    def number(self, value: Value) -> Operand:
        if not isinstance(value, NUMBERS):
            raise TypeError(f"{describe(value)} where a number is needed")
        return value.operand if isinstance(value, Weak | Mixed) else value

    def integer(self, value: Value) -> Affine:
        operand = self.number(value)
        if operand.dtype.kind not in "biu":
            raise TypeError(f"{describe(value)} where an integer is needed: convert it with int()")
        return cast(Affine, self.cast(operand, INT64))

    def static(self, value: Value, what: str) -> Any:
        """The Python value of an argument that steers the translation, such as an axis."""
        if isinstance(value, tuple):
            return tuple(self.static(each, what) for each in value)
        if not isinstance(value, NUMBERS):
            return value
        if (number := known(self.number(value))) is None:
            self.decline(f"{what} that is no constant")
        return number

    def converted(self, value: Value, kind: Kind) -> Value:
        operand, dtype = self.number(value), storage(kind)
        if dtype.kind == "c" and operand.dtype != dtype:
            operand = self.joined_parts(*self.parts(operand), dtype)
        operand = self.cast(operand, dtype)
        return operand if isinstance(kind, np.dtype) else Weak(operand)

    def truth(self, value: Value) -> Operand:
        return self.cast(self.number(value), BOOL)

    def parts(self, z: Operand) -> tuple[Operand, Operand]:
        """Complex arithmetic is done on real numbers, which a loop can keep in registers and vectorise."""
        if z.dtype.kind != "c":
            return z, constant(0, z.dtype)
        if isinstance(z, Var) and z.op is elementwise.from_components(z.dtype):
            return z.args[0], z.args[1]
        real, imag = (self.compute(elementwise.component(name, z.dtype), z) for name in ("real", "imag"))
        return real, imag

    def joined_parts(self, real: Operand, imag: Operand, dtype: DType) -> Operand:
        part = dtypes.real_part(dtype)
        return self.compute(elementwise.from_components(dtype), self.cast(real, part), self.cast(imag, part))

    def operator(self, name: str, *values: Value) -> Value:
        """Python's operator for which NumPy has this name."""
        kinds = [kind_of(each) for each in values if self.number(each)]
        op = self.rules.operator(name, kinds)
        if name in _DIVISIONS and self.raises_on_zero and self.rules.raises_on_zero(kinds):
            self._check_divisor(self.number(values[1]))
        result = self.applied(op, *values)
        return self.pythons(result) if all(isinstance(each, Weak) for each in values) else result

    def ufunc(self, name: str, *values: Value) -> Operand:
        return self.applied(self.rules.ufunc(name, [kind_of(each) for each in values if self.number(each)]), *values)

    def _check_divisor(self, divisor: Operand) -> None:
        if not (isinstance(divisor, Affine) and self.holds(divisor - 1)):
            self.check(self.cast(divisor, BOOL), ZeroDivisionError, "division by zero")

    def applied(self, op: Map, *values: Value) -> Operand:
        """The operation on values of any types, in the cheapest form that gives the same result."""
        name = op.ufunc.__name__ if op.ufunc else ""
        if name == "power" and (result := self._power(op.dtype, *values)):
            return result
        args = [self.converted(each, dtype) for each, dtype in zip(values, op.operands, strict=True)]
        result = None
        if all(isinstance(each, Affine) for each in args):
            result = self._on_integers(name, *args)
        elif op.dtype.kind == "c":
            result = self._on_complex(name, op.dtype, *args)
        elif op.dtype == BOOL and all(each.dtype == BOOL for each in args):
            result = self._on_booleans(name, *args)
        return result or self.compute(op, *args)

    def exactly(self, name: str, *args: Operand) -> Operand:
        """A ufunc on operands of one type."""
        return self.applied(ufunc(name, *(each.dtype for each in args)), *args)

    def _on_booleans(self, name: str, a: Operand, b: Operand = FALSE) -> Operand | None:
        if name in ("logical_not", "invert"):
            return self.negated(a)
        return self.both(a, b) if name.endswith("_and") else self.either(a, b) if name.endswith("_or") else None

    def _on_complex(self, name: str, dtype: DType, *args: Operand) -> Operand | None:
        if name not in ("add", "subtract", "negative", "multiply", "square", "conjugate"):
            return None
        parts = [self.parts(each) for each in args]
        (a, b), (c, d), call = parts[0], parts[-1], self.exactly
        if name == "conjugate":
            return self.joined_parts(a, call("negative", b), dtype)
        if name in ("multiply", "square"):
            real = call("subtract", call("multiply", a, c), call("multiply", b, d))
            return self.joined_parts(real, call("add", call("multiply", a, d), call("multiply", b, c)), dtype)
        real, imag = (call(name, *alike) for alike in zip(*parts, strict=True))
        return self.joined_parts(real, imag, dtype)

    def _on_integers(self, name: str, a: Affine, b: Affine = ZERO) -> Operand | None:
        """Sums stay sums, and other results keep the bounds that tests of indices need."""
        count = known(b)
        match name:
            case "add" | "positive":
                return self.fitted(a + b)
            case "subtract":
                return self.fitted(a - b)
            case "negative" | "invert":
                return self.fitted(-a - (name == "invert"))
            case "multiply" | "square":
                return self.times(a, b if name == "multiply" else a)
            case "maximum" | "minimum":
                return self.extreme(a, b, name == "maximum")
            case "left_shift" if count is not None and 0 <= count < 62:
                return self.times(a, affine(2**count))
            case "right_shift" if count is not None and 0 <= count < 62:
                return self._shifted(a, count)
            case "floor_divide" | "remainder":
                return self._divided(name, a, b)
            case "bitwise_and" if masks := [high for low, high in (a.interval, b.interval) if low >= 0]:
                return self.compute(ufunc(name, INT64, INT64), a, b, within=(0, min(masks)))
            case "bitwise_or" | "bitwise_xor" if min(a.interval[0], b.interval[0]) >= 0:
                most = 2 ** max(a.interval[1], b.interval[1]).bit_length() - 1
                return self.compute(ufunc(name, INT64, INT64), a, b, within=(0, most))
        return self.compare(name, a, b) if name in COMPARISONS else None

    def _shifted(self, a: Affine, bits: int) -> Affine:
        low, high = a.interval
        op, scale = ufunc("right_shift", INT64, INT64), 2**bits
        result = cast(Affine, self.compute(op, a, affine(bits), within=(low >> bits, high >> bits)))
        if var := result.as_var:
            var.facts = (a - result * scale, result * scale + scale - 1 - a)
            var.ceiling = a if low >= 0 else None
        return result

    def _divided(self, name: str, a: Affine, b: Affine) -> Operand | None:
        """Rounding down costs a correction, unless the signs are known."""
        if (not a.terms and not b.terms) or not self.holds(b - 1):
            return None
        if not b.terms and b.constant.bit_count() == 1:
            bits = b.constant.bit_length() - 1
            return self._shifted(a, bits) if name == "floor_divide" else self._on_integers("bitwise_and", a, b - 1)
        if name == "remainder":
            return self.rest(a, b, operations.REST if not b.terms and self.holds(a) else operations.MODULO)
        return self.quotient(a, b) if self.holds(a) else None

    def _power(self, dtype: DType, base: Value, exponent: Value) -> Operand | None:
        """Whole powers are products, as in Numba."""
        power = self.number(exponent)
        count, is_whole = known(power), power.dtype.kind in "biu"
        if not is_whole and count != 2:
            return None
        x = self.converted(base, dtype)
        if count is not None and 0 <= count.real <= _LARGEST_UNROLLED_POWER:
            return self._product_of(x, int(count.real))
        if dtype.kind == "f":
            return self.compute(operations.integer_power(dtype), x, self.integer(power))
        if dtype.kind == "c":
            return None
        if interval_of(power)[0] >= 0 or self.holds(self.integer(power)):
            return self.compute(ufunc("power", dtype, dtype), x, self.cast(power, dtype))
        size = self.compute(ufunc("power", dtype, dtype), x, self.cast(self.exactly("absolute", power), dtype))
        is_fraction = self.both(
            self.compare("less", self.integer(power), ZERO),
            self.compare("not_equal", self.integer(self.exactly("absolute", x)), ONE),
        )
        return self.select(is_fraction, constant(0, dtype), size)

    def _product_of(self, x: Operand, count: int) -> Operand:
        result = None
        while count:
            if count & 1:
                result = self.exactly("multiply", result, x) if result else x
            if count := count >> 1:
                x = self.exactly("multiply", x, x)
        return result or constant(1, x.dtype)

    def pick(self, is_larger: bool, a: Value, b: Value) -> Value:
        """Python's `max` or `min`."""
        kind = self.rules.joined([kind_of(each) for each in (a, b) if self.number(each)])
        x, y = (self.number(self.converted(each, kind)) for each in (a, b))
        if x.dtype.kind == "c":
            raise TypeError("complex numbers have no order")
        if isinstance(x, Affine) and isinstance(y, Affine):
            return self.converted(self.extreme(x, y, is_larger), kind)
        return self.converted(
            self.compute((operations.larger if is_larger else operations.smaller)(x.dtype), x, y), kind
        )
