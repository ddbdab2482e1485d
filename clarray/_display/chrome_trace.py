"""A timeline in the Trace Event format, which Perfetto and chrome://tracing read."""

from typing import Any

from clarray.backends.profiling.timeline import Timeline


def trace(timeline: Timeline) -> dict[str, Any]:
    events: list[dict[str, Any]] = [{"ph": "M", "name": "process_name", "args": {"name": "clarray"}}]
    # Spans of one thread must nest, so transfers that overlap get a thread each.
    threads: dict[tuple[str, int], int] = {}
    busy_until: dict[tuple[str, int], int] = {}
    for lane, label, start, end, size, device in timeline.spans():
        name = f"{lane} on {device}" if device else lane
        track = next((name, k) for k in range(len(threads) + 1) if busy_until.get((name, k), start) <= start)
        if track not in threads:
            threads[track] = len(threads) + 1
            events.append({"ph": "M", "name": "thread_name", "tid": threads[track], "args": {"name": name}})
        busy_until[track] = end
        kind = {"ph": "i", "s": "t"} if start == end and lane != "kernels" else {"ph": "X", "dur": (end - start) / 1e3}
        arguments = {"bytes": size} if size else {}
        events.append({**kind, "name": label, "cat": lane, "tid": threads[track], "ts": start / 1e3, "args": arguments})
    events += (
        {"ph": "C", "name": "device memory", "ts": time / 1e3, "args": {"bytes": in_use}}
        for time, in_use in timeline.levels()
    )
    return {
        "traceEvents": [{"pid": 1, "tid": 0, **event} for event in events],
        "otherData": {"cut short": timeline.is_cut_short},
    }
