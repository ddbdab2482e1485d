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
from clarray.backends.host import tracing
from clarray.backends.host.spans import Span
from clarray.backends.runtime import placements
from clarray.ops.ir import references
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.node import DATA
from clarray.ops.ir.placement import Placement
from clarray.ops.loops.frontend.translate import Outcome
from clarray.ops.loops.on_host import Interpreter
from clarray.ops.loops.program import Program, Serve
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
    span.owner._value = runtime.leaf(span.storage, placement or (backend.placement and backend.placement.loose))


def run(variant: Variant, way: Way, arguments: Arguments, home: Backend, gives_numpy: bool, is_weak: bool) -> Outcome:
    """`home` is where the call's clarray arrays live, which need not be where it runs."""
    program, spans, written = variant.program, arguments.spans, variant.written
    is_direct = way.plan is not None and variant.backend is home
    if (tracer := tracing.tracer.get()) is not None:
        tracer.refuse(f"it calls the compiled function {program.name}")
    if way.plan is None:
        execution: Any = _InPython(program)
    else:
        from clarray.backends.opencl.kernels.loops.operands import Execution

        execution = Execution(way.plan, gives_numpy or not is_direct)
    own = [k for k, span in enumerate(spans) if span.owner is not None]
    placement: Placement | None = placements.common([spans[k].owner._value for k in own]) if own else None
    if pending := [spans[k].owner._value for k in own if spans[k].owner._value.op is not DATA]:
        runtime.evaluate(pending)
    del pending
    for k in own:
        _attach(spans[k], home, k in written, is_direct)
    numbers = [*arguments.numbers, _random_key(arguments.generator)] if program.random_key else arguments.numbers
    source = execution if is_direct else _Carried(execution, home)
    results = Results(
        arguments,
        source,
        program.escaping,
        is_weak,
        gives_numpy,
        placement or (home.placement and home.placement.loose),
    )

    def serve(request: Request, told: Sequence[Any]) -> None:
        value = results.of(request.subject, told)
        print(*value) if request.kind == "print" else SHARED.seed(value % 2**64)

    try:
        request, told = execution.finish(spans, written, numbers, serve)
    finally:
        for k in own:
            if k in written and spans[k].size:
                _detach(spans[k], home)
        if arguments.copies:
            arguments.write_back_copies(written)
    return results.of(request.subject, told)  # type: ignore[no-any-return]


class _Carried:
    """A run whose results must go to another device."""

    def __init__(self, execution: Any, home: Backend) -> None:
        self.shift_of, self.elements, self._home = execution.shift_of, execution.elements, home

    def storage(self, buffer: Buffer, shape: Shape, dtype: DType) -> Storage:
        return self._home.store(self.elements(buffer, prod(shape)).reshape(shape), dtype)
