"""Asking the driver to build a program. Worker processes run this, and start sooner for importing little else."""

import base64
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress

import pyopencl as cl

from clarray.backends.opencl.driver import faults
from clarray.backends.support import child

OUTSIDE_FLAGS = "PYOPENCL_BUILD_OPTIONS"  # the variable whose words pyopencl adds to every build

_HOPPER_ONLY = "//sm_90a "  # see kernels/gemm/ptx_hopper.cl


def from_source(context: cl.Context, handle: cl.Device, flags: Sequence[str], source: str) -> tuple[cl.Program, bytes]:
    """The program, and its binary, which is empty if the driver gives none."""
    program = _linked(cl.Program(context, source), handle, flags)
    if _HOPPER_ONLY in source:
        binary = _for_hopper(_binary(program))
        return from_binary(context, handle, flags, binary), binary
    with suppress(cl.Error):
        return program, _binary(program)
    return program, b""


def from_binary(context: cl.Context, handle: cl.Device, flags: Sequence[str], binary: bytes) -> cl.Program:
    return _linked(cl.Program(context, [handle], [binary]), handle, flags)


def _linked(program: cl.Program, handle: cl.Device, flags: Sequence[str]) -> cl.Program:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)  # compilers chat, and pyopencl passes that on
        return program.build([*flags, "-w"], devices=[handle], cache_dir=False)


def _binary(program: cl.Program) -> bytes:
    """PoCL does half of its compiling here."""
    return bytes(max(program.binaries, key=len))  # the context's other devices have none


def _for_hopper(ptx: bytes) -> bytes:
    """NVIDIA's binaries are PTX text, and the driver loads them for a target that it will not compile for."""
    return re.sub(f"(exit; )?{_HOPPER_ONLY}".encode(), b"", re.sub(rb"\.target sm_90\b", b".target sm_90a", ptx))


def address_of(handle: cl.Device) -> child.Message:
    """How another process finds this device. A sub-device is compiled for as its parent is."""
    model = _model(handle)
    alike = [each for each in handle.platform.get_devices() if _model(each) == model]
    return {"platform": handle.platform.name, "model": model, "place": alike.index(handle) if handle in alike else 0}


def _model(handle: cl.Device) -> list[str]:
    return [handle.name, handle.driver_version, handle.platform.version]


def _device_at(address: child.Message) -> cl.Device:
    platforms = [each for each in cl.get_platforms() if each.name == address["platform"]]
    alike = [each for platform in platforms for each in platform.get_devices() if _model(each) == address["model"]]
    return alike[address["place"]]


def work(address: child.Message) -> Iterator[child.Message]:
    """A worker's life. It answers each source with a binary or an error, or with neither if it lacks memory."""
    handle = _device_at(address)
    context = cl.Context([handle])
    yield {"is_open": True}
    for request in child.requests():
        os.environ[OUTSIDE_FLAGS] = request["outside_flags"]
        try:
            _, binary = from_source(context, handle, request["flags"], request["source"])
        except cl.Error as error:
            yield {"binary": ""} if faults.is_out_of_memory(error) else {"error": str(error)}
            continue
        # NVIDIA's driver compiles a binary further as it loads it, and keeps the result for other processes.
        with suppress(cl.Error):
            from_binary(context, handle, request["flags"], binary)
        yield {"binary": base64.b64encode(binary).decode()}
