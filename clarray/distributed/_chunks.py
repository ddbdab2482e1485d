"""`Array` as a Dask chunk type, and the way to and from Dask arrays.

Chunks travel as pickles, whose buffers Dask sends without a copy. Unlike a registered serialiser, that works on
a worker that has not imported this module.
"""

from collections.abc import Iterator
from typing import Any

import dask.array as da
import numpy as np
from dask.array import dispatch
from dask.callbacks import Callback
from dask.sizeof import sizeof
from dask.tokenize import normalize_token
from distributed.worker import thread_state

import clarray
from clarray._core.array import Array
from clarray.backends.support import options
from clarray.ops.ir import dtypes


def to_dask(x: Any, chunks: Any = None) -> da.Array:
    """A Dask array with clarray chunks, from a Dask array or anything that `dask.array.from_array` takes.

    `chunks` is as in Dask. None keeps those of a Dask array, and otherwise means "auto".
    """
    if not isinstance(x, da.Array):
        # Host data in the graph: the scheduler reads it too, and each chunk goes to the device that will use it.
        source = clarray.asnumpy(x) if isinstance(x, Array) else x
        x = da.from_array(source, chunks="auto" if chunks is None else chunks)
    elif chunks is not None:
        x = x.rechunk(chunks)
    if isinstance(x._meta, Array):
        return x
    if isinstance(x._meta, np.ma.MaskedArray):
        raise TypeError("clarray cannot hold masked arrays: fill them first")
    return x.map_blocks(_upload, options.current().float64, meta=example(x.ndim, dtypes.checked(x.dtype)))


def from_dask(x: da.Array) -> Array:
    """Compute a Dask array, and gather it into one `Array` in this process."""
    if not isinstance(x, da.Array):
        raise TypeError(f"expected a Dask array, not {type(x).__name__}")
    return clarray.asarray(x.compute())


def example(ndim: int, dtype: Any) -> Array:
    """What Dask calls `meta`."""
    return clarray.zeros((0,) * ndim, dtype)


def _upload(chunk: Any, float64: str) -> Array:
    """A worker that unpickles this function imports this module, and so learns the chunk type."""
    with clarray.config(float64=float64):  # the chunk gets the type that the graph promised
        return clarray.asarray(chunk)


def _token(x: Array) -> Any:
    return "clarray.Array", normalize_token(clarray.asnumpy(x))


def _size(x: Array) -> int:
    # A worker measures each result in the task's own thread, as the task's last step. Dask has no other hook there.
    if hasattr(thread_state, "key"):
        clarray.evaluate(x)
        clarray.synchronize()
    return min(x.size, x._root.size) * x.itemsize


def _arrays_in(result: Any) -> Iterator[Array]:
    if isinstance(result, Array):
        yield result
    elif type(result) in (list, tuple, dict):
        for item in result.values() if isinstance(result, dict) else result:
            yield from _arrays_in(item)


def _finish_local_task(key: Any, result: Any, *state: Any) -> None:
    if arrays := list(_arrays_in(result)):
        clarray.evaluate(*arrays)


def _percentile(x: Array, q: Any, method: str = "linear") -> Any:
    """Dask merges the chunks' few percentiles with NumPy."""
    if not len(x):
        return None, 0
    return clarray.asnumpy(clarray.percentile(x, list(q), method=method)), len(x)


def register() -> None:
    da.register_chunk_type(Array)
    Array.__array_priority__ = 1.0  # type: ignore[attr-defined]  # of mixed chunks, Dask follows the highest
    normalize_token.register(Array, _token)
    sizeof.register(Array, _size)
    Callback(posttask=_finish_local_task).register()
    # The other lookups default to NumPy's functions, which reach ours through `__array_function__`.
    dispatch.concatenate_lookup.register(Array, clarray.concatenate)
    dispatch.empty_lookup.register(Array, clarray.empty)
    dispatch.percentile_lookup.register(Array, _percentile)
    dispatch.to_numpy_dispatch.register(Array, clarray.asnumpy)
