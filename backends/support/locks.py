"""Taking turns with other processes, where doing the same work twice is wasteful but does no harm."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from clarray.backends.support import folders


@contextmanager
def in_turn(path: Path, seconds: float) -> Iterator[bool]:
    """Hold a lock on this file. Go on without it after so many seconds, or where files cannot be locked.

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
