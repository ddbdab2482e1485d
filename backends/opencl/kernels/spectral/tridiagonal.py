"""Householder reduction of stacks of square matrices to real tridiagonal or upper bidiagonal form.

A step reflects the matrix from the right, so that one row ends early. It needs one product of the matrix
with a vector. Its change of rank one, or two if the matrix is Hermitian, waits in a panel of vectors,
and a matrix product applies the panel when it is full. For the bidiagonal form, steps on A and on a
copy of A^T take turns, so that both read along rows. Reflectors are left where the matrix is finished.
"""

from typing import NamedTuple

from clarray.backends.opencl.kernels.elementwise.maps import copy, dense_copy, fill
from clarray.backends.opencl.kernels.gemm.gemm import subtract_product
from clarray.backends.opencl.kernels.qr.householder import apply_reflectors
from clarray.backends.opencl.kernels.spectral import tridiagonal_grid
from clarray.backends.opencl.kernels.spectral.spectral_programs import build
from clarray.backends.opencl.kernels.spectral.tridiagonal_dots import dots_kernel
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir import dtypes
from clarray.ops.ir.tiling import spans

_DEPTH = 64  # vectors in a panel
_X_ROW, _PANEL_ROW = 3, 5  # of the workspace: see tridiagonal.cl
_BAND_HEIGHT = 384  # of the products that change one triangle


class Reflectors(NamedTuple):
    """A unitary matrix that leaves the first `skipped` coordinates alone."""

    columns: Strided
    taus: Strided
    skipped: int

    def apply(self, device: Device, c: Strided) -> None:
        n = c.shape[-1]
        packed = self.columns.submatrix(self.skipped, n, 0, n - self.skipped)
        apply_reflectors(device, packed, self.taus, c.submatrix(self.skipped, n, 0, n))


class Banded(NamedTuple):
    """A Hermitian matrix is Q T Q^H, with Q in `sides`. Any other is conj(P) B Q^H, with P and Q."""

    bands: Strided  # (matrices, 2 n): zero, then the diagonal's entries with those beside it between them
    sides: list[Reflectors]


def tridiagonalise(device: Device, a: Strided) -> Banded:
    """The dense Hermitian stack a is overwritten."""
    bands, taus = _bands_and_taus(device, a)
    order, in_grid = a.shape[-1], tridiagonal_grid.largest_order(device, a)
    if order > in_grid:
        order = _reduce_in_panels(_Panel(device, a, bands, taus, is_hermitian=True), a, in_grid)
    if order:
        tridiagonal_grid.reduce_corner(device, a, order, bands, taus)
    return Banded(bands, [Reflectors(a, taus.at(..., slice(2, None, 2)), 1)])


def _reduce_in_panels(panel: "_Panel", a: Strided, most_left: int) -> int:
    """Stop once the corner that is left is small enough, and return its order."""
    n = a.shape[-1]
    for j in range(n):
        panel.step(a, 0, j)
        if panel.is_full and n - j <= most_left:
            panel.subtract_from(a, j)  # row j is otherwise known only as the next x
            return n - j
        if panel.is_full:
            panel.subtract_from(a, j + 1)
    return 0


def bidiagonalise(device: Device, a: Strided) -> Banded:
    """The dense stack a is overwritten."""
    n = a.shape[-1]
    bands, taus = _bands_and_taus(device, a)
    panel = _Panel(device, a, bands, taus, is_hermitian=False)
    turned = dense_copy(device, a.transposed())
    for j in range(n):
        panel.step(a, 0, j)
        panel.step(turned, 1, j)
        if panel.is_full and (rest := j + 1) < n:
            panel.subtract_from(a, rest)
            copy(device, turned.submatrix(rest, n, rest, n), a.submatrix(rest, n, rest, n).transposed())
    left = Reflectors(turned.transposed(), taus.at(..., slice(1, None, 2)), 0)
    right = Reflectors(a.transposed(), taus.at(..., slice(2, None, 2)), 1)
    return Banded(bands, [left, right])


def _bands_and_taus(device: Device, a: Strided) -> tuple[Strided, Strided]:
    shape = (a.shape[0], 2 * a.shape[1])
    return device.empty(shape, dtypes.real_part(a.dtype)), device.empty(shape, a.dtype)


class _Panel:
    def __init__(self, device: Device, a: Strided, bands: Strided, taus: Strided, is_hermitian: bool) -> None:
        matrices, n, _ = a.shape
        self.device, self.is_hermitian = device, is_hermitian
        self.depth = self.steps = 0
        self.capacity = min(_DEPTH, (n - _PANEL_ROW) // 4 * 2)  # so that the workspace is no larger than a
        self.work = device.empty((matrices, _PANEL_ROW + 2 * self.capacity, n), a.dtype)
        fill(device, self.work, 0)  # the first step reflects nothing, and only loads the first x
        self.dots = dots_kernel(device, a.dtype, n, is_hermitian)
        dots = device.empty((matrices, self.dots.length), a.dtype)
        self.blocks = self.work.block, dots.block, bands.block, taus.block
        size, each = device.traits.group_size, 256 if device.traits.is_cpu else 1
        constants = {"IS_HERMITIAN": is_hermitian, "DEPTH": _DEPTH, "EACH": each}
        self.update = build(
            device, ("tridiagonal", "tridiagonal_update"), "tridiagonal_update", a.dtype, size, **constants
        )
        self.rows_in_group = each * size

    @property
    def is_full(self) -> bool:
        return self.depth == self.capacity

    def step(self, m: Strided, side: int, head: int) -> None:
        """Side 0 is A, and side 1 is A^T."""
        matrices, rows, n = self.work.shape
        top, parity, launch, blocks = head + side, self.steps % 2, self.device.launch, (m.block, *self.blocks)
        groups, shares, forms = self.dots.division(top, self.depth)
        sizes = integers(
            n, rows * n,
            (_PANEL_ROW + side * self.capacity) * n, (_PANEL_ROW + (1 - side) * self.capacity) * n,
            (_X_ROW + parity) * n, (_X_ROW + 1 - parity) * n,
            head, top, self.depth, 2 * head + side, self.dots.length, shares, forms,
        )  # fmt: skip
        launch(self.dots.program, "matrix times reflector", matrices * groups, blocks[:3], sizes + integers(groups))
        groups = ceil_div(n - head, self.rows_in_group)
        launch(self.update, "next reflector", matrices * groups, blocks, sizes + integers(groups))
        self.depth += 2 if self.is_hermitian else 1
        self.steps += 1

    def subtract_from(self, a: Strided, first: int) -> None:
        """Apply the full panel to A's rows and columns from `first` on, and empty it."""
        n, middle = a.shape[-1], _PANEL_ROW + self.capacity
        skips_lower = self.is_hermitian and self.device.traits.is_cpu
        for band in spans(range(first, n), _BAND_HEIGHT if skips_lower else n):
            left = self.work.submatrix(_PANEL_ROW, middle, band.start, band.stop)
            right = self.work.submatrix(middle, middle + self.capacity, band.start, n)
            subtract_product(self.device, a.submatrix(band.start, band.stop, band.start, n), left.transposed(), right)
        self.depth = 0
