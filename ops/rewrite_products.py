"""Rules that fold what surrounds a product into it."""

import numpy as np

from clarray.ops import graph
from clarray.ops.draft import Draft, rule
from clarray.ops.elementwise import Map
from clarray.ops.indexmap import IndexMap, identity
from clarray.ops.node import Node
from clarray.ops.primitives import Matmul, View
from clarray.ops.rewrite_parts import ends_in_product, view_of_operands
from clarray.ops.structure import is_transpose, transposed
from clarray.ops.symmetric import SMALLEST_EDGE, SymmetricProduct

# Below these, mirroring and the further launches cost more than the half that is saved.
_SHORTEST_SUM = 256
_FEWEST_MULTIPLICATIONS = 1 << 26


def is_thin(product: Node) -> bool:
    return min(product.shape[-2:]) == 1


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
def negated_product(node: Node, draft: Draft) -> Node | None:
    """`(-A) @ B` is `-(A @ B)`, which joins the product's kernel and needs no copy of A."""
    for side, factor in enumerate(() if is_thin(node) else node.inputs):
        inner = factor.inputs[0] if isinstance(factor.op, View) else factor
        if not isinstance(inner.op, Map) or inner.op.ufunc is not np.negative:
            continue
        if inner.inputs[0].dtype == node.dtype and draft.is_private(factor) and draft.is_private(inner):
            factors = list(node.inputs)
            factors[side] = seen_like(factor, inner.inputs[0])
            return graph.apply(inner.op, graph.matmul(*factors))
    return None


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
