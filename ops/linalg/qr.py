"""Householder QR, and products with its Q. All work on stacks of matrices.

Q = H_0 H_1 ... with H_j = I - tau_j v_j v_j^H. As in LAPACK, v_j lies below R in column j, under an implied one.
"""

from dataclasses import dataclass
from math import prod

import numpy as np

from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.primitives import CustomCall, flops_per_multiply_add


@dataclass(frozen=True, slots=True)
class QrFactor(CustomCall):
    """A (..., m, n) gives R and the reflectors packed in one matrix, and tau (..., min(m, n))."""

    name = "qr_factor"

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        transposed, tau = np.linalg.qr(inputs[0], "raw")
        return np.ascontiguousarray(transposed.swapaxes(-1, -2)), tau

    def count_flops(self, shapes: tuple[Shape, ...], dtype: DType) -> int:
        short, long = sorted(shapes[0][-2:])
        return flops_per_multiply_add(dtype) * prod(shapes[0][:-2]) * short**2 * (3 * long - short) // 3


@dataclass(frozen=True, slots=True)
class FormQ(CustomCall):
    """The results of `QrFactor` give Q's first `columns`, which are no fewer than the reflectors."""

    name = "form_q"
    columns: int

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        packed, tau = inputs
        identity = np.eye(packed.shape[-2], self.columns, dtype=packed.dtype)
        return ApplyQ(False).on_host(packed, tau, np.broadcast_to(identity, (*tau.shape[:-1], *identity.shape)))

    def count_flops(self, shapes: tuple[Shape, ...], dtype: DType) -> int:
        m, n, k = shapes[0][-2], self.columns, shapes[1][-1]
        return flops_per_multiply_add(dtype) * prod(shapes[1]) * (6 * m * n - 3 * (m + n) * k + 2 * k * k) // 3


@dataclass(frozen=True, slots=True)
class ApplyQ(CustomCall):
    """The results of `QrFactor` and C (..., m, p), with equal leading axes, give Q C or Q^H C for the square Q."""

    name = "apply_q"
    adjoint: bool

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        packed, tau, c = inputs[0], inputs[1].conj() if self.adjoint else inputs[1], np.array(inputs[2], order="C")
        for j in range(tau.shape[-1])[:: 1 if self.adjoint else -1]:
            v = packed[..., j:, j, None].copy()
            v[..., 0, :] = 1
            c[..., j:, :] -= tau[..., j, None, None] * v * (v.conj().swapaxes(-1, -2) @ c[..., j:, :])
        return (c,)

    def count_flops(self, shapes: tuple[Shape, ...], dtype: DType) -> int:
        (m, p), k = shapes[2][-2:], shapes[1][-1]
        return flops_per_multiply_add(dtype) * prod(shapes[1]) * p * (2 * m - k)
