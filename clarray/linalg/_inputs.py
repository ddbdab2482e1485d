"""`numpy.linalg`'s rules for its arguments."""

import numpy as np
from numpy.linalg import LinAlgError

from clarray.ops.dtypes import FLOAT16, FLOAT64, DType
from clarray.ops.node import Node


def working_type(*nodes: Node) -> DType:
    if any(node.dtype == FLOAT16 for node in nodes):
        raise TypeError("array type float16 is unsupported in linalg")
    return np.result_type(*(node.dtype if node.dtype.kind in "fc" else FLOAT64 for node in nodes))


def check_matrices(node: Node) -> None:
    if len(node.shape) < 2:
        raise LinAlgError(f"{len(node.shape)}-dimensional array given. Array must be at least two-dimensional")


def check_square(node: Node) -> None:
    check_matrices(node)
    if node.shape[-1] != node.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
