"""clarray's own exceptions and warnings, and where they point."""

import sys
import warnings
from types import FrameType


class DeviceError(RuntimeError):
    """The OpenCL driver failed. The message says in what, and what may cure it."""

    __module__ = "clarray"


class HostFallbackWarning(UserWarning):
    """Work ran in NumPy on the host, because the device cannot do it."""

    __module__ = "clarray"


_INTERNAL = ("clarray", "contextlib", "functools")


def user_frame() -> tuple[FrameType, int]:
    """The innermost frame outside clarray, and how many frames it lies above the caller."""
    frame, depth = sys._getframe(1), 0
    while frame.f_back is not None and frame.f_globals.get("__name__", "").partition(".")[0] in _INTERNAL:
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line."""
    warnings.warn(message, category, stacklevel=user_frame()[1] + 1)
