"""Turning a group of fused nodes into a step."""

from collections.abc import Callable, Mapping
from functools import reduce
from operator import le, ne, or_
from typing import cast

from clarray.ops.ir import elementwise, symbols
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.graph import is_generated, reduced_shape
from clarray.ops.ir.indexmap import IndexMap, identity, picking
from clarray.ops.ir.node import SCALAR, Node
from clarray.ops.ir.primitives import CustomCall, Matmul, Reduce, Roll
from clarray.ops.library.assembly import Pad
from clarray.ops.library.gather import Gather, indexed_axes
from clarray.ops.schedule.formula import Formula, Lookup, Reduction, Term, formula
from clarray.ops.schedule.groups import Group
from clarray.ops.schedule.steps import Access, Alias, Call, Kernel, Output, Step, Write
from clarray.ops.schedule.uses import Use


def lower(group: Group, stored: list[Node], slots: Mapping[Node, int], is_spent: Callable[[Node], bool]) -> Step:
    """The step that stores the roots `stored`. `is_spent` tells which sources nothing needs after it."""
    whole = [Access(slots[n], n.shape, index_map, shape, n.dtype) for n, index_map, shape in group.whole_inputs]
    last = group.roots[-1]
    outputs = [Output(slots[root], root.shape, root.dtype) for root in stored]
    if isinstance(last.op, CustomCall) and not group.fused:
        if last.op.overwrites:
            first = last.inputs[0]
            is_read_once = [node for node, _, _ in group.whole_inputs].count(first) == 1
            if is_read_once and whole[0].slot == slots[first] and is_spent(first):
                outputs[0] = outputs[0]._replace(reuses=slots[first])
        numbers = tuple(source.value for source in last.inputs[len(whole) :])
        return Call(last.op, tuple(whole), tuple(outputs), numbers)
    if not group.fused:
        return Alias((slots[last.inputs[0]],), (outputs[0],))

    body, loaded, scalars = _formula_of(group, stored)
    loads = [_access(group, use, slots) for use in loaded]
    product = (whole[0], whole[1]) if group.has(Matmul) else None
    write = None
    if group.written:
        base = group.stored_as(last.inputs[0])
        shape = reduced_shape(group.shape, group.axes, True) if body.row_results else group.shape
        targets = tuple(Access(slots[base], base.shape, where, shape, base.dtype) for where in group.targets)
        rivals = [load for load in loads if load.slot == slots[base]]
        if not any(map(any, group.written.steps)):  # one element is written after all that it needs has been read
            rivals = []
        conflicts = [_touches(target, load) & _differs(target, load) for target in targets for load in rivals]
        conflicts += [_touches(targets[0], factor) for factor in product or () if factor.slot == slots[base]]
        write = Write(targets, reduce(or_, conflicts) if conflicts else False)
        outputs[-1] = outputs[-1]._replace(reuses=slots[base] if is_spent(base) else None)
    elif body.element_results:
        spare = _overwritable(group, loaded, is_spent)
        for index, output in enumerate(outputs):
            is_alike = body.results[index] not in body.per_row and (not group.axes or output.shape == group.shape)
            if donor := next((node for node in spare if is_alike and node.dtype == output.dtype), None):
                spare.remove(donor)
                outputs[index] = output._replace(reuses=slots[donor])
    return Kernel(group.shape, body, tuple(loads), tuple(scalars), tuple(outputs), product, group.axes, write)


def _access(group: Group, use: Use, slots: Mapping[Node, int]) -> Access:
    node = use.node
    if use not in group.tables:
        slot = None if is_generated(node) else slots[group.stored_as(node)]
        return Access(slot, node.shape, use.index_map, group.shape, node.dtype)
    assert isinstance(node.op, Gather | Roll | Pad)
    (stored, view), table, walks = group.tables[use], node.inputs[0].shape, node.op.walks
    indexed = tuple(indexed_axes(walks, len(table)))
    start, steps = use.index_map.then(picking(table, walks))
    index_map = IndexMap(start, steps + picking(table, indexed).steps).then(view)
    shape = (*group.shape, *[table[k] for k in indexed])
    return Access(slots[group.stored_as(stored)], stored.shape, index_map, shape, node.dtype)


# These two give their answers with no guard, so that one plan serves steps that overlap and steps that do not.
def _touches(a: Access, b: Access) -> bool:
    """Whether the boxes that two accesses to one value span have an element in common."""
    (a_low, a_high), (b_low, b_high) = a.index_map.bounds(a.shape), b.index_map.bounds(b.shape)
    return symbols.apply(_are_in_order, (*a_low, *b_low), (*b_high, *a_high))


def _are_in_order(lows: Shape, highs: Shape) -> bool:
    return all(map(le, lows, highs))


def _differs(a: Access, b: Access) -> bool:
    return a.index_map.steps != b.index_map.steps or symbols.apply(ne, a.index_map.start, b.index_map.start)


def _overwritable(group: Group, loaded: list[Use], is_spent: Callable[[Node], bool]) -> list[Node]:
    """Sources that end here, and of which each element is read only where the result's is written."""
    spent = [use for use in loaded if not is_generated(use.node) and use not in group.tables and is_spent(use.node)]
    steps = identity(group.shape).steps  # with these and the same shape, a map can only start at the corner
    elsewhere = {use.node for use in spent if use.index_map.steps != steps or use.node.shape != group.shape}
    elsewhere.update(group.read_anywhere)
    return list(dict.fromkeys(use.node for use in spent if use.node not in elsewhere))


def _formula_of(group: Group, stored: list[Node]) -> tuple[Formula, list[Use], list[int]]:
    """The group's formula, what it loads, and the traced positions of its scalars.

    Terms are numbered depth first from the results, so that equal expressions give equal source.
    """
    terms: list[Term] = []
    loaded: list[Use] = []
    scalars: list[int] = []
    numbers: dict[Use, int] = {}
    per_row: set[int] = set()
    if group.has(Matmul):
        numbers[group.results[group.roots[0]]] = 0
        terms.append(Term("load", (), group.roots[0].dtype))
    wanted = [value for _, value in group.earlier_writes.values()] + [group.results[root] for root in stored]
    stack = wanted[::-1]
    while stack:
        use = stack[-1]
        node = use.node
        if use in numbers:
            stack.pop()
            continue
        arguments, op = _definition(group, use)
        if missing := [argument for argument in arguments if argument not in numbers]:
            stack += missing[::-1]
        elif arguments and op is None:
            numbers[use] = numbers[arguments[0]]
        else:
            numbers[use] = len(terms)
            if op:
                terms.append(Term(op, tuple(numbers[argument] for argument in arguments), node.dtype))
                if use in group.tables:
                    loaded.append(use)
                elif isinstance(op, Reduction) or (per_row.intersection(terms[-1].arguments) and group.is_per_row(use)):
                    per_row.add(numbers[use])
            elif node.op is SCALAR:
                terms.append(Term("scalar", (), node.dtype))
                scalars.append(node.value)
            else:
                terms.append(Term("position" if is_generated(node) else "load", (), node.dtype))
                loaded.append(use)
    results: list[int] = []
    for use in wanted:
        results.append(k := numbers[use])
        # A view gives no term of its own, and beside reductions each result needs one.
        is_leaf = isinstance(terms[k].op, str)
        if group.axes and (results.count(k) > 1 or is_leaf or (k in per_row) != group.is_per_row(use)):
            results[-1] = len(terms)
            terms.append(Term(elementwise.cast(use.node.dtype), (k,), use.node.dtype))
            if group.is_per_row(use):
                per_row.add(results[-1])
    return formula(tuple(terms), tuple(results), frozenset(per_row)), loaded, scalars


def _definition(group: Group, use: Use) -> tuple[list[Use], Map | Reduction | Lookup | None]:
    """What a value is computed from, and how. With no operation it is its one argument, or else a leaf."""
    op = use.node.op
    if use.inputs and use in group.tables:
        return use.inputs, cast(Lookup, f"pad_{op.mode}" if isinstance(op, Pad) else op.name)
    if use.inputs and use in group.inlined:
        return use.inputs, op if isinstance(op, Map) else None
    if (made := group.results.get(use.node)) is None or is_generated(use.node):
        return [], None
    if made is use and isinstance(op, Reduce):
        return [group.reduced[use.node]], Reduction(op.combine)
    return [made], None
