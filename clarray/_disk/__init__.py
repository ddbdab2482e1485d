"""Arrays in HDF5, Zarr and other sources that can be sliced."""

import operator
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.interop.device import DeviceLike, creates
from clarray._core.support.tracebacks import BAD_INPUT, shorten
from clarray._core.values.loans import apart_from_loans
from clarray._core.values.operands import ArrayLike, node_of
from clarray._core.values.orders import in_order, is_fortran
from clarray._numpy import creation
from clarray.backends.datasets import reading, writing
from clarray.backends.datasets.formats import Dataset, dataset_of, is_in_memory, is_xarrays
from clarray.backends.support import file_arrays
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.node import Node

__all__ = ["from_array", "store"]


@creates
def from_array(
    source: Any, chunks: int | Sequence[int] | None = None, *, assume_unchanged: bool = False, device: DeviceLike = None
) -> Array:
    """An array that reads `source` tile by tile, when its values are needed.

    `source` is an h5py dataset, a Zarr array, a memory map, or any object with `shape`, `dtype` and slices. It must
    stay open and unchanged, or reading it is an error. A small source, a Dask array and data in memory are copied now.
    Writes to the array never reach the source.

    `chunks` is the shape of the pieces in which the source is stored, for one that does not tell; -1 is a whole axis.

    Where only its values can tell of a change, a large source is read once now, for checksums. `assume_unchanged`
    spares that: it is your word that nothing will write to the source.
    """
    if _is_shared_map(source):
        node = reading.of_map(np.asarray(source), dtypes.checked(source.dtype), borrow=True)
        return in_order(Array, node, is_fortran(source))
    if is_in_memory(source) or reading.is_dask(source):
        node = node_of(held := source.data if is_xarrays(source) else source)
        return in_order(Array, apart_from_loans(node), is_fortran(held))
    dataset = _dataset(source, "source", "__getitem__")
    dtype, chunks = dtypes.checked(dataset.dtype), _chunks(chunks, dataset.shape) or dataset.chunks
    if 0 in dataset.shape:
        return creation.zeros(dataset.shape, dtype)
    node = reading.borrowed(dataset, chunks, assume_unchanged) if dataset.shape else node_of(dataset.read(()))
    return in_order(Array, node)


def _is_shared_map(source: Any) -> bool:
    return isinstance(source, np.memmap) and source.mode in file_arrays.SHARED_MODES and source.size > 1


def _dataset(value: Any, role: str, method: str) -> Dataset:
    if not all(hasattr(value, name) for name in ("shape", "dtype", method)):
        advice = ": open it with h5py or Zarr first" if isinstance(value, str | os.PathLike) else ""
        raise TypeError(f"the {role} needs a shape, a dtype and slices, which {type(value).__name__} lacks{advice}")
    return dataset_of(value)


def _chunks(chunks: Any, shape: Shape) -> Shape | None:
    if chunks is None or (isinstance(chunks, str) and chunks == "auto"):
        return None
    try:
        sizes = [operator.index(size) for size in (chunks if np.iterable(chunks) else [chunks] * len(shape))]
    except TypeError:
        raise TypeError(f"chunks must be an integer or one for each axis, not {chunks!r}") from None
    if len(sizes) != len(shape) or any(size < 1 and size != -1 for size in sizes):
        raise ValueError(f"chunks needs a positive size, or -1, for each axis of shape {shape}, not {chunks!r}")
    return tuple(extent if size == -1 else size for size, extent in zip(sizes, shape, strict=True))


def store(array: ArrayLike, target: Any) -> None:
    """Compute `array` and write it to `target`, tile by tile.

    `target` is an h5py dataset, a Zarr array, a memory map, or any object with `shape` and `dtype` whose slices can be
    assigned to. It has the array's shape, and a type to which the array's casts by the rule "same_kind".
    It may be what `array` is read from: arrays keep the values that they had.
    """
    try:
        dataset = _dataset(target, "target", "__setitem__")
        _check_target(node := node_of(array), dataset)
    except BAD_INPUT as error:
        shorten(error)
        raise
    if isinstance(target, Array):
        target._write(node)
    elif node.size:
        writing.write(node, dataset)


def _check_target(node: Node, target: Dataset) -> None:
    if target.is_read_only:
        raise ValueError(f"{target.name} is read-only")
    if node.shape != target.shape:
        raise ValueError(f"cannot store an array of shape {node.shape} in {target.name}, of shape {target.shape}")
    if target.dtype.kind not in "biufc":
        raise TypeError(f"cannot store numbers in {target.name}, which holds {target.dtype}")
    if not np.can_cast(node.dtype, target.dtype, "same_kind"):
        raise TypeError(
            f"cannot store {node.dtype} in {target.name}, which holds {target.dtype}: convert the array with astype"
        )
