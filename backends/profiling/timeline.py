"""When things happened inside a profile."""

from time import perf_counter_ns
from typing import Literal, NamedTuple

from clarray.backends.base import Backend

Lane = Literal["kernels", "to device", "to host", "to disk", "compiles", "fallbacks"]

MOST_RECORDS = 100_000


class Span(NamedTuple):
    """Times are in nanoseconds."""

    lane: Lane
    label: str
    start: int
    end: int
    bytes: int = 0
    device: str = ""  # of a kernel, if the profile saw several


class DeviceTimes(NamedTuple):
    """A launch by its device's clock, whose origin is unknown."""

    clock: Backend
    sent: int  # by the host's clock, just before it was queued
    queued: int
    start: int
    end: int


class Timeline:
    """Keeps the first `MOST_RECORDS` spans and memory levels, so that a long profile stays small."""

    def __init__(self) -> None:
        self.origin = self.end = perf_counter_ns()
        self.is_cut_short = False
        self._spans: list[tuple[Backend | None, Span]] = []
        self._levels: list[tuple[int, int]] = []
        self._offsets: dict[Backend | None, int] = {None: 0}  # from each clock to the host's

    def add(self, span: Span, clock: Backend | None = None) -> None:
        if len(self._spans) < MOST_RECORDS:
            self._spans.append((clock, span))
        else:
            self.is_cut_short = True

    def add_launch(self, label: str, times: DeviceTimes) -> None:
        """The launch that was queued soonest after being sent aligns the two clocks best."""
        offset = times.sent - times.queued
        self._offsets[times.clock] = max(offset, self._offsets.get(times.clock, offset))
        self.add(Span("kernels", label, times.start, times.end), times.clock)

    def add_level(self, in_use: int) -> None:
        if self._levels and self._levels[-1][1] == in_use:
            return
        if len(self._levels) < MOST_RECORDS:
            self._levels.append((perf_counter_ns(), in_use))
        else:
            self.is_cut_short = True

    def spans(self) -> list[Span]:
        """In order, timed from the start of the profile."""
        devices = [clock for clock in self._offsets if clock is not None]
        names: dict[Backend | None, str] = {each: str(each.info) for each in devices if len(devices) > 1}
        shifted = ((span, self._offsets[clock] - self.origin, names.get(clock, "")) for clock, span in self._spans)
        spans = (span._replace(start=span.start + by, end=span.end + by, device=name) for span, by, name in shifted)
        return sorted(spans, key=lambda span: span.start)

    def levels(self) -> list[tuple[int, int]]:
        """Times, and the device memory in use from then on."""
        return [(time - self.origin, in_use) for time, in_use in self._levels]
