"""Reading and writing a view whose place is a number."""

from clarray.backends.opencl.kernels.elementwise.maps import copy, dense_copy
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.library.moving import MovingRead, MovingWrite
from clarray.ops.schedule import formula


@implements(MovingRead)
def run_read(device: Device, routine: MovingRead, whole: Operand, offset: int) -> list[TiledStorage]:
    part = Operand(whole.storage, routine.index_map(whole.shape, offset).then(whole.index_map), routine.shape)
    if fits_whole(device, [whole.storage], [(part.shape, part.dtype)]):
        return [TiledStorage.adopt(device, dense_copy(device, part.read()))]
    return [blocked.dense(device, part)]


@implements(MovingWrite)
def run_write(
    device: Device, routine: MovingWrite, whole: Operand, part: Operand, offset: int, overwrite: bool = False
) -> list[TiledStorage]:
    place = routine.index_map(whole.shape, offset)
    if not fits_whole(device, {whole.storage, part.storage}, [(whole.shape, whole.dtype)]):
        storage = whole.storage if whole == Operand.of(whole.storage) else blocked.dense(device, whole)
        target = Operand(storage, place, routine.shape)
        return [blocked.write_blocks(device, target, formula.leaf("load", part.dtype), [part], (), routine.name)]
    result, values = whole.read() if overwrite else dense_copy(device, whole.read()), part.read()
    if overwrite:
        device.memory.for_writing(whole.storage.only_tile, whole.shape)
    copy(device, result.through(place, routine.shape), values)
    return [whole.storage.sharing_tiles() if overwrite else TiledStorage.adopt(device, result)]
