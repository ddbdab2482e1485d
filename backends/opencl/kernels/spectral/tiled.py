"""Eigenvalues and singular values of stacks of any length, as many whole matrices at a time as fit."""

from math import isqrt, prod

from clarray.backends.opencl.kernels.dense.stacks import as_stack
from clarray.backends.opencl.kernels.elementwise.maps import copy, dense_copy, run_map
from clarray.backends.opencl.kernels.spectral import small_spectrum
from clarray.backends.opencl.kernels.spectral.bisection import bisect_spectrum
from clarray.backends.opencl.kernels.spectral.divide_and_conquer import MOST_PADDING, divide_and_conquer
from clarray.backends.opencl.kernels.spectral.tridiagonal import bidiagonalise, tridiagonalise
from clarray.backends.opencl.kernels.triangular.tiled import load_band
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.limits import MOST_ELEMENTS
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import dtypes, elementwise, tiling
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.indexmap import c_strides
from clarray.ops.ir.sizes import format_bytes
from clarray.ops.linalg.spectral import DoesNotFit, Eigh, Svd
from clarray.ops.schedule import formula


@implements(Eigh)
@implements(Svd)
def run_spectral(device: Device, op: Eigh | Svd, a: Operand) -> list[TiledStorage]:
    is_hermitian = isinstance(op, Eigh)
    sides = op.vectors * (1 if is_hermitian else 2)
    *stack, n, _ = a.shape
    count = _matrices_at_once(device, op, n, a.dtype)
    shapes = [a.shape[:-1], *[a.shape] * sides]
    if count >= prod(stack) and a.storage.is_whole and device.memory.limits.is_whole(prod(a.shape), a.dtype):
        results = _decompose(device, as_stack(device, dense_copy(device, a.read())), is_hermitian, sides)
        return [TiledStorage.adopt(device, _shaped(*pair)) for pair in zip(results, shapes, strict=True)]
    a = blocked.boxed(device, a)
    types = [dtypes.real_part(a.dtype), *[a.dtype] * sides]
    outputs = [TiledStorage(device, shape, dtype) for shape, dtype in zip(shapes, types, strict=True)]
    for output in outputs:
        output.tile_shape = tiling.slab_shape(output.shape, device.memory.limits.tile_elements(output.dtype))
    for part in blocked.each_block(tuple(stack), tiling.slab_shape(tuple(stack), count), op.name):
        box = (*part, range(n), range(n))
        results = _decompose(device, as_stack(device, load_band(device, a, box)), is_hermitian, sides)
        for output in outputs:
            own = box[: len(output.shape)]
            output.write(own, _shaped(results.pop(0), tiling.extents(own)))
    return outputs


def _shaped(dense: Strided, shape: Shape) -> Strided:
    return dense._replace(shape=shape, strides=c_strides(shape))


def _matrices_at_once(device: Device, op: Eigh | Svd, n: int, dtype: DType) -> int:
    limits = device.memory.limits
    with_vectors = 4 if isinstance(op, Eigh) else 7  # matrices on the device at once, for each one given
    in_buffer, in_all = min(limits.buffer // dtype.itemsize, MOST_ELEMENTS), limits.device * 5 // 8 // dtype.itemsize
    own = (with_vectors if op.vectors else 3) * n * n
    own_buffer = 3 * n * n if n <= small_spectrum.LARGEST else (n + MOST_PADDING * op.vectors) ** 2
    if count := min(in_buffer // own_buffer, in_all // own):
        return count
    holds_any_small = in_buffer >= 3 * small_spectrum.LARGEST**2
    in_one_buffer = isqrt(in_buffer) - MOST_PADDING if holds_any_small else isqrt(in_buffer // 3)
    raise DoesNotFit(
        f"{op.name} of order {n} needs a memory_limit of about {format_bytes(own * dtype.itemsize * 8 // 5)} "
        f"and a max_buffer of {format_bytes(own_buffer * dtype.itemsize)}",
        largest=min(in_one_buffer, isqrt(in_all // with_vectors)),
    )


def _decompose(device: Device, a: Strided, is_hermitian: bool, sides: int) -> list[Strided]:
    """The values of the dense stack a, which is overwritten, then `sides` stacks of vectors."""
    if small_spectrum.suits(device, a):
        return small_spectrum.diagonalise(device, a, is_hermitian, sides)
    banded = tridiagonalise(device, a) if is_hermitian else bidiagonalise(device, a)
    if not sides:
        return [bisect_spectrum(device, banded.bands, is_hermitian)]
    values, *views = divide_and_conquer(device, banded.bands, is_hermitian)
    vectors = []
    while views:  # each is freed once it is copied
        vectors.append(device.empty(a.shape, a.dtype))
        copy(device, vectors[-1], views.pop(0))
    for reflectors, stack in zip(banded.sides, vectors, strict=True):
        reflectors.apply(device, stack)
    if not is_hermitian and a.dtype.kind == "c":
        run_map(device, formula.single(elementwise.loop("conjugate", a.dtype)), vectors[:1], vectors[:1])
    return [dense_copy(device, values), *vectors]
