"""Choosing the backend that the option `device` names. No device is opened before it is needed."""

import os
import threading
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from clarray.backends import errors, options
from clarray.backends.base import Backend
from clarray.backends.interpreter import INTERPRETER

if TYPE_CHECKING:
    from clarray.backends.opencl.traits import Traits

_lock = threading.RLock()
_forked_after_use = False


def _note_fork() -> None:
    global _forked_after_use
    _forked_after_use = True


@cache
def _watch_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_note_fork)


def check_process() -> None:
    """Refuse to use a driver whose threads stayed behind in the parent process."""
    if _forked_after_use:
        raise errors.DeviceError(
            "this process was forked after its parent had used OpenCL, which drivers do not survive: "
            "start workers with multiprocessing.get_context('spawn')"
        )


def current_backend() -> Backend:
    choice = options.current().device
    if choice != "numpy":
        check_process()
    return backend_for(choice)


def usable_traits() -> "list[Traits]":
    check_process()
    with _lock:
        from clarray.backends.opencl import discovery

        _watch_forks()
        return [backend.device.traits for backend in discovery.usable()]


@lru_cache(maxsize=64)
def backend_for(choice: str | int | None) -> Backend:
    if choice == "numpy":
        return INTERPRETER
    with _lock:
        from clarray.backends.opencl import discovery

        _watch_forks()
        if (backend := discovery.choose(choice)) is not None:
            return backend
        if choice is not None:
            raise ValueError(discovery.explain_no_match(choice))
        problem = discovery.explain_no_device()
    if options.current().fallback == "raise":
        raise errors.DeviceError(problem)
    if options.current().fallback == "warn":
        errors.warn(f"{problem}\nclarray goes on with its NumPy interpreter.", errors.HostFallbackWarning)
    return INTERPRETER
