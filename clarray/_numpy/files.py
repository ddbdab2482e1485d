"""`.npy` files, streamed, so that they may be larger than memory."""

import contextlib
import os
import secrets
import shutil
import tokenize
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from clarray._core.device import DeviceLike, creates
from clarray._core.operands import ArrayLike, node_of
from clarray._numpy.creation import array, asarray
from clarray.backends import runtime
from clarray.ops.node import Node
from clarray.ops.sizes import format_bytes

__all__ = ["load", "save"]

File = str | bytes | os.PathLike[str] | IO[bytes]


@creates
def load(file: File, mmap_mode: str | None = None, allow_pickle: bool = False, *, device: DeviceLike = None) -> Any:
    """Read a `.npy` file. An `.npz` archive opens as in NumPy, and gives NumPy arrays.

    With `mmap_mode="r"`, tiles are read from the file when they are needed, so it must not change
    meanwhile. "c" does the same and allows writes, which never reach the file.
    """
    if mmap_mode not in (None, "r", "c"):
        raise ValueError(f"mmap_mode must be None, 'r' or 'c', not {mmap_mode!r}: write files with clarray.save")
    if not isinstance(file, str | bytes | os.PathLike):
        if mmap_mode is not None:
            raise ValueError("mmap_mode needs the file's path, not an open file")
        loaded = np.load(file, allow_pickle=allow_pickle)
        return asarray(loaded) if isinstance(loaded, np.ndarray) else loaded
    path = os.fsdecode(file)
    with open(path, "rb") as opened:
        magic = opened.read(len(npy.MAGIC_PREFIX))
    if magic.startswith(b"PK"):
        return np.load(path, allow_pickle=allow_pickle)
    if magic != npy.MAGIC_PREFIX:
        raise ValueError(f"{path} is not a .npy file, and clarray does not load pickles")
    try:
        mapped = npy.open_memmap(path, mode="r")
    except (ValueError, EOFError, SyntaxError, OverflowError, tokenize.TokenError) as error:
        raise ValueError(f"{path} is damaged, cut short, or holds Python objects: {error}") from None
    if mmap_mode is None:
        return array(np.asarray(mapped))
    return asarray(mapped) if mmap_mode == "r" else array(mapped)


def save(file: File, arr: ArrayLike, allow_pickle: bool = True) -> None:
    """Write a `.npy` file. If that fails, a file that was there before stays as it was.

    Arrays hold only numbers, so nothing is ever pickled, whatever `allow_pickle` says.
    """
    node = node_of(arr)
    if not isinstance(file, str | bytes | os.PathLike):
        _write(file, node)
        return
    runtime.evaluate([node])
    name = os.fsdecode(file)
    path = Path(os.path.realpath(name if name.endswith(".npy") else f"{name}.npy"))
    partial = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        with open(partial, "xb") as opened:
            _write(opened, node)
            opened.flush()
            os.fsync(opened.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, partial)
        os.replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, f"cannot save {format_bytes(node.nbytes)}: {error.strerror}", str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def _write(file: IO[bytes], node: Node) -> None:
    npy.write_array_header_1_0(file, {"descr": node.dtype.str, "fortran_order": False, "shape": node.shape})
    for slab in runtime.slabs(node):
        file.write(slab.reshape(-1).view(np.uint8).data)
