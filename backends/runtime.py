"""The way from nodes to values and back. One lock makes it safe for threads."""

import threading
from collections.abc import Iterator, Sequence

import numpy as np

from clarray.backends import options, profiling, selection
from clarray.backends.base import Backend, Storage
from clarray.backends.interpreter import INTERPRETER, through
from clarray.ops import planner, tiling
from clarray.ops.dtypes import DType, HostArray
from clarray.ops.node import DATA, SCALAR, Node
from clarray.ops.plan import Plan
from clarray.ops.primitives import Reshape, Routine, View
from clarray.ops.trace import trace

_lock = threading.RLock()
_used: dict[Backend, None] = {}


def _backend() -> Backend:
    backend = selection.current_backend()
    if backend is INTERPRETER and options.current().device is None:
        profiling.count("fallbacks")
    _used[backend] = None
    return backend


def _leaf(storage: Storage) -> Node:
    return Node(DATA, (), storage.shape, storage.dtype, storage)


def store(array: HostArray, dtype: DType, borrow: bool = False) -> Node:
    """A node with the values that `array` has now."""
    backend = _backend()
    with _lock:
        return _leaf(backend.store(array, dtype, borrow))


def evaluate(outputs: Sequence[Node]) -> None:
    """Plan `outputs` together and start computing them."""
    backend = _backend()
    with _lock:
        pending = []
        for node in outputs:
            if node.op is DATA:
                continue
            if 0 in node.shape:
                node.resolve(backend.store(np.empty(node.shape, node.dtype), node.dtype))
            else:
                pending.append(node)
        if pending:
            backend.compute(*trace(pending))


def call(routine: Routine, *inputs: Node) -> tuple[Node, ...]:
    """Run a routine now. Its inputs must not be empty."""
    backend = _backend()
    with _lock:
        evaluate([_strided_source(node) for node in inputs])
        profiling.count("flops", routine.count_flops(tuple(node.shape for node in inputs), inputs[0].dtype))
        return tuple(map(_leaf, backend.call(routine, inputs)))


def _strided_source(node: Node) -> Node:
    """What to compute so that `node` can be read: the base of a view, if it is no larger."""
    if isinstance(node.op, View):
        base = node.inputs[0]
        if base.op is DATA or (base.inputs and base.size <= node.size):
            return base
    return node


def fetch(node: Node) -> HostArray:
    """A new NumPy array with the node's values."""
    if 0 in node.shape:
        return np.empty(node.shape, node.dtype)
    if options.current().device != "numpy":
        selection.check_process()
    with _lock:
        if node.op is SCALAR:
            return np.array(node.value)
        if isinstance(node.op, Reshape):
            return fetch(node.inputs[0]).reshape(node.shape)
        if isinstance(node.op, View) and node.inputs[0].op is DATA:
            everything = tiling.whole(node.shape)
            box = node.op.index_map.footprint(everything)
            if tiling.volume(box) == node.size and all(min(step, default=0) >= 0 for step in node.op.index_map.steps):
                storage = node.inputs[0].value
                part = storage.backend.fetch(storage, box)
                result = through(part, node.op.index_map.between(everything, box), node.shape)
                if result.flags.forc:
                    return result
        if node.op is not DATA:
            evaluate([node])
        whole: HostArray = node.value.backend.fetch(node.value, tiling.whole(node.shape))
        return whole


def slabs(node: Node) -> Iterator[HostArray]:
    """The node's values in C order, a few megabytes at a time."""
    evaluate([node])
    storage = node.value
    for box in tiling.blocks(node.shape, tiling.slab_shape(node.shape, (32 << 20) // node.dtype.itemsize)):
        with _lock:
            slab = storage.backend.fetch(storage, box)
        yield slab


def explain(outputs: Sequence[Node]) -> Plan:
    with _lock:
        _, structure = trace([node for node in outputs if node.op is not DATA and 0 not in node.shape])
        return Plan(planner.schedule(structure, options.current().rewrites))


def synchronize() -> None:
    if options.current().device != "numpy":
        selection.check_process()
    with _lock:
        for backend in _used:
            backend.synchronize()


def bytes_in_use() -> int:
    with _lock:
        return sum(backend.bytes_in_use() for backend in _used)
