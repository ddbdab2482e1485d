"""What the rewritten code calls. A site is a place where a region may start.

This module runs for every statement, and before the script has imported NumPy, so it does little.
"""

import math
import os
import sys
from functools import cache
from time import perf_counter
from types import FrameType, SimpleNamespace
from typing import Any, TypeVar

from clarray._startup import import_alone
from clarray.accel import definitions
from clarray.accel.definitions import Definition

_QUICK_SECONDS = 1e-3  # a statement that takes less cannot pay for a trip to the device
_SLOW_SECONDS = 0.05
_QUICK_RUNS = 20  # of a body, after which its gate closes
_LARGEST_FIRST_SCALE, _LARGEST_SCALE = 2, 10  # a statement that took longer still was probably kept waiting
_PATIENCE = 50  # a site that took so many times as long as a look at it is looked at again


class _Settings:
    is_on = True
    is_forced = False
    device: str | None = None
    device_name = ""


class _Ledger:
    """Starting the device and loading kernels are paid for by time that was saved, or could have been."""

    FORGONE_SHARE = 0.4

    def __init__(self) -> None:
        self.began = self.counted_until = perf_counter()
        self.balance = 0.0
        self.looking_seconds = 0.0
        self.last_setup = 0.0  # when one last ended. A statement that was running then has not shown its usual time


class Tally:
    runs = last_line = bytes_up = bytes_down = 0
    seconds = expected = 0.0
    reason = "it ran too often, or too briefly, to be looked at"


settings, ledger = _Settings(), _Ledger()
every_site: list["Site"] = []
_closed: list["Gate"] = []
# What a region leaves for its frame, which takes it all before it runs any of the user's code.
_left: dict[FrameType, dict[Any, Any]] = {}


def _leave_to_numpy_after_fork() -> None:
    """A driver does not survive a fork, and workers that each opened the device would crowd it."""
    settings.is_on = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_numpy_after_fork)


def clear_tallies() -> None:
    for site in every_site:
        site.on_host, site.on_device = Tally(), Tally()


class Gate:
    """Chooses between a body with sites and the plain one. It closes when the body is quick, so that stays quick."""

    __slots__ = ("is_open", "quick_steps", "size")
    is_top_level = False

    def __init__(self) -> None:
        self.is_open, self.quick_steps, self.size = True, 0, 0

    def count_step(self) -> None:
        self.quick_steps += 1
        if self.quick_steps > _QUICK_RUNS * self.size and self.is_open:
            self.is_open = False
            _closed.append(self)

    def __reduce__(self) -> Any:
        """Code that is pickled runs plain."""
        return SimpleNamespace, (), {"is_open": False}


class TopLevel(Gate):
    """The next statement of a script may bring larger arrays to the functions that it calls."""

    is_top_level = True

    def count_step(self) -> None:
        _reopen_gates()


def _reopen_gates() -> None:
    closed, _closed[:] = _closed[:], []
    for gate in closed:
        gate.is_open, gate.quick_steps = True, (_QUICK_RUNS - 2) * gate.size


@cache
def _offloading() -> Any:
    """It imports NumPy, so it must wait until the script has, which may first set variables such as OMP_NUM_THREADS."""
    return import_alone("clarray.accel.offloading")


def _is_debugged() -> bool:
    """A region would pass over breakpoints. This also tells pdb not to step into sites."""
    tracer, monitoring = sys.gettrace(), getattr(sys, "monitoring", None)  # the second is new in Python 3.12
    callback = tracer or sys._getframe(2).f_trace  # from Python 3.14, pdb sets only the frame's
    if hasattr(debugger := getattr(callback, "__self__", None), "is_skipped_module"):
        debugger.skip = {*(debugger.skip or ()), __name__}  # type: ignore[union-attr]
    return not settings.is_forced and bool(tracer or (monitoring and monitoring.get_tool(monitoring.DEBUGGER_ID)))


def _take(frame: FrameType, key: object) -> tuple[Any, ...]:
    left = _left.get(frame, {})
    if key not in left:
        return ()
    if len(left) == 1:
        del _left[frame]
    return (left.pop(key),)


class Site:
    following: "Site | None" = None
    ends_function = False
    # When to look at it again.
    looks = failures = 0
    next_look = barred_until = pause = look_seconds = stake = 0.0
    # How the estimates of its time compare with the clock.
    host_scale = device_scale = 1.0
    was_left_to_be_timed = calls_compiled_code = False
    successes = timings = 0
    least_seconds = math.inf
    # Of the run in NumPy that is under way.
    started = looked_before = estimate = forgone_share = 0.0

    def __init__(self, node: Any, filename: str, gate: Gate, function: Definition | None, is_protected: bool) -> None:
        self.node, self.filename, self.gate = node, filename, gate
        self.function, self.is_protected = function, is_protected
        self.on_host, self.on_device = Tally(), Tally()
        gate.size += 1
        every_site.append(self)

    def __reduce__(self) -> Any:
        return SimpleNamespace, ()

    def offloaded(self, *operands: Any) -> bool:
        """Whether a region has done this site's work: one that starts here, or an earlier one."""
        if _left and _take(sys._getframe(1), self):
            return True
        self.gate.count_step()
        if perf_counter() >= self.next_look and "numpy" in sys.modules and settings.is_on and not _is_debugged():
            left = _offloading().offload(self, sys._getframe(1), operands)
            if left is not None:
                self._leave(left)
                return True
        if operands:
            self._leave({(self, index): each for index, each in enumerate(operands)})
        self.started, self.looked_before = perf_counter(), ledger.looking_seconds
        return False

    @staticmethod
    def _leave(values: dict[Any, Any]) -> None:
        if values:
            _left.setdefault(sys._getframe(2), {}).update(values)

    def finished(self, value: Any = None) -> Any:
        """NumPy has done this site's work."""
        now = perf_counter()
        seconds = now - self.started - (ledger.looking_seconds - self.looked_before)
        self.least_seconds = min(self.least_seconds, seconds)
        self.on_host.runs += 1
        self.on_host.seconds += seconds
        if self.estimate and seconds > 0 and ledger.last_setup < self.started:
            most = _LARGEST_SCALE if self.timings else _LARGEST_FIRST_SCALE
            scale = min(seconds / self.estimate, math.inf if self.calls_compiled_code else most)
            # Much can delay a run, as new memory does the first, and nothing can hurry it.
            self.host_scale = min(scale, math.sqrt(scale * self.host_scale)) if self.timings else scale
            self.timings += 1
        self.estimate = 0.0
        if self.forgone_share:
            ledger.balance += ledger.FORGONE_SHARE * self.forgone_share * min(seconds, now - ledger.counted_until)
            ledger.counted_until = now
        if seconds > _QUICK_SECONDS or self.forgone_share:
            self.gate.quick_steps = 0
            if seconds > _PATIENCE * self.look_seconds:
                self.next_look = self.barred_until
            if seconds > _SLOW_SECONDS:
                _reopen_gates()
        return value

    def take(self, name: str) -> tuple[Any, ...]:
        """The variable's new value, if it has one."""
        return _take(sys._getframe(1), name)

    def ended_by(self, keyword: str) -> bool:
        return bool(_take(sys._getframe(1), (self, keyword)))

    def has_result(self) -> bool:
        return (self, "result") in _left.get(sys._getframe(1), ())

    def result(self) -> Any:
        return _take(sys._getframe(1), (self, "result"))[0]


AnySite = TypeVar("AnySite", bound=Site)


class Statement(Site):
    """Its region is the statement, and as many of those that follow as gain from it."""


class Expression(Site):
    def operand(self, index: int) -> Any:
        return _take(sys._getframe(1), (self, index))[0]


class Loop(Site):
    """Its region is the iteration that begins, and many of those that follow."""

    gap = 0  # how many iterations came before one that could not run on the device
    has_reached_gap = False
    iterations = 0  # so far
    running: tuple[int, Any] = (0, None)  # the id of the frame that last entered a `for` loop, and its iterator

    def finished(self, value: Any = None) -> Any:
        self.iterations += 1
        return super().finished(value)

    def over(self, iterable: Any) -> Any:
        """What a `for` loop iterates over. The iterators of plain sequences are kept, to see what is left in them."""
        is_array = type(iterable) is getattr(sys.modules.get("numpy"), "ndarray", None) and iterable.ndim
        if not self.gate.is_open or not (is_array or type(iterable) in (range, list, tuple, enumerate)):
            self.running = (0, None)
            return iterable
        self.running = (id(sys._getframe(1)), iterator := iter(iterable))
        return iterator


def runs_users_code(frame: FrameType | None) -> bool:
    """Whether the user's code is on this stack."""
    while frame is not None and not definitions.is_users(frame.f_code):
        frame = frame.f_back
    return frame is not None
