"""The device's steps towards the eigenvectors of stacks of general matrices, whose entries are at most about 1."""

from dataclasses import dataclass
from math import prod

import numpy as np

from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.primitives import CustomCall, flops_per_multiply_add


@dataclass(frozen=True, slots=True)
class Hessenberg(CustomCall):
    """A (..., n, n) with n > 1 gives the H of A = Q H Q^H, with Q's reflectors below it, and their tau (..., n - 1).

    H is zero below its first subdiagonal. Without their first row and last column, the results are as `QrFactor`'s.
    A matrix that is too large for the budget raises `DoesNotFit`.
    """

    name = "hessenberg"

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        from scipy.linalg import get_lapack_funcs

        packed = np.array(inputs[0], order="C")
        n = packed.shape[-1]
        tau, gehrd = np.empty((*packed.shape[:-2], n - 1), packed.dtype), get_lapack_funcs("gehrd", (packed,))
        for index in np.ndindex(packed.shape[:-2]):
            packed[index], tau[index], _ = gehrd(packed[index], lwork=128 * n)
        return packed, tau

    def count_flops(self, shapes: tuple[Shape, ...], dtype: DType) -> int:
        return flops_per_multiply_add(dtype) * 5 * prod(shapes[0]) * shapes[0][-1] // 3


@dataclass(frozen=True, slots=True)
class TriangularEigenvectors(CustomCall):
    """The upper triangle of T (..., n, n) and its diagonal w (..., n) give an upper triangular X with T X = X diag(w).

    As in LAPACK, a difference of eigenvalues that is below rounding is raised to that. Each column has ones on the
    diagonal, unless it was scaled down to stay in range. Its largest entry lies between 1 and 1 / eps².
    """

    name = "triangular eigenvectors"

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        t, w = inputs
        n, limits = t.shape[-1], np.finfo(t.dtype)
        x = np.array(np.broadcast_to(np.eye(n, dtype=t.dtype), t.shape), order="C")
        least = np.maximum(limits.eps * abs(w), limits.smallest_normal / limits.eps)
        for i in reversed(range(n - 1)):
            later = slice(i + 1, n)
            rest = -(t[..., i, None, later] @ x[..., later, later])[..., 0, :]
            gap = w[..., i, None] - w[..., later]
            gap = np.where(abs(gap) < least[..., later], least[..., later], gap)
            scale = np.where(abs(rest) * limits.eps**2 > abs(gap), abs(gap) / abs(rest), 1)
            x[..., later, later] *= scale[..., None, :]
            x[..., i, later] = np.where(scale == 1, rest / gap, np.sign(rest) / np.sign(gap))
        return (x,)

    def count_flops(self, shapes: tuple[Shape, ...], dtype: DType) -> int:
        return flops_per_multiply_add(dtype) * prod(shapes[0]) * shapes[0][-1] // 6
