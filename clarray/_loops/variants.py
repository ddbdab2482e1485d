"""One translation of a region, and where and how it runs for the sizes of a call."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from math import prod
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from clarray.backends.base import Backend
from clarray.backends.host.interpreter import INTERPRETER
from clarray.backends.runtime import selection
from clarray.ops.ir import dtypes
from clarray.ops.loops.errors import DeclinedError
from clarray.ops.loops.operands import Operand, Var
from clarray.ops.loops.program import Program
from clarray.ops.loops.prover import is_met
from clarray.ops.loops.sizes import Sizes, first_values, is_bounded, parameters_behind
from clarray.ops.loops.tree import (
    Allocate,
    Check,
    CheckIndex,
    For,
    Load,
    Request,
    Store,
    accesses_in,
    defined_in,
    walk,
    written_in,
)

if TYPE_CHECKING:
    from clarray.backends.opencl.kernels.loops.plans import Plan
    from clarray.backends.opencl.launch.device import Device


class Way(NamedTuple):
    """How a call runs: by a plan on the backend's device, or in Python if there is none."""

    plan: "Plan | None"
    is_serial: bool = False  # so that a CPU would be quicker than the GPU
    start: Callable[[bool], Any] | None = None  # makes the `Execution` for a call


def _steering(program: Program, is_on_gpu: bool) -> Iterable[Operand]:
    """The integers that guards, launches and allocations depend on."""
    for guard in program.guards:
        yield from guard if isinstance(guard, tuple) else [guard]
    for each in program.heavy:
        yield from each.extents
    for statement in walk(program.body):
        if isinstance(statement, For):
            yield statement.count
            yield from (extent for base in statement.verdict.array_reductions for extent in base.shape)
        elif isinstance(statement, Allocate):
            yield from statement.shape
        elif isinstance(statement, Request) and is_on_gpu:
            yield from statement.values
        elif isinstance(statement, Load | Store) and is_on_gpu:
            yield from statement.base.shape


class Variant:
    def __init__(self, program: Program, backend: Backend, watched: list[tuple[Callable[[], Any], Any]]) -> None:
        self.program, self.backend, self.watched = program, backend, watched
        self.written = frozenset(buffer.number for buffer in written_in(program.body) if not buffer.site)
        checks = (each for each in walk(program.body) if isinstance(each, Check | CheckIndex))
        grows = any(isinstance(each, Allocate) and not all(map(is_bounded, each.shape)) for each in walk(program.body))
        kinds: set[type[BaseException]] = {each.failure.kind for each in checks}
        self.failures = tuple(kinds | {MemoryError} if grows else kinds)  # that can end it midway
        self.last_way: Way | DeclinedError | None = None
        self.is_on_gpu = is_gpu(backend)
        behind = parameters_behind(
            _steering(program, self.is_on_gpu), first_values(program.body) if self.is_on_gpu else None
        )
        places = [k for k, var in enumerate(program.parameters) if var in behind]
        self._steering = [program.parameters[k] for k in places]
        self.steering_of: Callable[[list[Any]], Any] = itemgetter(*places, places[0]) if places else lambda _: ()
        self.way_for = lru_cache(maxsize=256)(self._way_for)
        types = [var.dtype for var in (*program.parameters, *defined_in(program.body))]
        self.needs_double = any(map(dtypes.is_double, types + [each.base.dtype for each in accesses_in(program.body)]))
        self._planner = None
        if backend is not INTERPRETER and (backend.has_double or not self.needs_double):
            from clarray.backends.opencl.kernels.loops.plans import Planner

            self._planner = Planner(_device_of(backend), program)

    def way(self, numbers: list[Any]) -> Way | DeclinedError | None:
        """For a call's numbers. None if a guard fails."""
        limits = None
        if self.backend is not INTERPRETER:
            self.backend.follow_options()  # type: ignore[attr-defined]
            limits = self.backend.device.memory.limits  # type: ignore[attr-defined]
        if (way := self.way_for(self.steering_of(numbers), limits)) is not None:
            self.last_way = way
        return way

    def given(self, steering: tuple[int, ...]) -> dict[Var, int]:
        return {var: int(each) for var, each in zip(self._steering, steering, strict=False)}

    def _way_for(self, steering: tuple[int, ...], limits: Any) -> Way | DeclinedError | None:
        numbers = self.given(steering)
        sizes = Sizes(numbers)
        if not all(is_met(guard, sizes) for guard in self.program.guards):
            return None
        for each in self.program.heavy:
            if prod(map(sizes.count, each.extents)) > (each.limit_on_gpu if self.is_on_gpu else each.limit_on_cpu):
                return DeclinedError(each.what, each.place)
        if self._planner is None:
            return Way(None)
        from clarray.backends.opencl.kernels.loops.operands import Execution

        plan = self._planner.plan(numbers)
        return Way(plan, plan.is_serial, partial(Execution, plan))


def _device_of(backend: Backend) -> "Device":
    from clarray.backends.opencl.kernels.loops.run import for_loops

    return for_loops(backend.device)  # type: ignore[attr-defined]


def is_gpu(backend: Backend) -> bool:
    return backend is not INTERPRETER and not _device_of(backend).traits.is_cpu


def cpu_beside(backend: Backend) -> Backend | None:
    """The machine's CPU device, if it has one that is not this device."""
    found = _cpu_backend()
    return None if found is None or found.placement is backend.placement else found


@lru_cache(maxsize=1)
def _cpu_backend() -> Backend | None:
    try:
        return selection.backend_for("cpu")
    except ValueError:
        return None
