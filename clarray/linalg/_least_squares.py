"""Least squares: QR leaves a small triangle, whose singular values tell the rank."""

import numpy as np
from numpy.linalg import LinAlgError

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy.creation import zeros
from clarray.backends.runtime import placements
from clarray.linalg._inputs import working_type
from clarray.linalg._precision import noise, widest_type
from clarray.linalg._qr import householder, upper_triangle
from clarray.linalg._svd import svd
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.node import Node
from clarray.ops.ir.structure import conjugated, transposed
from clarray.ops.linalg.lu import TriangularSolve
from clarray.ops.linalg.qr import ApplyQ

__all__ = ["lstsq"]


def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[Array, Array, np.int32, Array]:
    """The shortest x that minimises `norm(b - a @ x)`, the squared residuals, a's rank, and its singular values.

    Singular values up to `rcond` times the largest count as zero. The residuals are empty unless `a` is tall and
    of full rank. As in NumPy, single precision is worked in double, if the device has it.
    """
    matrix, right = node_of(a), node_of(b)
    is_vector = len(right.shape) == 1
    right = graph.reshape(right, (right.size, 1)) if is_vector else right
    for node in (matrix, right):
        if len(node.shape) != 2:
            raise LinAlgError(f"{len(node.shape)}-dimensional array given. Array must be two-dimensional")
    (m, n), count = matrix.shape, right.shape[1]
    if right.shape[0] != m:
        raise LinAlgError(f"Incompatible dimensions: a has {m} rows, and b has {right.shape[0]}")
    result_type = working_type(matrix, right)
    placements.keep(matrix, right.placement)
    dtype = widest_type(result_type, matrix)
    matrix, right = graph.cast(matrix, dtype), graph.cast(right, dtype)
    cutoff = _cutoff(rcond, (m, n), dtype)

    if matrix.size == 0:
        x, left_over, rank, values = zeros((n, count), dtype), Array(right), 0, zeros(0, dtype).real
    elif m >= n:
        packed, tau = householder(matrix)
        rotated = Array(Node(ApplyQ(adjoint=True), (packed, tau, right), right.shape, dtype))
        x, rank, values = _solve_triangle(upper_triangle(packed, n), rotated[:n], cutoff, lower=False)
        left_over = rotated[n:]
    else:
        packed, tau = householder(transposed(conjugated(matrix)))
        triangle = transposed(conjugated(upper_triangle(packed, m)))
        padded = zeros((n, count), dtype)
        padded[:m], rank, values = _solve_triangle(triangle, Array(right), cutoff, lower=True)
        x = Array(Node(ApplyQ(adjoint=False), (packed, tau, node_of(padded)), padded.shape, dtype))

    real = dtypes.real_part(result_type)
    residuals = (left_over * left_over.conj()).real.sum(0) if rank == n < m else zeros(0, real)
    return (
        (x[:, 0] if is_vector else x).astype(result_type),
        residuals.astype(real),
        np.int32(rank),
        values.astype(real),
    )


def _cutoff(rcond: float | None, shape: Shape, dtype: DType) -> float:
    eps = float(np.finfo(dtype).eps)
    if not dtypes.is_double(dtype):
        # NumPy's default would discard much of any long problem, and a cut-off meant for double would keep noise.
        return max(noise(shape, dtype), float(rcond) if rcond is not None and rcond < 1 else 0)
    if rcond is None:
        return eps * max(shape)
    return float(rcond) if 0 < rcond < 1 else eps / 2  # as LAPACK reads it


def _solve_triangle(triangle: Node, b: Array, cutoff: float, lower: bool) -> tuple[Array, int, Array]:
    """The shortest solution, the rank, and the singular values. Only a deficient triangle needs their vectors."""
    if not Array(graph.call("isfinite", triangle)).all():
        raise LinAlgError("SVD did not converge in Linear Least Squares")
    values = svd(Array(triangle), compute_uv=False)
    on_host = np.asarray(values)
    rank = int(np.count_nonzero(on_host > cutoff * on_host[0]))
    if rank == len(on_host):
        return Array(Node(TriangularSolve(lower, False), (triangle, node_of(b)), b.shape, b.dtype)), rank, values
    u, again, vh = svd(Array(triangle))
    return vh[:rank].conj().T @ (u[:, :rank].conj().T @ b / again[:rank, None]), rank, values
