"""Values as a kernel sees them: through a map from the kernel's index space."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

from clarray.ops.ir import graph
from clarray.ops.ir.indexmap import IndexMap, Steps, broadcasting, identity
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Roll, View
from clarray.ops.ir.symbols import Twins
from clarray.ops.library.assembly import Pad
from clarray.ops.library.gather import Gather


@dataclass(eq=False, repr=False, slots=True)
class Use:
    """Those that a kernel may share are one object."""

    node: Node
    index_map: IndexMap
    views: tuple[Node, ...]  # on the way from the kernel's result. They and the steps decide where the map starts
    is_small_part: bool  # whether any of those is
    inputs: "list[Use] | None" = None  # of a map or a view, or the indices of a lookup, once they have been asked for


class Uses:
    """The uses in one plan."""

    def __init__(self) -> None:
        self._known: dict[tuple[Node, Steps, tuple[Node, ...]], Use] = {}
        self._twins: Twins[Use] = Twins()
        # By axis. All rolls share theirs, and each pad has its own.
        self._counters: defaultdict[tuple[int, Node | None], Node] = defaultdict(lambda: graph.iota(1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._twins.__exit__(*exception)

    def whole(self, node: Node) -> Use:
        return self._use(node, identity(node.shape), (), False)

    def seen_from(self, space: IndexMap, use: Use) -> Use:
        """The same use in another index space, from which `space` leads to its own."""
        return self._use(use.node, space.then(use.index_map), use.views, use.is_small_part)

    def inputs_of(self, use: Use) -> list[Use]:
        """How a map or a view reads its inputs, and a lookup its indices."""
        if use.inputs is None:
            node, outer, views, is_small = use.node, use.index_map, use.views, use.is_small_part
            sources = node.inputs[isinstance(node.op, Gather) :]
            if isinstance(node.op, Roll | Pad):
                views, is_small = (*views, node), is_small | (isinstance(node.op, Roll) and graph.is_far_roll(node))
                owner = node if isinstance(node.op, Pad) else None
                sources = tuple([self._counters[axis, owner] for axis in node.op.axes])
                maps = [
                    IndexMap((outer.start[axis] - shift,), tuple([(step[axis],) for step in outer.steps]))
                    for axis, shift in zip(node.op.axes, node.op.start, strict=True)
                ]
            elif isinstance(node.op, View):
                views, is_small = (*views, node), is_small | graph.is_small_part(node)
                maps = [outer.then(node.op.index_map)]
            else:
                shapes = [source.shape for source in sources]
                maps = [outer if each == node.shape else outer.then(broadcasting(each, node.shape)) for each in shapes]
            use.inputs = [self._use(*each, views, is_small) for each in zip(sources, maps, strict=True)]
        return use.inputs

    def _use(self, node: Node, index_map: IndexMap, views: tuple[Node, ...], is_small: bool) -> Use:
        start, steps = index_map
        if not start:
            views, is_small = (), False
        if (key := (node, steps, views)) not in self._known:
            self._known[key] = self._twins.first((node, steps), start, Use(node, index_map, views, is_small), is_small)
            if isinstance(node.op, Roll):  # so that a kernel which loads it leaves room for its indices
                self.inputs_of(self._known[key])
        return self._known[key]
