"""Where paths meet, the values that arrive for a name go through cells.

A *form* says what those values have in common, and so which of their parts need a cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, TypeAlias, cast

from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import INT64, DType
from clarray.ops.loops.builder import Scope
from clarray.ops.loops.frontend.indexing import Indexing
from clarray.ops.loops.frontend.rules import WEAK_KINDS, Kind, storage
from clarray.ops.loops.frontend.values import NUMBERS, Conflict, List, Value, View, describe, kind_of, like
from clarray.ops.loops.operands import MODERATE, ZERO, Affine, Operand, Var, affine, constant, interval_of
from clarray.ops.loops.tree import Assign, Base, Buffer, Memory

MISSING: Any = object()  # arrives for a name that has no value on a path


@dataclass(frozen=True)
class Same:
    value: Value = field(compare=False)
    is_conflict: bool = False


@dataclass(frozen=True)
class Numeric:
    dtype: DType
    is_weak: bool

    @property
    def kind(self) -> Kind:
        return WEAK_KINDS[self.dtype.kind] if self.is_weak else self.dtype


@dataclass(frozen=True)
class _Array:
    memory: Memory | None
    buffers: tuple[Buffer, ...]
    parts: tuple[Affine | None, ...]  # the offset, the extents and the strides, where they are the same
    is_dense: bool  # then the strides follow from the extents
    is_writeable: bool
    may_repeat: bool


@dataclass(frozen=True)
class _Several:
    """A tuple, or the arrays of a list."""

    items: tuple["Form", ...]
    sample: Value = field(compare=False)


Form: TypeAlias = Same | Numeric | _Array | _Several


def _items(value: tuple[Value, ...] | List) -> tuple[Value, ...]:
    return (value.length, *value.columns) if isinstance(value, List) else value


@dataclass
class Slot:
    form: Form
    cells: list[Var | None]
    items: list["Slot"]


def _arrays_in(form: Form, value: Value) -> list[Value]:
    """What arrives for each of the form's arrays."""
    if isinstance(form, _Several):
        items = [MISSING] * len(form.items) if value is MISSING else _items(value)
        return [each for item, part in zip(form.items, items, strict=True) for each in _arrays_in(item, part)]
    return [value] if isinstance(form, _Array) else []


class Merging(Indexing):
    def unify_lists(self, a: List, b: List) -> None:
        """Make sure that both hold the same types."""
        raise NotImplementedError

    def form_of(self, value: Value, is_changing: bool = False) -> Form:
        """If it is known to change, each number gets a cell at once."""
        if is_changing and isinstance(value, NUMBERS):
            return Numeric(self.number(value).dtype, value is not self.number(value))
        if is_changing and isinstance(value, tuple):
            return _Several(tuple(self.form_of(each, True) for each in value), value)
        return Same(value)

    def _opened(self, value: Value) -> Form:
        if isinstance(value, NUMBERS):
            return self.form_of(value, True)
        if isinstance(value, tuple | List):
            return _Several(tuple(map(Same, _items(value))), value)
        if not isinstance(value, View):
            return Same(value)
        offset, strides = self.placement(value)
        base, is_dense = value.base, strides == self.c_strides(value.shape)
        parts = (offset, *value.shape, *strides)
        return _Array(base.memory, base.memory.buffers, parts, is_dense, base.is_writeable, base.may_repeat)

    def widened(self, form: Form, value: Value, home: Scope, may_prove: bool = False) -> Form:
        """A form that this value has too. `home` is the scope of the form's first value, and the present one this's."""
        if isinstance(form, Same):
            first = form.value
            if (
                first is value
                or isinstance(first, Conflict)
                or (type(first) is type(value) and _are_equal(first, value))
            ):
                return form
            with self.inside(home):
                form = self._opened(first)
        if isinstance(value, Conflict):
            return Same(value, True)
        match form:
            case _Several(_, List()) if value is MISSING:  # its length would be whatever lies in memory
                return Same(Conflict("a list on one path, and has no value on another"), True)
            case Same() | Numeric() if value is MISSING:
                return form
            case Numeric() if isinstance(value, NUMBERS):
                kind = self.rules.joined([form.kind, kind_of(value)])
                return Numeric(storage(kind), isinstance(kind, type))
            case _Several(items, sample) if value is MISSING or self._is_alike(sample, value):
                parts = [MISSING] * len(items) if value is MISSING else _items(value)
                pairs = zip(items, parts, strict=True)
                return _Several(tuple(self.widened(item, part, home, may_prove) for item, part in pairs), sample)
            case _Array() if value is MISSING:
                return replace(form, memory=None, parts=(None,) * len(form.parts))
            case _Array() if isinstance(other := self._opened(value), _Array):
                if len(other.parts) == len(form.parts) and other.buffers[0].dtype == form.buffers[0].dtype:
                    return self._common(form, other, may_prove)
        return Same(Conflict(f"{_described(form)} on one path, and {describe(value)} on another"), True)

    def _is_alike(self, sample: Value, value: Value) -> bool:
        if isinstance(sample, List) and isinstance(value, List):
            self.unify_lists(sample, value)
            return True
        return isinstance(sample, tuple) and isinstance(value, tuple) and len(sample) == len(value)

    def _common(self, a: _Array, b: _Array, may_prove: bool) -> _Array:
        is_dense, rank = a.is_dense and b.is_dense, len(a.parts) // 2

        def shared(k: int, x: Affine | None, y: Affine | None) -> Affine | None:
            is_same = x == y or (may_prove and x and y and 1 <= k <= rank and self.are_equal(x, y))
            return x if is_same else None

        return _Array(
            a.memory if a.memory is b.memory else None,
            tuple(sorted({*a.buffers, *b.buffers}, key=lambda buffer: buffer.number)),
            tuple(map(shared, range(len(a.parts)), a.parts, b.parts)),
            is_dense,
            a.is_writeable and b.is_writeable,
            a.may_repeat or b.may_repeat,
        )

    def slot(self, form: Form, name: str) -> Slot:
        cells: list[Var | None] = []
        if isinstance(form, Numeric):
            cells = [Var(dtypes.real_part(form.dtype), name) for _ in range(1 + (form.dtype.kind == "c"))]
        elif isinstance(form, _Array):
            rank = len(form.parts) // 2
            cells = [
                None if part or (form.is_dense and k > rank) else Var(INT64, name) for k, part in enumerate(form.parts)
            ]
            for extent in filter(None, cells[1 : rank + 1]):
                extent.low, extent.high = 0, MODERATE  # or it could not have been allocated
            cells.append(Var(INT64, name) if form.memory is None and len(form.buffers) > 1 else None)
        return Slot(form, cells, [self.slot(each, name) for each in form.items] if isinstance(form, _Several) else [])

    def fill(self, slot: Slot, value: Value) -> None:
        """A name that has no value gets zeros, so that an array is then empty."""
        form, parts = slot.form, list[Operand]()
        if isinstance(form, _Several):
            for item, part in zip(slot.items, _items(form.sample if value is MISSING else value), strict=True):
                self.fill(item, MISSING if value is MISSING else part)
        elif isinstance(form, Numeric):
            number = constant(0, form.dtype) if value is MISSING else self.converted(value, form.dtype)
            parts = list(self.parts(number)[: len(slot.cells)])
        elif isinstance(form, _Array) and value is MISSING:
            parts = [*[ZERO] * len(form.parts), affine(form.buffers[0].number)]
        elif isinstance(form, _Array):
            offset, strides = self.placement(value)
            parts = [offset, *value.shape, *strides, value.base.memory.selector]
        for cell, part in zip(slot.cells, parts, strict=True):
            if cell:
                self.emit(Assign(cell, part))

    def content(self, slot: Slot) -> Value:
        form = slot.form
        if isinstance(form, Same):
            return form.value
        if isinstance(form, _Several):
            items = list(map(self.content, slot.items))
            is_list = isinstance(form.sample, List)
            return List(items[0], tuple(items[1:]), form.sample.has_tuples) if is_list else like(form.sample, items)
        values = [cell and self.read(cell) for cell in slot.cells]
        if isinstance(form, Numeric):
            parts = cast("list[Operand]", values)
            number = self.joined_parts(parts[0], parts[1], form.dtype) if form.dtype.kind == "c" else parts[0]
            return self.converted(number, form.kind)
        offset, *rest = cast("list[Affine]", [value or part for value, part in zip(values, form.parts, strict=False)])
        shape, strides = tuple(rest[: len(rest) // 2]), tuple(rest[len(rest) // 2 :])
        memory = form.memory or Memory(form.buffers, cast(Affine, values[-1] or affine(form.buffers[0].number)))
        strides = self.c_strides(shape) if form.is_dense else strides
        name = next((cell.name for cell in slot.cells if cell), "")
        return View.of(Base(memory, offset, shape, strides, form.is_writeable, form.may_repeat, name))

    def memories_in(self, slots: Sequence[Slot], values: Sequence[Value]) -> list[Memory | None]:
        """Of each array that goes through these slots."""
        arrays = [each for slot, value in zip(slots, values, strict=True) for each in _arrays_in(slot.form, value)]
        return [None if each is MISSING else each.base.memory for each in arrays]

    def merged(self, arrivals: Sequence[tuple[Scope, Sequence[Value]]], names: Sequence[str]) -> list[Value]:
        """The value of each name after paths, whose last statements are still to be written, have met here."""
        slots = []
        for k, name in enumerate(names):
            present = [(scope, values[k]) for scope, values in arrivals if values[k] is not MISSING]
            home, first = present[0]
            form = self.form_of(first)
            for scope, values in arrivals:
                with self.inside(scope):
                    form = self.widened(form, values[k], home)
            slots.append(slot := self.slot(form, name))
            if isinstance(form, Numeric) and form.dtype == INT64 and (cell := slot.cells[0]):
                ends = [end for _, value in present for end in interval_of(self.number(value))]
                if len(present) == len(arrivals) and cell.low <= min(ends) and max(ends) <= cell.high:
                    cell.low, cell.high = min(ends), max(ends)
        for scope, values in arrivals:
            with self.inside(scope):
                for slot, value in zip(slots, values, strict=True):
                    self.fill(slot, value)
        results = list(map(self.content, slots))
        pairs = set.intersection(*(pairs_apart(self.memories_in(slots, values)) for _, values in arrivals))
        keep_apart(self.memories_in(slots, results), pairs)
        return results


def pairs_apart(memories: Sequence[Memory | None]) -> set[tuple[int, int]]:
    pairs = combinations(enumerate(memories), 2)
    return {(i, j) for (i, a), (j, b) in pairs if a is None or b is None or not a.may_be(b)}


def keep_apart(memories: Sequence[Memory | None], pairs: set[tuple[int, int]]) -> None:
    """The newer of two notes it, since the older may live on where this does not hold."""
    for i, j in pairs:
        if (a := memories[i]) and (b := memories[j]):
            older, newer = sorted((a, b), key=lambda memory: memory.serial)
            newer.apart.add(older)


def _are_equal(a: Value, b: Value) -> bool:
    return isinstance(a, (*NUMBERS, str)) and bool(a == b)


def _described(form: Form) -> str:
    match form:
        case Numeric(dtype):
            return f"a number of type {dtype}"
        case _Array(_, buffers, parts):
            return f"a {len(parts) // 2}-d array of {buffers[0].dtype}"
    return describe(form.value if isinstance(form, Same) else form.sample)
