"""Choosing between the cheaper order of a product and the written one."""

from clarray.backends.opencl.device import Device
from clarray.backends.opencl.operand import Operand
from clarray.backends.opencl.routines import blocked
from clarray.backends.opencl.routines.graphs import as_node, computed
from clarray.backends.opencl.routines.registry import implements
from clarray.backends.opencl.storage import TiledStorage
from clarray.ops.guarded import Guarded
from clarray.ops.tiling import whole


@implements(Guarded)
def run_guarded(device: Device, op: Guarded, cheap: Operand, is_plain: Operand, *given: Operand) -> list[TiledStorage]:
    if not (is_plain.storage.fetch(whole(is_plain.storage.shape)).all() or device.is_rehearsal):
        sources = [as_node(each) for each in given]
        if not computed(device, op.is_sound(sources)).fetch(()):
            return [computed(device, op.as_written(sources))]
    return [cheap.storage.sharing_tiles() if cheap == Operand.of(cheap.storage) else blocked.dense(device, cheap)]
