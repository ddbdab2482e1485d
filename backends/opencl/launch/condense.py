"""Householder reduction of stacks of square matrices to real tridiagonal or upper bidiagonal form.

A step reflects the matrix from the right, so that one row ends early. It needs one product of the matrix
with a vector. Its change of rank one, or two if the matrix is Hermitian, waits in a panel of vectors,
and a matrix product applies the panel when it is full. For the bidiagonal form, steps on A and on a
copy of A^T take turns, so that both read along rows. Reflectors are left where the matrix is finished.
"""

from typing import NamedTuple

from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch import tridiagonal_grid
from clarray.backends.opencl.launch.gemm import subtract_product
from clarray.backends.opencl.launch.householder import apply_reflectors
from clarray.backends.opencl.launch.maps import copy, dense_copy, fill
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.launch.spectral_programs import build
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops import dtypes
from clarray.ops.tiling import spans

_DEPTH = 64  # vectors in a panel
_ROWS_AT_ONCE = 4
_X_ROW, _SHARE_ROW = 4, 6  # of the workspace: see condense.cl
_MOST_SHARES = 16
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


class Condensed(NamedTuple):
    """A Hermitian matrix is Q T Q^H, with Q in `sides`. Any other is conj(P) B Q^H, with P and Q."""

    bands: Strided  # (matrices, 2 n): zero, then the diagonal's entries with those beside it between them
    sides: list[Reflectors]


def tridiagonalise(device: Device, a: Strided) -> Condensed:
    """The dense Hermitian stack a is overwritten."""
    matrices, n, _ = a.shape
    bands, taus = _bands_and_taus(device, a)
    in_grid = tridiagonal_grid.largest_order(device, a)
    remaining = n  # rows and columns, from the first that no reflector has been made from
    if remaining > in_grid:
        panel = _Panel(device, a, bands, taus, is_hermitian=True)
        for j in range(n):
            panel.step(a, 0, j)
            if panel.is_full:
                panel.subtract_from(a, j if n - j <= in_grid else j + 1)
                if n - j <= in_grid:
                    break
        remaining = n - j
    if remaining > 1:
        tridiagonal_grid.reduce_corner(device, a, remaining, bands, taus)
    return Condensed(bands, [Reflectors(a, taus.at(slice(matrices), slice(2, None, 2)), 1)])


def bidiagonalise(device: Device, a: Strided) -> Condensed:
    """The dense stack a is overwritten."""
    matrices, n, _ = a.shape
    bands, taus = _bands_and_taus(device, a)
    panel = _Panel(device, a, bands, taus, is_hermitian=False)
    turned = dense_copy(device, a.transposed())
    for j in range(n):
        panel.step(a, 0, j)
        panel.step(turned, 1, j)
        if panel.is_full and (rest := j + 1) < n:
            panel.subtract_from(a, rest)
            copy(device, turned.submatrix(rest, n, rest, n), a.submatrix(rest, n, rest, n).transposed())
    left = Reflectors(turned.transposed(), taus.at(slice(matrices), slice(1, None, 2)), 0)
    right = Reflectors(a.transposed(), taus.at(slice(matrices), slice(2, None, 2)), 1)
    return Condensed(bands, [left, right])


def _bands_and_taus(device: Device, a: Strided) -> tuple[Strided, Strided]:
    shape = (a.shape[0], 2 * a.shape[1])
    return device.empty(shape, dtypes.real_part(a.dtype)), device.empty(shape, a.dtype)


class _Panel:
    def __init__(self, device: Device, a: Strided, bands: Strided, taus: Strided, is_hermitian: bool) -> None:
        (matrices, n, _), traits = a.shape, device.traits
        self.device, self.bands, self.taus, self.is_hermitian = device, bands, taus, is_hermitian
        self.depth = self.steps = 0
        # A CPU's cores share out one triangle of a Hermitian matrix, and leave the other behind.
        self.shares = min(traits.compute_units, _MOST_SHARES) if is_hermitian and traits.is_cpu else 0
        self.first_row = _SHARE_ROW + self.shares
        self.capacity = min(_DEPTH, (n - self.first_row) // 4 * 2)  # so that the workspace is no larger than a
        self.work = device.empty((matrices, self.first_row + 2 * self.capacity, n), a.dtype)
        fill(device, self.work, 0)  # the first step reflects nothing, and only loads the first x
        self.each = 256 if traits.is_cpu else 1
        constants = {"ROWS": _ROWS_AT_ONCE, "DEPTH": _DEPTH, "EACH": self.each}
        constants |= {"SHARES": self.shares, "FIRST_SHARE": _SHARE_ROW}
        size, dots = traits.group_size, "condense_triangle_dots" if self.shares else "condense_dots"
        self.update = build(
            device, ("condense",), "condense_update", a.dtype, size, IS_HERMITIAN=is_hermitian, **constants
        )
        self.dots = build(device, ("condense",), dots, a.dtype, min(size, 128), IS_HERMITIAN=False, **constants)

    @property
    def is_full(self) -> bool:
        return self.depth == self.capacity

    def step(self, m: Strided, side: int, head: int) -> None:
        """Side 0 is A, and side 1 is A^T."""
        matrices, rows, n = self.work.shape
        top, parity, launch = head + side, self.steps % 2, self.device.launch
        sizes = integers(
            n, rows * n,
            (self.first_row + side * self.capacity) * n, (self.first_row + (1 - side) * self.capacity) * n,
            (_X_ROW + parity) * n, (_X_ROW + 1 - parity) * n,
            head, top, self.depth, 2 * head + side,
        )  # fmt: skip
        groups = self.shares or ceil_div(n - top + self.depth + 1, _ROWS_AT_ONCE)
        blocks = (m.block, self.work.block, self.bands.block, self.taus.block)
        launch(self.dots, "matrix times reflector", matrices * groups, blocks[:2], sizes + integers(groups))
        groups = ceil_div(n - head, self.each * self.update.group_size)
        launch(self.update, "next reflector", matrices * groups, blocks, sizes + integers(groups))
        self.depth += 2 if self.is_hermitian else 1
        self.steps += 1

    def subtract_from(self, a: Strided, first: int) -> None:
        """Apply the full panel to A's rows and columns from `first` on, and empty it."""
        n, middle = a.shape[-1], self.first_row + self.capacity
        for band in spans(range(first, n), _BAND_HEIGHT if self.shares else n):
            left = self.work.submatrix(self.first_row, middle, band.start, band.stop)
            right = self.work.submatrix(middle, middle + self.capacity, band.start, n)
            subtract_product(self.device, a.submatrix(band.start, band.stop, band.start, n), left.transposed(), right)
        self.depth = 0
