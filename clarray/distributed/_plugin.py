"""Sharing a machine's devices and memory among its Dask workers."""

import asyncio
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from distributed import WorkerPlugin

import clarray
from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.memory.limits import limits_for
from clarray.backends.runtime import selection
from clarray.backends.support import options

# Workers in one process have one set of options, which the first of them chooses.
_in_charge: set[str] = set()


class DevicePlugin(WorkerPlugin):  # type: ignore[misc]
    """Gives each worker a device, and its share of that device's budget and of the host's.

    The workers of a machine take `devices` in turn: values of the option `device`, by default the best device
    and its like. `memory_limit` is the budget of a whole device. `workers_per_host` is needed only if more
    workers will join than are there now.
    """

    name = "clarray"

    def __init__(
        self,
        devices: Sequence[int | str] | None = None,
        *,
        memory_limit: int | str | None = None,
        workers_per_host: int = 1,
    ) -> None:
        if isinstance(devices, str | int):
            raise TypeError(f"devices must be a sequence, such as [{devices!r}]")
        if devices is not None and not len(devices):
            raise ValueError("devices must name at least one device")
        if not isinstance(workers_per_host, int) or workers_per_host < 1:
            raise ValueError(f"workers_per_host must be a positive integer, not {workers_per_host!r}")
        self._devices = None if devices is None else [options.parse("device", each) for each in devices]
        self._memory_limit = options.parse("memory_limit", memory_limit)
        self._workers_per_host = workers_per_host
        self._change: options.Change | None = None

    async def setup(self, worker: Any) -> None:
        if _in_charge:
            return
        _in_charge.add(worker.address)
        reply = await worker.scheduler.run_function(
            function=pickle.dumps(_take_seat), args=pickle.dumps((worker.address,))
        )
        seat, seats = reply["result"]
        seats, allowance = max(seats, self._workers_per_host), worker.memory_manager.memory_limit
        share = await asyncio.to_thread(self._share, seat, seats, allowance)  # opening a device takes a while
        self._change = clarray.config(**share)

    def teardown(self, worker: Any) -> None:
        _in_charge.discard(worker.address)
        if self._change is not None:
            with self._change:  # a block takes its options away from the process
                self._change = None

    def _share(self, seat: int, seats: int, allowance: int | None) -> dict[str, Any]:
        """The options for one of a machine's workers, which Dask kills if it outgrows `allowance`."""
        devices = self._devices or _best_devices()
        device = devices[seat % len(devices)]
        backend = selection.backend_for(device)
        if not isinstance(backend, OpenCLBackend):
            return {"device": device}
        traits, current = backend.device.traits, options.current()
        if self._memory_limit:
            current = replace(current, memory_limit=self._memory_limit, own_limits=())
        whole = limits_for(traits, current)
        sharers = sum(devices[other % len(devices)] == device for other in range(seats))
        budget, host = whole.device // (seats if traits.shares_host_memory else sharers), whole.host // seats
        if allowance:
            host = min(host, allowance // 4)
            budget = min(budget, allowance // 2) if traits.shares_host_memory else budget
        return {"device": device, "memory_limit": budget, "host_memory_limit": host}


def _best_devices() -> list[Any]:
    if isinstance(chosen := options.current().device, options.Several):
        return list(chosen.devices)
    if chosen is not None or not (found := clarray.devices()):
        return [chosen]
    return [each.index for each in found if (each.kind, each.driver) == (found[0].kind, found[0].driver)]


@dataclass
class _Host:
    seat_of: dict[str, int] = field(default_factory=dict)
    seats: int = 0  # never shrinks, or the first worker back from a restart would take everything


_hosts: dict[tuple[str, str], _Host] = {}


def _take_seat(address: str, dask_scheduler: Any) -> tuple[int, int]:
    """Runs on the scheduler: the lowest number that no living worker of this machine has, and how many there are."""
    name = dask_scheduler.workers[address].host
    host = _hosts.setdefault((dask_scheduler.id, name), _Host())
    living = {each.address for each in dask_scheduler.workers.values() if each.host == name}
    host.seat_of = {other: seat for other, seat in host.seat_of.items() if other in living}
    host.seats = max(host.seats, len(living))
    free = next(seat for seat in count() if seat not in host.seat_of.values())
    return host.seat_of.setdefault(address, free), host.seats
