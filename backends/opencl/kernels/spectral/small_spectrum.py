"""Eigenvalues and singular values of a stack of small matrices, in one launch."""

from clarray.backends.opencl.kernels.spectral.spectral_programs import build
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers, round_up
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir import dtypes

LARGEST = 64
_LARGEST_PRIVATE = 6  # on a GPU, one work-item has all of such a matrix


def suits(device: Device, a: Strided) -> bool:
    """A GPU takes larger matrices this way if there are many, as one launch then keeps it busy."""
    matrices, n, _ = a.shape
    has_room = device.memory.limits.is_whole(3 * a.size, a.dtype)
    return n <= LARGEST or (n <= 2 * LARGEST and matrices >= 16 and has_room and not device.traits.is_cpu)


def diagonalise(device: Device, a: Strided, is_hermitian: bool, sides: int) -> list[Strided]:
    """The values of the stack a, then `sides` stacks of vectors."""
    matrices, n, _ = a.shape
    values = device.empty((matrices, n), dtypes.real_part(a.dtype))
    vectors = [device.empty(a.shape, a.dtype) for _ in range(sides)]
    is_private = n <= _LARGEST_PRIVATE and not device.traits.is_cpu
    size = min(device.traits.group_size, 64 if is_private else max(32, 1 << (n - 1).bit_length()))
    team, largest = (1, _LARGEST_PRIVATE) if is_private else (size, round_up(n, LARGEST))
    copies = values if is_private else device.empty((matrices, 1 + sides, n, n), a.dtype)
    constants = {"IS_HERMITIAN": is_hermitian, "IS_PRIVATE": is_private, "TEAM": team, "LARGEST": largest}
    program = build(device, ("small_spectrum",), "small_spectrum", a.dtype, size, **constants)
    left, right = (vectors[0], vectors[-1]) if vectors else (values, values)
    blocks = [array.block for array in (a, values, left, right, copies)]
    sizes = integers(a.offset, *a.strides, matrices, n, sides)
    groups = ceil_div(matrices * team, size)
    at_once = watchdog.groups_at_once(device.traits, groups, 100 * a.size * n)
    device.launch(program, "small eigh" if is_hermitian else "small svd", groups, blocks, sizes, at_once=at_once)
    return [values, *vectors]
