"""Nodes over buffers that pyopencl shares. Unlike any other node, they may change."""

from clarray.backends import runtime
from clarray.backends.support.finalizers import Finalizer
from clarray.ops.ir import elementwise, graph
from clarray.ops.ir.node import Node, topological

_alive: set[object] = set()  # a key for each of them


def mark_lent(node: Node) -> None:
    _alive.add(key := object())
    node.facts = {"lent": Finalizer(_alive.discard, key)}


def may_change(node: Node) -> bool:
    """Whether it is lent, or pending on one that is."""
    if not _alive:
        return False
    with runtime.lock:
        return any("lent" in (each.facts or ()) for each in topological([node]))


def apart_from_loans(node: Node) -> Node:
    """The present value, for a copy, and for indices, which must stay as they were when they were checked."""
    if may_change(node):
        runtime.evaluate([node := graph.apply(elementwise.cast(node.dtype), node)])
    return node
