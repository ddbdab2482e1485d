"""clarray's own exceptions and warnings, and where they point."""

import warnings
from types import FrameType

from clarray.backends.support import frames


class DeviceError(RuntimeError):
    """The OpenCL driver failed. The message says in what, and what may cure it."""

    __module__ = "clarray"


class HostFallbackWarning(UserWarning):
    """Work ran in NumPy on the host, because the device cannot do it."""

    __module__ = "clarray"


def user_frame() -> tuple[FrameType, int]:
    """The innermost frame outside clarray, and how many frames it lies above the caller."""
    path = frames.up_to_user()
    return path[-1]._frame, len(path) - 2


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line."""
    warnings.warn(message, category, stacklevel=len(frames.up_to_user()))
