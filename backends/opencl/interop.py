"""Values as pyopencl arrays, and the other way round, over one buffer."""

from collections import deque
from typing import Any

import pyopencl as cl
import pyopencl.array

from clarray.backends.base import Backend, Storage
from clarray.backends.opencl import loans
from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.executor.ownership import is_sole_owner
from clarray.backends.opencl.launch.retry import with_retries
from clarray.backends.opencl.loans import Loan
from clarray.backends.opencl.memory.pool import Allocation, Block
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import sharded
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.indexmap import c_strides
from clarray.ops.ir.layout import Layout


def layout_of(array: pyopencl.array.Array) -> Layout:
    """Where the elements lie in the buffer, if clarray's kernels can read them there."""
    buffer, size = array.base_data, array.dtype.itemsize
    if not isinstance(buffer, cl.MemoryObjectHolder):
        raise TypeError(f"clarray needs a pyopencl array over a Buffer, not over {type(buffer).__name__}")
    if buffer.flags & cl.mem_flags.WRITE_ONLY:
        raise ValueError("kernels may not read this pyopencl array: its buffer is WRITE_ONLY")
    shape = tuple(map(int, array.shape))
    strides = [int(stride) * (extent > 1) for extent, stride in zip(shape, array.strides, strict=True)]
    if any(distance % size for distance in (array.offset, *strides)):
        raise ValueError(f"the offset and strides of a pyopencl array must be multiples of its {size}-byte elements")
    layout = Layout(int(array.offset) // size, shape, tuple(stride // size for stride in strides))
    if _reach(layout, min) < 0 or (_reach(layout, max) + 1) * size > buffer.size:
        raise ValueError(f"this pyopencl array reaches outside its buffer of {buffer.size} bytes")
    return layout


def _reach(layout: Layout, end: Any) -> int:
    """The lowest or highest position of an element."""
    steps = zip(layout.shape, layout.strides, strict=True)
    return layout.offset + int(sum(end(0, (extent - 1) * stride) for extent, stride in steps))


def borrow(backend: OpenCLBackend, array: pyopencl.array.Array, layout: Layout, dtype: DType) -> TiledStorage:
    """A value over the array's buffer: the array itself if it is dense, and else all elements up to its last."""
    shape = layout.shape if layout.is_contiguous and not layout.offset else (_reach(layout, max) + 1,)
    buffer = array.base_data
    block = Block(Allocation(buffer, buffer.size, None), None, deque(maxlen=0))  # it never goes to the pool
    storage = TiledStorage.adopt(backend.device, Strided(block, dtype, 0, shape, c_strides(shape)))
    storage.only_tile.loan = loan = Loan(block, array.events, backend.open_loans)
    loan.queues.update(filter(None, [array.queue]))
    backend.has_loans = True
    loans.release_retired()
    return storage


def lend(backend: Backend, value: Storage, is_shared: bool) -> TiledStorage:
    """The value in one buffer that has left the pool and the budget.

    The caller may write to it, so it is a copy if another array or a pending expression has that buffer too.
    """
    assert isinstance(backend, OpenCLBackend)
    device, storage = backend.device, sharded.on_device(backend.device, value)
    if loans.loan_of(storage):
        return storage
    if is_shared or not is_sole_owner(storage):
        joined = with_retries(device, "copying for pyopencl", storage.copy_of, tiling.whole(storage.shape))
        storage = TiledStorage.adopt(device, joined)
    block = with_retries(device, "copying to the device", device.memory.for_writing, storage.only_tile, storage.shape)
    written, block.last_use = block.last_use, None  # or the pool would wait for it
    device.memory.pool.destroy(block)
    block.last_use = written
    storage.only_tile.loan = Loan(block, [], backend.open_loans)
    backend.has_loans = True
    loans.release_retired()
    return storage


def as_pyopencl(storage: TiledStorage, layout: Layout, queue: cl.CommandQueue) -> pyopencl.array.Array:
    """A view of a value that has been lent."""
    loan, device, size = loans.loan_of(storage), storage.device, storage.dtype.itemsize
    assert loan is not None
    with loans.in_turn(device, {loan}):
        loan.queues.add(queue)
    buffer = loan.block.buffer
    if loan.block.allocation.memory is not None:
        buffer = cl.Buffer.from_int_ptr(buffer.int_ptr)  # a handle of its own, so that the driver counts it
    strides = tuple(stride * size for stride in layout.strides)
    array = pyopencl.array.Array(
        queue, layout.shape, storage.dtype, data=buffer, offset=layout.offset * size, strides=strides
    )
    array.events = loan.events
    return array


def checked_queue(queue: object) -> cl.CommandQueue:
    if not isinstance(queue, cl.CommandQueue):
        raise TypeError(f"expected a pyopencl.CommandQueue, not {type(queue).__name__}")
    return queue


def empty(shape: tuple[int, ...], dtype: DType, queue: cl.CommandQueue) -> pyopencl.array.Array:
    return pyopencl.array.Array(queue, shape, dtype)
