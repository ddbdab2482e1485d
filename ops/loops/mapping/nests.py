"""Rearranging loops, where their verdicts allow it. A moved body keeps its variables, even its counter."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from clarray.ops.ir.dtypes import INT64, DType
from clarray.ops.ir.elementwise import DIVISION, Map
from clarray.ops.loops import operations
from clarray.ops.loops.builder import Builder
from clarray.ops.loops.operands import HIGHEST, ONE, ZERO, Affine, Place, Var, affine, constant, variables_in
from clarray.ops.loops.prover import Prover
from clarray.ops.loops.tree import (
    Allocate,
    Assign,
    Base,
    Body,
    Buffer,
    Extents,
    For,
    Let,
    Load,
    Memory,
    Statement,
    Store,
    Verdict,
    accesses_in,
    bodies_of,
    defined_in,
    with_bodies,
)

REARRANGED = "it is part of a rearranged loop"

# To divide by a size, multiply by its reciprocal. The high word of that product is the quotient, or one less.
_RECIPROCAL = Map(
    "reciprocal",
    lambda divisor: HIGHEST // max(int(divisor), 1),
    (INT64,),
    INT64,
    "(ulong)LONG_MAX / (ulong)GREATER({0}, 1)",
    DIVISION,
)
_QUOTIENT = Map(
    "quotient",
    lambda dividend, divisor, _: int(dividend) // max(int(divisor), 1),
    (INT64,) * 3,
    INT64,
    "quotient_by_reciprocal({0}, {1}, {2})",
    4,
)


class Rewriter(Builder):
    """Writes statements in place of one loop."""

    def __init__(self, loop: For | None = None) -> None:
        super().__init__(Prover(None), loop.place if loop else Place("", 0, "", ""))
        self._kind = loop.kind if loop else "array"

    @property
    def statements(self) -> Body:
        return self.scope.statements

    def extend(self, body: Body) -> None:
        self.scope.statements += body

    def set(self, counter: Var, value: Affine) -> None:
        self.emit(Let(counter, None, (value,)))

    @contextmanager
    def parallel(self, count: Affine, like: Verdict | None = None) -> Iterator[Affine]:
        verdict = Verdict("", dict(like.reductions), set(like.updates)) if like else Verdict()
        with self.loop(count, self._kind, verdict) as counter:
            yield counter

    @contextmanager
    def serial(self, count: Affine, like: Verdict | None = None) -> Iterator[Affine]:
        verdict = Verdict(REARRANGED, dict(like.reductions), set(like.updates)) if like else Verdict(REARRANGED)
        with self.loop(count, self._kind, verdict) as counter:
            yield counter

    def scratch(self, shape: Extents, dtype: DType) -> Base:
        """Its buffer has no number, since no variable ever chooses between it and another."""
        memory = Memory((Buffer(-1, dtype, "scratch"),), affine(-1), is_fresh=True)
        self.emit(Allocate(memory, shape, self.product(shape)))
        strides = tuple(self.product(shape[k + 1 :]) for k in range(len(shape)))
        return Base(memory, ZERO, shape, strides, is_dense=True)

    def _quotient_by(self, position: Affine, extent: Affine) -> Affine:
        """By a reciprocal, if the extent follows from the call's sizes."""
        if not extent.terms or not all(var.is_given for var, _ in extent.terms):
            return self.quotient(position, extent)
        reciprocal = affine(self.define(_RECIPROCAL, extent))
        return affine(self.define(_QUOTIENT, position, extent, reciprocal, within=(0, max(position.interval[1], 0))))

    def unravel(self, position: Affine, shape: Extents) -> Extents:
        """The subscripts of an element, from its place in C order."""
        index = []
        for axis in range(len(shape) - 1, 0, -1):
            is_outermost = all(extent == ONE for extent in shape[:axis])
            outer = ZERO if is_outermost else self._quotient_by(position, shape[axis])
            index.append(position - self.times(outer, shape[axis]))
            position = outer
        return (position, *index[::-1]) if shape else ()

    def box(self, shape: Extents) -> Affine:
        """Their product, with a bound if each extent has one that follows from the call's sizes."""
        size = self.product(shape)
        bounds = [(var.ceiling or each) if (var := each.as_var) and not var.is_given else each for each in shape]
        if (var := size.as_var) and var.args and not var.is_given and all(v.is_given for v in variables_in(bounds)):
            var.ceiling = var.ceiling or self.product(self.extreme(each, ZERO, is_larger=True) for each in bounds)
        return size

    def share_from(self, first: Affine, count: Affine, stride: Affine) -> Affine:
        """How many iterations are left of a loop for one who starts at `first`, and takes such strides."""
        left = self.distance(first, count)
        if (var := left.as_var) and var.op is operations.DISTANCE:
            var.ceiling = count
        return self.steps_in(left, stride)

    def longest(self, count: Affine, outer: For) -> Affine:
        """The largest value of a count that is affine in the outer loop's counter."""
        return count.replaced(outer.counter, outer.count - 1 if count.factor_of(outer.counter) > 0 else ZERO)


def wavefront(loop: For, tile: int) -> Body:
    """Square tiles of the skewed nest, by antidiagonals. The tiles of one are independent."""
    w, skew = Rewriter(loop), loop.verdict.skew or 0
    (inner,) = [each for each in loop.body if isinstance(each, For)]
    width = w.extreme(w.longest(inner.count + affine(loop.counter) * skew, loop), ZERO, is_larger=True)
    rows, columns = (w.steps_in(each, affine(tile)) for each in (loop.count, width))
    with w.serial(w.extreme(rows + columns - 1, ZERO, is_larger=True)) as wave:
        first = w.extreme(wave - columns + 1, ZERO, is_larger=True)
        with w.parallel(w.distance(first, w.extreme(wave + 1, rows, is_larger=False))) as k:
            top, left = (first + k) * tile, (wave - first - k) * tile
            with w.serial(w.extreme(loop.count - top, affine(tile), is_larger=False) if tile > 1 else ONE) as i:
                w.set(loop.counter, top + i)
                w.extend([each for each in loop.body if each is not inner])
                start = w.extreme(left - (top + i) * skew, ZERO, is_larger=True)
                count = w.distance(start, w.extreme(left + tile - (top + i) * skew, inner.count, is_larger=False))
                with w.serial(w.extreme(count, affine(tile), is_larger=False)) as j:
                    w.set(inner.counter, start + j)
                    w.extend(inner.body)
    return w.statements


def _redirected(statement: Statement, copies: dict[Base, Base], part: Affine) -> Statement:
    if isinstance(statement, Load | Store) and statement.base in copies:
        return replace(statement, base=copies[statement.base], index=(part, *statement.index))
    return with_bodies(statement, [[_redirected(each, copies, part) for each in body] for body in bodies_of(statement)])


def has_array_reductions(loop: For) -> bool:
    """Not once a rewrite has replaced one of those arrays: it would get no copies, and the parts would race for it."""
    bases = loop.verdict.array_reductions.keys()
    return bool(bases) and bases <= {each.base for each in accesses_in(loop.body)}


def with_private_copies(loop: For, most_parts: int, most_elements: int, interleaves: bool = False) -> Body:
    """Each part of the loop combines values into its own copy of the arrays, and the copies are joined in order.

    A part is a stretch of iterations, unless it `interleaves` them with the other parts', as suits a GPU.
    """
    w, ops = Rewriter(loop), loop.verdict.array_reductions
    size = w.extreme(sum((w.product(base.shape) for base in ops), ZERO), ONE, is_larger=True)
    affordable = w.extreme(w.quotient(affine(most_elements), size), affine(most_parts), is_larger=False)
    parts = w.extreme(w.extreme(affordable, loop.count, is_larger=False), ONE, is_larger=True)
    share = w.steps_in(loop.count, parts)
    copies = {base: w.scratch((parts, *base.shape), base.dtype) for base in ops}
    for base, copy in copies.items():
        with w.parallel(w.product(copy.shape)) as position:
            flat = Base(copy.memory, ZERO, (w.product(copy.shape),), (ONE,))
            w.store(flat, (position,), constant(operations.neutral(ops[base]), base.dtype))
    with w.parallel(parts, loop.verdict) as part:
        if interleaves:
            first, stride, length = part, parts, w.share_from(part, loop.count, parts)
        else:
            first, stride = w.times(part, share), ONE
            length = w.distance(first, loop.count)
        with w.serial(w.extreme(length, share, is_larger=False), loop.verdict) as k:
            w.set(loop.counter, first + w.times(k, stride))
            w.extend([_redirected(each, copies, part) for each in loop.body])
    for base, copy in copies.items():
        with w.parallel(w.product(base.shape)) as position:
            index, op = w.unravel(position, base.shape), ops[base]
            total = w.cell(w.load(base, index))
            with w.loop(parts, "array", Verdict("", {total: op})) as part:
                w.emit(Assign(total, w.compute(op, w.read(total), w.load(copy, (part, *index)))))
            w.store(base, index, w.read(total))
    return w.statements


def with_expanded_arrays(loop: For) -> Body | None:
    """The arrays that each iteration makes become rows of larger ones, so that the loop can be cut in two."""
    w, own = Rewriter(loop), defined_in(loop.body)
    made = [each for each in loop.body if isinstance(each, Allocate)]
    extents = [extent for each in made for extent in each.shape]
    is_plain = all(len(each.memory.buffers) == 1 for each in made) and own.keys().isdisjoint(variables_in(extents))
    buffers = {each.memory.buffers[0] for each in made}
    bases = {each.base for each in accesses_in(loop.body) if buffers.intersection(each.base.memory.buffers)}
    if not made or not is_plain or any(base.memory.buffers[1:] for base in bases):
        return None
    copies: dict[Base, Base] = {}
    for each in made:
        shape = [w.extreme(w.longest(extent, loop), ZERO, is_larger=True) for extent in each.shape]
        rows, room = w.scratch((loop.count, *shape), each.memory.buffers[0].dtype), w.product(shape)
        for base in (base for base in bases if base.memory.buffers == each.memory.buffers):
            copies[base] = Base(rows.memory, base.offset, (loop.count, *base.shape), (room, *base.strides))
    body = [_redirected(each, copies, affine(loop.counter)) for each in loop.body if each not in made]
    return [*w.statements, replace(loop, body=body)]
