"""NumPy's routines with NumPy arrays in and out, computed on the device."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

import clarray

__all__ = ["matmul", "solve"]


def matmul(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    out: Any = None,
    *,
    casting: Any = "same_kind",
    order: Any = "K",
    dtype: DTypeLike | None = None,
    subok: bool = True,
    axes: Any = None,
) -> Any:
    """`numpy.matmul`."""
    factors = [clarray.asarray(x1), clarray.asarray(x2)]
    if axes is not None:
        for index, factor in enumerate(factors):
            factors[index] = clarray.moveaxis(factor, axes[index], _last_axes(axes[index]))
    product = clarray.matmul(*factors, dtype=dtype, casting=casting)
    if axes is not None:
        product = clarray.moveaxis(product, _last_axes(axes[2]), axes[2])
    if out is not None:
        (out,) = out if isinstance(out, tuple) else (out,)
        if out.shape != product.shape:
            raise ValueError(f"matmul: out has shape {out.shape}, but the result has shape {product.shape}")
        np.copyto(out, clarray.asnumpy(product), casting)
        return out
    result = np.asarray(clarray.asnumpy(product), order=order)
    return _wrapped(result, (x1, x2)) if subok and result.ndim else result[()]


def solve(a: ArrayLike, b: ArrayLike) -> Any:
    """`numpy.linalg.solve`."""
    return _wrapped(clarray.asnumpy(clarray.linalg.solve(a, b)), (b,))


def _last_axes(axes: Any) -> tuple[int, ...]:
    return tuple(range(-np.size(axes), 0))


def _wrapped(result: Any, inputs: tuple[Any, ...]) -> Any:
    """Keep an input's subclass, such as `numpy.matrix`, as NumPy does."""
    subclassed = [each for each in inputs if isinstance(each, np.ndarray) and type(each) is not np.ndarray]
    return subclassed[0].__array_wrap__(result, None, False) if subclassed else result
