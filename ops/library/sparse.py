"""The product of a matrix in compressed sparse rows and a dense vector or matrix.

Work is shared out along the merge path. Lay the rows end to end, with one place for each entry and one more for each
row, and cut that line into windows of equal length. A row belongs to the window in which it starts. A window in which
no row starts lies inside a long row, and can sum a piece of it.
"""

from dataclasses import dataclass, replace
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np

from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import DType, HostArray
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import SCALAR, Node
from clarray.ops.ir.primitives import CustomCall, View, flops_per_multiply_add
from clarray.ops.tracing.draft import Draft, rule

WINDOW = 512
FACTORS = 5  # inputs that come before those of the epilogue

_MOST_TERMS, _MOST_OPERANDS = 48, 12  # of an epilogue, so that its arguments fit on every device


class Term(NamedTuple):
    """A value of an epilogue: an operation on earlier ones, or its next array or scalar."""

    op: Map | Literal["load", "scalar"]
    arguments: tuple[int, ...]
    dtype: DType


@dataclass(frozen=True, slots=True)
class SparseProduct(CustomCall):
    """`windows_of(indptr)`, `indptr`, `indices`, the entries' values and x, of shape (n,) or (n, k), give A @ x.

    The indices are well formed, and there is at least one. The product has the type of x. It is the first term of
    the epilogue, whose last term is the result. The epilogue's arrays, of the result's shape, and then its scalars
    are further inputs.
    """

    name = "sparse product"
    row_bound: int  # on the lengths of rows. It chooses among ways to sum, all of which are right
    epilogue: tuple[Term, ...]

    @property
    def numbers(self) -> int:
        return sum(term.op == "scalar" for term in self.epilogue)

    @property
    def inner_types(self) -> tuple[DType, ...]:
        operands = (dtype for term in self.epilogue if isinstance(term.op, Map) for dtype in term.op.operands)
        return (*operands, *(term.dtype for term in self.epilogue))

    def flops(self, node: Node) -> int:
        values, x = node.inputs[FACTORS - 2 : FACTORS]
        return flops_per_multiply_add(x.dtype) * values.size * prod(x.shape[1:])

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        from scipy.sparse import csr_array

        _, indptr, indices, values, x, *others = inputs
        matrix = csr_array((values.astype(x.dtype, copy=False), indices, indptr), (len(indptr) - 1, len(x)))
        given = {"load": iter([matrix @ x, *others]), "scalar": iter(others[len(others) - self.numbers :])}
        results: list[HostArray] = []
        for op, arguments, dtype in self.epilogue:
            if isinstance(op, Map):
                operands = map(_converted, (results[k] for k in arguments), op.operands)
                results.append(np.asarray(op.function(*operands), dtype))
            else:
                results.append(np.asarray(next(given[op]), dtype))
        return (results[-1],)


def _converted(array: HostArray, dtype: DType) -> HostArray:
    return (array if dtype.kind in "cb" else array.real).astype(dtype, copy=False)


def windows_of(xp: Any, indptr: Any, entries: int) -> Any:
    """For each window, and for the end of the last: its first row and that row's first entry. `xp` is like NumPy."""
    rows = len(indptr) - 1
    edges = xp.arange(-(-(rows + entries) // WINDOW) + 1) * WINDOW
    firsts = xp.minimum(xp.searchsorted(indptr + xp.arange(rows + 1), edges), rows)
    return xp.stack([firsts.astype(indptr.dtype), xp.take(indptr, firsts, mode="clip")], axis=1)


def plain_product(longest_row: int, dtype: DType) -> SparseProduct:
    """Lengths are rounded up, so that similar matrices share plans."""
    return SparseProduct(1 << (longest_row - 1).bit_length(), (Term("load", (), dtype),))


class _Epilogue:
    """That of a product, as it grows."""

    def __init__(self, product: Node, draft: Draft) -> None:
        assert isinstance(product.op, SparseProduct)
        cut = len(product.inputs) - product.op.numbers
        self.terms = list(product.op.epilogue)
        self.loads, self.scalars = list(product.inputs[FACTORS:cut]), list(product.inputs[cut:])
        self._places = {product: len(self.terms) - 1}
        self._shape, self._draft = product.shape, draft

    def compute(self, node: Node, depth: int = 0) -> None:
        assert isinstance(node.op, Map)
        self.terms.append(Term(node.op, tuple([self._place_of(each, depth) for each in node.inputs]), node.dtype))

    def _place_of(self, node: Node, depth: int) -> int:
        if isinstance(node.op, View) and node.inputs[0].op is SCALAR:
            node = node.inputs[0]
        if node in self._places:
            return self._places[node]
        is_part = type(node.op) is Map and self._draft.is_private(node) and node.shape in (self._shape, ())
        if is_part and depth + len(self.terms) < _MOST_TERMS:
            self.compute(node, depth + 1)
        elif node.op is SCALAR:
            self.scalars.append(node)
            self.terms.append(Term("scalar", (), node.dtype))
        else:
            self.loads.append(graph.broadcast(node, self._shape))
            self.terms.append(Term("load", (), node.dtype))
        self._places[node] = len(self.terms) - 1
        return self._places[node]


@rule("", Map)
def map_as_epilogue(node: Node, draft: Draft) -> Node | None:
    """A map that alone reads a sparse product is computed by the product's kernel."""
    for source in node.inputs:
        if type(source.op) is not SparseProduct or type(node.op) is not Map:
            continue
        if draft.is_private(source) and source.shape == node.shape:
            epilogue = _Epilogue(source, draft)
            epilogue.compute(node)
            operands = (*epilogue.loads, *epilogue.scalars)
            if len(epilogue.terms) <= _MOST_TERMS and len(operands) <= _MOST_OPERANDS:
                op = replace(source.op, epilogue=tuple(epilogue.terms))
                return Node(op, (*source.inputs[:FACTORS], *operands), node.shape, node.dtype)
    return None
