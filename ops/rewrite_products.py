"""Rules that fold what surrounds a product into it."""

import numpy as np

from clarray.ops import graph
from clarray.ops.draft import Draft, rule
from clarray.ops.elementwise import Map
from clarray.ops.indexmap import IndexMap, identity
from clarray.ops.node import Node
from clarray.ops.primitives import Matmul, View
from clarray.ops.rewrite_parts import ends_in_product, view_of_operands
from clarray.ops.rewrite_solves import is_inverse
from clarray.ops.structure import is_transpose, transposed
from clarray.ops.symmetric import SMALLEST_EDGE, SymmetricProduct
from clarray.ops.trace_scalars import scaled

# Below these, mirroring and the further launches cost more than the half that is saved.
_SHORTEST_SUM = 256
_FEWEST_MULTIPLICATIONS = 1 << 26


def is_thin(product: Node) -> bool:
    return min(product.shape[-2:]) == 1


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
    """`(s * A) @ B` is `s * (A @ B)`, which joins the product's kernel and needs no copy of A."""
    for side, factor in enumerate(node.inputs):
        scaling = factor.inputs[0] if isinstance(factor.op, View) else factor
        if not (parts := scaled(scaling)) or not draft.is_private(factor) or not draft.is_private(scaling):
            continue
        array, scalar = parts
        if scalar is not None and scalar not in draft.moderate:
            continue
        if is_thin(node) and not (isinstance(array.op, Matmul) or is_inverse(array)):
            continue  # a thin product takes the scaling into its own kernel as it is
        factors = list(node.inputs)
        factors[side] = graph.view(array, factor.op.index_map, factor.shape) if isinstance(factor.op, View) else array
        product = graph.matmul(*factors)
        inputs = tuple(each if each is scalar else product for each in scaling.inputs)
        return Node(scaling.op, inputs, node.shape, node.dtype)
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


@rule("symmetric product", Matmul)
def symmetric_product(node: Node, draft: Draft) -> Node | None:
    """`A.T @ A` is symmetric and `A.conj().T @ A` Hermitian, so one triangle tells the other."""
    a, b = node.inputs
    if len(a.shape) != 2 or a.shape != b.shape[::-1]:
        return None
    n, k = a.shape
    if n < 2 * SMALLEST_EDGE or k < _SHORTEST_SUM or n * n * k < _FEWEST_MULTIPLICATIONS:
        return None
    left, right = _origin(a), _origin(transposed(b))
    if left[:2] != right[:2]:
        return None
    return Node(SymmetricProduct(hermitian=left[2] != right[2]), (a, b), node.shape, node.dtype)
