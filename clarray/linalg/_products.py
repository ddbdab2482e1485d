"""`numpy.linalg`'s products, and its forms of functions that NumPy also has at the top level."""

import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, SupportsIndex

from numpy.linalg import LinAlgError
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.array.results import deliver
from clarray._core.interop.device import follows
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy import calculus, contractions, products, reductions, views
from clarray._numpy.creation import asarray
from clarray._numpy.products import dot
from clarray.linalg._inputs import check_square
from clarray.linalg._solve import inv
from clarray.ops.ir import dtypes, graph, structure
from clarray.ops.rewrite.chains import cheapest_product

__all__ = [
    "cross", "diagonal", "matmul", "matrix_power", "matrix_transpose", "multi_dot", "outer", "tensordot", "trace",
    "vecdot",
]  # fmt: skip


@follows
def matrix_power(a: ArrayLike, n: SupportsIndex) -> Array:
    """`a @ a @ ... @ a`, by repeated squaring. A negative power is one of the inverse."""
    square = node_of(a)
    check_square(square)
    try:
        exponent = operator.index(n)
    except TypeError:
        raise TypeError("exponent must be an integer") from None
    if exponent < 0:
        square, exponent = node_of(inv(Array(square))), -exponent
    power, result = Array(square), None
    while exponent:
        if exponent & 1:
            result = power if result is None else result @ power
        if exponent := exponent >> 1:
            power = power @ power
    return Array(structure.identity_matrices(square.shape, square.dtype)) if result is None else result


def multi_dot(arrays: Sequence[ArrayLike], *, out: Any = None) -> Array:
    """The product of several matrices in the cheapest order. The first and last may be vectors."""
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(arrays) == 2:
        return dot(arrays[0], arrays[1], out=out)
    factors = [node_of(each) for each in arrays]
    first, last = factors[0].shape, factors[-1].shape
    if len(first) == 1:
        factors[0] = graph.reshape(factors[0], (1, *first))
    if len(last) == 1:
        factors[-1] = graph.reshape(factors[-1], (*last, 1))
    for factor in factors:
        if len(factor.shape) != 2:
            raise LinAlgError(f"{len(factor.shape)}-dimensional array given. Array must be two-dimensional")
    for left, right in pairwise(factors):
        if left.shape[1] != right.shape[0]:
            raise ValueError(f"multi_dot: shapes {left.shape} and {right.shape} not aligned")
    dtype = dtypes.promoted(*(factor.dtype for factor in factors))
    product = cheapest_product([graph.cast(factor, dtype) for factor in factors])
    return deliver(graph.reshape(product, first[:-1] + last[1:]), out, "multi_dot", "no")


def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The matrix product `x1 @ x2`, over stacks that broadcast.

    The terms are combined in another order than in NumPy, so the last bits may differ.
    """
    return products.matmul(x1, x2)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The matrix of each element of one vector times each element of another."""
    a, b = asarray(x1), asarray(x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"Input arrays must be one-dimensional, but they have {a.ndim} and {b.ndim} dimensions")
    return contractions.outer(a, b)


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The vector product of each pair of vectors of three elements along `axis`."""
    a, b = asarray(x1), asarray(x2)
    if a.shape[axis] != 3 or b.shape[axis] != 3:
        raise ValueError(
            f"Both inputs must be arrays of vectors of 3 elements, not {a.shape[axis]} and {b.shape[axis]}"
        )
    return calculus.cross(a, b, axis=axis)


def tensordot(x1: ArrayLike, x2: ArrayLike, /, *, axes: Any = 2) -> Array:
    """Sum products over the last `axes` axes of `x1` and the first of `x2`, or over two lists of axes."""
    return contractions.tensordot(x1, x2, axes)


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The sum of `conj(x1) * x2` along `axis`, over stacks that broadcast."""
    return contractions.vecdot(x1, x2, axis=axis)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The sum along the diagonal of each matrix in a stack."""
    return reductions.sum(diagonal(x, offset=offset), axis=-1, dtype=dtype)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """The diagonal of each matrix in a stack, as a read-only view."""
    return views.diagonal(x, offset, -2, -1)


def matrix_transpose(x: ArrayLike, /) -> Array:
    """A view of each matrix in a stack with its rows as columns."""
    return views.matrix_transpose(x)
