"""Running a graph by itself once it is long, or gives a small result of a mapped file."""

from typing import Any

from clarray.backends import runtime
from clarray.backends.runtime import placements
from clarray.backends.support import file_arrays
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import CLOCK, FROM_FILE, Node
from clarray.ops.ir.primitives import Reduce
from clarray.ops.ir.trace import Structure

AGE_LIMIT = 192  # operations
# From these ages on, writes and all other operations are looked at as places for a cut.
WRITES_WATCHED, ALL_WATCHED = AGE_LIMIT * 2 // 3, AGE_LIMIT - 16

_WRITE, _REDUCTION, _OTHER = range(3)
_MOST_GRAPHS = 64

_landmarks: dict[int, tuple[Any, ...]] = {}  # by a graph's time of birth, the least mark that it has shown


def relieve(node: Node, is_written: bool = False) -> None:
    """Called for a new node whose graph is old enough to be watched, as one that reads a file always is.

    A loop repeats one plan if it is always cut after the same operation of its body. So operations have marks, which
    say nothing of places or sizes, and a graph that has come of age is cut when the least mark comes round again.
    The marks of writes are the least, since a write ends a statement and is stored in any case.
    """
    born = node.born
    if born == FROM_FILE:
        _leave_file(node)
        return
    age, least = CLOCK.now - born, _landmarks.get(born)
    rank = _WRITE if is_written else _REDUCTION if type(node.op) is Reduce else _OTHER
    if age < 2 * AGE_LIMIT:
        if least is not None and rank > least[0]:
            return
        mark = _mark_of(node, rank)
        if least is None or mark < least:
            _note_landmark(born, mark)
        if is_written:  # a rare one may not come again in time
            is_due = age > (AGE_LIMIT if least is None or mark <= least else AGE_LIMIT * 3 // 2)
        else:
            is_due = age > AGE_LIMIT and mark == least
        if not is_due:
            return
    runtime.evaluate([node], _is_long)


def _mark_of(node: Node, rank: int) -> tuple[Any, ...]:
    """The labels on the way to what the node is made of last."""
    op: Any = node.op
    mark: tuple[Any, ...] = (rank, len(node.shape), op.label if type(op) is Map else op.name)
    for _ in range(2):
        if inputs := node.inputs:
            op = (node := inputs[-1]).op
            mark += (len(node.shape), op.label if type(op) is Map else op.name)
    return mark


def _note_landmark(born: int, mark: tuple[Any, ...]) -> None:
    if len(_landmarks) > _MOST_GRAPHS:
        for time in [time for time in _landmarks.copy() if CLOCK.now - time > 2 * AGE_LIMIT]:
            _landmarks.pop(time, None)
    _landmarks[born] = mark


def _leave_file(node: Node) -> None:
    """Compute a result of a mapped file at once if it fits comfortably, since the file may change."""
    if not node.inputs:
        return
    if file_arrays.has_room(node.nbytes, limit := placements.backend_of(node).pending_bytes_limit()):
        runtime.evaluate_early(node)
        file_arrays.counted(node, limit)
    else:
        runtime.evaluate([node], _is_long)


def _is_long(nodes: list[Node], structure: Structure) -> bool:
    """Measure the graph. If its age came from other work, make it young again."""
    pending = [node for node in nodes if node.inputs]
    if len(pending) >= AGE_LIMIT // 2:
        return True
    born = CLOCK.now - len(pending)
    for node in pending:
        if node.born != FROM_FILE:
            node.born = born
    return False
