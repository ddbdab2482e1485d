"""The devices there are, and what each can do."""

from contextlib import suppress
from dataclasses import dataclass, field

import pyopencl as cl

from clarray.backends.opencl.driver import pocl_cache


@dataclass(frozen=True)
class Traits:
    name: str
    kind: str  # "gpu", "cpu" or "accelerator"
    vendor: str
    platform: str
    driver: str
    memory: int
    max_buffer: int
    local_memory: int
    max_group: int
    compute_units: int
    vector_bytes: int
    has_double: bool
    rounds_division: bool  # float32 division and square root can be made correctly rounded
    keeps_subnormals: bool  # of float32, which others flush to zero
    shares_host_memory: bool
    compute_capability: tuple[int, int] | None  # NVIDIA's
    has_watchdog: bool  # the system may reset it when a kernel runs for long
    identity: int = field(compare=False)  # tells equal cards apart, within this process
    forces_inlining: bool = True  # which some compilers get wrong
    hides_avx512: bool = False  # the processor has it, but the compiler uses it only in functions that ask

    @property
    def is_cpu(self) -> bool:
        """Whether kernels should loop over vectors rather than spread over work-items."""
        return self.kind == "cpu"

    @property
    def product_bytes(self) -> int:
        """Of the vectors in the inner loops of a CPU's products, which call no builtins."""
        return 64 if self.is_cpu and self.hides_avx512 and self.vector_bytes == 32 else self.vector_bytes

    @property
    def group_size(self) -> int:
        """The usual work-group: a power of two."""
        return 1 if self.is_cpu else min(256, 1 << (self.max_group.bit_length() - 1))


def all_devices() -> list[cl.Device]:
    """In the order of the drivers, less those that fail to answer."""
    pocl_cache.provide()
    found = []
    with suppress(cl.Error):
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                found += platform.get_devices()
    return list(dict.fromkeys(found))  # a loader lists a driver as often as it is registered


def read_traits(device: cl.Device) -> Traits:
    kinds = (("gpu", cl.device_type.GPU), ("cpu", cl.device_type.CPU))
    extensions = device.extensions.split()
    capability, has_watchdog = None, not device.type & cl.device_type.CPU
    if "cl_nv_device_attribute_query" in extensions:
        capability = (device.compute_capability_major_nv, device.compute_capability_minor_nv)
        has_watchdog = bool(device.kernel_exec_timeout_nv)
    # An LLVM before 16 compiles for a Zen 4 as for a Zen 3, while PoCL links the builtins that it made for AVX-512.
    # The two pass vectors of 64 bytes in different ways, and such a call crashes the compiler.
    vector_bytes = 4 * max(4, min(16, device.native_vector_width_float))
    hides_avx512 = vector_bytes == 64 and device.version.endswith("-znver3")
    return Traits(
        name=device.name.strip(),
        kind=next((kind for kind, flag in kinds if device.type & flag), "accelerator"),
        vendor=device.vendor.strip(),
        platform=device.platform.name.strip(),
        driver=f"{device.driver_version} ({' '.join(device.platform.version.split())})",
        memory=min(device.global_mem_size, 2**device.address_bits),
        max_buffer=device.max_mem_alloc_size,
        local_memory=device.local_mem_size,
        max_group=min(device.max_work_group_size, device.max_work_item_sizes[0]),
        compute_units=device.max_compute_units,
        vector_bytes=32 if hides_avx512 else vector_bytes,
        has_double="cl_khr_fp64" in extensions,
        rounds_division=bool(device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
        keeps_subnormals=bool(device.single_fp_config & cl.device_fp_config.DENORM),
        shares_host_memory=bool(device.type & cl.device_type.CPU or _is_unified(device)),
        compute_capability=capability,
        has_watchdog=has_watchdog,
        identity=device.int_ptr,
        hides_avx512=hides_avx512,
    )


def _is_unified(device: cl.Device) -> bool:
    try:
        return bool(device.host_unified_memory)
    except cl.Error:  # OpenCL 2 deprecates the query
        return False
