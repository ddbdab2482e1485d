"""Finding devices, and trying each before it is trusted."""

import platform
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import takewhile

import pyopencl as cl

from clarray.backends.opencl import qualification
from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.compiler import programs, workers
from clarray.backends.opencl.driver import faults
from clarray.backends.opencl.driver.traits import Traits, all_devices, read_traits
from clarray.backends.support.errors import DeviceError

_opened: dict[tuple[cl.Context, cl.Device], OpenCLBackend] = {}

_NEWER_CPU_DRIVER = (
    "The compiler in this PoCL may be older than the processor. Install a newer one with "
    "`conda install -c conda-forge pocl pyopencl`, or Intel's runtime, which also runs on AMD's processors, with "
    f"`pip install intel-opencl-rt intel-cmplr-lib-rt` and `export OCL_ICD_VENDORS={sys.prefix}/lib/libintelocl.so`"
)


@dataclass
class Candidate:
    handle: cl.Device
    traits: Traits  # as the driver reports them
    adopted: cl.CommandQueue | None = None
    verdict: qualification.Verdict | None = None  # once it is opened
    is_tried_again: bool = False  # whatever verdict is kept

    @cached_property
    def opened(self) -> OpenCLBackend | str:
        """The working backend, or why the device was refused."""
        is_embedded_pocl = "PoCL 3.0" in self.traits.driver and sys.platform == "linux"
        try:
            if not (self.handle.available and self.handle.compiler_available):
                return "the driver reports it as unavailable, or has no compiler"
            if is_embedded_pocl and not shutil.which("ld"):
                return "PoCL needs the linker `ld` on the PATH: install the package binutils"
            if is_embedded_pocl and signal.getsignal(signal.SIGCHLD) is signal.SIG_IGN:
                return "PoCL aborts if it cannot wait for its linker: do not have this process ignore SIGCHLD"
            verdict = self.verdict = qualification.verdict_on(self.handle, self.traits, self.is_tried_again)
            if verdict.changes is None:
                cure = _NEWER_CPU_DRIVER if is_embedded_pocl else "A newer driver may pass"
                if programs.outside_flags():
                    cure = "It may pass without the variable PYOPENCL_BUILD_OPTIONS"
                return f"{verdict}. {cure}. `clarray check` tries it again"
            backend = OpenCLBackend(self.handle, replace(self.traits, **verdict.changes), self.adopted)
        except (cl.Error, DeviceError) as error:
            return f"it could not be tried: {faults.gist(error)}"
        _opened[backend.device.context, self.handle] = backend
        workers.pool_for(self.handle).expect_work()  # no sooner, since a card may admit only one process
        return backend

    def matches(self, choice: str) -> bool:
        traits = self.traits
        if choice in ("gpu", "cpu"):
            return traits.kind == choice
        return choice in f"{traits.name}\n{traits.vendor}\n{traits.platform}".lower()


def _rank(candidate: Candidate) -> tuple[bool, int, bool, int]:
    """An accelerator comes after a CPU: those that people have installed are emulators of FPGAs."""
    traits = candidate.traits
    is_simulator = "oclgrind" in traits.platform.lower()
    kind = ("gpu", "cpu", "accelerator").index(traits.kind)
    return is_simulator, kind, traits.shares_host_memory, -traits.compute_units


@cache
def candidates() -> tuple[Candidate, ...]:
    """All devices, best first. A driver that is installed twice counts once; two equal cards count twice."""
    found: list[Candidate] = []
    platforms: dict[tuple[str, str], cl.Platform] = {}
    for handle in all_devices():
        with suppress(cl.Error):
            traits = read_traits(handle)
            if platforms.setdefault((traits.name, traits.driver), handle.platform) == handle.platform:
                found.append(Candidate(handle, traits))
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


def passed_over(chosen: OpenCLBackend) -> list[str]:
    """The refusals of GPUs that would have been the default. Worse devices are not even opened."""
    better = takewhile(lambda each: each.opened is not chosen, candidates())
    return [f"{each.traits.name} was refused: {each.opened}" for each in better if each.traits.kind == "gpu"]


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
        cure = "Install your GPU maker's current driver, or run the installer of Intel's CPU Runtime for OpenCL."
    else:
        cpu = "`pip install pocl-binary-distribution`" if platform.machine() == "x86_64" else "pocl-opencl-icd"
        cure = (
            "Install your GPU's OpenCL driver (NVIDIA's own, rocm-opencl or mesa-opencl-icd for AMD, "
            f"intel-opencl-icd for Intel), or for the CPU {cpu}."
        )
    return f"No OpenCL device works: {'; '.join(problem)}.\n{cure}"
