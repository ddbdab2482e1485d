"""Taking turns with other threads, and with other processes."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from clarray.backends.support import folders

runtime = threading.RLock()  # under which graphs are planned and run


@contextmanager
def runtime_released() -> Iterator[None]:
    """Let other threads run graphs, unless this one holds the lock twice, as it does where nothing may come between."""
    with ExitStack() as stack:
        with suppress(RuntimeError):  # the trial of a device runs without it
            runtime.release()
            stack.callback(_reacquire)
        yield


def _reacquire() -> None:
    """Even after Ctrl-C, since the callers count on having it."""
    try:
        runtime.acquire()
    except KeyboardInterrupt:
        if not runtime._is_owned():  # type: ignore[attr-defined]
            _reacquire()
        raise


@contextmanager
def in_turn(path: Path, seconds: float) -> Iterator[bool]:
    """Hold a lock on this file, for work that is wasteful but harmless to do twice.

    It goes on without the lock after so many seconds, or where files cannot be locked.
    Gives False if another process has the lock.
    """
    with ExitStack() as stack:
        is_free = True
        with suppress(OSError):
            folders.make_private(path.parent)
            handle = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
            stack.callback(os.close, handle)
            deadline = time.monotonic() + seconds
            while not (is_free := _try_lock(handle)) and time.monotonic() < deadline:
                time.sleep(0.05)
        yield is_free


def _try_lock(handle: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(handle, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
