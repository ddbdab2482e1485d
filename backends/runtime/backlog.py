"""Running a graph by itself once it is long, or gives a small result of a mapped file."""

import threading
from types import CodeType, FrameType

from clarray.backends import runtime
from clarray.backends.runtime import homes
from clarray.backends.support import errors, file_arrays
from clarray.ops.ir.node import CLOCK, FROM_FILE, Node
from clarray.ops.ir.trace import Structure

AGE_LIMIT = 192  # operations

# Where the program is: the code and instruction of each frame, outermost first.
_Position = list[tuple[CodeType, int]]

_last = threading.local()


def relieve(node: Node) -> None:
    """Called for a new node whose graph is older than `AGE_LIMIT`, as one that reads a file always is.

    The cut waits a while for a loop to come round. A loop that is always cut at the start of its body
    repeats one plan, and a program that is run again is cut where it was before.
    """
    if node.born == FROM_FILE:
        _leave_file(node)
        return
    position, now = _position(), CLOCK.now
    previous, then = getattr(_last, "call", ([], 0))
    _last.call = position, now
    is_due = now - node.born >= 2 * AGE_LIMIT or (now - then < AGE_LIMIT and _has_looped(previous, position))
    if is_due:
        runtime.evaluate([node], _is_long)


def _leave_file(node: Node) -> None:
    """Compute a result of a mapped file at once if it fits comfortably, since the file may change."""
    if not node.inputs:
        return
    if file_arrays.has_room(node.nbytes, limit := homes.backend_of(node).pending_bytes_limit()):
        runtime.evaluate_early(node)
        file_arrays.counted(node, limit)
    else:
        runtime.evaluate([node], _is_long)


def _position() -> _Position:
    frame: FrameType | None = errors.user_frame()[0]
    position = []
    while frame is not None:
        position.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return position[::-1]


def _has_looped(previous: _Position, position: _Position) -> bool:
    for (old_code, old_instruction), (code, instruction) in zip(previous, position, strict=False):
        if code is not old_code or instruction != old_instruction:
            return code is old_code and instruction < old_instruction
    return len(previous) == len(position)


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
