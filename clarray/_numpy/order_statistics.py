"""The values at a few ranks, without sorting all of a long row."""

import numpy as np

import clarray
from clarray._core.array import Array
from clarray._core.operands import node_of
from clarray._numpy import histograms, sorting
from clarray.ops.dtypes import INT32, HostArray

_BUCKETS = 1024
_LONG_ROW = 1 << 22  # a shorter one is sorted in the time that selection spends waiting for counts


def order_statistics(rows: Array, ranks: HostArray) -> Array:
    """The values that would have these places in each sorted row."""
    if rows.size == rows.shape[-1] >= _LONG_ROW and len(ranks) <= _BUCKETS // 4:
        candidates, ranks = _narrowed(rows.reshape(-1), ranks)
        rows = candidates.reshape(*rows.shape[:-1], -1)
    result: Array = clarray.take(sorting.sort(rows), ranks, axis=-1)
    return result


def _narrowed(row: Array, ranks: HostArray) -> tuple[Array, HostArray]:
    """Split the values into buckets at a sample of them, and keep those buckets that hold the ranks.

    Gives the kept values and the ranks among them. A poor sample costs time, but never accuracy.
    """
    step = row.size // _BUCKETS
    splitters = sorting.sort(row[step::step][: _BUCKETS - 1])
    buckets = sorting.searchsorted(splitters, row)
    counts = np.asarray(histograms.totals_by_bin(buckets.astype(INT32), None, _BUCKETS))
    homes = np.searchsorted(counts.cumsum(), ranks, "right")
    is_kept = np.isin(np.arange(_BUCKETS), homes)
    dropped_before = np.where(is_kept, 0, counts).cumsum()
    return row[Array(node_of(is_kept))[buckets]], ranks - dropped_before[homes]
