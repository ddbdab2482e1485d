"""What statements read and write, for the rewrites that move them past each other.

A rewritten tree no longer has its variables in the order of their serials. So these tests are told which variables
are *varying*, that is, defined in the loop at hand. They only compare subscripts, and never need a guard.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from clarray.ops.loops.operands import ZERO, Affine, Operand, Var, variables_in
from clarray.ops.loops.reductions import carried_by
from clarray.ops.loops.sizes import is_bounded
from clarray.ops.loops.tree import (
    Access,
    Allocate,
    Assign,
    Body,
    Check,
    CheckIndex,
    For,
    If,
    Let,
    Load,
    Memory,
    Request,
    Statement,
    Store,
    While,
    accesses_in,
    bodies_of,
    leaves,
    operands_of,
    target_of,
    walk,
    with_bodies,
)


@dataclass
class Effects:
    reads: set[Var] = field(default_factory=set)  # with the extents of its arrays, which a later rewrite may need
    writes: set[Var] = field(default_factory=set)
    loaded: set[Memory] = field(default_factory=set)
    stored: set[Memory] = field(default_factory=set)
    may_fail: bool = False
    is_fixed: bool = False  # it may jump, call the host or never end, so nothing moves past it

    @property
    def writes_arguments(self) -> bool:
        """Which the caller can see even after an error."""
        return any(not buffer.site for memory in self.stored for buffer in memory.buffers)

    def shares_variables(self, other: "Effects") -> bool:
        return bool(self.writes & other.reads or self.writes & other.writes or self.reads & other.writes)

    def must_precede(self, later: "Effects") -> bool:
        if self.is_fixed or later.is_fixed or self.shares_variables(later):
            return True
        if self.may_fail and (later.loaded or later.stored or later.may_fail):
            return True
        if later.may_fail and self.writes_arguments:
            return True
        return may_overlap(self.stored, later.loaded | later.stored) or may_overlap(self.loaded, later.stored)


def effects_of(body: Body) -> Effects:
    found = Effects(is_fixed=leaves(body))
    for each in walk(body):
        found.reads.update(variables_in(operands_of(each)))
        if var := target_of(each):
            found.writes.add(var)
        if isinstance(each, Load | Store):
            found.reads.update(variables_in(each.base.shape))
            (found.loaded if isinstance(each, Load) else found.stored).add(each.base.memory)
        elif isinstance(each, Allocate):
            found.reads.update(variables_in(each.shape))
            found.stored.add(each.memory)
            found.is_fixed |= each.keeps
        elif isinstance(each, Check | CheckIndex):
            found.may_fail = True
        elif isinstance(each, Request):
            found.is_fixed = True
    found.is_fixed |= any(isinstance(each, While) for each in body)
    return found


def may_overlap(first: Iterable[Memory], second: Collection[Memory]) -> bool:
    return any(a.may_be(b) for a in first for b in second)


def is_invariant(operands: Iterable[Operand], varying: Collection[Var]) -> bool:
    return not any(var in varying for var in variables_in(operands))


def has_parallel_loops(body: Body) -> bool:
    return any(isinstance(each, For) and each.is_parallel for each in walk(body))


def always_finishes(loop: For) -> bool:
    """Whether it takes all its turns unless an index or a divisor is bad, and needs no help from the host."""
    for each in walk(loop.body):
        if isinstance(each, Request) or (isinstance(each, Check) and each.failure.is_users):
            return False
        if isinstance(each, Allocate) and (each.keeps or not all(map(is_bounded, each.shape))):
            return False
    return not leaves(loop.body)


def is_tied_only_by_memory(loop: For) -> bool:
    """Whether nothing but its arrays can keep its iterations in order."""
    return always_finishes(loop) and not carried_by(loop)


def conflicts(first: Body, second: Body, varying: Collection[Var]) -> Iterator[tuple[Access, Access]]:
    """An access of each, of which one is a store, that may be to the same memory."""

    def distinct(body: Body) -> list[Access]:
        return list({(each.base, each.index, type(each)): each for each in accesses_in(body)}.values())

    others = distinct(second)
    for a in distinct(first):
        for b in others:
            if isinstance(a, Store) or isinstance(b, Store):
                x, y = a.base.memory, b.base.memory
                is_settled = is_invariant([x.selector, y.selector], varying)
                if x.may_be(y) if is_settled else not set(x.buffers).isdisjoint(y.buffers):
                    yield a, b


def paired_subscripts(a: Access, b: Access, varying: Collection[Var]) -> list[tuple[Affine, Affine]]:
    """Axis by axis, if equal elements have equal subscripts. Otherwise none."""
    if a.base is not b.base or a.base.may_repeat or not is_invariant(a.base.operands, varying):
        return []
    return list(zip(a.index, b.index, strict=True))


def is_within_iteration(a: Access, b: Access, counter: Var, varying: Collection[Var]) -> bool:
    """Whether the two can name one element only for one value of the counter."""
    return any(
        x == y and x.factor_of(counter) and is_invariant([x.replaced(counter, ZERO)], varying)
        for x, y in paired_subscripts(a, b, varying)
    )


def rewritten(body: Body, rewrite: Callable[[Statement], Body]) -> Body:
    """With each statement replaced, inner ones first."""
    rebuilt = (with_bodies(each, [rewritten(inner, rewrite) for inner in bodies_of(each)]) for each in body)
    return [new for each in rebuilt for new in rewrite(each)]


def substituted(statement: Statement, values: Mapping[Var, Operand]) -> Statement:
    """It reads these values in place of variables, but for those that describe an array."""

    def integer(value: Affine) -> Affine:
        for var, _ in value.terms:
            if isinstance(new := values.get(var), Affine):
                value = value.replaced(var, new)
        return value

    def operand(value: Operand) -> Operand:
        if isinstance(value, Affine):
            return integer(value)
        return values.get(value, value) if isinstance(value, Var) else value

    match statement:
        case Let(var, op, args):
            return Let(var, op, tuple(map(operand, args)))
        case Assign(cell, value):
            return Assign(cell, operand(value))
        case Load(var, base, index, facts):
            return Load(var, base, tuple(map(integer, index)), tuple(map(integer, facts)))
        case Store(_, index, value, facts):
            index, facts = tuple(map(integer, index)), tuple(map(integer, facts))
            return replace(statement, index=index, value=operand(value), facts=facts)
        case If(test):
            return replace(statement, test=operand(test))
        case For(_, count):
            return replace(statement, count=integer(count))
    return statement


def body_at(loop: For, position: Affine) -> Body:
    """The loop's statements for one value of its counter."""
    if position.as_var is loop.counter:
        return loop.body
    body = rewritten(loop.body, lambda each: [substituted(each, {loop.counter: position})])
    is_needed = loop.counter in effects_of(body).reads
    return [Let(loop.counter, None, (position,)), *body] if is_needed else body
