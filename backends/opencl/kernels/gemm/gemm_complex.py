"""Complex products as real ones, for matrix units."""

from collections.abc import Generator
from functools import cache

from clarray.backends.opencl.kernels.elementwise.maps import copy_launch, map_launch
from clarray.backends.opencl.kernels.generated.launch import Empty, Launch
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir import dtypes, elementwise
from clarray.ops.ir.dtypes import DType
from clarray.ops.schedule import formula
from clarray.ops.schedule.formula import Formula, Term


def has_room(device: Device, a: Strided, b: Strided) -> bool:
    """For the copies that `as_real` makes, in memory and in 32-bit indices."""
    copied = (2 * b.size + a.size * (a.strides[-1] != 1)) * a.dtype.itemsize
    return copied <= device.memory.limits.scratch and is_in_reach(a) and 4 * b.size < 2**31


def is_in_reach(z: Strided) -> bool:
    """Of 32-bit indices, when it or a dense copy is read as real numbers."""
    reach = z.offset + sum((extent - 1) * abs(stride) for extent, stride in zip(z.shape, z.strides, strict=True))
    return 4 * max(reach, z.size) < 2**31


def as_real(device: Device, empty: Empty, a: Strided, b: Strided) -> Generator[Launch, None, tuple[Strided, Strided]]:
    """Real factors whose product, read as complex, is a @ b: a as it lies, and b's rows each followed by i times it."""
    if a.strides[-1] != 1:
        yield copy_launch(device, dense := empty(a.shape, a.dtype), a)
        a = dense
    *stack, k, n = b.shape
    pairs = empty((*stack, k, 2, n), b.dtype)
    rows = [pairs.at(..., row, slice(None)) for row in (0, 1)]
    yield map_launch(device, _with_quarter_turn(b.dtype), [b], rows, "map")
    return scalars(a), scalars(pairs._replace(shape=(*stack, 2 * k, n), strides=(*pairs.strides[:-3], n, 1)))


def scalars(z: Strided) -> Strided:
    """Contiguous rows, read as twice as many real numbers."""
    shape, strides = (*z.shape[:-1], 2 * z.shape[-1]), (*(2 * stride for stride in z.strides[:-1]), 1)
    return Strided(z.block, dtypes.real_part(z.dtype), 2 * z.offset, shape, strides)


@cache
def _with_quarter_turn(dtype: DType) -> Formula:
    turn = elementwise.Map("times i", lambda z: 1j * z, (dtype,), dtype, "times_i_{t}({0})")
    return formula.formula((Term("load", (), dtype), Term(turn, (0,), dtype)), (0, 1))
