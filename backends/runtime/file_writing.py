"""Writing a file so that a failure leaves the old one whole, and whoever shares it sees the new one."""

import os
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from clarray.backends import runtime
from clarray.backends.support import file_readers, folders, interrupts
from clarray.ops.ir.node import Node
from clarray.ops.ir.sizes import format_bytes

Write: TypeAlias = Callable[[IO[bytes]], None]

_COPIED_AT_ONCE = 8 << 20


class _HalfCopied(OSError):
    """The old content is gone, so the draft must stay."""


def spare_readers(file: IO[bytes]) -> None:
    """Let the arrays that read this file keep their values when it is written."""
    try:
        status = os.fstat(file.fileno())
    except (AttributeError, OSError, ValueError):  # not every stream has a file behind it
        return
    file_readers.move_readers_aside(status)


def write_file(name: str | os.PathLike[str], write: Write) -> None:
    """The new content is written beside the file. It then takes the file's name, or is copied into a shared file."""
    try:
        old = os.stat(name)
    except FileNotFoundError:
        old = None
    if old is not None and not (stat.S_ISREG(old.st_mode) and old.st_size):
        _write_into_empty(Path(name), write)
        return
    path = Path(os.path.realpath(name))
    if old is not None:
        open(path, "r+b").close()  # a rename would pass over the file's permissions
    draft = _new_draft(path, exists=old is not None)
    try:
        with open(draft, "wb") as file:
            if old is not None:
                _copy_permissions(path, draft)
            write(file)
            _flush(file)
        if old is None:
            os.replace(draft, path)
        elif _is_shared(old, draft.stat()) or not _replaced(path, draft):
            _copy_over(path, draft)
    except _HalfCopied:
        raise
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    draft.unlink(missing_ok=True)


def write_elements(node: Node, file: Any, sep: str, format: str) -> None:
    """What `tofile` does, a slab at a time."""

    def write(opened: Any) -> None:
        np.empty(0, node.dtype).tofile(opened, sep, format)  # NumPy's own complaints
        for index, slab in enumerate(runtime.slabs(node) if node.size else ()):
            if index and sep:
                np.frombuffer(sep.encode(), np.uint8).tofile(opened)  # whether it was opened for text or for bytes
            slab.tofile(opened, sep, format)

    runtime.evaluate([node])
    save(file, node.nbytes, write)


def save(file: Any, size: int, write: Write) -> None:
    """Write about `size` bytes to a path or to an open file."""
    if not isinstance(file, str | bytes | os.PathLike):
        spare_readers(file)
        write(file)
        return
    try:
        write_file(path := os.fsdecode(file), write)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, f"cannot save {format_bytes(size)}: {error.strerror}", path) from None


def _copy_permissions(path: Path, draft: Path) -> None:
    """With its access list, without which a file's mode would give the whole group what only some users had."""
    shutil.copymode(path, draft)
    if sys.platform == "linux":
        with suppress(OSError):
            for name in os.listxattr(path):
                with suppress(OSError):
                    os.setxattr(draft, name, os.getxattr(path, name))


def _flush(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def _write_into_empty(path: Path, write: Write) -> None:
    """A pipe, a device, or a file that was made to be written, such as a temporary one that another process holds."""
    try:
        with open(path, "wb") as file:
            write(file)
    except BaseException:
        with suppress(OSError):
            os.truncate(path, 0)
        raise


def _new_draft(path: Path, exists: bool) -> Path:
    draft = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        draft.touch(exist_ok=False)
    except OSError:
        if not exists:
            raise
        descriptor, name = tempfile.mkstemp(".part", dir=folders.make_private(folders.spill_folder()))
        os.close(descriptor)
        return Path(name)
    return draft


def _is_shared(old: os.stat_result, new: os.stat_result) -> bool:
    """Whether a rename would leave another name or an open handle with the old content, or change the owner."""
    if old.st_nlink > 1 or (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        return True
    handles = 0
    with suppress(OSError):
        for name in os.listdir("/dev/fd"):
            with suppress(OSError):
                handles += os.path.samestat(os.fstat(int(name)), old)
    handles -= len(file_readers.readers_of(old))
    if handles <= 0:
        return False
    # Each memory map has a handle too. It is safer with the old file, unless later writes through it would be lost.
    maps = [region for region in file_readers.mapped_regions() if region.inode == old.st_ino]
    return handles > len(maps) or (new.st_size >= old.st_size and any(region.writes_through for region in maps))


def _replaced(path: Path, draft: Path) -> bool:
    """Windows refuses if the file is open or mapped, and Linux if it is mounted into a container."""
    try:
        os.replace(draft, path)
    except OSError:
        return False
    return True


def _copy_over(path: Path, draft: Path) -> None:
    with open(path, "r+b", buffering=0) as file, open(draft, "rb") as source:
        spare_readers(file)
        _overwrite(file, source)


@runtime.exclusive
def _overwrite(file: IO[bytes], source: IO[bytes]) -> None:
    """The length changes first: that is what a full disk refuses, and Windows for a mapped file."""
    old, new = (each.seek(0, os.SEEK_END) for each in (file, source))
    with interrupts.held:
        try:
            _copy(file, source, old, new)
        except OSError:
            file.truncate(old)
            raise
        if new < old:
            file.truncate(new)
        try:
            _copy(file, source, 0, min(old, new))
            _flush(file)
        except OSError as error:
            raise _HalfCopied(f"cannot finish writing {file.name}: {error}. Its content is in {source.name}") from None


def _copy(file: IO[bytes], source: IO[bytes], start: int, stop: int) -> None:
    file.seek(source.seek(start))
    for offset in range(start, stop, _COPIED_AT_ONCE):
        left = memoryview(source.read(min(_COPIED_AT_ONCE, stop - offset)))
        while left:
            left = left[file.write(left) :]
