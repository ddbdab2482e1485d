"""Lazy solves with factors that already exist."""

from clarray.ops.ir import elementwise, graph
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import CustomCall
from clarray.ops.ir.structure import transposed
from clarray.ops.library.gather import Scatter, along
from clarray.ops.linalg.lu import ExchangeRows, TriangularSolve


def solve_node(op: CustomCall, b: Node, matrix: Node, pivots: Node | None = None) -> Node:
    """A solve for b (..., n, k), over stacks that broadcast."""
    stack = graph.broadcast_shapes(matrix.shape[:-2], b.shape[:-2])
    shape, n = (*stack, *b.shape[-2:]), b.shape[-2]
    if 0 in shape:
        return graph.full(shape, 0, matrix.dtype)
    inputs = [graph.broadcast(matrix, (*stack, n, n))]
    inputs += [] if pivots is None else [graph.broadcast(pivots, (*stack, n))]
    return Node(op, (*inputs, graph.broadcast(graph.cast(b, matrix.dtype), shape)), shape, matrix.dtype)


def transposed_lu_solve(b: Node, lu: Node, pivots: Node) -> Node:
    """The x of Aᵀ x = b. Since P A = L U, that is Uᵀ Lᵀ (P x) = b."""
    y = solve_node(TriangularSolve(lower=True, unit=False), b, transposed(lu))
    z = solve_node(TriangularSolve(lower=False, unit=True), y, transposed(lu))
    if not z.size:
        return z
    return unexchanged(z, pivots)


def exchanged(b: Node, pivots: Node) -> Node:
    """P b, for the P of P A = L U and a b (..., m, k) that is not empty."""
    return Node(ExchangeRows(), (graph.broadcast(pivots, (*b.shape[:-2], pivots.shape[-1])), b), b.shape, b.dtype)


def origins(pivots: Node, rows: int) -> Node:
    """For each row of P A, its row in A, as columns (..., rows, 1)."""
    return exchanged(graph.broadcast(graph.positions((rows, 1), 0), (*pivots.shape[:-1], rows, 1)), pivots)


def unexchanged(b: Node, pivots: Node) -> Node:
    """Pᵀ b, which undoes `exchanged`."""
    rank, rows = len(b.shape), graph.broadcast(origins(pivots, b.shape[-2]), (*b.shape[:-1], 1))
    # Every element is replaced, so b serves as the table. Rewrite rules call this, and they can make no zeros.
    return Node(Scatter(along(rank - 2, rank), conflicts=False), (b, b, rows), b.shape, b.dtype)


def spreading_nan(x: Node, b: Node) -> Node:
    """A triangular solve's result as a dense method would give it: not finite in any column where b is not."""
    zero_or_nan = graph.reduce("add", graph.call("subtract", b, b), (len(b.shape) - 2,), keepdims=True)
    return graph.apply(elementwise.where(x.dtype), graph.call("isfinite", x), graph.call("subtract", x, zero_or_nan), x)
