"""The graph: immutable values that are either computed or described by an operation on others."""

from collections.abc import Iterable, Iterator
from math import prod
from typing import Any, ClassVar
from zlib import crc32

from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.placement import Placement

_HEAVY_ELEMENTS = 8192
_LAST_MARK = 0x7FFF
_bare = object.__new__

NEVER = 1 << 62
FROM_FILE = -NEVER  # the birth of a value that still needs a mapped file, and so of all that is pending on it


def mark_of(name: str) -> int:
    """A byte that stands for an operation's name. Two names may share one."""
    return crc32(name.encode()) & 0xFF


class Op:
    """What a node does. Instances are hashable and hold every parameter but the node's inputs."""

    __slots__ = ()
    name: ClassVar[str]
    mark: ClassVar[int] = 0

    def __init_subclass__(cls) -> None:
        cls.mark = mark_of(cls.__name__)

    def flops(self, node: "Node") -> int:
        """The nominal operation count of products and factorisations; zero for the rest."""
        return 0


class _Data(Op):
    """A computed value: `node.value` is a backend's storage."""

    name = "data"


class _Scalar(Op):
    """One number, `node.value`, that reaches kernels as an argument."""

    name = "scalar"


DATA = _Data()
SCALAR = _Scalar()


class Clock:
    """Counts recorded operations, so that a graph that has long been pending shows, and keeps their latest marks."""

    __slots__ = ("marks", "now")

    def __init__(self) -> None:
        self.now = 0
        self.marks = [0] * (_LAST_MARK + 1)  # a ring. A list is quicker to write to than a bytearray

    def vary_mark(self) -> None:
        """Say that the latest operation will need another plan than its like do."""
        self.marks[self.now & _LAST_MARK] ^= 1

    def marks_since(self, time: int) -> list[int]:
        """Those of the operations from this recent time on."""
        first, last = time & _LAST_MARK, self.now & _LAST_MARK
        return self.marks[first : last + 1] if first <= last else self.marks[first:] + self.marks[: last + 1]


CLOCK = Clock()
_marks = CLOCK.marks


class Node:
    """A value. Its meaning never changes, though `resolve` swaps its description for its result."""

    __slots__ = ("born", "dtype", "facts", "inputs", "is_heavy", "op", "placement", "recomputed", "shape", "value")

    def __init__(self, op: Op, inputs: "tuple[Node, ...]", shape: Shape, dtype: DType, value: Any = None) -> None:
        self.op = op
        # Never share this tuple between nodes: `trace` takes each edge for one reference.
        self.inputs = inputs
        self.shape = shape
        self.dtype = dtype
        self.value = value
        self.facts: dict[str, Any] | None = None  # what is known of the value, such as that it is triangular
        self.recomputed: bool = False  # whether a plan has computed it without storing that
        if not inputs:
            self.born: int = NEVER  # the time of the oldest pending operation behind this one
            self.placement: Placement | None = None  # none for what is made of numbers alone
            # Whether it is a sizeable value or pending on one. It takes very many others to keep much memory alive.
            self.is_heavy: bool = prod(shape) > _HEAVY_ELEMENTS if shape else False
            return
        CLOCK.now = born = CLOCK.now + 1
        _marks[born & _LAST_MARK] = op.mark
        placement, is_heavy = inputs[0].placement, False
        for source in inputs:
            if source.born < born:
                born = source.born
            if source.is_heavy:
                is_heavy = True
            if source.placement is not placement and source.placement is not None:
                placement = source.placement if placement is None else placement.meet(source.placement)
        self.born = born
        self.placement = placement
        self.is_heavy = is_heavy or (shape != inputs[0].shape and prod(shape) > _HEAVY_ELEMENTS)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def resolve(self, storage: Any) -> None:
        """Take the computed result and let go of the graph behind it."""
        self.value, self.op, self.inputs, self.born = storage, DATA, (), NEVER
        self.recomputed, self.is_heavy = False, prod(self.shape) > _HEAVY_ELEMENTS

    def resolve_to_number(self, number: Any) -> None:
        """`resolve`, for a value of no dimensions that the host has worked out."""
        self.facts = {**(self.facts or {}), "computed": True}
        self.value, self.op, self.inputs, self.born = number, SCALAR, (), NEVER
        self.recomputed = self.is_heavy = False


def from_number(value: Any, dtype: DType) -> Node:
    """`Node(SCALAR, (), (), dtype, value)` in less time. Recording spends much of its time making nodes."""
    node = _bare(Node)
    node.op = SCALAR
    node.inputs = node.shape = ()
    node.dtype = dtype
    node.value = value
    node.facts = node.placement = None
    node.recomputed = node.is_heavy = False
    node.born = NEVER
    return node


def from_computed(value: Any, dtype: DType, placement: Placement | None) -> Node:
    """A scalar that the program did not give. The host knows it by chance, as from an earlier read."""
    node = from_number(value, dtype)
    node.facts, node.placement = {"computed": True}, placement
    return node


def from_one(op: Op, source: Node, shape: Shape, dtype: DType) -> Node:
    """`Node(op, (source,), shape, dtype)` in less time."""
    node = _bare(Node)
    node.op = op
    node.inputs = (source,)
    node.shape = shape
    node.dtype = dtype
    node.value = node.facts = None
    node.recomputed = False
    CLOCK.now = now = CLOCK.now + 1
    _marks[now & _LAST_MARK] = op.mark
    node.born = source.born if source.born < now else now
    node.placement = source.placement
    node.is_heavy = source.is_heavy or (shape is not source.shape and prod(shape) > _HEAVY_ELEMENTS)
    return node


def from_two(op: Op, a: Node, b: Node, shape: Shape, dtype: DType) -> Node:
    """`Node(op, (a, b), shape, dtype)` in less time."""
    node = _bare(Node)
    node.op = op
    node.inputs = (a, b)
    node.shape = shape
    node.dtype = dtype
    node.value = node.facts = None
    node.recomputed = False
    CLOCK.now = now = CLOCK.now + 1
    _marks[now & _LAST_MARK] = op.mark
    born = a.born if a.born < b.born else b.born
    node.born = born if born < now else now
    if a.placement is b.placement or b.placement is None:
        node.placement = a.placement
    else:
        node.placement = b.placement if a.placement is None else a.placement.meet(b.placement)
    node.is_heavy = a.is_heavy or b.is_heavy or (a.shape is not shape is not b.shape and prod(shape) > _HEAVY_ELEMENTS)
    return node


def topological(outputs: Iterable[Node]) -> list[Node]:
    """Every node behind `outputs`, inputs first. No recursion, since graphs can be deep."""
    done: dict[Node, None] = {}
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(outputs))]
    while stack:
        node, sources = stack[-1]
        for source in sources:
            if source not in done:
                if source.inputs:
                    stack.append((source, iter(source.inputs)))
                    break
                done[source] = None
        else:
            stack.pop()
            if node is not None:
                done[node] = None
    return list(done)
