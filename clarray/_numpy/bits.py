"""Eight truth values to a byte, and back."""

import operator

from numpy.lib.array_utils import normalize_axis_index

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike
from clarray._numpy.creation import arange, asarray
from clarray._numpy.joining import along
from clarray._numpy.padding import pad
from clarray._numpy.views import expand_dims, ravel
from clarray.backends.runtime import placements
from clarray.ops.ir.node import Node
from clarray.ops.library.bits import UINT8, Bits

__all__ = ["packbits", "unpackbits"]


def _prepared(a: Array, axis: int | None, bitorder: str) -> tuple[Array, int]:
    if bitorder not in ("big", "little"):
        raise ValueError("'order' must be either 'little' or 'big'")
    a = ravel(a) if axis is None or not a.shape else a
    return a, normalize_axis_index(axis or 0, a.ndim)


def _shifts(a: Array, axis: int, bitorder: str) -> Array:
    """The shift of each bit, laid along the axis after `axis`."""
    shifts = arange(8, dtype=UINT8)[:: -1 if bitorder == "big" else 1]
    return shifts.reshape(8, *(1,) * (a.ndim - axis - 1))


def _goes_by_words(a: Array, axis: int) -> bool:
    """A CPU's formulas run on vectors of neighbours, which an axis of eight bits at the very end would not fill."""
    return axis == a.ndim - 1 and a.size > 0 and placements.backend_of(a._read()).info.kind == "cpu"


def _by_words(a: Array, packs: bool, bitorder: str) -> Array:
    op = Bits(packs, "big" if bitorder == "big" else "little")
    return Array(Node(op, (a._read(),), op.shape_for(a.shape), UINT8))


def _extended(a: Array, axis: int, length: int) -> Array:
    return pad(a, {axis: (0, length - a.shape[axis])})


def packbits(a: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> Array:
    """Each eight truth values along `axis` as the bits of one byte."""
    if (a := asarray(a)).dtype.kind not in "biu":
        raise TypeError("Expected an input array of integer or boolean data type")
    a, axis = _prepared(a, axis, bitorder)
    if _goes_by_words(a, axis):
        return _by_words(a if a.itemsize == 1 else a != 0, True, bitorder)
    count = -(-a.shape[axis] // 8)
    bits = _extended(a != 0, axis, 8 * count).reshape(*a.shape[:axis], count, 8, *a.shape[axis + 1 :])
    return (bits << _shifts(a, axis, bitorder)).sum(axis + 1, UINT8)  # type: ignore[no-any-return]


def unpackbits(a: ArrayLike, /, axis: int | None = None, count: int | None = None, bitorder: str = "big") -> Array:
    """Each byte as eight elements along `axis` that are 0 or 1."""
    if (a := asarray(a)).dtype != UINT8:
        raise TypeError("Expected an input array of unsigned byte data type")
    a, axis = _prepared(a, axis, bitorder)
    length = 8 * a.shape[axis]
    if _goes_by_words(a, axis):
        bits = _by_words(a, False, bitorder)
    else:
        bits = (expand_dims(a, axis + 1) >> _shifts(a, axis, bitorder)) & 1
        bits = bits.reshape(*a.shape[:axis], length, *a.shape[axis + 1 :])
    if count is None:
        return bits
    if operator.index(count) < -length:
        raise ValueError("-count larger than number of elements")
    return _extended(bits, axis, count) if count > length else along(bits, axis, 0, count).copy()
