"""Whether a value's buffer may be overwritten once the value is spent."""

from clarray.backends.opencl.tiled.storage import Cell, TiledStorage
from clarray.ops.ir import references


def owns_alone(storage: TiledStorage, cell: Cell) -> bool:
    """Whether no other value has this tile."""
    return references.is_only_in(storage.tiles, cell) and storage.tiles[cell].loan is None


def is_sole_owner(storage: TiledStorage) -> bool:
    return storage.tile_shape == storage.shape and owns_alone(storage, (0,) * len(storage.shape))
