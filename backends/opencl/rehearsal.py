"""The kernels that a plan's steps would launch, found by running each on a device that does nothing."""

import copy
import dataclasses
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple, cast

from clarray.backends.base import Backend
from clarray.backends.opencl.compiler.programs import Program, whole_source
from clarray.backends.opencl.executor.run import Run
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.limits import limits_for
from clarray.backends.opencl.memory.pool import Allocation, Block
from clarray.backends.opencl.memory.tile import Tile
from clarray.backends.opencl.tiled.operand import Operand
from clarray.backends.opencl.tiled.registry import implementation_of
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.backends.support.options import Options, context_with, current
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import INT64, DType, HostArray, Shape
from clarray.ops.ir.indexmap import IndexMap
from clarray.ops.ir.primitives import CustomCall
from clarray.ops.schedule.inlined import formula_in
from clarray.ops.schedule.steps import Output, Schedule, Stage

_MOST_LAUNCHES = 200  # later blocks of a step repeat the kernels of the first
_MOST_TILES = 4096

_lock = threading.Lock()


class Source(NamedTuple):
    name: str
    text: str


class Rehearsed(NamedTuple):
    sources: tuple[Source, ...]
    launches: int | None  # unknown if they are many, or depend on values


class _Stop(Exception):
    """The step is too long to follow to its end."""


class _Memory:
    """Stands in for `Residency`, its parts and the queue. Its buffers have no bytes."""

    in_use = 0
    is_refused = is_behind_options = False
    has_guessed = False  # a value that a step asked for

    def __init__(self, device: Device, options: Options) -> None:
        self.options, self.limits = options, limits_for(device.traits, options)
        self.pool = self.host = self.transfers = self.current = self

    def allocate(self, size: int, for_upload: bool = False) -> Block:
        return Block(Allocation(None, size, None), None, deque(maxlen=0))

    def new_tile(self, nbytes: int, dtype: DType) -> Tile:
        tile = Tile(nbytes, dtype, deque(maxlen=0))
        tile.block = self.allocate(nbytes)
        return tile

    def tile_in(self, block: Block, nbytes: int, dtype: DType) -> Tile:
        return self.new_tile(nbytes, dtype)

    def resident(self, tiles: list[Tile]) -> list[Block | None]:
        return [tile.block for tile in tiles]

    def for_reading(self, tile: Tile, shape: Shape) -> Block | None:
        return tile.block

    def download(self, block: Block, out: HostArray, offset: int = 0) -> None:
        out[...], self.has_guessed = 0, True

    def _ignore(self, *arguments: Any) -> None:
        pass

    for_writing = for_reading
    place = fill = follow_options = flush = upload = prefetch = write_behind = check_room = _ignore


class _Understudy(Device):
    """Has a device's traits, so it is given that device's kernels."""

    is_rehearsal = True

    def __init__(self, real: Device) -> None:
        # Some custom calls run graphs through their device's backend, which must not lead to the real device.
        backend: Any = copy.copy(real.backend)
        backend.device, self.backend, self.traits = self, backend, real.traits
        self.launched: list[Source] = []
        self.compiler = copy.copy(real.compiler)  # a run tells it when it may defer, but it builds nothing
        stand_ins: Any = self._keep_source, self._note_launch
        self.build, self.launch = stand_ins

    def _keep_source(self, name: str, source: str, group_size: int) -> Program:
        return Program(Source(name, whole_source(self.traits, source, group_size)), group_size)

    def _note_launch(self, program: Program, *arguments: Any, at_once: int = 0) -> None:
        if len(self.launched) == _MOST_LAUNCHES:
            raise _Stop
        self.launched.append(program.kernel)

    def value(self, shape: Shape, dtype: DType) -> TiledStorage:
        storage = TiledStorage(self, shape, dtype)
        if prod(shape) > _MOST_TILES * prod(storage.tile_shape):
            raise _Stop
        for cell, box in storage.cells() if prod(shape) else ():
            storage.tiles[cell] = self.memory.new_tile(tiling.volume(box) * dtype.itemsize, dtype)
        return storage


_understudy_of = cache(_Understudy)


def announce(device: Device, schedule: Schedule) -> None:
    """Say what is about to run, so that its kernels can be compiled side by side. With warm caches this is all."""
    if not device.is_rehearsal:
        device.compiler.upcoming = partial(_sources, _rehearse_schedule, device, schedule)


def announce_call(device: Device, op: CustomCall, operands: Sequence[Operand]) -> None:
    """`announce`, for a custom call that runs outside any schedule."""
    if not device.is_rehearsal:
        layouts = [(each.storage.shape, each.dtype, each.index_map, each.shape) for each in operands]
        device.compiler.upcoming = partial(_sources, _rehearse_call, device, op, layouts)


def _sources(steps: Callable[..., Iterator[Rehearsed]], device: Device, *arguments: Any) -> Iterator[str]:
    with suppress(Exception):  # if there is a fault, the real run will meet it
        for step in steps(device, current(), *arguments):
            yield from (source.text for source in step.sources)


def rehearse(backend: Backend, options: Options, schedule: Schedule) -> Iterator[Rehearsed]:
    """For each step in turn. Nothing is compiled, allocated or computed."""
    return _rehearse_schedule(cast(Any, backend).device, options, schedule)


def _rehearse_schedule(real: Device, options: Options, schedule: Schedule) -> Iterator[Rehearsed]:
    values = {value.slot: value for value in schedule.inputs}
    for stage in schedule.stages:
        yield _rehearsed(real, options, _run, schedule, stage, tuple(values[slot] for slot in stage.step.reads))
        values.update((output.slot, output) for output in stage.step.outputs)


def _rehearse_call(
    real: Device, options: Options, op: CustomCall, layouts: list[tuple[Shape, DType, IndexMap, Shape]]
) -> Iterator[Rehearsed]:
    def call(device: _Understudy) -> None:
        operands = [Operand(device.value(stored, dtype), view, shape) for stored, dtype, view, shape in layouts]
        implementation_of(op)(device, op, *operands)

    yield _rehearsed(real, options, call)


def _rehearsed(real: Device, options: Options, step: Callable[..., None], *arguments: Any) -> Rehearsed:
    device = _understudy_of(real)
    memory: Any = _Memory(device, options)
    with _lock:
        device.memory, device.queues, device.launched = memory, memory, []
        try:
            unseen = context_with(dataclasses.replace(options, progress=False))  # by profiles and `jit` too
            unseen.run(step, device, *arguments)
            is_exact = not memory.has_guessed
        except Exception as error:
            if not (memory.has_guessed or isinstance(error, _Stop | MemoryError)):
                raise
            is_exact = False
        return Rehearsed(tuple(dict.fromkeys(device.launched)), len(device.launched) if is_exact else None)


def _run(device: _Understudy, schedule: Schedule, stage: Stage, inputs: tuple[Output, ...]) -> None:
    places = getattr(stage.step, "scalars", ())
    scalars: dict[int, Any] = dict.fromkeys(places, INT64.type(0))
    if body := formula_in(stage.step):
        zeros = (term.dtype.type(0) for term in body.terms if term.op == "scalar")
        scalars = dict(zip(places, zeros, strict=True))
    alone = dataclasses.replace(schedule, stages=(stage,), inputs=inputs, first_uses=(), known=())
    Run(device, alone, [device.value(each.shape, each.dtype) for each in inputs], scalars, lambda *_: None).finish()
