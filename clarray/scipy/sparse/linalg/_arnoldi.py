"""An orthonormal basis of a Krylov space, which grows with no help from the host."""

import numpy as np

from clarray._core.array import Array
from clarray._core.control import evaluate
from clarray._core.support.namespace import unguarded as xp
from clarray.ops.ir.dtypes import HostArray
from clarray.scipy.sparse.linalg._iterating import Product, divided, dot


class Arnoldi:
    """Classical Gram-Schmidt, done twice, is as exact as the modified form and takes four products for any size."""

    def __init__(self, apply: Product, steps: int, like: Array, weigh: Product | None = None) -> None:
        """`weigh` multiplies by the matrix of the inner product."""
        self.basis = xp.zeros_like(like, shape=(steps + 1, len(like)))  # a vector in each row
        self._apply, self._weigh = apply, weigh or (lambda x: x)

    def add(self, vector: Array, row: int) -> Array:
        """Store what is new in the vector beside the rows before. It gives the vector's coefficients, then zeros."""
        coefficients = xp.zeros_like(vector, shape=len(self.basis))
        found = coefficients[:0]
        for _ in range(2 if row else 0):
            found = self.basis[:row].conj() @ self._weigh(vector)
            coefficients[:row] += found
            vector = vector - found @ self.basis[:row]
        # If the second pass took more than it left, the rest is rounding, and not orthogonal to the rows.
        square = abs(dot(vector, self._weigh(vector)))
        coefficients[row] = norm = xp.sqrt(xp.where(square < dot(found, found).real, 0, square))
        evaluate(vector, norm, coefficients)  # after this nothing reads the old basis, so it is written in place
        self.basis[row] = divided(vector, norm)
        evaluate(self.basis)
        return coefficients

    def extend(self, row: int) -> Array:
        """Add the image of this row after it. It gives a column of the Hessenberg matrix."""
        return self.add(self._apply(self.basis[row]), row + 1)

    def combine(self, weights: HostArray) -> Array:
        """Combinations of the first rows."""
        return xp.asarray(weights, self.basis.dtype) @ self.basis[: weights.shape[-1]]

    def adds_nothing(self, column: HostArray, row: int) -> bool:
        """Whether the image of this row lay in the space, but for rounding."""
        return bool(abs(column[row + 1]) <= np.finfo(self.basis.dtype).eps * np.linalg.norm(column))
