"""Solvers as Dask graphs, whose tasks are clarray's own routines on one tile each."""

import operator
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from numpy.linalg import LinAlgError

import clarray
from clarray._core.array import Array
from clarray._core.values.operands import node_of
from clarray.distributed._chunks import example, to_dask
from clarray.linalg._inputs import working_type
from clarray.linalg._least_squares import _cutoff
from clarray.linalg._precision import widest_type
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import DType

_TRIANGLES_PER_MERGE = 4

Key = tuple[Any, ...]


class _Graph:
    """Tasks that read the chunks of some Dask arrays."""

    def __init__(self, label: str, arrays: list[da.Array], *settings: Any) -> None:
        self._label, self._arrays, self._token = label, arrays, tokenize(*arrays, *settings)
        self._tasks: dict[Key, Any] = {}

    def add(self, function: Any, *arguments: Any) -> Key:
        key = (f"{self._label}-{function.__name__.strip('_')}-{self._token}", len(self._tasks))
        self._tasks[key] = (function, *arguments)
        return key

    def array(self, part: str, tiles: dict[Key, Key], chunks: tuple[tuple[int, ...], ...], dtype: Any) -> da.Array:
        name = f"{self._label}-{part}-{self._token}"
        tasks = self._tasks | {(name, *index): key for index, key in tiles.items()}
        graph = HighLevelGraph.from_collections(name, tasks, dependencies=self._arrays)
        return da.Array(graph, name, chunks, meta=example(len(chunks), dtype))


def cholesky_solve(a: Any, b: Any) -> da.Array:
    """The x for which `a @ x == b`, where `a` is Hermitian and positive definite. `b` is a vector or a matrix.

    Only the lower triangle of `a` is read, in square tiles as tall as its chunks. If it is not positive definite,
    computing the result raises `LinAlgError`.
    """
    a, b, is_vector, dtype = _system(a, b)
    if a.shape[0] != a.shape[1]:
        raise LinAlgError(f"the matrix must be square, not of shape {a.shape}")
    a, b = a.rechunk((a.chunks[0], a.chunks[0])).astype(dtype), b.astype(dtype)
    graph, (n, columns) = _Graph("cholesky", [a, b]), b.numblocks

    lower: dict[Key, Key] = {(i, j): (a.name, i, j) for i in range(n) for j in range(i + 1)}
    for k in range(n):
        lower[k, k] = graph.add(_factor, lower[k, k])
        for i in range(k + 1, n):
            lower[i, k] = graph.add(_panel, lower[k, k], lower[i, k])
            for j in range(k + 1, i + 1):
                lower[i, j] = graph.add(_update, lower[i, j], lower[i, k], lower[j, k])

    x: dict[Key, Key] = {(i, c): (b.name, i, c) for i in range(n) for c in range(columns)}
    for c in range(columns):
        for k in range(n):
            x[k, c] = graph.add(_forward, lower[k, k], x[k, c])
            for i in range(k + 1, n):
                x[i, c] = graph.add(_eliminate_below, x[i, c], lower[i, k], x[k, c])
        for k in reversed(range(n)):
            x[k, c] = graph.add(_backward, lower[k, k], x[k, c])
            for i in range(k):
                x[i, c] = graph.add(_eliminate_above, x[i, c], lower[k, i], x[k, c])
    solution = graph.array("solution", x, b.chunks, dtype)
    return solution[:, 0] if is_vector else solution


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[da.Array, da.Array, da.Array, da.Array]:
    """`numpy.linalg.lstsq` for a tall `a`: the solution, the squared residuals, the rank and the singular values.

    Each block of rows of `a` and `b` shrinks to a triangle by QR, and only triangles travel. The residuals are
    never empty, because their shape must be known before the rank is.
    """
    a, b, is_vector, dtype = _system(a, b)
    rcond = None if rcond is None else float(rcond)
    a, b = a.rechunk({1: -1}), b.rechunk({1: -1})
    graph, (m, n), count = _Graph("lstsq", [a, b], rcond), a.shape, b.shape[1]

    triangles = [graph.add(_triangle, (a.name, i, 0), (b.name, i, 0), dtype) for i in range(a.numblocks[0])]
    while len(triangles) > 1:
        starts = range(0, len(triangles), _TRIANGLES_PER_MERGE)
        triangles = [graph.add(_merge, *triangles[start : start + _TRIANGLES_PER_MERGE]) for start in starts]
    fitted = graph.add(_fit, triangles[0], m, n, rcond, dtype)
    x, residuals, rank, values = (graph.add(operator.getitem, fitted, index) for index in range(4))

    real, solution = dtypes.real_part(dtype), graph.array("solution", {(0, 0): x}, ((n,), (count,)), dtype)
    return (
        solution[:, 0] if is_vector else solution,
        graph.array("residuals", {(0,): residuals}, ((count,),), real),
        graph.array("rank", {(): rank}, (), np.int32),
        graph.array("values", {(0,): values}, ((min(m, n),),), real),
    )


def _system(a: Any, b: Any) -> tuple[da.Array, da.Array, bool, DType]:
    """Both sides as matrices with the same blocks of rows, whether `b` was a vector, and the result's type."""
    a, b = to_dask(a), to_dask(b)
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise LinAlgError(f"a must have 2 dimensions and b 1 or 2, not {a.ndim} and {b.ndim}")
    if np.isnan([*a.shape, *b.shape]).any():
        raise ValueError("the chunks' sizes are unknown: call compute_chunk_sizes() first")
    if a.shape[0] != b.shape[0]:
        raise LinAlgError(f"Incompatible dimensions: a has {a.shape[0]} rows, and b has {b.shape[0]}")
    dtype, is_vector = working_type(node_of(a._meta), node_of(b._meta)), b.ndim == 1
    return a, (b[:, None] if is_vector else b).rechunk({0: a.chunks[0]}), is_vector, dtype


def _factor(tile: Array) -> Array:
    return clarray.linalg.cholesky(tile)


def _panel(diagonal: Array, tile: Array) -> Array:
    return _forward(diagonal, tile.conj().T).conj().T


def _update(tile: Array, left: Array, right: Array) -> Array:
    return tile - left @ right.conj().T


def _forward(diagonal: Array, b: Array) -> Array:
    return clarray.linalg.solve_triangular(diagonal, b, lower=True, check_finite=False)


def _backward(diagonal: Array, b: Array) -> Array:
    return clarray.linalg.solve_triangular(diagonal, b, "C", lower=True, check_finite=False)


def _eliminate_below(b: Array, tile: Array, x: Array) -> Array:
    return b - tile @ x


def _eliminate_above(b: Array, tile: Array, x: Array) -> Array:
    return b - tile.conj().T @ x


def _triangle(a: Array, b: Array, dtype: DType) -> Array:
    """R of [a b]. Rotating both sides alike changes neither the solution nor the residuals."""
    dtype = widest_type(dtype, node_of(a))
    return clarray.linalg.qr(clarray.concatenate([a, b], axis=1, dtype=dtype), mode="r")


def _merge(*triangles: Array) -> Array:
    return triangles[0] if len(triangles) == 1 else clarray.linalg.qr(clarray.concatenate(triangles), mode="r")


def _fit(triangle: Array, m: int, n: int, rcond: float | None, dtype: DType) -> tuple[Array, ...]:
    a, b, real = triangle[:, :n], triangle[:, n:], dtypes.real_part(dtype)
    x, _, rank, values = clarray.linalg.lstsq(a, b, _cutoff(rcond, (m, n), triangle.dtype))
    left_over = b - a @ x
    residuals = (left_over * left_over.conj()).real.sum(0)
    return x.astype(dtype), residuals.astype(real), clarray.asarray(rank), values.astype(real)
