"""Kernels of the loop compiler whose loops are written here, around a call of the user's function."""

import ast
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FunctionType
from typing import Any

from clarray._loops.regions import CompiledRegion
from clarray.ops.loops.errors import DeclinedError, UnsupportedError
from clarray.ops.loops.frontend.environment import Options
from clarray.ops.loops.frontend.rules import NUMBA
from clarray.ops.loops.frontend.values import NUMBERS, Value
from clarray.ops.loops.translate import Region, Translator
from clarray.ops.loops.tree import Extents


class Kernel:
    """`write` is given a translator and the values of a call, and gives the result."""

    def __init__(self, function: FunctionType, write: Callable[..., Value], is_fast_math: bool = False) -> None:
        self._inlined = write
        statement = ast.increment_lineno(ast.parse("return kernel(*values)"), function.__code__.co_firstlineno - 1)
        self.region = Region(function, statement.body, ("kernel", "values"), None, Options(is_fast_math=is_fast_math))
        self.compiled = CompiledRegion(self.region, NUMBA)

    def __call__(self, *values: Any, gives_numpy: bool | None) -> Any:
        outcome = self.compiled.call((self, values), gives_numpy)
        if isinstance(outcome, DeclinedError):
            raise DeclinedError(outcome.what, outcome.place)
        return outcome.value


def refusal(declined: DeclinedError) -> UnsupportedError:
    return UnsupportedError(f"cannot compile {declined.what} in {declined.place}")


@contextmanager
def each_position(t: Translator, shape: Extents, is_independent: bool = True) -> Iterator[Extents]:
    """Loops over a shape, as the user would write them with `prange`, or else with `range`."""
    with ExitStack() as loops:
        index = []
        for extent in shape:
            key = t.random_bits()
            index.append(loops.enter_context(t.loop(extent, "prange" if is_independent else "range")))
            loops.enter_context(t.own_stream(key, index[-1]))
        yield tuple(index)


@contextmanager
def on_trial(t: Translator) -> Iterator[list[Any]]:
    """Translate only to learn types. Gives the statements, which are then thrown away."""
    guards, heavy = dict(t.prover.guards), len(t.heavy)
    with t.inside(t.scope.inner()) as scope:
        yield scope.statements
    t.prover.guards = guards
    del t.heavy[heavy:]


@contextmanager
def under_numbas_rules(t: Translator, values: tuple[Value, ...]) -> Iterator[list[Value]]:
    """Gives the values as those rules see them."""
    given = [t.number(each) if isinstance(each, NUMBERS) else t.stored(each) for each in values]
    outer, t.rules = t.rules, NUMBA
    try:
        yield given
    finally:
        t.rules = outer
