"""Typed C expressions, and the table's operations on them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from clarray.backends.opencl.codegen import types
from clarray.backends.opencl.codegen.expressions import expression
from clarray.ops import dtypes
from clarray.ops.dtypes import BOOL, DType
from clarray.ops.elementwise import UFUNCS, Map

# A dtype; or int, float or complex for a Python number, which takes the other operand's precision.
Kind = Any
_PYTHON_TYPES = {"i": int, "f": float, "c": complex}


class Value(NamedTuple):
    code: str  # a name, or nothing for a constant
    kind: Kind
    constant: Any = None


def constant(number: Any) -> Value:
    if isinstance(number, bool | np.generic):
        return Value("", dtypes.checked(np.asarray(number).dtype), number)
    return Value("", type(number), number)


def storage(kind: Kind) -> DType:
    return np.dtype(kind)


def is_weak(kind: Kind) -> bool:
    return not isinstance(kind, np.dtype)


def is_same(a: Kind, b: Kind) -> bool:
    return is_weak(a) == is_weak(b) and storage(a) == storage(b)


def joined(*kinds: Kind) -> Kind:
    """The type of a variable that holds values of all these."""
    result = np.result_type(*(kind(0) if is_weak(kind) else kind for kind in kinds))
    stays_weak = all(is_weak(kind) or kind == BOOL for kind in kinds) and result != BOOL
    return _PYTHON_TYPES[result.kind] if stays_weak else result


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

    @contextmanager
    def discarded(self) -> Iterator[None]:
        """Translate only to learn types."""
        state = len(self.lines), dict(self.uses), dict(self.dtypes), self._names
        yield
        del self.lines[state[0] :]
        self.uses, self.dtypes, self._names = state[1:]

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

    def assign(self, variable: Value, value: Value) -> None:
        new = self.new(variable.kind, self.converted(value, variable.kind)).code
        if parts := self._parts.get(variable.code):
            self.add(f"{parts[0]} = {new}.x, {parts[1]} = {new}.y;")
        else:
            self.add(f"{variable.code} = {new};")

    def converted(self, value: Value, kind: Kind) -> str:
        self.type_name(kind)
        if value.code:
            return types.cast(value.code, storage(value.kind), storage(kind))
        return types.literal(storage(kind).type(value.constant), storage(kind))

    def truth(self, value: Value) -> str:
        return self.converted(value, BOOL)

    def apply_map(self, op: Map, operands: list[Value], kind: Kind | None = None) -> Value:
        self.uses[op] = None
        names = [self.new(to, self.converted(each, to)).code for each, to in zip(operands, op.operands, strict=True)]
        if op.dtype.kind == "c" and op.label in ("add", "subtract"):
            # By parts, as `variable` keeps them. Adding vectors makes a Mandelbrot loop 1.5 times as slow on PoCL.
            sign, (a, b) = "+" if op.label == "add" else "-", names
            code = f"({self.type_name(op.dtype)})({a}.x {sign} {b}.x, {a}.y {sign} {b}.y)"
        else:
            code = expression(op, names)
        return self.new(op.dtype if kind is None else kind, code)

    def apply(self, name: str, *operands: Value) -> Value:
        """A ufunc. On Python numbers alone it gives a Python number."""
        if len(operands) != (count := UFUNCS[name].ufunc.nin):
            raise TypeError(f"{len(operands)} arguments where {name} takes {count}")
        op = UFUNCS[name].resolve(tuple(each.kind for each in operands))
        stays_weak = all(is_weak(each.kind) for each in operands) and op.dtype.kind in "ifc"
        if stays_weak and not any(each.code for each in operands):
            with np.errstate(all="ignore"):
                return constant(op.function(*(each.constant for each in operands)).item())
        return self.apply_map(op, list(operands), _PYTHON_TYPES[op.dtype.kind] if stays_weak else None)

    def select(self, condition: Value, chosen: Value, other: Value) -> Value:
        kind = joined(chosen.kind, other.kind)
        return self.new(
            kind, f"{self.truth(condition)} ? {self.converted(chosen, kind)} : {self.converted(other, kind)}"
        )
