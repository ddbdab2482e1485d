"""Choosing the backend that the option `device` names. No device is opened before it is needed."""

import os
import threading
from collections.abc import Hashable
from functools import cache, lru_cache

from clarray.backends import errors, options
from clarray.backends.base import Backend, DeviceInfo
from clarray.backends.interpreter import INTERPRETER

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


def check_choice() -> None:
    """`check_process`, unless the interpreter is chosen."""
    if _forked_after_use and options.current().device != "numpy":
        check_process()


def current_backend() -> Backend:
    if _forked_after_use:
        check_choice()
    return backend_for(options.current().device)


def backend_named(device: object) -> Backend:
    """For an argument that names one device. None is the default."""
    choice = options.current().device if device is None else options.parse("device", device)
    if device is not None and isinstance(choice, options.Several):
        raise ValueError(f"an array lives on one device, not on {device!r}: share work with clarray.config(device=...)")
    if choice != "numpy":
        check_process()
    return backend_for(choice)


def usable() -> list[DeviceInfo]:
    check_process()
    with _lock:
        from clarray.backends.opencl import discovery

        _watch_forks()
        return [backend.info for backend in discovery.usable()]


@lru_cache(maxsize=64)
def backend_for(choice: Hashable) -> Backend:
    if choice == "numpy":
        return INTERPRETER
    with _lock:
        from clarray.backends.opencl import discovery

        _watch_forks()
        if isinstance(choice, options.Several):
            from clarray.backends.opencl.team import Team

            return Team([backend_for(each) for each in choice.devices], choice.shares)
        if not isinstance(choice, str | int | None):
            return discovery.adopt(choice)
        if (backend := discovery.choose(choice)) is not None:
            for refusal in discovery.passed_over(backend) if choice is None else ():
                errors.warn(f"{refusal}. clarray uses {backend.name}.", RuntimeWarning)
            return backend
        if choice is not None:
            raise ValueError(discovery.explain_no_match(choice))
        problem = discovery.explain_no_device()
    if options.current().fallback == "raise":
        raise errors.DeviceError(problem)
    if options.current().fallback == "warn":
        errors.warn(f"{problem}\nclarray goes on with its NumPy interpreter.", errors.HostFallbackWarning)
    return INTERPRETER
