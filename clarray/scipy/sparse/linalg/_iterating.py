"""What the iterative methods share: their arguments, their arithmetic, and running ahead of the host's tests."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from clarray._core.array import Array
from clarray._core.control import asnumpy, evaluate
from clarray._core.support.namespace import unguarded as xp
from clarray._core.values.operands import node_of
from clarray.backends.runtime import placements
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import DType, HostArray
from clarray.ops.ir.elementwise import DIVISION, Map
from clarray.scipy.sparse._arguments import public
from clarray.scipy.sparse._patterns import snapshot
from clarray.scipy.sparse.linalg._operators import MatrixOperator, aslinearoperator

Kept = TypeVar("Kept")
Product = Callable[[Array], Array]

_FEW_AHEAD, _MOST_AHEAD = 4, 32  # steps

solver = public("scipy.sparse.linalg")


def room_ahead(vector: Array) -> int:
    """How many steps may be under way, if each keeps a vector or two like this."""
    room = placements.backend_of(vector._read()).pending_bytes_limit() // max(vector.nbytes, 1)
    return min(max(room, 2), _MOST_AHEAD)


def run_ahead(
    steps: Iterator[tuple[Kept, Sequence[Array]]], count: int, most: int, done: int = 0
) -> Iterator[tuple[Kept, HostArray]]:
    """Up to `count` of the steps, each with its numbers on the host. Those of several steps are read at once.

    So a method can test each step as SciPy does, and stop at the same iterate, while the device works without a pause.
    What it does in vain is at most a quarter of the `done` steps, or three, and always fewer than `most`.
    """
    steps = islice(steps, max(operator.index(count), 0))
    while True:
        wanted = max(1, min(done, most, max(_FEW_AHEAD, done // 4)))
        if not (run := list(islice(steps, 1 << (wanted.bit_length() - 1)))):  # few lengths take few plans
            return
        done += len(run)
        read = asnumpy(xp.stack([number for _, numbers in run for number in numbers]))
        for numbers in np.split(read, len(run)):
            yield run.pop(0)[0], numbers


@cache
def _step(sign: str, dtype: DType) -> Map:
    def on_host(x: HostArray, above: HostArray, below: HostArray, direction: HostArray) -> HostArray:
        change = above / below * direction
        return np.where(below == 0, x, x + change if sign == "+" else x - change)

    if dtype.kind == "c":
        code = "({2}.x == 0 && {2}.y == 0 ? {0} : {0} SIGN multiply_{t}(divide_{t}({1}, {2}), {3}))"
    else:
        code = "({2} == 0 ? {0} : {0} SIGN {1} / {2} * {3})"
    return Map("step", on_host, (dtype,) * 4, dtype, code.replace("SIGN", sign), DIVISION)


def stepped(x: Any, sign: str, above: Any, below: Array, direction: Array) -> Array:
    """`x + above / below * direction`, or with the sign "-". It is one operation, so the quotient takes no launch.

    Where `below` is zero it is x. So steps that run past an exact solution give no NaNs to the user's operators.
    """
    dtype = direction.dtype
    operands = [each._read() if type(each) is Array else node_of(each, dtype) for each in (x, above, below, direction)]
    return Array(graph.apply(_step(sign, dtype), *operands))


def divided(x: Array, by: Array) -> Array:
    """Or zero, where `by` is."""
    return stepped(0, "+", 1, by, x)


def dot(a: Array, b: Array) -> Array:
    return a.conj() @ b


def length(x: Array) -> Array:
    return xp.sqrt(dot(x, x).real)


def report(callback: Callable[[Array], object] | None, x: Array) -> None:
    """Later steps may have begun, so a write to the iterate could not reach them."""
    if callback is not None:
        x = snapshot(x)
        x.flags.writeable = False
        callback(x)


def inexact_type(*kinds: DType) -> DType:
    return xp.result_type(*(each if each.char in "fdFD" else dtypes.checked(float) for each in map(np.dtype, kinds)))


def guarded(product: Product, dtype: DType) -> Product:
    """The user's function may write to its argument, or use one array for all its results."""

    def apply(x: Array) -> Array:
        result = product(snapshot(x))
        return snapshot(result if result.dtype == dtype else result.astype(dtype, casting="same_kind"))

    return apply


class System(NamedTuple):
    """A x = b, with vectors of one inexact type."""

    multiply: Product
    precondition: Product | None
    x: Array  # the first guess
    b: Array
    residual: Array
    b_norm: float
    residual_norm: float
    is_stored: bool  # A and M are matrices, so a step runs none of the user's code

    def most_ahead(self, callback: object, kept: Array) -> int:
        """A callback may share state with the user's operators, so they take turns as in SciPy."""
        return room_ahead(kept) if callback is None or self.is_stored else 1

    def preconditioned(self, vector: Array) -> Array:
        return vector if self.precondition is None else self.precondition(vector)

    def tolerance(self, name: str, rtol: float, atol: Any) -> float:
        if atol is None or isinstance(atol, str) or atol < 0:
            raise ValueError(
                f"'scipy.sparse.linalg.{name}' called with invalid `atol`={atol}; if set, `atol` must be a real, "
                "non-negative number."
            )
        return max(float(atol), float(rtol) * self.b_norm)


def system_of(A: Any, b: Any, x0: Any, M: Any) -> System:
    matrix = aslinearoperator(A)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"expected square matrix, but got shape={matrix.shape}")

    def vector(name: str, values: Any) -> Array:
        if (array := xp.asarray(values)).shape not in (matrix.shape[:1], (matrix.shape[0], 1)):
            raise ValueError(f"shapes of A {matrix.shape} and {name} {array.shape} are incompatible")
        flat: Array = array.ravel()
        return flat

    b = vector("b", b)
    b = b.astype(dtype := inexact_type(matrix.dtype, b.dtype))
    if M is not None and (M := aslinearoperator(M)).shape != matrix.shape:
        raise ValueError("matrix and preconditioner have different shapes")
    solve = getattr(A, "psolve", None) if M is None else M.matvec
    precondition = None if solve is None else guarded(lambda x: xp.asarray(solve(x)), dtype)
    multiply = guarded(matrix.matvec, dtype)
    if x0 is None:
        x = xp.zeros_like(b)
    elif not isinstance(x0, str):
        x = vector("x0", x0).astype(dtype)
    elif x0 == "Mb":
        x = b.copy() if precondition is None else precondition(b)
    else:
        raise ValueError(f"x0 must be an array or 'Mb', not {x0!r}")
    residual = b.copy() if x0 is None else b - multiply(x)
    evaluate(b, x, residual)
    b_norm, residual_norm = asnumpy(xp.stack([length(b), length(residual)])).tolist()
    is_stored = all(each is None or isinstance(each, MatrixOperator) for each in (matrix, M))
    return System(multiply, precondition, x, b, residual, b_norm, residual_norm, is_stored)
