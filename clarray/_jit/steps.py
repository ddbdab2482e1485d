"""A traced call as a list of steps: mostly schedules, which keep their executables from one replay to the next.

Steps name values by number: the call's arrays first, then constants and results as they appear. A value that clarray
read to make a decision, such as whether a matrix is singular, becomes a check that a replay must pass. So does the
truth of a value on which the function branches.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from clarray._core import array, control, indexing
from clarray._core.array import conversion
from clarray._core.indexing import index_arrays
from clarray._core.interop import host
from clarray._core.values import narrowing
from clarray._numpy import files, flat
from clarray.backends import profiling
from clarray.backends.base import Backend, Storage
from clarray.backends.support import frames
from clarray.ops.ir import live
from clarray.ops.ir.dtypes import HostArray, Shape
from clarray.ops.ir.node import DATA, Node, Op
from clarray.ops.ir.primitives import CustomCall
from clarray.ops.ir.tiling import Box
from clarray.ops.schedule.steps import Schedule

if TYPE_CHECKING:
    from clarray._loops import replays

_LARGEST_CHECK = 4096  # bytes
_MOST_BRANCHES = 8
_MANY_OPERATIONS = 20_000
_READS = "it reads an array's values"
# The functions of these modules hand values to the caller.
_EXITS = frozenset(module.__name__ for module in (control, conversion, files))
# So do those of these, unless they read only for a count or a test of bounds, through one of `_CHECKERS`.
_METHODS = frozenset(module.__name__ for module in (array, flat, indexing))
_CHECKERS = frozenset(module.__name__ for module in (index_arrays, narrowing))


class Diverged(Exception):
    """A replay saw other values than the call that was traced."""


class OtherBranch(Diverged):
    """The call goes this way at its first branches."""

    def __init__(self, path: tuple[bool, ...]) -> None:
        self.path = path


class OtherOutcome(Diverged):
    """A compiled loop has failed, or has left other numbers or shapes for the Python that follows it."""


class _Compute(NamedTuple):
    schedule: Schedule
    inputs: tuple[int, ...]  # a value for each of the schedule's inputs
    scalars: dict[int, Any]
    live_scalars: tuple[tuple[int, int], ...]  # traced node, and its place among the numbers
    results: dict[int, int]  # traced node -> value

    @property
    def touched(self) -> tuple[int, ...]:
        return *self.inputs, *self.results.values()

    def play(self, backend: Backend, values: list[Any], numbers: Sequence[Any]) -> None:
        scalars = self.scalars
        if self.live_scalars:
            scalars = scalars.copy()
            for index, place in self.live_scalars:
                scalars[index] = numbers[place]
        backend.replay(self.schedule, [values[each] for each in self.inputs], scalars, self.results, values)


class _Call(NamedTuple):
    op: CustomCall
    inputs: tuple[tuple[int, Op, Shape], ...]  # each a value, or a view of it
    results: tuple[tuple[int, Shape], ...]

    @property
    def touched(self) -> tuple[int, ...]:
        return *(value for value, _, _ in self.inputs), *(value for value, _ in self.results)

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

    @property
    def touched(self) -> tuple[int, ...]:
        return (self.value,)

    def play(self, backend: Backend, values: list[Any], numbers: Sequence[Any]) -> None:
        storage = values[self.value]
        if storage.backend.fetch(storage, self.box).tobytes() != self.expected:
            raise Diverged


class _Branch(NamedTuple):
    value: int
    box: Box
    path: tuple[bool, ...]  # the way that the trace has gone at each branch so far

    @property
    def touched(self) -> tuple[int, ...]:
        return (self.value,)

    def play(self, backend: Backend, values: list[Any], numbers: Sequence[Any]) -> None:
        storage = values[self.value]
        if (truth := bool(storage.backend.fetch(storage, self.box).any())) != self.path[-1]:
            raise OtherBranch((*self.path[:-1], truth))


class _Loop(NamedTuple):
    call: "replays.Call"
    inputs: list[int]
    numbers: list[int]  # their places
    results: list[int]

    @property
    def touched(self) -> tuple[int, ...]:
        return *self.inputs, *self.results

    def play(self, backend: Backend, values: list[Any], numbers: Sequence[Any]) -> None:
        found = self.call.again([values[each] for each in self.inputs], [numbers[each] for each in self.numbers])
        if found is None:
            raise OtherOutcome
        for value, storage in zip(self.results, found, strict=True):
            values[value] = storage


_Step = _Compute | _Call | _Check | _Branch | _Loop


class Steps(NamedTuple):
    backend: Backend
    steps: list[tuple[_Step, list[int]]]  # each with the values that it is the last to use
    constants: dict[int, Storage]
    values: int  # how many
    path: tuple[bool, ...]  # the way that it goes at each branch

    def play(self, arguments: list[Storage], numbers: Sequence[Any]) -> list[Any]:
        """All values by number. The arguments are left as they are, also by a replay that fails."""
        values: list[Any] = arguments + [None] * (self.values - len(arguments))
        for number, storage in self.constants.items():
            values[number] = storage.alias()
        for step, spent in self.steps:
            step.play(self.backend, values, numbers)
            for value in spent:
                values[value] = None
        return values


class Recorder:
    """The `Tracer` that lists a call's steps."""

    def __init__(
        self,
        backend: Backend,
        arguments: Sequence[Node],
        arithmetic: live.Arithmetic,
        may_branch: bool,
        on_long: Callable[[], None],
        on_futile: Callable[[], None],
    ) -> None:
        """`on_long` is called once the trace has very many operations. `on_futile` may end one that has an obstacle."""
        self.backend, self._arithmetic = backend, arithmetic
        self._may_branch, self._on_long, self._on_futile = may_branch, on_long, on_futile
        self._path: tuple[bool, ...] = ()
        self._operations = 0
        self.obstacle: tuple[str, str, int] | None = None  # why it cannot be replayed, with a file and line
        self._mark = object()  # nodes carry their numbers, so that the recorder keeps no value alive
        self._count = 0
        self._steps: list[_Step] = []
        self._constants: dict[int, Storage] = {}
        for node in arguments:
            self._number(node)

    def _number(self, node: Node) -> int:
        node.facts = {**(node.facts or {}), "traced": (self._mark, self._count)}
        self._count += 1
        return self._count - 1

    def number_of(self, node: Node) -> int:
        """The number of a computed node. One that no step has made is a constant."""
        mark, number = (node.facts or {}).get("traced", (None, 0))
        if mark is not self._mark:
            self._constants[number := self._number(node)] = node.value.alias()
        return int(number)

    def refuse(self, reason: str) -> None:
        self.obstacle = self.obstacle or (reason, *frames.up_to_user()[-1].line)

    def note_schedule(self, schedule: Schedule, nodes: list[Node], compares_scalars: bool) -> None:
        if schedule.needs_double and not self.backend.has_double:
            self.refuse("it needs float64, which the device lacks")
        if self._operations < _MANY_OPERATIONS <= self._operations + len(nodes):
            self._on_long()
        self._operations += len(nodes)
        numbers = {index: (nodes[index].facts or {}).get("live") for index in schedule.scalars}
        changing: dict[int, Any] = {index: each for index, each in numbers.items() if self._arithmetic.has(each)}
        for number in changing.values() if compares_scalars else ():
            number.fixed()
        self._steps.append(
            _Compute(
                schedule,
                tuple(self.number_of(nodes[each.slot]) for each in schedule.inputs),
                {index: nodes[index].value for index in schedule.scalars},
                tuple((index, self._arithmetic.place_of(number)) for index, number in changing.items()),
                {index: self._number(nodes[index]) for index in schedule.resolved},
            )
        )

    def note_call(self, op: CustomCall, inputs: Sequence[Node], results: Sequence[Node]) -> None:
        read = tuple((self.number_of(node.inputs[0] if node.inputs else node), node.op, node.shape) for node in inputs)
        self._steps.append(_Call(op, read, tuple((self._number(node), node.shape) for node in results)))

    def note_loop(self, call: "replays.Call", inputs: list[int], numbers: list[Any], results: list[Node]) -> None:
        places = list(map(self._arithmetic.place_of, numbers))
        self._steps.append(_Loop(call, inputs, places, list(map(self._number, results))))

    def note_pause(self) -> None:
        """The function is between two of its statements."""
        if self.obstacle:
            self._on_futile()

    def note_branch(self) -> None:
        """The call's course depends on the values of an array."""
        if not self._may_branch:
            self.refuse(_READS)

    def note_read(self, node: Node, box: Box, values: HostArray) -> None:
        """A check would be right for any read. But what the caller reads mostly changes, and deserves a warning."""
        inner = frames.up_to_user()[:-1]
        modules = [frame.module for frame in inner]
        if inner[-1].function == "__bool__" and values.size == 1 and len(self._path) < _MOST_BRANCHES:
            self.note_branch()
            self._path += (bool(values.any()),)
            self._steps.append(_Branch(self.number_of(node), box, self._path))
            if not _CHECKERS.isdisjoint(modules):  # it is a count, which may become a length too
                self._steps.append(_Check(self.number_of(node), box, values.tobytes()))
        elif values.nbytes > _LARGEST_CHECK or _is_for_the_caller(modules):
            self.refuse(_READS)
        else:
            self._steps.append(_Check(self.number_of(node), box, values.tobytes()))

    def finished(self, kept: set[int]) -> Steps:
        """A replay drops each value as soon as it can, but for those `kept`."""
        last = {value: position for position, step in enumerate(self._steps) for value in step.touched}
        steps: list[tuple[_Step, list[int]]] = [(step, []) for step in self._steps]
        for value in last.keys() - kept:
            steps[last[value]][1].append(value)
        return Steps(self.backend, steps, self._constants, self._count, self._path)


def _is_for_the_caller(modules: list[str]) -> bool:
    called = modules[-1]
    return host.__name__ in modules or called in _EXITS or (called in _METHODS and _CHECKERS.isdisjoint(modules))
