"""Linear systems whose matrices have only a few diagonals."""

from dataclasses import dataclass
from math import prod

import numpy as np

from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.primitives import CustomCall, flops_per_multiply_add

FAILED, REORDERED = 1, 2  # the bits of a solve's status


@dataclass(frozen=True, slots=True)
class BandedSolve(CustomCall):
    """Diagonals (s, lower + upper + 1, n) and B (s, n, k) give the X of A X = B, and a status.

    As in LAPACK, A[i, j] is entry j of diagonal `upper + i - j`, and the solve has FAILED if elimination with partial
    pivoting meets a zero. There are at least two diagonals, and n exceeds both `lower` and `upper`.

    With `may_reorder`, a device may eliminate in another order than LAPACK's, and then says REORDERED. That X may be
    less accurate, and FAILED then only means that a pivot is in doubt.
    """

    name = "solve_banded"
    lower: int
    upper: int
    may_reorder: bool

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        from scipy.linalg import solve_banded

        x = np.array(inputs[1], order="C")
        try:
            for diagonals, columns in zip(inputs[0], x, strict=True):
                columns[...] = solve_banded((self.lower, self.upper), diagonals, columns, check_finite=False)
        except np.linalg.LinAlgError:
            return x, np.array(FAILED, np.int32)
        return x, np.array(0, np.int32)

    def count_flops(self, shapes: tuple[Shape, ...], dtype: DType) -> int:
        width, (*rows, columns) = self.lower + self.upper, shapes[1]
        return flops_per_multiply_add(dtype) * prod(rows) * (self.lower * width + columns * (self.lower + width))
