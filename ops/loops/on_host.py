"""What a loop tree means: running one in Python, for want of a device that can."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clarray.ops.ir.dtypes import HostArray
from clarray.ops.loops import operations
from clarray.ops.loops.operands import Affine, Const, Operand, Var
from clarray.ops.loops.program import Program, Serve, raised_for
from clarray.ops.loops.tree import (
    Access,
    Allocate,
    Assign,
    Block,
    Body,
    Buffer,
    Check,
    CheckIndex,
    Exit,
    For,
    If,
    Let,
    Load,
    Memory,
    Request,
    Store,
    While,
)


class Interpreter:
    def __init__(self, program: Program, numbers: Sequence[Any], arguments: Sequence[HostArray], serve: Serve) -> None:
        """Each argument is a flat array."""
        variables = [*program.parameters, *filter(None, [program.random_key])]
        self._values = {var: var.dtype.type(number) for var, number in zip(variables, numbers, strict=True)}
        self.buffers: dict[Buffer, HostArray] = {each: arguments[each.number] for each in program.arguments}
        self._serve = serve

    def finish(self, body: Body) -> tuple[Request, Sequence[Any]]:
        with np.errstate(all="ignore"):
            request = self._run(body)
        assert isinstance(request, Request)
        return request, self._told(request)

    def _told(self, request: Request) -> list[Any]:
        values = [np.asarray(self._value(each), each.dtype).item() for each in request.values]
        return [part for x in values for part in ((x.real, x.imag) if isinstance(x, complex) else (x,))]

    def _value(self, operand: Operand) -> Any:
        if isinstance(operand, Affine):
            total = operand.constant + sum(factor * int(self._values[var]) for var, factor in operand.terms)
            return (total + 2**63) % 2**64 - 2**63
        return operand.value if isinstance(operand, Const) else self._values[operand]

    def _chosen(self, memory: Memory) -> Buffer:
        number = self._value(memory.selector)
        return next(each for each in memory.buffers if each.number == number)

    def _element(self, access: Access) -> tuple[HostArray, int]:
        base = access.base
        steps = (self._value(k) * self._value(stride) for k, stride in zip(access.index, base.strides, strict=True))
        position = self._value(base.offset) + sum(steps)
        assert position >= 0
        return self.buffers[self._chosen(base.memory)], position

    def _allocate(self, allocation: Allocate) -> None:
        buffer, size = self._chosen(allocation.memory), self._value(allocation.size)
        old = self.buffers.get(buffer, np.empty(0, buffer.dtype))
        if old.size < size or buffer not in self.buffers:
            self.buffers[buffer] = np.resize(old, size * (1 + allocation.keeps))

    def counts(self, loop: For) -> Sequence[int]:
        return range(self._value(loop.count))

    def _run(self, body: Body) -> Exit | Request | None:
        """Gives the statement by which it was left."""
        values: dict[Var, Any] = self._values
        for statement in body:
            leaving = None
            match statement:
                case Let(var, op, args):
                    given = [self._value(each) for each in args]
                    values[var] = operations.evaluate(op, given) if op else given[0]
                case Assign(cell, value):
                    values[cell] = self._value(value)
                case Load(var):
                    array, position = self._element(statement)
                    values[var] = array[position]
                case Store(_, _, value):
                    array, position = self._element(statement)
                    array[position] = self._value(value)
                case Check(holds, failure, details) if not self._value(holds):
                    raise raised_for(failure, *map(self._value, details))
                case CheckIndex(var, index, extent, failure):
                    position, length = self._value(index), self._value(extent)
                    if not -length <= position < length:
                        raise raised_for(failure, position, length)
                    values[var] = position % length
                case Allocate():
                    self._allocate(statement)
                case Request("finish") | Exit():
                    return statement
                case Request():
                    self._serve(statement, self._told(statement))
                case If(test, then, otherwise):
                    leaving = self._run(then if self._value(test) else otherwise)
                case Block(label, inner):
                    leaving = self._run(inner)
                    leaving = None if isinstance(leaving, Exit) and leaving.label == label else leaving
                case While(inner):
                    while not (leaving := self._run(inner)):
                        pass
                case For(counter, _, inner):
                    for values[counter] in self.counts(statement):
                        if leaving := self._run(inner):
                            break
            if leaving:
                return leaving
        return None
