"""Determinants, from the diagonal of the LU factors."""

from math import log
from typing import NamedTuple

import numpy as np

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy import ufuncs
from clarray._numpy.conversions import as_result
from clarray._numpy.elementwise import where
from clarray.linalg._factors import diagonal_of, factors_of
from clarray.linalg._inputs import check_square, working_type
from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import DType

__all__ = ["det", "slogdet"]


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _terms(a: ArrayLike) -> Array:
    """Numbers whose product along the last axis is the determinant."""
    matrix = node_of(a)
    check_square(matrix)
    dtype = working_type(matrix)
    if 0 in matrix.shape:
        return Array(graph.full(matrix.shape[:-1], 1, dtype))
    factors = factors_of(matrix, dtype)
    diagonal = diagonal_of(factors.matrix)
    if factors.pivots is None:
        return diagonal
    unmoved = Array(factors.pivots) == Array(graph.iota(matrix.shape[-1]))
    return where(unmoved, diagonal, -diagonal)


def _sign(terms: Array) -> Array:
    sign: Array = ufuncs.sign(terms).prod(axis=-1)
    if sign.dtype.kind == "c":
        sign = ufuncs.sign(sign)  # rounding has moved it off the unit circle
    return sign + 0  # never -0


def slogdet(a: ArrayLike) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its size. A singular matrix gives 0 and -inf."""
    terms = _terms(a)
    return SlogdetResult(_sign(terms), ufuncs.log(abs(terms)).sum(axis=-1))


def det(a: ArrayLike) -> Array:
    """The determinant of each matrix in a stack, from its LU factors.

    Single precision is worked in single precision, where NumPy converts it to double.
    """
    return determinant(a, None)


def determinant(a: ArrayLike, dtype: DType | None) -> Array:
    """`det`, with the product of the pivots taken in this type."""
    terms = _terms(a) if dtype is None else _terms(a).astype(dtype)
    logarithms = ufuncs.log(abs(terms))
    # The plain product is the more accurate, where no part of it can overflow or underflow.
    is_safe = abs(logarithms).sum(axis=-1) < -log(np.finfo(terms.dtype).tiny)
    return as_result(where(is_safe, terms.prod(axis=-1), _sign(terms) * ufuncs.exp(logarithms.sum(axis=-1))))
