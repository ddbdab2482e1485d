"""What clarray learns from the frames of the code that calls it. No other module reads frames.

They say where a message should point, which library asks for an array's values, and whether a call opens a block.
"""

import dis
import sys
from collections.abc import Iterator
from itertools import islice
from types import FrameType
from typing import Any

_INTERNAL = ("clarray", "contextlib", "functools")
_OPENINGS = (["BEFORE_WITH"], ["COPY", "LOAD_SPECIAL"])  # of a `with` block: until Python 3.13, and since


class Frame:
    """A call that is under way."""

    __slots__ = ("_frame",)

    def __init__(self, frame: FrameType) -> None:
        self._frame = frame

    @property
    def module(self) -> str:
        return module_of(self._frame)

    @property
    def package(self) -> str:
        return module_of(self._frame).partition(".")[0]

    @property
    def function(self) -> str:
        return self._frame.f_code.co_name

    @property
    def qualified_name(self) -> str:
        return self._frame.f_code.co_qualname

    @property
    def line(self) -> tuple[str, int]:
        """Its file, and the number of the line that runs."""
        return self._frame.f_code.co_filename, self._frame.f_lineno

    @property
    def is_handling(self) -> bool:
        """Whether it is inside a `try` or a `with`, and so could notice an exception."""
        code: Any = dis.Bytecode(self._frame.f_code)
        return any(each.start <= self._frame.f_lasti < each.end for each in code.exception_entries)

    def is_of(self, function: Any) -> bool:
        return self._frame.f_code is function.__code__

    def outwards(self) -> Iterator["Frame"]:
        """This frame, its caller, and so on."""
        frame: FrameType | None = self._frame
        while frame is not None:
            yield Frame(frame)
            frame = frame.f_back

    def parameter_holding(self, value: object, names: frozenset[str]) -> str | None:
        """Which of these parameters holds the value, if any."""
        code = self._frame.f_code
        for name in names.intersection(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]):
            if self._frame.f_locals.get(name) is value:
                return name
        return None

    def has_variable(self, name: str) -> bool:
        return name in self._frame.f_locals

    def variable(self, name: str) -> Any:
        return self._frame.f_locals.get(name)

    def may_be_calling(self, name: str) -> bool:
        """Whether it is in a call of compiled code, not in an operator or an assignment, and mentions this name."""
        code = self._frame.f_code
        return name in code.co_names and dis.opname[code.co_code[self._frame.f_lasti]].startswith(("CALL", "PRECALL"))

    def is_calling(self, name: str) -> bool:
        """Whether it is in a call of compiled code, which its source calls by this name."""
        if not self.may_be_calling(name):
            return False
        earlier = [each for each in dis.get_instructions(self._frame.f_code) if each.offset <= self._frame.f_lasti]
        starts = [each.positions and (each.positions.lineno, each.positions.col_offset) for each in earlier]
        return any(each.argval == name and start == starts[-1] for each, start in zip(earlier, starts, strict=True))

    def is_opening_a_block(self) -> bool:
        """Whether the result of the call that it is making goes straight to a `with` statement."""
        codes = memoryview(self._frame.f_code.co_code)[self._frame.f_lasti + 2 :: 2]
        following = list(islice((dis.opname[code] for code in codes if dis.opname[code] != "CACHE"), 2))
        return any(following[: len(opening)] == opening for opening in _OPENINGS)


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def caller(depth: int = 1) -> Frame:
    """The caller of the function that asks, or with more `depth` its callers. Compiled code has no frames."""
    called = sys._getframe(depth)
    return Frame(called.f_back or called)


def of_threads() -> dict[int, Frame]:
    """The innermost frame of each thread."""
    return {thread: Frame(frame) for thread, frame in sys._current_frames().items()}


def is_internal_call(depth: int = 1) -> bool:
    """Whether `caller(depth)` is clarray's own code. This is asked often, so it makes no objects."""
    frame = sys._getframe(depth).f_back
    return frame is not None and str(frame.f_globals.get("__name__")).startswith("clarray.")


def up_to_user(through: str = "") -> list[Frame]:
    """The frames from the function that asks to the innermost one outside clarray and `through`, which is the last."""
    found = []
    for frame in Frame(sys._getframe(1)).outwards():
        found.append(frame)
        if frame.package not in (*_INTERNAL, through):
            break
    return found
