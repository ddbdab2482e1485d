"""Eigenvalues and singular values beyond the device budget, by Jacobi's method on blocks.

Each step solves the problem of two bands of columns, which fits, and turns the bands by its vectors.
That is only products of arrays, which may have any size. It takes some tens of times the arithmetic
of the direct way.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from clarray._core.array import Array
from clarray._core.control import evaluate
from clarray._numpy import ufuncs
from clarray._numpy.creation import empty, eye
from clarray._numpy.elementwise import where
from clarray._numpy.joining import concatenate
from clarray._numpy.reductions import squared_magnitude
from clarray._numpy.sorting import argsort
from clarray.backends import runtime
from clarray.backends.support import progress
from clarray.linalg._qr import qr
from clarray.ops.ir import dtypes
from clarray.ops.linalg.spectral import Eigh, Svd

_MOST_SWEEPS = 60

_Pair = tuple[slice, slice]


def decompose_in_blocks(op: Eigh | Svd, stack: Array, width: int) -> list[Array]:
    """The custom call's results, from problems of order 2 `width`."""
    method, sides = (_eigh, 1) if isinstance(op, Eigh) else (_svd, 2)
    results = [empty(stack.shape[:-1], dtypes.real_part(stack.dtype))]
    results += [empty(stack.shape, stack.dtype) for _ in range(sides * op.vectors)]
    for index in np.ndindex(stack.shape[:-2]):
        for result, own in zip(results, method(stack[index].copy(), width, op.vectors), strict=True):
            result[index] = own
    return results


def _eigh(a: Array, width: int, with_vectors: bool) -> list[Array]:
    """Turn rows and columns until a is diagonal."""
    vectors = [eye(len(a), dtype=a.dtype)] if with_vectors else []
    negligible = float(np.finfo(a.dtype).eps) * abs(a).max().item()

    def step(pair: _Pair, sweep: int) -> bool:
        columns = _joined(a, pair)
        crossing = _joined(columns.T, pair).T
        crossing = (crossing + crossing.conj().T) / 2
        is_diagonal = eye(len(crossing), dtype=bool)
        if (is_diagonal | (abs(crossing) <= negligible)).all():
            return False
        values, turn = map(Array, runtime.call(Eigh(vectors=True), crossing._read()))
        columns = columns @ turn
        _scatter(columns.T, pair, where(is_diagonal, values, 0))
        _scatter(a, pair, columns)
        _scatter(a.T, pair, columns.conj())
        _turn(vectors, pair, turn)
        evaluate(a, *vectors)
        return True

    values = a.diagonal().real if _converges(step, len(a), width, Eigh.name) else a.diagonal().real * np.nan
    order = argsort(values)
    return [values[order], *(_normalised(side)[:, order] for side in vectors)]


def _svd(a: Array, width: int, with_vectors: bool) -> list[Array]:
    """Turn columns until they are orthogonal. Their QR factors then give a U that is unitary, whatever the rank."""
    vectors = [eye(len(a), dtype=a.dtype)] if with_vectors else []
    longest, eps = _lengths(a).max().item(), float(np.finfo(a.dtype).eps)

    def step(pair: _Pair, sweep: int) -> bool:
        r = qr(_joined(a, pair), mode="r")
        lengths = _lengths(r)
        # Each sweep adds rounding errors to the columns' products, and more sweeps cannot remove those.
        allowed = 2 * (sweep + 1) * eps * ufuncs.maximum(longest, lengths.max())
        is_small = abs(r.conj().T @ r) <= allowed * ufuncs.maximum(lengths, lengths[:, None])
        if (is_small | eye(len(r), dtype=bool)).all():
            return False
        _turn([a, *vectors], pair, Array(runtime.call(Svd(vectors=True), r._read())[-1]))
        evaluate(a, *vectors)
        return True

    if not _converges(step, len(a), width, Svd.name):
        a = a * np.nan
    values = _lengths(a)
    order = argsort(-values)
    if not vectors:
        return [values[order]]
    q, r = qr(a[:, order])
    u = where(r.diagonal().real < 0, -q, q)
    return [values[order], u, _normalised(vectors[0])[:, order]]


def _converges(step: Callable[[_Pair, int], bool], n: int, width: int, label: str) -> bool:
    """Sweep over all pairs of bands until no step has anything to do."""
    pairs = list(combinations([slice(start, min(start + width, n)) for start in range(0, n, width)], 2))
    for sweep in range(_MOST_SWEEPS):
        if sum(step(pair, sweep) for pair in progress.tracked(pairs, len(pairs), label)) == 0:
            return True
    return False


def _joined(a: Array, pair: _Pair) -> Array:
    """Two bands of columns, side by side."""
    return concatenate([a[:, band] for band in pair], axis=1)


def _scatter(a: Array, pair: _Pair, joined: Array) -> None:
    first, second = pair
    a[:, first], a[:, second] = joined[:, : first.stop - first.start], joined[:, first.stop - first.start :]


def _turn(matrices: list[Array], pair: _Pair, turn: Array) -> None:
    for matrix in matrices:
        _scatter(matrix, pair, _joined(matrix, pair) @ turn)


def _normalised(vectors: Array) -> Array:
    return vectors / _lengths(vectors)


def _lengths(columns: Array) -> Array:
    return ufuncs.sqrt(squared_magnitude(columns).sum(axis=0))
