"""Running one loop with Python's and NumPy's meaning, or saying why not. `jit` offers its loops to `Loop.run`."""

import ast
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from clarray._loops import replays
from clarray._loops.arguments import ArgumentError, Arguments
from clarray._loops.exact import estimates
from clarray._loops.exact.estimates import Estimate as Estimate
from clarray._loops.exact.inputs import First, Inputs, Surroundings
from clarray._loops.exact.outputs import Outputs
from clarray._loops.regions import CompiledRegion
from clarray._loops.variants import Variant, Way, is_gpu
from clarray.backends import runtime
from clarray.backends.base import Backend
from clarray.backends.host.interpreter import INTERPRETER
from clarray.backends.runtime import placements
from clarray.backends.support import forks
from clarray.ops.loops.errors import DeclinedError, RerunError, UnsupportedError
from clarray.ops.loops.exact import ExactTranslator
from clarray.ops.loops.frontend.environment import Options
from clarray.ops.loops.frontend.liveness import assigned_by
from clarray.ops.loops.frontend.rules import NUMPY
from clarray.ops.loops.frontend.values import RestartError
from clarray.ops.loops.operands import Place
from clarray.ops.loops.program import Program
from clarray.ops.loops.translate import UNBOUND, Region, translate

_FREE_TRANSLATIONS = 64  # beyond these, most offers must find one that is there


class Ran(NamedTuple):
    """The loop has run to its end, or to a `return`."""

    has_returned: bool
    value: Any  # what it has returned
    variables: dict[str, Any]  # the outputs that have values
    reads_values: bool  # as plain Python it would have brought elements to the host


class Left(NamedTuple):
    """Nothing has changed, and the loop is still to be run."""

    reason: str
    is_by_choice: bool = False  # it could have been compiled


Judge = Callable[[Estimate], str | None]  # gives a reason to leave the loop to Python, if it has one


class Loop(CompiledRegion):
    """A `for` or `while` statement, whose other names are the globals of `function`.

    The inputs are the local names that it may read, and the outputs those that it assigns and that are read afterwards.
    Nothing else may see these variables while it runs, as a closure that was made outside it would.
    """

    def __init__(
        self, function: FunctionType, node: ast.For | ast.While, inputs: tuple[str, ...], outputs: tuple[str, ...]
    ) -> None:
        super().__init__(Region(function, [node], inputs, outputs, Options()), NUMPY)
        self._outside: Surroundings = Surroundings(node, len(inputs))
        self._outputs = Outputs(self.region)
        self._assigned = assigned_by(node)
        self._offers = self._translations = 0
        self._estimate = lru_cache(maxsize=256)(estimates.estimate)

    def arguments_for(self, values: Any) -> Inputs:
        pairs = zip(self.region.inputs, values, strict=True)
        values = [First(each) if name in self._assigned and each.__class__ is float else each for name, each in pairs]
        return Inputs([*values, *(read() for read in self._outside.data.values())], self._outside.attributes)

    def _program(self, arguments: Arguments, backend: Backend, may_guard: bool) -> Program:
        function, line = self.region.function, self.region.statements[0].lineno
        place = Place(function.__code__.co_filename, line, function.__name__, "")
        self._translations += 1
        if self._translations > _FREE_TRANSLATIONS + self._offers // 16:
            raise DeclinedError("a loop that gets other types or functions at most calls", place)
        try:
            types, is_cpu = arguments.types(), not is_gpu(backend)
            return translate(self.region, types, arguments.numbers, self._outside, is_cpu, may_guard, ExactTranslator)
        except UnsupportedError as error:
            raise _Unsupported(str(error).partition("\n")[0], place) from None
        except (AttributeError, LookupError, NameError, RecursionError, TypeError, ValueError) as error:
            raise _Unsupported(f"cannot compile this ({error})", place) from None  # Python will raise it, if it must

    def run(self, variables: Mapping[str, Any], judge: Judge = lambda _: None) -> Ran | Left:
        """Run it on the inputs that `variables` has. It raises none of the loop's errors: those leave it to Python."""
        forks.check_choice()
        values = [variables.get(name, UNBOUND) for name in self.region.inputs]
        with runtime.lock:
            self._offers += 1
            while True:
                try:
                    return self._attempt(values, judge)
                except RestartError:
                    self.variants.clear()
                except ArgumentError as error:
                    return Left(str(error).partition(":")[0])

    def _attempt(self, values: list[Any], judge: Judge) -> Ran | Left:
        inputs = self.arguments_for(values)
        if (home := _home_of(inputs)) is None:
            return Left("its arrays are on several devices")
        if inputs.copies:
            return Left("a NumPy array in it would have to be converted")
        if inputs.has_numpys and {"raise", "call"} & set(np.geterr().values()):
            return Left("NumPy is set to act on floating-point errors")
        found = self._first_to_answer(inputs, home, lambda each, given: self._estimate(each, each.steering_of(given)))
        if isinstance(found, DeclinedError):
            return _left_for(found)
        if self._outside.may_convert(inputs):
            return Left("`asarray` may copy between NumPy and clarray")
        if reason := judge(found[1].on(inputs, found[0])):
            return Left(reason, is_by_choice=True)
        if isinstance(chosen := self._chosen(inputs, home), DeclinedError):
            return _left_for(chosen)
        if chosen[1].plan is None and home is not INTERPRETER:
            return Left(f"it needs float64, which {home.name} lacks")
        try:
            return self._run(*chosen, inputs, home, values)
        except RerunError as error:
            return Left(f"Python must run it, since {error}")
        except MemoryError:
            return Left("its arrays do not fit the device together", is_by_choice=True)

    def _announce(self, variant: Variant, home: Backend) -> None:
        """What has no kernel is left to Python, which announces its own fallbacks."""

    def _run(self, variant: Variant, way: Way, inputs: Inputs, home: Backend, values: list[Any]) -> Ran:
        given = dict(zip(self.region.inputs, values, strict=True))
        gives_numpy = not inputs.has_own and not self._outputs.has_own(given)
        with ExitStack() as locks, _undone_if_it_fails(variant, inputs):
            for stream in inputs.streams:
                locks.enter_context(stream._lock)
            inputs.take_positions()
            has_returned, (value, drawn) = replays.run(variant, way, inputs, home, gives_numpy, True)
            for stream, count in zip(inputs.streams, drawn, strict=True):
                stream.position = (stream.position + count) % 2**64
        reads_values = variant.program.reads_values  # type: ignore[attr-defined]
        if has_returned:
            return Ran(True, self._outputs.returned(value, given, inputs), {}, reads_values)
        return Ran(False, None, self._outputs.assigned(value, given, inputs), reads_values)


class _Unsupported(DeclinedError):
    """`what` is a whole sentence."""


def _left_for(error: DeclinedError) -> Left:
    if isinstance(error, _Unsupported):
        return Left(f"the compiler {error.what}")
    return Left(f"{error.what} on line {error.place.line} cannot be part of a kernel")


def _home_of(inputs: Inputs) -> Backend | None:
    try:
        placement = placements.common([span.owner._value for span in inputs.spans if span.owner is not None])
    except ValueError:
        return None
    return runtime._backend(placement).members[0]


@contextmanager
def _undone_if_it_fails(variant: Variant, inputs: Inputs) -> Iterator[None]:
    """While its old value is held, a clarray array is copied before it is written."""
    written = [inputs.spans[k] for k in variant.written] if variant.failures else []
    nodes = [(span.owner, span.owner._value) for span in written if span.owner is not None]
    copies = [(array, array.copy()) for span in written for array in span.arrays if array.flags.writeable]
    try:
        yield
    except (RerunError, MemoryError):
        for owner, node in nodes:
            owner._value = node
        for array, copy in copies:
            array[...] = copy
        raise
