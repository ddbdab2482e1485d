"""Counting what the device does inside a `profile` block."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from time import perf_counter_ns
from typing import Literal, Self

from clarray.backends.base import Backend, DeviceInfo
from clarray.backends.profiling.timeline import DeviceTimes, Lane, Span, Timeline
from clarray.ops.ir.sizes import format_bytes

Counter = Literal["plans", "compiles", "flops", "bytes_to_device", "bytes_to_host", "bytes_to_disk", "fallbacks"]

_MOST_UNTIMED = 4096
_MOMENTS: dict[Counter, tuple[Lane, str]] = {
    "fallbacks": ("fallbacks", "host fallback"),
    "bytes_to_disk": ("to disk", "spill to disk"),
}
_UNWATCHED = nullcontext()

_lock = threading.Lock()  # devices that share a step count from a thread each


class Profile:
    """What the calling thread had the device do inside a `with clarray.profile()` block.

    Work counts when it runs, not when it is recorded: evaluate or read results inside the block.
    """

    def __init__(self) -> None:
        self.launches = 0
        self.plans = 0
        self.compiles = 0
        self.compile_seconds = 0.0
        self.flops = 0
        self.bytes_to_device = 0
        self.bytes_to_host = 0
        self.bytes_to_disk = 0
        self.peak_device_bytes = 0
        self.largest_buffer = 0
        self.fallbacks = 0
        self._seconds: dict[str, float] = {}
        self._launches: dict[Backend, int] = {}
        self._untimed: list[tuple[str, Callable[[], DeviceTimes]]] = []
        self._timeline = Timeline()

    def __enter__(self) -> Self:
        _active.set((*_active.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        self._timeline.end = perf_counter_ns()
        _active.set(tuple(profile for profile in _active.get() if profile is not self))

    @property
    def kernel_seconds(self) -> dict[str, float]:
        """Device time by kernel, longest first. Reading it waits for those kernels."""
        self._read_clocks(len(self._untimed))
        return dict(sorted(self._seconds.items(), key=lambda item: -item[1]))

    @property
    def launches_by_device(self) -> dict[DeviceInfo, int]:
        """How many kernels ran on each device. Reading it waits for them."""
        self._read_clocks(len(self._untimed))
        return {backend.info: launches for backend, launches in self._launches.items()}

    def _read_clocks(self, count: int) -> None:
        for label, times in [(label, read_times()) for label, read_times in self._untimed[:count]]:
            self._seconds[label] = self._seconds.get(label, 0.0) + (times.end - times.start) * 1e-9
            self._launches[times.clock] = self._launches.get(times.clock, 0) + 1
            self._timeline.add_launch(label, times)
        del self._untimed[:count]

    def __repr__(self) -> str:
        lines = [
            f"Profile: {self.launches} launches, {self.flops:.3g} flops, {self.fallbacks} fallbacks",
            f"  {self.plans} plans, {self.compiles} compiles, {self.compile_seconds:.2f} s of waiting for the compiler",
            f"  moved {format_bytes(self.bytes_to_device)} to the device, {format_bytes(self.bytes_to_host)} "
            f"to the host, {format_bytes(self.bytes_to_disk)} to disk",
            f"  peak {format_bytes(self.peak_device_bytes)}, largest buffer {format_bytes(self.largest_buffer)}",
        ]
        lines += [f"  {seconds * 1e3:10.3f} ms  {label[:80]}" for label, seconds in self.kernel_seconds.items()]
        if len(self._launches) > 1:
            lines += [f"  {launches} launches on {device}" for device, launches in self.launches_by_device.items()]
        return "\n".join(lines)


_active: ContextVar[tuple[Profile, ...]] = ContextVar("clarray_profiles", default=())
active = _active.get
# Gives a block that goes round each wait for the compiler. Unlike a profile, it does not slow launches.
around_compiling: ContextVar[Callable[[], AbstractContextManager[None]]] = ContextVar(
    "clarray_around_compiling", default=nullcontext
)


def count(counter: Counter, amount: int = 1) -> None:
    for profile in active():
        with _lock:
            setattr(profile, counter, getattr(profile, counter) + amount)
        if counter in _MOMENTS:
            now = perf_counter_ns()
            profile._timeline.add(Span(*_MOMENTS[counter], now, now, amount * (counter == "bytes_to_disk")))


def transfer(lane: Lane, size: int) -> AbstractContextManager[None]:
    """Count a copy for this thread's profiles. Any thread may enter the result, once, to time the copy."""
    if not (profiles := active()):
        return _UNWATCHED
    count("bytes_to_device" if lane == "to device" else "bytes_to_host", size)
    return _timed(profiles, lane, size)


@contextmanager
def _timed(profiles: tuple[Profile, ...], lane: Lane, size: int) -> Iterator[None]:
    start = perf_counter_ns()
    yield
    span = Span(lane, f"copy {lane}", start, perf_counter_ns(), size)
    for profile in profiles:
        profile._timeline.add(span)


@contextmanager
def compiling(kernel: str) -> Iterator[None]:
    """Time a wait for the compiler."""
    start = perf_counter_ns()
    try:
        with around_compiling.get()():
            yield
    finally:
        end = perf_counter_ns()
        for profile in active():
            with _lock:
                profile.compile_seconds += (end - start) * 1e-9
            profile._timeline.add(Span("compiles", f"compile {kernel}", start, end))


def note_memory(in_use: int, new_buffer: int = 0) -> None:
    for profile in active():
        profile.peak_device_bytes = max(profile.peak_device_bytes, in_use)
        profile.largest_buffer = max(profile.largest_buffer, new_buffer)
        profile._timeline.add_level(in_use)


def note_launch(label: str, read_times: Callable[[], DeviceTimes]) -> None:
    for profile in active():
        with _lock:
            profile.launches += 1
            profile._untimed.append((label, read_times))
            if len(profile._untimed) > _MOST_UNTIMED:
                profile._read_clocks(_MOST_UNTIMED // 2)
