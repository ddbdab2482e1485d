"""Running a schedule on several devices, each of which gets schedules of one step."""

import contextvars
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from math import prod
from typing import Any

from clarray.backends.base import Storage
from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.executor.run import Deliver
from clarray.backends.opencl.tiled.sharded import Shard, Sharded
from clarray.backends.support import interrupts
from clarray.backends.support.workers import Workers
from clarray.ops.ir.tiling import Box
from clarray.ops.schedule import bands
from clarray.ops.schedule.steps import Output, Schedule, Stage, Step

Part = tuple[OpenCLBackend, Box]  # who computes which band


class SharedRun:
    """As in `executor.Run`, each value goes to its node as soon as it exists."""

    def __init__(
        self,
        team: OpenCLBackend,
        first: OpenCLBackend,
        schedule: Schedule,
        inputs: list[Storage],
        scalars: Mapping[int, Any],
    ) -> None:
        self._team, self._first, self._schedule, self._scalars = team, first, schedule, scalars
        self._values: dict[int, Any] = {value.slot: each for value, each in zip(schedule.inputs, inputs, strict=True)}

    def finish(self, parts_of: Callable[[Step, Mapping[int, Any]], list[Part]], deliver: Deliver) -> None:
        """A step that has no parts is the first device's."""
        values = self._values
        with interrupts.held:
            try:
                for index, slot in self._schedule.known:
                    deliver(index, values[slot].alias())
                for step, resolves, next_uses in self._schedule.stages:
                    parts = parts_of(step, values)
                    slots = [output.slot for output in step.outputs]
                    values.update(zip(slots, self._shared(step, parts) if parts else self._alone(step), strict=True))
                    for place, (index, slot) in enumerate(resolves):
                        is_repeated = place and resolves[place - 1][1] == slot
                        deliver(index, values[slot].alias() if is_repeated else values[slot])
                    for slot in (slot for slot, next_use in next_uses if next_use is None):
                        values.pop(slot, None)
            finally:
                values.clear()

    def _alone(self, step: Step) -> list[Any]:
        return self._run_on(self._first, step, [self._first.take(self._values[slot]) for slot in step.reads])

    def _shared(self, step: Step, parts: list[Part]) -> list[Any]:
        self._values.update({slot: self._team.take(self._values[slot]) for slot in step.reads})
        jobs = [self._prepared(step, member, band) for member, band in parts]
        # Compilers swap the warning filters, which threads would put back in the wrong order.
        with warnings.catch_warnings(), Workers(len(jobs), "clarray-device") as threads:
            running = [threads.submit(_passing_on_interrupts, contextvars.copy_context(), job) for job in jobs]
        done = [(band, each.result()) for (_, band), each in zip(parts, running, strict=True)]
        return [
            Sharded(self._team, output.shape, output.dtype, [Shard(band, results[place]) for band, results in done])
            for place, output in enumerate(step.outputs)
        ]

    def _prepared(self, step: Step, member: OpenCLBackend, band: Box) -> Callable[[], list[Any]]:
        """Send a member what it needs for a band."""
        member.follow_options()
        needed = bands.needs(step, band).items()
        pieces = {slot: self._values[slot].brought_to(member.device, box) for slot, box in needed}
        part = _restricted(step, band, tuple((slot, piece.box) for slot, piece in pieces.items()))
        return partial(self._run_on, member, part, [pieces[slot].storage for slot in part.reads])

    def _run_on(self, member: OpenCLBackend, step: Step, inputs: list[Storage]) -> list[Any]:
        results: list[Any] = [None] * len(step.outputs)
        operands = tuple(Output(slot, each.shape, each.dtype) for slot, each in zip(step.reads, inputs, strict=True))
        places = {place: place for place in range(len(results))}
        member.replay(_of_one_step(self._schedule, step, operands), inputs, self._scalars, places, results)
        return results


def _passing_on_interrupts(context: contextvars.Context, job: Callable[[], list[Any]]) -> list[Any]:
    """Ctrl-C reaches one thread, and must stop them all."""
    try:
        return context.run(job)
    except KeyboardInterrupt:
        interrupts.held.has_arrived = True
        raise


@lru_cache(maxsize=512)
def _restricted(step: Step, band: Box, held: tuple[tuple[int, Box], ...]) -> Step:
    return bands.restricted(step, band, dict(held))


@lru_cache(maxsize=512)
def _of_one_step(schedule: Schedule, step: Step, inputs: tuple[Output, ...]) -> Schedule:
    """Its results are numbered from zero. It is kept, since it keeps its executable."""
    touched = (*inputs, *step.outputs)
    results = tuple(enumerate(output.slot for output in step.outputs))
    stage = Stage(step, results, tuple((value.slot, None) for value in touched))
    total = sum(prod(value.shape) * value.dtype.itemsize for value in touched)
    return replace(schedule, stages=(stage,), inputs=inputs, first_uses=(), known=(), flops=0, total_bytes=total)
