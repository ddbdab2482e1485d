"""The statements of a loop tree that are the same C in any function."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.expressions import expression
from clarray.backends.opencl.kernels.loops import scalar_math
from clarray.ops.ir.dtypes import INT64
from clarray.ops.ir.elementwise import Map
from clarray.ops.loops.operands import HIGHEST, ONE, ZERO, Affine, Const, Operand, Var
from clarray.ops.loops.tree import (
    Access,
    Assign,
    Block,
    Body,
    Check,
    CheckIndex,
    Exit,
    Failure,
    Let,
    Statement,
)


class Printer(ABC):
    _unlikely = ""  # the macro that marks a rare condition, if the source has one

    def __init__(self, is_cpu: bool) -> None:
        self.lines: list[str] = []
        self.ops: dict[Map, None] = {}
        self._is_cpu, self._depth = is_cpu, 1
        self._labels: dict[int, str] = {}
        self._reordered: set[Var] = set()

    @abstractmethod
    def name(self, var: Var) -> str: ...

    @abstractmethod
    def fail(self, condition: str, failure: Failure, *details: Affine) -> None:
        """Leave the function if the condition holds."""

    def add(self, line: str) -> None:
        self.lines.append("  " * self._depth + line)

    @contextmanager
    def braces(self, head: str) -> Iterator[None]:
        self.add(f"{head} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.add("}")

    def operand(self, value: Operand) -> str:
        if isinstance(value, Var):
            return self.name(value)
        if isinstance(value, Const):
            return f"({types.literal(value.value, value.dtype)})"
        if var := value.as_var:
            return self.name(var)
        if not value.terms:
            return f"({value.constant}L)" if abs(value.constant) <= HIGHEST else types.literal(value.constant, INT64)
        if abs(value.constant) + sum(abs(k) * max(-var.low, var.high, 1) for var, k in value.terms) <= HIGHEST:
            terms = [self.name(var) if k == 1 else f"{k}L * {self.name(var)}" for var, k in value.terms]
            return f"({' + '.join(terms + [f'{value.constant}L'] * bool(value.constant))})"
        terms = [f"{k % 2**64}UL * {self.name(var)}" for var, k in value.terms]  # signed overflow is undefined
        return f"((long)({' + '.join(terms)} + {value.constant % 2**64}UL))"

    def applied(self, op: Map, args: list[str]) -> str:
        self.ops[op] = None
        code = expression(op, args, for_cpu=self._is_cpu)
        return scalar_math.renamed(code, op.operands[0]) if self._is_cpu else code

    def position(self, access: Access) -> str:
        """Of an element in its buffer."""
        base = access.base
        parts = [self.operand(base.offset)] * (base.offset != ZERO)
        for position, stride in zip(access.index, base.strides, strict=True):
            if ZERO not in (position, stride):
                parts.append(self.operand(position) + f" * {self.operand(stride)}" * (stride != ONE))
        return " + ".join(parts) or "0"

    def body(self, body: Body) -> None:
        for statement in body:
            self.statement(statement)

    def statement(self, statement: Statement, has_points: bool = False) -> None:
        match statement:
            case Let(var, op, args):
                given = list(map(self.operand, args))
                if op:
                    given = [
                        types.cast(text, each.dtype, to)
                        for text, each, to in zip(given, args, op.operands, strict=True)
                    ]
                line = f"{self.name(var)} = {self.applied(op, given) if op else given[0]};"
                self.add(f"{{ ANY_ORDER {line} }}" if var in self._reordered and op and var.dtype.kind == "f" else line)
            case Assign(cell, value):
                self.add(f"{self.name(cell)} = {self.operand(value)};")
            case Check(holds, failure, details):
                self.fail(f"!{self.operand(holds)}", failure, *details)
            case CheckIndex(var, index, extent, failure):
                name, length = self.name(var), self.operand(extent)
                self.add(f"{name} = {self.operand(index)};")
                with self.braces(f"if ({self._unlikely}((ulong){name} >= (ulong){length}))"):
                    self.fail(f"{name} >= 0 || {name} < -{length}", failure, index, extent)
                    self.add(f"{name} += {length};")
            case Block(label, body):
                self._labels[label] = name = f"end{len(self.lines)}_{self._depth}_{len(self._labels)}"
                self.body(body)
                self.add(f"{name}:;")
            case Exit(label):
                self.add(f"goto {self._labels[label]};")
