"""LU with partial pivoting: P A = L U.

Cut the columns in two. Factor the left part, solve for the top of the right part, subtract their product
from the rest, and factor that. The cutting ends at a panel that one kernel can take.
"""

from clarray.backends.opencl.kernels.dense.algebra_programs import build
from clarray.backends.opencl.kernels.dense.stacks import split_point
from clarray.backends.opencl.kernels.elementwise.maps import dense_copy
from clarray.backends.opencl.kernels.gemm.gemm import subtract_product
from clarray.backends.opencl.kernels.lu.lu_panels import Panels, kinds_of_panel
from clarray.backends.opencl.kernels.lu.singularity import check_pivots
from clarray.backends.opencl.kernels.triangular.triangular import solve_triangular
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.memory.strided import Strided

_SHORTEST_FULL_RATE_SUM = 512  # in a product


def factor_columns(
    device: Device, a: Strided, pivots: Strided, is_regular: Strided, original: Strided | None, diagonal: int = 0
) -> None:
    """Factor a stack of tall blocks in place.

    The blocks are columns of larger matrices, whose diagonal they meet in row `diagonal`. Rows above
    that are left alone. `pivots` has an entry for each row, of which those from `diagonal` on are set.
    Dense `is_regular` says for each matrix that no pivot so far is zero.
    `original` is a copy of the matrices' first columns, if these are to have the exact test for singularity.
    """
    _factor(device, kinds_of_panel(device, a), a, pivots, diagonal, range(a.shape[-1]))
    check_pivots(device, a, diagonal, is_regular, original)


def first_columns(device: Device, a: Strided, most: int) -> Strided:
    return dense_copy(device, a.submatrix(0, a.shape[1], 0, min(a.shape[2], most)))


def _factor(device: Device, kinds: tuple[Panels, ...], a: Strided, pivots: Strided, top: int, own: range) -> None:
    (_, rows, columns), left, right = a.shape, own.start, own.stop
    panels = next(kind for kind in kinds if kind.widest(rows - top))
    widest = panels.widest(rows - top)
    if len(own) <= widest:
        panels.factor(a.submatrix(top, rows, left, right), pivots, top)
        moved = own if panels.moves_rows else range(0)
        if len(moved) < columns:
            exchange_rows(device, a, pivots, range(top, top + len(own)), skip=moved)
        return
    # A narrower left part has a smaller triangle, whose solve is mostly waiting.
    half = split_point(min(len(own), 2 * max(_SHORTEST_FULL_RATE_SUM, rows // 16)), widest)
    middle, below = left + half, top + half
    _factor(device, kinds, a, pivots, top, own[:half])
    upper, rest = a.submatrix(top, below, middle, right), a.submatrix(below, rows, middle, right)
    solve_triangular(device, a.submatrix(top, below, left, middle), upper, lower=True, unit=True)
    subtract_product(device, rest, a.submatrix(below, rows, left, middle), upper)
    _factor(device, kinds, a, pivots, below, own[half:])


def exchange_rows(device: Device, a: Strided, pivots: Strided, steps: range, skip: range = range(0)) -> None:
    """Apply these steps of `pivots` to a stack's rows, in all columns but `skip`."""
    matrices, _, columns = a.shape
    size = device.traits.group_size if columns > 8 or len(steps) > 64 else min(device.traits.group_size, 64)
    each = 256 if device.traits.is_cpu else max(size // 8, 1)
    groups = ceil_div(columns, each)
    sizes = integers(
        a.offset, *a.strides, pivots.offset, *pivots.strides,
        columns, groups, steps.start, steps.stop, skip.start, skip.stop,
    )  # fmt: skip
    text = "exchange_rows_cpu" if device.traits.is_cpu else "exchange_rows_gpu"
    program = build(device, "exchange_rows", (text,), a.dtype, size, EACH=each)
    device.launch(program, "exchange rows", matrices * groups, (a.block, pivots.block), sizes)
