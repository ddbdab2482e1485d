"""What clarray knows of each kind of dataset: its chunks, which others it overlaps, and how a change shows.

No library is imported here. One that the program has not imported cannot have made the dataset.
"""

import itertools
import mmap
import operator
import os
import sys
import zlib
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NoReturn, cast

import numpy as np

from clarray.backends.datasets import zarr_loop
from clarray.backends.support import file_arrays, file_readers
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.tiling import Box

_PACKING = ("scale_factor", "add_offset", "_Unsigned")  # with these, netCDF gives another type than it stores
_IN_MEMORY = ("__array_interface__", "__dlpack__", "__buffer__", "iloc")
_RUN = 4096  # elements of a map that are written together: a few pages


class Changed(OSError):
    """The values that an array needs are gone."""


def index_of(box: Box) -> tuple[slice, ...]:
    return tuple(slice(span.start, span.stop) for span in box)


def cells_along(span: range, size: int) -> range:
    """Which runs of `size` a span touches."""
    return range(span.start // size, (span.stop - 1) // size + 1)


class Dataset:
    """Any object with a shape, a type and slices."""

    is_thread_safe = False
    runs_unknown_code = True
    needs_zarrs_loop = False
    is_located = False  # whether it shares values with no dataset of another `identity`
    is_read_only = False

    def __init__(self, source: Any) -> None:
        self.source = source
        self.name = f"the {type(source).__name__}"
        self.identity: Hashable = id(source)
        self.shape: Shape = tuple(map(operator.index, source.shape))
        self.dtype: DType = np.dtype(source.dtype)
        if any(hasattr(source, name) for name in _PACKING) and self.shape:
            self.dtype = np.asarray(source[(slice(0, 1),) * len(self.shape)]).dtype
        self._checksums: dict[Box, int] | None = None

    @property
    def chunks(self) -> Shape | None:
        """The shape of the pieces that are stored, and so must be read, as one."""
        source = self.source
        chunks = source.chunking() if hasattr(source, "chunking") else getattr(source, "chunks", None)
        if not isinstance(chunks, tuple | list) or len(chunks) != len(self.shape):
            return None
        return tuple(int(np.max(each)) for each in chunks)  # Dask lists each chunk's extent

    @property
    def written_chunks(self) -> Shape | None:
        return self.chunks

    def read(self, box: Box) -> HostArray:
        """The values in `box`, or the source's own error. Once it is watched, they are always the same."""
        try:
            given = self._slice(box)
        finally:
            self._check(box)
        if np.ma.is_masked(given):
            raise ValueError(
                f"{self.name} has masked values, and clarray has no masked arrays: "
                "have it give fill values or NaN, as netCDF4's set_auto_mask(False) and xarray do"
            )
        values = np.asarray(given)
        if values.shape != tiling.extents(box):
            raise Changed(f"{self.name} gave shape {values.shape} for a slice of shape {tiling.extents(box)}")
        if not np.can_cast(values.dtype, self.dtype):
            raise TypeError(f"{self.name} gave values of {values.dtype}, though its dtype is {self.dtype}")
        values = self._own(values)
        if self._checksums is not None:
            checksum = zlib.crc32(np.ascontiguousarray(values).view(np.uint8).data)
            if self._checksums.setdefault(box, checksum) != checksum:
                self._refuse()
        return values

    def _slice(self, box: Box) -> Any:
        return self.source[index_of(box)]

    def _own(self, values: HostArray) -> HostArray:
        """The source may go on using the memory that it gave."""
        return values.astype(self.dtype.newbyteorder("="))

    def watch(self) -> None:
        """From now on `read` notices changes. Here that means since the same box was first read."""
        self._checksums = {}

    @property
    def has_checksums(self) -> bool:
        """Whether only its values tell of a change."""
        return self._checksums is not None

    def _check(self, box: Box) -> None:
        """Raise if something other than the values shows a change."""

    def _refuse(self) -> NoReturn:
        raise Changed(
            f"{self.name} has changed since from_array was called, and this array still needs its old values. "
            "Call from_array again, or use asarray, which copies"
        )

    def prepare_writing(self) -> None:
        """Called before the first `write`."""

    def write(self, box: Box, values: HostArray) -> None:
        self.source[index_of(box) or ...] = values

    def finish_writing(self) -> None:
        """Make errors show that a buffer would have put off."""


class _Library(Dataset):
    """A dataset whose library gives new arrays."""

    runs_unknown_code = False

    def _own(self, values: HostArray) -> HostArray:
        return values.astype(self.dtype.newbyteorder("="), copy=False)


class Hdf5(_Library):
    def __init__(self, source: Any) -> None:
        if not source.id.valid:
            raise ValueError("the HDF5 dataset's file is closed")
        if source.shape is None:
            raise ValueError(f"the HDF5 dataset {source.name} has no shape and no values")
        super().__init__(source)
        file, found = source.file, sys.modules["h5py"].h5g.get_objinfo(source.id)
        self.name = f"the dataset {source.name} in {file.filename}"
        self.identity = (found.fileno, found.objno)
        self.is_read_only = file.mode == "r"
        reads_others = bool(source.is_virtual or source.external)
        self._descriptor = file.id.get_vfd_handle() if file.driver in ("sec2", "windows") else None
        self.is_located = not reads_others and (self._descriptor is not None or file.driver == "core")
        # A file's times cannot tell which of its datasets was written.
        self._is_exposed = not self.is_read_only or file.swmr_mode or reads_others
        self._version: tuple[int, ...] | None = None
        self._sliced = source

    def convert_to(self, dtype: DType) -> None:
        """As in `numpy.asarray(dataset, dtype)`, HDF5 does it, and clips where NumPy would wrap round."""
        self._sliced, self.dtype = self.source.astype(dtype), dtype

    def _slice(self, box: Box) -> Any:
        return self._sliced[index_of(box)]

    def watch(self) -> None:
        if self._is_exposed or self._descriptor is None:
            super().watch()
        else:
            file_readers.await_next_tick(status := os.fstat(self._descriptor))
            self._version = file_readers.version(status)

    def _check(self, box: Box) -> None:
        version = None
        if self._version is not None and self._descriptor is not None:
            with suppress(OSError):
                version = file_readers.version(os.fstat(self._descriptor))
        if not self.source.id.valid:
            raise Changed(
                f"{self.name} has been closed, and this array still needs its values. "
                "Keep the file open, or use asarray, which copies"
            ) from None
        if version != self._version:
            self._refuse()

    def prepare_writing(self) -> None:
        if self._descriptor is not None:
            file_readers.move_readers_aside(os.fstat(self._descriptor))

    def finish_writing(self) -> None:
        self.source.flush()


class Zarr(_Library):
    is_thread_safe = True

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        self.name = f"the Zarr array {source.store_path}"
        self.identity = str(source.store_path)
        self.is_read_only = source.store.read_only
        stores = sys.modules["zarr.storage"]
        # A remote store's connections belong to Zarr's own event loop.
        self.needs_zarrs_loop = not isinstance(source.store, stores.LocalStore | stores.MemoryStore | stores.ZipStore)

    def _slice(self, box: Box) -> Any:
        return super()._slice(box) if self.needs_zarrs_loop else zarr_loop.read(self.source, index_of(box))

    @property
    def written_chunks(self) -> Shape | None:
        """A shard holds several chunks, and is written as one."""
        return self.source.shards or self.chunks


class LocalZarr(Zarr):
    """Each chunk or shard is a file. One that is missing reads as the fill value, so that is a change too."""

    is_located = True

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        self._folder = os.path.join(source.store.root, source.path)
        status = os.stat(self._folder)
        self.identity = (status.st_dev, status.st_ino)
        self._versions: dict[str, int] | None = None

    def watch(self) -> None:
        self._versions, newest = {}, os.stat(self._folder)
        for folder, _, names in os.walk(self._folder, followlinks=True):
            for name in names:
                with suppress(FileNotFoundError):
                    status = os.stat(path := os.path.join(folder, name))
                    self._versions[os.path.normpath(path)] = hash(file_readers.version(status))
                    newest = max(newest, status, key=operator.attrgetter("st_ctime_ns"))
        file_readers.await_next_tick(newest)

    def _check(self, box: Box) -> None:
        if self._versions is None:
            return
        if not os.path.isdir(self._folder):
            self._refuse()
        for place in itertools.product(*map(cells_along, box, self.written_chunks or ())):
            path = os.path.normpath(os.path.join(self._folder, self.source.metadata.encode_chunk_key(place)))
            try:
                version = hash(file_readers.version(os.stat(path)))
            except FileNotFoundError:
                version = None
            if version != self._versions.get(path):
                self._refuse()


class Xarray(Dataset):
    """A `DataArray` or a `Variable`."""

    @property
    def chunks(self) -> Shape | None:
        """Without Dask, only the encoding tells how the file is laid out."""
        stored = self.source.encoding.get("preferred_chunks")
        if self.source.chunks or not stored:
            return super().chunks
        return tuple(int(np.max(stored.get(name, 1))) for name in self.source.dims)

    def watch(self) -> None:
        """The program's writes go to its object and not to the file, so a copy is safe from them. It stays lazy."""
        super().watch()
        self.source = getattr(self.source, "variable", self.source).copy(deep=True)


class NumPyArray(Dataset):
    """As a target, which may be a memory map."""

    def __init__(self, source: HostArray) -> None:
        super().__init__(source)
        self.is_read_only = not source.flags.writeable
        self._map = file_arrays.map_behind(source)
        self._in_file = None if self._map is None else file_arrays.in_file(source)
        self.is_located = self._map is None or self._in_file is not None
        self._is_shared = getattr(source, "mode", None) in file_arrays.SHARED_MODES

    @property
    def chunks(self) -> Shape | None:
        """Rows would touch every page of a map in Fortran order, each time."""
        return tiling.slab_shape(self.shape[::-1], _RUN)[::-1] if self.source.flags.fnc else None

    def prepare_writing(self) -> None:
        if self._map is None or getattr(self.source, "mode", None) == "c":
            return
        self._map.check()
        name = self._map.name if self._in_file is None else self._in_file.reader.name
        with suppress(FileNotFoundError):
            file_readers.move_readers_aside(os.stat(name))
        if self._is_shared and self._in_file is not None and sys.platform == "linux":
            with open(name, "r+b") as file:  # a write to a map that the disk has no room for would kill the process
                os.posix_fallocate(file.fileno(), self._in_file.span.start, len(self._in_file.span))

    def write(self, box: Box, values: HostArray) -> None:
        super().write(box, values)
        if self._is_shared and sys.platform == "linux":
            self.source._mmap.madvise(mmap.MADV_DONTNEED)  # the pages go on to the file, and no longer count as ours

    def finish_writing(self) -> None:
        if self._is_shared:
            self.source.flush()


def is_xarrays(source: Any) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(source, xarray.DataArray | xarray.Variable)


def is_in_memory(source: Any) -> bool:
    """The class is asked, since a property might load all the data."""
    if is_xarrays(source):
        source = getattr(source, "variable", source)._data
        while hasattr(source, "array"):  # xarray's wrappers, for decoding and caching
            source = source.array
    return isinstance(source, list | tuple) or any(hasattr(type(source), name) for name in _IN_MEMORY)


def dataset_of(source: Any) -> Dataset:
    if isinstance(source, np.ndarray):
        return NumPyArray(source)
    if isinstance(source, getattr(sys.modules.get("h5py"), "Dataset", ())):
        return Hdf5(source)
    if isinstance(source, getattr(sys.modules.get("zarr"), "Array", ())) and hasattr(source, "store_path"):
        is_local = isinstance(cast(Any, source).store, sys.modules["zarr.storage"].LocalStore)
        return LocalZarr(source) if is_local else Zarr(source)
    return Xarray(source) if is_xarrays(source) else Dataset(source)
