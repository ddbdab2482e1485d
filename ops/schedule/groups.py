"""The nodes that one step of a plan computes."""

from dataclasses import dataclass, field, replace

from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.graph import is_generated
from clarray.ops.ir.indexmap import IndexMap
from clarray.ops.ir.node import SCALAR, Node
from clarray.ops.ir.primitives import Roll
from clarray.ops.library.assembly import Pad
from clarray.ops.library.gather import Gather
from clarray.ops.schedule.uses import Use, Uses

_ARGUMENT_BYTES = 760  # of the 1,024 that every device has; the rest is for sizes and the product
_MOST_TERMS = 160


@dataclass(eq=False, repr=False)  # networkx puts its nodes into the messages of errors that it catches itself
class Group:
    shape: Shape  # the index space
    roots: list[Node]
    fused: bool  # a generated kernel, rather than a custom call or an alias
    results: dict[Node, Use] = field(default_factory=dict)  # the value that the kernel computes for each root
    inlined: dict[Use, None] = field(default_factory=dict)
    operands: dict[Use, None] = field(default_factory=dict)  # read element by element
    whole_inputs: list[tuple[Node, IndexMap, Shape]] = field(default_factory=list)
    tables: dict[Use, tuple[Node, IndexMap]] = field(default_factory=dict)  # for each lookup, a view of a stored value
    axes: tuple[int, ...] = ()  # that its reductions run along, but for those of one element
    reduced: dict[Node, Use] = field(default_factory=dict)  # for each root that is a reduction, what it reduces
    depths: dict[Node, int] = field(default_factory=dict)  # the sweeps that a root must wait for, if any
    written: IndexMap | None = None  # where its last root, a write, puts the result
    # Writes that lead up to that one, and are made by the same kernel: where each goes, and its value.
    earlier_writes: dict[Node, tuple[IndexMap, Use]] = field(default_factory=dict)

    @property
    def sources(self) -> list[Node]:
        """The stored values that the step reads."""
        loaded = [self.stored_as(use.node) for use in self.operands if not is_generated(use.node)]
        return loaded + self.read_anywhere

    @property
    def read_anywhere(self) -> list[Node]:
        """Those that it does not read element by element."""
        return [node for node, _, _ in self.whole_inputs] + [self.stored_as(n) for n, _ in self.tables.values()]

    @property
    def targets(self) -> list[IndexMap]:
        return [*(where for where, _ in self.earlier_writes.values()), self.written] if self.written else []

    def stored_as(self, node: Node) -> Node:
        """What it reads of an earlier write is a part that none has touched, and so is in the value before them all."""
        while node in self.earlier_writes:
            node = node.inputs[0]
        return node

    def has(self, op: type) -> bool:
        return any(isinstance(root.op, op) for root in self.roots)

    def is_per_row(self, use: Use) -> bool:
        return not any(any(use.index_map.steps[axis]) for axis in self.axes)

    def seen_from(self, space: IndexMap, shape: Shape, uses: Uses) -> "Group":
        """The same work in an index space of this shape, from which `space` leads to its own."""
        everything = (*self.results.values(), *self.inlined, *self.operands)
        moved = {use: uses.seen_from(space, use) for use in everything}
        for use in self.inlined:
            uses.inputs_of(moved[use])
        return Group(
            shape,
            self.roots,
            self.fused,
            results={root: moved[use] for root, use in self.results.items()},
            inlined={moved[use]: None for use in self.inlined},
            operands={moved[use]: None for use in self.operands},
            whole_inputs=self.whole_inputs,
            tables={moved[use]: table for use, table in self.tables.items()},
            axes=tuple(axis for axis, step in enumerate(space.steps) if any(step[own] for own in self.axes)),
            reduced={root: moved[use] for root, use in self.reduced.items()},
            written=self.written and space.then(self.written),
        )

    def absorb(self, later: "Group") -> None:
        if self.written:
            self.earlier_writes[self.roots.pop()] = self.written, self.results.popitem()[1]
            later = replace(later, whole_inputs=[])
        depth = later.depth_after(self)
        self.depths.update(dict.fromkeys(later.roots if depth else (), depth))
        self.operands.update((use, None) for use in later.operands if use.node not in self.results)
        self.results |= later.results
        self.roots += later.roots
        self.inlined |= later.inlined
        self.whole_inputs += later.whole_inputs
        self.tables |= later.tables
        self.reduced |= later.reduced
        self.axes, self.written = self.axes or later.axes, later.written

    def depth_after(self, earlier: "Group") -> int:
        """That of its one root, if it were part of an earlier group."""
        return max((earlier.depths.get(use.node, 0) for use in self.operands), default=0) + bool(self.reduced)


def fits(shape: Shape, operands: set[Use], terms: int, stores: int) -> bool:
    """Whether one kernel can have all this. The operands include its lookups."""
    rank = 1 + sum(extent > 1 for extent in shape)
    size = 12 * rank + stores * (16 + 4 * rank)
    lookups = [use for use in operands if use.inputs and isinstance(use.node.op, Gather | Roll | Pad)]
    size += sum(8 * (len(use.inputs or ()) - 1) for use in lookups)
    counters = (index for use in lookups if isinstance(use.node.op, Roll | Pad) for index in use.inputs or ())
    for node in (use.node for use in operands.union(counters)):
        size += max(node.dtype.itemsize, 4) if node.op is SCALAR else 16 + (8 if is_generated(node) else 4) * rank
    return size <= _ARGUMENT_BYTES and terms <= _MOST_TERMS
