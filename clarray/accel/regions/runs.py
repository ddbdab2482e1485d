"""One run of a region, on the device or as a rehearsal. It goes by *units*: statements, or a loop's iterations."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from clarray.accel import quiet, sites
from clarray.accel.regions.arrays import SMALL, Arrays
from clarray.accel.regions.interpreter import Interpreter, Jump, Scope
from clarray.accel.regions.journal import Journal
from clarray.accel.regions.memory import Memory
from clarray.accel.regions.values import Unsuitable

_SEQUENCE_ITERATORS = frozenset(map(type, (iter(range(0)), iter([]), iter(()), iter(np.empty(0)))))


class Rest(NamedTuple):
    """What a `for` loop has yet to go through."""

    iterator: Iterator[Any]
    sequence: Any
    position: int
    number: int | None  # the next that `enumerate` gives

    @property
    def length(self) -> int:
        return max(len(self.sequence) - self.position, 0)


def rest_of(iterator: Any) -> Rest:
    """Iterators tell pickle where they are."""
    state: Any = type(iterator) is enumerate and iterator.__reduce__()
    inner, number = state[1] if state else (iterator, None)
    if type(inner) in _SEQUENCE_ITERATORS:
        _, (sequence,), *position = inner.__reduce__()
        if type(sequence) in (range, list, tuple, np.ndarray):
            return Rest(iterator, sequence, (position and position[0]) or 0, number)
    raise Unsuitable("its items come from an iterator")


class Start(NamedTuple):
    site: sites.Site
    module: dict[str, Any]
    variables: dict[str, Any]  # a copy of the function's, and the operands that the site was given
    rest: Rest | None
    is_shared: bool  # whether other threads may be at work on the same data


@contextmanager
def strictly() -> Iterator[None]:
    """Whatever NumPy would warn of ends the run, so that the warning can come from the user's line."""
    modes: Any = {kind: "raise" for kind, mode in np.geterr().items() if mode != "ignore"}
    with np.errstate(**modes), quiet.warnings_as("error"):
        yield


class Run:
    def __init__(self, start: Start, device: Any, pace: Callable[[], bool]) -> None:
        self._start, site = start, start.site
        self.memory, self.journal = Memory(device), Journal()
        self.arrays = Arrays(self.memory, 0 if sites.settings.is_forced else SMALL)
        self.interpreter = Interpreter(self.arrays, self.journal, pace)
        self._scope = Scope(set(), {}, None, start.module)
        names = (*site.function.locals, *site.function.cells) if site.function else ()
        self._scope.outside = dict.fromkeys((*names, *start.variables), start.variables)
        self.done: list[sites.Site] = []  # the site of each unit that is complete
        self._jump: Jump | None = None

    def units(self) -> Iterator[None]:
        """Run one unit for each item."""
        site = self._start.site
        for each in self._iterations(site) if isinstance(site, sites.Loop) else self._statements(site):
            self.done.append(each)
            self._drop_dead_variables(each)
            self._check_sharing()
            yield

    def _statements(self, site: sites.Site | None) -> Iterator[sites.Site]:
        while site is not None and self._jump is None:
            if isinstance(site, sites.Expression):
                self._jump = Jump("result", self.interpreter.value(site.node, self._scope))
            else:
                self._jump = self.interpreter.block([site.node], self._scope)
            if self._jump and self._jump.keyword in ("break", "continue"):
                raise Unsuitable("it leaves the loop that it is in")
            yield site
            site = site.following

    def _iterations(self, site: sites.Site) -> Iterator[sites.Site]:
        node, interpreter, items = site.node, self.interpreter, None
        if rest := self._start.rest:
            items = interpreter.objects.iterate(self.journal.admit(rest.sequence)[rest.position :])
            items = items if rest.number is None else enumerate(items, rest.number)
        interpreter.has_while |= items is None
        while True:
            jump = interpreter.block(node.body, self._scope)
            self._jump = None if jump and jump.keyword == "continue" else jump
            yield site
            if self._jump:
                return
            if items is None and not interpreter.goes_on(node, self._scope):
                self._jump = Jump("break")
                return
            if items is not None and not interpreter.advance(node, items, self._scope):
                return

    def _drop_dead_variables(self, site: sites.Site) -> None:
        is_return = self._jump and self._jump.keyword != "break" and not isinstance(site, sites.Expression)
        if site.function and (is_return or site.ends_function) and not site.is_protected:
            self.journal.forget(self._start.variables, site.function.locals - site.function.cells)

    def _check_sharing(self) -> None:
        function, interpreter = self._start.site.function, self.interpreter
        if function and (both := function.cells & interpreter.free_names & self.journal.stored_names()):
            raise Unsuitable(f"it assigns {both.pop()}, which a function that it calls shares")
        if self._start.is_shared and (self.memory.written or interpreter.has_while):
            raise Unsuitable("other threads are running, and it writes to an array or has a while loop")

    def finish(self) -> None:
        """Do all that can fail, and bring the results to the host."""
        start = self._start
        self.memory.start_last_work()
        if self._jump:
            self._jump = self._jump._replace(value=self.journal.export(self._jump.value, self.arrays.number))
        self.journal.prepare(self.arrays.number)
        if start.is_shared and self.journal.changes_more_than(start.variables if start.site.function else start.module):
            raise Unsuitable("other threads are running, and it changes what they can see")
        if start.rest and self.journal.changes(start.rest.sequence):
            raise Unsuitable("it changes the list that it goes through")
        self.memory.bring_back()

    def commit(self) -> dict[Any, Any]:
        """Write everything back. Returns what only the frame's own code can take."""
        start, last = self._start, self.done[-1]
        self.memory.write_back()
        left: dict[Any, Any] = self.journal.stores_in(start.variables)
        if isinstance(last, sites.Statement):
            left |= dict.fromkeys(self.done[1:])
        if start.rest:
            next(islice(start.rest.iterator, len(self.done) - 1, len(self.done) - 1), None)
        if self._jump:
            left[last, self._jump.keyword] = self._jump.value
        self.journal.commit()
        return left

    def close(self) -> None:
        """Break the cycles, so that no array lives longer than it would have."""
        self.memory.close()
        vars(self.interpreter).clear()
        vars(self).clear()


def last_line(site: sites.Site) -> int:
    node: ast.stmt = site.node
    return node.end_lineno or node.lineno
