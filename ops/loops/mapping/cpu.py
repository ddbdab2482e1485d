"""Steps for a CPU: outer parallel loops, of which each worker takes a stretch.

The choice does not depend on sizes, so one compile serves them all. Control runs a step that turns out to be small.
"""

from dataclasses import replace

from clarray.ops.loops import cleanup
from clarray.ops.loops.mapping import nests, versions
from clarray.ops.loops.tree import (
    Body,
    Check,
    CheckIndex,
    For,
    Statement,
    While,
    bodies_of,
    contains,
    walk,
    with_bodies,
)

_FEW = 16  # iterations
_TILE = 256
_PRIVATE_ELEMENTS = 1 << 24


def _is_short(loop: For) -> bool:
    return loop.count.interval[1] <= _FEW


def _has_long_inner_loop(loop: For) -> bool:
    return any(isinstance(each, While) or (isinstance(each, For) and not _is_short(each)) for each in walk(loop.body))


def _is_worth_a_step(loop: For, depth: int) -> bool:
    """Entering a step costs a few nanoseconds, which a small loop deep in a nest cannot afford."""
    if loop.kind == "prange":
        return True
    return not _is_short(loop) and depth <= (2 if _has_long_inner_loop(loop) else 1)


class _Mapper:
    def __init__(self, workers: int) -> None:
        self._workers = workers

    def mapped(self, body: Body, depth: int) -> Body:
        return [new for statement in body for new in self._statement(statement, depth)]

    def _statement(self, statement: Statement, depth: int) -> Body:
        if isinstance(statement, For):
            verdict = statement.verdict
            if statement.is_parallel and _is_worth_a_step(statement, depth):
                return [replace(statement, is_step=True)]
            if statement.kind == "prange" and nests.has_array_reductions(statement):
                return self.mapped(nests.with_private_copies(statement, self._workers, _PRIVATE_ELEMENTS), depth)
            if verdict.skew is not None and depth <= 1 and not contains(statement.body, Check, CheckIndex):
                return self.mapped(nests.wavefront(statement, _TILE), depth)
        depth += isinstance(statement, While) or (isinstance(statement, For) and not _is_short(statement))
        return [with_bodies(statement, [self.mapped(inner, depth) for inner in bodies_of(statement)])]


def mapped(body: Body, workers: int) -> Body:
    return cleanup.pruned(versions.versioned(_Mapper(workers).mapped(body, 0)))
