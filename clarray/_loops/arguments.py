"""The values of a call, as types, numbers and spans of memory."""

import enum
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import combinations
from math import prod
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.values.handle import Component
from clarray.backends.host.spans import Span, address_of
from clarray.ops.ir import dtypes, live
from clarray.ops.ir.dtypes import INT64, HostArray, Shape
from clarray.ops.ir.indexmap import c_strides
from clarray.ops.ir.node import SCALAR
from clarray.ops.loops.operands import MODERATE, UINT64
from clarray.ops.loops.program import ArrayType, GeneratorType, ListType, NumberType, ScalarType, StaticType, TupleType
from clarray.ops.loops.translate import UNBOUND
from clarray.random import Generator, RandomState

_INT = NumberType(INT64, True, True)
_SUPPORTED = frozenset(dtypes.SUPPORTED)
_GENERATORS = (Generator, RandomState, np.random.Generator, np.random.RandomState)
_MOST_WORK = 1000  # for NumPy, to tell whether two arrays share an element


class ArgumentError(TypeError):
    """A value that no kernel can take."""


def _layout(shape: Shape, strides: Shape) -> str:
    """For an array that is not dense in C order."""
    if strides[::-1] == c_strides(shape[::-1]):
        return "F"
    reach = 0
    for stride, extent in sorted(
        (abs(stride), extent) for stride, extent in zip(strides, shape, strict=True) if extent > 1
    ):
        if stride <= reach:
            return "repeating"
        reach += stride * (extent - 1)
    return "rows" if strides[-1] == 1 else "any"


def _bounds(shape: Shape, strides: Shape) -> tuple[int, int]:
    """From the first element, where the lowest lies and where the highest ends."""
    ends = [stride * (extent - 1) for stride, extent in zip(strides, shape, strict=True)]
    return sum(end for end in ends if end < 0), sum(end for end in ends if end > 0) + 1


def _is_ordinary(number: Any) -> bool:
    if isinstance(number, int | np.integer):
        return -MODERATE <= int(number) <= MODERATE
    return isinstance(number, float | np.floating)


class Arguments:
    """`key` is equal for calls that one translation serves."""

    __slots__ = ("_ranges", "arrays", "copies", "generator", "groups", "key", "live", "numbers", "spans")

    def __init__(self, values: Sequence[Any]) -> None:
        self.numbers: list[Any] = []
        self.live: list[tuple[int, Any]] = []  # the places of the numbers that `jit` traces, with their symbols
        self.arrays: list[Any] = []
        self.spans: list[Span] = []
        self.copies: list[tuple[Any, HostArray]] = []  # lists and odd arrays, with each array that stands for one
        self.generator: Any = None
        self._ranges: list[tuple[int, int, int]] = []  # of each array: its owner or 0, and its bounds in that
        kinds = tuple([self._described(each) for each in values])
        self.groups = self._grouped() if len(self.arrays) > 1 else None
        self.key: Hashable = kinds, self.groups

    def _described(self, value: Any) -> Any:
        kind, numbers = type(value), self.numbers
        if kind is np.ndarray:
            return self._numpys(value)
        if kind is int or kind is np.int64:
            numbers.append(value := int(value))
            if -MODERATE <= value <= MODERATE:
                return _INT if kind is int else NumberType(INT64, False, True)
            if not -(2**63) <= value < 2**64:
                raise OverflowError(f"{value} does not fit in 64 bits: pass it as a float")
            return NumberType(INT64 if value < 2**63 else UINT64, kind is int and value < 2**63)
        if kind is float:
            numbers.append(value)
            return NumberType(dtypes.checked(kind), True)
        if kind is np.float64 and not dtypes.wants_single():
            numbers.append(value)
            return NumberType(dtypes.FLOAT64, False)
        if isinstance(value, Array):
            return self._scalar(value) if value._is_scalar else self._own(value)
        if kind is StaticType:
            return value
        return self._traced(value) if live.is_live(value) else self._other(value)

    def _scalar(self, value: Array) -> Any:
        """An integer is fetched, since sizes may depend on it."""
        if value.dtype.kind in "iu" or value._value.op is SCALAR:
            return self._described(np.asarray(value)[()])
        return ScalarType((self._own(value),))

    def _traced(self, number: Any) -> Any:
        """It may change in a replay, as long as its description does not."""
        if not number.derive(_is_ordinary, (number,), decides=True):
            return self._described(number.fixed())
        self.live.append((len(self.numbers), number))
        return self._described(number.value)

    def _other(self, value: Any) -> Any:
        if isinstance(value, np.number | np.bool_ | bool | complex):
            dtype = dtypes.checked(np.asarray(value).dtype)
            self.numbers += [value.real, value.imag] if dtype.kind == "c" else [np.asarray(value).item()]
            return NumberType(dtype, not isinstance(value, np.generic))
        if isinstance(value, tuple) or (
            type(value) is list and value and all(isinstance(x, np.ndarray | Array) and x.ndim for x in value)
        ):
            return TupleType(tuple if isinstance(value, list) else type(value), tuple(map(self._described, value)))
        if isinstance(value, np.ndarray) and not isinstance(value, np.ma.MaskedArray):
            return self._numpys(np.asarray(value))
        if (isinstance(value, list | range) or _is_a_typed_list(value)) and (kind := self._list(value)):
            return kind
        if isinstance(value, _GENERATORS):
            self.generator = self.generator or value
            return GeneratorType("random")
        if isinstance(value, int | float):
            return self._described((int if isinstance(value, int) else float)(value))
        if value is None or value is UNBOUND or callable(value) or isinstance(value, str | np.dtype | enum.Enum):
            return StaticType(value)
        raise ArgumentError(
            f"a compiled function takes no {type(value).__name__}: pass numbers, arrays or tuples of those"
        )

    def _list(self, items: Any) -> Any:
        """One that is given twice is copied once."""
        if not (columns := self._copies_of(items) or _as_columns(items)):
            return None
        self.copies += [] if self._copies_of(items) else [(items, each) for each in columns]
        kinds = tuple(map(self._numpys, columns))
        return ListType(kinds, isinstance(items[0], tuple))

    def _copies_of(self, value: Any) -> list[HostArray]:
        return [copy for original, copy in self.copies if original is value]

    def _add(self, array: Any, span: Span, offset: int, shape: Shape, strides: Shape | None, is_writeable: bool) -> Any:
        layout = "C" if strides is None else _layout(shape, strides)
        span.offsets.append(len(self.numbers))
        self.numbers += (offset, *shape) if layout in ("C", "F") else (offset, *shape, *(strides or ()))
        self.arrays.append(array)
        self.spans.append(span)
        return ArrayType, span.dtype, len(shape), layout, is_writeable

    def _numpys(self, array: HostArray) -> Any:
        dtype, flags, size = array.dtype, array.flags, array.itemsize
        address = address_of(array)
        is_odd = (
            dtype not in _SUPPORTED
            or address % size
            or (not flags.c_contiguous and any(s % size for s in array.strides))
        )
        if is_odd or (dtypes.wants_single() and dtypes.is_double(dtype)):
            self.copies.append((array, copy := np.array(array, dtypes.checked(dtype), order="C")))
            copy.flags.writeable = flags.writeable
            return self._numpys(copy)
        strides = None if flags.c_contiguous else tuple([stride // size for stride in array.strides])
        low, high = (0, array.size) if strides is None else _bounds(array.shape, strides)
        span = Span(dtype, high - low, address + low * size)
        span.arrays.append(array)
        self._ranges.append((0, span.address, address + high * size))
        return self._add(array, span, -low, array.shape, strides, flags.writeable)

    def _own(self, array: Array) -> Any:
        if array._window is None:  # the usual case, which takes a third of the time
            shape = array._value.shape
            self._ranges.append((id(array), 0, size := prod(shape)))
            return self._add(array, Span(array._value.dtype, size, 0, array), 0, shape, None, array._writeable)
        root, (offset, shape, strides) = array._root, (layout := array._where())
        low, high = (0, prod(shape)) if (is_dense := layout.is_contiguous) else _bounds(shape, strides)
        span = Span(array.dtype, prod(root.shape), owner=root)
        self._ranges.append((id(root), offset + low, offset + high))
        return self._add(array, span, offset * bool(high), shape, None if is_dense else strides, array._writeable)

    def _grouped(self) -> tuple[tuple[int, int], ...] | None:
        """Join the spans that overlap. Gives each array's buffer and memory, unless all are apart."""
        _refuse_shared_components(self.spans)
        ordered = sorted(self._ranges)
        if not any(a[0] == b[0] and (a[0] or b[1] < a[2]) for a, b in zip(ordered, ordered[1:], strict=False)):  # noqa: RUF007
            return None
        ranges, spans = self._ranges, self.spans

        def meet(i: int, j: int) -> bool:
            return ranges[i][0] == ranges[j][0] and max(ranges[i][1], ranges[j][1]) < min(ranges[i][2], ranges[j][2])

        buffers = _classes(len(spans), lambda i, j: meet(i, j) or ranges[i][0] == ranges[j][0] != 0)
        memories = _classes(
            len(spans), lambda i, j: meet(i, j) and (bool(ranges[i][0]) or _may_share(self.arrays[i], self.arrays[j]))
        )
        self.spans = [
            self._joined([s for s, b in zip(spans, buffers, strict=True) if b == k]) for k in range(max(buffers) + 1)
        ]
        return tuple(zip(buffers, memories, strict=True))

    def _joined(self, spans: list[Span]) -> Span:
        dtype, low = spans[0].dtype, min(each.address for each in spans)
        if any(each.dtype != dtype for each in spans):
            raise ArgumentError("arguments of different types share memory: pass a copy of one")
        size = max((each.address - low) // dtype.itemsize + each.size for each in spans)
        joined = Span(dtype, size, low, spans[0].owner)
        for each in spans:
            joined.arrays += each.arrays
            joined.offsets += each.offsets
            self.numbers[each.offsets[0]] += (each.address - low) // dtype.itemsize
        return joined

    def span_of(self, position: int) -> int:
        return self.groups[position][0] if self.groups else position

    def types(self) -> list[Any]:
        groups = iter(self.groups or [(k, k) for k in range(len(self.arrays))])
        return [_completed(each, groups) for each in self.key[0]]  # type: ignore[index]

    def _written_copies(self, written: frozenset[int]) -> list[tuple[Any, HostArray]]:
        return [pair for pair in self.copies if any(x is pair[1] for k in written for x in self.spans[k].arrays)]

    def writes_a_shared_row(self, written: frozenset[int]) -> bool:
        """Whether a list that is written has been copied twice, as the rows of `[[0, 0]] * 2` are."""
        lists = {
            id(each): _innermost(each, copy.ndim) for each, copy in self.copies if not isinstance(each, np.ndarray)
        }
        counts = Counter(id(row) for rows in lists.values() for row in rows)
        return any(counts[id(row)] > 1 for each, _ in self._written_copies(written) for row in lists.get(id(each), ()))

    def write_back_copies(self, written: frozenset[int]) -> None:
        for original, copy in self._written_copies(written):
            if isinstance(original, np.ndarray):
                original[:] = copy
            elif copy.ndim == 1:
                original[:] = _as_list(self._copies_of(original), original)
            else:
                for row, new in zip(_innermost(original, copy.ndim), copy.reshape(-1, copy.shape[-1]), strict=True):
                    if not isinstance(row, tuple | range):
                        row[:] = new.tolist()


def _innermost(items: Any, depth: int) -> list[Any]:
    return [items] if depth == 1 else [row for each in items for row in _innermost(each, depth - 1)]


def _completed(kind: Any, groups: Iterator[tuple[int, int]]) -> Any:
    if hasattr(kind, "items"):
        return kind._replace(items=tuple(_completed(each, groups) for each in kind.items))
    if kind[0] is not ArrayType:
        return kind
    (_, dtype, ndim, layout, is_writeable), (buffer, memory) = kind, next(groups)
    return ArrayType(dtype, ndim, layout, buffer, memory, is_writeable)


def _classes(count: int, are_linked: Callable[[int, int], bool]) -> list[int]:
    """A number for each item, which linked ones share."""
    labels = list(range(count))
    for i, j in combinations(range(count), 2):
        if labels[i] != labels[j] and are_linked(i, j):
            labels = [labels[i] if each == labels[j] else each for each in labels]
    order = list(dict.fromkeys(labels))
    return [order.index(each) for each in labels]


def _may_share(a: HostArray, b: HostArray) -> bool:
    try:
        return np.shares_memory(a, b, max_work=_MOST_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _refuse_shared_components(spans: list[Span]) -> None:
    """A kernel gets a copy of `z.real`, which would not follow a write to `z`."""
    for component in [span.owner for span in spans if issubclass(type(span.owner), Component)]:
        for other in (span.owner for span in spans if span.owner is not None and span.owner is not component):
            whole, part = (other.whole, other.part) if isinstance(other, Component) else (other._holder, None)
            if whole is component.whole and {part, component.part} != {"real", "imag"}:
                raise ArgumentError("arguments of different types share memory: pass a copy of one")


def _is_a_typed_list(value: Any) -> bool:
    return type(value).__module__ == "numba.typed.typedlist"


def _as_columns(items: Any) -> list[HostArray]:
    """Empty unless it holds only numbers."""
    is_flat = len(items) and isinstance(items[0], tuple) and all(map(np.isscalar, items[0]))
    try:
        arrays = [np.array(each) for each in (zip(*items, strict=True) if is_flat else [items])]
    except (TypeError, ValueError):
        return []
    are_numbers = all(each.size and each.dtype in _SUPPORTED for each in arrays)
    return [each.astype(dtypes.checked(each.dtype), copy=False) for each in arrays if are_numbers]


def _as_list(columns: list[HostArray], like: Any) -> list[Any]:
    lists = [each.tolist() for each in columns]
    return list(zip(*lists, strict=True)) if isinstance(like[0], tuple) else lists[0]
