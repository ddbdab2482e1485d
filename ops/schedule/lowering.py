"""Turning a group of fused nodes into a step."""

from collections.abc import Callable, Mapping

from clarray.ops.ir import tiling
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.graph import is_generated
from clarray.ops.ir.indexmap import identity
from clarray.ops.ir.node import SCALAR, Node
from clarray.ops.ir.primitives import Assign, Matmul, Reduce, Routine
from clarray.ops.schedule.formula import Formula, Term, formula
from clarray.ops.schedule.fusion import Group, Use, input_uses, root_use
from clarray.ops.schedule.steps import Access, Alias, Call, Kernel, Output, Step, Write


def lower(group: Group, stored: list[Node], slots: Mapping[Node, int], is_spent: Callable[[Node], bool]) -> Step:
    """The step that stores the roots `stored`. `is_spent` tells which sources nothing needs after it."""
    whole = [Access(slots[n], n.shape, index_map, shape, n.dtype) for n, index_map, shape in group.whole_inputs]
    last = group.roots[-1]
    outputs = [Output(slots[root], root.shape, root.dtype) for root in stored]
    if isinstance(last.op, Routine):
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
    loads = [
        Access(None if is_generated(node) else slots[node], node.shape, index_map, group.shape, node.dtype)
        for node, index_map in loaded
    ]
    product = (whole[0], whole[1]) if group.has(Matmul) else None
    write = None
    if isinstance(last.op, Assign):
        base = last.inputs[0]
        target = Access(slots[base], base.shape, last.op.index_map, group.shape, base.dtype)
        others = [load for load in loads if load != target] + list(product or ())
        write = Write(target, any(_overlap(target, other) for other in others))
        outputs[-1] = outputs[-1]._replace(reuses=slots[base] if is_spent(base) else None)
    elif not isinstance(last.op, Reduce):
        spare = _overwritable(group, loaded, is_spent)
        for index, output in enumerate(outputs):
            if donor := next((node for node in spare if node.dtype == output.dtype), None):
                spare.remove(donor)
                outputs[index] = output._replace(reuses=slots[donor])
    reduction = last.op if isinstance(last.op, Reduce) else None
    return Kernel(group.shape, body, tuple(loads), tuple(scalars), tuple(outputs), product, reduction, write)


def _overlap(a: Access, b: Access) -> bool:
    if a.slot != b.slot:
        return False
    boxes = (access.index_map.footprint(tiling.whole(access.shape)) for access in (a, b))
    return tiling.volume(tiling.overlap(*boxes)) > 0


def _overwritable(group: Group, loaded: list[Use], is_spent: Callable[[Node], bool]) -> list[Node]:
    """Sources that end here, and of which each element is read only where the result's is written."""
    elsewhere = {node for node, index_map in loaded if index_map != identity(group.shape)}
    elsewhere.update(node for node, _, _ in group.whole_inputs)
    return [
        node
        for node, _ in loaded
        if node not in elsewhere and node.shape == group.shape and not is_generated(node) and is_spent(node)
    ]


def _formula_of(group: Group, stored: list[Node]) -> tuple[Formula, list[Use], list[int]]:
    """The group's formula, what it loads, and the traced positions of its scalars.

    Terms are numbered depth first from the results, so that equal expressions give equal source.
    """
    terms: list[Term] = []
    loaded: list[Use] = []
    scalars: list[int] = []
    numbers: dict[Use, int] = {}
    if group.has(Matmul):
        numbers[root_use(group.roots[0], group.shape)] = 0
        terms.append(Term("load", (), group.roots[0].dtype))
    results = [root_use(root, group.shape) for root in stored]
    stack = results[::-1]
    while stack:
        node, index_map = use = stack[-1]
        if use in numbers:
            stack.pop()
            continue
        arguments = input_uses(node, index_map) if use in group.inlined else []
        if missing := [argument for argument in arguments if argument not in numbers]:
            stack += missing[::-1]
        elif arguments and not isinstance(node.op, Map):
            numbers[use] = numbers[arguments[0]]
        else:
            numbers[use] = len(terms)
            if arguments and isinstance(node.op, Map):
                terms.append(Term(node.op, tuple(numbers[argument] for argument in arguments), node.dtype))
            elif node.op is SCALAR:
                terms.append(Term("scalar", (), node.dtype))
                scalars.append(node.value)
            else:
                terms.append(Term("position" if is_generated(node) else "load", (), node.dtype))
                loaded.append(use)
    return formula(tuple(terms), tuple(numbers[use] for use in results)), loaded, scalars
