"""Joining arrays, and splitting them into views."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.array.results import checked_out, deliver
from clarray._core.values.operands import WEAK, ArrayLike, node_of, requested
from clarray._numpy.creation import array, asarray
from clarray._numpy.views import atleast_1d, atleast_2d, atleast_3d, moveaxis, ndim, ravel
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.node import Node
from clarray.ops.library import assembly

__all__ = [
    "append", "array_split", "block", "column_stack", "concat", "concatenate", "dsplit", "dstack", "hsplit", "hstack",
    "split", "stack", "unstack", "vsplit", "vstack",
]  # fmt: skip


def along(a: Array, axis: int, start: int | None = None, stop: int | None = None, step: int | None = None) -> Array:
    """A slice of one axis."""
    return a[(*(slice(None),) * normalize_axis_index(axis, a.ndim), slice(start, stop, step))]


def _listed(arrays: Any) -> list[Any]:
    if not hasattr(arrays, "__getitem__"):
        raise TypeError('arrays to join must be passed as a "sequence" type such as list or tuple.')
    return list(arrays)


def _joined_type(types: list[Any], out: Any, dtype: DTypeLike | None, casting: Any) -> DType:
    """`types` are dtypes, or Python's numbers."""
    if (out := checked_out(out)) is not None and dtype is not None:
        raise TypeError("concatenate() only takes `out` or `dtype` as an argument, but both were provided.")
    dtype = dtype if out is None else out.dtype
    result = requested(np.result_type(*types) if dtype is None else dtype)
    for given in dict.fromkeys(each if isinstance(each, np.dtype) else np.result_type(each, result) for each in types):
        if not dtypes.can_cast(given, result, casting):
            raise TypeError(f"Cannot cast array data from {given!r} to {result!r} according to the rule {casting!r}")
    return result


def _check_shapes(pieces: list[Node], axis: int) -> None:
    first = pieces[0].shape
    for index, piece in enumerate(pieces):
        if len(piece.shape) != len(first):
            raise ValueError(
                f"all the input arrays must have same number of dimensions, but the array at index 0 has {len(first)} "
                f"dimension(s) and the array at index {index} has {len(piece.shape)} dimension(s)"
            )
        for each, (wanted, given) in enumerate(zip(first, piece.shape, strict=True)):
            if each != axis and wanted != given:
                raise ValueError(
                    "all the input array dimensions except for the concatenation axis must match exactly, but along "
                    f"dimension {each}, the array at index 0 has size {wanted} and the array at index {index} has "
                    f"size {given}"
                )


def concatenate(
    arrays: Any,
    /,
    axis: int | None = 0,
    out: Any = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Any = "same_kind",
) -> Array:
    """One array from several, laid end to end along an axis that they have."""
    if not (arrays := _listed(arrays)):
        raise ValueError("need at least one array to concatenate")
    given = [each if type(each) in WEAK else node_of(each) for each in arrays]
    kind = _joined_type([getattr(each, "dtype", each) for each in given], out, dtype, casting)
    pieces = [each if isinstance(each, Node) else graph.scalar(each, kind) for each in given]
    if axis is None:
        pieces, axis = [graph.reshape(piece, (piece.size,)) for piece in pieces], 0
    if not pieces[0].shape:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = normalize_axis_index(axis, len(pieces[0].shape))
    _check_shapes(pieces, axis)
    return deliver(assembly.concatenate(pieces, axis, kind), out, "concatenate")


concat = concatenate


def stack(
    arrays: Any, axis: int = 0, out: Any = None, *, dtype: DTypeLike | None = None, casting: Any = "same_kind"
) -> Array:
    """One array from several of one shape, side by side along a new axis."""
    if not (pieces := [node_of(each) for each in _listed(arrays)]):
        raise ValueError("need at least one array to stack")
    if len({piece.shape for piece in pieces}) > 1:
        raise ValueError("all input arrays must have the same shape")
    axis = normalize_axis_index(axis, len(pieces[0].shape) + 1)
    kind = _joined_type([*dict.fromkeys([piece.dtype for piece in pieces])], out, dtype, casting)
    return deliver(assembly.stack(pieces, axis, kind), out, "stack")


def hstack(tup: Any, *, dtype: DTypeLike | None = None, casting: Any = "same_kind") -> Array:
    """Join along the second axis, or along the first if the arrays are vectors."""
    arrays = [atleast_1d(each) for each in _listed(tup)]
    return concatenate(arrays, int(bool(arrays) and arrays[0].ndim > 1), dtype=dtype, casting=casting)


def vstack(tup: Any, *, dtype: DTypeLike | None = None, casting: Any = "same_kind") -> Array:
    """Join along the first axis. A vector counts as one row."""
    return concatenate([atleast_2d(each) for each in _listed(tup)], dtype=dtype, casting=casting)


def dstack(tup: Any) -> Array:
    """Join along the third axis, which vectors and matrices are given first."""
    return concatenate([atleast_3d(each) for each in _listed(tup)], 2)


def column_stack(tup: Any) -> Array:
    """Join along the second axis. A vector counts as one column."""
    return concatenate([each if each.ndim > 1 else atleast_2d(each).T for each in map(asarray, _listed(tup))], 1)


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    """A new array with `values` after `arr`. Without `axis`, both are flattened first."""
    return concatenate((arr, values) if axis is not None else (ravel(arr), ravel(values)), axis)


def _leaves(blocks: Any, depth: int = 0) -> Iterator[tuple[int, Any]]:
    if isinstance(blocks, tuple):
        raise TypeError("block takes nested lists, not tuples")
    if not isinstance(blocks, list):
        yield depth, blocks
    elif not blocks:
        raise ValueError("List in the argument of block cannot be empty")
    else:
        for each in blocks:
            yield from _leaves(each, depth + 1)


def _laid_out(blocks: Any, axis: int, rank: int) -> tuple[list[int], list[tuple[list[int], Node]]]:
    """The shape of a nest whose outer list runs along `axis`, and each block with its corner."""
    if not isinstance(blocks, list):
        node = array(blocks, copy=None, ndmin=rank)._read()
        return list(node.shape), [([0] * rank, node)]
    parts = [_laid_out(each, axis + 1, rank) for each in blocks]
    shape = parts[0][0].copy()
    shape[axis] = 0
    for extents, pieces in parts:
        if any(extents[each] != shape[each] for each in range(rank) if each != axis):
            raise ValueError(f"Mismatched array shapes in block along axis {axis}.")
        for corner, _ in pieces:
            corner[axis] += shape[axis]
        shape[axis] += extents[axis]
    return shape, [piece for _, pieces in parts for piece in pieces]


def block(arrays: Any) -> Array:
    """An array from nested lists of blocks, each of which is copied once."""
    depths, leaves = zip(*_leaves(arrays), strict=True)
    if len(set(depths)) > 1:
        raise ValueError(f"List depths are mismatched: there are blocks at depths {min(depths)} and {max(depths)}")
    rank = max(depths[0], *map(ndim, leaves))
    shape, pieces = _laid_out(arrays, rank - depths[0], rank)
    kind = dtypes.promoted(*{node.dtype for _, node in pieces})
    node = assembly.assemble(tuple(shape), kind, ((tuple(corner), node) for corner, node in pieces))
    return Array(node)._as_true_array()


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """A view for each position along `axis`: the opposite of `stack`."""
    if (x := asarray(x)).ndim == 0:
        raise ValueError("Input array must be at least 1-d.")
    return tuple(moveaxis(x, axis, 0))


def _cuts(indices_or_sections: Any) -> Any:
    """Where to cut decides the shapes, so it comes to the host."""
    return indices_or_sections.tolist() if isinstance(indices_or_sections, Array | np.ndarray) else indices_or_sections


def array_split(ary: ArrayLike, indices_or_sections: int | Sequence[int] | Array, axis: int = 0) -> list[Array]:
    """Views of consecutive pieces, cut at the given places or into that many of nearly equal length."""
    ary, cuts = asarray(ary), _cuts(indices_or_sections)
    length = ary.shape[axis]
    if np.iterable(cuts):
        edges = [0, *map(operator.index, cuts), length]
    elif (sections := int(cuts)) <= 0:
        raise ValueError("number sections must be larger than 0.")
    else:
        each, longer = divmod(length, sections)
        edges = [index * each + min(index, longer) for index in range(sections + 1)]
    return [along(ary, axis, start, stop) for start, stop in itertools.pairwise(edges)]


def split(ary: ArrayLike, indices_or_sections: int | Sequence[int] | Array, axis: int = 0) -> list[Array]:
    """Views of consecutive pieces, cut at the given places or into that many of exactly equal length."""
    ary, cuts = asarray(ary), _cuts(indices_or_sections)
    if not np.iterable(cuts) and ary.shape[axis] % cuts:
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, cuts, axis)


def _of_rank(name: str, ary: ArrayLike, least: int) -> Array:
    if (ary := asarray(ary)).ndim < least:
        raise ValueError(f"{name} only works on arrays of {least} or more dimensions")
    return ary


def hsplit(ary: ArrayLike, indices_or_sections: int | Sequence[int] | Array) -> list[Array]:
    """`split` along the second axis, or along the first of a vector."""
    ary = _of_rank("hsplit", ary, 1)
    return split(ary, indices_or_sections, int(ary.ndim > 1))


def vsplit(ary: ArrayLike, indices_or_sections: int | Sequence[int] | Array) -> list[Array]:
    """`split` along the first axis."""
    return split(_of_rank("vsplit", ary, 2), indices_or_sections)


def dsplit(ary: ArrayLike, indices_or_sections: int | Sequence[int] | Array) -> list[Array]:
    """`split` along the third axis."""
    return split(_of_rank("dsplit", ary, 3), indices_or_sections, 2)
