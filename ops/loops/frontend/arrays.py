"""Whole-array operations, as loops over elements."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from clarray.ops.ir.dtypes import BOOL, INT64, DType
from clarray.ops.ir.elementwise import Map
from clarray.ops.loops import dependence, flattening, operations
from clarray.ops.loops.frontend.numbers import Numbers
from clarray.ops.loops.frontend.values import (
    ARRAYS,
    SHAPED,
    Array,
    Axis,
    Lazy,
    Library,
    List,
    Selection,
    Value,
    View,
    describe,
    kind_of,
)
from clarray.ops.loops.operands import MODERATE, ONE, ZERO, Affine, Operand, Var, affine, constant, value_of
from clarray.ops.loops.program import Heavy
from clarray.ops.loops.tree import Allocate, Assign, Base, Buffer, Extents, For, Memory, Verdict, walk, written_in

_MODEST = 1 << 22  # elements
_ROWS_AT_ONCE = 4  # that are added to a result between loading and storing it
_ROW_BLOCK = 1024  # results of a sum over rows that one iteration adds to, so that they stay in the cache
_PARTING = "a write that `.real` or `.imag` must show"


@dataclass(frozen=True, eq=False, kw_only=True)
class Component(Lazy):
    """The real or the imaginary parts of a complex array. They are a view to NumPy, but a kernel can only copy them."""

    whole: View
    position: int


class Arrays(Numbers):
    _frozen: tuple[tuple[Memory, str], ...] = ()  # each with what a write to it would be
    has_vector_lanes = False  # whether inner loops should run along memory, rather than outer ones
    first_local_buffer = 0
    heavy: list[Heavy]
    buffers: dict[Hashable, Buffer]
    carried: list[Memory]  # what the enclosing loops take from one iteration to the next

    def site(self) -> Hashable:
        """Names the place in the source that is being translated, the same in each trial."""
        raise NotImplementedError

    def call(self, function: Any, *args: Value, **keywords: Value) -> Value:
        raise NotImplementedError

    def note_heavy(self, what: str, extents: Sequence[Affine], on_cpu: float, on_gpu: float) -> None:
        self.heavy.append(Heavy(what, self.place, tuple(extents), on_cpu, on_gpu))

    def times(self, a: Affine, b: Affine) -> Affine:
        """A product such as `i * n` gets bounds, under a guard, so that flat subscripts can be proved in range."""
        product = super().times(a, b)
        var = product.as_var
        if var is None or var.is_given or not a.terms or not b.terms or not self.prover.may_guard:
            return product
        x, y = map(flattening.given_ceiling, (a, b))
        if x is None or y is None or (x, y) != (self.fitted(x), self.fitted(y)) or not self.holds(a, b):
            return product
        if not self.prover.assumes(self.negated(self.compute(operations.EXCESS, x, y))):
            return product
        bounded, ceiling = self.define(var.op, *var.args, within=(0, MODERATE)), super().times(x, y)
        bounded.facts, bounded.ceiling = (ceiling - affine(bounded),), ceiling
        return affine(bounded)

    def c_strides(self, shape: Extents) -> Extents:
        return tuple(self.product(shape[axis + 1 :]) for axis in range(len(shape)))

    def allocate(self, shape: Extents, dtype: DType) -> View:
        """In a loop, the site takes turns among enough buffers to leave alone those that earlier turns passed on."""
        site = self.site(), dtype
        holders = [memory for memory in self.carried if any(each.site == site for each in memory.buffers)]
        for key in [(site, k) for k in range(len(holders) + 1)]:
            self.buffers.setdefault(key, Buffer(self.first_local_buffer + len(self.buffers), dtype, site))
        buffers = tuple(self.buffers[site, k] for k in range(len(holders) + 1))
        selector = affine(buffers[-1].number)
        for number in [affine(each.number) for each in buffers[-2::-1]]:
            for holder in holders:
                number = self.choose(self.compare("equal", holder.selector, number), selector, number)
            selector = number
        memory = Memory(buffers, selector, is_fresh=True)
        self.emit(Allocate(memory, self._room_for(shape), self.checked_size(shape)))
        return View.of(Base(memory, ZERO, shape, self.c_strides(shape), is_dense=True))

    def _room_for(self, shape: Extents) -> Extents:
        """Memory is set aside before a call starts, so a large array on a path that it will not take must get none."""
        ceilings = [ceiling for extent in shape if (ceiling := flattening.given_ceiling(extent))]
        if len(ceilings) < len(shape):
            return shape
        with self.inside(self.scope.inner()):  # only the host needs this
            spare = affine(_MODEST) - self.product(ceilings)
        return (ZERO,) * len(shape) if self.prover.is_avoided(self.scope.facts, unless=spare) else shape

    def subscripts(self, view: View, index: Extents) -> Extents:
        result = list(view.start)
        for (along, step), position in zip(view.axes, index, strict=True):
            if along is not None:
                result[along] += position * step.constant if not step.terms else self.times(position, step)
        return tuple(result)

    def at(self, array: Value, index: Extents) -> Value:
        """An element that is known to exist. A number is its own."""
        if isinstance(array, View):
            return self.load(array.base, self.subscripts(array, index))
        return array.at(index) if isinstance(array, Lazy) else array

    def freeze(self, value: Value, what: str) -> None:
        """Decline later writes to the arrays and lists in it. A copy that stands for a view is right only until one."""
        if isinstance(value, View):
            self._frozen += ((value.base.memory, what),)
        elif isinstance(value, List | tuple):
            for each in value if isinstance(value, tuple) else (value.length, *value.columns):
                self.freeze(each, what)

    def put(self, view: View, index: Extents, value: Value) -> None:
        if not view.base.is_writeable:
            raise ValueError("assignment destination is read-only")
        for memory, what in self._frozen:
            if view.base.memory.may_be(memory):
                self.decline(what)
        if self.number(value).dtype.kind == "c" and view.dtype.kind not in "cb":
            raise TypeError(f"a complex number cannot be stored in {describe(view)}")
        self.store(view.base, self.subscripts(view, index), self.converted(value, view.dtype))

    def placement(self, view: View) -> tuple[Affine, Extents]:
        """Its offset and strides in its memory."""
        strides = view.base.strides
        offset = sum(map(self.times, view.start, strides), view.base.offset)
        return self.fitted(offset), tuple(ZERO if k is None else self.times(step, strides[k]) for k, step in view.axes)

    @contextmanager
    def each(self, shape: Extents, unit_axis: int | None = None, is_serial: bool = False) -> Iterator[Extents]:
        """Loops over all positions. Unless they are serial, the caller vouches that they may run at once."""
        index = [ZERO] * len(shape)
        with ExitStack() as loops:
            for axis in sorted(range(len(shape)), key=lambda axis: axis == unit_axis):
                if shape[axis] != ONE:
                    verdict = Verdict("it needs the elements in order" if is_serial else "")
                    index[axis] = loops.enter_context(self.loop(shape[axis], verdict=verdict))
            yield tuple(index)

    def array(self, value: Value) -> Array:
        """Anything that has a shape, as a view or an expression."""
        if isinstance(value, View | Lazy):
            return value
        if isinstance(value, Selection):
            return self._compacted(value)
        if isinstance(value, List | tuple):
            return cast(Array, self.call("array", value))
        number = self.number(value)
        return Lazy((), number.dtype, lambda _: number, None, is_cheap=True)

    def copy(self, array: Array, dtype: DType | None = None) -> View:
        result = self.allocate(array.shape, dtype or array.dtype)
        with self.each(array.shape) as index:
            self.put(result, index, self.converted(self.at(array, index), result.dtype))
        return result

    def stored(self, value: Value) -> Value:
        """The value with each array expression in it computed."""
        if isinstance(value, tuple):
            return tuple.__new__(type(value), map(self.stored, value))
        if isinstance(value, Library) and value.bound:
            return Library(value.name, self.stored(value.bound))
        if isinstance(value, Selection):
            return self._compacted(value)
        if isinstance(value, Component):
            self.freeze(value.whole, _PARTING)
        return self.view(value) if isinstance(value, Lazy) else value

    def view(self, value: Value) -> View:
        if isinstance(array := self.array(value), View):
            return array
        result = self.copy(array)
        if isinstance(array, Component):
            self.freeze(result, _PARTING)
        return result

    def component(self, value: Value, position: int) -> Value:
        """The real parts, or with a position of 1 the imaginary ones."""
        return self.call(("real", "imag")[position], value)

    def selects_often(self, mask: View) -> bool:
        """Whether the source has several subscripts with this mask."""
        raise NotImplementedError

    def _compacted(self, selection: Selection) -> View:
        """Selections by one mask share its count, and gather from its positions."""
        mask, statements = selection.mask, self.scope.statements
        is_stored = isinstance(selection.values, View) and len(mask.shape) == 1
        if not is_stored or not isinstance(mask, View) or not self.selects_often(mask):
            return self._packed(selection)
        home, since, positions = self.scope.values.get((Selection, mask), (None, 0, None))
        if home is not statements or not written_in(statements[since:]).isdisjoint(mask.base.memory.buffers):
            positions = self._packed(Selection(Lazy(mask.shape, INT64, lambda index: index[0], 0), mask))
            self.scope.values[Selection, mask] = statements, len(statements), positions
        result = self.allocate(positions.shape, selection.dtype)
        with self.each(positions.shape) as index:
            self.put(result, index, self.at(selection.values, (self.at(positions, index),)))
        return result

    def _packed(self, selection: Selection) -> View:
        mask = selection.mask
        self.note_heavy("selecting by a mask", mask.shape, 2**24, 2**24)
        room = self.allocate((self.size(mask.shape),), selection.dtype)
        count = self.cell(ZERO, "the count of selected elements")
        count.low, count.high = 0, room.shape[0].interval[1]
        with self.each(mask.shape, is_serial=True) as index:
            # Each is stored, and the next overwrites one that is not picked. A branch would often be mispredicted.
            is_picked = self.integer(self.at(mask, index))
            self.put(room, (filled := cast(Affine, self.read(count)),), self.at(selection.values, index))
            self.emit(Assign(count, filled + is_picked))
        length = cast(Affine, self.read(count))
        cast(Var, length.as_var).ceiling = room.shape[0]
        return View(room.base, room.start, room.axes, (length,))

    def rearranged(self, array: Array, order: Sequence[int | None]) -> Array:
        """With these of its axes, where None is a new one. Those left out are read at their first position."""
        shape = tuple(ONE if axis is None else array.shape[axis] for axis in order)
        if isinstance(array, Component):
            return self.array(self.component(self.rearranged(array.whole, order), array.position))
        if isinstance(array, View):
            return View(
                array.base, array.start, tuple(Axis(None) if k is None else array.axes[k] for k in order), shape
            )

        def at(index: Extents) -> Operand:
            return array.at(tuple(index[order.index(k)] if k in order else ZERO for k in range(len(array.shape))))

        unit_axis = order.index(array.unit_axis) if array.unit_axis is not None and array.unit_axis in order else None
        return Lazy(shape, array.dtype, at, unit_axis, array.is_cheap)

    def _common_extent(self, a: Affine, b: Affine) -> Affine:
        if ONE in (a, b):
            return b if a == ONE else a
        if self.are_equal(a, b) or self.are_equal(b, ONE):
            return a
        return b if self.are_equal(a, ONE) else self.choose(self.compare("equal", a, ONE), b, a)

    def common_shape(self, arrays: Sequence[Array]) -> Extents:
        shape = [ONE] * max(len(each.shape) for each in arrays)
        for each in arrays:
            for axis in range(-len(each.shape), 0):
                shape[axis] = self._common_extent(shape[axis], each.shape[axis])
        return tuple(shape)

    def _step_for(self, extent: Affine, wanted: Affine) -> Affine:
        """1 if an axis has the wanted length, and 0 if its one element is repeated."""
        if extent != ONE and self.are_equal(extent, wanted):
            return ONE
        if self.are_equal(extent, ONE):
            return ZERO
        is_full = self.compare("equal", extent, wanted)
        message = "could not broadcast an axis of length {} to length {}"
        self.check(self.either(is_full, self.compare("equal", extent, ONE)), ValueError, message, extent, wanted)
        return cast(Affine, self.cast(is_full, INT64))

    def broadcast(self, array: Array, shape: Extents) -> Array:
        if array.shape == shape:
            return array
        for extent in array.shape[: max(len(array.shape) - len(shape), 0)]:
            self._step_for(extent, ONE)
        extra = len(shape) - len(array.shape)
        aligned = self.rearranged(array, [None] * extra + list(range(max(-extra, 0), len(array.shape))))
        steps = list(map(self._step_for, aligned.shape, shape))
        is_repeated = any(step == ZERO and extent != ONE for step, extent in zip(steps, shape, strict=True))
        source = self.copy(aligned) if isinstance(aligned, Lazy) and is_repeated and not aligned.is_cheap else aligned

        def at(index: Extents) -> Operand:
            return cast(Operand, self.at(source, tuple(map(self.times, index, steps))))

        unit_axis = source.unit_axis if source.unit_axis is not None and steps[source.unit_axis] != ZERO else None
        return Lazy(shape, array.dtype, at, unit_axis, isinstance(source, View) or source.is_cheap)

    def mapped(self, function: Callable[..., Value], *values: Value) -> Value:
        """A function of numbers, on each element of the values that are arrays."""
        masks = {each.mask if isinstance(each, Selection) else None for each in values if isinstance(each, SHAPED)}
        if not masks:
            return function(*values)
        if len(masks) == 1 and (mask := masks.pop()):
            whole = self.mapped(function, *(each.values if isinstance(each, Selection) else each for each in values))
            return Selection(whole, mask)
        operands = [self.array(each) if isinstance(each, SHAPED) else each for each in values]
        shape = self.common_shape([each for each in operands if isinstance(each, View | Lazy)])
        operands = [self.broadcast(each, shape) if isinstance(each, View | Lazy) else each for each in operands]

        def at(index: Extents) -> Operand:
            return self.number(function(*[self.at(each, index) for each in operands]))

        if not shape:
            return at(())
        with self.inside(self.scope.inner()):  # only to learn the type
            samples = [value_of(Var(each.dtype)) if isinstance(each, View | Lazy) else each for each in operands]
            dtype = self.number(function(*samples)).dtype
        axes = [each.unit_axis for each in operands if isinstance(each, View | Lazy) and each.unit_axis is not None]
        return Lazy(shape, dtype, at, max(axes, default=None))

    def elementwise(self, name: str, *values: Value) -> Value:
        return self.mapped(lambda *numbers: self.ufunc(name, *numbers), *values)

    def assign(self, target: View, value: Value, mask: Array | None = None) -> None:
        """As if the value were computed first. It is, if an element could be overwritten before it is read."""
        source = self.broadcast(self.array(value), target.shape)
        guards = dict(self.prover.guards)
        with self.inside(self.scope.inner()) as trial:
            self._assign_elements(target, source, mask)
        loops = [each for each in walk(trial.statements) if isinstance(each, For)]
        if any(target.base in dependence.dependent_bases(loop, self.prover) for loop in loops):
            self.prover.guards = guards
            if not (isinstance(source, Lazy) and not self.array(value).shape):
                source = self.copy(source)
            self._assign_elements(target, source, mask and self.copy(mask), target.base.may_repeat)
        else:
            self.scope.statements += trial.statements

    def _assign_elements(self, target: View, source: Array, mask: Array | None, is_serial: bool = False) -> None:
        with self.each(target.shape, target.unit_axis, is_serial) as index, ExitStack() as condition:
            if mask:
                condition.enter_context(self.only_if(self.at(mask, index)))
            self.put(target, index, self.at(source, index))

    def fold(self, op: Map, array: Array, position: Callable[[Extents], Extents], shape: Extents, unit: Any) -> Operand:
        """Combine the elements at these positions. A complex sum is two real ones."""
        if op.dtype.kind == "f" and op.ufunc in (np.maximum, np.minimum):
            return self._extreme_of(op, array, position, shape, unit)
        is_split = op.dtype.kind == "c" and op.label == "add"
        start = constant(0 if op.label == "add" else operations.neutral(op), op.dtype)
        cells = [self.cell(each, "a running total") for each in (self.parts(start) if is_split else [start])]
        with self.each(shape, unit) as index:
            element = self.converted(self.at(array, position(index)), op.dtype)
            for cell, part in zip(cells, self.parts(element) if is_split else [element], strict=True):
                total = self.read(cell)
                self.emit(Assign(cell, self.exactly("add", total, part) if is_split else self.applied(op, total, part)))
        totals = list(map(self.read, cells))
        return self.joined_parts(totals[0], totals[1], op.dtype) if is_split else totals[0]

    def _extreme_of(
        self, op: Map, array: Array, position: Callable[[Extents], Extents], shape: Extents, unit: Any
    ) -> Operand:
        """By integers of the same order, since a compiler would not put an extreme of floats in vector lanes."""
        is_larger = op.ufunc is np.maximum
        rank, unrank = operations.ranking(np.promote_types(op.dtype, np.float32), is_larger)
        pick = (operations.larger if is_larger else operations.smaller)(rank.dtype)
        best = self.cell(self.compute(rank, constant(operations.neutral(op), unrank.dtype)), "a running extreme")
        with self.each(shape, unit) as index:
            element = self.cast(self.converted(self.at(array, position(index)), op.dtype), unrank.dtype)
            self.emit(Assign(best, self.compute(pick, self.read(best), self.compute(rank, element))))
        return self.cast(self.compute(unrank, self.read(best)), op.dtype)

    def reduced(self, op: Map, array: Array, axes: Sequence[int]) -> Value:
        """A number, or a new array without these axes."""
        kept = [axis for axis in range(len(array.shape)) if axis not in axes]
        array = self.rearranged(array, [*kept, *axes])
        outer, inner, unit = array.shape[: len(kept)], array.shape[len(kept) :], array.unit_axis
        inner_unit = None if unit is None or unit < len(kept) else unit - len(kept)
        if not kept:
            return self.fold(op, array, lambda index: index, inner, inner_unit)
        result = self.allocate(outer, op.dtype)
        if self.has_vector_lanes and unit == len(kept) - 1 and outer[-1] != ONE and inner:
            self._reduce_rows(op, array, result)
            return result
        with self.each(outer, unit) as index:
            self.put(result, index, self.fold(op, array, lambda rest: index + rest, inner, inner_unit))
        return result

    def _reduce_rows(self, op: Map, array: Array, result: View) -> None:
        *outer, length = result.shape
        blocks = self.steps_in(length, affine(_ROW_BLOCK))
        with self.each((*outer, blocks)) as (*index, block):
            first = block * _ROW_BLOCK
            width = self.extreme(length - first, affine(_ROW_BLOCK), is_larger=False)
            with self.each((width,)) as (k,):
                self.put(
                    result, (*index, first + k), constant(0 if op.label == "add" else operations.neutral(op), op.dtype)
                )

            def add_rows(rows: list[Extents]) -> None:
                with self.each((width,)) as (k,):
                    total = self.at(result, here := (*index, first + k))
                    for row in rows:
                        total = self.applied(op, total, self.at(array, here + row))
                    self.put(result, here, total)

            *others, count = array.shape[len(result.shape) :]
            groups = self.quotient(count, affine(_ROWS_AT_ONCE))
            with self.each(tuple(others), is_serial=True) as rest:
                with self.each((groups,), is_serial=True) as (group,):
                    add_rows([(*rest, group * _ROWS_AT_ONCE + k) for k in range(_ROWS_AT_ONCE)])
                with self.each((self.rest(count, affine(_ROWS_AT_ONCE)),), is_serial=True) as (k,):
                    add_rows([(*rest, groups * _ROWS_AT_ONCE + k)])

    def mask_of(self, value: Value) -> Array | None:
        return self.array(value) if isinstance(value, ARRAYS) and kind_of(value) == BOOL else None
