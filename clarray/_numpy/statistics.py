"""Weighted averages, covariance and correlation."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, Axes, axes_of
from clarray._numpy import ufuncs
from clarray._numpy.conversions import as_result, from_parts
from clarray._numpy.creation import array, asarray, full
from clarray._numpy.elementwise import clip
from clarray._numpy.joining import concatenate
from clarray._numpy.views import diagonal
from clarray.backends.support import errors
from clarray.ops.ir.dtypes import FLOAT64

__all__ = ["average", "corrcoef", "cov"]


def _laid_over(weights: Array, a: Array, axis: Axes) -> Array:
    if weights.shape == a.shape:
        return weights
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = axes_of(axis, a.ndim)
    if weights.shape != tuple(a.shape[each] for each in axes):
        raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
    in_order = weights.transpose(np.argsort(axes).tolist())
    return in_order.reshape([extent if each in axes else 1 for each, extent in enumerate(a.shape)])


def average(
    a: ArrayLike, axis: Axes = None, weights: ArrayLike = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    """The mean, in which each element counts as much as its weight.

    With `weights` the call waits for the device, to check that they do not add up to zero.
    """
    a = asarray(a)
    if weights is None:
        mean = a.mean(axis, keepdims=keepdims)
        total = a.size / mean.size if mean.size else 0
    else:
        weights = _laid_over(asarray(weights), a, axis)
        dtype = np.result_type(a.dtype, weights.dtype, *([FLOAT64] if a.dtype.kind in "biu" else []))
        total = weights.sum(axis, dtype, keepdims=keepdims)
        if not ufuncs.not_equal(total, 0).all():
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        mean = ufuncs.multiply(a, weights, dtype=dtype).sum(axis, keepdims=keepdims) / total
    return (mean, as_result(full(mean.shape, total, mean.dtype))) if returned else mean


def _variables(given: Array, name: str, rowvar: bool) -> Array:
    """A row for each variable."""
    if given.ndim > 2:
        raise ValueError(f"{name} has more than 2 dimensions")
    matrix = array(given, copy=None, ndmin=2)
    return matrix if rowvar or given.ndim < 2 or (name == "y" and len(matrix) == 1) else matrix.T


def _weights(given: ArrayLike, name: str, count: int) -> Array:
    weights = asarray(given, FLOAT64)
    if name == "fweights" and (weights != ufuncs.rint(weights)).any():
        raise TypeError("fweights must be integer")
    if weights.ndim != 1:
        raise RuntimeError(f"cannot handle multidimensional {name}")
    if len(weights) != count:
        raise RuntimeError(f"incompatible numbers of samples and {name}")
    if (weights < 0).any():
        raise ValueError(f"{name} cannot be negative")
    return weights


def cov(
    m: ArrayLike,
    y: ArrayLike = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike = None,
    aweights: ArrayLike = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """The covariance of each pair of variables. Each row is one variable, unless `rowvar` is false.

    The terms are combined in another order than in NumPy, so the last bits may differ.
    """
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    ddof = int(not bias) if ddof is None else ddof
    parts = [_variables(asarray(each), name, rowvar) for name, each in (("m", m), ("y", y)) if each is not None]
    dtype = np.result_type(*(part.dtype for part in parts), FLOAT64) if dtype is None else dtype
    if not len(parts[0]):
        return full((0, 0), 0.0)
    data = concatenate(parts, dtype=dtype, casting="unsafe")
    count = data.shape[1]
    frequencies = None if fweights is None else _weights(fweights, "fweights", count)
    reliabilities = None if aweights is None else _weights(aweights, "aweights", count)
    weights = reliabilities if frequencies is None else frequencies
    if frequencies is not None and reliabilities is not None:
        weights = frequencies * reliabilities
    data -= average(data, 1, weights, keepdims=True)
    freedom: int | Array
    if weights is None:
        if count <= ddof:
            errors.warn("Degrees of freedom <= 0 for slice", RuntimeWarning)
        weighted, freedom = data, max(count - ddof, 0)
    else:
        total = weights.sum()
        lost = ddof if reliabilities is None else ddof * (weights * reliabilities).sum() / total
        weighted, freedom = data * weights, ufuncs.maximum(total - lost, 0)
    return (data @ weighted.conj().T / freedom).squeeze()  # type: ignore[no-any-return]


def corrcoef(x: ArrayLike, y: ArrayLike = None, rowvar: bool = True, *, dtype: DTypeLike | None = None) -> Array:
    """Pearson's correlation of each pair of variables: `cov`, scaled to ones on the diagonal.

    The terms are combined in another order than in NumPy, so the last bits may differ.
    """
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.shape:
        return covariance / covariance
    deviations = ufuncs.sqrt(diagonal(covariance).real)
    result = covariance / deviations[:, None] / deviations
    if result.dtype.kind == "c":
        return from_parts(clip(result.real, -1, 1), clip(result.imag, -1, 1))
    return clip(result, -1, 1)  # rounding can leave the range
