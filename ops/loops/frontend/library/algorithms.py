"""Sorts, searches, scans and small factorisations. Large ones are left to the graph's own kernels."""

from functools import partial
from typing import Any

from numpy.linalg import LinAlgError

from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import INT64
from clarray.ops.loops.frontend.library import routines
from clarray.ops.loops.frontend.library.creation import formula
from clarray.ops.loops.frontend.library.reductions import widened
from clarray.ops.loops.frontend.library.table import FUNCTIONS, dtype_of, known_as
from clarray.ops.loops.frontend.statements import Statements
from clarray.ops.loops.frontend.values import NUMBERS, Selection, Value, View
from clarray.ops.loops.operands import ZERO, affine


def _vector(t: Statements, a: Value, what: str) -> View:
    view = t.view(a)
    if len(view.shape) != 1 or view.dtype.kind == "c":
        t.decline(f"`{what}` of anything but a real vector")
    return view


def _sort(t: Statements, keys: View, order: View | None) -> None:
    t.note_heavy("a large sort", keys.shape, 2**14, 2**9)
    t.routine(routines.merge_sort, keys, order)


@known_as("ndarray.sort")
def sort_in_place(t: Statements, a: Value) -> None:
    _sort(t, _vector(t, a, "sort"), None)


@known_as("sort")
def sort(t: Statements, a: Value) -> View:
    sort_in_place(t, result := t.copy(t.array(a)))
    return result


@known_as("argsort")
def argsort(t: Statements, a: Value, *, kind: Value = None) -> View:
    keys = _vector(t, t.copy(t.array(a)), "argsort")
    _sort(t, keys, order := t.view(t.call("arange", keys.shape[0])))
    return order


def _partitioned(sorter: Any, t: Statements, a: Value, kth: Value) -> Value:
    """A sorted vector is partitioned at every place."""
    if not isinstance(kth, NUMBERS):
        t.decline("a partition at several places")
    size, place = _vector(t, a := t.view(a), "partition").shape[0], t.integer(kth)
    for room in (size + place, size - 1 - place):
        t.require(room, ValueError, "kth({}) out of bounds ({})", place, size)
    return sorter(t, a)


FUNCTIONS |= {"partition": partial(_partitioned, sort), "argpartition": partial(_partitioned, argsort)}
FUNCTIONS["ndarray.partition"] = partial(_partitioned, sort_in_place)


@known_as("median")
def median(t: Statements, a: Value) -> Value:
    values = _vector(t, t.call("flatten", a), "median")
    t.note_heavy("a large median", values.shape, 2**20, 2**9)
    return t.routine(routines.median, values)


@known_as("searchsorted")
def searchsorted(t: Statements, a: Value, v: Value, side: Value = "left") -> Value:
    ordered, is_right = _vector(t, a, "searchsorted"), t.literal({"left": False, "right": True}[side])
    return t.stored(t.mapped(lambda x: t.routine(routines.search, ordered, x, is_right), v))


@known_as("interp")
def interp(t: Statements, x: Value, xp: Value, fp: Value) -> Value:
    xs, ys = (_vector(t, t.call("asarray", each, dtype_of(None)), "interp") for each in (xp, fp))
    t.require_equal(xs.shape[0], ys.shape[0], "xp and fp have lengths {} and {}, which must be equal")
    t.require(xs.shape[0] - 1, ValueError, "array of sample points is empty")
    return t.stored(t.mapped(lambda each: t.routine(routines.interpolate, each, xs, ys), x))


def _scan(routine: Any, t: Statements, a: Value) -> View:
    values = t.view(t.call("as_vector", a))
    t.note_heavy("a long running total", values.shape, float("inf"), 2**12)
    t.routine(routine, values, result := t.allocate(values.shape, widened(values.dtype)))
    return result


FUNCTIONS |= {"cumsum": partial(_scan, routines.running_sum), "cumprod": partial(_scan, routines.running_product)}


@known_as("nonzero")
def nonzero(t: Statements, a: Value) -> tuple[View, ...]:
    mask = t.view(t.mapped(t.truth, t.array(a)))
    axes = range(len(mask.shape))
    return tuple(t.view(Selection(formula(t, mask.shape, INT64, lambda *index, k=k: index[k]), mask)) for k in axes)


@known_as("flatnonzero")
def flatnonzero(t: Statements, a: Value) -> View:
    return nonzero(t, t.call("as_vector", a))[0]


@known_as("bincount")
def bincount(t: Statements, x: Value, weights: Value = None, minlength: Value = ZERO) -> Value:
    values = _vector(t, x, "bincount")
    if weights is not None:
        weights = _vector(t, weights, "bincount")
        t.require_equal(values.shape[0], weights.shape[0], "the values and weights have lengths {} and {}")
    return t.routine(routines.bincount, values, weights, minlength)


@known_as("histogram")
def histogram(t: Statements, a: Value, bins: Value = None, range: Value = None) -> Value:
    if bins is not None and not isinstance(bins, NUMBERS):
        t.decline("`histogram` with given edges")
    count = affine(10) if bins is None else t.integer(bins)
    return t.routine(routines.histogram, _vector(t, t.call("as_vector", a), "histogram"), count, range)


def _square(t: Statements, a: Value, what: str, *others: Value) -> View:
    """A copy to work in."""
    matrix = t.array(a)
    if len(matrix.shape) != 2:
        t.decline(f"`{what}` of a stack")
    t.require_equal(matrix.shape[0], matrix.shape[1], "the matrix must be square, not {} by {}", LinAlgError)
    t.note_heavy(f"a large `{what}`", matrix.shape[:1], 100, 16)
    return t.copy(
        matrix,
        dtypes.promoted(*(each.dtype if each.dtype.kind in "fc" else dtype_of(None) for each in (matrix, *others))),
    )


@known_as("linalg.solve")
def solve(t: Statements, a: Value, b: Value) -> View:
    sides = t.array(b)
    if len(sides.shape) not in (1, 2):
        t.decline("`solve` of a stack")
    matrix = _square(t, a, "solve", sides)
    t.require_equal(matrix.shape[0], sides.shape[0], "a matrix of order {} cannot be solved for {} rows")
    result = t.copy(sides, matrix.dtype)
    t.routine(routines.solve, matrix, result if result.shape[1:] else t.rearranged(result, [0, None]))
    return result


@known_as("linalg.inv")
def inv(t: Statements, a: Value) -> View:
    matrix = _square(t, a, "inv")
    t.routine(routines.solve, matrix, result := t.view(t.call("identity", matrix.shape[0], matrix.dtype)))
    return result


@known_as("linalg.det")
def det(t: Statements, a: Value) -> Value:
    return t.routine(routines.determinant, _square(t, a, "det"))


@known_as("linalg.cholesky")
def cholesky(t: Statements, a: Value) -> Value:
    matrix = _square(t, a, "cholesky")
    t.routine(routines.cholesky, matrix, lower := t.call("zeros_like", matrix))
    return lower
