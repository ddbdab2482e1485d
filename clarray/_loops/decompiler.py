"""A syntax tree from bytecode, for functions whose source Python has not kept.

Instructions lie in the order of the source. So a loop is the stretch that backward jumps span, and the sides of a
branch meet at the first place that no jump from between passes.
"""

import ast
import dis
import sys
from types import CodeType
from typing import Any, NamedTuple

from clarray._loops.instructions import IGNORED, ITERATOR, Stretch, UnreadableError, name

_PLAIN_JUMPS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")


class _Loop(NamedTuple):
    head: int
    end: int
    exits: list[int]  # where it may go on


class _Side(NamedTuple):
    statements: list[ast.stmt]
    stack: list[ast.expr] | None  # if it comes to where it was to stop


class _Decompiler:
    """Places are positions in the list of instructions."""

    def __init__(self, code: CodeType) -> None:
        self._code, self._steps = code, list(dis.get_instructions(code))
        self._places = {step.offset: k for k, step in enumerate(self._steps)}
        self._known: dict[Any, _Side] = {}
        self._depths: dict[int, int] = {}  # of the stack, where paths that leave a loop go on
        ends: dict[int, int] = {}
        for k, step in enumerate(self._steps):
            if step.opcode in dis.hasjrel and (target := self._places[step.argval]) <= k:
                ends[self._landing(target)] = k + 1
            elif step.opname == "FOR_ITER":
                ends.setdefault(k, k + 1)  # its body may never repeat
        for head in sorted(ends, reverse=True):
            if self._steps[head].opname == "FOR_ITER":
                ends[head] = max(ends[head], self._places[self._steps[head].argval])
            ends[head] = max(end for inner, end in ends.items() if head <= inner < ends[head])
        self._ends = ends

    def _landing(self, place: int) -> int:
        """The first instruction from here on that does anything."""
        while True:
            step = self._steps[place]
            if step.opname == "END_FOR":
                place += 2 if sys.version_info >= (3, 13) else 1  # with the pop of the iterator
            elif step.opname in _PLAIN_JUMPS and self._places[step.argval] != place:
                place = self._places[step.argval]
            elif step.opname in IGNORED and step.opname != "NOP":
                place += 1
            else:
                return place

    def _successors(self, place: int) -> list[int]:
        step = self._steps[place]
        if step.opname.startswith(("RETURN_", "RAISE_")):
            return []
        targets = [self._places[step.argval]] if step.opcode in dis.hasjrel else []
        return [self._landing(each) for each in targets + [place + 1] * (step.opname not in _PLAIN_JUMPS)]

    def _meeting(self, starts: list[int], here: int, stop: int, loop: _Loop | None) -> int:
        """Paths that leave the loop or the function, or go back, do not count."""
        last = min(stop, loop.end - 1) if loop else stop
        fronts = [{each} for each in starts]
        while True:
            fronts = [live for front in fronts if (live := {each for each in front if here < each <= last})]
            pending = set().union(*fronts)
            if len(fronts) < 2 or min(pending) == stop:
                return stop
            if len(pending) == 1:
                return pending.pop()
            here = min(pending)
            fronts = [front | set(self._successors(here)) if here in front else front for front in fronts]

    def side(self, place: int, stack: list[ast.expr], stop: int, loop: _Loop | None) -> _Side:
        """The same statements come back as the same list, so that `and` and `or` can be recognised."""
        key = place, stop, loop and loop.head, tuple(map(id, stack))
        if key not in self._known or any(each is not ITERATOR for each in stack):
            self._known[key] = self._read(place, Stretch(self._code, stack), stop, loop, False)
        return self._known[key]

    def _read(self, place: int, s: Stretch, stop: int, loop: _Loop | None, is_entering: bool) -> _Side:
        while True:
            place = self._landing(place)
            step = self._steps[place]
            s.line, s.offset = (step.positions and step.positions.lineno) or s.line, step.offset
            if place == stop:
                return _Side(s.statements, s.stack)
            if loop and not is_entering and not loop.head < place < loop.end:
                self._leave(s, place, loop)
                return _Side(s.statements, None)
            if place in self._ends and not is_entering:
                following = self._loop(s, place, stop, loop)
            elif step.opcode in dis.hasjrel:
                following = self._branch(s, place, stop, loop)
            else:
                following = place + 1 if s.run(step) else None
            if following is None:
                return _Side(s.statements, None)
            place, is_entering = following, False

    def _leave(self, s: Stretch, place: int, loop: _Loop) -> None:
        self._depths[place] = len(s.stack)
        if place != loop.head and len(loop.exits) > 1:
            s.add(ast.Assign([name(f"_exit{loop.head}", True)], ast.Constant(loop.exits.index(place))))
        s.add(ast.Continue() if place == loop.head else ast.Break())

    def _loop(self, s: Stretch, head: int, stop: int, outer: _Loop | None) -> int | None:
        end, is_for = self._ends[head], self._steps[head].opname == "FOR_ITER"
        inside = (k for k in range(head, end) if self._landing(k) == k)
        loop = _Loop(
            head, end, list(dict.fromkeys(t for k in inside for t in self._successors(k) if not head <= t < end))
        )
        items = s.pop(1) if is_for else []
        s.settle()
        if len(loop.exits) > 1:  # the first is where a `for` loop goes when it runs out
            s.add(ast.Assign([name(f"_exit{head}", True)], ast.Constant(0)))
        if is_for:
            places = [ITERATOR] * (1 + (sys.version_info >= (3, 15)))
            body = self.side(head + 1, [*s.stack, *places, name(f"_item{head}")], -1, loop).statements
            s.add(ast.For(name(f"_item{head}", True), items[0], body, []))
        else:
            body = self._read(head, Stretch(self._code, s.stack), -1, loop, True).statements
            s.add(ast.While(ast.Constant(True), body, []))
        # A chain of comparisons in the test of a loop leaves an operand behind, which is dropped after the loop.
        ways = [(each, s.stack + [ITERATOR] * (self._depths.get(each, 0) - len(s.stack))) for each in loop.exits]
        if len(ways) <= 1:
            following, s.stack = ways[0] if ways else (None, s.stack)
            return following
        tests = [ast.Compare(name(f"_exit{head}"), [ast.Eq()], [ast.Constant(k)]) for k in range(len(loop.exits) - 1)]
        return self._choose(s, tests, ways, end - 1, stop, outer)

    def _branch(self, s: Stretch, place: int, stop: int, loop: _Loop | None) -> int | None:
        kind = self._steps[place].opname
        if not kind.endswith(("_TRUE", "_FALSE", "_NONE", "_OR_POP")):
            raise UnreadableError(kind, s.line)
        if kind.endswith("_OR_POP"):
            s.settle()
        (test,) = kept = s.pop(1)
        s.settle()
        if kind.endswith("_NONE"):
            test = ast.Compare(test, [ast.IsNot() if "NOT_NONE" in kind else ast.Is()], [ast.Constant(None)])
        target, following = self._successors(place)
        ways = [(target, s.stack + kept * kind.endswith("_OR_POP")), (following, s.stack)]
        return self._choose(s, [test], ways[::-1] if "FALSE" in kind else ways, place, stop, loop)

    def _choose(
        self,
        s: Stretch,
        tests: list[Any],
        ways: list[tuple[int, list[ast.expr]]],
        here: int,
        stop: int,
        loop: _Loop | None,
    ) -> int | None:
        """Take the first way whose test holds, or else the last. Values cross a meeting in variables of its own."""
        limit = stop if stop >= 0 else len(self._steps)
        meeting = self._meeting([place for place, _ in ways], here, limit, loop)
        sides = [self.side(place, stack, meeting, loop) for place, stack in ways]
        stacks = [side.stack for side in sides if side.stack is not None]
        bodies = [side.statements for side in sides]
        s.stack = list(stacks[0]) if stacks else []
        for depth, items in enumerate(zip(*stacks, strict=True)):
            if any(item is not items[0] for item in items) or (len(stacks) < len(sides) and items[0] not in ways[0][1]):
                s.stack[depth] = name(carrier := f"_met{meeting}_{depth}")
                for k, side in ((k, side) for k, side in enumerate(sides) if side.stack is not None):
                    bodies[k] = [*bodies[k], ast.Assign([name(carrier, True)], side.stack[depth], lineno=s.line)]  # type: ignore[index]
        chosen = bodies[-1]
        for test, body in zip(tests[::-1], bodies[-2::-1], strict=True):
            chosen = [_if(test, body, chosen)]
            chosen[0].lineno = s.line
        s.statements += chosen
        return meeting if stacks else None


def _if(test: ast.expr, then: list[ast.stmt], otherwise: list[ast.stmt]) -> ast.If:
    """Two tests that share a side become one, or that side would be compiled twice."""
    for inner, other, is_then in ((then, otherwise, True), (otherwise, then, False)):
        if len(inner) == 1 and isinstance(second := inner[0], ast.If):
            first = test if is_then else ast.UnaryOp(ast.Not(), test)
            if _are_the_same(second.orelse, other):
                return ast.If(ast.BoolOp(ast.And(), [first, second.test]), second.body, other)
            if _are_the_same(second.body, other):
                return ast.If(ast.BoolOp(ast.Or(), [ast.UnaryOp(ast.Not(), first), second.test]), other, second.orelse)
    return ast.If(test, then, otherwise)


def _are_the_same(a: list[ast.stmt], b: list[ast.stmt]) -> bool:
    return a is b or not (a or b)


def _unshared(node: Any, line: int) -> Any:
    """A copy in which no node comes twice, each has a line, and no body is empty."""
    if isinstance(node, list):
        return [_unshared(each, line) for each in node]
    if not isinstance(node, ast.AST):
        return node
    line = getattr(node, "lineno", line) if isinstance(node, ast.stmt) else line
    fields = {field: [ast.Pass()] if field == "body" and not value else value for field, value in ast.iter_fields(node)}
    copy = type(node)(**{field: _unshared(value, line) for field, value in fields.items()})
    vars(copy).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    return copy


def definition_of(code: CodeType) -> ast.FunctionDef:
    """Only its body is filled in."""
    if code.co_exceptiontable:
        raise UnreadableError("TRY_OR_COMPREHENSION", code.co_firstlineno)
    definition: Any = ast.parse("def function(): pass").body[0]
    definition.body = _unshared(_Decompiler(code).side(0, [], -1, None).statements, code.co_firstlineno)
    return definition  # type: ignore[no-any-return]
