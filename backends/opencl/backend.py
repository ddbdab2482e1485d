"""The OpenCL backend as the runtime sees it."""

import atexit
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import pyopencl as cl

from clarray.backends import profiling
from clarray.backends.base import Backend, DeviceInfo, Storage
from clarray.backends.host import fallback, interpreter, tracing
from clarray.backends.host.planning import schedule_of
from clarray.backends.opencl import loans, rehearsal
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.executor.executable import Traced
from clarray.backends.opencl.executor.run import Deliver, Run, ran_again
from clarray.backends.opencl.kernels.gemm import gemm
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.retry import retrying, with_pauses, with_plainer_kernels, with_retries
from clarray.backends.opencl.tiled import sharded
from clarray.backends.opencl.tiled.operand import Operand
from clarray.backends.opencl.tiled.registry import implementation_of
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.backends.support import forks, options
from clarray.backends.support.errors import DeviceError
from clarray.ops.ir import dtypes, indexmap
from clarray.ops.ir.dtypes import DType, HostArray
from clarray.ops.ir.node import DATA, Node
from clarray.ops.ir.placement import Placement
from clarray.ops.ir.primitives import CustomCall, View
from clarray.ops.ir.tiling import Box
from clarray.ops.schedule import precision
from clarray.ops.schedule.steps import Schedule
from clarray.ops.tracing.trace import Structure, trace

_placements: dict[int, Placement] = {}  # by `Traits.identity`
_slot_of, _value_of = attrgetter("slot"), attrgetter("value")


class OpenCLBackend(Backend):
    placement: Placement

    def __init__(self, handle: cl.Device, traits: Traits, adopted: cl.CommandQueue | None = None) -> None:
        self.name = traits.name
        self._adopted = adopted
        self.has_double = traits.has_double
        self.is_large_gpu = not traits.shares_host_memory and traits.memory >= 15 << 30
        self.open_loans: set[object] = set()  # a key for each
        self.device = Device(handle, traits, self, adopted)
        self.placement = _placements.setdefault(traits.identity, Placement(self))
        atexit.register(self._finish_at_exit)

    @cached_property
    def info(self) -> DeviceInfo:
        from clarray.backends.opencl import discovery

        t = self.device.traits
        index = discovery.index_of(t)
        return DeviceInfo(
            index, t.name, t.kind, t.vendor, t.driver, t.memory, t.max_buffer, t.has_double, self._adopted
        )

    def _finish_at_exit(self) -> None:
        """A CPU device's kernels must end before the memory that they work on is freed."""
        forks.abandon_if_forked(self)
        with suppress(DeviceError):
            forks.check_process()
            self.synchronize()

    def store(self, array: HostArray, dtype: DType, borrow: bool = False) -> Storage:
        return with_retries(self.device, "copying to the device", self._store, array, dtype, borrow)

    def _store(self, array: HostArray, dtype: DType, borrow: bool) -> Storage:
        self.device.memory.follow_options()
        return TiledStorage.from_host(self.device, array, dtype, borrow)

    def fetch(self, storage: Storage, box: Box) -> HostArray:
        assert isinstance(storage, TiledStorage)
        if lent := self._loans_among([storage]):
            with loans.in_turn(self.device, lent):
                return with_retries(self.device, "copying to the host", storage.fetch, box)
        if (number := storage.fetch_if_number(box)) is not None:
            return number
        return with_retries(self.device, "copying to the host", storage.fetch, box)

    def _loans_among(self, values: Iterable[Storage]) -> set[loans.Loan]:
        """This is also where the end of the last loan is noticed."""
        if not self.has_loans:
            return set()
        self.has_loans = bool(self.open_loans)
        loans.release_retired()
        return loans.among(values)

    def take(self, storage: Storage) -> Storage:
        if storage.backend is self:
            return storage
        self.follow_options()
        return sharded.on_device(self.device, storage)

    def _take_in(self, node: Node) -> Storage:
        storage: Storage = node.value
        if storage.backend is not self:
            node.value = storage = self.take(storage)
        return storage

    def _announce_no_double(self) -> None:
        advice = "" if dtypes.wants_single() else ' (clarray.config(float64="float32") asks for single precision)'
        fallback.announce("float64 work", f"is not possible on {self.name}{advice}")

    def follow_options(self) -> None:
        if self.device.memory.is_behind_options:
            with_retries(self.device, "making room", self.device.memory.follow_options)

    def compute(self, nodes: list[Node], structure: Structure) -> None:
        schedule = schedule_of(structure)
        if schedule.bindings and self._ran_again(schedule, [*map(_value_of, nodes)], lambda k, x: nodes[k].resolve(x)):
            for index in schedule.left_lazy:
                nodes[index].recomputed = True
            nodes.clear()
            return
        is_beyond_it = schedule.needs_double and not self.has_double
        inputs, scalars, waiting = [], {}, {}
        for value in () if is_beyond_it else schedule.inputs:
            inputs.append(self._take_in(nodes[value.slot]))
        if (recorder := tracing.tracer.get()) is not None:
            recorder.note_schedule(schedule, nodes, compares_scalars=bool(structure.outline.repeats))
        if is_beyond_it:
            self._announce_no_double()
            self._compute_in_turns(nodes, structure)
            return
        for index in schedule.scalars:
            scalars[index] = nodes[index].value
        for index in schedule.resolved:
            waiting[index] = nodes[index]
        for index in schedule.left_lazy:
            nodes[index].recomputed = True
        nodes.clear()

        def deliver(index: int, storage: Storage | None) -> None:
            node = waiting.pop(index)
            if storage is not None and node.op is not DATA:  # another thread may have been sooner
                node.resolve(storage)

        self._execute(schedule, inputs, scalars, deliver)

    def _ran_again(self, schedule: Schedule, values: Traced, deliver: Deliver) -> bool:
        device = self.device
        if options.current() is not device.memory.options or self.has_loans or tracing.tracer.get() is not None:
            return False
        if device.backend is not self:  # a team's device is a member's
            return False
        if not ran_again(device, schedule, values, deliver):
            return False
        if schedule.flops:
            profiling.count("flops", schedule.flops)
        self._flush()
        return True

    def _compute_in_turns(self, nodes: list[Node], structure: Structure) -> None:
        """The host computes the steps that need float64, and the device all the others."""
        turns = precision.turns(nodes, structure.outputs)
        if [on_host for on_host, _ in turns] == [False]:  # only a rewrite brought float64 in
            turns = [(True, turns[0][1])]
        nodes.clear()
        while turns:
            on_host, wanted = turns.pop(0)
            if wanted := [node for node in wanted if node.op is not DATA]:
                (partial(interpreter.compute_on_host, self) if on_host else self.compute)(*trace(wanted))

    def replay(
        self,
        schedule: Schedule,
        inputs: list[Storage],
        scalars: Mapping[int, Any],
        places: Mapping[int, int],
        values: list[Any],
    ) -> None:
        def deliver(index: int, storage: Storage | None) -> None:
            values[places[index]] = storage

        traced = dict(scalars)
        traced.update(zip(map(_slot_of, schedule.inputs), inputs, strict=True))
        if not self._ran_again(schedule, traced, deliver):
            traced.clear()
            self._execute(schedule, [*map(self.take, inputs)], scalars, deliver)

    def _execute(self, schedule: Schedule, inputs: list[Storage], scalars: Mapping[int, Any], deliver: Deliver) -> None:
        """Empties `inputs`, so that spent values can be freed."""
        device = self.device
        if options.current() is not device.memory.options:
            self.follow_options()
        rehearsal.announce(device, schedule)
        if schedule.flops:
            profiling.count("flops", schedule.flops)
        lent = self._loans_among(inputs)
        run = Run(device, schedule, inputs, scalars, deliver)
        inputs.clear()
        if lent:
            with loans.in_turn(device, lent):
                run.finish()
        else:
            run.finish()
        self._flush()

    def _flush(self) -> None:
        try:
            self.device.queues.current.flush()
        except cl.Error:  # GPUs report late failures here
            with_retries(self.device, "starting kernels", self.device.queue.flush)

    def call(self, op: CustomCall, inputs: Sequence[Node]) -> tuple[Storage, ...]:
        if not self.has_double and any(dtypes.is_double(node.dtype) for node in inputs):
            self._announce_no_double()
            return interpreter.call_on_host(self, op, inputs)
        self.follow_options()
        operands = []
        for node in inputs:
            source = node.inputs[0] if node.inputs else node
            self._take_in(source)
            index_map = node.op.index_map if isinstance(node.op, View) else indexmap.identity(node.shape)
            operands.append(Operand(source.value, index_map, node.shape))
        rehearsal.announce_call(self.device, op, operands)
        run = partial(with_plainer_kernels, self.device, implementation_of(op), op, *operands)
        with loans.in_turn(self.device, self._loans_among(each.storage for each in operands)):
            attempt = with_pauses if all(each.storage.is_whole for each in operands) else with_retries
            return tuple(attempt(self.device, f"{op.name} of shape {inputs[0].shape}", run))

    def product_kernels(self) -> str:
        """Which family of kernels multiplies real matrices here."""
        if self.device.traits.is_cpu:
            return "CPU kernels"
        return "NVIDIA matrix units" if gemm.has_matrix_units(self.device, dtypes.FLOAT32) else "portable GPU kernels"

    def synchronize(self) -> None:
        retrying(self.device, "waiting for kernels", self.device.queues.finish)  # Ctrl-C may end this anywhere
        loans.release_retired()

    def bytes_in_use(self) -> int:
        self.device.memory.collect()
        return self.device.memory.pool.in_use

    def pending_bytes_limit(self) -> int:
        return self.device.memory.budget // 16
