"""A vectorized function on the host, where it runs as plain Python."""

from types import FunctionType
from typing import Any

import numpy as np

from clarray._vectorize.kinds import fits
from clarray.ops.ir.dtypes import DType, HostArray, Shape


def _results(function: FunctionType, arrays: tuple[HostArray, ...]) -> tuple[list[Any], Shape]:
    columns, count = np.broadcast_arrays(*arrays), function.__code__.co_argcount
    named = function.__code__.co_varnames[count : len(arrays)]
    rows = zip(*(each.ravel().tolist() for each in columns), strict=True)
    return [function(*row[:count], **dict(zip(named, row[count:], strict=True))) for row in rows], columns[0].shape


def values(function: FunctionType, dtype: DType, *arrays: HostArray) -> HostArray:
    results, shape = _results(function, arrays)
    if dtype.kind in "iu":  # NumPy would take large integers among floats, or among negative ones, as floats
        results = [np.uint64(int(each.real) % 2**64) for each in results]
    return np.array(results).astype(dtype).reshape(shape)


def failures(function: FunctionType, dtype: DType, is_declared: bool, *arrays: HostArray) -> HostArray:
    """Where the result's type cannot hold Python's value. A type that the user declared may cut it, as a cast does."""

    def fails(result: Any) -> bool:
        if is_declared:
            return not -(2**63) <= result < 2**64
        return bool(result != int(result)) or not fits((int(result), int(result)), dtype)

    results, shape = _results(function, arrays)
    return np.array([dtype.kind in "iu" and fails(each) for each in results], bool).reshape(shape)
