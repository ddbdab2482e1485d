"""The kernels that a plan's steps would launch, found by running each on a device that does nothing."""

import contextvars
import copy
import dataclasses
import threading
from collections import deque
from collections.abc import Iterator
from functools import cache
from math import prod
from typing import Any, NamedTuple

from clarray.backends.base import Backend
from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.executor.run import Run
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.limits import limits_for
from clarray.backends.opencl.memory.pool import Allocation, Block
from clarray.backends.opencl.memory.tile import Tile
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.backends.support.options import Options
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import INT64, DType, HostArray, Shape
from clarray.ops.schedule.steps import Kernel, Output, Schedule, Stage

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
        self.limits = limits_for(device.traits, options)
        self.pool = self.host = self.transfers = self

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

    def __init__(self, real: OpenCLBackend) -> None:
        # Some routines run graphs through their device's backend, which must not lead to the real device.
        backend = copy.copy(real)
        backend.device, self.backend, self.traits = self, backend, real.device.traits
        self.launched: list[Source] = []
        stand_ins: Any = self._keep_source, self._note_launch
        self.build, self.launch = stand_ins

    @property
    def queue(self) -> Any:
        return self.memory

    def _keep_source(self, name: str, source: str, group_size: int) -> Program:
        return Program(Source(name, f"#define GROUP_SIZE {group_size}\n{source}"), group_size)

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


def rehearse(backend: Backend, options: Options, schedule: Schedule) -> Iterator[Rehearsed]:
    """For each step in turn. Nothing is compiled, allocated or computed."""
    assert isinstance(backend, OpenCLBackend)
    device = _understudy_of(backend)
    memory: Any = _Memory(device, options)
    values = {value.slot: value for value in schedule.inputs}
    for stage in schedule.stages:
        with _lock:
            device.memory, device.launched, memory.has_guessed = memory, [], False
            try:
                inputs = tuple(values[slot] for slot in stage.step.reads)
                contextvars.Context().run(_run, device, schedule, stage, inputs)  # unseen by profiles and tapes
                is_exact = not memory.has_guessed
            except Exception as error:
                if not (memory.has_guessed or isinstance(error, _Stop | MemoryError)):
                    raise
                is_exact = False
            launched = device.launched
        values.update((output.slot, output) for output in stage.step.outputs)
        yield Rehearsed(tuple(dict.fromkeys(launched)), len(launched) if is_exact else None)


def _run(device: _Understudy, schedule: Schedule, stage: Stage, inputs: tuple[Output, ...]) -> None:
    scalars: dict[int, Any] = dict.fromkeys(getattr(stage.step, "scalars", ()), INT64.type(0))
    if isinstance(stage.step, Kernel):
        zeros = (term.dtype.type(0) for term in stage.step.formula.terms if term.op == "scalar")
        scalars = dict(zip(stage.step.scalars, zeros, strict=True))
    alone = dataclasses.replace(schedule, stages=(stage,), inputs=inputs, first_uses=(), known=())
    Run(device, alone, [device.value(each.shape, each.dtype) for each in inputs], scalars, lambda *_: None).finish()
