"""Programs for the kernels that are written with the arithmetic of `kernels/library/algebra.cl`."""

from functools import lru_cache

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.launch.device import Device
from clarray.ops.ir.dtypes import DType


@lru_cache(maxsize=256)
def build(device: Device, name: str, texts: tuple[str, ...], dtype: DType, size: int, **constants: int) -> Program:
    """The kernel `name` of these files, for work-groups of `size`."""
    source = types.algebra(dtype) + types.defines(**constants) + "".join(map(kernels.text, texts))
    return device.build(name, source, size)
