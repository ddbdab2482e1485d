"""Tracebacks of bad input end near the user's line. `python -X dev` keeps them whole."""

import sys
from types import TracebackType

from clarray.backends.support import frames

# What bad input raises. Other errors are likelier to be clarray's own fault, whose report needs every frame.
BAD_INPUT = (ArithmeticError, IndexError, MemoryError, TypeError, ValueError)


def _package(entry: TracebackType) -> str:
    return frames.Frame(entry.tb_frame).package


def shorten(error: BaseException) -> None:
    """For a handler that then says `raise`. Of clarray's frames and NumPy's, only clarray's innermost stays.

    So does everything from the first frame of other code, such as a function that the user passed in.
    """
    innermost, entry = None, error.__traceback__
    while entry is not None and (package := _package(entry)) in ("clarray", "contextlib", "numpy"):
        innermost, entry = entry if package == "clarray" else innermost, entry.tb_next
    if innermost is not None and not sys.flags.dev_mode:
        innermost.tb_next, error.__traceback__ = entry, innermost
