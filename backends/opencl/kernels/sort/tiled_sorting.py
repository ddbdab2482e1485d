"""Sorting and searching at any size.

Rows that fit are sorted a slab at a time. A longer row is sorted in runs, which are merged in pairs
until one is left. A table that does not fit is searched piece by piece, and the counts add up.
"""

from collections.abc import Iterator
from typing import NamedTuple

from clarray.backends.opencl.kernels.elementwise.maps import copy, run_map
from clarray.backends.opencl.kernels.sort.sorting import Sorted, merge, search, sort_rows
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.limits import MOST_ELEMENTS
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.backends.support import progress
from clarray.ops.ir import elementwise, tiling
from clarray.ops.ir.dtypes import INT32, DType, Shape
from clarray.ops.ir.tiling import Box, spans
from clarray.ops.library.sorting import Search, Sort, position_type
from clarray.ops.schedule import formula
from clarray.ops.schedule.formula import Term


class _Row(NamedTuple):
    """A long row on its way to being sorted."""

    values: TiledStorage
    order: TiledStorage | None

    def read(self, span: range) -> Sorted:
        return Sorted(self.values.read((span,)), None if self.order is None else self.order.read((span,)))

    def write(self, span: range, part: Sorted) -> None:
        for storage, array in zip(self, part, strict=True):
            if storage is not None and array is not None:
                storage.write((span,), array)


@implements(Sort)
def run_sort(device: Device, op: Sort, source: Operand) -> list[TiledStorage]:
    shape, keeps_order = source.shape, "order" in op.gives
    # The passes go to and fro between two buffers, and a view may need a dense copy first.
    buffers = [(shape, source.dtype)] * 3 + [(shape, INT32)] * (2 * keeps_order)
    if fits_whole(device, [source.storage], buffers):
        result = sort_rows(device, source.read(), op.descending, keeps_order, op.exact)
        return [TiledStorage.adopt(device, getattr(result, name)) for name in op.gives]

    source = blocked.boxed(device, source)
    kinds = {"values": source.dtype, "order": position_type(shape[-1])}
    outputs = [_slab_storage(device, shape, kinds[name]) for name in op.gives]
    streams = blocked.is_streaming(device, source.storage, *outputs)
    for box, part in _sorted_parts(device, op, source):
        for name, output in zip(op.gives, outputs, strict=True):
            output.write(box, _reshaped(getattr(part, name), tiling.extents(box)))
            if streams:
                output.write_behind(box)
        del part
    return outputs


def _slab_storage(device: Device, shape: Shape, dtype: DType) -> TiledStorage:
    return TiledStorage(device, shape, dtype, tiling.slab_shape(shape, device.memory.limits.tile_elements(dtype)))


def _reshaped(array: Strided, shape: Shape) -> Strided:
    layout = array.layout.reshaped(shape)
    assert layout is not None
    return array.laid_out(layout)


def _sorted_parts(device: Device, op: Sort, source: Operand) -> Iterator[tuple[Box, Sorted]]:
    limits = device.memory.limits
    at_once = min(min(limits.buffer, 2 * limits.tile) // source.dtype.itemsize, MOST_ELEMENTS)
    source = blocked.in_lines(device, source, max(at_once // source.shape[-1], 1))
    if source.shape[-1] <= at_once:
        for box in blocked.each_block(source.shape, tiling.slab_shape(source.shape, at_once), op.name):
            yield box, sort_rows(device, source.read(box), op.descending, "order" in op.gives, op.exact)
        return
    for place in tiling.blocks(source.shape[:-1], (1,) * (len(source.shape) - 1)):
        row, length, run = _sorted_runs(device, op, source, place, at_once), source.shape[-1], at_once
        while 2 * run < length:
            merged = _new_row(device, op, source)
            for span, part in _merged_pairs(device, op, row, run):
                merged.write(span, part)
                del part
            row, run = merged, 2 * run
        for span, part in _merged_pairs(device, op, row, run):
            yield (*place, span), part
            del part


def _new_row(device: Device, op: Sort, source: Operand) -> _Row:
    length = source.shape[-1]
    order = _slab_storage(device, (length,), position_type(length)) if "order" in op.gives else None
    return _Row(_slab_storage(device, (length,), source.dtype), order)


def _sorted_runs(device: Device, op: Sort, source: Operand, place: Box, run: int) -> _Row:
    row = _new_row(device, op, source)
    for (span,) in blocked.each_block(source.shape[-1:], (run,), op.name):
        unsorted = _reshaped(source.read((*place, span)), (len(span),))
        values, order = sort_rows(device, unsorted, op.descending, row.order is not None)
        if order is not None and row.order is not None:
            order = _shifted(device, order, span.start, row.order.dtype)
        row.write(span, Sorted(values, order))
        del unsorted, values, order
    return row


def _shifted(device: Device, order: Strided, start: int, dtype: DType) -> Strided:
    if order.dtype != dtype:
        narrow, order = order, device.empty(order.shape, dtype)
        copy(device, order, narrow)
    add = Term(elementwise.loop("add", dtype, dtype), (0, 1), dtype)
    body = formula.formula((Term("load", (), dtype), Term("scalar", (), dtype), add), (2,))
    run_map(device, body, [order], [order], [dtype.type(start)], "sort: shift positions")
    return order


def _merged_pairs(device: Device, op: Sort, row: _Row, run: int) -> Iterator[tuple[range, Sorted]]:
    """Merge neighbouring runs, a tile at a time. The next tile's values are among the next as many of each run."""
    pairs = spans(range(row.values.shape[0]), 2 * run)
    for pair in progress.tracked(pairs, len(pairs), "merge"):
        a, b = pair[:run], pair[run:]
        for span in spans(pair, row.values.tile_shape[0]):
            count = len(span)
            if a and b:
                part, used = merge(device, row.read(a[:count]), row.read(b[:count]), count, op.descending)
            else:
                part, used = row.read((a or b)[:count]), count if a else 0
            a, b = a[used:], b[count - used :]
            yield span, part
            del part


@implements(Search)
def run_search(device: Device, op: Search, table: Operand, values: Operand) -> list[TiledStorage]:
    shape, dtype, counts_equal = values.shape, position_type(table.shape[0]), op.side == "right"
    buffers = [(shape, dtype), (shape, values.dtype), (table.shape, table.dtype)]
    if fits_whole(device, {table.storage, values.storage}, buffers):
        result = device.empty(shape, dtype)
        search(device, table.read(), values.read(), result, counts_equal, adds=False)
        return [TiledStorage.adopt(device, result)]

    table, values = blocked.boxed(device, table), blocked.boxed(device, values)
    at_once = device.memory.limits.tile_elements(table.dtype)
    block = tiling.slab_shape(shape, at_once)
    output = TiledStorage(device, shape, dtype, block)
    for box in blocked.each_block(shape, block, op.name):
        own, result = values.read(box), output.open(box)
        for piece in spans(range(table.shape[0]), at_once):
            search(device, table.read((piece,)), own, result, counts_equal, adds=piece.start > 0)
        del own, result
    return [output]
