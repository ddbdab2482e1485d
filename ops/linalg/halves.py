"""A product of float16 matrices, which matrix units can take as they are."""

from dataclasses import dataclass
from math import prod

from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import FLOAT16, FLOAT32, DType, HostArray, Shape
from clarray.ops.ir.elementwise import Map, cast
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import CustomCall, Matmul, View
from clarray.ops.tracing.draft import Draft, rule

_SHORTEST_SIDE, _FEWEST_MULTIPLICATIONS = 64, 1 << 30  # that repay packing the factors, and storing the result


@dataclass(frozen=True, slots=True)
class HalfProduct(CustomCall):
    """As `Matmul`, for up to two leading axes. As in NumPy, sums are made in float32 and rounded once."""

    name = "float16 product"

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        return ((inputs[0].astype(FLOAT32) @ inputs[1].astype(FLOAT32)).astype(FLOAT16),)

    def count_flops(self, shapes: tuple[Shape, ...], dtype: DType) -> int:
        return 2 * prod(shapes[0]) * shapes[1][-1]

    def widened(self, a: Node, b: Node) -> Node:
        """For other devices. The `positive` keeps `half_product` from matching again."""
        product = graph.matmul(_widened(a), _widened(b))
        return graph.cast(graph.call("positive", product), FLOAT16)


@rule("float16 product", Map)
def half_product(node: Node, draft: Draft) -> Node | None:
    """A float16 product is recorded as a float32 one between casts."""
    if node.dtype != FLOAT16 or node.op != cast(FLOAT16) or not isinstance((product := node.inputs[0]).op, Matmul):
        return None
    a, b = map(_narrowed, product.inputs)
    if a is None or b is None or len(node.shape) > 4 or product.dtype != FLOAT32 or not draft.is_private(product):
        return None
    if product.size * a.shape[-1] < _FEWEST_MULTIPLICATIONS or min(a.shape[-2], *b.shape[-2:]) < _SHORTEST_SIDE:
        return None
    return Node(HalfProduct(), (a, b), node.shape, FLOAT16)


def _narrowed(factor: Node) -> Node | None:
    """The float16 values that a factor was cast from."""
    if isinstance(factor.op, View):
        source = _narrowed(factor.inputs[0])
        return None if source is None else graph.view(source, factor.op.index_map, factor.shape)
    return factor.inputs[0] if factor.op == cast(FLOAT32) and factor.inputs[0].dtype == FLOAT16 else None


def _widened(factor: Node) -> Node:
    """A broadcast is cast before it is repeated."""
    if isinstance(factor.op, View) and factor.size > factor.inputs[0].size:
        return graph.view(graph.cast(factor.inputs[0], FLOAT32), factor.op.index_map, factor.shape)
    return graph.cast(factor, FLOAT32)
