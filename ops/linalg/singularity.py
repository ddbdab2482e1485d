"""An exact test for singular matrices of small order or small rank.

Rounding seldom leaves the zero pivot that exact arithmetic would. But a float is an integer times a power of two,
so elimination modulo a prime is exact. It is the judge of each pivot, among the first `COLUMNS`, that is small
enough to be a rounding error. It mistakes such a pivot for zero about once in `PRIME` times.
"""

import numpy as np

from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import DType, HostArray, Shape

COLUMNS = 32
PRIME = 1732050821  # below 2**31, and far from any round number
IMAGINARY_UNIT = 1604933862  # its square is -1 modulo the prime


def is_tested(shape: Shape) -> bool:
    return 1 < shape[-1] == shape[-2]


def doubtful_bits(dtype: DType) -> int:
    """A pivot is in doubt if it is this many binary places below an entry of U above it."""
    return 36 if dtypes.is_double(dtype) else 14


def zero_false_pivots(a: HostArray, lu: HostArray) -> None:
    """In the factors `lu` of the stack `a`, clear the pivots that are nothing but rounding errors."""
    a, lu = a[:, :, :COLUMNS], lu[:, :COLUMNS, :COLUMNS]
    sizes = np.triu(abs(lu.real) + abs(lu.imag))
    is_doubtful = sizes.diagonal(0, 1, 2) < np.ldexp(sizes.max(axis=1), -doubtful_bits(lu.dtype))
    (chosen,) = np.nonzero(is_doubtful.any(axis=1) & np.isfinite(a).all(axis=(1, 2)))
    if chosen.size:
        matrices, columns = np.nonzero(is_doubtful[chosen] & _dependent_columns(a[chosen]))
        lu[chosen[matrices], columns, columns] = 0


def _residues(x: HostArray) -> HostArray:
    """The values modulo the prime, all times one power of two."""
    fractions, exponents = np.frexp(x.astype(np.float64))
    distinct, places = np.unique(exponents, return_inverse=True)
    powers = np.array([pow(2, int(each), PRIME) for each in distinct], np.int64)
    residues: HostArray = np.ldexp(fractions, 53).astype(np.int64) % PRIME * powers[places.reshape(x.shape)] % PRIME
    return residues


def _dependent_columns(a: HostArray) -> HostArray:
    """Which columns of each matrix are combinations of earlier ones."""
    rest = (_residues(a.real) + IMAGINARY_UNIT * _residues(a.imag)) % PRIME
    is_dependent = np.empty((len(a), a.shape[-1]), bool)
    for j in range(a.shape[-1]):
        column = rest[:, :, :1]
        top = np.take_along_axis(rest, column.argmax(axis=1, keepdims=True), axis=1)
        is_dependent[:, j] = top[:, 0, 0] == 0
        # This clears the pivot's own row too, so no row need move.
        rest = (rest[:, :, 1:] * np.maximum(top[:, :, :1], 1) - column * top[:, :, 1:]) % PRIME
    return is_dependent
