"""Running a graph by itself once it is long, or gives a small result of a mapped file.

A loop is cut every few hundred operations. Straight-line code fuses best in one piece, so it may grow to thousands.
A loop whose steps differ from each other would need a plan for each cut, so it runs statement by statement.
"""

from clarray.backends import runtime
from clarray.backends.runtime import placements
from clarray.backends.support import file_arrays
from clarray.ops.ir.node import CLOCK, FROM_FILE, Node, topological
from clarray.ops.ir.primitives import Assign, Reduce, Roll
from clarray.ops.tracing.trace import Structure

AGE_LIMIT = 192  # operations
# From these ages on, writes and all other operations are looked at as places for a cut.
WRITES_WATCHED, ALL_WATCHED = AGE_LIMIT * 2 // 3, AGE_LIMIT - 16
_HIGHEST_LIMIT = 16 * AGE_LIMIT  # the limit of a graph doubles for as long as it shows no loop
_STRETCH = 48  # so many operations that come twice in the same order show a loop. A longer graph needs more
_OFTEN = 16  # times that each kind of statement comes, on average, in a loop whose steps differ

_WRITE, _REDUCTION, _OTHER = range(3)
_MOST_GRAPHS = 64


class _Watch:
    """The search for a place to cut one graph."""

    __slots__ = ("deadline", "is_loop", "landmark", "limit", "rank", "start")

    def __init__(self, limit: int) -> None:
        self.limit = limit  # the age from which it may be cut
        self.start = limit * 2 // 3
        self.deadline = 2 * limit  # the age at which any place will do
        self.is_loop = False
        self.rank = _OTHER  # the lowest seen
        self.landmark: list[int] | None = None  # the least marks that led up to an operation of that rank


_watches: dict[int, _Watch] = {}  # by a graph's time of birth


def relieve(node: Node, is_written: bool = False) -> None:
    """Called for a new node whose graph is old enough to be watched, as one that reads a file always is."""
    born = node.born
    if born == FROM_FILE:
        _leave_file(node)
        return
    if type(node.op) is Roll and (inputs := node.inputs):  # what it reads is stored in any case, as a write is
        node, is_written = inputs[0], True
    age, watch = CLOCK.now - born, _watches.get(born) or _new_watch(born, AGE_LIMIT)
    if age < watch.start:
        return
    if watch.limit < age < _HIGHEST_LIMIT and not watch.is_loop:
        watch.is_loop = _shows_a_loop(bytes(CLOCK.marks_since(born)), watch.limit)
        if not watch.is_loop:
            _new_watch(born, 2 * watch.limit)
            return
    if age < watch.deadline:
        rank = _WRITE if is_written else _REDUCTION if type(node.op) is Reduce else _OTHER
        if rank > watch.rank or not _is_place_to_cut(watch, rank, age):
            return
        watch.deadline = 3 * watch.limit  # what this cut leaves pending gets time to come to the same place
    if age >= _HIGHEST_LIMIT == watch.limit and not watch.is_loop and _has_few_kinds_of_statement():
        _run_statements(node)
    runtime.evaluate([node], _is_long)


def _has_few_kinds_of_statement() -> bool:
    statements = bytes(CLOCK.marks_since(CLOCK.now - _HIGHEST_LIMIT)).split(bytes([Assign.mark]))
    return len(statements) >= _OFTEN * len(set(statements))


def _run_statements(node: Node) -> None:
    with runtime.lock:
        writes = [each for each in reversed(topological([node])) if type(each.op) is Assign]
    while writes:
        runtime.evaluate([writes.pop()])


def _is_place_to_cut(watch: _Watch, rank: int, age: int) -> bool:
    """A loop repeats one plan if it is always cut after the same operation of its body.

    So a place is known by the marks of the last few operations, which say nothing of positions or sizes, and a graph
    that has come of age is cut when the least place comes round again. Writes rank lowest, since a write ends a
    statement and is stored in any case. A long body needs more marks to tell its places apart.
    """
    place = CLOCK.marks_since(CLOCK.now - (3 if watch.limit == AGE_LIMIT else _STRETCH) + 1)
    landmark = watch.landmark if rank == watch.rank else None
    if is_least := landmark is None or place < landmark:
        watch.rank, watch.landmark = rank, place
    if rank == _WRITE:  # a rare one may not come again in time
        return age > (watch.limit if is_least or place == landmark else watch.limit * 3 // 2)
    return age > watch.limit and place == landmark


def _shows_a_loop(marks: bytes, limit: int) -> bool:
    """Whether one of the last stretches came shortly before. The very last may hold the end of an inner loop."""
    stretch, longest_body = _STRETCH * limit // AGE_LIMIT, limit * 2 // 3
    for end in (len(marks), len(marks) - stretch // 2, len(marks) - stretch):
        first = end - stretch
        if marks.find(marks[first:end], max(first - longest_body, 0), end - 1) >= 0:
            return True
    return False


def _new_watch(born: int, limit: int) -> _Watch:
    if len(_watches) > _MOST_GRAPHS:
        for time, watch in _watches.copy().items():
            if CLOCK.now - time > watch.deadline:
                _watches.pop(time, None)
    _watches[born] = watch = _Watch(limit)
    return watch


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
    if (count := structure.outline.skeleton.operations) < AGE_LIMIT // 2:
        _make_young([node for node in nodes if node.inputs], CLOCK.now - count)
        return False
    # The plan may leave these lazy, and the next graph must not take their age for its own.
    _make_young([nodes[index] for index in structure.outline.held_inside], CLOCK.now)
    return True


def _make_young(nodes: list[Node], born: int) -> None:
    for node in nodes:
        if node.born != FROM_FILE:
            node.born = born
