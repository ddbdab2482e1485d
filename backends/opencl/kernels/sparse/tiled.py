"""Sparse products of any size.

Beyond the budget, a block of the result adds up stretches of its entries, each with the bands of x that it touches.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from clarray.backends.host.interpreter import through
from clarray.backends.opencl.kernels.elementwise.maps import fill
from clarray.backends.opencl.kernels.sparse.product import launches
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import elementwise, tiling
from clarray.ops.ir.dtypes import DType, HostArray
from clarray.ops.ir.tiling import Box
from clarray.ops.library.inlined import Term
from clarray.ops.library.sparse import SparseProduct, plain_product, windows_of
from clarray.ops.schedule.inlined import formula_of

_MOST_COLUMNS = 64  # of a block


@implements(SparseProduct)
def run_sparse_product(device: Device, op: SparseProduct, *inputs: Any) -> list[TiledStorage]:
    cut = len(inputs) - op.numbers
    arrays, scalars = inputs[:cut], op.typed(inputs[cut:])
    _, indptr, indices, values, x, *loads = arrays
    shape, dtype = (indptr.shape[0] - 1, *x.shape[1:]), op.epilogue[-1].dtype
    if fits_whole(device, {each.storage for each in arrays}, [(shape, dtype), (x.shape, x.dtype)]):
        loaded, result = [each.read() for each in arrays], device.empty(shape, dtype)
        for launch in launches(device, device.empty, op, result, *loaded):
            launch.run(device, scalars)
        return [TiledStorage.adopt(device, result)]
    product, body = _in_blocks(device, indptr, indices, values, x), formula_of(op.terms)
    if len(op.epilogue) == 1:
        return [product]
    return blocked.map_blocks(device, shape, body, [Operand.of(product), *loads], scalars, str(body))


def _in_blocks(device: Device, indptr: Operand, indices: Operand, values: Operand, x: Operand) -> TiledStorage:
    limits, dtype, shape = device.memory.limits, x.dtype, (indptr.shape[0] - 1, *x.shape[1:])
    room = limits.tile_elements(dtype)
    columns = tuple(min(extent, _MOST_COLUMNS, max(room // 16, 1)) for extent in shape[1:])
    block = (min(shape[0], max(room // 2 // prod(columns), 1)), *columns)
    indices, values = blocked.boxed(device, indices), blocked.boxed(device, values)
    is_x_whole = x.storage.is_whole and max(x.nbytes, x.storage.nbytes) <= limits.scratch
    x, band = (x, x.shape[0]) if is_x_whole else (blocked.boxed(device, x), max(room // prod(columns), 1))
    output = blocked.result_storage(device, shape, dtype, block)
    for box in blocked.each_block(shape, block, SparseProduct.name):
        total = output.open(box)
        fill(device, total, 0)
        for rows, entries, starts in _stretches(_on_host(indptr, range(box[0].start, box[0].stop + 1)), room):
            matrix = [device.upload(each, indices.dtype) for each in (windows_of(np, starts, len(entries)), starts)]
            matrix += [indices.read((entries,)), values.read((entries,))]
            op = _adding(int(np.diff(starts).max()), dtype)
            for held in [range(band)] if is_x_whole else _bands(_on_host(indices, entries), band, x.shape[0]):
                sums = total.part((rows, *tiling.whole(total.shape[1:])))
                _add(device, op, sums, *matrix, x.read((held, *box[1:])), first_held=held.start)
            del matrix, sums
        del total
    return output


def _adding(longest_row: int, dtype: DType) -> SparseProduct:
    """A product that is added to a further input."""
    op, add = plain_product(longest_row, dtype), elementwise.loop("add", dtype, dtype)
    return replace(op, epilogue=(*op.epilogue, Term("load", (), dtype), Term(add, (1, 0), dtype)))


def _add(device: Device, op: SparseProduct, sums: Strided, *factors: Strided, first_held: int) -> None:
    for launch in launches(device, device.empty, op, sums, *factors, sums, first_held=first_held):
        launch.run(device)


def _stretches(indptr: HostArray, room: int) -> Iterator[tuple[range, range, HostArray]]:
    """Each stretch of the entries: the rows that it meets, its own range, and where those rows start in it."""
    for entries in tiling.spans(range(int(indptr[0]), int(indptr[-1])), room):
        first, end = np.searchsorted(indptr, (entries.start, entries.stop - 1), "right").tolist()
        yield (
            range(first - 1, end),
            entries,
            indptr[first - 1 : end + 1].clip(entries.start, entries.stop) - entries.start,
        )


def _bands(indices: HostArray, band: int, extent: int) -> list[range]:
    touched = np.flatnonzero(np.bincount(indices // band)).tolist()
    return [range(number * band, min((number + 1) * band, extent)) for number in touched]


def _on_host(vector: Operand, span: range) -> HostArray:
    """The host moves tiles, so it must see the indices."""
    box: Box = (span,)
    stored = vector.index_map.footprint(box)
    return through(vector.storage.fetch(stored), vector.index_map.between(box, stored), (len(span),))
