"""Where a value's tiles are, and whether it can be read now. Nothing here moves or computes one."""

import time
from typing import Literal, NamedTuple

import pyopencl as cl

from clarray.backends.base import Storage
from clarray.backends.opencl.launch.retry import with_retries
from clarray.backends.opencl.memory.tile import Tile
from clarray.backends.opencl.tiled.sharded import Sharded
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir.dtypes import Shape

Place = Literal["device", "host", "disk", "file"]


class Tiles(NamedTuple):
    shape: Shape
    grid: Shape
    places: list[tuple[Place, int]]  # the nearest copy and the bytes of each, in C order


def _nearest_copy(tile: Tile) -> Place:
    if tile.block is not None:
        return "device"
    if tile.host is not None:
        return "host"
    return "disk" if tile.extent is not None else "file"


def tiles_of(storage: Storage) -> Tiles:
    if isinstance(storage, Sharded):
        parts = [tiles_of(piece.storage) for piece in storage.pieces]
        places = [place for part in parts for place in part.places]
        return parts[0] if len(parts) == 1 else Tiles(parts[0].shape, (len(places),), places)
    assert isinstance(storage, TiledStorage)
    grid = tuple(-(-extent // max(edge, 1)) for extent, edge in zip(storage.shape, storage.tile_shape, strict=True))
    places = [(_nearest_copy(tile), tile.nbytes) for _, tile in sorted(storage.tiles.items())]
    return Tiles(storage.tile_shape, grid, places)


def becomes_idle(storage: Storage, seconds: float) -> bool:
    """Whether the value's device finishes what it has been given within this time."""
    if isinstance(storage, Sharded):
        return all(becomes_idle(piece.storage, seconds / len(storage.pieces)) for piece in storage.pieces)
    assert isinstance(storage, TiledStorage)
    queue, deadline = storage.device.queue, time.monotonic() + seconds

    def poll() -> bool:
        marker = cl.enqueue_marker(queue)
        queue.flush()
        while marker.command_execution_status > cl.command_execution_status.COMPLETE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.002)
        return True

    return with_retries(storage.device, "waiting for kernels", poll)
