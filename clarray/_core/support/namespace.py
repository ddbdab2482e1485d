"""The public names, for the modules on which they are built and which therefore cannot import them."""

from types import SimpleNamespace
from typing import TYPE_CHECKING

# `boundary.guard` fills it with the names of `clarray`, as they are before it wraps the functions among them.
if TYPE_CHECKING:
    import clarray as unguarded
else:
    unguarded = SimpleNamespace()

__all__ = ["unguarded"]
