"""Announcing work that runs on the host."""

from clarray.backends import profiling
from clarray.backends.support import errors, options


def announce(what: str, reason: str = "has no device implementation", through: str = "") -> None:
    """Count a host fallback, and warn or raise as the option `fallback` says."""
    mode = options.current().fallback
    if mode == "raise":
        raise errors.HostFallbackWarning(f"{what} {reason}, and fallback='raise' forbids running it in NumPy")
    profiling.count("fallbacks")
    if mode == "warn":
        errors.warn(f"{what} {reason}, so it runs in NumPy on the host", errors.HostFallbackWarning, through)
