"""Building the kernels for eigenvalues and singular values."""

from functools import lru_cache

import numpy as np

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.launch.device import Device
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import DType


@lru_cache(maxsize=256)
def build(
    device: Device, files: tuple[str, ...], name: str, dtype: DType, group_size: int, **constants: int
) -> Program:
    real = dtypes.real_part(dtype)
    limits, key = np.finfo(real), "long" if dtypes.is_double(real) else "int"
    about_numbers = types.defines(
        EPSILON=types.literal(limits.eps, real),
        TINY=types.literal(limits.smallest_normal, real),
        R4=f"{types.value_type(real)}4",
        BITS=limits.bits,
        KEY=key,
        AS_KEY=f"as_{key}",
        AS_NUMBER=f"as_{types.value_type(real)}",
    )
    source = types.algebra(dtype) + about_numbers + types.defines(**constants)
    return device.build(name, source + "".join(map(kernels.text, ("spectral", *files))), group_size)
