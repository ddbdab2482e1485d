"""Which loops of a jitted function are compiled, and which are left to Python, where a trace unrolls them."""

import ast
import builtins
import functools
import linecache
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from clarray._core.array import Array
from clarray._jit import reflection, rewriting
from clarray._jit.rewriting import Site
from clarray._jit.steps import Recorder
from clarray.backends.host import tracing

if TYPE_CHECKING:
    from clarray._loops.exact import Estimate, Loop

_FEWEST_TURNS, _FEW_TURNS = 16, 64  # between these, the length of a turn decides
_SHORT_TRACE = 256  # steps
_FEW_STEPS = 2048  # and so many steps on the host take Python as long as to start a kernel
_OFFERED_TURNS = frozenset((0, 1, _FEW_TURNS, _FEW_STEPS))  # of a `while` loop. Its types may settle in the first
# Simple operations for each step. From here on the graph's kernels hide their launches, and they fuse better.
_LARGE_STEP = {"gpu": 2**23, "cpu": 2**20}
_WIDE_STEP = {"gpu": 2**22, "cpu": 2**16}  # such a step takes all of a device, in a compiled loop too
_BYTES_PER_STEP = 2000  # that NumPy copies while Python takes one step
_MANY_TURNS, _MANY_ON_THE_HOST = 1000, 100_000

_COMPILED_CALLABLES = (type, BuiltinFunctionType, np.ufunc)

_FEW = "it has few turns"
_LARGE = "its steps are large"


def _reason_to_leave(estimate: "Estimate", turns_so_far: int | None) -> str | None:
    """A `while` loop is expected to go on for as long as it has."""
    turns, steps, work = (each * max(turns_so_far or 0, 1) for each in estimate[:3])
    if estimate.device == "host":
        return "its arrays are on the host"
    if not estimate.has_own:
        is_short = steps < _FEW_STEPS or estimate.saved_bytes > steps * _BYTES_PER_STEP + work
        return _FEW if is_short else None
    if work > steps * _LARGE_STEP[estimate.device] and not (estimate.is_parallel and steps > _FEW_STEPS):
        return _LARGE
    if estimate.reads_values:
        return None
    if turns < _FEWEST_TURNS or (turns < _FEW_TURNS and steps < _SHORT_TRACE):
        return _FEW
    is_served = work > steps * _WIDE_STEP[estimate.device] and steps <= _FEW_STEPS and not estimate.is_parallel
    return _LARGE if is_served else None


def _pause() -> None:
    if (recorder := tracing.tracer.get()) is not None:
        cast(Recorder, recorder).note_pause()


class _Compiled:
    """What is known of one site."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.has_run = False
        self.left: str | None = None  # why it was last left to Python
        self.is_slow = False  # it was not left by choice
        self.turns = 0  # that it has taken so in this call
        self.most_turns = _MANY_ON_THE_HOST  # before a warning
        self.refusals = self.longest_refused = 0  # in this call, since it last ran

    def is_worth_offering(self, length: int) -> bool:
        """An offer costs more than a short loop. One that Python keeps getting is offered ever less often."""
        self.refusals += 1
        is_longer, self.longest_refused = length > self.longest_refused, max(length, self.longest_refused)
        return is_longer or self.refusals.bit_count() == 1

    @functools.cached_property
    def loop(self) -> "Loop":
        from clarray._loops.exact import Loop

        return Loop(self.site.function, self.site.node, self.site.inputs, self.site.outputs)

    @functools.cached_property
    def is_flat(self) -> bool:
        """Whether each turn is a few operations, with no loop, no branch and no call of the user's functions."""
        for node in (node for statement in self.site.node.body for node in ast.walk(statement)):
            if isinstance(node, ast.For | ast.While | ast.If | ast.IfExp | ast.comprehension):
                return False
            if isinstance(node, ast.Call) and not self._is_librarys(node.func):
                return False
        return True

    def _is_librarys(self, called: ast.expr) -> bool:
        if isinstance(called, ast.Attribute):
            return hasattr(Array, called.attr) or self._is_librarys(called.value)
        found = self.site.function.__globals__.get(getattr(called, "id", ""))
        return getattr(called, "id", "") in ("len", "abs") or getattr(found, "__name__", "") in (
            "numpy",
            "clarray",
            "math",
        )

    @property
    def place(self) -> tuple[str, int]:
        return self.site.function.__code__.co_filename, self.site.node.lineno


class _Entry:
    """One time that control has come to a loop. The rewritten function calls its methods."""

    __slots__ = ("_compiled", "_host", "_items", "_turn", "has_returned", "has_run", "value", "variables")

    def __init__(self, host: "Loops", compiled: _Compiled, items: Any) -> None:
        self._host, self._compiled, self._items = host, compiled, items
        self._turn, self.has_run = -1, False

    def is_due(self) -> bool:
        self._turn += 1
        if self._compiled.is_slow:
            self._counted(None)
        return self._turn in _OFFERED_TURNS

    def ran(self, variables: dict[str, Any]) -> bool:
        compiled, site = self._compiled, self._compiled.site
        _pause()
        length = self._turn if self._turn >= 0 else self._length()
        if not compiled.is_worth_offering(length or 0):
            variables.clear()
            return False
        given = {name: variables[name] for name in site.inputs if name in variables}
        variables.clear()  # the frame may keep this copy, and with it arrays that are spent
        if rewriting.ITEMS in site.inputs:
            given[rewriting.ITEMS] = self._items
        has_own = any(isinstance(each, Array) for each in given.values())
        may_have_own = has_own or any(hasattr(each, "__dict__") for each in given.values())
        compiled.most_turns = _MANY_TURNS if may_have_own else _MANY_ON_THE_HOST
        if site.obstacle or (self._turn < 0 and compiled.is_flat and self._is_short()):
            compiled.left, compiled.is_slow = site.obstacle or _FEW, bool(site.obstacle)
            return False
        turns = None if self._turn < 0 else self._turn
        outcome = compiled.loop.run(given, lambda estimate: self._host.judge(estimate, turns))
        if not hasattr(outcome, "variables"):
            compiled.left, compiled.is_slow = outcome.reason, not outcome.is_by_choice
            return False
        self.has_returned, self.value, self.variables, reads_values = cast(Any, outcome)
        self.has_run = compiled.has_run = self._host.has_compiled = True
        self._items, compiled.left, compiled.is_slow = None, None, False
        compiled.refusals = compiled.longest_refused = 0
        if reads_values and (recorder := tracing.tracer.get()) is not None:
            cast(Recorder, recorder).note_branch()
        return True

    def _length(self) -> int | None:
        kind = type(self._items)
        is_sized = kind in (range, tuple, list) or (kind in (Array, np.ndarray) and self._items.ndim)
        try:
            return len(self._items) if is_sized else None
        except OverflowError:
            return None

    def _is_short(self) -> bool:
        most = max(_FEW_TURNS // len(self._compiled.site.node.body), _FEWEST_TURNS)
        return self._host.is_choosy and (length := self._length()) is not None and length < most

    def turns(self) -> Any:
        items, self._items = self._items, None
        return map(self._counted, items) if self._compiled.is_slow else items

    def _counted(self, item: Any) -> Any:
        _pause()
        self._compiled.turns += 1
        if self._compiled.turns == self._compiled.most_turns:
            self._host.warn(
                f"runs this loop turn by turn, in Python, because {self._compiled.left}", *self._compiled.place
            )
        return item


class Loops:
    """What the rewritten functions of one jitted function call. Unless it `is_choosy`, it compiles all that it can."""

    locals = builtins.locals

    def __init__(self, function: Any, warn: Callable[[str, str, int], None], is_choosy: bool = True) -> None:
        self.warn, self.is_choosy = warn, is_choosy
        self.has_compiled = False  # in this call
        self._package = reflection.package_of(function)
        self._cell = CellType(self)
        self._codes: dict[tuple[int, int], tuple[Any, CodeType | None, CellType]] = {}
        self._sites: list[_Compiled] = []

    def begin(self) -> None:
        self.has_compiled = False
        for each in self._sites:
            each.turns = each.refusals = each.longest_refused = 0

    @property
    def has_large_steps(self) -> bool:
        return any(each.left == _LARGE for each in self._sites)

    def judge(self, estimate: "Estimate", turns_so_far: int | None) -> str | None:
        return _reason_to_leave(estimate, turns_so_far) if self.is_choosy else None

    def enter(self, compiled: _Compiled, items: Any = None) -> _Entry:
        return _Entry(self, compiled, items)

    def function(self, called: Any) -> Any:
        """What to call in its place."""
        kind: Any = type(called)
        if kind in _COMPILED_CALLABLES:
            return called
        if kind is FunctionType:
            return self._rewritten(called)
        if kind is MethodType:
            function = self.function(called.__func__)
            return called if function is called.__func__ else MethodType(function, called.__self__)
        if kind is functools.partial:
            return kind(self.function(called.func), *called.args, **called.keywords)
        if kind.__module__ == "clarray._jit":  # inside a trace, a jitted function is part of that trace
            return called if tracing.tracer.get() is None else self.function(called.__wrapped__)
        method = next((vars(base)["__call__"] for base in kind.__mro__ if "__call__" in vars(base)), None)
        is_users = type(method) is FunctionType and (function := self._rewritten(method)) is not method
        return MethodType(function, called) if is_users else called

    def _rewritten(self, function: FunctionType) -> FunctionType:
        key = id(function.__code__), id(function.__globals__)
        if key not in self._codes:
            self._codes[key] = (function.__code__, function.__globals__), *self._new_code(function)
        _, code, sites = self._codes[key]
        if code is None:
            return function
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        cells |= {rewriting.HOST: self._cell, rewriting.SITES: sites}
        closure = tuple(cells[name] for name in code.co_freevars)
        result = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
        result.__kwdefaults__ = function.__kwdefaults__
        return result

    def _new_code(self, function: FunctionType) -> tuple[CodeType | None, CellType]:
        """Of installed code, only the jitted function's own package is rewritten."""
        package = reflection.package_of(function)
        is_foreign = package in ("clarray", "numpy") or (reflection.is_installed(function) and package != self._package)
        if is_foreign or (found := rewriting.rewritten(function)) is None:
            return None, CellType()
        self._sites += (sites := list(map(_Compiled, found[1])))
        return found[0], CellType(sites)

    def report(self) -> Iterator[tuple[str, int, str, str]]:
        """For each loop that control has come to: its file, line, text, and what became of it."""
        from clarray._loops import report

        for each in self._sites:
            if each.left:
                yield *each.place, linecache.getline(*each.place).strip() or "a loop", f"in Python: {each.left}"
            elif each.has_run:
                devices: dict[str, None] = {}
                entries: list[Any] = list(report.of_region(each.loop, devices)) or [(*each.place, "a loop", "unrolled")]
                for file, line, text, verdict in entries:
                    yield file, line, text, f"compiled, {'; '.join(devices)}; {verdict}"
