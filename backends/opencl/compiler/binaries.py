"""Compiled programs on disk. Any trouble with the cache costs a rebuild and nothing else."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from clarray.backends.support import folders

LARGEST_CACHE_BYTES = 512 << 20
_PRUNE_ONE_IN = 32


def _folder() -> Path:
    return folders.cache_folder() / "kernels"


def key_of(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def _checksum(key: str, binary: bytes) -> bytes:
    return hashlib.sha256(key.encode() + binary).digest()


def has(key: str) -> bool:
    return os.path.exists(_folder() / key)


def load(key: str) -> bytes | None:
    """The stored binary, if it is whole: drivers may crash on one that is not."""
    path = _folder() / key
    try:
        content = folders.read_own(path)
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)
    checksum, binary = content[:32], content[32:]
    return binary if checksum == _checksum(key, binary) else None


def save(key: str, binary: bytes) -> None:
    with suppress(OSError):
        folder = folders.make_private(_folder())
        handle, name = tempfile.mkstemp(dir=folder, suffix=".part")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(_checksum(key, binary) + binary)
            os.replace(name, folder / key)
        finally:
            Path(name).unlink(missing_ok=True)
        if int(key, 16) % _PRUNE_ONE_IN == 0:
            prune()


def save_failed_source(key: str, source: str) -> Path | None:
    with suppress(OSError):
        path = folders.make_private(_folder()) / f"failed-{key[:16]}.cl"
        path.write_text(source)
        return path
    return None


def prune() -> None:
    """Delete the entries that were used longest ago, down to the size limit."""
    entries, total = [], 0
    for path in _folder().iterdir():
        with suppress(FileNotFoundError):  # another process has renamed or deleted it
            entries.append((path.stat(), path))
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > LARGEST_CACHE_BYTES:
            path.unlink(missing_ok=True)
