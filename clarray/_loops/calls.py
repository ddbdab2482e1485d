"""Running a translated region on the values of a call."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from clarray._loops.arguments import Arguments
from clarray._loops.results import Results
from clarray._loops.variants import Variant, Way
from clarray.backends import runtime
from clarray.backends.base import Backend, Storage
from clarray.backends.host.spans import Span
from clarray.backends.runtime import placements
from clarray.ops.ir import references
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.node import DATA
from clarray.ops.ir.placement import Placement
from clarray.ops.loops.on_host import Interpreter
from clarray.ops.loops.program import Program, Serve
from clarray.ops.loops.translate import Outcome
from clarray.ops.loops.tree import Buffer, Request
from clarray.random._legacy import SHARED

_KEY_STEP = 0x9E3779B97F4A7C15


def _random_key(generator: Any) -> int:
    """One draw, from the generator that the call was given, or else from `clarray.random`'s."""
    if isinstance(generator, np.random.Generator | np.random.RandomState):
        return int.from_bytes(generator.bytes(8), "little")
    draws = (generator or SHARED)._stream.take(())
    return int((draws.key ^ (draws.start * _KEY_STEP)) % 2**64)


class _InPython:
    """Stands for an `Execution` where no device can run the program."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def finish(self, spans: Sequence[Span], _: Any, numbers: list[Any], serve: Serve) -> tuple[Request, Sequence[Any]]:
        self._interpreter = Interpreter(self._program, numbers, [each.elements for each in spans], serve)
        return self._interpreter.finish(self._program.body)

    def shift_of(self, span: Span) -> int:
        return 0

    def elements(self, buffer: Buffer, count: int) -> HostArray:
        return self._interpreter.buffers[buffer][:count]


def _attach(span: Span, backend: Backend, is_written: bool, is_direct: bool) -> None:
    """Give a span the value of its clarray array: as it is stored, or else as a copy on the host."""
    owner = span.owner
    if not is_direct or not span.size:
        span.arrays = [np.asarray(runtime.fetch(owner._value), order="C")]
        span.address = span.arrays[0].ctypes.data
        return
    if owner._value.op is not DATA:  # the real part of an array, say, which is a new node each time
        span.storage = runtime.copy_to(owner._value, backend.placement).value
        return
    is_alone = references.is_only_at(owner, "_value") and references.is_only_at(owner._value, "value")
    span.storage, span.may_overwrite = backend.take(owner._value.value), is_written and is_alone


def _detach(span: Span, backend: Backend) -> None:
    """The array gets a new node, so that nothing that was known of the old value is believed of this one."""
    placement = span.owner._value.placement
    if span.storage is None:
        span.storage = backend.store(span.arrays[0], span.dtype)
    elif not span.may_overwrite:  # the run never began
        return
    span.owner._value = runtime.leaf(span.storage, placement or _loosely_on(backend))


def run(variant: Variant, way: Way, arguments: Arguments, home: Backend, gives_numpy: bool, is_weak: bool) -> Outcome:
    """`home` is where the call's clarray arrays live, which need not be where it runs."""
    program, spans, written = variant.program, arguments.spans, variant.written
    is_direct = way.plan is not None and variant.backend is home
    execution = way.start(gives_numpy or not is_direct) if way.start else _InPython(program)
    own = [(k, span) for k, span in enumerate(spans) if span.owner is not None]
    if pending := [span.owner._value for _, span in own if span.owner._value.op is not DATA]:
        runtime.evaluate(pending)
    del pending
    for k, span in own:
        _attach(span, home, k in written, is_direct)
    numbers = [*arguments.numbers, _random_key(arguments.generator)] if program.random_key else arguments.numbers

    def subject_of(request: Request, told: Sequence[Any]) -> Any:
        if not request.values and request.subject[-1] is None:
            return request.subject
        placement = placements.common([span.owner._value for _, span in own]) or _loosely_on(home)
        source: Any = execution if is_direct else _Carried(execution, home)
        return Results(arguments, source, program.escaping, is_weak, gives_numpy, placement).of(request.subject, told)

    def serve(request: Request, told: Sequence[Any]) -> None:
        if request.kind == "print":
            print(*subject_of(request, told))
        else:
            SHARED.seed(subject_of(request, told) % 2**64)

    try:
        request, told = execution.finish(spans, written, numbers, serve)
    finally:
        for k, span in own:
            if k in written and span.size:
                _detach(span, home)
        if arguments.copies:
            arguments.write_back_copies(written)
    return subject_of(request, told)  # type: ignore[no-any-return]


def _loosely_on(backend: Backend) -> Placement | None:
    return backend.placement and backend.placement.loose


class _Carried:
    """A run whose results must go to another device."""

    def __init__(self, execution: Any, home: Backend) -> None:
        self.shift_of, self.elements, self._home = execution.shift_of, execution.elements, home

    def storage(self, buffer: Buffer, shape: Shape, dtype: DType) -> Storage:
        return self._home.store(self.elements(buffer, prod(shape)).reshape(shape), dtype)
