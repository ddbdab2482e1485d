"""Running a graph by itself once it is long or keeps much memory alive."""

from collections import deque
from types import CodeType

from clarray.backends import errors, runtime, selection
from clarray.ops.node import CLOCK, DATA, Node, topological
from clarray.ops.trace import reference_counts

# In ticks of `CLOCK`: operations, and new storage in proportion to the backend's limit.
AGE_LIMIT = 192

_cut_sites: deque[tuple[CodeType, int]] = deque(maxlen=16)


def relieve(node: Node) -> None:
    """Called for a new node whose graph is older than `AGE_LIMIT`.

    A loop that is always cut at the same instruction repeats one plan, whatever the length of its
    body. So an instruction that was cut before is preferred, and waited for a while.
    """
    frame = errors.user_frame()[0]
    site = (frame.f_code, frame.f_lasti)
    if site not in _cut_sites and CLOCK.now - node.born < 2 * AGE_LIMIT:
        return
    if _is_heavy(node):
        if site not in _cut_sites:
            _cut_sites.append(site)
        runtime.evaluate([node])


def _is_heavy(root: Node) -> bool:
    """Measure the graph. If its age came from other work, make it young again."""
    nodes = topological([root])
    outside = reference_counts(nodes)
    outside_by_node = dict(zip(nodes, outside, strict=True))
    for node in nodes:
        for source in node.inputs:
            outside_by_node[source] -= 1
    pending = [node for node in nodes if node.inputs]
    retained = sum(node.nbytes for node in nodes if node.op is DATA and not outside_by_node[node])
    if len(pending) >= AGE_LIMIT // 2:
        return True
    # One spent input is the old state of a loop, which running sooner would only swap for a new one.
    if retained > max(2 * root.nbytes, selection.current_backend().pending_bytes_limit()):
        return True
    for node in pending:
        node.born = CLOCK.now - len(pending)
    return False
