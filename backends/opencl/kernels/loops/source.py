"""The whole source of a compiled program's kernel."""

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.expressions import definitions
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.kernels.loops import scalar_math
from clarray.backends.opencl.kernels.loops.outline import Outline, Step
from clarray.backends.opencl.kernels.loops.state import Layout
from clarray.backends.opencl.kernels.loops.writer import Writer, is_interleaved
from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.elementwise import Map
from clarray.ops.loops import operations
from clarray.ops.loops.mapping.irregular import AtomicUpdate
from clarray.ops.loops.operands import Var
from clarray.ops.loops.tree import Buffer, Statement

_NVIDIA = '#define FENCE asm volatile("membar.gl;" ::: "memory")\n#define TRAP asm volatile("trap;")\n'


def has_resident_groups(traits: Traits) -> bool:
    return traits.compute_capability is not None and traits.compute_capability >= (6, 0)


def _neutral(op: Map) -> str:
    return types.literal(0 if op is operations.first(op.dtype) else operations.neutral(op), op.dtype)


def _step_test(name: str, chosen: list[Step], count: int) -> str:
    numbers = {step.number for step in chosen}
    answers = ", ".join(str(int(number in numbers)) for number in range(max(count, 1)))
    return (
        f"constant int {name}_by_step[] = {{{answers}}};\n"
        f"INLINE bool {name}(const int step) {{ return {name}_by_step[step]; }}\n"
    )


class _Writer(Writer):
    def statement(self, statement: Statement, has_points: bool = False) -> None:
        if not isinstance(statement, AtomicUpdate):
            super().statement(statement, has_points)
            return
        element, value = "{} + {}".format(*self._element(statement)), self.operand(statement.value)
        if statement.base.dtype.itemsize == 8:
            self.add(f"atomic_add64((global uint *)({element}), {value});")
        else:
            self.add(f"atomic_{statement.op.label[:3]}({element}, {value});")


class _Source:
    def __init__(self, outline: Outline, layout: Layout, traits: Traits) -> None:
        self._outline, self._layout, self._traits = outline, layout, traits
        self._is_cpu = traits.is_cpu
        self._state = f"{'global' if self._is_cpu else 'local'} State *RESTRICT s, volatile global Signals *signals"
        self._worker = "worker, " * self._is_cpu + "workers"  # a GPU's work-item finds its own number
        self._fuel = "" if self._is_cpu else ", long *fuel"
        # PoCL compiles a kernel's own text three times, and a step is called from two places.
        self._linkage = "static __attribute__((noinline))" if self._is_cpu else "INLINE"
        self._ops: dict[Map, None] = {}

    def _declared_worker(self) -> str:
        return ", ".join(f"const long {name}" for name in self._worker.split(", "))

    def _pointer(self, buffer: Buffer, qualifier: str = "") -> str:
        return f"global {types.storage_type(buffer.dtype)} *{qualifier}{self._layout.buffer_names[buffer]}"

    def _parameters(self, buffers: list[Buffer]) -> str:
        return "".join(f", {self._pointer(each, 'RESTRICT ')}" for each in buffers)

    def _arguments(self, buffers: list[Buffer]) -> str:
        return "".join(f", {self._layout.buffer_names[each]}" for each in buffers)

    def _function(self, head: str, w: Writer, inputs: list[Var], start: list[str], end: list[str]) -> str:
        name = self._layout.name
        lines = [
            f"const {types.value_type(var.dtype)} {name(var)} = s->{name(var)};" for var in inputs if var in w.named
        ]
        lines += [f"{types.value_type(var.dtype)} {name(var)};" for var in w.named if var not in inputs]
        lines += ["int error; long first, second;"] * w.may_fail + start
        end = [*end, *["return;", "failed: fail(signals, error, first, second);"] * w.may_fail]
        self._ops |= w.ops
        return (
            f"{head} {{\n" + "".join(f"  {line}\n" for line in [*lines, *(each[2:] for each in w.lines), *end]) + "}\n"
        )

    def _step(self, step: Step) -> str:
        w, loop, number = _Writer(self._outline, self._layout, step, self._is_cpu), step.loop, step.number
        count, reductions = w.operand(loop.count), loop.verdict.reductions
        if self._is_cpu:
            w.add(f"const long share = workers > 1 ? {count} / workers : {count}, extra = {count} - share * workers;")
            w.add("const long start = worker * share + LESSER(worker, extra), end = start + share + (worker < extra);")
            w.counted(loop, "start", "end", "1")
        else:
            w.counted(loop, "worker", count, "workers")
        buffers = [each for each in self._outline.buffers if each in w.buffers]
        start = [f"{types.value_type(b.dtype)} r{k}[{size}];" for k, (b, size) in enumerate(step.in_registers.items())]
        start += (
            []
            if self._is_cpu
            else [f"const long items = s->groups * GROUP_SIZE, worker = first_iteration({count}, workers);"]
        )
        for buffer in (each for each in buffers if each in self._outline.private):
            room = "1" if is_interleaved(self._outline, buffer, self._is_cpu) else w.setting("room", buffer)
            start.append(f"{self._layout.buffer_names[buffer]} += worker * {room};")
        # The first worker goes on from the value so far, so that one worker alone adds in the order of the source.
        firsts = [
            f"{w.name(cell)} = worker ? {_neutral(op)} : s->{self._layout.name(cell)};"
            for cell, op in reductions.items()
        ]
        end = [f"mine->p{number}.r{k} = {w.name(cell)};" for k, cell in enumerate(reductions)]
        item = ""
        if step.is_resumable:
            item = f"typedef struct {{\n  long resume;\n{self._layout.fields(step.kept)}}} Item{number};\n"
            start += [
                f"global Item{number} *saved = (global Item{number} *)(arena + {w.setting('saved', step)}) + worker;"
            ]
            start += [
                f"Item{number} t;",
                "int resume = 0;",
                *firsts,
                "if (s->is_continued) t = *saved, resume = t.resume;",
            ]
            start += ["if (resume < 0) goto finished;"]
            kept = [f"saved->{self._layout.name(cell)} = {w.name(cell)};" for cell in reductions]
            end = [
                "finished: saved->resume = -1;",
                *kept,
                *end,
                "return;",
                "paused: t.resume = resume, *saved = t, signals->again = 1;",
            ]
        else:
            start += firsts
        space, arena = ("global ", "") if self._is_cpu else ("", ", global char *arena")
        head = f"void step{number}({self._state}, {self._declared_worker()}, {space}Partial *mine{self._fuel}{arena}"
        passed = ", fuel, arena" * (not self._is_cpu) + self._arguments(buffers)
        call = f"step{number}(s, signals, {self._worker}, mine{passed})"
        text = self._function(f"{self._linkage} {head}{self._parameters(buffers)})", w, step.inputs, start, end)
        return f"{item}{text}#define CALL_STEP{number}({self._worker}, mine) {call}\n"

    def _partials(self) -> str:
        """What the work-items of a step have combined, and how two such results are joined."""
        w, members, cases = _Writer(self._outline, self._layout, None, self._is_cpu), "", ""
        steps = [step for step in self._outline.steps.values() if step.loop.verdict.reductions]
        for step in steps:
            ops, own = list(step.loop.verdict.reductions.values()), f"p{step.number}"
            # A boolean would leave three bytes of padding, which Oclgrind cannot copy.
            kinds = ["int" if op.dtype.kind == "b" else types.value_type(op.dtype) for op in ops]
            members += f"  struct {{ {' '.join(f'{kind} r{k};' for k, kind in enumerate(kinds))} }} {own};\n"
            joins = [f"a.{own}.r{k} = {w.applied(op, [f'a.{own}.r{k}', f'b.{own}.r{k}'])};" for k, op in enumerate(ops)]
            cases += f"  if (step == {step.number}) {{ {' '.join(joins)} }}\n"
        self._ops |= w.ops
        open_steps = [step for step in self._outline.steps.values() if step.is_open]
        count = len(self._outline.steps)
        tests = _step_test("has_reductions", steps, count) + _step_test("is_open", open_steps, count)
        return (
            f"typedef union {{\n  int none;\n{members}}} Partial;\n#define HAS_REDUCTIONS {int(bool(steps))}\n"
            f"{tests * (not self._is_cpu)}"
            f"INLINE Partial joined(const int step, Partial a, const Partial b) {{\n{cases}  return a;\n}}\n"
        )

    def _control(self) -> str:
        outline, w = self._outline, _Writer(self._outline, self._layout, None, self._is_cpu)
        w.body(outline.body)
        start, end = ["int resume = s->resume;"], []
        if self._is_cpu:
            start += [f"{w.name(var)} = s->{w.name(var)};" for var in outline.shared]
            end = ["return;", "stopped:;", *w.saving(outline.shared)]
        space, arena = ("global", "") if self._is_cpu else ("local", ", global char *arena")
        buffers = f"{arena}{self._parameters(outline.buffers)}"
        mine = f"{'global ' * self._is_cpu}Partial *mine{self._fuel}"
        cases = "".join(
            f"    case {k}: CALL_STEP{k}({self._worker}, mine); break;\n" for k in range(len(outline.steps))
        )
        head = f"{self._linkage} void control({self._state}, {space} Partial *totals{self._fuel}{buffers})"
        return (
            f"INLINE void run_step({self._state}, {self._declared_worker()}, {mine}{buffers}) {{\n"
            f"  switch (s->step) {{\n{cases}  }}\n}}\n"
        ) + self._function(head, w, outline.parameters, start, end)

    def text(self) -> str:
        outline, layout = self._outline, self._layout
        state = layout.declaration()
        functions = self._partials() + "".join(map(self._step, outline.steps.values())) + self._control()
        pointers = [
            f"{self._pointer(b)} = (global void *)(arena + s->{layout.settings['at', b]});" for b in outline.in_arena
        ]
        used: list[DType] = [var.dtype for var in layout.names] + [buffer.dtype for buffer in outline.buffers]
        used += [value.dtype for request in outline.requests for value in request.values]
        names = types.defines(
            OWN_BUFFERS="".join(f", {self._pointer(each)}" for each in (*outline.arguments, *outline.separate)),
            POINTERS=" ".join(pointers),
            BUFFERS=", arena" * (not self._is_cpu) + self._arguments(outline.buffers),
        )
        return "".join([
            definitions(self._ops, used),
            types.defines(FAST_MATH=outline.program.is_fast_math),
            scalar_math.definitions(functions, self._traits),
            "" if self._is_cpu else _NVIDIA * has_resident_groups(self._traits),
            types.defines(RESTRICT="" if "Oclgrind" in self._traits.platform else "restrict"),  # which it cannot run
            kernels.text("loops_common"),
            "" if self._is_cpu else kernels.text("gpu_steps"),
            state,
            functions,
            names,
            kernels.text("loops_cpu" if self._is_cpu else "loops_gpu"),
        ])  # fmt: skip


def source_of(outline: Outline, layout: Layout, traits: Traits) -> str:
    return _Source(outline, layout, traits).text()
