"""The product of a matrix in compressed sparse rows and a dense vector or matrix.

Work is shared out along the merge path. Lay the rows end to end, with one place for each entry and one more for each
row, and cut that line into windows of equal length. A row belongs to the window in which it starts. A window in which
no row starts lies inside a long row, and can sum a piece of it.
"""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

from clarray.ops.ir.dtypes import DType, HostArray
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import flops_per_multiply_add
from clarray.ops.library.inlined import CallWithMaps, Inliner, Term, Terms
from clarray.ops.tracing.draft import Draft, rule

WINDOW = 512
FACTORS = 5  # inputs that come before those of the epilogue


@dataclass(frozen=True, slots=True)
class SparseProduct(CallWithMaps):
    """`windows_of(indptr)`, `indptr`, `indices`, the entries' values and x, of shape (n,) or (n, k), give A @ x.

    The indices are well formed, and there is at least one. The product has the type of x. It is the first term of
    the epilogue, whose last term is the result. The epilogue's arrays, of the result's shape, and then its scalars
    are further inputs.
    """

    name = "sparse product"
    row_bound: int  # on the lengths of rows. It chooses among ways to sum, all of which are right
    epilogue: Terms

    @property
    def terms(self) -> Terms:
        return self.epilogue

    def flops(self, node: Node) -> int:
        values, x = node.inputs[FACTORS - 2 : FACTORS]
        return flops_per_multiply_add(x.dtype) * values.size * prod(x.shape[1:])

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        from scipy.sparse import csr_array

        _, indptr, indices, values, x, *others = inputs
        matrix = csr_array((values.astype(x.dtype, copy=False), indices, indptr), (len(indptr) - 1, len(x)))
        return (self.maps_on_host([matrix @ x, *others]),)


def windows_of(xp: Any, indptr: Any, entries: int) -> Any:
    """For each window, and for the end of the last: its first row and that row's first entry. `xp` is like NumPy."""
    rows = len(indptr) - 1
    edges = xp.arange(-(-(rows + entries) // WINDOW) + 1) * WINDOW
    firsts = xp.minimum(xp.searchsorted(indptr + xp.arange(rows + 1), edges), rows)
    return xp.stack([firsts.astype(indptr.dtype), xp.take(indptr, firsts, mode="clip")], axis=1)


def plain_product(longest_row: int, dtype: DType) -> SparseProduct:
    """Lengths are rounded up, so that similar matrices share plans."""
    return SparseProduct(1 << (longest_row - 1).bit_length(), (Term("load", (), dtype),))


def _epilogue_of(product: Node, draft: Draft) -> Inliner:
    assert isinstance(product.op, SparseProduct)
    epilogue, cut = Inliner(product.shape, draft), len(product.inputs) - product.op.numbers
    epilogue.terms += product.op.epilogue
    epilogue.loads += product.inputs[FACTORS:cut]
    epilogue.scalars += product.inputs[cut:]
    epilogue.places[product] = len(epilogue.terms) - 1
    return epilogue


@rule("", Map)
def map_as_epilogue(node: Node, draft: Draft) -> Node | None:
    """A map that alone reads a sparse product is computed by the product's kernel."""
    for source in node.inputs:
        if type(source.op) is not SparseProduct or type(node.op) is not Map:
            continue
        if draft.is_private(source) and source.shape == node.shape:
            epilogue = _epilogue_of(source, draft)
            epilogue.compute(node)
            if epilogue.fits:
                op = replace(source.op, epilogue=tuple(epilogue.terms))
                return Node(op, (*source.inputs[:FACTORS], *epilogue.loads, *epilogue.scalars), node.shape, node.dtype)
    return None
