"""Which frequency each term of a transform has."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.interop.device import creates
from clarray._core.values.operands import ArrayLike
from clarray._numpy.creation import arange, asarray
from clarray._numpy.elementwise import where
from clarray._numpy.rearranging import roll


def _count(n: int) -> int:
    try:
        n = operator.index(n)
    except TypeError:
        raise ValueError("n should be an integer") from None
    if n < 0:
        raise ValueError("negative dimensions are not allowed")
    return n


def _in_units(cycles: Array, n: int, d: Any, dtype: DTypeLike | None) -> Array:
    step: ArrayLike = 1.0 / (n * d)
    if dtype is None:
        return cycles * step
    if np.dtype(dtype).kind != "f":
        raise ValueError(f"frequencies need a real floating-point dtype, not {np.dtype(dtype)}")
    work = np.promote_types(dtype, np.float32)
    return (cycles.astype(work) * asarray(step, work)).astype(dtype)


@creates
def fftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: DTypeLike | None = None) -> Array:
    """The frequencies of the terms of `fft`, for `n` samples that are `d` apart."""
    n = _count(n)
    index = arange(n, device=device)
    return _in_units(where(index < (int(n) + 1) // 2, index, index - int(n)), n, d, dtype)


@creates
def rfftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: DTypeLike | None = None) -> Array:
    """The frequencies of the terms of `rfft`."""
    n = _count(n)
    return _in_units(arange(int(n) // 2 + 1, device=device), n, d, dtype)


def _rolled_by_half(x: ArrayLike, axes: int | Sequence[int] | None, direction: int) -> Array:
    x = asarray(x)
    axes = range(x.ndim) if axes is None else (axes,) if isinstance(axes, int | np.integer) else axes
    if len(axes) == 0:
        return x.copy()
    return roll(x, tuple(direction * (x.shape[axis] // 2) for axis in axes), tuple(axes))


def fftshift(x: ArrayLike, axes: int | Sequence[int] | None = None) -> Array:
    """Move the zero frequency to the middle."""
    return _rolled_by_half(x, axes, 1)


def ifftshift(x: ArrayLike, axes: int | Sequence[int] | None = None) -> Array:
    """Move the zero frequency from the middle back to the start."""
    return _rolled_by_half(x, axes, -1)
