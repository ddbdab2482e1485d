"""Choosing the backend that the option `device` names. No device is opened before it is needed."""

import threading
from collections.abc import Hashable
from functools import lru_cache

from clarray.backends.base import Backend, DeviceInfo
from clarray.backends.host.interpreter import INTERPRETER
from clarray.backends.support import errors, forks, options

_lock = threading.RLock()


def current_backend() -> Backend:
    forks.check_choice()
    return backend_for(options.current().device)


def backend_named(device: object) -> Backend:
    """For an argument that names one device. None is the default."""
    choice = options.current().device if device is None else options.parse("device", device)
    if device is not None and isinstance(choice, options.Several):
        raise ValueError(f"an array lives on one device, not on {device!r}: share work with clarray.config(device=...)")
    if choice != "numpy":
        forks.check_process()
    return backend_for(choice)


def usable() -> list[DeviceInfo]:
    forks.check_process()
    with _lock:
        from clarray.backends.opencl import discovery

        forks.watch()
        return [backend.info for backend in discovery.usable()]


@lru_cache(maxsize=64)
def backend_for(choice: Hashable) -> Backend:
    if choice == "numpy":
        return INTERPRETER
    with _lock:
        from clarray.backends.opencl import discovery

        forks.watch()
        if isinstance(choice, options.Several):
            from clarray.backends.opencl.multi.team import Team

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
