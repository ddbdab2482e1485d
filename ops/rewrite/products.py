"""Rules that fold what surrounds a product into it."""

import numpy as np

from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.indexmap import IndexMap, identity
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Matmul, View
from clarray.ops.ir.structure import is_transpose, transposed
from clarray.ops.linalg.symmetric import SMALLEST_EDGE, SymmetricProduct
from clarray.ops.rewrite.parts import ends_in_product, view_of_operands
from clarray.ops.tracing.draft import Draft, rule
from clarray.ops.tracing.trace_scalars import scaled_array

# Below these, mirroring and the further launches cost more than the half that is saved.
_SHORTEST_SUM = 256
_FEWEST_MULTIPLICATIONS = 1 << 26
_LARGE_FACTOR, _DEEPEST = 1 << 16, 4


def is_thin(product: Node) -> bool:
    return 1 in product.shape[-2:]


def viewed(factor: Node) -> Node:
    return factor.inputs[0] if isinstance(factor.op, View) else factor


def scaled_like(scaling: Node, other: Node) -> Node:
    """`other` in the place of the array that `scaling` scales."""
    assert isinstance(scaling.op, Map)
    array = scaled_array(scaling)
    return graph.apply(scaling.op, *(other if each is array else each for each in scaling.inputs))


def seen_like(factor: Node, array: Node) -> Node:
    """`array` through the same view as `factor`, if that is one."""
    return graph.view(array, factor.op.index_map, factor.shape) if isinstance(factor.op, View) else array


@rule("transposed product", View)
def transposed_product(node: Node, draft: Draft) -> Node | None:
    """`(A @ B).T` is `B.T @ A.T`. Factors are read through strides for nothing, and what follows can then fuse."""
    (source,) = node.inputs
    if not ends_in_product(source, draft.is_private) or not is_transpose(node) or is_thin(source):
        return None
    if isinstance(node.op, View) and isinstance(source.op, Map):
        return view_of_operands(source, node.op.index_map, node.shape)
    return graph.matmul(transposed(source.inputs[1]), transposed(source.inputs[0]))


@rule("scaled product", Matmul)
def scaled_product(node: Node, draft: Draft) -> Node | None:
    """`(s * A) @ B` needs no copy of A, if a modest s can move so that no value grows and so none overflows.

    One that enlarges joins the product's kernel. One that shrinks goes to B, if that is much smaller than A.
    """
    for side, factor in enumerate(() if is_thin(node) else node.inputs):
        scaling, other = viewed(factor), node.inputs[1 - side]
        if not (array := scaled_array(scaling)) or not draft.is_private(factor) or not draft.is_private(scaling):
            continue
        if (enlarges := _enlarges(scaling, array, draft)) is None or not (enlarges or 4 * other.size <= factor.size):
            continue
        factors = [other if enlarges else scaled_like(scaling, other)]
        factors.insert(side, seen_like(factor, array))
        product = graph.matmul(*factors)
        return scaled_like(scaling, product) if enlarges else product
    return None


def _enlarges(scaling: Node, array: Node, draft: Draft) -> bool | None:
    """None for a scaling that must stay. A change of sign is exact, so it can always move."""
    assert isinstance(scaling.op, Map)
    if scaling.op.ufunc is np.negative:
        return True
    if isinstance(viewed(array).op, Map | Matmul) and draft.is_private(array) and draft.is_private(viewed(array)):
        return None  # it joins the kernel that makes the array. So none moves twice, and they cannot pile up
    is_one_or_more = next((draft.modest[each] for each in scaling.inputs if each in draft.modest), None)
    return None if is_one_or_more is None else is_one_or_more == (scaling.op.ufunc is np.multiply)


@rule("factor in its operands' order", Matmul)
def factor_in_order(node: Node, draft: Draft) -> Node | None:
    """In `(X.T * w) @ X`, the factor is better stored as X lies. The product reads either order equally fast."""
    for side, factor in enumerate(() if is_thin(node) else node.inputs):
        if isinstance(factor.op, Map) and factor.size >= _LARGE_FACTOR and _lies_across(factor, draft):
            factors = list(node.inputs)
            factors[side] = transposed(_turned(factor, factor.shape))
            return graph.matmul(*factors)
    return None


def _lies_across(node: Node, draft: Draft, depth: int = _DEEPEST) -> bool:
    """Whether all that a map reads in full is transposed."""
    if not isinstance(node.op, Map):
        return is_transpose(node)
    whole = [each for each in node.inputs if each.shape == node.shape]
    return bool(depth and whole) and draft.is_private(node) and all(_lies_across(n, draft, depth - 1) for n in whole)


def _turned(node: Node, shape: Shape) -> Node:
    """The transpose of a value that is broadcast to `shape`, with maps of that shape applied last."""
    if isinstance(node.op, Map) and node.shape == shape:
        return graph.apply(node.op, *(_turned(each, shape) for each in node.inputs))
    return transposed(graph.broadcast(node, shape)) if node.shape else node


def _origin(node: Node) -> tuple[Node, IndexMap, bool]:
    """The value behind views and conjugations, how it is read, and whether it ends up conjugated."""
    index_map, is_conjugated = identity(node.shape), False
    while True:
        if isinstance(node.op, View):
            index_map = index_map.then(node.op.index_map)
        elif isinstance(node.op, Map) and node.op.ufunc is np.conjugate and node.inputs[0].dtype == node.dtype:
            is_conjugated ^= node.dtype.kind == "c"
        else:
            return node, index_map, is_conjugated
        node = node.inputs[0]


def is_symmetric(a: Node, b: Node) -> bool:
    """Whether `a @ b` is symmetric or Hermitian, and large enough to gain from that."""
    if len(a.shape) != 2 or a.shape != b.shape[::-1]:
        return False
    n, k = a.shape
    is_large = n >= 2 * SMALLEST_EDGE and k >= _SHORTEST_SUM and n * n * k >= _FEWEST_MULTIPLICATIONS
    return is_large and _origin(a)[:2] == _origin(transposed(b))[:2]


@rule("symmetric product", Matmul)
def symmetric_product(node: Node, draft: Draft) -> Node | None:
    """`A.T @ A` is symmetric and `A.conj().T @ A` Hermitian, so one triangle tells the other."""
    a, b = node.inputs
    if not is_symmetric(a, b):
        return None
    return Node(SymmetricProduct(hermitian=_origin(a)[2] != _origin(b)[2]), (a, b), node.shape, node.dtype)
