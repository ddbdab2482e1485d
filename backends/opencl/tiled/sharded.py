"""Values that lie on several devices, and copies from one device to another, which pass through the host."""

from typing import NamedTuple

import numpy as np

from clarray.backends.base import Backend, Storage
from clarray.backends.host.interpreter import HostStorage
from clarray.backends.opencl.kernels.elementwise.maps import copy
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.retry import with_retries
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.tiling import Box


class Shard(NamedTuple):
    box: Box
    storage: TiledStorage

    def holds(self, box: Box) -> bool:
        return tiling.overlap(self.box, box) == box


class Sharded(Storage):
    """`pieces` make up the value. Beside them, each device keeps the last part that it had to be sent."""

    __slots__ = ("backend", "copies", "dtype", "pieces", "shape")

    def __init__(self, backend: Backend, shape: Shape, dtype: DType, pieces: list[Shard]) -> None:
        self.backend, self.shape, self.dtype, self.pieces = backend, shape, dtype, pieces
        self.copies: dict[Device, Shard] = {}

    @property
    def is_whole(self) -> bool:
        return len(self.pieces) == 1 and self.pieces[0].storage.is_whole

    @property
    def reads_file(self) -> bool:
        return any(piece.storage.reads_file for piece in self.pieces)

    def alias(self) -> "Sharded":
        return Sharded(self.backend, self.shape, self.dtype, [Shard(box, each.alias()) for box, each in self.pieces])

    def found_on(self, device: Device, box: Box) -> Shard | None:
        """A piece that holds this part, if the device has one."""
        pieces = (*self.pieces, *self.copies.values())
        return next((each for each in pieces if each.storage.backend is device.backend and each.holds(box)), None)

    def missing_from(self, device: Device, box: Box) -> int:
        """How many elements of this part the device lacks."""
        if self.found_on(device, box):
            return 0
        here = (tiling.overlap(own, box) for own, storage in self.pieces if storage.backend is device.backend)
        return tiling.volume(box) - sum(map(tiling.volume, here))

    def brought_to(self, device: Device, box: Box) -> Shard:
        if (piece := self.found_on(device, box)) is None:
            self.copies.pop(device, None)
            piece = self.copies[device] = Shard(box, _copied(device, self, box))
        return piece

    def fetch(self, box: Box) -> HostArray:
        result = np.empty(tiling.extents(box), self.dtype)
        for own, storage in self.pieces:
            if tiling.volume(common := tiling.overlap(own, box)):
                values = storage.backend.fetch(storage, _within(common, own))
                if common == box:
                    return values
                result[tiling.slices(common, box)] = values
        return result


def _within(box: Box, outer: Box) -> Box:
    """`box`, counted from the corner of `outer`."""
    return tuple(range(span.start - at.start, span.stop - at.start) for span, at in zip(box, outer, strict=True))


def on_device(device: Device, storage: Storage) -> TiledStorage:
    """All of a value, wherever it lies."""
    if isinstance(storage, TiledStorage) and storage.backend is device.backend:
        return storage
    if isinstance(storage, Sharded):
        return storage.brought_to(device, tiling.whole(storage.shape)).storage
    if isinstance(storage, HostStorage):
        is_file = not storage.array.flags.writeable
        return with_retries(
            device, "copying to the device", TiledStorage.from_host, device, storage.array, storage.dtype, is_file
        )
    return _copied(device, storage, tiling.whole(storage.shape))


def _copied(device: Device, source: Storage, box: Box) -> TiledStorage:
    def tile_by_tile() -> TiledStorage:
        target = TiledStorage(device, tiling.extents(box), source.dtype)
        if target.is_whole and isinstance(source, Sharded) and len(source.pieces) > 1:
            _join(target, source, box)
            return target
        for cell, part in target.cells() if tiling.volume(box) else ():
            values = source.backend.fetch(source, tiling.inside(box, part))
            target.tiles[cell] = device.memory.new_tile(values.nbytes, source.dtype)
            device.memory.fill(target.tiles[cell], values)
        return target

    return with_retries(device, "copying between devices", tile_by_tile)


def _join(target: TiledStorage, source: Sharded, box: Box) -> None:
    """What is on the target's device already does not leave it."""
    device = target.device
    for own, storage in source.pieces:
        common = tiling.overlap(own, box)
        slab = tiling.slab_shape(tiling.extents(common), device.memory.limits.tile_elements(source.dtype))
        for local in tiling.blocks(tiling.extents(common), slab):
            part = tiling.inside(common, local)
            if storage.backend is device.backend:
                values = storage.read(_within(part, own))
            else:
                values = device.upload(storage.backend.fetch(storage, _within(part, own)), source.dtype)
            copy(device, target.open(_within(part, box)), values)
            del values
