"""An open device: its compiler, its queue and its memory."""

import copy
from dataclasses import replace
from math import prod

import pyopencl as cl

from clarray.backends.base import Backend
from clarray.backends.opencl.compiler.programs import Compiler, KernelRefused
from clarray.backends.opencl.driver.queues import Queues
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.launch.commands import Commands
from clarray.backends.opencl.memory.residency import Residency
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.support.errors import DeviceError
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.indexmap import c_strides


class Device:
    is_rehearsal = False  # a stand-in that only collects kernels' sources

    def __init__(
        self, handle: cl.Device, traits: Traits, backend: Backend, adopted: cl.CommandQueue | None = None
    ) -> None:
        self.backend = backend
        self.handle = handle
        self.traits = traits
        self.queues = Queues(handle, backend, adopted)
        self.context = self.queues.context
        self.compiler = Compiler(self.context, traits, handle)
        self.build = self.compiler.build
        self.launch = Commands(self.queues, self.compiler, traits).launch
        self.memory = Residency(self.queues, traits)
        self._twins: dict[Traits, Device] = {}

    @property
    def queue(self) -> cl.CommandQueue:
        return self.queues.current

    def after(self, refusal: KernelRefused) -> "Device":
        """This device, described so that it is given plainer kernels."""
        traits = replace(self.traits, **refusal.plainer)
        if traits == self.traits or traits.max_group > self.traits.max_group:
            raise DeviceError(str(refusal)) from None
        return self.described_by(traits)

    def described_by(self, traits: Traits) -> "Device":
        """This device, with the same memory and queue, but given the kernels for other traits."""
        twin = self._twins.setdefault(traits, copy.copy(self))
        twin.traits = traits
        return twin

    def empty(self, shape: Shape, dtype: DType) -> Strided:
        """Scratch. It counts against the budget, and stays on the device while it is referred to."""
        return Strided(self.memory.allocate(prod(shape) * dtype.itemsize), dtype, 0, shape, c_strides(shape))

    def upload(self, array: HostArray, dtype: DType) -> Strided:
        """Scratch with the values of a host array."""
        block = self.memory.allocate(array.size * dtype.itemsize, for_upload=True)
        self.memory.transfers.upload(block, array, dtype)
        return Strided(block, dtype, 0, array.shape, c_strides(array.shape))
