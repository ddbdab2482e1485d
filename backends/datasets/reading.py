"""Nodes with the values of datasets: read later, or copied now within the memory limits."""

import contextvars
import uuid
from collections.abc import Callable
from math import prod
from typing import Any, TypeAlias

import numpy as np

from clarray.backends import runtime
from clarray.backends.datasets.arrays import DatasetArray
from clarray.backends.datasets.blocks import Blocks, block_shape, host_limit
from clarray.backends.datasets.formats import Dataset, Hdf5, Zarr, dataset_of, index_of, is_in_memory
from clarray.backends.runtime import placements
from clarray.backends.support import file_arrays, progress
from clarray.ops.ir import dtypes, graph, tiling
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.node import Node
from clarray.ops.library import assembly

NodeOf: TypeAlias = Callable[[Any, DType | None], Node]

_BLOCK_BYTES = 2 << 20  # beside which the cost of a call to h5py or Zarr is small
_MOST_PIECE_BYTES = 32 << 20
_LEAST_PIECE_BYTES = 64 << 10


def piece_bytes() -> int:
    """How much of a large array passes through the host's memory at a time."""
    return max(min(host_limit() // 4, _MOST_PIECE_BYTES), _LEAST_PIECE_BYTES)


def _as_array(dataset: Dataset, chunks: Shape | None, is_copied: bool, assume_unchanged: bool = False) -> DatasetArray:
    within_a_tile = max(placements.backend_at(None).pending_bytes_limit() // 32, 1)  # elements
    limit = min(min(_BLOCK_BYTES, piece_bytes()) // dataset.dtype.itemsize, within_a_tile)
    block = block_shape(dataset.shape, chunks, limit)
    return DatasetArray.of(
        Blocks(dataset, block, is_swept=is_copied or prod(block) > 2 * within_a_tile), assume_unchanged
    )


def borrowed(dataset: Dataset, chunks: Shape | None, assume_unchanged: bool) -> Node:
    """A dataset that is not empty. Unless it is small, it is read when it is needed."""
    dtype = dtypes.checked(dataset.dtype)
    return runtime.store(_as_array(dataset, chunks, False, assume_unchanged), dtype, borrow=True)


def of_map(array: HostArray, dtype: DType, borrow: bool) -> Node:
    """A memory map whose writes reach its file. A copy reads that, since pages of the map would count as ours."""
    if array.flags.f_contiguous and not array.flags.c_contiguous:
        return graph.transpose(of_map(array.T, dtype, borrow), tuple(reversed(range(array.ndim))))
    return runtime.store(array if borrow else file_arrays.in_file(array) or array, dtype, borrow)


def is_dask(source: Any) -> bool:
    """xarray's objects have the method too, and return None unless they hold a Dask array."""
    return hasattr(source, "__dask_graph__") and source.__dask_graph__() is not None


def _is_large_dataset(source: Any) -> bool:
    if isinstance(source, np.ndarray):
        if getattr(source, "mode", None) not in file_arrays.SHARED_MODES:
            return False
    elif is_in_memory(source):
        return False
    elif not (hasattr(source, "chunks") or hasattr(source, "chunking")) and (
        hasattr(source, "__array__") or hasattr(source, "nnz") or not hasattr(source, "__getitem__")
    ):
        return False  # nothing says that its slices are parts of an array
    shape, dtype = source.shape, getattr(source, "dtype", None)
    if not (isinstance(shape, tuple) and shape and all(isinstance(extent, int | np.integer) for extent in shape)):
        return False
    is_numeric = isinstance(dtype, np.dtype) and dtypes.is_supported(dtype)
    return is_numeric and prod(map(int, shape)) * source.dtype.itemsize > max(host_limit() // 4, _LEAST_PIECE_BYTES)


def copied(source: Any, dtype: DType | None, node_of: NodeOf) -> Node | None:
    """The present values of an object that has a shape, if it is a dataset that is too large to be read whole."""
    if not _is_large_dataset(source) or (source.dtype.kind == "c" and dtype is not None and dtype.kind != "c"):
        return None
    held = dtypes.checked(source.dtype) if dtype is None else dtypes.native(dtype)
    if isinstance(source, np.ndarray):
        return of_map(np.asarray(source), held, borrow=False)
    dataset = dataset_of(source)
    if isinstance(dataset, Hdf5) and dtype is not None:
        dataset.convert_to(held)
    if isinstance(dataset, Hdf5 | Zarr):
        return runtime.store(_as_array(dataset, dataset.chunks, is_copied=True), held)
    return _in_pieces(dataset, _Pieces(dtype, node_of))


class _Pieces:
    """A target that stores what is assigned to it, by its corner. Any thread may assign."""

    def __init__(self, dtype: DType | None, node_of: NodeOf) -> None:
        self.nodes: dict[tuple[int, ...], Node] = {}
        self._dtype, self._node_of, self._context = dtype, node_of, contextvars.copy_context()

    def __setitem__(self, index: tuple[slice, ...], piece: Any) -> None:
        if isinstance(piece, np.ndarray):
            piece = np.asarray(piece)  # as NumPy takes a masked array or a map
        node = self._context.copy().run(self._node_of, piece, self._dtype)
        if node.shape != (shape := tuple(each.stop - each.start for each in index)):
            raise ValueError(f"the source gave shape {node.shape} for a slice of shape {shape}")
        self.nodes[tuple(each.start for each in index)] = node

    def __dask_tokenize__(self) -> str:
        return uuid.uuid4().hex


def _in_pieces(dataset: Dataset, pieces: _Pieces) -> Node:
    """Unknown code may itself use clarray, so it runs between the stores, and not under the runtime's lock."""
    source = dataset.source
    if is_dask(source):
        source = getattr(source, "data", source)
    if is_dask(source) and _runs_here(source):
        source.store(pieces, lock=False)  # in one run, or what chunks share would be computed for each
    else:
        source = source.persist() if is_dask(source) else source
        block = block_shape(dataset.shape, dataset.chunks, piece_bytes() // dataset.dtype.itemsize)
        boxes = list(tiling.blocks(dataset.shape, block))
        for index in map(index_of, progress.tracked(boxes, len(boxes), "reading")):
            pieces[index] = np.asarray(source[index])
    nodes, pieces.nodes = pieces.nodes, {}
    dtype = dtypes.promoted(*{node.dtype for node in nodes.values()})
    runtime.evaluate([whole := assembly.assemble(dataset.shape, dtype, sorted(nodes.items()))])
    return whole


def _runs_here(array: Any) -> bool:
    """Whether Dask would compute it in this process."""
    from dask import base, local, threaded

    return base.get_scheduler(collections=[array]) in (threaded.get, local.get_sync)
