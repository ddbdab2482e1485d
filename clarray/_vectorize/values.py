"""Typed C expressions, and the table's operations on them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

from clarray._vectorize.kinds import (
    PYTHON_TYPES,
    UINT64,
    Bounds,
    Kind,
    Value,
    bounds_of,
    constant,
    fits,
    is_integer,
    is_weak,
    joined,
    limits,
    storage,
    unwrapped,
)
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.expressions import expression
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import BOOL, FLOAT32, INT64, DType
from clarray.ops.ir.elementwise import UFUNCS, Map

# The C name of a pointer to a flag, which is set where an integer cannot have Python's value.
FAILED = "failed"


@cache
def helper(name: str, *operands: DType, more: str = "") -> Map:
    """A function of `python_integer.cl` or `python_real.cl`, with the type of its first operand."""
    arguments = ", ".join([*(f"{{{k}}}" for k in range(len(operands))), *filter(None, [more])])
    library = "python_integer" if is_integer(operands[0]) else "python_real"
    return Map(name, NotImplemented, operands, operands[0], f"{name}_{{t}}({arguments})", library=library)


class Body:
    """The statements of one C function, as they are written."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.uses: dict[Map, None] = {}
        self.dtypes: dict[DType, None] = {}
        self._parts: dict[str, tuple[str, str]] = {}
        self._depth = 1
        self._names = 0

    def add(self, line: str) -> None:
        self.lines.append("  " * self._depth + line)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.add(f"{head} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.add("}")

    def gap(self) -> int:
        """A place for statements that need types which are known only later."""
        self.lines.append("")
        return len(self.lines) - 1

    @contextmanager
    def filling(self, gap: int) -> Iterator[None]:
        lines, self.lines = self.lines, [self.lines[gap]]
        yield
        lines[gap], self.lines = "\n".join(filter(None, self.lines)), lines

    @contextmanager
    def discarded(self) -> Iterator[None]:
        """Translate only to learn types."""
        state = len(self.lines), dict(self.uses), dict(self.dtypes), self._names
        yield
        del self.lines[state[0] :]
        self.uses, self.dtypes, self._names = state[1:]

    @contextmanager
    def loop(self, head: str) -> Iterator[None]:
        with self.block(head):
            start = len(self.lines)
            yield
            self.stop_if_failed(start)

    def stop_if_failed(self, line: int) -> None:
        """Before a call or a loop's turn, which a wrong value could keep going for ever."""
        if self.may_fail():
            self.lines.insert(line, "  " * self._depth + f"if (*{FAILED}) return 0;")

    def may_fail(self) -> bool:
        return any(FAILED in line for line in self.lines)

    def type_name(self, kind: Kind) -> str:
        self.dtypes[storage(kind)] = None
        return types.value_type(storage(kind))

    def new(self, kind: Kind, code: str = "0") -> Value:
        """A C variable. Names are numbered, so that nothing a user wrote becomes source."""
        self._names += 1
        self.add(f"{self.type_name(kind)} v{self._names} = {code};")
        return Value(f"v{self._names}", kind)

    def variable(self, kind: Kind, code: str) -> Value:
        """One that is assigned again. A complex one is two numbers, which a loop keeps in two registers."""
        value = self.new(kind, code)
        if storage(kind).kind != "c":
            return value
        real, imag = (self.new(dtypes.real_part(storage(kind)), f"{value.code}.{part}").code for part in "xy")
        self._parts[pair := f"(({self.type_name(kind)})({real}, {imag}))"] = real, imag
        return Value(pair, kind)

    def assign(self, moves: list[tuple[Value, Value]]) -> None:
        """Give each variable its value, all at once as in `a, b = b, a`."""
        for variable, new in [(variable, self.hold(value, variable.kind).code) for variable, value in moves]:
            if parts := self._parts.get(variable.code):
                self.add(f"{parts[0]} = {new}.x, {parts[1]} = {new}.y;")
            else:
                self.add(f"{variable.code} = {new};")

    def converted(self, value: Value, kind: Kind) -> str:
        """The C expression for the value in another type, as `astype` gives it."""
        self.type_name(kind)
        dtype = storage(kind)
        if value.as_real and not is_integer(kind):
            real = np.promote_types(dtypes.real_part(dtype), FLOAT32)
            return types.cast(value.as_real(real), real, dtype)
        if value.wrapped and (dtype == UINT64 or (value.unsigned and not is_integer(kind))):
            return types.cast(value.wrapped, UINT64, dtype)
        if value.code:
            return types.cast(value.code, storage(value.kind), dtype)
        if dtype.kind not in "iu" or not is_integer(value.kind):
            return types.literal(dtype.type(value.constant), dtype)
        if not -(2**63) <= int(value.constant) < 2**64:
            raise OverflowError("an integer beyond 64 bits: write it as a float")
        return types.literal(value.constant, dtype)

    def held(self, value: Value, kind: Kind) -> str:
        """As `converted`, but an integer must keep its value."""
        value = unwrapped(value) if storage(kind) == UINT64 else value
        code = self.converted(value, kind)
        if not is_integer(value.kind) or not is_integer(kind) or fits(bounds_of(value), kind):
            return code
        if not value.code:
            raise OverflowError(f"{value.constant} among values of type {storage(kind)}")
        checked = self.within(value, limits(kind))
        return types.cast(checked.code, checked.kind, storage(kind))

    def within(self, value: Value, bounds: Bounds) -> Value:
        """An expression for the same integer, which fails outside these bounds."""
        wide = storage(value.kind) if storage(value.kind).itemsize == 8 else INT64
        least, most = limits(wide)
        operands = [value, constant(max(bounds[0], least)), constant(min(bounds[1], most))]
        return Value(self.inline(helper("within", wide, wide, wide, more=FAILED), operands), wide)

    def cast(self, value: Value, kind: Kind) -> Value:
        """A new variable with the converted value."""
        is_kept = is_integer(value.kind) and is_integer(kind) and fits(bounds_of(value), kind)
        return self.new(kind, self.converted(value, kind))._replace(bounds=bounds_of(value) if is_kept else None)

    def hold(self, value: Value, kind: Kind) -> Value:
        return self.new(kind, self.held(value, kind))

    def truth(self, value: Value) -> str:
        return self.converted(value, BOOL)

    def inline(self, op: Map, operands: list[Value]) -> str:
        """The C expression for an operation, which runs only where it is put."""
        self.uses[op] = None
        return expression(op, [self.converted(each, to) for each, to in zip(operands, op.operands, strict=True)])

    def apply_map(self, op: Map, operands: list[Value], kind: Kind | None = None) -> Value:
        self.uses[op] = None
        names = [self.new(to, self.converted(each, to)).code for each, to in zip(operands, op.operands, strict=True)]
        if op.dtype.kind == "c" and op.ufunc in (np.add, np.subtract):
            # By parts, as `variable` keeps them. Adding vectors makes a Mandelbrot loop 1.5 times as slow on PoCL.
            sign, (a, b) = "+" if op.ufunc is np.add else "-", names
            code = f"({self.type_name(op.dtype)})({a}.x {sign} {b}.x, {a}.y {sign} {b}.y)"
        else:
            code = expression(op, names)
        return self.new(op.dtype if kind is None else kind, code)

    def apply(self, name: str, *operands: Value) -> Value:
        """A ufunc. On Python numbers alone it gives a Python number."""
        op = UFUNCS[name].resolve(tuple(each.kind for each in operands))
        stays_weak = all(is_weak(each.kind) for each in operands) and op.dtype.kind in "ifc"
        if stays_weak and not any(each.code for each in operands):
            with np.errstate(all="ignore"):
                return constant(op.function(*(each.constant for each in operands)).item())
        return self.apply_map(op, list(operands), PYTHON_TYPES[op.dtype.kind] if stays_weak else None)

    def select(self, condition: Value, chosen: Value, other: Value) -> Value:
        kind = joined(chosen, other)
        return self.new(kind, f"{self.truth(condition)} ? {self.held(chosen, kind)} : {self.held(other, kind)}")
