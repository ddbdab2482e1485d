"""Tracing one call, and replaying it for later ones."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, is_dataclass
from itertools import takewhile
from typing import Any

from clarray._core.array import Array
from clarray._core.values.handle import Component, Handle
from clarray._jit import allowed, trees
from clarray._jit.arguments import Arguments
from clarray._jit.guards import Guards, Untraceable
from clarray._jit.reflection import MISSING, slots_of
from clarray._jit.stand_ins import StandIns
from clarray._jit.steps import Recorder, Steps
from clarray.backends import runtime
from clarray.backends.host import tracing
from clarray.backends.host.interpreter import INTERPRETER
from clarray.backends.runtime import placements
from clarray.backends.support import frames, options
from clarray.ops.ir import live
from clarray.ops.ir.layout import Layout
from clarray.ops.ir.node import Node
from clarray.ops.ir.placement import Placement
from clarray.random._draws import Stream

NO_RESULT: Any = object()  # nothing was done, and the call is still to be made
_SHARED = "an argument is also one of its global or closure arrays"
_ON_HOST = "it works with arrays on the host"

# Makes a part of a replay's result from the arguments, the owners of all arrays, and the numbers.
_Maker = Callable[[Arguments, list[Any], Sequence[Any]], Any]


@dataclass
class Trace:
    steps: Steps
    numbers_for: Callable[[list[Any]], Sequence[Any] | None]  # from those of a call to all that its replay needs
    options: options.Options
    guards: Guards
    others: list[Any]  # the arguments that are neither arrays nor numbers. Holding them keeps their identities unique
    changed: list[tuple[int, int]]  # arguments' owners, each with its new value
    new_owners: list[tuple[int, Layout | None, bool]]  # the value, layout and writeability of each
    make_result: _Maker
    shared: set[int]  # values that are also an argument or another result
    placements: dict[int, Placement | None]  # by value
    positions: list[int]  # for each random stream, the place of its new position among the numbers
    assigned: list[tuple[int, str, _Maker]]  # fields, each with the place of its object among the leaves

    def replay(self, arguments: Arguments) -> Any:
        """The result, or `NO_RESULT` if the trace does not hold for these numbers."""
        outside = self.guards
        if (outside.arrays or outside.hosts) and arguments.shares_memory_with(outside.arrays, outside.hosts):
            raise Untraceable(_SHARED)
        for given, traced in zip(arguments.others, self.others, strict=True) if self.others else ():
            if given is not traced and (id(given) in outside.found or id(traced) in outside.found):
                return NO_RESULT  # they are equal, but `is` can tell which of them is the global one
        if self.positions:
            return self._replay_drawing(arguments)
        if (numbers := self.numbers_for(arguments.numbers)) is None:
            return NO_RESULT
        return self._play_alone(arguments, numbers) if self.changed else self._play(arguments, numbers)

    @runtime.exclusive
    def _replay_drawing(self, arguments: Arguments) -> Any:
        with _held(streams := self.guards.streams):
            if (numbers := self.numbers_for(arguments.numbers + [each.position for each in streams])) is None:
                return NO_RESULT
            result = self._play(arguments, numbers)
            for stream, place in zip(streams, self.positions, strict=True):
                stream.position = numbers[place]
            return result

    def _play(self, arguments: Arguments, numbers: Sequence[Any]) -> Any:
        nodes = [owner._value for owner in arguments.owners]
        values = runtime.replay(self.steps.backend, nodes, self.steps.play, numbers)
        owners: list[Any] = list(arguments.owners)
        for index, value in self.changed:
            owners[index]._value = _node(values[value], self.placements[value], value in self.shared)
        for value, layout, writeable in self.new_owners:
            owners.append(owner := Array(_node(values[value], self.placements[value], value in self.shared)))
            owner._layout, owner._writeable = layout, writeable
        if self.changed and (arguments.windows or arguments.hosts):
            arguments.write_back([owners[index] for index, _ in self.changed])
        for place, name, make in self.assigned:
            vars(arguments.leaves[place])[name] = make(arguments, owners, numbers)
        return self.make_result(arguments, owners, numbers)

    _play_alone = runtime.exclusive(_play)  # or another thread's write to an argument could be lost


def _node(storage: Any, placement: Placement | None, is_shared: bool = True) -> Node:
    """No two nodes may have one storage object."""
    return runtime.leaf(storage.alias() if is_shared else storage, placement)


@contextmanager
def _held(streams: list[Stream]) -> Iterator[None]:
    """Keep other threads from drawing."""
    with ExitStack() as stack:
        for stream in streams:
            stack.enter_context(stream._lock)
        yield


def record(
    call: Callable[[Any], Any], guards: Guards, arguments: Arguments, on_long: Callable[[], None]
) -> tuple[Trace | Untraceable, Any]:
    """Run `call(values)` on the arguments for real. Returns the trace or why there is none, and the result.

    If this raises `Untraceable`, nothing has changed, and the plain call is still to be made.
    """
    if arguments.shares_memory_with(guards.arrays, guards.hosts):
        raise Untraceable(_SHARED)
    for each in allowed.NEED_NUMPYS_ARRAY if arguments.hosts else ():
        if id(each) in guards.reached:
            raise Untraceable(f"it is given a NumPy array, and uses `numpy.{each.__name__}`")
    for host in (host for host, _ in arguments.hosts.values() if not host.flags.c_contiguous):
        harmless = {"flatten", "reshape"} if host.ndim == 1 else set()
        if names := (allowed.SEE_LAYOUT - harmless) & (guards.named_attributes or allowed.SEE_LAYOUT):
            raise Untraceable(f"it is given a NumPy array that is not contiguous in C order, and uses `{min(names)}`")
    # A cache would keep a live number for good, so a run with plain ones must first show that none gets a new entry.
    is_rehearsal = guards.has_caches and bool(arguments.numbers)
    with _held(guards.streams):
        while True:
            recording = _Recording(guards, arguments, is_rehearsal, on_long)
            try:
                result = recording.run(call)
                if is_rehearsal and recording.undo():
                    is_rehearsal = False
                    continue
                outcome = recording.outcome(result)
            except Exception as error:
                # The plain call raises this again, unless a stand-in was the cause.
                if type(error) is not UserWarning and recording.undo():
                    reason = f"tracing it failed with {type(error).__name__}: {error}"
                    raise Untraceable(*(error.args if isinstance(error, Untraceable) else [reason])) from None
                recording.commit()
                raise
            except BaseException:
                recording.commit()
                raise
            recording.commit()
            return outcome, recording.stand_ins.restored(result)


class _Recording:
    """One traced call. It lends the arguments' owners and the random streams other values until it ends."""

    def __init__(
        self, guards: Guards, arguments: Arguments, has_plain_numbers: bool, on_long: Callable[[], None]
    ) -> None:
        self._guards, self._arguments = guards, arguments
        if any(isinstance(owner, Component) for owner in arguments.owners):
            raise Untraceable("an argument is the real or imaginary part of another array")
        values = [owner._value for owner in (*arguments.owners, *guards.arrays.values())]
        try:
            backend = placements.backend_of(*values)
        except ValueError:
            raise Untraceable("its arrays are on several devices") from None
        if backend is INTERPRETER:
            raise Untraceable(_ON_HOST)
        runtime.evaluate(values)
        self._options = options.current()
        self._saved = values[: len(arguments.owners)]
        self._positions = [stream.position for stream in guards.streams]
        self._arithmetic = live.Arithmetic(arguments.numbers + self._positions)
        numbers = list(self._arithmetic.parameters[: len(arguments.numbers)])
        self.stand_ins = StandIns(arguments, live.fixed(numbers) if has_plain_numbers else numbers, guards)
        arrays = (*arguments.owners, *(leaf for leaf in self.stand_ins.leaves if type(leaf) is Array))
        self._forms = [(array, _form_of(array)) for array in arrays]
        # Fresh nodes know nothing of the values, and holding them keeps plans from overwriting arguments.
        self._inputs = [_node(node.value, node.placement) for node in self._saved]
        # A function that reads the values of NumPy arrays is better off with those arrays.
        self._recorder = Recorder(backend, self._inputs, self._arithmetic, not arguments.hosts, on_long, self._abandon)
        self._parts: list[Component] = []  # real and imaginary parts in the result, which a replay copies
        self._assigned: list[tuple[int, str, _Maker]] = []
        self._has_stored_stand_ins = True  # until the call is seen to have changed nothing

    def run(self, call: Callable[[Any], Any]) -> Any:
        for owner, node in zip(self._arguments.owners, self._inputs, strict=True):
            owner._value = node
        positions = self._arithmetic.parameters[len(self._arguments.numbers) :]
        for stream, position in zip(self._guards.streams, positions, strict=True):
            stream.position = position
        self.stand_ins.lend_fields()
        with self._recorded():
            return call(self.stand_ins.values)

    def _abandon(self) -> None:
        """The call will be made again on NumPy's arrays. It ends now, if none of its code can notice that."""
        if not self._arguments.hosts or not self._recorder.obstacle:
            return
        inside = takewhile(lambda frame: not frame.is_of(_Recording.run), frames.caller().outwards())
        if not any(frame.is_handling for frame in inside) and self._can_undo():
            raise Untraceable(*self._recorder.obstacle)

    @contextmanager
    def _recorded(self) -> Iterator[None]:
        token = tracing.tracer.set(self._recorder)
        try:
            yield
        finally:
            tracing.tracer.reset(token)

    def outcome(self, result: Any) -> Trace | Untraceable:
        """Raises `Untraceable` where the call had better be undone, and made again with the caller's own values."""
        if not self._guards.expected.hold():
            return Untraceable("it changes a global, closure or attribute value")
        try:
            if self.stand_ins.changed_containers():
                raise Untraceable("it changes a list or dict among its arguments")
            if any(_form_of(array) != form for array, form in self._forms):
                raise Untraceable("it changes the shape or the flags of an argument")
            owners = list(self._arguments.owners)
            with self._recorded():
                make_result = self._maker(result, owners, made := set[int]())
                for place, name, value in self.stand_ins.changed_fields():
                    if value is MISSING or name not in self._guards.assigned:
                        raise Untraceable(f"it deletes the attribute `{name}`, or another thread changes it")
                    self._assigned.append((place, name, self._maker(value, owners, made)))
                for index, part in enumerate(self._parts):
                    twins = [each.whole for each in self._parts[:index] if each.part == part.part]
                    if _index_of(part.whole, owners + twins) is not None:
                        raise Untraceable("it returns an array's real or imaginary part, and takes or returns that too")
                if not self._recorder.obstacle:
                    runtime.evaluate([owner._value for owner in owners])
            if (
                self._recorder.obstacle and self._arguments.hosts
            ):  # later calls get NumPy's arrays, and this one should too
                raise Untraceable(*self._recorder.obstacle)
        except Untraceable as obstacle:
            if self._can_undo():
                raise
            return obstacle
        if any(
            placements.backend_of(owner._value) is INTERPRETER for owner in owners
        ):  # whose work no recorder hears of
            return Untraceable(_ON_HOST)
        self._has_stored_stand_ins = False
        return Untraceable(*self._recorder.obstacle) if self._recorder.obstacle else self._trace(owners, make_result)

    def _trace(self, owners: list[Handle], make_result: _Maker) -> Trace:
        count, values = len(self._inputs), [self._recorder.number_of(owner._value) for owner in owners]
        changed = [
            (index, values[index]) for index, node in enumerate(self._inputs) if owners[index]._value is not node
        ]
        new = [(value, owner._layout, owner._writeable) for value, owner in zip(values, owners, strict=True)][count:]
        shared = {value for value in values if value < count or values.count(value) > 1}
        places = {value: owner._value.placement for value, owner in zip(values, owners, strict=True)}
        positions = [self._arithmetic.place_of(stream.position) for stream in self._guards.streams]
        context = self._options, self._guards, self._arguments.others
        steps, numbers_for = self._recorder.finished(set(values)), self._arithmetic.finished()
        return Trace(steps, numbers_for, *context, changed, new, make_result, shared, places, positions, self._assigned)

    def _maker(self, value: Any, owners: list[Handle], made: set[int]) -> _Maker:
        """How a replay makes this part of the result. New owners are appended to `owners`."""
        if live.is_live(value):
            place = self._arithmetic.place_of(value)
            return lambda arguments, owners, numbers: numbers[place]
        if allowed.is_constant(value) and type(value) is not object:
            return lambda arguments, owners, numbers: value
        if (leaf := _index_of(value, self.stand_ins.leaves)) is not None:
            return lambda arguments, owners, numbers: arguments.leaves[leaf]
        if (container := _index_of(value, self.stand_ins.containers)) is not None:
            return lambda arguments, owners, numbers: list(trees.containers(arguments.values))[container]
        if id(value) in self._guards.reached:
            return lambda arguments, owners, numbers: value
        if isinstance(value, Array):
            return self._array_maker(value, owners)
        kind: Any = type(value)
        is_record = not any(slots_of(kind)) and kind.__new__ is object.__new__ and is_dataclass(value)
        if not trees.is_container(value) and not is_record:
            raise Untraceable(f"it returns a {kind.__name__}")
        if id(value) in made:
            raise Untraceable(f"it returns one {kind.__name__} twice")
        if not issubclass(kind, tuple):
            made.add(id(value))
        if is_record:
            make_fields = self._maker(vars(value), owners, made)
            return lambda arguments, owners, numbers: _instance(kind, make_fields(arguments, owners, numbers))
        parts = [self._maker(item, owners, made) for item in (value.items() if kind is dict else value)]
        build = kind if kind in (tuple, list, dict) else lambda items: tuple.__new__(kind, items)
        return lambda arguments, owners, numbers: build([part(arguments, owners, numbers) for part in parts])

    def _array_maker(self, array: Array, owners: list[Handle]) -> _Maker:
        if id(array._holder) in self._guards.arrays:
            raise Untraceable("it returns a view of a global or closure array")
        if self._arguments.host_behind(array) is not None:
            raise Untraceable("it returns a view of a NumPy array")
        array._narrow()
        if isinstance(array._owner, Component):
            self._parts.append(array._owner)
            array = Array(array._read())
        if (index := _index_of(array._root, owners)) is None:
            index = len(owners)
            owners.append(array._root)
        layout, writeable = None if array._root is array else array._layout, array._writeable
        if layout is None and index >= len(self._inputs):
            return lambda arguments, owners, numbers: owners[index]
        return lambda arguments, owners, numbers: arguments.shown(owners[index], layout, writeable)

    def _can_undo(self) -> bool:
        has_changed_arguments = self.stand_ins.are_the_originals and self.stand_ins.changed_containers()
        return not has_changed_arguments and self._guards.expected.hold()

    def undo(self) -> bool:
        """Leave all as it was before the call. That fails if it has changed more than arguments and streams."""
        if not self._can_undo():
            return False
        self._arithmetic.thread = None
        self.stand_ins.take_back_fields(keeps_changes=False)
        for owner, value in zip(self._arguments.owners, self._saved, strict=True):
            owner._value = value
        for array, (_, layout, writeable) in self._forms:
            array._layout, array._writeable = layout, writeable
        for stream, position in zip(self._guards.streams, self._positions, strict=True):
            stream.position = position
        return True

    def commit(self) -> None:
        """Pass what the call did on to the caller's own values."""
        self._arithmetic.thread = None
        for stream in self._guards.streams:
            stream.position = live.fixed(stream.position)
        changed = []
        for owner, node, value in zip(self._arguments.owners, self._inputs, self._saved, strict=True):
            if owner._value is node:
                owner._value = value
            else:
                changed.append(owner)
        self._arguments.write_back(changed)
        self.stand_ins.take_back_fields(keeps_changes=True)
        if self._has_stored_stand_ins:
            self.stand_ins.take_back()


def _instance(kind: type, fields: dict[str, Any]) -> Any:
    made: Any = object.__new__(kind)
    made.__dict__.update(fields)
    return made


def _form_of(array: Handle) -> tuple[Any, ...]:
    return array.shape, array._layout, array._writeable


def _index_of(value: Any, among: list[Any]) -> int | None:
    return next((index for index, each in enumerate(among) if each is value), None)
