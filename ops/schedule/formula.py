"""What a fused kernel computes for one element.

A formula may have reductions, all over the same axes. The elements that give one result of theirs are a *row*. A term
may use a reduction's result, so a kernel may have to go over each row several times. Each time is a *sweep*.
"""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple, TypeAlias, get_args

from clarray.ops.ir import elementwise
from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.elementwise import Map

CHEAP = 10  # work per element, in additions, that costs less than a trip through memory
LOAD_COST = 2

Lookup: TypeAlias = Literal["gather", "roll", "pad_constant", "pad_edge", "pad_reflect", "pad_symmetric", "pad_wrap"]
LOOKUPS = get_args(Lookup)
SHIFTS = LOOKUPS[1:]  # those whose indices are positions
LOADS = ("load", "position", *LOOKUPS)  # the terms that have an operand


@dataclass(frozen=True)
class Reduction:
    combine: Map

    @property
    def label(self) -> str:
        return f"reduce by {self.combine.label}"


class Term(NamedTuple):
    """One value: an operation on earlier terms, or the next load, position or scalar of the kernel.

    A position is a load with no memory behind it: its value is the address it would read.

    A *lookup* is a load from a *table*, which has one more axis for each of the term's arguments. Those are the indices
    along them, and count from the end if they are negative. A gather's are any terms, and a roll's are positions.
    So are a pad's, but those may lie beyond either end, where its name says what it gives. Pads that share a
    position have one table.
    """

    op: Map | Reduction | Lookup | Literal["load", "position", "scalar"]
    arguments: tuple[int, ...]
    dtype: DType


class Sweep(NamedTuple):
    reductions: tuple[int, ...]
    needs: tuple[int, ...]  # for each element: what those reduce and, in the last sweep, the results


@dataclass(frozen=True, eq=False)
class Formula:
    """Terms in order, and those that are results. Build it with `formula`, which makes lookups cheap.

    If it has reductions, its results are all different, and none is a leaf or a lookup. No index follows from
    a reduction.
    """

    terms: tuple[Term, ...]
    results: tuple[int, ...]
    per_row: frozenset[int]  # the reductions, and the terms that follow from them and are the same all along a row

    @cached_property
    def loads(self) -> tuple[int, ...]:
        return tuple(k for k, term in enumerate(self.terms) if term.op in LOADS)

    @cached_property
    def lookups(self) -> tuple[int, ...]:
        return tuple(k for k, term in enumerate(self.terms) if term.op in LOOKUPS)

    @cached_property
    def reductions(self) -> dict[int, Map]:
        """Each with the operation that combines its terms."""
        return {k: term.op.combine for k, term in enumerate(self.terms) if isinstance(term.op, Reduction)}

    @cached_property
    def element_results(self) -> tuple[int, ...]:
        return tuple(k for k in self.results if k not in self.per_row)

    @cached_property
    def row_results(self) -> tuple[int, ...]:
        return tuple(k for k in self.results if k in self.per_row)

    @cached_property
    def depths(self) -> tuple[int, ...]:
        """For each term, how many sweeps must be complete before it can be computed."""
        depths: list[int] = []
        for op, arguments, _ in self.terms:
            depths.append(max((depths[k] for k in arguments), default=0) + isinstance(op, Reduction))
        return tuple(depths)

    @cached_property
    def sweeps(self) -> tuple[Sweep, ...]:
        """Only the last one stores, so that a result may overwrite what the others read."""
        count = max(self.depths[k] + (k not in self.per_row) for k in self.results)
        sweeps = []
        for depth in range(1, count + 1):
            own = tuple(k for k in self.reductions if self.depths[k] == depth)
            reduced = tuple(self.terms[k].arguments[0] for k in own)
            sweeps.append(Sweep(own, reduced + self.element_results * (depth == count)))
        return tuple(sweeps)

    @cached_property
    def cost(self) -> int:
        """The work for one element, in additions, if each sweep computes all that it needs."""
        return sum(self.cost_of(sweep.needs, self.per_row) for sweep in self.sweeps)

    def behind(self, targets: Iterable[int], known: Container[int]) -> list[int]:
        """The targets and all that they need, in order. A known term needs nothing."""
        found = set(targets)
        for k in reversed(range(len(self.terms))):
            if k in found and k not in known:
                found.update(self.terms[k].arguments)
        return sorted(found)

    def cost_of(self, targets: Iterable[int], known: Container[int], leaf_cost: int = 1) -> int:
        ops = (None if k in known else self.terms[k].op for k in self.behind(targets, known))
        return sum(op.cost if isinstance(op, Map) else leaf_cost for op in ops)

    def shared(self, stages: Iterable[Sequence[int]]) -> list[int]:
        """The terms that each element would have to keep, for none to be computed in two stages with these targets."""
        done: set[int] = set()
        kept: set[int] = set()
        for targets in stages:
            needed = self.behind(targets, done | self.per_row)
            kept |= done.intersection(needed)
            done.update(needed)
        return sorted(k for k in kept - self.per_row if self.terms[k].op != "scalar")

    def worth_keeping(self, stages: Iterable[Sequence[int]], stored: Iterable[int] = ()) -> list[int]:
        """Those of the `shared` terms that cost more than a trip through memory."""
        known = {*self.per_row, *stored}
        worth = []
        for k in self.shared(stages):
            if k not in self.lookups and self.cost_of([k], known, LOAD_COST) > CHEAP:
                known.add(k)
                worth.append(k)
        return worth

    def __str__(self) -> str:
        return ", ".join(getattr(op, "label", str(op)) for op, arguments, _ in self.terms if arguments) or "copy"


_shared = lru_cache(maxsize=4096)(Formula)


def formula(terms: tuple[Term, ...], results: tuple[int, ...], per_row: frozenset[int] = frozenset()) -> Formula:
    return _shared(terms, results, per_row)


@lru_cache(maxsize=256)
def reduced(body: Formula, combine: Map) -> Formula:
    """The reduction of a formula's one result."""
    last = len(body.terms)
    return formula((*body.terms, Term(Reduction(combine), body.results, combine.dtype)), (last,), frozenset([last]))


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
def copies(dtype: DType, count: int) -> Formula:
    return formula((Term("load", (), dtype),) * count, tuple(range(count)))


@lru_cache(maxsize=256)
def update(name: str, dtype: DType) -> Formula:
    """`name(second load, first load)`: how a product or a partial result joins what is there."""
    load = Term("load", (), dtype)
    return formula((load, load, Term(elementwise.loop(name, dtype, dtype), (1, 0), dtype)), (2,))
