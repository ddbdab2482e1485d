"""A bound on the memory that all pending values hold together.

A pending value keeps its inputs alive, and a list of lazy means would keep every array that it was made from.
These functions find the values to compute so that such inputs can go. Callers hold the runtime's lock.
"""

import weakref
from collections import Counter
from collections.abc import Collection
from functools import partial
from typing import Any

from clarray.ops.ir import references
from clarray.ops.ir.node import DATA, FROM_FILE, Node, topological
from clarray.ops.tracing.trace import Structure

MOST_BYTES = 128 << 20
FEW_VALUES = 512  # so many that are not `is_heavy` stay well within that
_MOST_WAITING = 256
_BYTES_PER_VISIT = 4 << 10  # storing this much takes as long as looking at one node
_FEW_ARRAYS, _VISITS_PER_RUN = 64, 16

# Arrays that were given a value that `is_heavy`, or any value while memory `is_crowded`, by `id`.
arrays: dict[int, "weakref.ref[Any]"] = {}
_waiting: dict[int, tuple["weakref.ref[Any]", int]] = {}  # the sources of selections not yet made, with their sizes


class _Growth:
    """Counts new storage, since only that can add to what is held. Above zero, it is time for another look."""

    __slots__ = ("bytes", "is_crowded", "visits")

    def __init__(self) -> None:
        self.bytes = 0
        self.is_crowded = False  # whether more than `FEW_VALUES` may be stored
        self.visits = 0  # to entries of `arrays`, which runs have paid for


growth = _Growth()


def may_wait(source: Any, value: Node) -> bool:
    """Whether a masked selection may put off counting. It is no pending value until then, yet holds its source.

    `source` is an object that lives for as long as the selection waits.
    """
    if not (value.is_heavy or growth.is_crowded):
        return True
    sizes = [value.nbytes, *(size for _, size in _waiting.copy().values())]
    if len(sizes) > 2 and (len(sizes) > _MOST_WAITING or _excess(sizes) > MOST_BYTES // 4):
        return False
    _waiting[id(source)] = weakref.ref(source, partial(_waiting.pop, id(source))), value.nbytes
    return True


def _pending_values() -> list[Node]:
    found: dict[Node, None] = {}
    for key in list(arrays):
        reference = arrays.pop(key)
        if (array := reference()) is None:
            continue
        if isinstance(node := getattr(array, "_value", None), Node) and node.inputs:
            arrays.setdefault(key, reference)
            found[node] = None
    return list(found)


def tidy() -> None:
    """Forget arrays that are gone or computed. Called for each run, but seldom looks at a long list."""
    if len(arrays) > _FEW_ARRAYS:
        growth.visits += _VISITS_PER_RUN
        if growth.visits >= len(arrays):
            growth.visits = 0
            _pending_values()


def _excess(sizes: Collection[int]) -> int:
    """The two largest do not count: a loop has an old state beside its new one, whatever their size."""
    return sum(sorted(sizes)[:-2])


def _spent_inputs(nodes: list[Node]) -> dict[int, int]:
    """The sizes, by `id`, of the stored values that only these pending nodes keep alive."""
    edges = Counter(id(source) for node in nodes for source in node.inputs)
    counts = list(references.counts(nodes))
    return {
        id(node): node.nbytes
        for node, count in zip(nodes, counts, strict=True)
        if node.op is DATA and count <= references.LISTED + edges[id(node)] and node.born != FROM_FILE
    }


def _shallowest_first(values: list[Node], nodes: list[Node]) -> list[Node]:
    """Then each one needs a short plan, and mostly the same as the last."""
    depths: dict[Node, int] = {}
    for node in nodes:
        depths[node] = 1 + max(map(depths.__getitem__, node.inputs), default=0)
    return sorted(values, key=depths.__getitem__)


def holding_too_much(limit: int) -> list[Node]:
    """If spent inputs exceed the limit: the pending values that are less than half the size of theirs."""
    values = _pending_values()
    nodes = topological(values)
    growth.bytes = -(limit // 2 + len(nodes) * _BYTES_PER_VISIT * limit // MOST_BYTES)
    if _excess([node.nbytes for node in nodes if node.op is DATA]) <= limit:  # even if all were spent
        return []
    spent = _spent_inputs(nodes)
    if _excess(spent.values()) <= limit:
        return []
    values = [node for node in values if sum(spent.get(id(each), 0) for each in topological([node])) > 2 * node.nbytes]
    return _shallowest_first(values, nodes)


def held_intermediates(nodes: list[Node], structure: Structure) -> int:
    """How many bytes a plan may store just because something outside its graph refers to them."""
    held = structure.outline.held_inside
    return _excess([nodes[index].nbytes for index in held]) if len(held) > 2 else 0


def side_results(graph: list[Node]) -> list[Node]:
    """Small pending values that branch off this graph, such as the energy of each step of a simulation.

    If they are computed first, the graph need not store every step for them.
    """
    inside = set(graph)
    values = [node for node in _pending_values() if node not in inside]
    nodes = topological(values)
    largest = {}  # the largest pending value of the graph that each node reads directly or from outside
    for node in nodes:
        if node in inside:
            largest[node] = node.nbytes if node.inputs else 0
        else:
            largest[node] = max(map(largest.__getitem__, node.inputs), default=0)
    values = [node for node in values if largest[node] > 2 * node.nbytes]
    return _shallowest_first(values, nodes) if len(values) > 2 else []
