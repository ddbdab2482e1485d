"""LU factorisation and solves of any size."""

from clarray.backends.opencl.kernels.dense.stacks import as_stack
from clarray.backends.opencl.kernels.elementwise.maps import dense_copy
from clarray.backends.opencl.kernels.gemm.gemm import subtract_product
from clarray.backends.opencl.kernels.lu import lu_small, lu_whole
from clarray.backends.opencl.kernels.lu.lu import exchange_rows, factor_columns, first_columns
from clarray.backends.opencl.kernels.lu.lu_bands import BandedLu
from clarray.backends.opencl.kernels.triangular.tiled import (
    band_shape,
    band_storage,
    load_band,
    solve_in_bands,
    stack_copy,
    sweep,
)
from clarray.backends.opencl.kernels.triangular.triangular import solve_triangular
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir.dtypes import BOOL, INT32
from clarray.ops.ir.tiling import Box
from clarray.ops.linalg.lu import Eliminate, ExchangeRows, LuFactor, LuSolve
from clarray.ops.linalg.singularity import COLUMNS, is_tested


@implements(LuFactor)
def run_lu_factor(device: Device, op: LuFactor, a: Operand) -> list[TiledStorage]:
    # A stack of narrow matrices is all panel, and the panel kernel works on a copy.
    if fits_whole(device, [a.storage], [(a.shape, a.dtype)] * 2):
        pivots, is_regular = device.empty((*a.shape[:-2], a.shape[-1]), INT32), device.empty(a.shape[:-2], BOOL)
        given = a.read()
        if lu_small.suits(a.shape):
            lu_small.factor(device, as_stack(device, given), lu := device.empty(a.shape, a.dtype), pivots, is_regular)
        elif lu_whole.can_factor(device, a.shape, a.dtype):
            lu_whole.factor(device, as_stack(device, given), lu := device.empty(a.shape, a.dtype), pivots, is_regular)
        else:
            x, original = as_stack(device, lu := dense_copy(device, given)), None
            if is_tested(a.shape):  # more leading axes might need a copy of the whole stack to become one
                original = as_stack(device, given) if len(a.shape) <= 3 else first_columns(device, x, COLUMNS)
            factor_columns(device, x, as_stack(device, pivots, core_rank=1), is_regular, original)
        return [TiledStorage.adopt(device, each) for each in (lu, pivots, is_regular)]
    a = blocked.boxed(device, a)
    band = band_shape(device, a.shape, a.dtype)
    packed = band_storage(device, a.shape, a.dtype, band)
    all_pivots = band_storage(device, (*a.shape[:-2], a.shape[-1]), INT32, (*band[:-2], a.shape[-1]))
    verdicts = TiledStorage(device, a.shape[:-2], BOOL, all_pivots.tile_shape[:-1])
    for stack in blocked.each_block(a.shape[:-2], band[:-2], op.name):
        banded = BandedLu(device, a, packed, stack, band[-1])
        banded.factor()
        pivots, is_regular = banded.pivots, banded.is_regular
        del banded  # and its room
        all_pivots.write((*stack, range(a.shape[-1])), pivots)
        verdicts.write(stack, is_regular)
    return [packed, all_pivots, verdicts]


@implements(LuSolve)
def run_lu_solve(device: Device, op: LuSolve, lu: Operand, pivots: Operand, b: Operand) -> list[TiledStorage]:
    everything = range(lu.shape[-1])
    if fits_whole(
        device, {lu.storage, pivots.storage, b.storage}, [(b.shape, b.dtype), *stack_copy(lu), *stack_copy(b)]
    ):
        t, steps = as_stack(device, lu.read()), as_stack(device, pivots.read(), core_rank=1)
        if lu_small.suits(lu.shape):
            result = device.empty(b.shape, b.dtype)
            lu_small.solve(device, t, steps, as_stack(device, b.read()), result)
        elif lu_whole.can_solve(device, lu.shape):
            result = device.empty(b.shape, b.dtype)
            lu_whole.solve(device, t, steps, as_stack(device, b.read()), result)
        else:
            result = dense_copy(device, b.read())
            x = as_stack(device, result)
            exchange_rows(device, x, steps, everything)
            solve_triangular(device, t, x, lower=True, unit=True)
            solve_triangular(device, t, x, lower=False, unit=False)
        return [TiledStorage.adopt(device, result)]
    lu, pivots = blocked.boxed(device, lu), blocked.boxed(device, pivots)

    def solve(stack: Box, x: Strided) -> None:
        exchange_rows(device, x, as_stack(device, pivots.read((*stack, everything)), core_rank=1), everything)
        sweep(device, lu, stack, x, everything, lower=True, unit=True)
        sweep(device, lu, stack, x, everything, lower=False, unit=False)

    return [solve_in_bands(device, b, solve, op.name)]


@implements(ExchangeRows)
def run_exchange_rows(device: Device, op: ExchangeRows, pivots: Operand, b: Operand) -> list[TiledStorage]:
    steps = range(pivots.shape[-1])
    if fits_whole(device, {pivots.storage, b.storage}, [(b.shape, b.dtype)]):
        x = dense_copy(device, b.read())
        exchange_rows(device, as_stack(device, x), as_stack(device, pivots.read(), core_rank=1), steps)
        return [TiledStorage.adopt(device, x)]
    pivots = blocked.boxed(device, pivots)

    def exchange(stack: Box, x: Strided) -> None:
        exchange_rows(device, x, as_stack(device, pivots.read((*stack, steps)), core_rank=1), steps)

    return [solve_in_bands(device, b, exchange, op.name)]


@implements(Eliminate)
def run_eliminate(device: Device, op: Eliminate, a: Operand, b: Operand) -> list[TiledStorage]:
    """B meets each band of L while that is on the device. So L is not read again or reordered."""
    a, b, (n, k) = blocked.boxed(device, a), blocked.boxed(device, b), b.shape
    band, each = band_shape(device, a.shape, a.dtype), max(device.memory.limits.tile_elements(a.dtype) // n, 1)
    packed = band_storage(device, a.shape, a.dtype, band)
    y = TiledStorage(device, b.shape, b.dtype, (n, min(each, k)))
    for _, box in y.cells():
        load_band(device, b, box, y.open(box))
    unsolved, is_regular = _eliminate(device, BandedLu(device, a, packed, (), band[-1]), y)

    def finish(stack: Box, x: Strided) -> None:
        sweep(device, Operand.of(packed), stack, x, unsolved, lower=False, unit=False)

    return [solve_in_bands(device, Operand.of(y), finish, op.name), TiledStorage.adopt(device, is_regular)]


def _eliminate(device: Device, banded: BandedLu, y: TiledStorage) -> tuple[range, Strided]:
    """Solve with all of L and with U's last band, which is never saved.

    Returns the other columns of U, and whether the matrix is regular.
    """
    n, steps = y.shape[0], as_stack(device, banded.pivots, core_rank=1)
    for own, factors in banded.each_band(saves_last=False):
        square = factors.submatrix(own.start, own.stop, 0, len(own))
        for _, box in y.cells():
            x = as_stack(device, y.open(box))
            exchange_rows(device, x, steps, own)
            solved = x.at(slice(None), slice(own.start, own.stop))
            solve_triangular(device, square, solved, lower=True, unit=True)
            if own.stop == n:
                solve_triangular(device, square, solved, lower=False, unit=False)
            rest = (slice(None), slice(own.start) if own.stop == n else slice(own.stop, n))
            if len(own) < n:
                subtract_product(device, x.at(*rest), factors.at(*rest), solved)
            del x, solved
    return range(banded.bands[-1].start), banded.is_regular
