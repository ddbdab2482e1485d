"""A loop tree as the statements of a C function.

A function that has stopped at a point goes on by running again with `resume` set to the point's number. Until it is
there, it skips all statements but those that hold the point. So there are no jumps into loops.
"""

from collections.abc import Iterable
from contextlib import nullcontext
from itertools import groupby

from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.kernels.loops.outline import Outline, Step
from clarray.backends.opencl.kernels.loops.printer import Printer
from clarray.backends.opencl.kernels.loops.state import Layout
from clarray.ops.loops.operands import Affine, Operand, Var
from clarray.ops.loops.tree import (
    Access,
    Allocate,
    Body,
    Buffer,
    Check,
    CheckIndex,
    Failure,
    For,
    If,
    Load,
    Request,
    Statement,
    Store,
    While,
    accesses_in,
    contains,
    walk,
)

_STRETCH = 1 << 16  # iterations between two looks at the flag
_SHORT = 64
_FEW = 8  # iterations
_MOST_COPIED = 40  # statements


class Writer(Printer):
    """For control, or for one step."""

    _unlikely = "UNLIKELY"

    def __init__(self, outline: Outline, layout: Layout, step: Step | None, is_cpu: bool) -> None:
        super().__init__(is_cpu)
        self._outline, self._layout, self._step = outline, layout, step
        in_state = [] if is_cpu else outline.shared  # a CPU has registers for them, and saves them when it stops
        self._homes = dict.fromkeys(step.kept, "t.") if step else dict.fromkeys(in_state, "s->")
        self._stop = "goto stopped;" if is_cpu else "return;"
        self.named: dict[Var, None] = {}  # the variables that are the function's own
        self.buffers: dict[Buffer, None] = {}
        self.may_fail = False
        self._points = 0

    def setting(self, *key: object) -> str:
        return f"s->{self._layout.settings[key]}"

    def name(self, var: Var) -> str:
        if var not in self._homes:
            self.named[var] = None
        return self._homes.get(var, "") + self._layout.name(var)

    def saving(self, variables: Iterable[Var]) -> list[str]:
        """For control on a CPU."""
        return [f"s->{self.name(var)} = {self.name(var)};" for var in variables if var in self._outline.shared]

    def _element(self, access: Access) -> tuple[str, str]:
        """A pointer and an index."""
        base = access.base
        index, (*others, last) = self.position(access), base.memory.buffers
        self.buffers |= dict.fromkeys(base.memory.buffers)
        if self._step and last in self._step.in_registers:
            return f"r{list(self._step.in_registers).index(last)}", index
        if is_interleaved(self._outline, last, self._is_cpu):
            index = f"({index}) * items"
        if last in self._outline.windowed:
            index += f" - {self.setting('shift', last)}"
        names, selector = self._layout.buffer_names, self.operand(base.memory.selector) if others else ""
        choices = "".join(f"{selector} == {each.number} ? {names[each]} : " for each in others)
        return f"({choices}{names[last]})" if others else names[last], index

    def fail(self, condition: str, failure: Failure, *details: Affine) -> None:
        self.may_fail = True
        first, second = [*map(self.operand, details), "0", "0"][:2]
        number = self._outline.failures.index(failure) + 1
        self.add(f"if (UNLIKELY({condition})) {{ error = {number}, first = {first}, second = {second}; goto failed; }}")

    def body(self, body: Body) -> None:
        remaining = self._outline.points_in(body, self._step)
        for has_points, group in groupby(body, lambda each: self._outline.points_in([each], self._step) > 0):
            with self.braces("if (!resume)") if remaining and not has_points else nullcontext():
                for statement in group:
                    count = self._outline.points_in([statement], self._step)
                    remaining -= count
                    with (
                        self.braces(f"if (resume <= {self._points + count})") if count and remaining else nullcontext()
                    ):
                        self.statement(statement, count > 0)

    def statement(self, statement: Statement, has_points: bool = False) -> None:
        match statement:
            case Load(var):
                self.add(f"{self.name(var)} = {types.load(*self._element(statement), var.dtype)};")
            case Store(base, _, value):
                self.add(types.store(*self._element(statement), self.operand(value), base.dtype))
            case Allocate() if has_points:
                self._grow(statement)
            case Request():
                self._request(statement)
            case If(test, then, otherwise):
                last = self._points + self._outline.points_in(then, self._step)
                with self.braces(f"if ({f'resume ? resume <= {last} : ' * has_points}{self.operand(test)})"):
                    self.body(then)
                if otherwise:
                    with self.braces("else"):
                        self.body(otherwise)
            case For() if statement in self._outline.steps and self._step is None:
                self._hand_over(self._outline.steps[statement])
            case For(_, count):
                self.counted(statement, "0", self.operand(count), "1")
            case While(body):
                with self.braces("for (;;)"):
                    self._begin_turn(statement)
                    self.body(body)
            case _:
                super().statement(statement)

    def counted(self, loop: For, first: str, end: str, stride: str) -> None:
        counter, verdict = self.name(loop.counter), loop.verdict
        if self._outline.program.is_fast_math or loop.is_fast_math or loop.kind != "range":
            self._reordered |= verdict.updates
        if self._outline.points_in([loop], self._step):
            self.add(f"if (!resume) {counter} = {first};")
            with self.braces(f"for (; resume || {counter} < {end}; {counter} += {stride})"):
                self._begin_turn(loop)
                self.body(loop.body)
            return
        is_innermost = not contains(loop.body, For, While)
        walks_memory = any(each.factor_of(loop.counter) for access in accesses_in(loop.body) for each in access.index)
        is_short = loop.count.interval[1] <= _SHORT or (is_innermost and walks_memory)
        in_stretches = self._is_cpu and is_innermost and not is_short
        with self.braces(f"for (long from = {first}, to; from < {end}; from = to)") if in_stretches else nullcontext():
            if in_stretches:
                self.add(f"to = from + LESSER({end} - from, {_STRETCH});")
                self._begin_turn(loop)
                first, end = "from", "to"
            if self._is_cpu and is_innermost and loop.is_parallel and self._reordered & verdict.updates:
                self.add("TWO_AT_A_TIME")
            with self.braces(f"for ({counter} = {first}; {counter} < {end}; {counter} += {stride})"):
                if not is_innermost and not is_short:
                    self._begin_turn(loop)
                self.body(loop.body)

    def _begin_turn(self, loop: For | While) -> None:
        if self._is_cpu:
            self.add("if (UNLIKELY(signals->stop)) return;")
        elif loop in self._outline.fuelled:
            self._points += 1
            stop = (
                f"resume = {self._points}; goto paused;"
                if self._step
                else f"s->resume = {self._points}, s->status = GOING; return;"
            )
            self.add(f"if (resume == {self._points}) resume = 0;")
            self.add(f"else if (!resume && UNLIKELY((*fuel -= {self.setting('charge', loop)}) < 0)) {{ {stop} }}")

    def _tell(self, number: int, values: tuple[Operand, ...], is_last: bool = False) -> None:
        space = "global" if self._is_cpu else "local"
        for k, value in enumerate(values):
            name, text = types.value_type(value.dtype), self.operand(value)
            self.add(f"*({space} {name} *)s->told[{k}] = {text};")
        self.add(f"s->request = {number}, s->resume = {self._points};")
        self.add("return;" if is_last else self._stop)

    def _request(self, request: Request) -> None:
        self._points += request.kind != "finish"
        with self.braces("if (!resume)" if request.kind != "finish" else ""):
            self._tell(self._outline.requests.index(request), request.values, request.kind == "finish")
        if request.kind != "finish":
            self.add("resume = 0;")

    def _grow(self, allocation: Allocate) -> None:
        """Requests to grow have negative numbers: odd ones for a buffer whose values are dead."""
        self._points += 1
        memory = allocation.memory
        for buffer in memory.buffers:
            is_chosen = f" && {self.operand(memory.selector)} == {buffer.number}" * (len(memory.buffers) > 1)
            with self.braces(
                f"if (!resume{is_chosen} && UNLIKELY({self.operand(allocation.size)} > {self.setting('room', buffer)}))"
            ):
                self._tell(-2 * self._outline.growing.index(buffer) - 1 - allocation.keeps, (allocation.size,))
        self.add("resume = 0;")

    def _run_alone(self, step: Step) -> None:
        """On a CPU. A call takes longer than a few short iterations, so in a loop control has a copy for those."""
        loop, cells = step.loop, step.loop.verdict.reductions
        has_copy = step.around and len(list(walk(loop.body))) <= _MOST_COPIED and not contains(loop.body, Allocate)
        if has_copy:
            count, counter = self.operand(loop.count), self.name(loop.counter)
            with self.braces(f"if ({count} <= {_FEW})"):
                with self.braces(f"ROLLED for ({counter} = 0; {counter} < {count}; {counter}++)"):
                    self.body(loop.body)
                for k, cell in enumerate(cells):
                    self.add(f"totals->p{step.number}.r{k} = {self.name(cell)};")
        with self.braces("else") if has_copy else nullcontext():
            for line in self.saving([*step.inputs, *cells]):
                self.add(line)
            self.add(f"CALL_STEP{step.number}(0, 1, totals);")

    def _hand_over(self, step: Step) -> None:
        """Control's part of a step."""
        self._points += 1
        count, loop = self.operand(step.loop.count), step.loop
        is_wide, due = (
            f"{count} >= {self.setting('least', step)}",
            f"s->step = {step.number}, s->resume = {self._points}",
        )
        with self.braces("if (!resume)"):
            if self._is_cpu:
                self.add(f"if ({is_wide}) {{ {due}, s->status = WIDE; {self._stop} }}")
                self._run_alone(step)
            else:
                self.add(f"{due}, s->is_wide = {is_wide}, s->is_continued = 0;")
                self.add(f"*fuel -= {self.setting('work', step)};")
                self.add("s->status = s->is_wide ? WIDE : NARROW;")
                self.add("return;")
        self.add("resume = 0;")
        if contains(loop.body, Check, CheckIndex):
            self.add("if (UNLIKELY(signals->error)) return;")
        if self._is_cpu:
            self.add("if (UNLIKELY(signals->stop)) return;")
        if step.is_resumable:
            with self.braces("if (signals->again)"):
                self.add("signals->again = 0, s->is_continued = 1, *fuel = -1, s->status = s->is_wide ? WIDE : NARROW;")
                self.add("return;")
        for k, cell in enumerate(loop.verdict.reductions):
            self.add(f"{self.name(cell)} = totals->p{step.number}.r{k};")


def is_interleaved(outline: Outline, buffer: Buffer, is_cpu: bool) -> bool:
    """On a GPU, equal elements of the work-items' own arrays lie side by side."""
    return not is_cpu and buffer in outline.private and buffer not in outline.among_others
