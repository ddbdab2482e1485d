"""`.npy` files, streamed, so that they may be larger than memory."""

import io
import os
import tokenize
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from clarray._core.array import Array
from clarray._core.interop.device import DeviceLike, creates
from clarray._core.interop.host import from_host
from clarray._core.values import nesting
from clarray._core.values.handle import Handle
from clarray._core.values.operands import ArrayLike, is_read_only_file, node_of
from clarray._core.values.orders import is_fortran
from clarray.backends import runtime
from clarray.backends.host import fallback
from clarray.backends.runtime import file_writing
from clarray.backends.support import file_arrays, file_readers
from clarray.backends.support.file_arrays import FileArray
from clarray.ops.ir import dtypes
from clarray.ops.ir.node import Node
from clarray.ops.ir.sizes import format_bytes

__all__ = ["load", "save"]

File = str | bytes | os.PathLike[str] | IO[bytes]

_MODES = {"readonly": "r", "copyonwrite": "c", "readwrite": "r+"}
_HEADERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}


@creates
def load(
    file: File,
    mmap_mode: str | None = None,
    allow_pickle: bool = False,
    fix_imports: bool = True,
    encoding: str = "ASCII",
    *,
    max_header_size: int = 10_000,
    device: DeviceLike = None,
) -> Any:
    """Read a `.npy` file. An `.npz` archive, a pickle and data that no device holds are loaded as by NumPy.

    With `mmap_mode="r"`, a large file is read when it is needed, and it is an error if it has changed by then.
    "c" does the same and allows writes, which never reach the file. "r+" gives NumPy's own map.
    """
    mode = mmap_mode and _MODES.get(mmap_mode, mmap_mode)
    if mode not in (None, "r", "c", "r+"):
        raise ValueError(f"mmap_mode must be None, 'r', 'c' or 'r+', not {mmap_mode!r}")
    if encoding not in ("ASCII", "latin1", "bytes"):
        raise ValueError("encoding must be 'ASCII', 'latin1', or 'bytes'")
    keywords: Any = {"fix_imports": fix_imports, "encoding": encoding, "max_header_size": max_header_size}
    by_numpy: Any = partial(np.load, **keywords)
    if not isinstance(file, str | bytes | os.PathLike):
        if mode is not None:
            raise ValueError("mmap_mode needs the file's path, not an open file")
        return _taken_in(by_numpy(file, None, allow_pickle))
    path = os.fsdecode(file)
    if mode == "r+":
        fallback.announce("numpy.load", "is to give a map whose writes reach the file")
        return by_numpy(path, mode, allow_pickle)
    try:
        if (found := _array_in(path, 2**32 if allow_pickle else max_header_size)) is None:
            return _taken_in(by_numpy(path, mode, allow_pickle))
    except (ValueError, EOFError, SyntaxError, OverflowError, tokenize.TokenError) as error:
        raise ValueError(f"cannot load {path}: {error}") from None
    values, is_transposed = found
    dtype = dtypes.checked(values.dtype)
    if values.shape and values.size:
        result = Array(runtime.store(values, dtype, borrow=mode is not None))
    else:
        result = Array(node_of(np.asarray(values)))._as_true_array()
    result._writeable = mode != "r"
    return result.T if is_transposed else result


def _taken_in(loaded: Any) -> Any:
    if not isinstance(loaded, np.ndarray):
        return loaded
    return from_host(loaded.T, "numpy.load").T if is_fortran(loaded) else from_host(loaded, "numpy.load")


def _array_in(path: str, max_header_size: int) -> tuple[FileArray, bool] | None:
    """If the file is one array that a device can hold: its values in C order, and whether they are its transpose."""
    with io.FileIO(path) as opened:
        if opened.read(len(npy.MAGIC_PREFIX)) != npy.MAGIC_PREFIX:
            return None
        opened.seek(0)
        if (read_header := _HEADERS.get(npy.read_magic(opened))) is None:
            return None
        shape, is_transposed, dtype = read_header(opened, max_header_size)
        reader, offset = file_readers.File(opened.fileno(), path), opened.tell()
    if not (dtype.isnative and dtypes.is_supported(dtype)):
        return None
    if min(shape, default=0) < 0:
        raise ValueError(f"its header gives the shape {shape}")
    shape = shape[::-1] if is_transposed else shape
    values = FileArray(reader, offset, shape, file_arrays.byte_strides(shape, dtype), dtype)
    if (missing := values.offset + values.nbytes - reader.status.st_size) > 0:
        raise ValueError(f"it is cut short by {format_bytes(missing)}")
    return values, is_transposed


def save(file: File, arr: ArrayLike, allow_pickle: bool = True) -> None:
    """Write a `.npy` file. If that fails, a file that was there before stays as it was."""
    write_to(file, ".npy", *as_npy(arr, allow_pickle))


def as_npy(arr: ArrayLike, allow_pickle: bool) -> tuple[int, file_writing.Write]:
    """The size of an array's elements, and a function that writes it. It is computed now."""
    if isinstance(arr, Handle) or nesting.holds_arrays(arr):
        fortran = is_fortran(arr)
        node = node_of(arr.T if fortran else arr)  # type: ignore[attr-defined]
        runtime.evaluate([node])
        return node.nbytes, partial(_write, node=node, is_transposed=fortran)
    values = np.asanyarray(arr)
    if is_read_only_file(values):
        file_arrays.check_length(values)
    return values.nbytes, partial(npy.write_array, array=values, allow_pickle=allow_pickle)


def write_to(file: File, suffix: str, size: int, write: file_writing.Write) -> None:
    """To an open file, or to a path, which gets `suffix` if it lacks it."""
    if isinstance(file, str | bytes | os.PathLike) and not os.fsdecode(file).endswith(suffix):
        file = os.fsdecode(file) + suffix
    file_writing.save(file, size, write)


def _write(file: IO[bytes], node: Node, is_transposed: bool) -> None:
    shape = node.shape[::-1] if is_transposed else node.shape
    npy.write_array_header_1_0(file, {"descr": node.dtype.str, "fortran_order": is_transposed, "shape": shape})
    for slab in runtime.slabs(node):
        file.write(slab.reshape(-1).view(np.uint8).data)
