"""A value as a grid of tiles. One that fits is a grid of one."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from math import prod
from typing import cast

import numpy as np
import pyopencl as cl

from clarray.backends.base import Storage
from clarray.backends.opencl.kernels.elementwise.maps import copy, dense_copy
from clarray.backends.opencl.kernels.elementwise.pieces import launches as copy_launches
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.retry import with_plainer_kernels
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.memory.tile import Tile
from clarray.backends.opencl.memory.transfers import LARGE_BYTES
from clarray.backends.support.file_arrays import FileArray, Source, copy_into
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.indexmap import c_strides
from clarray.ops.ir.tiling import Box, extents, volume

Cell = tuple[int, ...]

_FEW_PIECES, _MANY_PIECES = 2, 8
_MOST_GATHERED_BYTES = 8 << 20


class TiledStorage(Storage):
    """Tiles appear as they are first written. Values may share tiles, and copy one before writing to it."""

    __slots__ = ("_shared", "backend", "device", "dtype", "shape", "tile_shape", "tiles")

    def __init__(
        self, device: Device, shape: Shape, dtype: DType, tile_shape: Shape | None = None, needs_room: bool = True
    ) -> None:
        if tile_shape is None:
            limits = device.memory.limits
            is_whole = limits.is_whole(prod(shape), dtype)
            tile_shape = shape if is_whole else tiling.tile_shape(shape, limits.tile_elements(dtype))
        if tile_shape != shape and needs_room:
            device.memory.host.check_room(shape, dtype, device.memory.limits.device)
        self.device = device
        self.shape = shape
        self.dtype = dtype
        self.tile_shape = tile_shape
        self.backend = device.backend
        self.tiles: dict[Cell, Tile] = {}
        self._shared: set[Cell] | None = None

    @classmethod
    def from_host(
        cls,
        device: Device,
        array: Source,
        dtype: DType,
        borrow: bool = False,
        tile_shape: Shape | None = None,
    ) -> "TiledStorage":
        limits = device.memory.limits
        if tile_shape is None and isinstance(array, FileArray):
            is_tiled = (borrow and array.is_slow) or not limits.is_whole(array.size, dtype)
            tile_shape = array.tile_shape(limits.tile_elements(dtype)) if is_tiled else None
        storage = cls(device, array.shape, dtype, tile_shape, needs_room=not borrow)
        for cell, box in storage.cells() if array.size else ():
            tile = storage.tiles[cell] = device.memory.new_tile(volume(box) * dtype.itemsize, dtype)
            part = array[tiling.slices(box)]
            if borrow:
                tile.borrowed = part
            else:
                device.memory.fill(tile, part)
        return storage

    @classmethod
    def adopt(cls, device: Device, array: Strided) -> "TiledStorage":
        """A value whose one tile is this dense scratch."""
        tile = device.memory.tile_in(array.block, array.size * array.dtype.itemsize, array.dtype)
        return cls.of_tile(device, tile, array.shape)

    @classmethod
    def of_tile(cls, device: Device, tile: Tile, shape: Shape) -> "TiledStorage":
        storage = object.__new__(cls)  # most results are made here, and need none of the constructor's choices
        storage.device, storage.backend, storage.dtype = device, device.backend, tile.dtype
        storage.shape = storage.tile_shape = shape
        storage.tiles, storage._shared = {(0,) * len(shape): tile}, None
        return storage

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def is_whole(self) -> bool:
        return self.tile_shape == self.shape

    @property
    def reads_file(self) -> bool:
        for tile in self.tiles.values():  # noqa: SIM110  # every result is asked, and a generator is slow
            if tile.borrowed is not None and isinstance(tile.borrowed, FileArray):
                return True
        return False

    @property
    def only_tile(self) -> Tile:
        (tile,) = self.tiles.values()
        return tile

    def cells(self, box: Box | None = None) -> Iterator[tuple[Cell, Box]]:
        """The places in the grid that `box` touches, each with its own box."""
        per_axis = [
            [
                (k, range(k * size, min((k + 1) * size, extent)))
                for k in range(span.start // size, (span.stop - 1) // size + 1)
            ]
            for span, size, extent in zip(box or tiling.whole(self.shape), self.tile_shape, self.shape, strict=True)
        ]
        for pairs in itertools.product(*per_axis):
            yield tuple(k for k, _ in pairs), tuple(span for _, span in pairs)

    def alias(self) -> "TiledStorage":
        return self.sharing_tiles()

    def sharing_tiles(self, shape: Shape | None = None) -> "TiledStorage":
        """An equal value that costs nothing. If there is one tile, it may have another shape."""
        if shape is not None and shape != self.shape:
            twin = TiledStorage.of_tile(self.device, self.only_tile, shape)
        else:
            twin = TiledStorage(self.device, self.shape, self.dtype, self.tile_shape, needs_room=False)
            twin.tiles.update(self.tiles)
        twin._shared = set(twin.tiles)
        return twin

    def take_over(self, cells: Iterable[Cell]) -> None:
        """Write to these tiles without copying them. The value that shares them must not be needed again."""
        if self._shared:
            self._shared.difference_update(cells)

    def split_large_tiles(self) -> None:
        """Work in blocks holds several tiles at once, so it cannot have any as large as a whole value."""
        limits = self.device.memory.limits
        if prod(self.tile_shape) * self.dtype.itemsize <= max(limits.tile, self.dtype.itemsize):
            return
        finer = tiling.tile_shape(self.tile_shape, limits.tile_elements(self.dtype))
        if self.is_whole and (borrowed := self.only_tile.borrowed) is not None:
            if isinstance(borrowed := borrowed.reshape(self.shape), FileArray):
                finer = borrowed.tile_shape(limits.tile_elements(self.dtype))
            split = TiledStorage.from_host(self.device, borrowed, self.dtype, True, finer)
        else:
            split = TiledStorage(self.device, self.shape, self.dtype, finer)
            for cell, box in split.cells():
                tile = split.tiles[cell] = self.device.memory.new_tile(volume(box) * self.dtype.itemsize, self.dtype)
                self.device.memory.fill(tile, self.fetch(box))
        self.tiles, self.tile_shape, self._shared = split.tiles, finer, None

    def _view(self, cell: Cell, box: Box) -> Strided:
        shape = extents(box)
        return Strided(self.device.memory.for_reading(self.tiles[cell], shape), self.dtype, 0, shape, c_strides(shape))

    def _piece(self, cell: Cell, tile_box: Box, box: Box) -> Strided:
        """Part of one tile. Loading all of it for the sake of a small part would waste the bus."""
        tile = self.tiles[cell]
        if tile.block is None and 2 * volume(box) <= volume(tile_box):
            part = tile.off_device(extents(tile_box))[tiling.slices(box, tile_box)]
            return self.device.upload(cast(HostArray, part), self.dtype)
        return self._view(cell, tile_box).part(box, tile_box)

    def if_resident(self) -> Strided | None:
        """All of the value, if it lies on the device in one piece. Do not write to it."""
        shape = self.shape
        if self.tile_shape != shape or (tile := self.only_tile).block is None:
            return None
        return Strided(self.device.memory.for_reading(tile, shape), self.dtype, 0, shape, c_strides(shape))

    def read(self, box: Box) -> Strided:
        """This part on the device: a view if one tile holds it, or else a copy. Do not write to it."""
        (cell, tile_box), *others = self.cells(box)
        return self.copy_of(box) if others else self._piece(cell, tile_box, box)

    def prefetch(self, box: Box) -> None:
        """Start loading the tiles that reading this part would load whole, or at least reading their file."""
        for cell, tile_box in () if self.is_whole else self.cells(box):
            tile, needed = self.tiles[cell], tiling.overlap(box, tile_box)
            if 2 * volume(needed) > volume(tile_box):
                self.device.memory.prefetch(tile, extents(tile_box))
                needed = tile_box
            if tile.block is None and isinstance(tile.borrowed, FileArray):
                tile.borrowed[tiling.slices(needed, tile_box)].read_ahead()

    def start_reading(self, box: Box) -> "TiledStorage | None":
        """Start loading this part. If its tile is not worth keeping on the device, it comes as a value of its own."""
        memory = self.device.memory
        (cell, tile_box), *others = self.cells(box)
        tile, size = self.tiles[cell], volume(box) * self.dtype.itemsize
        is_worth_keeping = 2 * size > tile.nbytes and self.nbytes <= memory.limits.device
        if others or tile.block is not None or is_worth_keeping or size < LARGE_BYTES:
            self.prefetch(box)
            return None
        # Buffers of one size can follow each other. For another size, the driver must free and allocate.
        part = memory.new_tile(max(size, min(tile.nbytes, memory.limits.tile)), self.dtype)
        part.borrowed, part.next_use = tile.off_device(extents(tile_box))[tiling.slices(box, tile_box)], -1
        memory.prefetch(part, extents(box))
        return TiledStorage.of_tile(self.device, part, extents(box))

    def copy_of(self, box: Box, is_passing: bool = False) -> Strided:
        joined = self.device.empty(extents(box), self.dtype)
        self.read_into(joined, box, is_passing)
        return joined

    def read_into(self, target: Strided, box: Box, is_passing: bool = False) -> None:
        """With `is_passing`, no tile is worth keeping on the device, however much of it is read."""
        pieces = [(cell, tile_box) for cell, tile_box in self.cells(box) if cell in self.tiles]
        if len(pieces) > _FEW_PIECES:
            small = {cell for cell, tile_box in pieces if self._is_small_and_away(cell, tile_box, box, is_passing)}
            if len(small) > _FEW_PIECES:
                self._gather_on_host(target, box, small)
                pieces = [(cell, tile_box) for cell, tile_box in pieces if cell not in small]
        resident = {cell: tile_box for cell, tile_box in pieces if self.tiles[cell].block is not None}
        if len(resident) >= _MANY_PIECES and target.dtype == self.dtype:
            self._gather_on_device(target, box, resident)
            pieces = [(cell, tile_box) for cell, tile_box in pieces if cell not in resident]
        for cell, tile_box in pieces:
            common = tiling.overlap(box, tile_box)
            copy(self.device, target.part(common, box), self._piece(cell, tile_box, common))

    def _is_small_and_away(self, cell: Cell, tile_box: Box, box: Box, is_passing: bool) -> bool:
        """Whether sending this tile's part of `box` alone would cost more than it carries."""
        tile, size = self.tiles[cell], volume(tiling.overlap(box, tile_box))
        is_small = size * self.dtype.itemsize < LARGE_BYTES and (is_passing or 2 * size <= volume(tile_box))
        return is_small and tile.block is None and tile.is_backed

    def _gather_on_host(self, target: Strided, box: Box, cells: set[Cell]) -> None:
        """Send these tiles' parts of `box` in a few transfers. The rest of `target` is left undefined."""
        limit = min(self.device.memory.limits.scratch, _MOST_GATHERED_BYTES) // self.dtype.itemsize
        piece = tiling.tile_shape(tuple(map(min, extents(box), self.tile_shape)), max(limit, 1))
        for local in tiling.blocks(extents(box), tiling.grown(piece, extents(box), limit)):
            part = tiling.inside(box, local)
            if pieces := [(cell, tile_box) for cell, tile_box in self.cells(part) if cell in cells]:
                values = np.empty(extents(part), self.dtype)
                for cell, tile_box in pieces:
                    self._fetch_backed(cell, tile_box, values, part)
                copy(self.device, target.part(local), self.device.upload(values, self.dtype))

    def _gather_on_device(self, target: Strided, box: Box, cells: dict[Cell, Box]) -> None:
        """Copy these resident tiles' parts of `box`. Small ones share launches."""
        moves = []
        for cell, tile_box in cells.items():
            common = tiling.overlap(box, tile_box)
            moves.append((target.part(common, box), self._view(cell, tile_box).part(common, tile_box)))
        for launch in with_plainer_kernels(self.device, lambda device: list(copy_launches(device, moves))):
            launch.run(self.device)

    def _fetch_backed(self, cell: Cell, tile_box: Box, values: HostArray, box: Box) -> None:
        """Fill a tile's part of `values`, which stand for `box`, from its copy outside the device."""
        common, whole = tiling.overlap(box, tile_box), self.tiles[cell].off_device(extents(tile_box))
        copy_into(values[tiling.slices(common, box)], whole[tiling.slices(common, tile_box)])

    def _writable(self, cell: Cell, box: Box) -> Strided:
        memory, shape = self.device.memory, extents(box)
        if cell not in self.tiles:
            self.tiles[cell] = memory.new_tile(volume(box) * self.dtype.itemsize, self.dtype)
            if self._shared:
                self._shared.discard(cell)
        elif self._shared and cell in self._shared:
            own = memory.new_tile(self.tiles[cell].nbytes, self.dtype)
            memory.place(own, dense_copy(self.device, self._view(cell, box)).block)
            self.tiles[cell] = own
            self._shared.remove(cell)
        return Strided(memory.for_writing(self.tiles[cell], shape), self.dtype, 0, shape, c_strides(shape))

    def write(self, box: Box, source: Strided) -> None:
        for cell, tile_box in self.cells(box):
            common = tiling.overlap(box, tile_box)
            if common == tile_box:
                self.tiles.pop(cell, None)  # nothing of the old tile is needed, so it is not loaded
            copy(self.device, self._writable(cell, tile_box).part(common, tile_box), source.part(common, box))

    def open(self, box: Box) -> Strided:
        """This part, which lies within one tile, to be written. Only for a value that is still being made."""
        ((cell, tile_box),) = self.cells(box)
        return self._writable(cell, tile_box).part(box, tile_box)

    @contextmanager
    def editing(self, box: Box) -> Iterator[Strided]:
        """Like `open`, for any box."""
        if len(list(self.cells(box))) == 1:
            yield self.open(box)
            return
        joined = self.copy_of(box)
        yield joined
        self.write(box, joined)

    def write_behind(self, box: Box) -> None:
        """Say that the tiles which end inside `box` are finished, and will not all fit the device.

        They leave oldest first, so the last of a value that is larger than the device can stay.
        """
        memory = self.device.memory
        staying = memory.limits.device // 2 if self.nbytes > memory.limits.device else 0
        for cell, tile_box in self.cells(box):
            is_finished = all(own.stop <= done.stop for own, done in zip(tile_box, box, strict=True))
            if is_finished and self.nbytes - len(self.tiles) * self.tiles[cell].nbytes >= staying:
                memory.write_behind(self.tiles[cell])

    def fetch_if_number(self, box: Box) -> HostArray | None:
        """A number that lies on the device. Reading it changes nothing, so it may be interrupted anywhere."""
        if box or (block := self.tiles[()].block) is None:
            return None
        result = np.empty((), self.dtype)
        try:
            self.device.memory.transfers.download(block, result)
        except cl.Error:
            return None
        return result

    def fetch(self, box: Box) -> HostArray:
        """A new host array with this part."""
        result = np.empty(extents(box), self.dtype)
        block = self.only_tile.block if self.is_whole and result.size else None
        if block and (offset := tiling.contiguous_start(box, self.shape)) is not None:
            self.device.memory.transfers.download(block, result, offset * self.dtype.itemsize)
            return result
        for cell, tile_box in self.cells(box) if result.size else ():
            if self.tiles[cell].is_backed:
                self._fetch_backed(cell, tile_box, result, box)
            else:
                common = tiling.overlap(box, tile_box)
                self._download(self._view(cell, tile_box).part(common, tile_box), result[tiling.slices(common, box)])
        return result

    def _download(self, part: Strided, target: HostArray) -> None:
        limit = self.device.memory.limits.tile_elements(self.dtype)
        pieces = tiling.slab_shape(part.shape, part.size if part.layout.is_contiguous else limit)
        for box in tiling.blocks(part.shape, pieces):
            piece = part.part(box)
            piece = piece if piece.layout.is_contiguous else dense_copy(self.device, piece)
            out = target[tiling.slices(box)]
            self.device.memory.transfers.download(piece.block, out, piece.offset * self.dtype.itemsize)
