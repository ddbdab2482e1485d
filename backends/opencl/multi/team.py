"""Several devices as one backend. Large products, maps and batched transforms run in bands, one on each.

The first device does all other work, and is the placement of the arrays. A band of a result stays where it was
computed, until a step needs it elsewhere.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from math import prod
from typing import Any

from clarray.backends import profiling
from clarray.backends.base import Backend, DeviceInfo, Storage
from clarray.backends.host.planning import schedule_of
from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.executor.run import Deliver
from clarray.backends.opencl.memory.limits import Limits
from clarray.backends.opencl.multi import speeds
from clarray.backends.opencl.multi.shared_run import Part, SharedRun
from clarray.backends.opencl.tiled import sharded
from clarray.backends.opencl.tiled.sharded import Shard, Sharded
from clarray.backends.support import locks
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import HostArray
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import CustomCall
from clarray.ops.ir.tiling import Box
from clarray.ops.schedule import bands
from clarray.ops.schedule.steps import Output, Schedule, Step
from clarray.ops.tracing.trace import Structure

_LARGE_ELEMENTS, _LARGE_FLOPS = 1 << 20, 1 << 27
# What a device computes in the time that one byte takes from device to device.
_FLOPS_PER_BYTE, _FLOPS_PER_BYTE_ON_A_LARGE_GPU = 200, 4000


class Team(OpenCLBackend):
    """It has no device of its own: `device` is its first member's."""

    def __init__(self, members: Sequence[Backend], shares: tuple[float, ...] | None) -> None:
        self._members = [each for each in members if isinstance(each, OpenCLBackend)]
        if len(self._members) < len(members):
            raise ValueError("the NumPy interpreter cannot share work with devices: choose device='numpy' alone")
        if twice := [each for each in members if members.count(each) > 1]:
            raise ValueError(f"{twice[0].info} is chosen twice: tell equal devices apart by their index")
        self._first = first = self._members[0]
        self._given_shares = shares
        self.name = " and ".join(each.name for each in members)
        self.device, self.placement = first.device, first.placement
        self.has_double, self.is_large_gpu = first.has_double, first.is_large_gpu
        self._has_large_gain = lru_cache(maxsize=512)(self._gains)

    @property
    def members(self) -> Sequence[Backend]:
        return self._members

    @property
    def info(self) -> DeviceInfo:
        return self._first.info

    @cached_property
    def _shares(self) -> tuple[float, ...]:
        with locks.runtime:  # a traced graph is waiting, so no other thread may run while these products compile
            return self._given_shares or speeds.relative(self._members)

    def fetch(self, storage: Storage, box: Box) -> HostArray:
        assert isinstance(storage, Sharded)
        return storage.fetch(box)

    def take(self, storage: Storage) -> Storage:
        if isinstance(storage, Sharded):
            return storage
        piece = Shard(tiling.whole(storage.shape), sharded.on_device(self.device, storage))
        return Sharded(self, storage.shape, storage.dtype, [piece])

    def call(self, op: CustomCall, inputs: Sequence[Node]) -> tuple[Storage, ...]:
        return self._first.call(op, inputs)

    def synchronize(self) -> None:
        for member in self._members:
            member.synchronize()

    def compute(self, nodes: list[Node], structure: Structure) -> None:
        schedule = schedule_of(structure)
        takes_part = self._takes_part(schedule, [nodes[value.slot].value for value in schedule.inputs])
        OpenCLBackend.compute(self if takes_part else self._first, nodes, structure)

    def replay(self, schedule: Schedule, inputs: list[Storage], *rest: Any) -> None:
        OpenCLBackend.replay(self if self._takes_part(schedule, inputs) else self._first, schedule, inputs, *rest)

    def _takes_part(self, schedule: Schedule, inputs: list[Storage]) -> bool:
        """Whether any step may be shared. If none is, the first device runs the schedule as if it were alone."""
        if schedule.needs_double and not all(each.has_double for each in self._members):
            return False
        self.follow_options()
        is_sharded = any(isinstance(storage, Sharded) for storage in inputs)
        return is_sharded or self._has_large_gain(schedule, self.device.memory.limits)

    def _gains(self, schedule: Schedule, limits: Limits) -> bool:
        """Whether a step would be shared if all values were on the first device. `limits` is for the cache."""
        made = (output for stage in schedule.stages for output in stage.step.outputs)
        values = {value.slot: value for value in (*schedule.inputs, *made)}
        return any(self._parts_of(stage.step, values) for stage in schedule.stages)

    def _execute(self, schedule: Schedule, inputs: list[Storage], scalars: Mapping[int, Any], deliver: Deliver) -> None:
        profiling.count("flops", schedule.flops)
        run = SharedRun(self, self._first, schedule, inputs, scalars)
        inputs.clear()
        run.finish(self._parts_of, deliver)

    def _parts_of(self, step: Step, values: Mapping[int, Output | Storage]) -> list[Part]:
        """Who computes which band, or nothing if the first device is better left alone with the step."""
        if not bands.free_axes(step):
            return []
        operands = [*(values[slot] for slot in step.reads), *step.outputs]
        total = sum(prod(each.shape) * each.dtype.itemsize for each in operands)
        streams = total > self.device.memory.limits.working_set
        if not (streams or prod(step.outputs[0].shape) >= _LARGE_ELEMENTS or bands.flops(step) >= _LARGE_FLOPS):
            return []
        cut = zip(self._members, bands.cut(step, self._shares), strict=True)
        parts = [(member, band) for member, band in cut if tiling.volume(band)]
        relief = sum(tiling.volume(band) for member, band in parts if member is not self._first)
        if not relief:
            return []
        if self._given_shares or all(member.device.traits.is_cpu for member, _ in parts):
            return parts
        per_byte = _FLOPS_PER_BYTE_ON_A_LARGE_GPU if self.is_large_gpu else _FLOPS_PER_BYTE
        everything = tiling.whole(step.outputs[0].shape)
        saved = (bands.flops(step) / per_byte + 2 * total * streams) * relief / tiling.volume(everything)
        moved = sum(self._traffic(step, *part, values) for part in parts)
        return parts if moved <= saved + self._traffic(step, self._first, everything, values) else []

    def _traffic(self, step: Step, member: OpenCLBackend, band: Box, values: Mapping[int, Output | Storage]) -> int:
        """The bytes that must move if `member` computes this band, and the first device later wants the result."""
        is_first = member is self._first
        total = 0 if is_first else sum(tiling.volume(band) * output.dtype.itemsize for output in step.outputs)
        for slot, box in bands.needs(step, band).items():
            value = values[slot]
            missing = value.missing_from(member.device, box) if isinstance(value, Sharded) else None
            total += (tiling.volume(box) * (not is_first) if missing is None else missing) * value.dtype.itemsize
        return total
