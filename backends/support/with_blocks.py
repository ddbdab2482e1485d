"""Telling `with f():` from a plain `f()`, from inside `f`."""

import dis
from itertools import islice
from types import FrameType

_OPENINGS = (["BEFORE_WITH"], ["COPY", "LOAD_SPECIAL"])  # until Python 3.13, and since


def is_opening_one(caller: FrameType) -> bool:
    """Whether the result of the call that this frame is making goes straight to a `with` statement."""
    codes = memoryview(caller.f_code.co_code)[caller.f_lasti + 2 :: 2]
    following = list(islice((dis.opname[code] for code in codes if dis.opname[code] != "CACHE"), 2))
    return any(following[: len(opening)] == opening for opening in _OPENINGS)
