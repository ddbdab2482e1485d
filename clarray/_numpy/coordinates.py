"""Where elements are: finding them, and converting between positions and coordinates."""

from collections.abc import Sequence
from math import prod

import numpy as np

from clarray._core.array import Array
from clarray._core.indexing.index_arrays import in_range, integer_node, is_outside, mask_node, true_positions, within
from clarray._core.values.operands import ArrayLike, ShapeLike, node_of, shape_of
from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import BOOL, INT64, Shape
from clarray.ops.ir.indexmap import c_strides
from clarray.ops.ir.node import Node

__all__ = ["argwhere", "flatnonzero", "ix_", "nonzero", "ravel_multi_index", "unravel_index"]


def _coordinates(positions: Node, shape: Shape) -> tuple[Array, ...]:
    result = []
    for axis, (extent, stride) in enumerate(zip(shape, c_strides(shape), strict=True)):
        node = positions if stride == 1 else graph.call("floor_divide", positions, graph.scalar(stride, INT64))
        node = graph.call("remainder", node, graph.scalar(extent, INT64)) if axis else node
        result.append(Array(within(node, extent)))
    return tuple(result)


def flatnonzero(a: ArrayLike) -> Array:
    """The positions of the elements that are not zero, counted through the flattened array.

    The result's size depends on the values, so learning it waits for the device.
    """
    return Array(true_positions(mask_node(a)))


def nonzero(a: ArrayLike) -> tuple[Array, ...]:
    """The coordinates of the elements that are not zero, as one vector for each axis.

    The result's size depends on the values, so learning it waits for the device.
    """
    if not (mask := mask_node(a)).shape:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero() instead.")
    return _coordinates(true_positions(mask), mask.shape)


def argwhere(a: ArrayLike) -> Array:
    """The coordinates of the elements that are not zero, as one row for each element.

    The result's size depends on the values, so learning it waits for the device.
    """
    mask = mask_node(a)
    positions = true_positions(mask)
    result = Array(graph.full((positions.size, len(mask.shape)), 0, INT64))
    for axis, coordinate in enumerate(_coordinates(positions, mask.shape)):
        result[:, axis] = coordinate
    return result


def _is_fortran(order: str) -> bool:
    if order not in ("C", "F"):
        raise ValueError("only 'C' or 'F' order is permitted")
    return order == "F"


def _integers(values: ArrayLike) -> Node:
    values = values if isinstance(values, Array) else np.asarray(values)
    if values.dtype.kind not in "biu":
        raise TypeError("only int indices permitted")
    return integer_node(values)


def _size_of(shape: Shape) -> int:
    if min(shape, default=0) < 0 or prod(shape) >= 2**63:
        raise ValueError(f"invalid dims: no array can have the shape {shape}")
    return prod(shape)


def unravel_index(indices: ArrayLike, shape: ShapeLike, order: str = "C") -> tuple[Array, ...]:
    """The coordinates that flat positions have in an array of this shape.

    The call waits for the device, to check the positions.
    """
    positions, extents = _integers(indices), shape_of(shape)
    size, turn = _size_of(extents), -1 if _is_fortran(order) else 1
    if not extents and positions.shape:
        raise ValueError("multiple indices are not supported for 0d arrays")
    outside = is_outside(positions, size)
    if Array(outside).any():
        raise ValueError(f"index {Array(positions)[Array(outside)][0]} is out of bounds for array with size {size}")
    return _coordinates(positions, extents[::turn])[::turn]


def ravel_multi_index(
    multi_index: Sequence[ArrayLike] | Array, dims: ShapeLike, mode: str | Sequence[str] = "raise", order: str = "C"
) -> Array:
    """The flat positions that coordinates have in an array of shape `dims`.

    With `mode="raise"` the call waits for the device, to check the coordinates.
    """
    extents = shape_of(dims)
    size, modes = _size_of(extents), (mode,) * len(extents) if isinstance(mode, str) else mode
    strides = c_strides(extents[::-1])[::-1] if _is_fortran(order) else c_strides(extents)
    if len(multi_index) != len(extents):
        raise ValueError(f"parameter multi_index must be a sequence of length {len(extents)}")
    if len(modes) != len(extents):
        raise ValueError(f"list of clipmodes has wrong length ({len(modes)} instead of {len(extents)})")
    total, invalid = Array(graph.scalar(0, INT64)), Array(graph.scalar(False, BOOL))
    for index, extent, stride, how in zip(map(_integers, multi_index), extents, strides, modes, strict=True):
        total = total + Array(in_range(index, extent, how)) * stride
        invalid = invalid | Array(is_outside(index, extent)) if how == "raise" else invalid
    if total.size and not size:
        raise ValueError("cannot unravel if shape has zero entries (is empty).")
    if "raise" in modes and invalid.any():
        raise ValueError("invalid entry in coordinates array")
    return Array(within(total._read(), size))


def _index_vector(given: ArrayLike) -> Array:
    if not isinstance(given, Array):
        values = np.asarray(given)
        is_index = values.dtype == INT64 or (values.size == 0 and not isinstance(given, np.ndarray))
        to_node = integer_node if is_index else mask_node if values.dtype == BOOL else node_of
        given = Array(to_node(given))
    if given.ndim != 1:
        raise ValueError("Cross index must be 1 dimensional")
    return flatnonzero(given) if given.dtype == BOOL else given


def ix_(*args: ArrayLike) -> tuple[Array, ...]:
    """Index vectors shaped to broadcast, so that together they select a whole block."""
    vectors = enumerate(map(_index_vector, args))
    return tuple(vector[(*(None,) * axis, ..., *(None,) * (len(args) - axis - 1))] for axis, vector in vectors)
