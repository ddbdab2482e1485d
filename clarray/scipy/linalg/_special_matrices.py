"""Matrices that are put together from smaller arrays."""

import numpy as np

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy.creation import zeros
from clarray._numpy.joining import concatenate
from clarray._numpy.views import atleast_1d, atleast_2d
from clarray.lib.stride_tricks import sliding_window_view
from clarray.ops.ir import dtypes
from clarray.scipy.linalg._inputs import with_stack

__all__ = ["block_diag", "toeplitz"]


def toeplitz(c: ArrayLike, r: ArrayLike = None) -> Array:
    """The matrix with first column `c` and first row `r` whose diagonals are constant, over stacks that broadcast.

    `r[0]` is not used, and without `r` the row is `c.conj()`. It takes no memory until something needs it stored.
    """
    column = atleast_1d(Array(node_of(c)))
    row = column.conj() if r is None else atleast_1d(Array(node_of(r)))
    stack, shape = np.broadcast_shapes(column.shape[:-1], row.shape[:-1]), (column.shape[-1], row.shape[-1])
    entries = concatenate([with_stack(each, stack, core_rank=1) for each in (column[..., ::-1], row[..., 1:])], -1)
    if 0 in shape:
        return zeros((*stack, *shape), entries.dtype)
    return Array(node_of(sliding_window_view(entries, shape[1], axis=-1)[..., ::-1, :]))


def block_diag(*arrs: ArrayLike) -> Array:
    """The matrix that has these blocks along its diagonal and zeros elsewhere, over stacks that broadcast.

    A vector counts as one row.
    """
    blocks = [atleast_2d(Array(node_of(each))) for each in arrs or ([],)]
    stack = np.broadcast_shapes(*{block.shape[:-2] for block in blocks})
    shape = (sum(block.shape[axis] for block in blocks) for axis in (-2, -1))
    result, top, left = zeros((*stack, *shape), dtypes.promoted(*{block.dtype for block in blocks})), 0, 0
    for block in blocks:
        bottom, right = top + block.shape[-2], left + block.shape[-1]
        result[..., top:bottom, left:right] = block
        top, left = bottom, right
    return result
