"""clarray's own exceptions and warnings, and where they point."""

import warnings

from clarray.backends.support import frames


class DeviceError(RuntimeError):
    """The OpenCL driver failed. The message says in what, and what may cure it."""

    __module__ = "clarray"


class HostFallbackWarning(UserWarning):
    """Work ran in NumPy on the host, because the device cannot do it."""

    __module__ = "clarray"


def warn(message: str, category: type[Warning], through: str = "") -> None:
    """Warn at the user's line, which may have called clarray `through` another package."""
    warnings.warn(message, category, stacklevel=len(frames.up_to_user(through)))
