"""Products of a matrix in compressed rows with dense and sparse ones."""

from itertools import pairwise

import numpy as np

from clarray._core.array import Array
from clarray._core.control import asnumpy, evaluate
from clarray._core.support.namespace import unguarded as xp
from clarray.ops.ir import dtypes, elementwise, graph
from clarray.ops.ir.dtypes import FLOAT16, FLOAT32, DType
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import View
from clarray.ops.library.sparse import plain_product
from clarray.scipy.sparse._patterns import flat_positions, take
from clarray.scipy.sparse._rows import Rows, of_keys, spread, starts_of, totals_by_key

_TERMS_AT_ONCE = 1 << 24  # of a product of sparse matrices, which may have far more terms than entries


def common_type(a: DType, b: DType) -> DType:
    dtype = a if a == b else dtypes.promoted(a, b)
    return FLOAT32 if dtype == FLOAT16 else dtype


def _stored_in_full(node: Node) -> Node:
    """The kernels would copy a broadcast view, which may be too large for one buffer."""
    is_broadcast = type(node.op) is View and any(node.size > each.size for each in node.inputs)
    return graph.apply(elementwise.cast(node.dtype), node) if is_broadcast else node


def times_dense(a: Rows, x: Array) -> Array:
    """For a vector or a matrix x. It is lazy."""
    pattern, values, factor = a.pattern, _stored_in_full(a.values._read()), _stored_in_full(x._read())
    dtype, shape = common_type(values.dtype, factor.dtype), (pattern.shape[0], *factor.shape[1:])
    if not pattern.nnz or 0 in shape:
        return xp.zeros(shape, dtype)
    if shape[1:] == (1,):
        return times_dense(a, x[:, 0]).reshape(shape)
    windows, longest = pattern.shares
    inputs = windows._read(), pattern.indptr._read(), pattern.indices._read(), values, graph.cast(factor, dtype)
    return Array(Node(plain_product(longest, dtype), inputs, shape, dtype))


def times_sparse(a: Rows, b: Rows) -> Rows:
    """Each entry of `a` scales a row of `b`. The terms are sorted and summed, for a band of rows at a time."""
    shape = a.pattern.shape[0], b.pattern.shape[1]
    keys, values = [xp.zeros(0, dtypes.INT64)], [xp.zeros(0, common_type(a.values.dtype, b.values.dtype))]
    if a.pattern.nnz and b.pattern.nnz:
        starts = starts_of(take(xp.diff(b.pattern.indptr), a.pattern.indices))
        rows, firsts = a.pattern.rows(), take(b.pattern.indptr, a.pattern.indices)
        for (first, done), (end, later) in pairwise(_bands(a.pattern.indptr, starts)):
            runs, sources = spread(firsts[first:end], starts[first : end + 1] - done, later - done)
            places = take(rows[first:end], runs), take(b.pattern.indices, sources)
            terms = take(a.values[first:end], runs) * take(b.values, sources)
            band = totals_by_key(flat_positions(places, shape), terms)
            evaluate(*band)
            keys.append(band[0])
            values.append(band[1])
    return of_keys(xp.concatenate(keys), xp.concatenate(values), shape).without_zeros()


def _bands(indptr: Array, starts: Array) -> list[list[int]]:
    """Where each band starts and the last one ends, as the numbers of an entry and of a term."""
    before_rows = take(starts, indptr)
    rows = xp.searchsorted(before_rows, xp.arange(0, int(starts[-1]) + _TERMS_AT_ONCE, _TERMS_AT_ONCE))
    cuts: list[list[int]] = np.unique(
        asnumpy(xp.stack([take(indptr, rows), take(before_rows, rows)], 1)), axis=0
    ).tolist()
    return cuts
