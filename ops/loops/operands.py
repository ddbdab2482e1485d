"""The numbers that a loop tree computes with."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from clarray.ops.ir.dtypes import BOOL, INT64, DType
from clarray.ops.ir.elementwise import Map

Interval: TypeAlias = tuple[int, int]

UINT64 = np.dtype(np.uint64)
LOWEST, HIGHEST = -(2**63), 2**63 - 1
MODERATE = 2**44  # no extent is larger, so sums of extents and indices cannot overflow

next_serial = itertools.count(1).__next__


def limits(dtype: DType) -> Interval:
    if dtype.kind not in "iu":
        return (0, 1) if dtype == BOOL else (LOWEST, HIGHEST)
    bits = 8 * dtype.itemsize
    return (0, 2**bits - 1) if dtype.kind == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


class Var:
    """A variable. It gets its value once each time that control passes its definition, unless it is a *cell*.

    Cells carry values to where paths meet. They are read only by copying them, so all operands are immutable.
    A *given* variable is an integer that follows from the call's integers and shapes, so the host can compute it.
    """

    __slots__ = (
        "args", "ceiling", "dtype", "facts", "high", "if_false", "if_true", "is_given", "low", "name", "newest", "op",
        "serial",
    )  # fmt: skip

    def __init__(self, dtype: DType, name: str = "") -> None:
        self.dtype = dtype
        self.name = name  # the user's, for reports
        self.serial = next_serial()
        self.newest = self.serial  # the serial of the last counter, load or copy of a cell that it depends on
        self.is_given = False
        self.op: Map | None = None
        self.args: tuple[Operand, ...] = ()  # with no `op`, the one operand that it copies
        self.low, self.high = limits(dtype)
        self.ceiling: Affine | None = None  # it is at most this
        self.facts: Facts = ()  # which hold wherever it has a value
        self.if_true: Facts = ()
        self.if_false: Facts = ()

    def __repr__(self) -> str:
        return f"{self.name or 'v'}#{self.serial}"


@dataclass(frozen=True, slots=True, eq=False)
class Const:
    value: Any  # a NumPy scalar, of any type but int64

    @property
    def dtype(self) -> DType:
        return self.value.dtype  # type: ignore[no-any-return]

    def __eq__(self, other: object) -> bool:
        return type(other) is Const and self.dtype == other.dtype and self.value.tobytes() == other.value.tobytes()

    def __hash__(self) -> int:
        return hash(self.value.tobytes())


@dataclass(frozen=True, slots=True)
class Affine:
    """A constant plus multiples of variables. Every int64 is one of these."""

    terms: tuple[tuple[Var, int], ...] = ()  # oldest first
    constant: int = 0

    @property
    def dtype(self) -> DType:
        return INT64

    @property
    def interval(self) -> Interval:
        low = high = self.constant
        for var, factor in self.terms:
            low += factor * (var.low if factor > 0 else var.high)
            high += factor * (var.high if factor > 0 else var.low)
        return low, high

    @property
    def as_var(self) -> Var | None:
        is_bare = len(self.terms) == 1 and self.terms[0][1] == 1 and not self.constant
        return self.terms[0][0] if is_bare else None

    def factor_of(self, var: Var) -> int:
        return next((factor for each, factor in self.terms if each is var), 0)

    def replaced(self, var: Var, value: "Affine") -> "Affine":
        return self + (value - affine(var)) * self.factor_of(var)

    def __add__(self, other: "Affine | int") -> "Affine":
        if isinstance(other, int):
            return Affine(self.terms, self.constant + other)
        if not other.terms or not self.terms:
            return Affine(self.terms or other.terms, self.constant + other.constant)
        factors = dict(self.terms)
        for var, factor in other.terms:
            factors[var] = factors.get(var, 0) + factor
        return combination(factors.items(), self.constant + other.constant)

    def __sub__(self, other: "Affine | int") -> "Affine":
        return self + other * -1

    def __mul__(self, scale: int) -> "Affine":
        terms = tuple([(var, factor * scale) for var, factor in self.terms]) if scale else ()
        return Affine(terms, self.constant * scale)

    def __neg__(self) -> "Affine":
        return self * -1


Operand: TypeAlias = Var | Const | Affine
Facts: TypeAlias = tuple[Affine, ...]  # each is at least zero

ZERO, ONE = Affine(), Affine((), 1)
TRUE, FALSE = Const(np.True_), Const(np.False_)


class Place(NamedTuple):
    """A line of the user's source."""

    file: str
    line: int
    function: str
    text: str

    def __str__(self) -> str:
        return f"{self.function}, line {self.line} of {self.file}: {self.text}"


def combination(terms: Iterable[tuple[Var, int]], constant: int) -> Affine:
    return Affine(tuple(sorted([term for term in terms if term[1]], key=lambda term: term[0].serial)), constant)


def affine(value: Var | int) -> Affine:
    return Affine(((value, 1),)) if isinstance(value, Var) else Affine((), value)


def value_of(var: Var) -> Operand:
    return affine(var) if var.dtype == INT64 else var


def constant(value: Any, dtype: DType) -> Operand:
    """The number in this type, converted as `astype` does."""
    if dtype.kind in "iu" and isinstance(value, int):
        value = np.uint64(value % 2**64)
    elif dtype.kind not in "cb":
        value = value.real
    with np.errstate(all="ignore"):
        number = np.asarray(value).astype(dtype)[()]
    return affine(int(number)) if dtype == INT64 else Const(number)


def known(operand: Operand) -> Any:
    """Its value if it is a constant, and else None."""
    if isinstance(operand, Affine):
        return None if operand.terms else operand.constant
    return operand.value if isinstance(operand, Const) else None


def interval_of(operand: Operand) -> Interval:
    if isinstance(operand, Const):
        return int(operand.value), int(operand.value)
    return operand.interval if isinstance(operand, Affine) else (operand.low, operand.high)


def variables_in(operands: Iterable[Operand]) -> Iterator[Var]:
    for operand in operands:
        if type(operand) is Affine:
            for var, _ in operand.terms:
                yield var
        elif type(operand) is Var:
            yield operand
        else:  # a front end's own kind of number would be printed as a variable that nothing defines
            assert not isinstance(operand, Var)


def newest_in(operands: Iterable[Operand]) -> int:
    """They keep their values throughout a loop if this is below the serial of its counter."""
    return max((var.newest for var in variables_in(operands)), default=0)
