"""Arrays as NumPy has them: which results are views, what may be stored in them, and how well they are summed."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import BOOL, FLOAT16, FLOAT64, DType
from clarray.ops.ir.elementwise import Map
from clarray.ops.loops.exact.paths import Paths
from clarray.ops.loops.frontend.values import NUMBERS, Array, Lazy, Value, View, Weak, like
from clarray.ops.loops.operands import HIGHEST, UINT64, Affine, Operand, limits
from clarray.ops.loops.operations import ufunc
from clarray.ops.loops.tree import Extents

_LONGEST_PLAIN_SUM = 4096  # of single floats. NumPy adds in pairs, which keeps longer ones accurate


class Aliasing(Paths):
    @cached_property
    def _read_only_once(self) -> dict[Lazy, str]:
        return {}

    def only_for_reading(self, array: Array, what: str) -> Lazy:
        """For a result of which it is not known that it shares memory as NumPy's would. An expression may use it."""
        result = Lazy(array.shape, array.dtype, partial(self.at, array), array.unit_axis)
        self._read_only_once[result] = what
        return result

    def view(self, value: Value) -> View:
        if isinstance(value, Lazy) and value in self._read_only_once:
            self.decline(f"keeping or indexing the result of `{self._read_only_once[value]}`")
        return super().view(value)

    def rearranged(self, array: Array, order: Sequence[int | None]) -> Array:
        result = super().rearranged(array, order)
        if isinstance(array, Lazy) and array in self._read_only_once:
            self._read_only_once[cast(Lazy, result)] = self._read_only_once[array]
        return result

    def storable(self, value: Value, dtype: DType) -> Value:
        """A number, or those in a tuple, in this type. NumPy lets an array wrap, but mostly refuses a number."""
        if isinstance(value, tuple):
            return like(value, [self.storable(each, dtype) for each in value])
        if not self.is_exact or not isinstance(value, NUMBERS):
            return value
        number = self.number(value)
        if number.dtype.kind == "c" and dtype.kind not in "cb":
            raise TypeError(f"a complex number cannot be stored as {dtype}")
        is_refused = dtype.kind == "i" or (dtype.kind == "u" and number.dtype.kind == "f")
        if is_refused and not isinstance(value, Weak) and not np.can_cast(number.dtype, dtype):
            self.insist_fits(number, *limits(dtype))
        return self.converted(value, dtype)

    def assign(self, target: View, value: Value, mask: Array | None = None) -> None:
        super().assign(target, self.storable(value, target.dtype), mask)

    def assign_subscript(self, view: View, key: Value, value: Value) -> None:
        super().assign_subscript(view, key, self.storable(value, view.dtype))

    def subscript(self, array: Array, key: Value) -> Value:
        result = super().subscript(array, key)
        items = key if isinstance(key, tuple) else (key,)
        if isinstance(result, NUMBERS) and any(each is Ellipsis for each in items):
            self.decline("a view of one element")
        return result

    def _basic(self, view: View, items: list[Value]) -> View:
        for item in items:
            for part in (item.start, item.stop, item.step) if isinstance(item, slice) else (item,):
                self.note_read(part)
                self._insist_signed(part)
        return super()._basic(view, items)

    def position(self, value: Value, extent: Affine, where: str) -> Affine:
        if self.is_exact and self.number(value).dtype == BOOL:
            self.decline("a truth value as an index")
        self._insist_signed(value)
        return super().position(value, extent, where)

    def _insist_signed(self, index: Value) -> None:
        """A huge uint64 must not count from the end."""
        if self.is_exact and isinstance(index, NUMBERS) and (number := self.number(index)).dtype == UINT64:
            self.insist_fits(number, 0, HIGHEST)

    def fold(self, op: Map, array: Array, position: Callable[[Extents], Extents], shape: Extents, unit: Any) -> Operand:
        is_single = op.dtype.kind in "fc" and not dtypes.is_double(op.dtype) and not dtypes.wants_single()
        if not (self.is_exact and is_single and op.ufunc is np.add):
            return super().fold(op, array, position, shape, unit)
        if op.dtype != FLOAT16 and self.holds(-self.product(shape) + _LONGEST_PLAIN_SUM):
            return super().fold(op, array, position, shape, unit)
        wide = dtypes.promoted(op.dtype, FLOAT64)
        return self.number(
            self.converted(super().fold(ufunc("add", wide, wide), array, position, shape, unit), op.dtype)
        )
