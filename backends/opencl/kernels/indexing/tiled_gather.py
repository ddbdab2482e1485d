"""Gathers and scatters of any size.

Beyond the budget the index space is cut into blocks, and each block visits the tiles that its indices point into.
"""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from clarray.backends.host.interpreter import through
from clarray.backends.opencl.kernels.indexing.gather import Window, gather, scatter
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.limits import MOST_ELEMENTS
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.tiling import Box
from clarray.ops.library.gather import Gather, Scatter, Walks, indexed_axes, space_of


@implements(Gather)
def run_gather(device: Device, op: Gather, table: Operand, *indices: Operand) -> list[TiledStorage]:
    walks = op.walks
    shape = space_of(walks, table.shape, [index.shape for index in indices])
    if fits_whole(device, {each.storage for each in (table, *indices)}, [(shape, table.dtype)]):
        window, loaded = Window.whole(table.read()), [index.read() for index in indices]
        result = device.empty(shape, table.dtype)
        gather(device, window, walks, loaded, result)
        return [TiledStorage.adopt(device, result)]
    indices = tuple(blocked.boxed(device, index) for index in indices)
    if not fits_whole(device, [table.storage], []):
        table = blocked.boxed(device, table)
    output = TiledStorage(device, shape, table.dtype)
    tile = table.tile_shape
    for box in blocked.each_block(shape, _block_shape(device, shape, walks, tile, table.dtype, len(indices)), "gather"):
        loaded = [index.read(_part(index, box)) for index in indices]
        result = device.empty(tiling.extents(box), table.dtype)
        for place in _visited(table.shape, tile, walks, indices, box):
            gather(device, Window(table.read(place), _corner(place), table.shape), walks, loaded, result)
        del loaded
        output.write(box, result)
        del result
    return [output]


@implements(Scatter)
def run_scatter(device: Device, op: Scatter, table: Operand, values: Operand, *indices: Operand) -> list[TiledStorage]:
    """For values that do not fit the device together."""
    walks = op.walks
    shape = space_of(walks, table.shape, [index.shape for index in indices])
    values, indices = blocked.boxed(device, values), tuple(blocked.boxed(device, index) for index in indices)
    output = table.storage.sharing_tiles() if table == Operand.of(table.storage) else blocked.dense(device, table)
    output.split_large_tiles()
    # Tiles of a narrow type may have more elements than there is room for owners.
    tile = tiling.tile_shape(output.tile_shape, device.memory.limits.tile_elements(table.dtype))
    for box in blocked.each_block(
        shape, _block_shape(device, shape, walks, tile, table.dtype, len(indices)), "scatter"
    ):
        loaded = [index.read(_part(index, box)) for index in indices]
        items = values.read(_part(values, box)).broadcast(tiling.extents(box))
        for place in _visited(table.shape, tile, walks, indices, box):
            with output.editing(place) as part:
                scatter(device, Window(part, _corner(place), table.shape), op, loaded, items)
                del part
        del loaded, items
    return [output]


def _block_shape(device: Device, shape: Shape, walks: Walks, tile: Shape, dtype: DType, indices: int) -> Shape:
    """Blocks match the table's tiles along walked axes, and keep the C order along the others.

    They are as large as can be, since each may have to stream the whole table.
    """
    limits = device.memory.limits
    room = min(limits.scratch, limits.working_set // (2 * indices + 2)) // max(dtype.itemsize, 8)
    room = min(room, MOST_ELEMENTS)
    walked = tiling.tile_shape(tuple(1 if axis is None else tile[axis] for axis in walks), max(room, 1))
    others = tuple(extent if axis is None else 1 for extent, axis in zip(shape, walks, strict=True))
    return tuple(map(max, walked, tiling.slab_shape(others, room // prod(walked))))


def _part(operand: Operand, box: Box) -> Box:
    """What a block of the index space reads of an operand that broadcasts to it."""
    return tuple(span if extent > 1 else range(1) for span, extent in zip(box, operand.shape, strict=True))


def _corner(box: Box) -> tuple[int, ...]:
    return tuple(span.start for span in box)


def _fetch(operand: Operand, box: Box) -> HostArray:
    source = operand.index_map.footprint(box)
    return through(operand.storage.fetch(source), operand.index_map.between(box, source), tiling.extents(box))


def _visited(table: Shape, tile: Shape, walks: Walks, indices: Sequence[Operand], box: Box) -> Iterator[Box]:
    """The tile-sized parts of the table that a block touches. The host moves tiles, so it must see the indices."""
    place = list(tiling.whole(table))
    for axis, span in zip(walks, box, strict=True):
        if axis is not None:
            place[axis] = span
    axes = indexed_axes(walks, len(table))
    cuts = [tiling.spans(place[axis], tile[axis]) for axis in axes]
    grid = tuple(map(len, cuts))
    if prod(grid) == 1:
        yield tuple(place)
        return
    cells = [_fetch(index, _part(index, box)) % table[a] // tile[a] for a, index in zip(axes, indices, strict=True)]
    touched = np.zeros(grid, bool)
    touched[tuple(cells)] = True
    for cell in np.argwhere(touched):
        for axis, spans, number in zip(axes, cuts, cell, strict=True):
            place[axis] = spans[number]
        yield tuple(place)
