"""General matrices, balanced and reduced to Hessenberg form, and the way back for their vectors."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from clarray._core.array import Array
from clarray._core.values.operands import node_of
from clarray._numpy import ufuncs
from clarray._numpy.matrices import triu
from clarray._numpy.reductions import squared_magnitude
from clarray._numpy.selecting import take_along_axis
from clarray.backends import runtime
from clarray.backends.runtime import placements
from clarray.linalg._spectrum import scaled
from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import HostArray
from clarray.ops.ir.node import Node
from clarray.ops.linalg import qr_iteration
from clarray.ops.linalg.hessenberg import Hessenberg
from clarray.ops.linalg.qr import ApplyQ


class Reduction(NamedTuple):
    """A is `scale` times S H S⁻¹. S is a unitary Q, whose rows are then multiplied by `factors` and put in `order`."""

    packed: Array
    tau: Array
    scale: Array  # (..., 1), a power of two
    factors: Array | None = None
    order: Array | None = None

    @property
    def h(self) -> Array:
        return triu(self.packed, -1)

    def back(self, vectors: Array, is_left: bool = False) -> Array:
        """S times `vectors`. Left eigenvectors need the adjoint of its inverse instead."""
        result, rest = vectors.copy(), node_of(vectors[..., 1:, :])
        reflectors = node_of(self.packed[..., 1:, :-1]), node_of(self.tau)
        result[..., 1:, :] = Array(Node(ApplyQ(adjoint=False), (*reflectors, rest), rest.shape, rest.dtype))
        if self.factors is None or self.order is None:
            return result
        factors = (1 / self.factors if is_left else self.factors)[..., None]
        return take_along_axis(result * factors, self.order[..., None], -2)


def reduced(a: Array) -> Reduction:
    """The Hessenberg form of each matrix as it is. The order must be at least 2."""
    a, scale = scaled(a)
    packed, tau = runtime.call(Hessenberg(), node_of(a))
    return Reduction(Array(packed), Array(tau), scale)


def balanced_and_reduced(a: Array, scales: bool) -> Reduction:
    """Balancing is a chain of small decisions, so LAPACK does it. Most full matrices need none, and skip that trip."""
    moderate, scale = scaled(a)
    if ufuncs.isnan(scale).any():
        raise LinAlgError("Array must not contain infs or NaNs")
    if _is_balanced(moderate, scales):
        return reduced(a)
    results = over_stack(partial(qr_iteration.balance, scales=scales), runtime.fetch(node_of(a)))
    balanced, factors, order = (beside(a, each) for each in results)
    return reduced(balanced)._replace(factors=factors, order=order)


def _is_balanced(a: Array, scales: bool) -> bool:
    """Whether each row and column has an entry off the diagonal and, if `scales`, their norms are within a factor 2."""
    rows, columns = (Array(graph.positions(a.shape, axis)) for axis in (-2, -1))
    is_coupled = (a != 0) & (rows != columns)
    is_fine = is_coupled.any(-1) & is_coupled.any(-2)
    if scales:
        of_rows, of_columns = (squared_magnitude(a).sum(axis) for axis in (-1, -2))
        is_fine &= (of_rows < 4 * of_columns) & (of_columns < 4 * of_rows)
    return bool(is_fine.all())


def over_stack(function: Callable[..., tuple[HostArray, ...]], *stacks: HostArray) -> list[HostArray]:
    """Apply a function of one matrix, and of whatever goes with that, to each of a stack on the host."""
    stack = stacks[0].shape[:-2]
    results = [function(*(each[index] for each in stacks)) for index in np.ndindex(stack)]
    if not stack:
        return list(results[0])
    return [np.stack(parts).reshape(*stack, *parts[0].shape) for parts in zip(*results, strict=True)]


def beside(array: Array, values: HostArray) -> Array:
    """Host values on the device of `array`, in exactly their type."""
    is_by_columns = values.ndim == 2 and values.strides[0] < values.strides[1]  # LAPACK's, which a device turns faster
    node = runtime.store(values.T if is_by_columns else values, values.dtype)
    placements.settle(node, node_of(array).placement)
    return Array(node).T if is_by_columns else Array(node)
