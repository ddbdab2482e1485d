"""Branches and loops."""

import ast
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import cast

from clarray.ops.loops.builder import facts_if
from clarray.ops.loops.frontend.composites import Live, may_be_none, put_together, taken_apart
from clarray.ops.loops.frontend.containers import Containers
from clarray.ops.loops.frontend.frames import Arrival, Dispatch, Meeting, UnboundError
from clarray.ops.loops.frontend.liveness import Names, assigned_by
from clarray.ops.loops.frontend.merging import MISSING, Form, Slot, keep_apart, pairs_apart
from clarray.ops.loops.frontend.values import Sequence, Value
from clarray.ops.loops.operands import FALSE, UINT64, ZERO, Affine, Operand, Var, constant, known, next_serial
from clarray.ops.loops.tree import Assign, Block, Check, Exit, Failure, If, Memory, While

_MOST_UNROLLED = 4  # items of a tuple that are all alike
_GOLDEN = constant(0x9E3779B97F4A7C15, UINT64)
_FORK = constant(0xD1B54A32D192ED03, UINT64)


class Control(Containers):
    is_reachable = True
    stream: Var  # the state from which random numbers are drawn
    for_depth = 0
    unbound: list[UnboundError] | None = None  # what a trial of a loop has had to leave out

    def run(self, statements: list[ast.stmt]) -> None:
        raise NotImplementedError

    def bind(self, target: ast.expr, value: Value) -> None:
        raise NotImplementedError

    def _mixed(self, bits: Operand) -> Operand:
        """The last step of SplitMix64."""
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            bits = self.exactly("bitwise_xor", bits, self.exactly("right_shift", bits, constant(shift, UINT64)))
            bits = self.exactly("multiply", bits, constant(factor, UINT64)) if factor > 1 else bits
        return bits

    def random_bits(self) -> Operand:
        self.emit(Assign(self.stream, state := self.exactly("add", self.read(self.stream), _GOLDEN)))
        return self._mixed(state)

    def reseed(self, seed: Operand) -> None:
        self.emit(Assign(self.stream, self._mixed(self.exactly("add", self.cast(seed, UINT64), _FORK))))

    @contextmanager
    def own_stream(self, key: Operand, position: Affine) -> Iterator[None]:
        """Each iteration draws from a stream of its own, so that the order in which they run does not show."""
        outer, start = self.stream, self.exactly("multiply", self.cast(position, UINT64), _FORK)
        self.stream = self.cell(self._mixed(self.exactly("add", key, start)), "the random state")
        self.for_depth += 1
        try:
            yield
        finally:
            self.stream = outer
            self.for_depth -= 1

    def jump(self, meeting: Meeting) -> None:
        """What the path must do before it jumps is known only once all have arrived, so it gets a block for that."""
        meeting.arrivals.append(Arrival(scope := self.scope.inner(), self.frame.variables))
        self.emit(Block(next_serial(), scope.statements))
        self.is_reachable = False

    def _meet(self, arrivals: list[Arrival], live: Iterable[str]) -> None:
        """Go on where these paths meet."""
        self.is_reachable = bool(arrivals)
        if len(arrivals) <= 1:
            self.frame.variables = arrivals[0].variables if arrivals else {}
            return
        names = sorted(name for name in live if any(name in each.variables for each in arrivals))
        ends = [(each.scope, [each.variables.get(name, MISSING) for name in names]) for each in arrivals]
        self.frame.variables = dict(zip(names, self.merged(ends, names), strict=True))

    def block(self, meeting: Meeting, live: Iterable[str], inside: Callable[[], None]) -> None:
        """Statements from which paths may jump to the end."""
        with self.inside(self.scope.inner()) as scope:
            inside()
        jumps = list(meeting.arrivals)
        ends = [Arrival(scope, self.frame.variables)] * self.is_reachable
        last = scope.statements[-1] if len(jumps) == 1 and not ends else None
        if not jumps or (isinstance(last, Block) and last.body is jumps[0].scope.statements):
            self.adopt(scope)
            self._meet(jumps + ends, live)
            return
        self.emit(Block(meeting.label, scope.statements))
        self._meet(jumps + ends, live)
        for each in jumps:
            each.scope.statements.append(Exit(meeting.label))

    def choose_path(
        self, condition: Operand, then: Callable[[], None], otherwise: Callable[[], None], live: Names
    ) -> None:
        if known(condition) is not None:
            (then if known(condition) else otherwise)()
            return
        frame, scopes, arrivals = self.frame, [], []
        before = frame.variables
        for truth, side in ((True, then), (False, otherwise)):
            frame.variables, self.is_reachable = dict(before), True
            with self.inside(self.scope.inner(facts_if(condition, truth))) as scope:
                self._tentatively(side)
            scopes.append(scope)
            arrivals += [Arrival(scope, frame.variables)] * self.is_reachable
        self.emit(If(condition, *(each.statements for each in scopes)))
        if len(arrivals) == 1:
            self.scope.facts, self.scope.values = arrivals[0].scope.facts, dict(arrivals[0].scope.values)
        self._meet(arrivals, live)

    def _tentatively(self, side: Callable[[], None]) -> None:
        """A branch in a loop may read a name that only an earlier turn assigns, which the first trial cannot know."""
        try:
            side()
        except UnboundError as error:
            if self.unbound is None:
                raise
            self.unbound.append(error)
            failure = Failure(UnboundLocalError, "a name is read before it has a value", self.place)
            self.scope.statements[:] = [Check(FALSE, failure)]
            self.is_reachable = False

    def _turn(self, node: ast.For | ast.While, leaving: Meeting) -> None:
        frame, going_on = self.frame, Meeting()

        def body() -> None:
            frame.loops.append((leaving, going_on))
            try:
                self.run(node.body)
            finally:
                frame.loops.pop()

        self.block(going_on, frame.liveness.at_head[node], body)

    def loop_statement(self, node: ast.For | ast.While) -> None:
        frame, leaving = self.frame, Meeting()
        items = self.value(node.iter) if isinstance(node, ast.For) else None
        items = self.stored(items) if isinstance(items, tuple) else items  # since a turn may change what they read

        def whole() -> None:
            if isinstance(node, ast.While):
                self._repeat(node, [leaving], partial(self._while, node, leaving))
                self.is_reachable = False
                return
            if isinstance(items, tuple) and (len(items) <= _MOST_UNROLLED or len({type(each) for each in items}) > 1):
                for item in items:
                    if self.is_reachable:
                        self.bind(node.target, item)
                        self._turn(node, leaving)
            else:
                self._over(node, self.sequence(items), leaving)
            self.run(node.orelse)

        self.block(leaving, frame.liveness.after[node], whole)

    def _over(self, node: ast.For, items: Sequence, leaving: Meeting) -> None:
        """The turns are counted beforehand, unless they turn out to change the length of a list that they go over."""
        before, rewind = self.frame.variables, self._checkpoint([leaving])
        with self.inside(self.scope.inner()) as scope:
            self._repeat(node, [leaving], partial(self._for, node, items, leaving))
        if isinstance(items, Live) and any(self.may_resize(scope.statements, each) for each in items.lists):
            rewind()
            self.frame.variables = before
            self._while_there_are_more(node, items, leaving)
        else:
            self.adopt(scope)

    def _while_there_are_more(self, node: ast.For, items: Live, leaving: Meeting) -> None:
        position, ending = self.cell(ZERO, "the position in the list"), Meeting()

        def turns(begin: Callable[[], None], end: Callable[[], None]) -> None:
            with self._endless():
                begin()
                index = cast(Affine, self.read(position))
                has_more = self.compare("less", index, items.count_now())
                self.choose_path(has_more, lambda: None, partial(self.jump, ending), frozenset())
                self.emit(Assign(position, self.fitted(index + 1)))
                self.bind(node.target, items.item(index))
                self._turn(node, leaving)
                end()

        def until_left() -> None:
            self._repeat(node, [leaving, ending], turns)
            self.is_reachable = False

        self.block(ending, self.frame.liveness.at_head[node], until_left)

    @contextmanager
    def _endless(self) -> Iterator[None]:
        serial = next_serial()
        with self.inside(self.scope.inner()) as scope:
            yield
        self.emit(While(scope.statements, self.place, serial))

    def _while(self, node: ast.While, leaving: Meeting, begin: Callable[[], None], end: Callable[[], None]) -> None:
        def finish() -> None:
            self.run(node.orelse)
            if self.is_reachable:
                self.jump(leaving)

        with self._endless():
            begin()
            self.choose_path(self.test(node.test), lambda: None, finish, frozenset())
            if self.is_reachable:
                self._turn(node, leaving)
            end()

    def _for(
        self, node: ast.For, items: Sequence, leaving: Meeting, begin: Callable[[], None], end: Callable[[], None]
    ) -> None:
        kind = "array" if self.frame.is_library else "range"
        if items.is_prange and self.frame.options.is_parallel:
            kind = "prange"
        raised = self.raises_on_zero
        with ExitStack() as loops:
            found = []
            for part in items.parts or [items]:
                key = self.random_bits()
                loop = self.loop(part.count, kind, is_fast_math=self.frame.options.is_fast_math)
                found.append(counter := loops.enter_context(loop))
                loops.enter_context(self.own_stream(key, counter))
            loops.callback(setattr, self, "raises_on_zero", raised)
            self.raises_on_zero = raised and kind != "prange"  # as in Numba, so that the loop can be vectorised
            begin()
            self.bind(node.target, items.item(tuple(found) if items.parts else found[0]))  # type: ignore[arg-type]
            self._turn(node, leaving)
            end()

    def _checkpoint(self, own: list[Meeting]) -> Callable[[], None]:
        """Gives what undoes a translation of a loop, beyond its scope and the frame's variables."""
        meetings = [*own, self.frame.returns, *(meeting for pair in self.frame.loops for meeting in pair)]
        counts = [len(each.arrivals) for each in meetings]
        guards, heavy, sites = dict(self.prover.guards), len(self.heavy), self.sites_used()

        def rewind() -> None:
            for meeting, count in zip(meetings, counts, strict=True):
                del meeting.arrivals[count:]
            self.prover.guards = dict(guards)
            del self.heavy[heavy:]
            self.restore_sites(sites)

        return rewind

    def _repeat(self, node: ast.For | ast.While, meetings: list[Meeting], turns: Callable[..., None]) -> None:
        """Translate a loop again and again, until the forms of what it carries stay the same."""
        frame, assigned = self.frame, assigned_by(node)
        carried = {name: frame.variables.get(name, MISSING) for name in sorted(assigned & frame.liveness.at_head[node])}
        kept = {name: value for name, value in frame.variables.items() if name not in assigned}
        optional = {name for name, value in carried.items() if may_be_none([value])}
        forms = {name: self.form_of(value, is_changing=True) for name, value in taken_apart(carried, optional).items()}
        rewind, outer_unbound, broken = self._checkpoint(meetings), self.unbound, set[tuple[int, int]]()
        while True:
            trial = _Trial(self, carried, kept, optional, forms, broken)
            self.unbound, self.is_reachable, depth = [], True, len(self.carried)
            try:
                with self.inside(self.scope.inner()) as scope:
                    trial.enter()
                    turns(trial.begin, trial.end)
                    trial.read_slots()
            finally:
                unbound, self.unbound = self.unbound, outer_unbound
                del self.carried[depth:]
            if trial.forms == forms and trial.broken == broken:
                break
            forms, broken, optional = trial.forms, trial.broken if trial.forms == forms else set(), trial.optional
            rewind()
        if unbound and not isinstance(node, Dispatch):
            raise unbound[0]
        self.adopt(scope)
        self.is_reachable = True

    def sites_used(self) -> object:
        raise NotImplementedError

    def restore_sites(self, state: object) -> None:
        raise NotImplementedError


class _Trial:
    """One translation of a loop, which assumes these forms, and that arrays which start apart stay apart."""

    def __init__(
        self,
        translator: Control,
        carried: dict[str, Value],
        kept: dict[str, Value],
        optional: set[str],
        forms: dict[str, Form],
        broken: set[tuple[int, int]],
    ) -> None:
        """`carried` has the values with which the loop starts, and `optional` names those that may be None."""
        self._translator, self._carried, self._kept = translator, carried, kept
        self.optional, self.forms, self.broken = set(optional), dict(forms), set(broken)
        self._slots: dict[str, Slot] = {name: translator.slot(form, name) for name, form in forms.items()}
        self._apart: set[tuple[int, int]] = set()
        self._home = translator.scope

    def _memories(self, parts: dict[str, Value]) -> list[Memory | None]:
        return self._translator.memories_in(list(self._slots.values()), [parts.get(n, MISSING) for n in self._slots])

    def _fill_slots(self, parts: dict[str, Value]) -> None:
        for name, slot in self._slots.items():
            self._translator.fill(slot, parts.get(name, MISSING))

    def enter(self) -> None:
        self._fill_slots(parts := taken_apart(self._carried, self.optional))
        self._apart = pairs_apart(self._memories(parts)) - self.broken

    def read_slots(self) -> list[Memory | None]:
        parts = {name: self._translator.content(slot) for name, slot in self._slots.items()}
        self._translator.frame.variables = self._kept | put_together(parts)
        keep_apart(memories := self._memories(parts), self._apart)
        return memories

    def begin(self) -> None:
        self._translator.carried += filter(None, self.read_slots())

    def end(self) -> None:
        t = self._translator
        if not t.is_reachable:
            return
        values, assumed = {name: t.frame.variables.get(name, MISSING) for name in self._carried}, dict(self.forms)
        for name, first in self._carried.items():
            if name not in self.optional and may_be_none([first, values[name]]):
                self.optional.add(name)
                if first is None:
                    del self.forms[name]
        parts = taken_apart(values, self.optional)
        for name, value in parts.items():
            if name in self.forms:
                self.forms[name] = t.widened(self.forms[name], value, self._home, may_prove=True)
            else:
                self.forms[name] = t.widened(t.form_of(value, True), MISSING, t.scope)
        if self.forms == assumed:
            self.broken |= self._apart - pairs_apart(self._memories(parts))
            self._fill_slots(parts)
