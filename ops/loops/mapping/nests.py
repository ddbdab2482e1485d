"""Rearranging loops, where their verdicts allow it. A moved body keeps its variables, even its counter."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from clarray.ops.ir.dtypes import DType
from clarray.ops.loops import operations
from clarray.ops.loops.builder import Builder
from clarray.ops.loops.operands import ONE, ZERO, Affine, Place, Var, affine, constant, value_of, variables_in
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

_SERIAL = "it is part of a rearranged loop"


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
        verdict = Verdict(_SERIAL, dict(like.reductions), set(like.updates)) if like else Verdict(_SERIAL)
        with self.loop(count, self._kind, verdict) as counter:
            yield counter

    def scratch(self, shape: Extents, dtype: DType) -> Base:
        """Its buffer has no number, since no variable ever chooses between it and another."""
        memory = Memory((Buffer(-1, dtype, "scratch"),), affine(-1), is_fresh=True)
        self.emit(Allocate(memory, shape, self.product(shape)))
        return Base(memory, ZERO, shape, tuple(self.product(shape[k + 1 :]) for k in range(len(shape))))

    def unravel(self, position: Affine, shape: Extents) -> Extents:
        index = []
        for extent in shape[:0:-1]:
            outer = self.quotient(position, extent)
            index.append(position - self.times(outer, extent))
            position = outer
        return (position, *index[::-1])

    def longest(self, count: Affine, outer: For) -> Affine:
        """The largest value of a count that is affine in the outer loop's counter."""
        return count.replaced(outer.counter, outer.count - 1 if count.factor_of(outer.counter) > 0 else ZERO)


def aligned(loop: For) -> Body:
    """The inner loops' iterations become the outer loop, so that each runs all turns of this one."""
    w, inner = Rewriter(loop), [each for each in loop.body if isinstance(each, For)]
    with w.parallel(inner[0].count) as position:
        body: Body = []
        for each in loop.body:
            body += [Let(each.counter, None, (position,)), *each.body] if isinstance(each, For) else [each]
        w.emit(replace(loop, body=body, verdict=Verdict(_SERIAL)))
    return [replace(each, joined=tuple(loop.place for loop in inner)) for each in w.statements if isinstance(each, For)]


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


def with_private_copies(loop: For, most_parts: int, most_elements: int) -> Body:
    """Each part of the loop combines values into its own copy of the arrays, and the copies are joined in order."""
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
        first = w.times(part, share)
        with w.serial(w.extreme(w.distance(first, loop.count), share, is_larger=False), loop.verdict) as k:
            w.set(loop.counter, first + k)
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


def split_reductions(loop: For, before: Body, inner: For, after: Body, lanes: int) -> Body:
    """Several work-items share the inner loop of each iteration, and a second loop joins their results and goes on.

    `before` has no effects, so both repeat it. Neighbouring lanes take neighbouring iterations.
    """
    w, ops, width = Rewriter(loop), inner.verdict.reductions, affine(lanes)
    partials = {cell: w.scratch((loop.count, width), cell.dtype) for cell in ops}
    with w.parallel(loop.count * lanes) as position:
        row, lane = w.unravel(position, (loop.count, width))
        w.set(loop.counter, row)
        w.extend(before)
        for cell, op in ops.items():
            w.emit(Assign(cell, constant(operations.neutral(op), cell.dtype)))
        with w.serial(w.steps_in(w.distance(lane, inner.count), width), inner.verdict) as k:
            w.set(inner.counter, lane + k * lanes)
            w.extend(inner.body)
        for cell, scratch in partials.items():
            w.store(scratch, (row, lane), value_of(cell))
    joining = Rewriter(loop)
    with joining.serial(width) as lane:
        for cell, op in ops.items():
            partial = joining.load(partials[cell], (affine(loop.counter), lane))
            joining.emit(Assign(cell, joining.compute(op, joining.read(cell), partial)))
    w.emit(replace(loop, body=[*before, *joining.statements, *after]))
    return w.statements
