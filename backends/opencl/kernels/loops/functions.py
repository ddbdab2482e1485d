"""A program of numbers as C functions, which are elementwise operations like any other."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.kernels.loops.printer import Printer
from clarray.ops.functions.compiled import Compiled
from clarray.ops.ir.dtypes import BOOL, DType, HostArray
from clarray.ops.ir.elementwise import Map, loop
from clarray.ops.loops import cleanup
from clarray.ops.loops.operands import FALSE, Affine, Operand, Var
from clarray.ops.loops.program import Program
from clarray.ops.loops.tree import (
    Body,
    Buffer,
    Check,
    Failure,
    For,
    If,
    Let,
    Load,
    Request,
    Statement,
    While,
    bodies_of,
    contains,
    walk,
    with_bodies,
)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _giving(body: Body, value: Operand, has_checks: bool) -> Body:
    """With only this result."""
    return [
        Request("finish", (value,))
        if isinstance(each, Request)
        else with_bodies(each, [_giving(inner, value, has_checks) for inner in bodies_of(each)])
        for each in body
        if has_checks or not isinstance(each, Check)
    ]


class _Function(Printer):
    def __init__(self, tables: Mapping[Buffer, HostArray], on_failure: str, is_fast_math: bool) -> None:
        super().__init__(is_cpu=False)
        self.names: dict[Var, str] = {}
        self.definitions: dict[str, None] = {}
        self._tables, self._on_failure, self._is_fast_math = tables, on_failure, is_fast_math

    def name(self, var: Var) -> str:
        """Names are numbered, so that nothing a user wrote becomes source."""
        return self.names.setdefault(var, f"v{len(self.names)}")

    def pointer(self, buffer: Buffer) -> str:
        values = self._tables[buffer].astype(buffer.dtype).ravel()
        items = ", ".join(types.literal(each, buffer.dtype) for each in values)
        name = f"table_{_digest(f'{buffer.dtype}{items}')}"
        self.definitions[f"constant {types.value_type(buffer.dtype)} {name}[] = {{{items}}};\n"] = None
        return name

    def fail(self, condition: str, failure: Failure, *details: Affine) -> None:
        self.add(f"if ({condition}) return {self._on_failure};")

    def _term(self, value: Operand) -> str:
        """A compiler fuses a product with a sum only within one expression."""
        if isinstance(value, Var) and value.op is loop("multiply", value.dtype, value.dtype):
            return f"({' * '.join(map(self.operand, value.args))})"
        return self.operand(value)

    def statement(self, statement: Statement, has_points: bool = False) -> None:
        match statement:
            case Let(var, Map(label="add" | "subtract") as op, args) if self._is_fast_math and var.dtype.char in "fd":
                self.add(f"{self.name(var)} = {self.applied(op, list(map(self._term, args)))};")
            case Load(var, base):
                self.add(f"{self.name(var)} = {self.pointer(base.memory.buffers[0])}[{self.position(statement)}];")
            case If(test, then, otherwise):
                with self.braces(f"if ({self.operand(test)})"):
                    self.body(then)
                with self.braces("else"):
                    self.body(otherwise)
            case Request(_, (value,)):
                self.add(f"return {self.operand(value)};")
            case For(counter, count, body):
                name = self.name(counter)
                with self.braces(f"for ({name} = 0; {name} < {self.operand(count)}; {name}++)"):
                    self.body(body)
            case While(body):
                with self.braces("for (;;)"):
                    self.body(body)
            case _:
                super().statement(statement)


class CFunctions:
    """The program's parameters are operands of these types, and it loads only from the tables."""

    def __init__(self, program: Program, operands: Sequence[DType], tables: Mapping[Buffer, HostArray]) -> None:
        self._program, self._operands, self._tables = program, tuple(operands), tables
        self.results = next(each.values for each in walk(program.body) if isinstance(each, Request))

    def value(self, position: int, on_host: Callable[..., Any], cost: int) -> Compiled:
        """One result, for elements that pass their checks. The checks stay where they keep a load or a loop safe."""
        body, result = self._program.body, self.results[position]
        return self._compiled(_giving(body, result, contains(body, Load, For, While)), result.dtype, "0", on_host, cost)

    def check(self, on_host: Callable[..., Any], cost: int) -> Compiled:
        """Whether the program fails."""
        return self._compiled(_giving(self._program.body, FALSE, True), BOOL, "1", on_host, cost)

    def _compiled(self, body: Body, dtype: DType, on_failure: str, on_host: Callable[..., Any], cost: int) -> Compiled:
        program = self._program
        w = _Function(self._tables, on_failure, program.is_fast_math)
        w.body(cleanup.pruned(body))
        parts = [f"a{k}{part}" for k, each in enumerate(self._operands) for part in _parts(each)]
        starts = {var: f" = {part}" for var, part in zip(program.parameters, parts, strict=True)}
        lines = ["#pragma OPENCL FP_CONTRACT ON"] * program.is_fast_math
        lines += [f"  {types.value_type(var.dtype)} {name}{starts.get(var, '')};" for var, name in w.names.items()]
        parameters = ", ".join(f"{types.value_type(each)} a{k}" for k, each in enumerate(self._operands))
        text = f"({parameters}) {{\n" + "".join(f"{line}\n" for line in lines + w.lines) + "}\n"
        result = types.value_type(dtype)
        name = f"function_{_digest(result + text)}"
        return Compiled(
            program.name,
            on_host,
            self._operands,
            dtype,
            f"{name}({', '.join(f'{{{k}}}' for k in range(len(self._operands)))})",
            cost,
            uses=tuple(w.ops),
            inner_types=tuple(dict.fromkeys([dtype, *(var.dtype for var in w.names)])),
            definitions=(*w.definitions, f"INLINE {result} {name}{text}"),
        )


def _parts(dtype: DType) -> tuple[str, ...]:
    return (".x", ".y") if dtype.kind == "c" else ("",)
