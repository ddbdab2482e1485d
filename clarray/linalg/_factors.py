"""A square matrix made ready for solving, and kept so for as long as it stays unchanged."""

import threading
import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, partial

from clarray._core.array import Array
from clarray.backends import runtime
from clarray.backends.runtime import placements
from clarray.backends.support import options
from clarray.ops.ir import graph, structure
from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Reshape, View
from clarray.ops.linalg.lu import LuFactor, LuSolve, TriangularSolve
from clarray.ops.linalg.solves import solve_node, spreading_nan, transposed_lu_solve
from clarray.ops.rewrite.inverses import noted


def diagonal_of(matrix: Node) -> Array:
    diagonal: Array = Array(matrix).diagonal(0, -2, -1)
    return diagonal


def all_true(flags: Node) -> bool:
    """Reading a lone flag takes no launch."""
    return bool(Array(flags).all() if flags.shape else runtime.fetch(flags))


@dataclass
class Factors:
    """LU factors with their pivots or, without pivots, a matrix that is triangular as it is."""

    matrix: Node
    pivots: Node | None = None
    is_regular: Node | None = None  # for each matrix, if it has pivots
    is_reused: bool = False

    @cached_property
    def is_singular(self) -> bool:
        return self.is_regular is not None and not all_true(self.is_regular)

    @runtime.exclusive
    def solve(self, b: Node) -> Node:
        if self.pivots is not None:
            x = solve_node(LuSolve(), b, self.matrix, self.pivots)
            return noted(x, "reused factorisation") if self.is_reused else x
        lower = structure.triangle_of(self.matrix) == "lower"
        x = solve_node(TriangularSolve(lower, unit=False), b, self.matrix)
        if x.size and not structure.is_identity(b):
            x = spreading_nan(x, graph.cast(b, x.dtype))
        return noted(x, "triangular solve")

    def solve_transposed(self, b: Node) -> Node:
        if self.pivots is not None:
            return transposed_lu_solve(b, self.matrix, self.pivots)
        lower = structure.triangle_of(self.matrix) == "upper"
        return solve_node(TriangularSolve(lower, unit=False), b, structure.transposed(self.matrix))


class _Shelf(dict[Hashable, Factors]):
    """The factors of one value and its views. The value's node alone keeps them alive."""

    @property
    def nbytes(self) -> int:
        return sum(factors.matrix.nbytes for factors in self.values())


_ALL_VIEWS = "all views"
_lock = threading.RLock()
_shelves: dict[int, weakref.ref[_Shelf]] = {}  # least recently used first


def room_for_factors(matrix: Node) -> int:
    """All kept factors together take at most a quarter of the device's budget."""
    return 4 * placements.backend_of(matrix).pending_bytes_limit()


def _keep(shelf: _Shelf, key: Hashable, factors: Factors) -> None:
    room = room_for_factors(factors.matrix)
    if factors.matrix.nbytes > room:
        return
    with _lock:
        _shelves.pop(id(shelf), None)
        if key not in shelf:
            others = [each for reference in list(_shelves.values()) if (each := reference()) is not None] + [shelf]
            excess = factors.matrix.nbytes + sum(each.nbytes for each in others) - room
            for oldest in others:
                if excess <= 0:
                    break
                excess -= oldest.nbytes
                oldest.clear()
            shelf[key] = factors
        # A callback written in Python could swallow Ctrl-C.
        _shelves[id(shelf)] = weakref.ref(shelf, partial(_shelves.pop, id(shelf)))


def mark_regular(triangle: Node) -> None:
    """Note that this triangular stack is finite and has no zero on its diagonal, which spares a solve the check."""
    structure.facts_of(triangle)["regular"] = {_ALL_VIEWS: True}


def _is_regular_triangle(matrix: Node) -> bool:
    """Whether substitution is safe. A NaN or a zero pivot is left to LU, which treats them as NumPy does."""
    square = matrix.shape[-2:]
    off_diagonal = graph.call("not_equal", graph.positions(square, 0), graph.positions(square, 1))
    regular = graph.call("logical_or", off_diagonal, graph.cast(matrix, off_diagonal.dtype))
    return bool(Array(graph.call("logical_and", regular, graph.call("isfinite", matrix))).all())


def _factored(matrix: Node, dtype: DType) -> Factors:
    lu, pivots, is_regular = runtime.call(LuFactor(), graph.cast(matrix, dtype))
    return Factors(lu, pivots, is_regular)


@runtime.exclusive
def factors_of(matrix: Node, dtype: DType) -> Factors:
    """Factor a stack of non-empty square matrices now, unless that is needless."""
    if not options.current().rewrites:
        return _factored(matrix, dtype)
    base, path = matrix, []
    while isinstance(base.op, View | Reshape):
        path.append((base.op, base.shape))
        base = base.inputs[0]
    facts, key = structure.facts_of(base), (*path, dtype, placements.backend_of(matrix))
    if (triangle := structure.triangle_of(matrix)) is not None:
        checked = facts.setdefault("regular", {})
        if key not in checked:
            runtime.evaluate([base])
            checked[key] = _ALL_VIEWS in checked or _is_regular_triangle(matrix)
        if checked[key]:
            return Factors(structure.mark_triangular(graph.cast(matrix, dtype), triangle == "lower"))
    shelf: _Shelf = facts.setdefault("factors", _Shelf())
    if (factors := shelf.get(key)) is None:
        factors = _factored(matrix, dtype)
    else:
        factors.is_reused = True
    _keep(shelf, key, factors)
    return factors
