"""Lists of numbers, or of tuples of numbers. They are arrays that grow, with their length in memory."""

from collections.abc import Hashable
from typing import NamedTuple, cast

from clarray.ops.ir.dtypes import INT64, DType
from clarray.ops.loops.frontend.composites import GivenList
from clarray.ops.loops.frontend.merging import Merging
from clarray.ops.loops.frontend.rules import storage
from clarray.ops.loops.frontend.values import NUMBERS, Held, List, Listed, Value, View
from clarray.ops.loops.operands import MODERATE, ONE, TRUE, ZERO, Affine, Operand, Var, affine, known
from clarray.ops.loops.tree import Allocate, Base, Body, written_in

_MOST_REPEATED = 16  # items that `(x,) * n` spells out


class ListTypeError(Exception):
    """A list holds another type than was thought, so the translation must start again."""


class ItemType(NamedTuple):
    dtypes: tuple[DType, ...]
    is_tuple: bool
    is_declared: bool = False  # so that items are converted to it


class Lists(Merging):
    list_types: dict[Hashable, ItemType]  # by site. What is put in a list later may change its type from the start

    def _item_type(self, item: Value) -> ItemType:
        parts = item if isinstance(item, tuple) and not isinstance(item, Listed) else (item,)
        if not parts or not all(isinstance(each, NUMBERS) for each in parts):
            self.decline("a list of anything but numbers or tuples of numbers")
        return ItemType(tuple(self.number(each).dtype for each in parts), parts is item)

    def _holding(self, old: DType, new: DType) -> DType:
        """Integers stay integers, as in Numba, although no type holds both an int64 and a uint64."""
        joined = storage(self.rules.joined((old, new)))
        is_rounded = joined.kind == "f" and {old.kind, new.kind} == {"i", "u"}
        return max(old, new, key=lambda each: each.itemsize) if is_rounded else joined

    def _admit(self, items: List, kind: ItemType) -> None:
        if isinstance(items, GivenList):
            if kind.is_tuple != items.has_tuples or len(kind.dtypes) != len(items.columns):
                self.decline("an item of another kind in a list that was passed in")
            return
        is_changed = False
        for site in [cast(tuple[Hashable, DType], buffer.site)[0] for buffer in items.length.base.memory.buffers]:
            old = self.list_types.get(site, kind)
            if old.is_tuple != kind.is_tuple or len(old.dtypes) != len(kind.dtypes):
                raise TypeError("the items of a list must be all numbers, or all tuples of one length")
            joined = map(self._holding, old.dtypes, kind.dtypes)
            self.list_types[site] = new = old if old.is_declared else ItemType(tuple(joined), kind.is_tuple)
            is_changed |= ItemType(new.dtypes, new.is_tuple) != _type_of(items)
        if is_changed:
            raise ListTypeError

    def admitted(self, items: List, item: Value) -> Value:
        """The item as the list would hold it."""
        self._admit(items, self._item_type(item))
        pairs = zip(item if items.has_tuples else (item,), items.columns, strict=True)
        parts = tuple(self.converted(part, column.dtype) for part, column in pairs)
        return parts if items.has_tuples else parts[0]

    def is_declared(self, items: List) -> bool:
        site = cast(tuple[Hashable, DType], items.length.base.memory.buffers[0].site)[0]
        return site in self.list_types and self.list_types[site].is_declared

    def sought(self, items: List, item: Value) -> tuple[Value, Operand]:
        """The item as the list would hold it, and whether that is still the same. The list's type does not widen."""
        kind = self._item_type(item)
        if self.is_declared(items):
            return self.admitted(items, item), TRUE
        if kind.is_tuple != items.has_tuples or len(kind.dtypes) != len(items.columns):
            self._admit(items, kind._replace(dtypes=tuple(x if x.kind in "biu" else INT64 for x in kind.dtypes)))
        parts, is_same = [], cast(Operand, TRUE)
        for part, column in zip(item if items.has_tuples else (item,), items.columns, strict=True):
            parts.append(self.converted(part, column.dtype))
            if self.number(part).dtype != column.dtype:
                is_same = self.both(is_same, self.truth(self.operator("equal", part, parts[-1])))
        return tuple(parts) if items.has_tuples else parts[0], is_same

    def unify_lists(self, a: List, b: List) -> None:
        for first, second in ((a, b), (b, a)):
            sites = [cast(tuple[Hashable, DType], buffer.site)[0] for buffer in first.length.base.memory.buffers]
            if any(site in self.list_types for site in sites):
                self._admit(second, _type_of(first))

    def new_list(self, items: tuple[Value, ...] = (), declared: ItemType | None = None) -> List:
        length = self.allocate((ONE,), INT64)
        site = cast(tuple[Hashable, DType], length.base.memory.buffers[0].site)[0]
        if declared or items:
            self.list_types.setdefault(site, declared or self._item_type(items[0]))
        kind = self.list_types.get(site, ItemType((INT64,), False))
        memories = [self.allocate((ZERO,), dtype).base.memory for dtype in kind.dtypes]
        result = List(
            length, tuple(View.of(Base(each, ZERO, (affine(MODERATE),), (ONE,))) for each in memories), kind.is_tuple
        )
        self.resize(result, affine(len(items)))
        for position, item in enumerate(items):
            self.set_list_item(result, affine(position), item)
        return result

    def with_memory(self, items: Listed) -> List:
        result = self.new_list(items)
        if isinstance(items, Held):
            self.freeze(result, "a change to a list that has another name, or lies in another list")
        return result

    def length(self, items: List) -> Affine:
        if isinstance(items, GivenList):
            return items.columns[0].shape[0]
        length = cast(Affine, self.at(items.length, (ZERO,)))
        var = cast(Var, length.as_var)
        var.low, var.high = 0, MODERATE
        return length

    def resize(self, items: List, length: Affine, may_grow: bool = True) -> None:
        if isinstance(items, GivenList):
            self.decline("a change to the length of a list that was passed in")
        for column in items.columns if may_grow and length != ZERO else ():
            self.emit(Allocate(column.base.memory, (length,), length, keeps=True))
        self.put(items.length, (ZERO,), length)

    def may_resize(self, body: Body, items: List) -> bool:
        is_fixed = isinstance(items, GivenList)
        return not is_fixed and not written_in(body).isdisjoint(items.length.base.memory.buffers)

    def list_item(self, items: List, position: Affine) -> Value:
        parts = tuple(self.at(column, (position,)) for column in items.columns)
        return parts if items.has_tuples else parts[0]

    def set_list_item(self, items: List, position: Affine, item: Value) -> None:
        self._admit(items, self._item_type(item))
        for column, part in zip(items.columns, item if items.has_tuples else (item,), strict=True):
            self.put(column, (position,), part)

    def append(self, items: List, item: Value) -> None:
        length = self.length(items)
        self.resize(items, length + 1)
        self.set_list_item(items, length, item)

    def list_slice(self, items: List, key: slice) -> List:
        start, step, count = self.sliced(key, self.length(items))
        result = self.new_list()
        self.resize(result, count)
        with self.each((count,)) as (k,):
            self.set_list_item(result, k, self.list_item(items, start + self.times(k, step)))
        return result

    def repeated(self, items: tuple[Value, ...], times: Affine) -> Value:
        count = known(times)
        if count is not None and (not isinstance(items, Listed) or count * len(items) <= _MOST_REPEATED):
            return (Listed if isinstance(items, Listed) else tuple)(items * count)
        if not isinstance(items, Listed):
            raise TypeError("a tuple can be repeated only a constant number of times")
        result, times = self.new_list(), self.extreme(times, ZERO, is_larger=True)
        self.resize(result, self.times(times, affine(len(items))))
        with self.each((times,)) as (k,):
            for position, item in enumerate(items):
                self.set_list_item(result, k * len(items) + position, item)
        return result

    def columns_of(self, items: List) -> list[View]:
        """As arrays of the list's present length."""
        if isinstance(items, GivenList):
            return list(items.columns)
        length = self.length(items)
        return [View(each.base, each.start, each.axes, (length,)) for each in items.columns]


def _type_of(items: List) -> ItemType:
    return ItemType(tuple(column.dtype for column in items.columns), items.has_tuples)
