"""From source to a kernel that can be launched."""

import os
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import pyopencl as cl

from clarray.backends import profiling
from clarray.backends.opencl.compiler import binaries
from clarray.backends.opencl.driver import faults
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.support.errors import DeviceError

_HOPPER_ONLY = "//sm_90a "  # see kernels/gemm/ptx_hopper.cl


class Program(NamedTuple):
    kernel: cl.Kernel
    group_size: int


class KernelRefused(DeviceError):
    """The driver cannot build or launch this kernel. It may take the one that a device with `plainer` traits gets."""

    def __init__(self, message: str, plainer: Mapping[str, Any]) -> None:
        super().__init__(message)
        self.plainer = plainer

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceError, self.args


def outside_flags() -> list[str]:
    """What pyopencl adds to every build."""
    return os.environ.get("PYOPENCL_BUILD_OPTIONS", "").split()


class Compiler:
    """Builds each program once: it looks in memory, then on disk, then asks the driver."""

    def __init__(self, context: cl.Context, traits: Traits, handle: cl.Device | None = None) -> None:
        self._context = context
        self._traits = traits
        self._handle = handle or context.devices[0]
        self.flags = ["-cl-fp32-correctly-rounded-divide-sqrt"] if traits.rounds_division else []
        self.flags += [] if traits.keeps_subnormals else ["-DFLUSHES_SUBNORMALS"]
        self._built = lru_cache(maxsize=2048)(self._program_or_refusal)

    def build(self, name: str, source: str, group_size: int) -> Program:
        """The kernel `name` of `source`, in which GROUP_SIZE is defined as given."""
        built = self._built(name, source, group_size)
        if isinstance(built, KernelRefused):
            raise KernelRefused(str(built), built.plainer)
        return built

    def _program_or_refusal(self, name: str, source: str, group_size: int) -> Program | KernelRefused:
        """A refusal that has a remedy is kept like a program, since the step will come again."""
        traits = self._traits
        inlining = "" if traits.forces_inlining else "#define INLINE static inline\n"
        try:
            kernel = self._kernel_of(name, f"#define GROUP_SIZE {group_size}\n{inlining}{source}")
        except DeviceError as error:
            if not _is_for_nvidia(source):
                raise
            return KernelRefused(str(error), {"compute_capability": None})
        # A kernel that needs many registers runs only in small groups. NVIDIA's driver fits it to the group instead.
        limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._handle)
        if limit < group_size and not traits.compute_capability:
            message = f"{traits.name} runs the kernel {name} in work-groups of up to {limit}, and it needs {group_size}"
            return KernelRefused(message, {"max_group": limit})
        return Program(kernel, group_size)

    def _kernel_of(self, name: str, source: str) -> cl.Kernel:
        traits = self._traits
        key = binaries.key_of(traits.name, traits.platform, traits.driver, *self.flags, *outside_flags(), source)
        if binary := binaries.load(key):
            with suppress(cl.Error):
                return _kernel(self._loaded(binary), name)
        profiling.count("compiles")
        try:
            program = self._linked(cl.Program(self._context, source))
            binary = _for_hopper(_binary(program)) if _HOPPER_ONLY in source else None
            if binary:
                program = self._loaded(binary)
        except cl.Error as error:
            if faults.is_out_of_memory(error):
                raise
            path = binaries.save_failed_source(key, source)
            saved = f"Its source is saved as {path}." if path else "Its source could not be saved."
            raise DeviceError(f"{traits.name} could not compile the kernel {name}. {saved}\n{error}") from None
        with suppress(cl.Error):
            binaries.save(key, binary or _binary(program))
        return _kernel(program, name)

    def _loaded(self, binary: bytes) -> cl.Program:
        return self._linked(cl.Program(self._context, [self._handle], [binary]))

    def _linked(self, program: cl.Program) -> cl.Program:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)  # compilers chat, and pyopencl passes that on
            return program.build([*self.flags, "-w"], devices=[self._handle], cache_dir=False)


def _is_for_nvidia(source: str) -> bool:
    return re.search(r"\basm\b", source) is not None


def _binary(program: cl.Program) -> bytes:
    return bytes(max(program.binaries, key=len))  # the context's other devices have none


def _for_hopper(ptx: bytes) -> bytes:
    """NVIDIA's binaries are PTX text, and the driver loads them for a target that it will not compile for."""
    return re.sub(f"(exit; )?{_HOPPER_ONLY}".encode(), b"", re.sub(rb"\.target sm_90\b", b".target sm_90a", ptx))


def _kernel(program: cl.Program, name: str) -> cl.Kernel:
    try:
        return cl.Kernel(program, name)
    except cl.Error:
        raise
    except Exception:
        # pyopencl keeps argument-setting code, which we never call, in a database that may be unusable.
        cl._PYOPENCL_NO_CACHE = True
        return cl.Kernel(program, name)
