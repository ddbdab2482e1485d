"""Eigenvalues and singular values of stacks of square matrices, whose entries are finite and at most about 1."""

from dataclasses import dataclass
from math import prod

import numpy as np

from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.primitives import CustomCall, flops_per_multiply_add


class DoesNotFit(MemoryError):
    """One matrix and its workspace exceed the budget. Matrices of order `largest` would fit, with vectors."""

    def __init__(self, message: str, largest: int) -> None:
        super().__init__(message)
        self.largest = largest


@dataclass(frozen=True, slots=True)
class Eigh(CustomCall):
    """Hermitian A (..., n, n), with both triangles, gives rising w and, if asked, the V of A = V diag(w) V^H.

    An iteration that fails leaves NaN in w.
    """

    name = "eigh"
    vectors: bool

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        return tuple(np.linalg.eigh(inputs[0])) if self.vectors else (np.linalg.eigvalsh(inputs[0]),)

    def count_flops(self, shapes: tuple[Shape, ...], dtype: DType) -> int:
        # The reduction takes 2/3 n³ multiply-adds, the merges 2/3 n³, and transforming back n³.
        return _thirds_of_cubes(7 if self.vectors else 2, shapes[0], dtype)


@dataclass(frozen=True, slots=True)
class Svd(CustomCall):
    """A (..., n, n) gives falling s and, if asked, the U and V of A = U diag(s) V^H.

    An iteration that fails leaves NaN in s.
    """

    name = "svd"
    vectors: bool

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        if not self.vectors:
            return (np.linalg.svdvals(inputs[0]),)
        u, s, vh = np.linalg.svd(inputs[0])
        return s, u, vh.conj().mT

    def count_flops(self, shapes: tuple[Shape, ...], dtype: DType) -> int:
        return _thirds_of_cubes(14 if self.vectors else 4, shapes[0], dtype)


def _thirds_of_cubes(thirds: int, shape: Shape, dtype: DType) -> int:
    return flops_per_multiply_add(dtype) * thirds * prod(shape) * shape[-1] // 3
