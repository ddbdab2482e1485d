"""Finding devices, and trying each before it is trusted."""

import platform
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pyopencl as cl

from clarray.backends.errors import DeviceError
from clarray.backends.opencl import kernels, pocl_cache
from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.codegen import types
from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch.spaces import integers
from clarray.backends.opencl.traits import Traits, read_traits

_opened: dict[tuple[cl.Context, cl.Device], OpenCLBackend] = {}


@dataclass
class Candidate:
    handle: cl.Device
    traits: Traits
    adopted: cl.CommandQueue | None = None

    @cached_property
    def opened(self) -> OpenCLBackend | str:
        """The working backend, or why the device was refused."""
        try:
            if not (self.handle.available and self.handle.compiler_available):
                return "the driver reports it as unavailable, or has no compiler"
            if "PoCL 3.0" in self.traits.driver and sys.platform == "linux" and not shutil.which("ld"):
                return "PoCL needs the linker `ld` on the PATH: install the package binutils"
            backend = OpenCLBackend(self.handle, self.traits, self.adopted)
            if not _passes_self_test(backend.device):
                return "its self-test gave wrong results"
        except (cl.Error, DeviceError) as error:
            return f"its self-test failed: {error}"
        _opened[backend.device.context, self.handle] = backend
        return backend

    def matches(self, choice: str) -> bool:
        traits = self.traits
        if choice in ("gpu", "cpu"):
            return traits.kind == choice
        return choice in f"{traits.name}\n{traits.vendor}\n{traits.platform}".lower()


def _passes_self_test(device: Device) -> bool:
    size = device.traits.group_size
    values = np.arange(4 * size, dtype=np.float32) + 0.5
    program = device.build("self_test", types.prelude() + kernels.text("self_test"), size)
    buffer = cl.Buffer(device.context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
    program.kernel.set_arg(0, buffer)
    program.kernel._set_arg_buf(1, integers(2))
    queue = device.queues.new()  # a caller's own may be waiting for something
    cl.enqueue_nd_range_kernel(queue, program.kernel, values.shape, (size,))
    cl.enqueue_copy(queue, values, buffer)
    return bool((values == 3 * np.arange(len(values))).all())


def _rank(candidate: Candidate) -> tuple[bool, bool, bool, int]:
    traits = candidate.traits
    is_simulator = "oclgrind" in traits.platform.lower()
    return is_simulator, traits.is_cpu, traits.shares_host_memory, -traits.compute_units


@cache
def candidates() -> tuple[Candidate, ...]:
    """All devices, best first. A driver that is installed twice counts once; two equal cards count twice."""
    pocl_cache.provide()
    found: list[Candidate] = []
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return ()
    for each in platforms:
        try:
            listed = [Candidate(handle, read_traits(handle)) for handle in each.get_devices()]
        except cl.Error:
            continue
        known = {(candidate.traits.name, candidate.traits.driver) for candidate in found}
        found += [candidate for candidate in listed if (candidate.traits.name, candidate.traits.driver) not in known]
    return tuple(sorted(found, key=_rank))


def usable() -> list[OpenCLBackend]:
    return list(_working())


def _working(choice: str | None = None) -> Iterator[OpenCLBackend]:
    """The working devices that match, each opened only when its turn comes."""
    matching = (each.opened for each in candidates() if choice is None or each.matches(choice))
    return (opened for opened in matching if isinstance(opened, OpenCLBackend))


def choose(choice: str | int | None) -> OpenCLBackend | None:
    """The best working device that `choice` names. Worse ones are not even opened."""
    if isinstance(choice, int):
        return next((backend for index, backend in enumerate(_working()) if index == choice), None)
    return next(_working(choice), None)


def index_of(traits: Traits) -> int | None:
    """The place of a device among the usable ones. Worse ones are not even opened."""
    identities = [each.traits.identity for each in candidates()]
    if traits.identity not in identities:
        return None
    return sum(isinstance(each.opened, OpenCLBackend) for each in candidates()[: identities.index(traits.identity)])


def adopt(given: cl.CommandQueue | cl.Context) -> OpenCLBackend:
    """The backend for a queue's device in its context. The first queue that is seen there runs the kernels."""
    if isinstance(given, cl.Context) and len(given.devices) > 1:
        raise ValueError("this pyopencl context has several devices: pass a queue on one of them")
    context, handle = (given, given.devices[0]) if isinstance(given, cl.Context) else (given.context, given.device)
    if (backend := _opened.get((context, handle))) is not None:
        return backend
    queue = cl.CommandQueue(context) if given is context else given
    candidate = Candidate(handle, replace(read_traits(handle), identity=queue.int_ptr), queue)
    if isinstance(candidate.opened, str):
        raise DeviceError(f"{candidate.traits.name} was refused: {candidate.opened}")
    return candidate.opened


def refusals() -> list[str]:
    return [f"{each.traits.name} was refused: {each.opened}" for each in candidates() if isinstance(each.opened, str)]


def explain_no_match(choice: str | int) -> str:
    listed = [f"{index}: {each.name} ({each.device.traits.kind})" for index, each in enumerate(usable())]
    lines = [*listed, "'numpy': the interpreter, on the host", *refusals()]
    return "\n  ".join([f"no usable device matches device={choice!r}. There are:", *lines])


def explain_no_device() -> str:
    problem = refusals() or ["no OpenCL driver with a device is installed"]
    if sys.platform == "darwin":
        cure = (
            "macOS has OpenCL built in; where it offers no device, install PoCL: `conda install -c conda-forge pocl`."
        )
    elif sys.platform == "win32":
        cure = "Install your GPU maker's current driver, or for the CPU Intel's runtime: `pip install intel-opencl-rt`."
    else:
        cpu = "`pip install pocl-binary-distribution`" if platform.machine() == "x86_64" else "pocl-opencl-icd"
        cure = (
            "Install your GPU's OpenCL driver (NVIDIA's own, rocm-opencl or mesa-opencl-icd for AMD, "
            f"intel-opencl-icd for Intel), or for the CPU {cpu}."
        )
    return f"No OpenCL device works: {'; '.join(problem)}.\n{cure}"
