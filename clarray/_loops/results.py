"""From what a kernel tells the host to Python's values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Protocol

import numpy as np

from clarray._core.array import Array
from clarray._loops.arguments import Arguments
from clarray.backends import runtime
from clarray.backends.base import Storage
from clarray.backends.host.spans import Span
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.indexmap import c_strides
from clarray.ops.ir.layout import Layout
from clarray.ops.ir.placement import Placement
from clarray.ops.loops.frontend.composites import Built
from clarray.ops.loops.frontend.values import NUMBERS, Listed, Weak
from clarray.ops.loops.translate import ArrayResult, ListResult, Outcome
from clarray.ops.loops.tree import Buffer

PYTHONS = frozenset(map(np.dtype, (bool, int, float, complex)))  # the types that Python's own numbers stand for


class Source(Protocol):
    """A run that has ended, with its local arrays."""

    def shift_of(self, span: Span) -> int: ...

    def elements(self, buffer: Buffer, count: int) -> HostArray: ...

    def storage(self, buffer: Buffer, shape: Shape, dtype: DType) -> Storage: ...


def _end_of(layout: Layout) -> int:
    return layout.offset + sum(max(stride, 0) * (extent - 1) for extent, stride in zip(*layout[1:], strict=True)) + 1


def numpy_view(elements: HostArray, layout: Layout) -> HostArray:
    size = elements.itemsize
    return np.ndarray(
        layout.shape, elements.dtype, elements, layout.offset * size, [each * size for each in layout.strides]
    )


class Results:
    def __init__(
        self,
        arguments: Arguments,
        source: Source,
        buffers: Sequence[Buffer],
        has_weak_numbers: bool,
        gives_numpy: bool,
        placement: Placement | None,
    ) -> None:
        self._arguments, self._source, self._buffers = arguments, source, buffers
        self._has_weak_numbers, self._gives_numpy, self._placement = has_weak_numbers, gives_numpy, placement
        self._layouts: dict[Buffer, list[Layout]] = {}
        self._has_composites = False
        self._wholes: dict[Buffer, Any] = {}

    def of(self, subject: Any, told: Sequence[Any]) -> Any:
        """Results in one buffer share their memory, so all are looked at before any is made."""
        if type(subject) is Outcome and type(subject.value) is ArrayResult and (array := self._dense(told)) is not None:
            return Outcome(subject.has_returned, array)
        value = self._read(subject, iter(told))
        return self._made(value) if self._layouts or self._has_composites else value

    def _dense(self, told: Sequence[Any]) -> Any:
        """The commonest result, a new array in C order, by a shorter way."""
        rank = len(told) // 2 - 1
        shape = tuple(told[2 : 2 + rank])
        if (
            told[0] < len(self._arguments.spans)
            or told[1]
            or not rank
            or 0 in shape
            or tuple(told[2 + rank :]) != c_strides(shape)
        ):
            return None
        buffer = next(each for each in self._buffers if each.number == told[0])
        if self._gives_numpy:
            return self._source.elements(buffer, size := prod(shape))[:size].reshape(shape)
        whole = Array(runtime.leaf(self._source.storage(buffer, shape, buffer.dtype), self._placement))
        return whole if whole.shape == shape else whole._view(Layout(0, shape, c_strides(shape)))

    def _read(self, subject: Any, told: Iterator[Any]) -> Any:
        if isinstance(subject, NUMBERS):
            dtype = (subject.operand if isinstance(subject, Weak) else subject).dtype
            number = (
                complex(next(told), next(told))
                if dtype.kind == "c"
                else bool(next(told))
                if dtype.kind == "b"
                else next(told)
            )
            is_pythons = isinstance(subject, Weak) or (not self._has_weak_numbers and dtype in PYTHONS)
            return number if is_pythons else dtype.type(number)
        if isinstance(subject, ArrayResult):
            number, offset, *rest = (next(told) for _ in range(2 + 2 * len(subject.shape)))
            layout = Layout(offset, tuple(rest[: len(subject.shape)]), tuple(rest[len(subject.shape) :]))
            return (
                self._argument(subject, number, layout)
                if number < len(self._arguments.spans)
                else self._local(number, layout)
            )
        if isinstance(subject, ListResult):
            columns, self._has_composites = [self._read(each, told) for each in subject.columns], True
            return _List(columns, subject.has_tuples, is_given=subject.columns[0].argument is not None)
        if isinstance(subject, tuple):
            self._has_composites |= isinstance(subject, Built)
            items = [self._read(each, told) for each in subject]
            return items if isinstance(subject, Listed) else tuple.__new__(type(subject), items)
        return subject

    def _argument(self, subject: ArrayResult, number: int, layout: Layout) -> Any:
        arguments = self._arguments
        if subject.argument is not None:
            array = arguments.arrays[subject.argument]
            return next((original for original, copy in arguments.copies if copy is array), array)
        span = arguments.spans[number]
        if 0 in layout.shape:
            return self._empty(layout.shape, span.dtype)
        layout = layout._replace(offset=layout.offset - self._source.shift_of(span))
        # An argument that has gone through a variable, as in `u, v = v, u`, comes back as the same object.
        if span.owner is not None:
            given = [each for k, each in enumerate(arguments.arrays) if arguments.span_of(k) == number]
            return next((each for each in given if each._where() == layout), given[0]._view(layout))
        view = numpy_view(span.elements, layout)
        view.flags.writeable = all(each.flags.writeable for each in span.arrays)
        return next((each for each in span.arrays if each.__array_interface__ == view.__array_interface__), view)

    def _empty(self, shape: Shape, dtype: DType) -> Any:
        array = np.empty(shape, dtype)
        return array if self._gives_numpy else Array(runtime.store(array, dtype))

    def _local(self, number: int, layout: Layout) -> "_Local":
        buffer = next(each for each in self._buffers if each.number == number)
        self._layouts.setdefault(buffer, []).extend([layout] * (0 not in layout.shape))
        return _Local(buffer, layout)

    def _whole(self, buffer: Buffer, as_numpy: bool) -> Any:
        """All of the buffer that results reach. If one of them is just that, it has its shape."""
        if buffer not in self._wholes:
            layouts = self._layouts[buffer]
            count = max(map(_end_of, layouts))
            shape = next((each.shape for each in layouts if each.is_contiguous and prod(each.shape) == count), (count,))
            if as_numpy:
                self._wholes[buffer] = self._source.elements(buffer, count)
            else:
                node = runtime.leaf(self._source.storage(buffer, shape, buffer.dtype), self._placement)
                self._wholes[buffer] = Array(node)._as_true_array()
        return self._wholes[buffer]

    def _made(self, value: Any, as_numpy: bool = False) -> Any:
        if isinstance(value, _Local):
            as_numpy = as_numpy or self._gives_numpy
            if 0 in value.layout.shape:
                return (
                    np.empty(0)
                    if as_numpy and not self._gives_numpy
                    else self._empty(value.layout.shape, value.buffer.dtype)
                )
            whole = self._whole(value.buffer, as_numpy)
            if as_numpy:
                return numpy_view(whole, value.layout)
            return (
                whole if whole.shape == value.layout.shape and value.layout.is_contiguous else whole._view(value.layout)
            )
        if isinstance(value, _List) and value.is_given:
            return value.columns[0]  # for which the caller's list stands
        if isinstance(value, _List):
            columns = [self._made(each, True).tolist() for each in value.columns]
            return list(zip(*columns, strict=True)) if value.has_tuples else columns[0]
        if isinstance(value, Built):
            return value[0](*map(self._made, value[1:]))
        if isinstance(value, tuple):
            return tuple.__new__(type(value), map(self._made, value))
        return list(map(self._made, value)) if type(value) is list else value


@dataclass
class _Local:
    buffer: Buffer
    layout: Layout


@dataclass
class _List:
    columns: list[_Local]
    has_tuples: bool
    is_given: bool
