"""Refusing a driver in a process that was forked after its parent used it."""

import ctypes
import os
from functools import cache

from clarray.backends.support import errors, options

_forked_after_use = False


def _note_fork() -> None:
    global _forked_after_use
    _forked_after_use = True


@cache
def watch() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_note_fork)


def check_process() -> None:
    """Refuse to use a driver whose threads stayed behind in the parent process."""
    if _forked_after_use:
        raise errors.DeviceError(
            "this process was forked after its parent had used OpenCL, which drivers do not survive: "
            "start workers with multiprocessing.get_context('spawn')"
        )


def abandon_if_forked(owner: object) -> None:
    """In a forked process, never free this. Freeing queues and transfers waits for work that only the parent runs."""
    if _forked_after_use:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


def check_choice() -> None:
    """`check_process`, unless the interpreter is chosen."""
    if _forked_after_use and options.current().device != "numpy":
        check_process()
