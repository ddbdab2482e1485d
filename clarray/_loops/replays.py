"""Running a region as a step of a trace of `jit`, and running that step again."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from clarray._core.array import Array
from clarray._core.values.handle import Component, Handle
from clarray._loops import calls
from clarray._loops.arguments import Arguments
from clarray._loops.variants import Variant, Way
from clarray.backends import runtime
from clarray.backends.base import Backend, Storage
from clarray.backends.host import tracing
from clarray.backends.host.spans import Span
from clarray.ops.ir import live
from clarray.ops.ir.layout import Layout
from clarray.ops.ir.node import Node
from clarray.ops.ir.placement import Placement
from clarray.ops.loops.translate import Outcome
from clarray.ops.loops.tree import Request, walk


class LoopTracer(tracing.Tracer, Protocol):
    backend: Backend

    def number_of(self, node: Node) -> int:
        """The number by which steps name a computed value."""

    def note_loop(self, call: "Call", inputs: list[int], numbers: list[Any], results: list[Node]) -> None:
        """It has run on these values and traced numbers."""


class _Span(NamedTuple):
    offsets: list[int]
    placement: Placement | None


class _Array(NamedTuple):
    span: int
    layout: Layout | None
    is_owner: bool
    is_writeable: bool


def _form(value: Any, owners: list[Handle]) -> Any:
    """All that Python can see of a result without reading elements. The owners of new arrays are appended."""
    if isinstance(value, tuple | list):
        return type(value), *(_form(each, owners) for each in value)
    if not isinstance(value, Array):
        return value
    root = value._root
    if not any(each is root for each in owners):
        owners.append(root)
    place = next(k for k, each in enumerate(owners) if each is root)
    return place, root.shape, root.dtype.str, *value._where(), value._writeable, value is root


def _has_numpys(value: Any) -> bool:
    return any(map(_has_numpys, value)) if isinstance(value, tuple | list) else isinstance(value, np.ndarray)


class Call:
    """One run of a variant, without its arrays."""

    def __init__(self, variant: Variant, arguments: Arguments, home: Backend, is_weak: bool) -> None:
        self._variant, self._home, self._is_weak = variant, home, is_weak
        self._numbers, self._groups = list(arguments.numbers), arguments.groups
        self._places = [place for place, _ in arguments.live]
        self._spans = [_Span(span.offsets, span.owner._value.placement) for span in arguments.spans]
        self._arrays = [
            _Array(arguments.span_of(k), each._layout, each._owner is None, each._writeable)
            for k, each in enumerate(arguments.arrays)
        ]
        self._expected: Any = None

    def results(self, arguments: Arguments, outcome: Outcome) -> list[Node] | None:
        """The arrays that it has written or made. None if Python would see another outcome than the first."""
        owners = [span.owner for span in arguments.spans]
        form = _form(outcome, owners)
        self._expected = self._expected or form
        count, written = len(arguments.spans), self._variant.written
        changed = [each._value for k, each in enumerate(owners) if k >= count or (k in written and each.size)]
        return changed if live.is_same(form, self._expected) else None

    def _arguments(self, values: Sequence[Storage], numbers: Sequence[Any]) -> Arguments:
        arguments = Arguments(())
        arguments.numbers, arguments.groups = list(self._numbers), self._groups
        for place, number in zip(self._places, numbers, strict=True):
            arguments.numbers[place] = number.item() if isinstance(number, np.generic) else number
        for value, (offsets, placement) in zip(values, self._spans, strict=True):
            owner = Array(runtime.leaf(value.alias(), placement))
            arguments.spans.append(span := Span(value.dtype, owner.size, 0, owner))
            span.offsets = offsets
        for number, layout, is_owner, is_writeable in self._arrays:
            owner = arguments.spans[number].owner
            array = owner if is_owner else owner._view(layout)
            array._layout, array._writeable = layout, is_writeable
            arguments.arrays.append(array)
        return arguments

    def again(self, values: Sequence[Storage], numbers: Sequence[Any]) -> list[Storage] | None:
        """The results for other values, which are left as they are. None if the rest of the trace does not hold."""
        arguments = self._arguments(values, numbers)
        way = self._variant.way(arguments.numbers)
        if not isinstance(way, Way) or way.plan is None:
            return None
        try:
            outcome = calls.run(self._variant, way, arguments, self._home, False, self._is_weak)
        except self._variant.failures:
            return None
        nodes = self.results(arguments, outcome)
        return None if nodes is None else [node.value for node in nodes]


def _can_replay(variant: Variant, way: Way, arguments: Arguments) -> bool:
    asks_the_host = any(isinstance(each, Request) and each.kind != "finish" for each in walk(variant.program.body))
    is_on_device = all(each.owner is not None and not isinstance(each.owner, Component) for each in arguments.spans)
    return is_on_device and way.plan is not None and not asks_the_host and not variant.program.random_key


def run(variant: Variant, way: Way, arguments: Arguments, home: Backend, gives_numpy: bool, is_weak: bool) -> Outcome:
    """`calls.run`, which a tracer hears of as one step."""
    tracer = cast("LoopTracer | None", tracing.tracer.get())
    if tracer is None:
        return calls.run(variant, way, arguments, home, gives_numpy, is_weak)
    obstacle = f"the compiled loops of {variant.program.name} work with the host's arrays, output or random numbers"
    if tracer.backend is not home or not _can_replay(variant, way, arguments):
        tracer.refuse(obstacle if tracer.backend is home else "it has a compiled loop, and runs on several devices")
        return calls.run(variant, way, arguments, home, gives_numpy, is_weak)
    runtime.evaluate([span.owner._value for span in arguments.spans])
    call = Call(variant, arguments, home, is_weak)
    inputs = [tracer.number_of(span.owner._value) for span in arguments.spans]
    token = tracing.tracer.set(None)  # what it fetches for a CPU to work on is part of the step
    try:
        outcome = calls.run(variant, way, arguments, home, gives_numpy, is_weak)
    finally:
        tracing.tracer.reset(token)
    if _has_numpys(outcome):
        tracer.refuse(obstacle)
    tracer.note_loop(call, inputs, [number for _, number in arguments.live], call.results(arguments, outcome) or [])
    return outcome
