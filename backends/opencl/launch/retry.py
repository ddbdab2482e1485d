"""What happens when the driver fails in the middle of an operation."""

import traceback
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import pyopencl as cl

from clarray.backends.opencl.compiler.programs import Compiling, KernelRefused
from clarray.backends.opencl.driver import faults
from clarray.backends.opencl.launch.device import Device
from clarray.backends.support import interrupts, locks
from clarray.ops.ir.sizes import format_bytes

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

_ATTEMPTS = 24
_SMALLEST_BUDGET = 1 << 16


def with_retries(device: Device, doing: str, work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """Run work that is safe to repeat. If the driver refuses memory, shrink the budget and start again."""
    with interrupts.held:
        return retrying(device, doing, work, *arguments)


def with_plainer_kernels(
    device: Device, work: Callable[[Device, *Arguments], Result], *arguments: *Arguments
) -> Result:
    """Run work that is safe to repeat. If the driver refuses one of its kernels, start again with plainer ones."""
    while True:
        try:
            return work(device, *arguments)
        except KernelRefused as refusal:
            device = device.after(refusal)


def with_pauses(device: Device, doing: str, work: Callable[[], Result]) -> Result:
    """`with_retries`, where other threads may run while its programs compile. The caller holds all that it reads."""
    if interrupts.held.depth:
        return retrying(device, doing, work)
    while True:
        try:
            device.compiler.defers = True
            return with_retries(device, doing, work)
        except Compiling as compiling:
            wait_without_lock(device, compiling)
        finally:
            device.compiler.defers = False


def wait_without_lock(device: Device, compiling: Compiling) -> None:
    """Other threads use the device meanwhile, perhaps under other limits."""
    device.compiler.defers = False
    with locks.runtime_released():
        compiling.wait()
    with_retries(device, "making room", device.memory.follow_options)


def retrying(device: Device, doing: str, work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """`with_retries`, where Ctrl-C is already held back or can do no harm."""
    memory = device.memory
    limits = memory.limits
    for _ in range(_ATTEMPTS):
        try:
            if memory.is_refused:
                with interrupts.held:
                    memory.shrink()
            return work(*arguments)
        except BaseException as error:
            # A notebook keeps the last traceback, and its frames would keep their buffers pinned.
            traceback.clear_frames(error.__traceback__)
            if not isinstance(error, cl.Error):
                raise
            if not faults.is_out_of_memory(error):
                raise faults.in_words(error, device.traits.name, doing) from None
            if not device.traits.shares_host_memory and device.compiler.dismiss_workers():
                continue  # each held some of the device's memory
            if memory.limits.device <= _SMALLEST_BUDGET:
                break
            memory.is_refused = True
    smallest, memory.limits, memory.is_refused = memory.limits.device, limits, False
    raise MemoryError(
        f"{device.traits.name} refused memory for {doing}, even within a budget of {format_bytes(smallest)}. "
        "Another program may be holding it: close that, or choose another device"
    )
