"""The generalised minimum residual method of Saad and Schultz, with restarts and a preconditioner on the left."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.linalg

from clarray._core.array import Array
from clarray.backends.support import errors
from clarray.ops.ir.dtypes import DType, HostArray
from clarray.scipy.sparse.linalg._arnoldi import Arnoldi
from clarray.scipy.sparse.linalg._iterating import length, report, run_ahead, solver, system_of


class _Projection:
    """The small least-squares problem of one cycle. Rotations keep it triangular as it gains columns."""

    def __init__(self, size: int, norm: complex, dtype: DType) -> None:
        self.columns = 0
        self._triangle, self._target = np.zeros((size, size), dtype), np.zeros(size + 1, dtype)
        self._target[0] = norm
        self._rotations: list[tuple[Any, Any]] = []
        self._rotation_for = scipy.linalg.get_lapack_funcs("lartg", dtype=dtype)

    def add(self, column: HostArray) -> float:
        """Gives the norm of the residual."""
        last, h = self.columns, column.tolist()
        for k, (cosine, sine) in enumerate(self._rotations):
            h[k], h[k + 1] = cosine * h[k] + sine * h[k + 1], cosine * h[k + 1] - sine.conjugate() * h[k]
        cosine, sine, h[last] = self._rotation_for(h[last], h[last + 1])
        self._rotations.append((cosine, sine))
        self._triangle[: last + 1, last] = h[: last + 1]
        self._target[last : last + 2] = cosine * self._target[last], -sine.conjugate() * self._target[last]
        self.columns += 1
        return float(abs(self._target[last + 1]))

    def solution(self) -> HostArray:
        """Only the last column can be singular, and it then gets no weight."""
        weights = np.zeros(self.columns, self._target.dtype)
        if used := self.columns - (self._triangle[self.columns - 1, self.columns - 1] == 0):
            weights[:used] = scipy.linalg.solve_triangular(
                self._triangle[:used, :used], self._target[:used], check_finite=False
            )
        return weights


@solver
def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], object] | None = None,
    callback_type: str | None = None,
) -> tuple[Array, int]:
    """Solve `A @ x = b` for any square A, in up to `maxiter` cycles of `restart` steps.

    It gives x, and 0 or else `maxiter`. The callback gets each cycle's iterate for the type "x", and each step's
    relative preconditioned residual for "pr_norm". "legacy" is the latter, with `maxiter` counting steps.
    """
    if callback_type not in (None, "x", "pr_norm", "legacy"):
        raise ValueError(f"Unknown callback_type: {callback_type!r}")
    if callback is not None and callback_type is None:
        errors.warn("scipy.sparse.linalg.gmres called without specifying `callback_type`", DeprecationWarning)
    system = system_of(A, b, x0, M)
    tolerance, x, residual = system.tolerance("gmres", rtol, atol), system.x, system.residual
    if system.b_norm == 0:
        return system.b, 0
    if system.residual_norm < tolerance:
        return x, 0
    limit, size = 10 * len(x) if maxiter is None else maxiter, min(20 if restart is None else restart, len(x))
    if size < 1:
        raise ValueError(f"restart must be positive, not {restart}")
    most_steps = limit if callback is not None and callback_type in (None, "legacy") else limit * size
    arnoldi = Arnoldi(lambda v: system.preconditioned(system.multiply(v)), size, x)

    # A cycle sees only the preconditioned residual. Its goal tightens when it was met and the true one was not.
    goal = float(length(system.preconditioned(system.b))) * min(1.0, tolerance / system.b_norm)
    steps, loosest, most_ahead = 0, 1.0, system.most_ahead(callback, x[:1])
    for _ in range(limit):
        projection = _Projection(size, arnoldi.add(system.preconditioned(residual), 0)[0].item(), x.dtype)
        for row, (column,) in run_ahead(_columns(arnoldi, size), most_steps - steps, most_ahead, steps):
            if is_exhausted := arnoldi.adds_nothing(column, row):
                column[row + 1] = 0
            estimate, steps = projection.add(column), steps + 1
            if callback is not None and callback_type != "x":
                callback(np.finfo(x.dtype).dtype.type(estimate / system.b_norm))
            if estimate <= goal or is_exhausted:
                break
        x = x + arnoldi.combine(projection.solution())
        residual = system.b - system.multiply(x)
        residual_norm = float(length(residual))
        if callback_type == "x":
            report(callback, x)
        if residual_norm <= tolerance:
            return x, 0
        if is_exhausted or steps == most_steps:
            break
        loosest = max(float(np.finfo(x.dtype).eps), loosest / 4) if estimate <= goal else min(1.0, 1.5 * loosest)
        goal = estimate * min(loosest, tolerance / residual_norm)
    return x, limit


def _columns(arnoldi: Arnoldi, count: int) -> Iterator[tuple[int, tuple[Array]]]:
    for row in range(count):
        yield row, (arnoldi.extend(row),)
