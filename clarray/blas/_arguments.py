"""BLAS's conventions: strided vectors, triangles, flags, and scaling by alpha and beta."""

import operator
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.values.operands import WEAK, ArrayLike, node_of
from clarray._numpy import elementwise, views
from clarray._numpy.creation import zeros
from clarray._numpy.logic import iscomplexobj
from clarray._numpy.views import ndim
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import FLOAT32, Shape


def operands(*values: Any) -> list[Any]:
    """The values of arrays and scalars, in the one floating type that holds them all. None stays None."""
    given = [each if each is None or _is_number(each) else Array(node_of(each)) for each in values]
    # As in SciPy, the arrays choose the precision. A scalar can only make it complex.
    types = [each.dtype for each in given if isinstance(each, Array) and each.ndim]
    dtype = dtypes.promoted(FLOAT32, *types, 1j if any(map(iscomplexobj, given)) else 1.0)

    def converted(value: Any) -> Any:
        return Array(node_of(value, dtype)) if isinstance(value, Array) else dtype.type(value)

    return [None if each is None else converted(each) for each in given]


def _is_number(value: Any) -> bool:
    return isinstance(value, (*WEAK, np.number, np.bool_))


def is_zero(scalar: Any) -> bool:
    """A scalar that is on the device is not waited for."""
    return not isinstance(scalar, Array) and bool(scalar == 0)


def flag(name: str, value: int, choices: int = 2) -> int:
    if value not in range(choices):
        raise ValueError(f"{name} must be one of {tuple(range(choices))}, not {value!r}")
    return int(value)


def span(vector: Array, n: int | None, offset: int, step: int) -> slice:
    """Where a vector's n elements lie. With a negative step they count from the far end."""
    if ndim(vector) != 1:
        raise ValueError(f"expected a vector, not shape {views.shape(vector)}")
    offset, stride = operator.index(offset), abs(operator.index(step))
    if not stride:
        raise ValueError("an increment must not be zero")
    n = (len(vector) - offset) // stride if n is None else operator.index(n)
    last = offset + (n - 1) * stride
    if n < 0 or offset < 0 or (n and last >= len(vector)):
        raise ValueError(f"{n} elements from offset {offset} in steps of {step} do not fit a vector of {len(vector)}")
    if not n:
        return slice(0)
    return slice(offset, last + 1, stride) if step > 0 else slice(last, offset - 1 if offset else None, step)


def elements(vector: Array, n: int | None, offset: int, step: int) -> Array:
    return vector[span(vector, n, offset, step)]


def matrix(a: Array, shape: Shape | None = None) -> Array:
    if ndim(a) != 2 or shape not in (None, a.shape):
        raise ValueError(f"expected a matrix{f' of shape {shape}' if shape else ''}, not shape {views.shape(a)}")
    return a


def square(a: Array) -> Array:
    return matrix(a, (len(matrix(a)),) * 2)


def turned(a: Array, trans: int) -> Array:
    """`a`, its transpose for 1, or its conjugate transpose for 2."""
    matrix(a)
    return a if flag("trans", trans, 3) == 0 else a.T if trans == 1 else a.conj().T


def mask(n: int, comparison: str) -> Array:
    """Where the row's number compares so with the column's."""
    return Array(graph.call(comparison, graph.positions((n, n), 0), graph.positions((n, n), 1)))


def in_triangle(n: int, lower: int) -> Array:
    return mask(n, "greater_equal" if flag("lower", lower) else "less_equal")


def with_real_diagonal(a: Array) -> Array:
    return elementwise.where(mask(len(a), "equal"), a.real, a) if a.dtype.kind == "c" else a


def completed(a: Array, lower: int, hermitian: bool) -> Array:
    """The symmetric or Hermitian matrix that one triangle stands for."""
    full = elementwise.where(in_triangle(len(square(a)), lower), a, turned(a, 2 if hermitian else 1))
    return with_real_diagonal(full) if hermitian else full


def triangular(a: Array, lower: int, unit: int) -> Array:
    part = elementwise.where(in_triangle(len(square(a)), lower), a, 0)
    return elementwise.where(mask(len(a), "equal"), 1, part) if flag("diag", unit) else part


def _times(scalar: Any, array: Array) -> Array:
    """A zero leaves the array unread, so its NaNs do not spread. A one leaves a complex infinity as it is."""
    if not isinstance(scalar, Array) and scalar == 1:
        return array
    product: Array = scalar * array
    return elementwise.where(scalar == 0, 0, product) if isinstance(scalar, Array) else product


def combined(alpha: Any, product: Array, beta: Any = 0, c: Array | None = None) -> Array:
    """`alpha * product + beta * c`, without reading what a zero multiplies."""
    terms = [
        _times(scalar, array)
        for scalar, array in ((alpha, product), (beta, c))
        if array is not None and not is_zero(scalar)
    ]
    return sum(terms[1:], terms[0]) if terms else zeros(product.shape, product.dtype)


def updated_triangle(new: Array, old: Array | None, lower: int, hermitian: bool) -> Array:
    """`new` in one triangle, and `old` or zeros in the other."""
    new = with_real_diagonal(new) if hermitian else new
    return elementwise.where(in_triangle(len(new), lower), new, 0 if old is None else old)


def delivered(result: Array, given: ArrayLike, overwrite: int) -> Array:
    """Like SciPy, write to the argument only where that is allowed and it is an array of the right type."""
    if overwrite and isinstance(given, Array) and given.dtype == result.dtype and given._writeable:
        given[...] = result
        return given
    return result


def with_elements(vector: Array, where: slice, values: Array) -> Array:
    result = vector.copy()
    result[where] = values
    return result
