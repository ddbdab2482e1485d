"""Which family of product kernels a device gets."""

from functools import cache

import numpy as np

from clarray.backends.opencl.driver import faults
from clarray.backends.opencl.kernels.gemm import gemm_cpu, gemm_nvidia, gemm_portable
from clarray.backends.opencl.kernels.gemm.gemm_family import Family
from clarray.backends.opencl.kernels.gemm.gemm_launch import prepared
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.pool import unpooled
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.indexmap import c_strides
from clarray.ops.schedule import formula

FAMILIES = (gemm_cpu.FAMILY, gemm_portable.FAMILY, gemm_nvidia.WARPS, gemm_nvidia.HOPPER)


def has_matrix_units(device: Device, dtype: DType) -> bool:
    return family_for(device, dtype).uses_matrix_units


@cache
def family_for(device: Device, dtype: DType) -> Family:
    if device.traits.is_cpu:
        return gemm_cpu.FAMILY
    if dtype.kind == "c":
        return family_for(device, dtypes.real_part(dtype))
    working = (family for family in gemm_nvidia.families_for(device.traits, dtype) if _works(device, family, dtype))
    return next(working, gemm_portable.FAMILY)


def _works(device: Device, family: Family, dtype: DType) -> bool:
    """Inline PTX and large local arrays are beyond what the driver promises, so try them first.

    The tiling for large products is the one that declares most local memory.
    """
    if device.is_rehearsal:
        return True
    a, b = np.random.default_rng(0).standard_normal((2, 40, 40)).astype(dtype)
    result = np.zeros_like(a)
    with faults.tolerating_refusal():
        left, right, product = (
            Strided(unpooled(device.context, each), dtype, 0, a.shape, c_strides(a.shape)) for each in (a, b, result)
        )
        tiling = family.candidates(device.traits, dtype, "large")[0]
        launch = prepared(device, family, left, right, formula.leaf("load", dtype), [product], tiling)
        launch.on(device.empty, left, right, [product], "self-test").run(device)
        device.memory.transfers.download(product.block, result)
        return bool(abs(result - a.astype(float) @ b).max() < 1000 * np.finfo(dtype).eps)
    return False
