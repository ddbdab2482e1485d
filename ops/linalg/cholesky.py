"""Cholesky factorisation of stacks of matrices."""

from dataclasses import dataclass
from math import prod

import numpy as np

from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.primitives import CustomCall, flops_per_multiply_add


@dataclass(frozen=True, slots=True)
class Cholesky(CustomCall):
    """The lower triangle of A (..., n, n) gives the lower triangular L of A = L L^H.

    A matrix that is not positive definite leaves its first pivot that is not positive on the diagonal.
    """

    name = "cholesky"

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        factor = np.ascontiguousarray(np.tril(inputs[0]))
        for j in range(factor.shape[-1]):
            column = factor[..., j:, j, None]
            column -= factor[..., j:, :j] @ factor[..., j, :j, None].conj()
            pivot = column[..., :1, :].real
            root = np.where(pivot > 0, np.sqrt(abs(pivot)), pivot)
            column[..., 1:, :] /= root
            column[..., :1, :] = root
        return (factor,)

    def count_flops(self, shapes: tuple[Shape, ...], dtype: DType) -> int:
        return flops_per_multiply_add(dtype) * prod(shapes[0]) * shapes[0][-1] // 6
