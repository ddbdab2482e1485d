"""The operations that fusion understands, beside `Map`, and the base of those it leaves whole."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from clarray.ops.ir import symbols
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.indexmap import IndexMap
from clarray.ops.ir.node import Node, Op


@dataclass(frozen=True, slots=True)
class Iota(Op):
    """0, 1, 2... as int64, made inside the kernel that needs them."""

    name = "iota"


class _Indexed(Op):
    """An operation with an index map. It holds the map's two parts, which spares recording an object."""

    __slots__ = ("start", "steps")
    __match_args__ = ("index_map",)

    def __init__(self, index_map: IndexMap) -> None:
        self.start, self.steps = index_map

    @property
    def index_map(self) -> IndexMap:
        return tuple.__new__(IndexMap, (self.start, self.steps))

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and (self.start, self.steps) == (other.start, other.steps)

    def __hash__(self) -> int:
        return hash((self.start, self.steps))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.index_map})"


class View(_Indexed):
    """The input, read through an index map."""

    __slots__ = ()
    name = "view"


@dataclass(frozen=True, slots=True)
class Reshape(Op):
    """The input's elements in C order under the node's shape."""

    name = "reshape"


class Assign(_Indexed):
    """The first input, with the second written where an index map points."""

    __slots__ = ()
    name = "assign"


class Roll(_Indexed):
    """The input, moved round some axes. It has a unit step for each, and starts at their shifts, all in (0, extent)."""

    __slots__ = ()
    name = "roll"

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple([step.index(1) for step in self.steps])

    @property
    def walks(self) -> tuple[int | None, ...]:
        """As those of a gather: each axis that stays, and None for the others."""
        return tuple([None if any(along) else axis for axis, along in enumerate(zip(*self.steps, strict=True))])


@dataclass(frozen=True, slots=True)
class Reduce(Op):
    """The input reduced over `axes`. The node's shape may keep or drop them."""

    name = "reduce"
    combine: Map
    axes: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Matmul(Op):
    """The product of (..., m, k) and (..., k, n) with equal leading axes and types."""

    name = "matmul"

    def flops(self, node: Node) -> int:
        return flops_per_multiply_add(node.dtype) * node.size * node.inputs[0].shape[-1]


@dataclass(frozen=True, slots=True)
class Dot(Op):
    """The sum of the products of two vectors of one length and type."""

    name = "dot"

    def flops(self, node: Node) -> int:
        return flops_per_multiply_add(node.dtype) * node.inputs[0].shape[0]


class CustomCall(Op):
    """An operation with kernels of its own, which reads stored values and fuses with nothing.

    As a node's op it is lazy and has one result. Given to `runtime.call` it runs at once, and may have
    several results, of shapes that depend on the data.
    """

    __slots__ = ()
    overwrites: ClassVar[bool] = False  # in an executable, its result may take over its first input's buffer

    @property
    def numbers(self) -> int:
        """How many of its last inputs are scalars, which its function gets as Python's numbers."""
        return 0

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        """What the operation means, in NumPy."""
        raise NotImplementedError

    def count_flops(self, shapes: tuple[Shape, ...], dtype: DType) -> int:
        """The nominal count for inputs of these shapes, the first of which has this type."""
        return 0

    def flops(self, node: Node) -> int:
        if type(self).count_flops is CustomCall.count_flops:
            return 0
        return symbols.apply(self.count_flops, tuple(source.shape for source in node.inputs), node.inputs[0].dtype)


def flops_per_multiply_add(dtype: DType) -> int:
    return 8 if dtype.kind == "c" else 2


def neutral_element(combine: Map) -> Any:
    """The value that leaves others unchanged under `combine`."""
    dtype, ufunc = combine.dtype, combine.ufunc
    if ufunc not in (np.maximum, np.minimum, np.fmax, np.fmin):
        function: Any = combine.function
        return np.array(function.identity).astype(dtype)[()]
    lowest = ufunc in (np.maximum, np.fmax)
    if dtype.kind == "b":
        return np.bool_(not lowest)
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min if lowest else np.iinfo(dtype).max)
    edge = np.nan if ufunc in (np.fmax, np.fmin) else -np.inf if lowest else np.inf
    return dtype.type(complex(edge, edge) if dtype.kind == "c" else edge)
