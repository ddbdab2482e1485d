"""The exact test for singular matrices, which `ops/linalg/singularity.py` explains."""

from clarray.backends.opencl.kernels.dense.algebra_programs import build
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import integers
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.dtypes import DType
from clarray.ops.linalg.singularity import COLUMNS, IMAGINARY_UNIT, PRIME, doubtful_bits


def constants(dtype: DType, order: int, sharers: int) -> dict[str, int]:
    """What `singularity.cl` needs defined."""
    modulus = {"PRIME": PRIME, "IMAGINARY_UNIT": IMAGINARY_UNIT}
    return {**modulus, "DOUBTFUL_BITS": doubtful_bits(dtype), "ORDER": order, "SHARERS": sharers}


def zero_false_pivots(device: Device, a: Strided, lu: Strided) -> None:
    """In the factors `lu` of the stack `a`, clear the pivots that are nothing but rounding errors."""
    matrices, n, _ = a.shape
    size, texts = min(device.traits.group_size, COLUMNS), ("singularity", "lu_false_pivots")
    program = build(device, "lu_false_pivots", texts, a.dtype, size, **constants(a.dtype, COLUMNS, size))
    sizes = integers(a.offset, *a.strides, lu.offset, *lu.strides, n, min(n, COLUMNS))
    device.launch(program, "test of small pivots", matrices, (a.block, lu.block), sizes)
