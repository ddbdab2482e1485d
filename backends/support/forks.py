"""Refusing a driver in a process that was forked after its parent used it."""

import ctypes
import gc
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
    """In a forked process that is about to exit, never free this, nor any of pyopencl's objects.

    Freeing them calls the driver, which may wait for work that only the parent runs, or touch memory that only it has.
    """
    if _forked_after_use:
        for each in (owner, *_driver_objects()):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))


def _driver_objects() -> list[object]:
    """The collector tracks neither them nor containers that hold only such objects, so those are opened too."""
    found, items = [], gc.get_referents(*gc.get_objects())
    while items:
        kinds = {kind for kind in set(map(type, items)) if str(kind.__module__).partition(".")[0] == "pyopencl"}
        found += [each for each in items if type(each) in kinds]
        items = gc.get_referents(*[each for each in items if type(each) in (dict, tuple) and not gc.is_tracked(each)])
    return found


def check_choice() -> None:
    """`check_process`, unless the interpreter is chosen."""
    if _forked_after_use and options.current().device != "numpy":
        check_process()
