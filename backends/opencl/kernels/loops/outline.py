"""What a mapped program's kernel is made of: its steps, the points where it can stop and go on, and its memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from clarray.ops.loops.mapping.costs import Cost, cost_of
from clarray.ops.loops.operands import Var, known, variables_in
from clarray.ops.loops.program import Program
from clarray.ops.loops.sizes import is_bounded
from clarray.ops.loops.tree import (
    Allocate,
    Block,
    Body,
    Buffer,
    Check,
    CheckIndex,
    Exit,
    Failure,
    For,
    If,
    Load,
    Request,
    Statement,
    Store,
    While,
    accesses_in,
    bodies_of,
    contains,
    defined_in,
    operands_of,
    read_in,
    target_of,
    walk,
    written_in,
)

_MOST_IN_REGISTERS = 32  # elements

Loop = For | While


@dataclass(eq=False)
class Step:
    number: int
    loop: For
    around: list[Loop]  # the loops of control that it lies in
    cost: Cost  # of one iteration
    is_resumable: bool = False
    is_open: bool = False  # any group can run control from its end to the next step, and gets the same
    in_registers: dict[Buffer, int] = field(default_factory=dict)  # small local arrays, with their sizes
    kept: list[Var] = field(default_factory=list)  # what a work-item saves when it stops

    @property
    def inputs(self) -> list[Var]:
        own = defined_in([self.loop])
        return [var for var in read_in([self.loop]) if var not in own]


class Outline:
    """A *point* is where control or a work-item can stop, to go on in a later launch."""

    def __init__(self, program: Program, body: Body, is_long: Callable[[Loop], bool] | None) -> None:
        """On a GPU, `is_long` tells the loops that burn fuel. A CPU's loops watch a flag instead."""
        self.program, self.body = program, body
        self.parameters = [*program.parameters, *filter(None, [program.random_key])]
        self.steps: dict[Statement, Step] = {}
        self.fuelled: dict[Statement, Cost] = {}  # with what one turn costs, but for its loops that burn their own
        self._find_steps(body, [], is_long)
        self._open_steps(body, True, {}, written_in(body))
        self.allocations = [each for each in walk(body) if isinstance(each, Allocate)]
        self.requests = [each for each in walk(body) if isinstance(each, Request)]
        self.failures: list[Failure] = list(
            dict.fromkeys(e.failure for e in walk(body) if isinstance(e, Check | CheckIndex))
        )
        self._sort_buffers()
        has_scratch = (step.is_resumable or step.loop.verdict.reductions for step in self.steps.values())
        self.has_arena = bool(self.in_arena) or any(has_scratch)
        self._points: dict[Statement, int] = {}
        self.shared = [var for var in self._crossing(body, None) if var not in self.parameters]
        for step in self.steps.values():
            inputs = step.inputs
            step.kept = [var for var in self._crossing([step.loop], step) if var not in inputs] * step.is_resumable

    def _find_steps(self, body: Body, around: list[Loop], is_long: Callable[[Loop], bool] | None) -> None:
        for statement in body:
            if isinstance(statement, For) and statement.is_step:
                step = self.steps[statement] = Step(len(self.steps), statement, around, cost_of(statement.body))
                long = [e for e in walk([statement]) if is_long and isinstance(e, For | While) and is_long(e)]
                step.is_resumable = bool(long)
                self._fuel([statement, *long] if long else [])
                continue
            inside = [*around, statement] if isinstance(statement, For | While) else around
            for inner in bodies_of(statement):
                self._find_steps(inner, inside, is_long)
            if is_long and isinstance(statement, For | While) and is_long(statement):
                self._fuel([statement])

    def _open_steps(self, body: Body, is_clear: bool, labels: dict[int, bool], written: set[Buffer]) -> bool:
        """Control is *clear* if it touches no changing memory until its next step. This follows that backwards."""
        for each in reversed(body):
            if step := self.steps.get(each):
                step.is_open = is_clear and not step.is_resumable and not contains([each], Check, CheckIndex)
                is_clear = True
            elif isinstance(each, Load | Store):
                is_clear = is_clear and written.isdisjoint(each.base.memory.buffers)
            elif isinstance(each, Exit):
                is_clear = labels[each.label]
            elif isinstance(each, For | While):
                is_clear = is_clear or isinstance(each, While)  # which is left only by a jump
                if not self._open_steps(each.body, is_clear, labels, written) and is_clear:
                    self._open_steps(each.body, is_clear := False, labels, written)
            elif isinstance(each, Block):
                is_clear = self._open_steps(each.body, is_clear, labels | {each.label: is_clear}, written)
            elif isinstance(each, If):
                first, second = (self._open_steps(inner, is_clear, labels, written) for inner in bodies_of(each))
                is_clear = first and second
        return is_clear

    def _fuel(self, loops: list[Loop]) -> None:
        for loop in loops:
            self.fuelled[loop] = cost_of(
                loop.body, lambda each: each in loops or each in self.fuelled or each in self.steps
            )

    def _sort_buffers(self) -> None:
        """A local buffer is part of the arena, unless it may be a result or must grow."""
        memories = [each.base.memory for each in accesses_in(self.body)] + [each.memory for each in self.allocations]
        used = dict.fromkeys(buffer for memory in memories for buffer in memory.buffers)
        self.among_others = {buffer for memory in memories if memory.buffers[1:] for buffer in memory.buffers}
        self.private: dict[Buffer, Step] = {}
        for step in self.steps.values():
            for each in (each for each in walk(step.loop.body) if isinstance(each, Allocate)):
                size, buffer = known(each.size), each.memory.buffers[0]
                fits = size is not None and size <= _MOST_IN_REGISTERS and buffer.dtype.name != "float16"
                if fits and buffer not in self.among_others and not step.is_resumable:
                    step.in_registers[buffer] = max(size, 1)
                    used.pop(buffer, None)
                else:
                    self.private |= dict.fromkeys(each.memory.buffers, step)
        unbounded = [each for each in self.allocations if each.keeps or not all(map(is_bounded, each.shape))]
        self.growing = list(dict.fromkeys(buffer for each in unbounded for buffer in each.memory.buffers))
        local = [each for each in used if each.site]
        self.arguments = [each for each in self.program.arguments if each in used]
        self.windowed = list(dict.fromkeys(each.subject for each in self.requests if each.kind == "window"))
        self.separate = [each for each in local if each in (*self.program.escaping, *self.growing, *self.windowed)]
        self.in_arena = [each for each in local if each not in self.separate]
        self.buffers = [*self.arguments, *self.separate, *self.in_arena]

    def is_point(self, statement: Statement, step: Step | None) -> bool:
        """In control, or in this step."""
        if statement in self.steps and step is None:
            return True
        if isinstance(statement, Allocate):
            return statement.memory.buffers[0] in self.growing
        return statement in self.fuelled or (isinstance(statement, Request) and statement.kind != "finish")

    def points_in(self, body: Iterable[Statement], step: Step | None) -> int:
        total = 0
        for statement in body:
            if statement in self.steps and step is None:
                total += 1
            elif statement in self.steps or statement not in self._points:
                count = self.is_point(statement, step) + sum(
                    self.points_in(each, step) for each in bodies_of(statement)
                )
                total += self._points.setdefault(statement, count)
            else:
                total += self._points[statement]
        return total

    def _crossing(self, body: Body, step: Step | None) -> list[Var]:
        """The variables whose values must outlast a point: those that are named on both sides of one."""
        stretches: dict[Var, set[int]] = {}
        now = 0

        def visit(statement: Statement) -> None:
            nonlocal now
            named = [*variables_in(operands_of(statement)), *filter(None, [target_of(statement)])]
            inner = self.steps.get(statement) if step is None else None
            repeats = isinstance(statement, For | While) and self.points_in([statement], step) > 0
            if inner:
                named = [*inner.inputs, *inner.loop.verdict.reductions]
            for var in named:
                stretches.setdefault(var, set()).update([now, -1] if inner or repeats else [now])
            now += repeats or self.is_point(statement, step)
            if not inner:
                for each in (each for inside in bodies_of(statement) for each in inside):
                    visit(each)
                now += repeats

        for statement in body:
            visit(statement)
        reductions = step.loop.verdict.reductions if step else {}
        return [var for var, seen in stretches.items() if len(seen) > 1 or var in reductions]
