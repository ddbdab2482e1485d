"""The way from nodes to values and back. One lock makes it safe for threads."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, wraps
from math import prod
from typing import Any, TypeVar, cast

import numpy as np

from clarray.backends import profiling
from clarray.backends.base import Backend, Storage
from clarray.backends.host import pages, retention, tracing
from clarray.backends.host.interpreter import INTERPRETER
from clarray.backends.host.planning import schedule_of
from clarray.backends.runtime import placements
from clarray.backends.support import file_arrays, forks, locks, options
from clarray.backends.support.file_arrays import Source
from clarray.ops.ir import elementwise, graph, tiling
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.indexmap import IndexMap, Steps, c_strides
from clarray.ops.ir.layout import Layout
from clarray.ops.ir.node import CLOCK, DATA, FROM_FILE, SCALAR, Node, topological
from clarray.ops.ir.placement import Placement
from clarray.ops.ir.primitives import Assign, CustomCall, Reduce, Reshape, View
from clarray.ops.ir.structure import facts_of
from clarray.ops.ir.tiling import Box
from clarray.ops.plan import Plan
from clarray.ops.tracing.trace import Structure, trace

Function = TypeVar("Function", bound=Callable[..., Any])

_CHEAPER_THAN_A_LAUNCH = 1 << 16  # elements
_DEEPEST_ON_HOST = 3  # operations on elements
_MOST_COPIED_BYTES = 128 << 20  # of a map, of which the program may want only a row
_LEAST_SLAB_BYTES, _MOST_SLAB_BYTES = 64 << 10, 32 << 20

lock = locks.runtime  # a thread that holds it once lets go of it while it waits for the compiler
_used: dict[Backend, None] = {}
_is_releasing = False


def exclusive(function: Function) -> Function:
    """For code that looks into pending graphs, which another thread could be resolving."""

    @wraps(function)
    def locked(*args: Any, **kwargs: Any) -> Any:
        with lock:
            return function(*args, **kwargs)

    return cast(Function, locked)


def _backend(placement: Placement | None) -> Backend:
    backend = placements.backend_at(placement)
    if backend is INTERPRETER and placement is not placements.ON_HOST and options.current().device is None:
        profiling.count("fallbacks")
    _used[backend] = None
    return backend


def leaf(storage: Storage, placement: Placement | None) -> Node:
    node = Node(DATA, (), storage.shape, storage.dtype, storage)
    node.placement = placement
    _note_file(node)
    return node


def _note_file(node: Node) -> None:
    if node.op is DATA and node.value.reads_file:
        node.born = FROM_FILE


def store(array: Source, dtype: DType, borrow: bool = False) -> Node:
    """A node with the values that `array` has now. With `borrow` it is a read-only map, or lies in a file.

    Unless such an array is small, it is read when it is needed, and the file is then checked.
    """
    backend = _backend(None)
    if borrow:
        size, limit = array.size * dtype.itemsize, backend.pending_bytes_limit()
        file_arrays.check_length(array)
        if size <= _MOST_COPIED_BYTES and file_arrays.has_room(size, limit):
            return file_arrays.counted(store(array, dtype), limit)
        array = file_arrays.watched(array)
    placement = backend.placement
    if placement and placements.has_others(placement) and placements.destination.get() is None:
        backend = INTERPRETER  # it may be an operand for any device, so the copy waits on the host
    with lock:
        _release_spent_inputs(backend)
        return leaf(backend.store(cast(HostArray, array), dtype, borrow), placement and placement.loose)


def apart_from_files(node: Node) -> Node:
    """The same value, which no change to a mapped file can touch."""
    if node.born == FROM_FILE:
        evaluate([node := graph.apply(elementwise.cast(node.dtype), node)])
    return node


def copy_to(node: Node, placement: Placement | None) -> Node:
    """The node's value, computed where it lives and copied to another placement."""
    backend = _backend(None) if placement is None else placement.backend
    _used[backend] = None
    with lock:
        evaluate([node])
        if (recorder := tracing.tracer.get()) is not None:
            recorder.refuse("it copies an array to another device")
        copy = leaf(backend.take(node.value.alias()), None)
    placements.settle(copy, placement)
    return copy


def evaluate(outputs: Sequence[Node], is_due: Callable[[list[Node], Structure], bool] | None = None) -> None:
    """Plan `outputs` together and start computing them, unless `is_due` refuses the traced graph."""
    with lock:
        _evaluate(outputs, is_due)


def _evaluate(outputs: Sequence[Node], is_due: Callable[[list[Node], Structure], bool] | None = None) -> None:
    pending: list[Node] = []
    elsewhere: list[Node] = []
    chosen = None
    for node in outputs:
        if node.op is DATA:
            continue
        if chosen is None:
            chosen = _backend(placement := node.placement)
        if node.placement is not placement and placements.backend_at(node.placement) is not chosen:
            elsewhere.append(node)
        elif 0 in node.shape:
            node.resolve(chosen.store(np.empty(node.shape, node.dtype), node.dtype))
        else:
            pending.append(node)
    if pending and chosen:
        now = CLOCK.now
        nodes, structure = trace(pending)
        if is_due is None or is_due(nodes, structure):
            _compute(chosen, nodes, structure)
        CLOCK.now = now  # or a miss in the plan cache, which makes nodes too, would move later cuts
        _release_spent_inputs(chosen)
    if elsewhere:
        _evaluate(elsewhere, is_due)


def _compute(backend: Backend, nodes: list[Node], structure: Structure) -> None:
    held = structure.outline.held_inside and retention.held_intermediates(nodes, structure)
    if held and held > _retention_limit(backend) and (beside := retention.side_results(nodes)) and _may_release():
        outputs = [nodes[index] for index in structure.outputs]
        nodes.clear()
        _compute_each(beside)
        if not (outputs := [node for node in outputs if node.op is not DATA]):
            return
        nodes, structure = trace(outputs)
    for index in structure.outputs:
        if nodes[index].born == FROM_FILE:
            _compute_from_file(backend, nodes, structure)
            return
    backend.compute(nodes, structure)


def _compute_from_file(backend: Backend, nodes: list[Node], structure: Structure) -> None:
    """A result may share tiles with its input."""
    results = [node for node, is_held in zip(nodes, structure.held, strict=True) if is_held]
    try:
        backend.compute(nodes, structure)
    finally:
        for node in results:
            _note_file(node)


@exclusive
def evaluate_early(node: Node) -> None:
    """Compute a small result of a mapped file, but none of the large values on the way that can stay lazy."""
    if node.size == 1 and type(node.op) is View and node.inputs[0].op is DATA and tracing.tracer.get() is None:
        node.resolve(INTERPRETER.store(fetch(node), node.dtype))  # a kernel would load the whole tile
        return
    # A plan stores a held value if nothing else holds its inputs, or if an earlier plan has computed it.
    inputs = [each for each in topological([node]) if each.born == FROM_FILE and not each.inputs]
    passed_over = _held_from_file(node)
    for each in passed_over:
        each.recomputed = False
    evaluate([node])
    for each in passed_over:
        each.recomputed = False
    del inputs


def _held_from_file(node: Node) -> list[Node]:
    nodes, structure = trace([node])
    return [each for each, is_held in zip(nodes, structure.held, strict=True) if is_held and each.born == FROM_FILE]


def _retention_limit(backend: Backend) -> int:
    return min(backend.pending_bytes_limit(), retention.MOST_BYTES)


def _may_release() -> bool:
    """A trace must not hold work that is no part of its call."""
    return not _is_releasing and tracing.tracer.get() is None


def _release_spent_inputs(backend: Backend) -> None:
    if retention.growth.bytes > 0 and retention.arrays and _may_release():
        _compute_each(retention.holding_too_much(_retention_limit(backend)))
    retention.tidy()


def _compute_each(values: list[Node]) -> None:
    """Empties the list. One that fails stays pending, and raises where it is read."""
    global _is_releasing
    values.reverse()
    try:
        _is_releasing = True
        while values:
            with suppress(Exception):
                evaluate([values.pop()])
    finally:
        _is_releasing = False


def call(op: CustomCall, *inputs: Node) -> tuple[Node, ...]:
    """Run a custom call now. Its inputs must not be empty."""
    placement = placements.common(inputs)
    backend = _backend(placement)
    with lock:
        _evaluate([_strided_source(node) for node in inputs])
        _release_spent_inputs(backend)
        profiling.count("flops", op.count_flops(tuple(node.shape for node in inputs), inputs[0].dtype))
        now = CLOCK.now
        results = tuple([leaf(storage, placement) for storage in backend.call(op, inputs)])
        CLOCK.now = now  # it may plan graphs of its own, and is rehearsed if a program is missing
        if (recorder := tracing.tracer.get()) is not None:
            recorder.note_call(op, inputs, results)
        return results


def replay(backend: Backend, arguments: list[Node], play: Callable[..., list[Any]], *others: Any) -> list[Any]:
    """Give `play`, which runs schedules with no graph, the stored values of the arguments."""
    with lock:
        if pending := [node for node in arguments if node.op is not DATA]:
            evaluate(pending)
        _release_spent_inputs(backend)
        return play([node.value for node in arguments], *others)


def _strided_source(node: Node) -> Node:
    """What to compute so that `node` can be read: the base of a view, if it is no larger."""
    if isinstance(node.op, View):
        base = node.inputs[0]
        if base.op is DATA or (base.inputs and base.size <= node.size):
            return base
    return node


def _as_window(index_map: IndexMap, shape: Shape) -> tuple[Box, bool] | None:
    """If a view is a whole box of its base, in C or Fortran order: the box, and whether it is C order."""
    if (window := _window_at_corner(index_map.steps, shape, len(index_map.start))) is None:
        return None
    extents, is_c_order = window
    return tuple([range(at, at + extent) for at, extent in zip(index_map.start, extents, strict=True)]), is_c_order


@lru_cache(maxsize=256)
def _window_at_corner(steps: Steps, shape: Shape, rank: int) -> tuple[Shape, bool] | None:
    index_map = IndexMap((0,) * rank, steps)
    extents = tiling.extents(index_map.footprint(tiling.whole(shape)))
    _, strides = index_map.strided(c_strides(extents))
    is_c_order = Layout(0, shape, strides).is_contiguous
    is_dense = is_c_order or Layout(0, shape[::-1], strides[::-1]).is_contiguous
    return (extents, is_c_order) if is_dense and prod(extents) == prod(shape) else None


def fetch(node: Node) -> HostArray:
    """A new NumPy array with the node's values."""
    if 0 in node.shape:
        return np.empty(node.shape, node.dtype)
    forks.check_choice()
    with lock:
        if not node.shape and _is_of_elements(node, _DEEPEST_ON_HOST) and tracing.tracer.get() is None:
            return np.array(_worked_out(node))
        return _fetch(node)


def _is_of_elements(node: Node, depth: int) -> bool:
    """Whether it is a little exact arithmetic on elements of small arrays that are stored in any case."""
    op = node.op
    if type(op) is View:
        base = node.inputs[0]
        return base.op is SCALAR or ((base.op is DATA or type(base.op) is Assign) and base.nbytes <= pages.MOST_BYTES)
    if isinstance(op, Map) and op.exactly and depth:
        return all(_is_of_elements(source, depth - 1) for source in node.inputs)
    return op is SCALAR


def _worked_out(node: Node) -> Any:
    """Reading elements takes no kernel, and mostly no wait. Each node on the way becomes a scalar."""
    op = node.op
    if isinstance(op, Map):
        number = op.of_numbers(*map(_worked_out, node.inputs))
    else:
        number = _fetch(node.inputs[0] if node.inputs and node.inputs[0].op is SCALAR else node)[()]
    if node.inputs:
        node.resolve_to_number(number)
    return number


def _fetch(node: Node) -> HostArray:
    if node.op is SCALAR:
        return np.array(node.value)
    if type(node.op) is Reshape:
        return _fetch(node.inputs[0]).reshape(node.shape)
    if type(node.op) is View and (window := _as_window(node.op.index_map, node.shape)):
        base, (box, is_c_order) = node.inputs[0], window
        if isinstance(base.op, Map | Assign | Reduce) and base.size <= _CHEAPER_THAN_A_LAUNCH:
            _evaluate([base])
        if base.op is DATA:
            part = _fetch_box(base, box) if node.shape or not base.shape else _fetch_element(base, box)
            return part.reshape(node.shape) if is_c_order else part.reshape(node.shape[::-1]).T
        del base
    if node.op is not DATA:
        _evaluate([node])
    return _fetch_box(node, tiling.whole(node.shape) if node.shape else ())


def _fetch_element(node: Node, box: Box) -> HostArray:
    """From its second read on, a value comes a page at a time."""
    index, facts = tuple([span.start for span in box]), facts_of(node)
    if (known := pages.element(node, index)) is not None:
        return np.array(known)
    if "page" not in facts or node.born == FROM_FILE or node.value.backend.has_loans or tracing.tracer.get():
        facts["page"] = None
        return _fetch_box(node, box)
    pages.keep(node, page := pages.box_around(node, index), _fetch_box(node, page))
    return np.array(pages.element(node, index))


def _fetch_box(node: Node, box: Box) -> HostArray:
    values: HostArray = node.value.backend.fetch(node.value, box)
    if (recorder := tracing.tracer.get()) is not None:
        recorder.note_read(node, box, values)
    return values


def slabs(node: Node) -> Iterator[HostArray]:
    """The node's values in C order, a few megabytes at a time."""
    evaluate([node])
    limit = options.current().host_memory_limit
    size = _MOST_SLAB_BYTES if limit is None else max(min(limit // 4, _MOST_SLAB_BYTES), _LEAST_SLAB_BYTES)
    for box in tiling.blocks(node.shape, tiling.slab_shape(node.shape, size // node.dtype.itemsize)):
        with lock:
            slab = _fetch_box(node, box)
        yield slab


def explain(outputs: Sequence[Node]) -> Plan:
    with lock:
        _, structure = trace([node for node in outputs if node.op is not DATA and 0 not in node.shape])
        return Plan(schedule_of(structure))


def synchronize() -> None:
    forks.check_choice()
    with lock:
        for backend in tuple(_used):
            backend.synchronize()


def bytes_in_use() -> int:
    """On the fullest device."""
    with lock:
        return max((member.bytes_in_use() for backend in tuple(_used) for member in backend.members), default=0)
