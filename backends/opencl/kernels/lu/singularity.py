"""Which matrices are singular, by their pivots and by the exact test that `ops/linalg/singularity.py` explains."""

from clarray.backends.opencl.kernels.dense.algebra_programs import build
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import integers
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.dtypes import DType
from clarray.ops.linalg.singularity import COLUMNS, IMAGINARY_UNIT, PRIME, doubtful_bits

TEXTS = ("singularity", "pivot_check")


def constants(dtype: DType, columns: int, sharers: int) -> dict[str, int]:
    """What `singularity.cl` needs defined."""
    modulus = {"PRIME": PRIME, "IMAGINARY_UNIT": IMAGINARY_UNIT}
    return {**modulus, "DOUBTFUL_BITS": doubtful_bits(dtype), "TESTED": columns, "SHARERS": sharers}


def check_pivots(device: Device, lu: Strided, diagonal: int, is_regular: Strided, original: Strided | None) -> None:
    """Set dense `is_regular`, or for a later band of columns clear it, by the pivots that start in row `diagonal`.

    Given the `original` first columns, first clear the pivots that are nothing but rounding errors.
    """
    matrices, rows, n = lu.shape
    size, a, u = device.traits.group_size, original or lu, lu.submatrix(diagonal, rows, 0, n)
    program = build(device, "lu_check", (*TEXTS, "lu_check"), a.dtype, size, **constants(a.dtype, COLUMNS, size))
    tested = min(original.shape[-1], COLUMNS) if original else 0
    sizes = integers(a.offset, *a.strides, u.offset, *u.strides, rows, n, tested, diagonal == 0)
    device.launch(program, "check of pivots", matrices, (a.block, lu.block, is_regular.block), sizes)
