"""Deciding when and where arrays are computed, and seeing what that takes."""

import json
import os
from dataclasses import replace
from typing import Any, Self

import numpy as np

from clarray._core.values.handle import Handle
from clarray.backends import profiling, runtime
from clarray.backends.base import DeviceInfo
from clarray.backends.runtime import placements, selection
from clarray.backends.support import frames, options
from clarray.ops.ir.dtypes import HostArray
from clarray.ops.ir.node import Node
from clarray.ops.ir.placement import Placement
from clarray.ops.plan import Plan

__all__ = ["asnumpy", "config", "devices", "evaluate", "explain", "profile", "synchronize"]


def _values(arrays: tuple[Any, ...]) -> list[Node]:
    """The nodes behind arrays. A view is as computed as its base, and host data needs nothing."""
    nodes = []
    for array in arrays:
        if isinstance(array, Handle):
            if array._owner is not None:
                array._narrow()
            nodes.append(array._value if array._owner is None else array._holder._value)
        elif isinstance(array, list | tuple):
            nodes += _values(tuple(array))
        elif not isinstance(array, np.ndarray | np.generic | int | float | complex):
            raise TypeError(f"expected clarray arrays, not {type(array).__name__}")
    return nodes


def asnumpy(x: Any) -> HostArray:
    """Compute `x` and return its values as a new NumPy array."""
    return runtime.fetch(x._read()) if isinstance(x, Handle) else np.asarray(x)


def evaluate(*arrays: Any) -> None:
    """Plan these arrays together and start computing them. The results stay on the device."""
    runtime.evaluate(_values(arrays))


def synchronize() -> None:
    """Wait until the device has finished all work that was started."""
    runtime.synchronize()


class _DrawnPlan(Plan):
    """Remembers the device and the options, which decide the kernels that a notebook shows."""

    def __init__(self, plan: Plan, placement: Placement | None) -> None:
        super().__init__(plan._schedule)
        self._options = options.current()
        if (
            placement is not None
            and (backend := placements.backend_at(placement).members[0]) is not selection.current_backend()
        ):
            self._options = replace(self._options, device=options.parse("device", backend.info))

    def _repr_html_(self) -> str:
        from clarray._display import plan

        return plan.html(self, self._options)


def explain(*arrays: Any) -> Plan:
    """The plan that `evaluate` would run. Nothing is computed."""
    return _DrawnPlan(runtime.explain(nodes := _values(arrays)), nodes[0].placement if nodes else None)


class Profile(profiling.Profile):
    def __enter__(self) -> Self:
        self.peak_device_bytes = runtime.bytes_in_use()
        self._timeline.add_level(self.peak_device_bytes)
        return super().__enter__()

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the timeline as JSON for Perfetto or chrome://tracing. This waits for the kernels."""
        from clarray._display import chrome_trace

        self._read_clocks(len(self._untimed))
        with open(os.fspath(path), "w", encoding="utf-8") as file:
            json.dump(chrome_trace.trace(self._timeline), file)

    def _repr_html_(self) -> str:
        from clarray._display import profile

        return profile.html(self)


def profile() -> Profile:
    """Count launches, plans, compiles, flops, bytes and kernel time inside a `with` block."""
    return Profile()


def _own_limit(item: tuple[Any, Any]) -> tuple[int, int | None]:
    if (placement := selection.backend_named(item[0]).placement) is None:
        raise ValueError("the NumPy interpreter has no memory_limit")
    return placement.backend.device.traits.identity, options.parse("memory_limit", item[1])


def config(**changes: Any) -> options.Change:
    """Set options for the process or, as a `with` block, for that block alone.

    The options are `device`, `memory_limit`, `max_buffer`, `host_memory_limit`, `spill_dir`, `cache_dir`,
    `fallback`, `float64`, `rewrites` and `progress`. None restores one's default. A list of devices shares large
    operations among them, and `memory_limit` may be a dict that gives each device its own.
    """
    own_limits = changes.pop("memory_limit") if isinstance(changes.get("memory_limit"), dict) else None
    parsed = {name: options.parse(name, value) for name, value in changes.items()}
    if own_limits is not None or "memory_limit" in parsed:
        parsed["own_limits"] = tuple(map(_own_limit, (own_limits or {}).items()))
    if parsed.get("device") is not None:
        selection.backend_for(parsed["device"])
    return options.Change(parsed, frames.caller().is_opening_a_block())


def devices() -> list[DeviceInfo]:
    """The OpenCL devices that pass their trial, best first."""
    return selection.usable()
