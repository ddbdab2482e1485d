"""To and from `pyopencl.array.Array`, without a copy."""

import sys
from typing import Any

from clarray._core.array import Array
from clarray._core.interop.device import device_of
from clarray._core.values.handle import Component
from clarray._core.values.loans import mark_lent
from clarray.backends import runtime
from clarray.backends.base import Storage
from clarray.backends.host import tracing
from clarray.backends.runtime import placements
from clarray.ops.ir import dtypes, graph, references
from clarray.ops.ir.node import Node
from clarray.ops.ir.placement import Placement

__all__ = ["from_pyopencl", "to_pyopencl"]


def is_pyopencl_array(value: object) -> bool:
    module = sys.modules.get("pyopencl.array")
    return module is not None and isinstance(value, module.Array)


def _lent(storage: Storage, placement: Placement) -> Node:
    """A node of which nothing is known, since the caller may have written to its buffer."""
    if (recorder := tracing.tracer.get()) is not None:
        recorder.refuse("it exchanges arrays with pyopencl")
    node = runtime.leaf(storage, None)
    mark_lent(node)
    placements.settle(node, placement)
    return node


@runtime.exclusive
def from_pyopencl(array: Any) -> Array:
    """An `Array` over the buffer of a `pyopencl.array.Array`, on that array's context and queue.

    clarray never writes to the buffer: an assignment gives the `Array` a buffer of its own.
    """
    if not is_pyopencl_array(array):
        raise TypeError(f"expected a pyopencl.array.Array, not {type(array).__name__}")
    from clarray.backends.opencl import interop

    if not array.dtype.isnative:
        raise TypeError("clarray holds only the native byte order")
    dtype, placement = dtypes.native(array.dtype), placements.named(array.queue or array.context)
    assert placement is not None
    if not array.size:
        placements.settle(node := graph.full(array.shape, 0, dtype), placement)
        return Array(node)
    layout = interop.layout_of(array)
    owner = Array(_lent(interop.borrow(placement.backend, array, layout, dtype), placement))._as_true_array()
    if layout.is_contiguous and not layout.offset:
        return owner
    return owner._view(layout, writeable=all(s or n == 1 for n, s in zip(layout.shape, layout.strides, strict=True)))


@runtime.exclusive
def to_pyopencl(array: Array, queue: Any = None) -> Any:
    """Compute `array`, and return a `pyopencl.array.Array` over its buffer. This does not wait for the kernels.

    `queue` is the result's queue, in the array's context. By default it is the one that clarray uses there.
    """
    if not isinstance(array, Array):
        raise TypeError(f"expected a clarray array, not {type(array).__name__}")
    from clarray.backends.opencl import interop

    if isinstance(array._owner, Component):
        array = Array(array._read())
    owner = array._root
    if queue is not None:
        placements.keep(owner._value, placements.named(interop.checked_queue(queue)))
    if device_of(array).kind == "numpy":
        raise ValueError("the NumPy interpreter has no OpenCL buffers: choose a device, or use clarray.asnumpy")
    placement = owner._value.placement
    assert placement is not None
    backend = placements.backend_at(placement).members[0]
    queue = queue or placement.backend.device.queues.plain
    if not array.size:
        return interop.empty(array.shape, array.dtype, queue)
    runtime.evaluate([owner._value])
    storage = interop.lend(backend, owner._value.value, not references.is_only_at(owner, "_value"))
    owner._value = _lent(storage.alias(), placement)
    return interop.as_pyopencl(storage, array._where(), queue)
