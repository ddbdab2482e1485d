"""A vectorized function on the host, where it runs as plain Python."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clarray._vectorize.rules import fits
from clarray.ops.ir.dtypes import DType, HostArray, Shape

Function = Callable[..., tuple[Any, ...]]  # takes all arguments by position, and gives a tuple of results


def by_position(function: Callable[..., Any], names: tuple[str, ...], has_several: bool, *row: Any) -> Any:
    count = len(row) - len(names)
    result = function(*row[:count], **dict(zip(names, row[count:], strict=True)))
    return result if has_several else (result,)


def _results(function: Function, arrays: tuple[HostArray, ...]) -> tuple[list[tuple[Any, ...]], Shape]:
    columns = np.broadcast_arrays(*arrays)
    rows = zip(*(each.ravel().tolist() for each in columns), strict=True)
    return [function(*row) for row in rows], columns[0].shape


def values(function: Function, position: int, dtype: DType, *arrays: HostArray) -> HostArray:
    rows, shape = _results(function, arrays)
    results = [row[position] for row in rows]
    if dtype.kind in "iu":  # NumPy would take large integers among floats, or among negative ones, as floats
        results = [np.uint64(int(each.real) % 2**64) for each in results]
    return np.array(results).astype(dtype).reshape(shape)


def failures(function: Function, types: list[DType], is_declared: bool, *arrays: HostArray) -> HostArray:
    """Where a result's type cannot hold Python's value. A type that the user declared may cut it, as a cast does."""

    def fails(result: Any, dtype: DType) -> bool:
        if dtype.kind not in "iu":
            return False
        if is_declared:
            return not -(2**63) <= result < 2**64
        return bool(result != int(result)) or not fits((int(result), int(result)), dtype)

    def has_failure(*row: Any) -> tuple[bool]:
        try:
            return (any(map(fails, function(*row), types)),)
        except Exception:  # the call raises it again, with its line
            return (True,)

    rows, shape = _results(has_failure, arrays)
    return np.array(rows, bool).reshape(shape)
