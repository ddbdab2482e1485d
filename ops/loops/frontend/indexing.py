"""Subscripts. Each index is proved to be in range, or else checked where it is used."""

from typing import cast

from clarray.ops.ir.dtypes import BOOL, INT64
from clarray.ops.loops import operations
from clarray.ops.loops.frontend.arrays import Arrays, Component
from clarray.ops.loops.frontend.values import ARRAYS, SHAPED, Array, Axis, Lazy, List, Listed, Selection, Value, View
from clarray.ops.loops.operands import ONE, TRUE, ZERO, Affine, Interval, Operand, Var, affine
from clarray.ops.loops.tree import Check, CheckIndex, Extents, Failure

_ADVANCED = (*ARRAYS, List, Listed)


def _positions(extent: Affine) -> Interval:
    return 0, max(extent.interval[1] - 1, 0)


class Indexing(Arrays):
    checks_indices = True  # the library's own routines need no checks

    def position(self, value: Value, extent: Affine, where: str) -> Affine:
        """An index, counted from the start."""
        index, failure = self.integer(value), f"index {{}} is out of bounds for {where} with size {{}}"
        if not self.checks_indices:
            return index
        if self.holds(index):
            if not self.holds(extent - 1 - index):
                self._check_position(index, extent, failure)
            return index
        if self.holds(-index - 1, index + extent):
            return index + extent
        if self.holds(index + extent, extent - 1 - index):
            return self._in_range(self.define(operations.WRAPPED, index, extent, within=_positions(extent)), extent)
        key = CheckIndex, index, extent
        if key not in self.scope.values:
            self.scope.values[key] = var = Var(INT64)
            self.emit(CheckIndex(var, index, extent, Failure(IndexError, failure, self.place)))
        return self._in_range(self.scope.values[key], extent)

    def _check_position(self, index: Affine, extent: Affine, failure: str) -> None:
        if (holds := self.compare("less", index, extent)) != TRUE:
            self.emit(Check(holds, Failure(IndexError, failure, self.place), (index, extent)))
        self.scope.facts += (extent - 1 - index,)

    def _in_range(self, var: Var, extent: Affine) -> Affine:
        var.low, var.high = _positions(extent)
        self.scope.facts += (extent - 1 - affine(var),)
        return affine(var)

    def _bound(self, value: Value, extent: Affine, shift: int) -> Affine:
        """An end of a slice, from `shift` to `extent + shift`."""
        end, least, most = self.integer(value), affine(shift), extent + shift
        if not self.holds(end):
            is_negative = self.holds(-end - 1)
            end = end + extent if is_negative else cast(Affine, self.compute(operations.WRAPPED, end, extent))
        if not self.holds(most - end):
            if self.holds(end - most):
                return most
            end = self.extreme(end, most, is_larger=False)
        return end if self.holds(end - least) else self.extreme(end, least, is_larger=True)

    def _span(self, key: slice, extent: Affine, is_forward: bool, step: Affine) -> tuple[Affine, Affine]:
        shift = 0 if is_forward else -1
        low, high = (key.start, key.stop) if is_forward else (key.stop, key.start)
        low = affine(shift) if low is None else self._bound(low, extent, shift)
        high = extent + shift if high is None else self._bound(high, extent, shift)
        return low if is_forward else high, self.steps_in(self.distance(low, high), step if is_forward else -step)

    def sliced(self, key: slice, extent: Affine) -> tuple[Affine, Affine, Affine]:
        """The start, the step and the length."""
        step = ONE if key.step is None else self.integer(key.step)
        if (is_forward := self.holds(step - 1)) or self.holds(-step - 1):
            start, length = self._span(key, extent, is_forward, step)
            return start, step, length
        self.check(self.compare("not_equal", step, ZERO), ValueError, "slice step cannot be zero")
        size = self.extreme(self.extreme(step, self.fitted(-step), True), ONE, True)
        spans = self._span(key, extent, True, size), self._span(key, extent, False, -size)
        start, length = (self.choose(self.compare("less", ZERO, step), *pair) for pair in zip(*spans, strict=True))
        return start, step, length

    def _expanded(self, key: Value, ndim: int) -> list[Value]:
        """An item for each axis, and None for each new one."""
        items = list(key) if isinstance(key, tuple) and not isinstance(key, Listed) else [key]
        used = sum(item is not None and item is not Ellipsis for item in items)
        if used > ndim:
            raise IndexError(f"too many indices for array: array is {ndim}-dimensional, but {used} were indexed")
        at = next((k for k, item in enumerate(items) if item is Ellipsis), len(items))
        if used == ndim and 0 < at < len(items) - 1 and any(isinstance(item, _ADVANCED) for item in items):
            self.decline("`...` for no axis among arrays of indices")  # it would still part them
        return [*items[:at], *[slice(None)] * (ndim - used), *items[at + 1 :]]

    def _basic(self, view: View, items: list[Value]) -> View:
        index: list[Affine] = []
        axes, shape = [], []
        for item in items:
            axis = len(index)
            if item is None:
                axes.append(Axis(None))
                shape.append(ONE)
            elif isinstance(item, slice):
                start, step, length = self.sliced(item, view.shape[axis])
                index.append(start)
                axes.append(Axis(view.axes[axis].along, self.times(view.axes[axis].step, step)))
                shape.append(length)
            else:
                index.append(self.position(item, view.shape[axis], f"axis {axis}"))
        return View(view.base, self.subscripts(view, tuple(index)), tuple(axes), tuple(shape))

    def _advanced(self, view: View, items: list[Value]) -> tuple[View, list[Array], int]:
        """The view with the indexed axes first, their indices broadcast, and where these go among the result's axes."""
        picked = [k for k, item in enumerate(items) if item is not None and not isinstance(item, slice)]
        whole = self._basic(view, [slice(None) if k in picked else item for k, item in enumerate(items)])
        arrays = [self._positions_in(items[k], whole.shape[k]) for k in picked]
        shape = self.common_shape(arrays)
        first = self.rearranged(whole, [*picked, *(k for k in range(len(items)) if k not in picked)])
        is_together = picked[-1] - picked[0] == len(picked) - 1
        return cast(View, first), [self.broadcast(each, shape) for each in arrays], picked[0] * is_together

    def _positions_in(self, item: Value, extent: Affine) -> Array:
        """A mask of one axis stands for the positions that it picks."""
        if (indices := self.array(item)).dtype != BOOL:
            return indices
        if len(indices.shape) != 1:
            self.decline("a mask of several axes beside other indices")
        return cast(Array, self.call("flatnonzero", self._matching((extent,), indices)))

    def _gathered(self, view: View, indices: list[Array], at: int, index: Extents) -> Extents:
        count = len(indices[0].shape)
        own = [self.at(each, index[at : at + count]) for each in indices]
        picked = [self.position(each, view.shape[k], f"axis {k}") for k, each in enumerate(own)]
        return (*picked, *index[:at], *index[at + count :])

    def _gathered_shape(self, view: View, indices: list[Array], at: int) -> Extents:
        rest = view.shape[len(indices) :]
        return (*rest[:at], *indices[0].shape, *rest[at:])

    def _matching(self, shape: Extents, mask: Array) -> Array:
        for axis, (extent, given) in enumerate(zip(shape, mask.shape, strict=True)):
            if not self.are_equal(extent, given):
                message = f"boolean index did not match indexed array along axis {axis}: its size is {{}}, not {{}}"
                self.check(self.compare("equal", extent, given), IndexError, message, given, extent)
        return mask

    def subscript(self, array: Array, key: Value) -> Value:
        if (mask := self.mask_of(key)) and len(mask.shape) == len(array.shape):
            return Selection(array, self._matching(array.shape, mask))
        if isinstance(array, Component):
            return self.component(self.subscript(array.whole, key), array.position)
        items = self._expanded(key, len(array.shape))
        if isinstance(array, Lazy) and all(item is None or item == slice(None) for item in items):
            axes = iter(range(len(array.shape)))
            return self.rearranged(array, [None if item is None else next(axes) for item in items])
        view = self.view(array)
        if not any(isinstance(item, _ADVANCED) for item in items):
            part = self._basic(view, items)
            return part if part.shape else self.at(part, ())
        source, indices, at = self._advanced(view, items)
        shape, place = self._gathered_shape(source, indices, at), self.place

        def element(index: Extents) -> Operand:
            outer, self.place = self.place, place
            result = self.at(source, self._gathered(source, indices, at, index))
            self.place = outer
            return cast(Operand, result)

        return Lazy(shape, view.dtype, element, len(shape) - 1)

    def assign_subscript(self, view: View, key: Value, value: Value) -> None:
        if (mask := self.mask_of(key)) and len(mask.shape) == len(view.shape):
            self._assign_masked(view, self._matching(view.shape, mask), value)
            return
        items = self._expanded(key, len(view.shape))
        if any(isinstance(item, _ADVANCED) for item in items):
            target, indices, at = self._advanced(view, [self._own_copy(item) for item in items])
            shape = self._gathered_shape(target, indices, at)
            source = self.broadcast(self.array(self._own_copy(value)), shape)
            with self.each(shape, is_serial=True) as index:
                self.put(target, self._gathered(target, indices, at, index), self.at(source, index))
        elif (part := self._basic(view, items)).shape:
            self.assign(part, value)
        else:
            self.put(part, (), value)

    def _own_copy(self, value: Value) -> Value:
        """Of what a scatter reads, which it might overwrite."""
        if isinstance(value, Selection):
            return self.array(value)
        return self.copy(self.array(value)) if isinstance(value, _ADVANCED) else value

    def _assign_masked(self, view: View, mask: Array, value: Value) -> None:
        if isinstance(value, Selection) and value.mask is mask:
            self.assign(view, value.values, mask)
        elif not isinstance(value, SHAPED):
            self.assign(view, value, mask)
        else:
            self.assign_subscript(view, self.call("nonzero", mask), value)

    def row(self, view: View, index: Affine) -> Value:
        """An item that is known to exist."""
        start = self.subscripts(view, (index, *[ZERO] * (len(view.shape) - 1)))
        part = View(view.base, start, view.axes[1:], view.shape[1:])
        return part if part.shape else self.at(part, ())
