"""`ufunc.reduce`."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarray._core.array import Array, selections
from clarray._core.array.results import checked_out, deliver
from clarray._core.array.selections import Terms
from clarray._core.interop.host import run_on_host
from clarray._core.values.elementwise import record
from clarray._core.values.operands import ArrayLike, Axes, axes_of, mask_of, node_of
from clarray.ops.ir import dtypes, elementwise, graph
from clarray.ops.ir.dtypes import INT64, DType
from clarray.ops.ir.elementwise import UFUNCS
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import neutral_element
from clarray.ops.library.scan import ASSOCIATIVE, scan

_LONGEST_CHAIN = 64
_DROP_THE_SIGN = ("gcd", "hypot")  # even of an only term
_PLAINLY_ASSOCIATIVE = ASSOCIATIVE.difference(_DROP_THE_SIGN)


def reduction_type(name: str, given: DType, asked: DTypeLike | None) -> DType:
    """The type that the ufunc `name` reduces an array of type `given` in."""
    if asked is not None:
        given = dtypes.checked(asked)
    elif name in ("add", "multiply"):
        return given if given.kind in "fc" else np.dtype(np.uint64) if given.kind == "u" else INT64
    loop = UFUNCS[name].resolve((given, given))
    if loop.dtype != loop.operands[0] and not name.startswith("logical"):
        raise TypeError(f"No loop matching the specified signature and casting was found for ufunc {name}")
    return loop.dtype


def reduce_array(
    name: str, array: ArrayLike, axis: Axes, dtype: Any, out: Any, keepdims: bool, initial: Any, where: ArrayLike
) -> Array:
    """What the method `reduce` of the ufunc `name` gives."""
    terms, rank = selections.terms_of(array)
    axes = () if not rank and axis in (0, -1) else axes_of(axis, rank)
    if out is not None and (target := checked_out(out)) is not None and dtype is None:
        dtype = np.promote_types(target.dtype, terms.dtype)
    kind = reduction_type(name, terms.dtype, dtype)
    return deliver(reduce(name, terms, kind, axes, keepdims, initial, where), out, name, "unsafe")


def reduce(
    name: str, terms: Terms, dtype: DType, axes: tuple[int, ...], keepdims: bool, initial: Any, where: ArrayLike
) -> Node:
    """Reduce `terms` in the type `dtype`. `ufunc.reduce`, `sum`, `mean` and their kin all come through here."""
    if terms.dtype is not dtype:
        terms = selections.cast(terms, dtype)
    if initial is None and where is True and name in _PLAINLY_ASSOCIATIVE:
        return selections.reduce(name, terms, axes, keepdims)
    node = terms if isinstance(terms, Node) else terms.selected()
    start = None if initial is None else node_of(initial, node.dtype)
    if start is not None and start.shape:
        raise ValueError("Input object to the reduction's `initial` must be a scalar")
    mask = None if where is True else mask_of(where)
    if mask is not None and graph.broadcast_shapes(mask.shape, node.shape) != node.shape:
        raise ValueError(f"the where mask does not broadcast to the array's shape {node.shape}")
    shape = graph.reduced_shape(node.shape, axes, keepdims)
    is_empty = any(node.shape[axis] == 0 for axis in axes)
    if start is None and UFUNCS[name].ufunc.identity is None:
        if mask is not None:
            raise ValueError(
                f"reduction operation {name!r} does not have an identity, "
                "so to use a where mask one has to specify 'initial'"
            )
        if is_empty:
            raise ValueError(f"zero-size array to reduction operation {name} which has no identity")
    if start is not None and is_empty:
        return graph.broadcast(start, shape)
    if name in ASSOCIATIVE:
        return _in_any_order(name, node, axes, keepdims, start, mask)
    if len(axes) > 1:
        raise ValueError(f"reduction operation {name!r} is not reorderable, so at most one axis may be specified")
    if not axes:
        node, axes, mask = _with_unit_axis(node), (len(node.shape),), mask and _with_unit_axis(mask)
    return graph.reshape(_in_order(name, node, axes[0], start, mask), shape)


def _with_unit_axis(node: Node) -> Node:
    return graph.reshape(node, (*node.shape, 1))


def _in_any_order(
    name: str, node: Node, axes: tuple[int, ...], keepdims: bool, start: Node | None, mask: Node | None
) -> Node:
    kind = node.dtype
    if mask is not None:
        neutral = graph.scalar(neutral_element(elementwise.loop(name, kind, kind)), kind)
        node = graph.apply(elementwise.where(kind), mask, node, neutral)
    if start is not None and name == "multiply" and kind.kind in "fc":
        node, start = _begun_with(start, node, axes), None
    if name in _DROP_THE_SIGN and prod(node.shape[axis] for axis in axes) == 1:
        node = graph.call("absolute", node)  # what combining the only term with the identity does
    result = selections.reduce(name, node, axes, keepdims)
    return result if start is None else graph.call(name, start, result)


def _begun_with(start: Node, factors: Node, axes: tuple[int, ...]) -> Node:
    """The first of each result's factors times `start`. Without it, the others' product may be out of range."""
    place = graph.scalar(0, INT64)
    for axis in axes:
        place = graph.call("add", place, graph.positions(factors.shape, axis))
    return graph.apply(elementwise.where(factors.dtype), place, factors, graph.call("multiply", start, factors))


def _in_order(name: str, node: Node, axis: int, start: Node | None, mask: Node | None) -> Node:
    """A short axis becomes a chain of elementwise operations, which fuse. A long one is the end of a scan."""
    length, before = node.shape[axis], (slice(None),) * axis
    terms, chosen = Array(node), None if mask is None else Array(graph.broadcast(mask, node.shape))
    first = int(start is None)
    result = terms[(*before, 0)]._read() if start is None else start
    if length <= _LONGEST_CHAIN:
        for index in range(first, length):
            after = record(UFUNCS[name], (Array(result), terms[(*before, index)]))
            if chosen is not None:
                after = graph.apply(elementwise.where(node.dtype), chosen[(*before, index)]._read(), after, result)
            result = after
        return result
    if name == "subtract":
        rest = terms[(*before, slice(first, None))]._read()
        return graph.call(name, result, _in_any_order("add", rest, (axis,), False, None, mask))
    if chosen is not None:
        options = {"initial": Array(result), "where": chosen}
        return node_of(run_on_host(UFUNCS[name].ufunc.reduce, f"{name}.reduce with where=", (terms, axis), options))
    if start is not None:
        terms[(*before, 0)] = Array(record(UFUNCS[name], (Array(start), terms[(*before, 0)])))
    return Array(scan(name, terms._read(), axis))[(*before, -1)]._read()
