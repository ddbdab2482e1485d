"""Which steps need double precision, and how a device without it shares a graph with the host."""

from collections import defaultdict
from collections.abc import Sequence

from clarray.ops.ir import dtypes
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Reshape, View


def needs_double(node: Node) -> bool:
    operands = node.op.operands if isinstance(node.op, Map) else ()
    read = (source.dtype for source in node.inputs)
    return any(map(dtypes.is_double, (node.dtype, *read, *operands, *getattr(node.op, "inner_types", ()))))


def turns(nodes: Sequence[Node], outputs: Sequence[int]) -> list[tuple[bool, list[Node]]]:
    """For a graph in order: whether each turn is the host's, and the values that it must leave for later ones."""
    turn_of: dict[Node, int] = {}  # odd for the host
    wanted: defaultdict[int, dict[Node, None]] = defaultdict(dict)
    for node in nodes:
        earliest = max((turn_of[source] for source in node.inputs if source.inputs), default=0)
        turn = turn_of[node] = earliest + (earliest % 2 != needs_double(node))
        for source in node.inputs:
            while isinstance(source.op, View | Reshape):  # these cost nothing on either side, unless they are stored
                source = source.inputs[0]
            if source.inputs and turn_of[source] < turn:
                wanted[turn_of[source]][source] = None
    for index in outputs:
        wanted[turn_of[nodes[index]]][nodes[index]] = None
    return [(turn % 2 == 1, list(wanted[turn])) for turn in sorted(wanted)]
