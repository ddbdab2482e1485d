"""Sparse arrays from diagonals, and from other sparse arrays."""

import operator
from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.control import asnumpy
from clarray._core.support.namespace import unguarded as xp
from clarray.ops.ir.dtypes import INT64, Shape
from clarray.scipy.sparse._arguments import checked_shape, is_scalar, public
from clarray.scipy.sparse._base import issparse, require_matrices
from clarray.scipy.sparse._classes import coo_array, coo_matrix, dia_array, dia_matrix, sparray
from clarray.scipy.sparse._patterns import take

__all__ = [
    "block_array", "block_diag", "bmat", "diags", "diags_array", "eye", "eye_array", "find", "hstack", "identity",
    "kron", "kronsum", "spdiags", "tril", "triu", "vstack",
]  # fmt: skip

_public = public("scipy.sparse")
_INEXACT: Any = object()  # SciPy's default type for diagonals: theirs if it is inexact, and else float64


@_public
def diags_array(
    diagonals: Any, /, *, offsets: Any = 0, shape: Any = None, format: str | None = None, dtype: Any = _INEXACT
) -> Any:
    """A sparse array with these diagonals. One number stands for a whole diagonal."""
    if is_scalar(offsets):
        if len(diagonals) and not is_scalar(diagonals[0]):
            raise ValueError("Different number of diagonals and offsets.")
        diagonals = [diagonals]
    diagonals = [xp.atleast_1d(xp.asarray(each)) for each in diagonals]
    offsets = [operator.index(each) for each in np.atleast_1d(asnumpy(offsets))]
    if len(diagonals) != len(offsets):
        raise ValueError("Different number of diagonals and offsets.")
    m, n = checked_shape((len(diagonals[0]) + abs(offsets[0]),) * 2 if shape is None else shape)
    if dtype is None:
        dtype = xp.result_type(*diagonals)
    elif dtype is _INEXACT:
        dtype = xp.result_type(*(each if each.dtype.kind in "fc" else xp.zeros(0) for each in diagonals))
    data = xp.zeros((len(offsets), max(0, *(min(m + offset, n) for offset in offsets))), dtype)
    for number, (diagonal, offset) in enumerate(zip(diagonals, offsets, strict=True)):
        if (length := min(m + offset, n - offset, m, n)) < 0:
            raise ValueError(f"Offset {offset} (index {number}) out of bounds")
        if 1 != diagonal.shape[-1] < length:
            raise ValueError(
                f"Diagonal length (index {number}: {len(diagonal)} at offset {offset}) does not agree with array size "
                f"({m}, {n})."
            )
        data[number, max(offset, 0) : max(offset, 0) + length] = diagonal[..., :length]
    return dia_array((data, offsets), (m, n)).asformat(format)


@_public
def diags(diagonals: Any, offsets: Any = 0, shape: Any = None, format: str | None = None, dtype: Any = _INEXACT) -> Any:
    """`diags_array`, as a sparse matrix."""
    return dia_matrix(diags_array(diagonals, offsets=offsets, shape=shape, dtype=dtype)).asformat(format)


@_public
def spdiags(data: Any, diags: Any, m: Any = None, n: Any = None, format: str | None = None) -> Any:
    """A sparse matrix with `data[d, j]` in column j of the diagonal `diags[d]`."""
    shape = (len(data[0]),) * 2 if m is None and n is None else m if n is None else (m, n)
    return dia_matrix((data, diags), shape).asformat(format)


@_public
def eye_array(m: int, n: int | None = None, *, k: int = 0, dtype: Any = float, format: str | None = None) -> Any:
    """A sparse array with ones on the diagonal `k`."""
    shape = checked_shape((int(m), int(m if n is None else n)))
    if not -shape[0] <= k <= shape[1]:
        raise ValueError(f"Offset {k} (index 0) out of bounds")
    return dia_array((xp.ones((1, min(shape[0] + k, shape[1])), dtype), k), shape).asformat(format)


@_public
def eye(m: int, n: int | None = None, k: int = 0, dtype: Any = float, format: str | None = None) -> Any:
    """`eye_array`, as a sparse matrix."""
    return dia_matrix(eye_array(m, n, k=k, dtype=dtype)).asformat(format)


@_public
def identity(n: int, dtype: Any = "d", format: str | None = None) -> Any:
    """The identity, as a sparse matrix."""
    return eye(n, dtype=dtype, format=format)


def _class_for(*inputs: Any) -> Any:
    """Results are matrices unless an input is a sparse array."""
    return coo_array if any(isinstance(each, sparray) for each in inputs) else coo_matrix


def _entries_of(block: Any) -> tuple[Array, Array, Array, Shape]:
    """With indices that cannot overflow."""
    coo = (coo_array if issparse(block) or xp.ndim(block) > 2 else coo_matrix)(block)
    require_matrices(coo)
    (rows, columns), values = coo._entries()
    return rows.astype(INT64), columns.astype(INT64), values, coo.shape


@_public
def kron(A: Any, B: Any, format: str | None = None) -> Any:
    """The Kronecker product. Unless `format` says otherwise it is in COO format, also where SciPy's is in BSR."""
    kind = _class_for(A, B)
    left, right = kind(A), kind(B)
    if format in (None, "bsr") and 2 * right.nnz >= prod(right.shape):  # SciPy's way through BSR adds up duplicates
        left, right = left._as_factor() if getattr(A, "format", "") == "coo" else left, right._as_factor()
    (i, j, a, outer), (k, m, b, inner) = map(_entries_of, (left, right))
    coords = (i[:, None] * inner[0] + k).ravel(), (j[:, None] * inner[1] + m).ravel()
    shape = outer[0] * inner[0], outer[1] * inner[1]
    return kind._of_entries(coords, (a[:, None] * b).flatten(), shape).asformat(format)


@_public
def kronsum(A: Any, B: Any, format: str | None = None) -> Any:
    """`kron(I, A) + kron(B, I)`, for square A and B."""
    a, b = map(_class_for(A, B), (A, B))
    for name, each in (("A", a), ("B", b)):
        if each.ndim != 2:
            raise ValueError(f"kronsum requires 2D inputs. `{name}` is {each.ndim}D.")
    for name, each in (("A", a), ("B", b)):
        if each.shape[0] != each.shape[1]:
            raise ValueError(f"{name} is not square")
    dtype = xp.result_type(a.dtype, b.dtype)
    return (kron(eye(b.shape[0], dtype=dtype), a) + kron(b, eye(a.shape[0], dtype=dtype))).asformat(format)


def _joined(kind: Any, placed: Sequence[tuple[Any, int, int]], shape: Shape, dtype: Any) -> Any:
    """Blocks' entries, each with the corner at which they go."""
    if not placed:
        return kind(shape, dtype=dtype)
    parts = [(rows + top, columns + left, values) for (rows, columns, values, _), top, left in placed]
    rows, columns, values = map(xp.concatenate, zip(*parts, strict=True))
    return kind._of_entries((rows, columns), values if dtype is None else values.astype(dtype), shape)


def _in_grid(kind: Any, blocks: Any, format: str | None, dtype: Any) -> Any:
    grid = [list(line) for line in blocks if isinstance(line, Sequence | np.ndarray)]
    if not grid or len(grid) != len(blocks) or len({*map(len, grid)}) != 1:
        raise ValueError("blocks must be 2-D")
    given = {(i, j): block for i, line in enumerate(grid) for j, block in enumerate(line) if block is not None}
    entries = {place: _entries_of(block) for place, block in given.items()}
    extents = [0] * len(grid), [0] * len(grid[0])
    for (i, j), (*_, shape) in entries.items():
        for axis, (line, name, span) in enumerate(((i, "row", f"{i},:"), (j, "column", f":,{j}"))):
            if extents[axis][line] not in (0, shape[axis]):
                raise ValueError(
                    f"blocks[{span}] has incompatible {name} dimensions. Got blocks[{i},{j}].shape[{axis}] == "
                    f"{shape[axis]}, expected {extents[axis][line]}."
                )
            extents[axis][line] = shape[axis]
    tops, lefts = (list(accumulate(each, initial=0)) for each in extents)
    formats = {getattr(block, "format", None) for line in grid for block in line}
    if format is None and formats in ({"csr"}, {"csc"}):
        (format,) = formats
    placed = [(each, tops[i], lefts[j]) for (i, j), each in entries.items()]
    return _joined(kind or _class_for(*given.values()), placed, (tops[-1], lefts[-1]), dtype).asformat(format)


@_public
def block_array(blocks: Any, *, format: str | None = None, dtype: Any = None) -> Any:
    """A sparse array from a grid of blocks, in which None stands for zeros."""
    return _in_grid(coo_array, blocks, format, dtype)


@_public
def bmat(blocks: Any, format: str | None = None, dtype: Any = None) -> Any:
    """`block_array`, as a sparse matrix unless a block is a sparse array."""
    return _in_grid(None, blocks, format, dtype)


@_public
def hstack(blocks: Any, format: str | None = None, dtype: Any = None) -> Any:
    """The blocks side by side."""
    return _in_grid(None, [list(blocks)], format, dtype)


@_public
def vstack(blocks: Any, format: str | None = None, dtype: Any = None) -> Any:
    """The blocks one above another."""
    return _in_grid(None, [[block] for block in blocks], format, dtype)


@_public
def block_diag(mats: Any, format: str | None = None, dtype: Any = None) -> Any:
    """The blocks along the diagonal."""
    mats, placed, top, left = list(mats), [], 0, 0
    if not mats:
        raise ValueError("need at least one array to concatenate")
    for entries in map(_entries_of, mats):
        placed.append((entries, top, left))
        top, left = top + entries[-1][0], left + entries[-1][1]
    return _joined(_class_for(*mats), placed, (top, left), dtype).asformat(format)


def _triangle(A: Any, keeps: Any, k: int, format: str | None) -> Any:
    rows, columns, values, shape = _entries_of(A)
    kept = xp.flatnonzero(keeps(columns - rows, k))
    return (
        _class_for(A)._of_entries((take(rows, kept), take(columns, kept)), take(values, kept), shape).asformat(format)
    )


@_public
def tril(A: Any, k: int = 0, format: str | None = None) -> Any:
    """The entries on and below the diagonal `k`."""
    return _triangle(A, xp.less_equal, k, format)


@_public
def triu(A: Any, k: int = 0, format: str | None = None) -> Any:
    """The entries on and above the diagonal `k`."""
    return _triangle(A, xp.greater_equal, k, format)


@_public
def find(A: Any) -> tuple[Array, Array, Array]:
    """The rows, columns and values of the elements that are not zero."""
    entries = coo_array(A, copy=True)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    return entries.row, entries.col, entries.data
