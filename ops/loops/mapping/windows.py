"""Running loops over arrays that do not fit the device.

Of each such array the kernel sees a *window*, which is a band of rows. A loop whose first subscripts move with its
counter is cut into strips, and before each the host is asked to move the windows.
"""

from collections import defaultdict
from dataclasses import replace

from clarray.ops.loops.mapping.nests import Rewriter
from clarray.ops.loops.operands import ONE, ZERO, Affine, affine, newest_in, variables_in
from clarray.ops.loops.tree import (
    Access,
    Body,
    Buffer,
    For,
    Load,
    Request,
    Statement,
    Store,
    Verdict,
    While,
    accesses_in,
    bodies_of,
    with_bodies,
)


class NoWindowsError(Exception):
    """The accesses to an array do not keep to a band of its rows."""


def _row_length(access: Access) -> Affine:
    """Of a dense array in a buffer of its own."""
    base = access.base
    is_given = all(var.is_given for var in variables_in([*base.operands, *base.shape]))
    if not base.is_dense or not base.shape or not is_given or base.memory.buffers[1:]:
        raise NoWindowsError
    return base.strides[0]


def _by_buffer(body: Body, large: frozenset[Buffer]) -> dict[Buffer, list[Access]]:
    found = defaultdict(list)
    for access in accesses_in(body):
        for buffer in large.intersection(access.base.memory.buffers):
            _row_length(access)
            found[buffer].append(access)
    return found


def _band(accesses: list[Access], loop: For) -> tuple[Affine, int] | None:
    """The first row that an iteration touches, and how many more it may, if the rows move steadily."""
    rows = [each.index[0] for each in accesses]
    if any(each.base is not accesses[0].base for each in accesses) or any(row.terms != rows[0].terms for row in rows):
        return None
    if newest_in([rows[0].replaced(loop.counter, ZERO)]) >= loop.serial:
        return None
    first = min(rows, key=lambda row: row.constant)
    return first, max(row.constant for row in rows) - first.constant


def _ask(w: Rewriter, buffer: Buffer, access: Access, first: Affine, last: Affine) -> None:
    offset, length = access.base.offset, _row_length(access)
    ends = tuple(w.fitted(offset + w.times(row, length)) for row in (first, last + 1))
    w.emit(Request("window", ends, buffer))


def _in_strips(loop: For, large: frozenset[Buffer], window_bytes: int) -> Body | None:
    accesses = _by_buffer(loop.body, large)
    bands = {buffer: band for buffer, each in accesses.items() if (band := _band(each, loop))}
    if len(bands) < len(accesses):
        return None
    w, strip = Rewriter(loop), affine(window_bytes)
    for buffer, (row, more) in bands.items():
        length = w.extreme(_row_length(accesses[buffer][0]), ONE, is_larger=True)
        rows = w.quotient(affine(window_bytes // buffer.dtype.itemsize), length) - more
        strip = w.extreme(
            strip, w.quotient(w.extreme(rows, ONE, True), affine(abs(row.factor_of(loop.counter)) or 1)), False
        )
    strip = w.extreme(strip, ONE, is_larger=True)
    with w.serial(w.steps_in(loop.count, strip)) as number:
        first = w.times(number, strip)
        count = w.extreme(w.distance(first, loop.count), strip, is_larger=False)
        for buffer, (row, more) in bands.items():
            ends = [row.replaced(loop.counter, each) for each in (first, first + count - 1)]
            low, high = ends if row.factor_of(loop.counter) >= 0 else ends[::-1]
            _ask(w, buffer, accesses[buffer][0], low, high + more)
        with w.loop(count, loop.kind, replace(loop.verdict, skew=None, is_aligned=False)) as k:
            w.set(loop.counter, first + k)
            w.extend(loop.body)
    return w.statements


def _windowed(statement: Statement, around: For | While | None, large: frozenset[Buffer], window_bytes: int) -> Body:
    if not (accesses := _by_buffer([statement], large)):
        return [statement]
    if isinstance(statement, Load | Store):
        if around is not None and newest_in(statement.index[:1]) >= around.serial:
            raise NoWindowsError  # each iteration would move the window
        w = Rewriter()
        _ask(w, next(iter(accesses)), statement, statement.index[0], statement.index[0])
        return [*w.statements, statement]
    if isinstance(statement, For):
        if strips := _in_strips(statement, large, window_bytes):
            return strips
        statement = around = replace(statement, verdict=Verdict("it moves the windows of large arrays"))
    elif isinstance(statement, While):
        around = statement
    bodies = [
        [new for each in body for new in _windowed(each, around, large, window_bytes)] for body in bodies_of(statement)
    ]
    return [with_bodies(statement, bodies)]


def _without_copies(statement: Statement, large: frozenset[Buffer]) -> Statement:
    """An array reduction copies the whole array, which a window does not show."""
    if isinstance(statement, For) and any(
        large & {*base.memory.buffers} for base in statement.verdict.array_reductions
    ):
        statement = replace(statement, verdict=replace(statement.verdict, array_reductions={}))
    return with_bodies(statement, [[_without_copies(each, large) for each in body] for body in bodies_of(statement)])


def windowed(body: Body, large: frozenset[Buffer], window_bytes: int) -> Body:
    return [new for each in body for new in _windowed(_without_copies(each, large), None, large, window_bytes)]
