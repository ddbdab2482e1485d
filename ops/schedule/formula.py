"""What a fused kernel computes for one element."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from clarray.ops.ir import elementwise
from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.elementwise import Map


class Term(NamedTuple):
    """One value: an operation on earlier terms, or the next load, position or scalar of the kernel.

    A position is a load with no memory behind it: its value is the address it would read.
    """

    op: Map | Literal["load", "position", "scalar"]
    arguments: tuple[int, ...]
    dtype: DType


@dataclass(frozen=True, eq=False)
class Formula:
    """Terms in order, and those that are results. Build it with `formula`, which makes lookups cheap."""

    terms: tuple[Term, ...]
    results: tuple[int, ...]

    @cached_property
    def cost(self) -> int:
        """The work for one element, in additions."""
        return sum(term.op.cost if isinstance(term.op, Map) else 1 for term in self.terms)

    def __str__(self) -> str:
        return ", ".join(term.op.label for term in self.terms if isinstance(term.op, Map)) or "copy"


@lru_cache(maxsize=4096)
def formula(terms: tuple[Term, ...], results: tuple[int, ...]) -> Formula:
    return Formula(terms, results)


@lru_cache(maxsize=256)
def single(op: Map) -> Formula:
    """`op` on one load for each of its operands."""
    loads = tuple(Term("load", (), dtype) for dtype in op.operands)
    return formula((*loads, Term(op, tuple(range(len(loads))), op.dtype)), (len(loads),))


@lru_cache(maxsize=256)
def leaf(kind: Literal["load", "position", "scalar"], dtype: DType) -> Formula:
    """A copy, a count or a fill."""
    return formula((Term(kind, (), dtype),), (0,))


@lru_cache(maxsize=256)
def update(name: str, dtype: DType) -> Formula:
    """`name(second load, first load)`: how a product or a partial result joins what is there."""
    load = Term("load", (), dtype)
    return formula((load, load, Term(elementwise.loop(name, dtype, dtype), (1, 0), dtype)), (2,))
