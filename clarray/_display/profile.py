"""A profile as a timeline, with the kernels that took longest below."""

from collections.abc import Iterator, Mapping
from math import floor, log10
from typing import get_args

from clarray._display.markup import Content, counted, dim, flops, frame, picture, row, shortened, tag
from clarray.backends.profiling import Profile
from clarray.backends.profiling.timeline import Lane, Span
from clarray.ops.ir.sizes import format_bytes

_LEFT, _WIDTH, _RIGHT = 76, 680, 24
_LANE, _GAP, _MEMORY = 22, 4, 56
_KERNEL_COLOURS = ("blue", "orange", "green", "purple", "red")
_MOST_KERNELS_LISTED = 10


def _duration(nanoseconds: float) -> str:
    power = min(int(log10(max(nanoseconds, 1))) // 3, 3)
    return f"{float(f'{nanoseconds / 1000**power:.3g}'):g} {('ns', 'µs', 'ms', 's')[power]}"


def html(profile: Profile) -> str:
    seconds, timeline = profile.kernel_seconds, profile._timeline
    spans, levels = timeline.spans(), timeline.levels()
    total = max(timeline.end - timeline.origin, *(span.end for span in spans), *(time for time, _ in levels), 1)
    colours = dict(zip(seconds, _KERNEL_COLOURS, strict=False))
    heading = row(
        tag("b", "Profile"),
        tag("span", _duration(total)),
        tag("span", counted(profile.launches, "launch", "launches")),
        tag("span", counted(profile.plans, "plan")),
        tag("span", counted(profile.compiles, "compile")),
        dim(f"{_duration(profile.compile_seconds * 1e9)} waiting for the compiler") if profile.compiles else "",
        tag("span", flops(profile.flops)) if profile.flops else "",
        tag("span", counted(profile.fallbacks, "host fallback"), css="chip red") if profile.fallbacks else "",
    )
    traffic = row(
        dim(f"{format_bytes(profile.bytes_to_device)} to the device"),
        dim(f"{format_bytes(profile.bytes_to_host)} to the host"),
        dim(f"{format_bytes(profile.bytes_to_disk)} to disk") if profile.bytes_to_disk else "",
        dim(f"peak memory {format_bytes(profile.peak_device_bytes)}"),
    )
    if not spans:
        return frame(heading, row(dim("Nothing ran on a device. Work counts when it is evaluated or read.")))
    note = row(dim("The timeline shows only the start of this profile.")) if timeline.is_cut_short else ""
    return frame(heading, traffic, _chart(spans, levels, total, colours), note, _table(seconds, colours))


def _x(time: float, total: int) -> float:
    return _LEFT + _WIDTH * time / total


def _chart(spans: list[Span], levels: list[tuple[int, int]], total: int, colours: Mapping[str, str]) -> Content:
    parts, top = [], 0
    for lane in get_args(Lane):
        for device in sorted({span.device for span in spans if span.lane == lane}):
            own = [span for span in spans if (span.lane, span.device) == (lane, device)]
            name = shortened(device.partition(" (")[0], 10) or lane
            parts += [_band(name, top, _LANE), _bars(own, top, total, colours)]
            top += _LANE + _GAP
    parts += [_band("memory", top, _MEMORY), _memory(levels, top, total)]
    bottom = top + _MEMORY
    return picture(_LEFT + _WIDTH + _RIGHT, bottom + 22, "Timeline", _ticks(bottom, total), parts)


def _band(name: str, top: int, height: int) -> Content:
    return [
        tag("rect", css="band", x=_LEFT, y=top, width=_WIDTH, height=height),
        tag("text", name, x=_LEFT - 8, y=top + height // 2 + 4, text_anchor="end"),
    ]


def _ticks(bottom: int, total: int) -> Iterator[Content]:
    unit = 10 ** max(floor(log10(total / 8)), 0)
    step = next(unit * factor for factor in (1, 2, 5, 10) if total <= 8 * unit * factor)
    for time in range(0, total + 1, step):
        x = _x(time, total)
        yield tag("line", css="rule", x1=x, x2=x, y1=0, y2=bottom + 4)
        yield tag("text", _duration(time) if time else "0", css="dim", x=x, y=bottom + 17, text_anchor="middle")


def _bars(spans: list[Span], top: int, total: int, colours: Mapping[str, str]) -> Iterator[Content]:
    """One bar for the spans that start in each pixel, named after the longest."""
    by_pixel: dict[int, list[Span]] = {}
    for span in spans:
        by_pixel.setdefault(int(_x(span.start, total)), []).append(span)
    for group in by_pixel.values():
        longest = max(group, key=lambda span: span.end - span.start)
        length = longest.end - longest.start
        facts = [_duration(length)] * bool(length) + [format_bytes(longest.bytes)] * bool(longest.bytes)
        words = " · ".join([longest.label, *facts]) + f" (and {len(group) - 1} more)" * (len(group) > 1)
        left, right = _x(group[0].start, total), _x(max(span.end for span in group), total)
        colour = colours.get(longest.label, "grey") if longest.lane == "kernels" else "grey"
        width = max(right - left - 0.5, 1.5)
        yield tag("rect", tag("title", words), css=f"solid {colour}", x=left, y=top + 2, width=width, height=_LANE - 4)


def _memory(levels: list[tuple[int, int]], top: int, total: int) -> Content:
    peak = max((in_use for _, in_use in levels), default=0)
    if not peak:
        return ""
    by_pixel: dict[int, list[float]] = {}
    for time, in_use in levels:
        by_pixel.setdefault(int(_x(time, total)), []).append(top + _MEMORY - (_MEMORY - 18) * in_use / peak)
    outline = "".join(f"H{x}V{min(ys):.1f}V{ys[-1]:.1f}" for x, ys in by_pixel.items())
    return [
        tag("path", css="box grey", d=f"M{_LEFT} {top + _MEMORY}{outline}H{_LEFT + _WIDTH}V{top + _MEMORY}z"),
        tag("text", f"peak {format_bytes(peak)}", css="dim", x=_LEFT + 4, y=top + 13),
    ]


def _table(seconds: Mapping[str, float], colours: Mapping[str, str]) -> Content:
    if not seconds:
        return ""
    listed = [*seconds.items()]
    if len(rest := listed[_MOST_KERNELS_LISTED:]) > 1:
        listed[_MOST_KERNELS_LISTED:] = [(f"{len(rest)} others", sum(time for _, time in rest))]
    total = sum(seconds.values()) or 1
    rows = (
        tag(
            "tr",
            tag("td", shortened(label, 70), css=f"left code key {colours.get(label, 'grey')}", title=label),
            tag("td", _duration(time * 1e9)),
            tag("td", f"{time / total:.0%}"),
        )
        for label, time in listed
    )
    head = tag("tr", tag("th", "kernel", css="left"), tag("th", "time"), tag("th", "share"))
    return tag("div", tag("table", tag("thead", head), tag("tbody", rows)), css="scroll")
