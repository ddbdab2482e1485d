"""NumPy's and SciPy's rules for the arguments of linear algebra."""

from functools import reduce
from operator import and_

import numpy as np
from numpy.linalg import LinAlgError

from clarray._core.array import Array
from clarray.backends import runtime
from clarray.backends.runtime import placements
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import FLOAT16, FLOAT32, FLOAT64, DType
from clarray.ops.ir.node import DATA, Node
from clarray.ops.ir.primitives import View


def working_type(*nodes: Node) -> DType:
    if any(node.dtype == FLOAT16 for node in nodes):
        raise TypeError("array type float16 is unsupported in linalg")
    return dtypes.checked(np.result_type(*(node.dtype if node.dtype.kind in "fc" else FLOAT64 for node in nodes)))


def lapack_type(*nodes: Node) -> DType:
    """The type in which SciPy works on these: single precision, if that holds them."""
    return dtypes.checked(np.result_type(FLOAT32, *(node.dtype for node in nodes)))


def check_matrices(node: Node) -> None:
    if len(node.shape) < 2:
        raise LinAlgError(f"{len(node.shape)}-dimensional array given. Array must be at least two-dimensional")


def store_if_large(node: Node) -> None:
    """Compute a matrix that is beyond the device's budget now, so that one which fits nowhere is refused.

    A lazy value takes no room, and a first pass over it could run for days before anything tried to store it.
    """
    is_stored = isinstance(node.op, View) and node.inputs[0].op is DATA and node.inputs[0].size >= node.size
    if not is_stored and node.nbytes > 16 * placements.backend_of(node).pending_bytes_limit():
        runtime.evaluate([node])


def all_finite(*nodes: Node) -> Array | bool:
    """A lazy verdict on all their elements."""
    for node in nodes:
        store_if_large(node)
    verdicts = [Array(graph.call("isfinite", node)).all() for node in nodes if node.dtype.kind in "fc"]
    return reduce(and_, verdicts) if verdicts else True


def check_finite_values(*nodes: Node) -> None:
    """SciPy's `check_finite`, in one read."""
    if not all_finite(*nodes):
        raise ValueError("array must not contain infs or NaNs")


def check_square(node: Node) -> None:
    check_matrices(node)
    if node.shape[-1] != node.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")


def as_columns(name: str, matrix: Node, b: Node) -> Node:
    """The right-hand sides of a square system as a stack of matrices. Only a 1-D `b` is a vector."""
    n, is_vector = matrix.shape[-1], len(b.shape) == 1
    if not b.shape or b.shape[0 if is_vector else -2] != n:
        raise ValueError(f"{name}: a of shape {matrix.shape} needs b of shape ({n},) or (..., {n}, k), not {b.shape}")
    return graph.reshape(b, (n, 1)) if is_vector else b


def shaped_like(x: Node, b: Node) -> Node:
    """Undo `as_columns` for a solution."""
    return graph.reshape(x, x.shape[:-1]) if len(b.shape) == 1 else x
