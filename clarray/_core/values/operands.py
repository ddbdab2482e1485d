"""From what users pass to nodes."""

import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, SupportsIndex, TypeAlias, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from clarray._core.support import precision
from clarray._core.values import nesting
from clarray._core.values.handle import Handle
from clarray.backends import runtime
from clarray.backends.datasets import reading
from clarray.backends.support import errors
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import BOOL, DType, HostArray, Shape
from clarray.ops.ir.live import LiveNumber
from clarray.ops.ir.node import Node

ArrayLike: TypeAlias = object  # anything that NumPy takes for an array
Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

# Python's numbers take the other operand's precision. NumPy's scalars are other types, and do not.
# A LiveNumber stands for a Python number under `jit`.
WEAK = frozenset((int, float, complex, LiveNumber))
_NUMPY_SCALARS = {dtype.type: dtype for dtype in dtypes.SUPPORTED}
NUMBERS = WEAK.union(_NUMPY_SCALARS)


def is_read_only_file(array: object) -> bool:
    return isinstance(array, np.memmap) and array.mode == "r"


def is_fortran_only(array: HostArray) -> bool:
    return array.flags.f_contiguous and not array.flags.c_contiguous


def stored_as(dtype: DTypeLike | None) -> DType:
    """Exactly this type, byte for byte, if a device holds it."""
    if not (given := np.dtype(dtype)).isnative:
        raise dtypes.UnsupportedTypeError(f"clarray holds only the native byte order (dtype {given})")
    return dtypes.native(given)


def requested(dtype: DTypeLike | None) -> DType:
    """The type of a result for which the user asks. Unlike an operand's, its byte order shows: in files and views."""
    given = np.dtype(dtype)
    return dtypes.checked(given if given.isnative else stored_as(given))


def node_of(value: ArrayLike, dtype: DType | None = None) -> Node:
    """The present value of anything that NumPy takes for an array. Host data is copied now."""
    if isinstance(value, Handle):
        node = value._read()
        if dtype is None or dtype is node.dtype:
            return node
        if node.dtype.kind == "c" and dtype.kind not in "cb":
            errors.warn("Casting complex values to real discards the imaginary part", np.exceptions.ComplexWarning)
        return graph.cast(node, dtype)
    if dtype is None:
        if (own := _NUMPY_SCALARS.get(type(value))) is not None:
            return graph.scalar(value, dtypes.checked(own))
    elif type(value) is int or type(value) is dtype.type or (type(value) is float and dtype.kind == "f"):
        return graph.scalar(value, dtypes.native(dtype))
    if issubclass(type(value), LiveNumber):
        kind = dtypes.checked(np.result_type(cast(LiveNumber, value).value)) if dtype is None else dtype
        return graph.scalar(value, kind)
    if nesting.holds_arrays(value):
        return nesting.stacked(value, dtype, node_of)
    if isinstance(value, np.ma.MaskedArray):
        raise dtypes.UnsupportedTypeError("clarray has no masked arrays: pass `.filled(value)` or `.compressed()`")
    is_foreign = type(value) is not np.ndarray and getattr(value, "shape", ()) != ()
    if is_foreign and (large := reading.copied(value, dtype, node_of)) is not None:
        return large
    borrow = is_read_only_file(value)
    array = np.asarray(value) if isinstance(value, np.ndarray) else np.asarray(value, dtype)
    if array.dtype.kind not in "biufc" or (array.dtype.kind == "c" and dtype is not None):
        array = array if dtype is None else array.astype(dtype, copy=False)
    dtype = dtypes.checked(array.dtype) if dtype is None else dtypes.native(dtype)
    if array.ndim == 0:
        return graph.scalar(array.astype(dtype)[()], dtype)
    if is_fortran_only(array):
        return graph.transpose(runtime.store(array.T, dtype, borrow), tuple(reversed(range(array.ndim))))
    return runtime.store(array, dtype, borrow)


def node_among(value: ArrayLike, operands: Sequence[ArrayLike]) -> Node:
    """`node_of` for one of several operands. Host values that meet a double-precision array are never rounded."""
    if isinstance(value, Handle):
        return value._read()
    if not dtypes.wants_single():
        return node_of(value)
    with precision.double_if(any(isinstance(each, Handle) and dtypes.is_double(each.dtype) for each in operands)):
        return node_of(value)


def mask_of(where: ArrayLike) -> Node:
    """The value of a `where=` keyword."""
    mask = node_of(where, None if hasattr(where, "dtype") else BOOL)
    if mask.dtype != BOOL:
        raise TypeError(f"Cannot cast array data from {mask.dtype!r} to dtype('bool') according to the rule 'safe'")
    return mask


def promoted(*values: ArrayLike) -> list[Node]:
    """Nodes of one type, by NumPy's promotion."""
    operands: list[Any] = [value if type(value) in WEAK else node_among(value, values) for value in values]
    dtype = dtypes.promoted(*[each.dtype if type(each) is Node else each for each in operands])
    return [graph.cast(each, dtype) if type(each) is Node else graph.scalar(each, dtype) for each in operands]


_are_ints = frozenset((int,)).issuperset  # as keys of a cache, 1.0 and True would pass for 1
_normal_axes = lru_cache(maxsize=256)(normalize_axis_tuple)


def axes_of(axis: Axes, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int and -ndim <= axis < ndim:
        return (axis % ndim,)
    if type(axis) is tuple and _are_ints(map(type, axis)):
        return _normal_axes(axis, ndim)
    return tuple(normalize_axis_tuple(axis, ndim))  # type: ignore[arg-type]


def shape_of(shape: ShapeLike) -> Shape:
    if type(shape) is tuple:
        return tuple(map(operator.index, shape))
    try:
        return (operator.index(shape),)  # type: ignore[arg-type]
    except TypeError:
        if not np.iterable(shape):
            raise
    return tuple(map(operator.index, shape))
