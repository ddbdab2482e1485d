"""h5py lets one thread at a time into HDF5, and keeps that lock while it calls other code.

So clarray can be entered with the lock held, as by `dataset[...] = array` or within `visititems`, and may then have to
read another dataset.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

_NOTHING = nullcontext()


def _lock() -> Any:
    return getattr(sys.modules.get("h5py._objects"), "phil", None)


def is_held() -> bool:
    """By this thread, which then must not wait for one that may read HDF5."""
    lock = _lock()
    return lock is not None and lock._is_owned()


def behind(other: "threading.RLock") -> AbstractContextManager[None]:
    """If this thread holds h5py's lock, take `other` too, whose owner may be waiting for h5py's."""
    return _taking(other) if is_held() else _NOTHING


@contextmanager
def _taking(other: "threading.RLock") -> Iterator[None]:
    if not other.acquire(blocking=False):
        depth = 0
        try:
            while is_held():
                _lock().release()
                depth += 1
            other.acquire()
        finally:
            for _ in range(depth):
                _lock().acquire()
    try:
        yield
    finally:
        other.release()
