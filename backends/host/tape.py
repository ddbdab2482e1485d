"""A record of what the runtime did for one call, which can be played again on other values.

Values are numbered as they appear: the call's arrays first, then constants and results. A value
that reached the host and steered the call becomes a check, which a replay must pass.
"""

import sys
from collections.abc import Sequence
from contextvars import ContextVar
from itertools import islice
from traceback import walk_stack
from typing import Any, NamedTuple

from clarray.backends import profiling
from clarray.backends.base import Backend, Storage
from clarray.backends.support import errors
from clarray.ops.ir import live
from clarray.ops.ir.dtypes import HostArray, Shape
from clarray.ops.ir.node import DATA, Node, Op
from clarray.ops.ir.primitives import CustomCall
from clarray.ops.ir.tiling import Box
from clarray.ops.schedule.steps import Schedule

_LARGEST_CHECK = 4096  # bytes
# Where values leave clarray for the caller's own code.
_EXITS = ("clarray._core.control", "clarray._core.array.conversion", "clarray._numpy.files")
# These are exits too, unless they read only for a count or a test of bounds, through one of `_CHECKERS`.
_METHODS = ("clarray._core.array", "clarray._core.flat", "clarray._core.indexing")
_CHECKERS = frozenset(("clarray._core.indexing.index_arrays", "clarray._core.values.narrowing"))


class Diverged(Exception):
    """A replay saw other values than the call that was recorded."""


class _Compute(NamedTuple):
    schedule: Schedule
    inputs: tuple[int, ...]  # a value for each of the schedule's inputs
    scalars: dict[int, Any]
    live_scalars: tuple[tuple[int, int], ...]  # traced node, and its slot among the numbers
    results: dict[int, int]  # traced node -> value

    def play(self, backend: Backend, values: list[Any], numbers: Sequence[Any]) -> None:
        scalars = self.scalars
        if self.live_scalars:
            scalars = scalars.copy()
            for index, slot in self.live_scalars:
                scalars[index] = numbers[slot]
        backend.replay(self.schedule, [values[each] for each in self.inputs], scalars, self.results, values)


class _Call(NamedTuple):
    op: CustomCall
    inputs: tuple[tuple[int, Op, Shape], ...]  # each a value, or a view of it
    results: tuple[tuple[int, Shape], ...]

    @property
    def reads(self) -> tuple[int, ...]:
        return tuple(value for value, _, _ in self.inputs)

    def play(self, backend: Backend, values: list[Any], numbers: Sequence[Any]) -> None:
        nodes = []
        for value, op, shape in self.inputs:
            node = Node(DATA, (), values[value].shape, values[value].dtype, values[value])
            nodes.append(node if op is DATA else Node(op, (node,), shape, node.dtype))
        profiling.count("flops", self.op.count_flops(tuple(node.shape for node in nodes), nodes[0].dtype))
        for (value, shape), storage in zip(self.results, backend.call(self.op, nodes), strict=True):
            if storage.shape != shape:
                raise Diverged
            values[value] = storage


class _Check(NamedTuple):
    value: int
    box: Box
    expected: bytes

    def play(self, backend: Backend, values: list[Any], numbers: Sequence[Any]) -> None:
        storage = values[self.value]
        if storage.backend.fetch(storage, self.box).tobytes() != self.expected:
            raise Diverged


_Entry = _Compute | _Call | _Check


class Tape:
    def __init__(self, backend: Backend, arguments: Sequence[Node], arithmetic: live.Arithmetic) -> None:
        self.backend = backend
        self.arithmetic = arithmetic
        self.obstacle: tuple[str, str, int] | None = None  # why it cannot be replayed, with a file and line
        self._mark = object()  # nodes carry their numbers, so that the tape keeps no value alive
        self._count = 0
        self._entries: list[_Entry] = []
        self._constants: dict[int, Storage] = {}
        self._steps: list[tuple[_Entry, list[int]]] = []  # each with the values that it is the last to use
        for node in arguments:
            self._number(node)
        self._arguments = self._count

    def _number(self, node: Node) -> int:
        node.facts = {**(node.facts or {}), "tape": (self._mark, self._count)}
        self._count += 1
        return self._count - 1

    def number_of(self, node: Node) -> int:
        """The number of a computed node. One that the tape has not seen is a constant."""
        mark, number = (node.facts or {}).get("tape", (None, 0))
        if mark is not self._mark:
            self._constants[number := self._number(node)] = node.value.alias()
        return int(number)

    def refuse(self, reason: str) -> None:
        frame = errors.user_frame()[0]
        self.obstacle = self.obstacle or (reason, frame.f_code.co_filename, frame.f_lineno)

    def note_compute(self, schedule: Schedule, nodes: list[Node], compares_scalars: bool) -> None:
        if schedule.needs_double and not self.backend.has_double:
            self.refuse("it needs float64, which the device lacks")
        numbers = {index: (nodes[index].facts or {}).get("live") for index in schedule.scalars}
        changing = {
            index: number
            for index, number in numbers.items()
            if number is not None and number.arithmetic is self.arithmetic
        }
        for number in changing.values() if compares_scalars else ():
            number.fixed()
        self._entries.append(
            _Compute(
                schedule,
                tuple(self.number_of(nodes[each.slot]) for each in schedule.inputs),
                {index: nodes[index].value for index in schedule.scalars},
                tuple((index, number.slot) for index, number in changing.items()),
                {index: self._number(nodes[index]) for index in schedule.resolved},
            )
        )

    def note_call(self, op: CustomCall, inputs: Sequence[Node], results: Sequence[Node]) -> None:
        read = tuple((self.number_of(node.inputs[0] if node.inputs else node), node.op, node.shape) for node in inputs)
        self._entries.append(_Call(op, read, tuple((self._number(node), node.shape) for node in results)))

    def note_fetch(self, node: Node, box: Box, values: HostArray) -> None:
        frames = islice(walk_stack(sys._getframe()), errors.user_frame()[1])
        modules = [frame.f_globals.get("__name__") for frame, _ in frames]
        is_exit = modules[-1] in _EXITS or (modules[-1] in _METHODS and _CHECKERS.isdisjoint(modules))
        if is_exit or "clarray._core.interop.host" in modules or values.nbytes > _LARGEST_CHECK:
            self.refuse("it reads an array's values")
        else:
            self._entries.append(_Check(self.number_of(node), box, values.tobytes()))

    def close(self, kept: set[int]) -> None:
        """End the recording, and work out when a replay can drop each value but those `kept`."""
        last = {}
        for position, entry in enumerate(self._entries):
            if isinstance(entry, _Compute):
                touched = (*entry.inputs, *entry.results.values())
            else:
                touched = (*entry.reads, *dict(entry.results)) if isinstance(entry, _Call) else (entry.value,)
            last.update(dict.fromkeys(touched, position))
        self._steps = [(entry, []) for entry in self._entries]
        for value in last.keys() - kept:
            self._steps[last[value]][1].append(value)

    def play(self, arguments: list[Storage], numbers: Sequence[Any]) -> list[Any]:
        """All values by number. The arguments are left as they are, also by a replay that fails."""
        values: list[Any] = arguments + [None] * (self._count - self._arguments)
        for number, storage in self._constants.items():
            values[number] = storage.alias()
        for entry, spent in self._steps:
            entry.play(self.backend, values, numbers)
            for value in spent:
                values[value] = None
        return values


recording: ContextVar[Tape | None] = ContextVar("clarray_tape", default=None)
