"""Eight truth values to a byte, and back."""

import operator

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike
from clarray._numpy.creation import arange, asarray
from clarray._numpy.joining import along
from clarray._numpy.padding import pad
from clarray._numpy.views import expand_dims, ravel

__all__ = ["packbits", "unpackbits"]


def _prepared(a: Array, axis: int | None, bitorder: str) -> tuple[Array, int, Array]:
    """The array, its axis, and the shift of each bit, laid along the axis after that."""
    if bitorder not in ("big", "little"):
        raise ValueError("'order' must be either 'little' or 'big'")
    a = ravel(a) if axis is None or not a.shape else a
    axis = normalize_axis_index(axis or 0, a.ndim)
    shifts = arange(8, dtype=np.uint8)[:: -1 if bitorder == "big" else 1]
    return a, axis, shifts.reshape(8, *(1,) * (a.ndim - axis - 1))


def _extended(a: Array, axis: int, length: int) -> Array:
    return pad(a, {axis: (0, length - a.shape[axis])})


def packbits(a: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> Array:
    """Each eight truth values along `axis` as the bits of one byte."""
    if (a := asarray(a)).dtype.kind not in "biu":
        raise TypeError("Expected an input array of integer or boolean data type")
    a, axis, shifts = _prepared(a, axis, bitorder)
    count = -(-a.shape[axis] // 8)
    bits = _extended(a != 0, axis, 8 * count).reshape(*a.shape[:axis], count, 8, *a.shape[axis + 1 :])
    return (bits << shifts).sum(axis + 1, np.uint8)  # type: ignore[no-any-return]


def unpackbits(a: ArrayLike, /, axis: int | None = None, count: int | None = None, bitorder: str = "big") -> Array:
    """Each byte as eight elements along `axis` that are 0 or 1."""
    if (a := asarray(a)).dtype != np.uint8:
        raise TypeError("Expected an input array of unsigned byte data type")
    a, axis, shifts = _prepared(a, axis, bitorder)
    length = 8 * a.shape[axis]
    bits = ((expand_dims(a, axis + 1) >> shifts) & 1).reshape(*a.shape[:axis], length, *a.shape[axis + 1 :])
    if count is None:
        return bits
    if operator.index(count) < -length:
        raise ValueError("-count larger than number of elements")
    return _extended(bits, axis, count) if count > length else along(bits, axis, 0, count).copy()
