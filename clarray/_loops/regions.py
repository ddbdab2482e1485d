"""A region, with its translations for the types and sizes that it has met."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from clarray._loops import replays
from clarray._loops.arguments import Arguments
from clarray._loops.outside import Outside
from clarray._loops.variants import Variant, Way, cpu_beside, is_gpu
from clarray.backends import runtime
from clarray.backends.base import Backend
from clarray.backends.host import fallback
from clarray.backends.host.interpreter import INTERPRETER
from clarray.backends.runtime import placements
from clarray.backends.support import forks
from clarray.ops.ir import dtypes
from clarray.ops.loops.errors import DeclinedError
from clarray.ops.loops.frontend.rules import Rules
from clarray.ops.loops.frontend.values import RestartError
from clarray.ops.loops.operands import Place
from clarray.ops.loops.program import Program
from clarray.ops.loops.translate import Outcome, Region, translate

Answer = TypeVar("Answer")

_MOST_GUARDED = 6  # translations for one set of types. The next relies on no guards
_MOST_TYPES = 128


class Refusal(NamedTuple):
    """Stands for a variant where the front end has declined."""

    error: DeclinedError
    watched: list[Any]


def _is_current(variant: Variant | Refusal) -> bool:
    for read, value in variant.watched:
        if (now := read()) is not value and (
            type(now) not in (int, float) or type(now) is not type(value) or now != value
        ):
            return False
    return True


class CompiledRegion:
    def __init__(self, region: Region, rules: Rules) -> None:
        self.region = region
        self.variants: dict[Hashable, list[Variant | Refusal]] = {}
        self._outside = Outside(rules, len(region.inputs))

    def arguments_for(self, values: Sequence[Any]) -> Arguments:
        data = self._outside.data
        return Arguments([*values, *(read() for read in data.values())] if data else values)

    def _program(self, arguments: Arguments, backend: Backend, may_guard: bool) -> Program:
        types, is_cpu = arguments.types(), not is_gpu(backend)
        return translate(self.region, types, arguments.numbers, self._outside, is_cpu, may_guard)

    def _translated(self, arguments: Arguments, backend: Backend, may_guard: bool) -> Variant | Refusal:
        outside = self._outside
        outside.watched = {}
        try:
            program = self._program(arguments, backend, may_guard)
        except DeclinedError as error:
            return Refusal(error.with_traceback(None), list(outside.watched.values()))
        return Variant(program, backend, list(outside.watched.values()))

    def _first_to_answer(
        self, arguments: Arguments, backend: Backend, ask: Callable[[Variant, list[Any]], Answer | DeclinedError | None]
    ) -> tuple[Variant, Answer] | DeclinedError:
        """`ask` gives None for a variant whose guards fail. If all do, another is translated."""
        key = arguments.key, backend, dtypes.wants_single()
        if (known := self.variants.get(key)) is None:
            known = self.variants[key] = []
            if len(self.variants) > _MOST_TYPES:
                del self.variants[next(iter(self.variants))]
        while True:
            for variant in known:
                if not _is_current(variant):
                    known.clear()
                elif isinstance(variant, Refusal):
                    return variant.error
                elif (answer := ask(variant, arguments.numbers)) is not None:
                    return answer if isinstance(answer, DeclinedError) else (variant, answer)
            known.append(self._translated(arguments, backend, len(known) < _MOST_GUARDED))

    def way_for(self, arguments: Arguments, backend: Backend) -> tuple[Variant, Way] | DeclinedError:
        """Translates if need be, but builds and runs nothing. After `RestartError`, describe the arguments again."""
        return self._first_to_answer(arguments, backend, Variant.way)

    def _chosen(self, arguments: Arguments, home: Backend) -> tuple[Variant, Way] | DeclinedError:
        """Serial work, and float64 that the device lacks, go to a CPU device if there is one."""
        found = self.way_for(arguments, home)
        if isinstance(found, DeclinedError) or home is INTERPRETER or (found[1].plan and not found[1].is_serial):
            return found
        if (
            (cpu := cpu_beside(home))
            and not isinstance(other := self.way_for(arguments, cpu), DeclinedError)
            and other[1].plan
        ):
            found[0].last_way = Way(None, found[1].is_serial)
            return other
        if found[1].plan is None:
            self._announce(found[0], home)
        return found

    def _announce(self, variant: Variant, home: Backend) -> None:
        fallback.announce(f"float64 work in {variant.program.name}", f"is not possible on {home.name}")

    def call(self, values: Sequence[Any], gives_numpy: bool | None) -> Outcome | DeclinedError:
        """Results are NumPy's arrays if no value is clarray's, and either one is NumPy's or `gives_numpy` says so."""
        forks.check_choice()
        with runtime.lock:
            while True:
                arguments = self.arguments_for(values)
                owners = [span.owner._value for span in arguments.spans if span.owner is not None]
                home, has_own = runtime._backend(placements.common(owners)).members[0], bool(owners)
                del owners
                try:
                    found = self._chosen(arguments, home)
                    break
                except RestartError:
                    self.variants.clear()
            if isinstance(found, DeclinedError):
                return found
            if arguments.copies and arguments.writes_a_shared_row(found[0].written):
                code, line = self.region.function.__code__, self.region.statements[0].lineno
                return DeclinedError(
                    "a change to a list that is there twice", Place(code.co_filename, line, code.co_name, "")
                )
            as_numpy = gives_numpy is not None and not has_own and (gives_numpy or bool(arguments.arrays))
            return replays.run(*found, arguments, home, as_numpy, self._outside.rules.has_weak_numbers)
