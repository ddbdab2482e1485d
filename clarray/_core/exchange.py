"""To and from `pyopencl.array.Array`, without a copy."""

import sys
from typing import Any

from clarray._core.array import Array
from clarray._core.device import device_of
from clarray._core.handle import Component
from clarray.backends import runtime
from clarray.backends.base import Storage
from clarray.backends.host import tape
from clarray.backends.runtime import homes
from clarray.ops.ir import dtypes, elementwise, graph
from clarray.ops.ir.home import Home
from clarray.ops.ir.node import Node

__all__ = ["from_pyopencl", "to_pyopencl"]

_SOLE_REFERENCE = 2  # the owner's, and the argument of getrefcount


def is_pyopencl_array(value: object) -> bool:
    module = sys.modules.get("pyopencl.array")
    return module is not None and isinstance(value, module.Array)


def _lent(storage: Storage, home: Home) -> Node:
    """A node of which nothing is known, since the caller may have written to its buffer."""
    if (recorder := tape.recording.get()) is not None:
        recorder.refuse("it exchanges arrays with pyopencl")
    node = runtime.leaf(storage, None)
    node.facts = {"lent": True}
    homes.settle(node, home)
    return node


def detached(array: Array, node: Node) -> Node:
    """The value of a copy of `array`. Copies are put off until a write, but clarray cannot see pyopencl's writes."""
    if "lent" in (array._root._value.facts or ()):
        runtime.evaluate([node := graph.apply(elementwise.cast(node.dtype), node)])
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
    dtype, home = dtypes.native(array.dtype), homes.named(array.queue or array.context)
    assert home is not None
    if not array.size:
        homes.settle(node := graph.full(array.shape, 0, dtype), home)
        return Array(node)
    layout = interop.layout_of(array)
    owner = Array(_lent(interop.borrow(home.backend, array, layout, dtype), home))._as_true_array()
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
        homes.keep(owner._value, homes.named(interop.checked_queue(queue)))
    if device_of(array).kind == "numpy":
        raise ValueError("the NumPy interpreter has no OpenCL buffers: choose a device, or use clarray.asnumpy")
    home = owner._value.home
    assert home is not None
    backend = homes.backend_at(home).members[0]
    queue = queue or home.backend.device.queues.plain
    if not array.size:
        return interop.empty(array.shape, array.dtype, queue)
    runtime.evaluate([owner._value])
    storage = interop.lend(backend, owner._value.value, sys.getrefcount(owner._value) > _SOLE_REFERENCE)
    owner._value = _lent(storage.alias(), home)
    return interop.as_pyopencl(storage, array._where(), queue)
