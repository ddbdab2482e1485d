"""QR factorisation, by Householder reflectors."""

from typing import Literal, NamedTuple, overload

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, node_of
from clarray.backends import runtime
from clarray.linalg._inputs import check_matrices, working_type
from clarray.ops.ir import elementwise, graph
from clarray.ops.ir.node import Node
from clarray.ops.ir.structure import mark_triangular, transposed
from clarray.ops.linalg.qr import FormQ, QrFactor

__all__ = ["qr"]


class QRResult(NamedTuple):
    Q: Array
    R: Array


@overload
def qr(a: ArrayLike, mode: Literal["reduced", "complete"] = ...) -> QRResult: ...
@overload
def qr(a: ArrayLike, mode: Literal["r"]) -> Array: ...
@overload
def qr(a: ArrayLike, mode: Literal["raw"]) -> tuple[Array, Array]: ...
def qr(a: ArrayLike, mode: str = "reduced") -> QRResult | Array | tuple[Array, Array]:
    """Q with orthonormal columns and an upper triangular R, with `Q @ R == a`, over stacks. Signs are LAPACK's.

    For `a` of shape (m, n), Q has min(m, n) columns if `mode` is "reduced", and m if "complete". "r" gives R alone,
    and "raw" the transposed reflectors and their factors. Q is computed only when it is used.
    """
    if mode not in ("reduced", "complete", "r", "raw"):
        raise ValueError(f"Unrecognized mode '{mode}': use 'reduced', 'complete', 'r' or 'raw'")
    matrix = node_of(a)
    check_matrices(matrix)
    *stack, m, n = matrix.shape
    packed, tau = householder(graph.cast(matrix, working_type(matrix)))
    if mode == "raw":
        return Array(transposed(packed)), Array(tau)
    columns = m if mode == "complete" else min(m, n)
    r = Array(upper_triangle(packed, columns))
    if mode == "r":
        return r
    shape = (*stack, m, columns)
    if packed.size:
        return QRResult(Array(Node(FormQ(columns), (packed, tau), shape, packed.dtype)), r)
    identity = graph.call("equal", graph.positions(shape, -2), graph.positions(shape, -1))
    return QRResult(Array(graph.cast(identity, packed.dtype)), r)


def householder(matrix: Node) -> tuple[Node, ...]:
    """R with the reflectors below it, and their factors tau."""
    if matrix.size == 0:
        return matrix, graph.full((*matrix.shape[:-2], min(matrix.shape[-2:])), 0, matrix.dtype)
    return runtime.call(QrFactor(), matrix)


def upper_triangle(packed: Node, rows: int) -> Node:
    """R's first rows."""
    top = node_of(Array(packed)[..., :rows, :])
    is_kept = graph.call("less_equal", graph.positions(top.shape[-2:], 0), graph.positions(top.shape[-2:], 1))
    r = graph.apply(elementwise.where(top.dtype), is_kept, top, graph.scalar(0, top.dtype))
    return mark_triangular(r, lower=False)
