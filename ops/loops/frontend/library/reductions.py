"""Sums and other reductions, products, and what is built on them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import BOOL, INT64, DType
from clarray.ops.ir.elementwise import UFUNCS
from clarray.ops.loops import operations
from clarray.ops.loops.frontend.library.creation import formula
from clarray.ops.loops.frontend.library.table import FUNCTIONS, axes_of, dtype_of, known_as
from clarray.ops.loops.frontend.statements import Statements
from clarray.ops.loops.frontend.values import Array, Lazy, Selection, Value, View
from clarray.ops.loops.operands import FALSE, HIGHEST, Affine, affine, constant
from clarray.ops.loops.operations import ufunc
from clarray.ops.loops.tree import Assign, Extents

_BLOCK_ROWS, _BLOCK_BYTES = 4, 64  # eight vectors of AVX2


def widened(dtype: DType) -> DType:
    """The type of a sum."""
    return dtype if dtype.kind in "fc" else np.dtype(np.uint64 if dtype.kind == "u" else np.int64)


def _inexact(dtype: DType) -> DType:
    return dtype if dtype.kind in "fc" else dtype_of(None)


def _reduce(t: Statements, name: str, a: Value, axis: Value, dtype: DType, keepdims: Value = FALSE) -> Value:
    op = ufunc(name, dtype, dtype)
    if isinstance(a, Selection) and axis is None and name not in ("maximum", "minimum") and keepdims == FALSE:
        nothing = constant(operations.neutral(op), dtype)
        a = t.mapped(lambda x, is_in: t.select(is_in, t.converted(x, dtype), nothing), a.values, a.mask)
    array = t.array(a)
    axes = axes_of(t, axis, len(array.shape))
    for k in axes if name in ("maximum", "minimum") else ():
        t.require(
            array.shape[k] - 1, ValueError, f"zero-size array to reduction operation {name} which has no identity"
        )
    result = t.reduced(op, array, axes)
    if not t.static(keepdims, "`keepdims`"):
        return result
    kept = iter(range(len(array.shape)))
    return t.rearranged(t.array(result), [None if k in axes else next(kept) for k in range(len(array.shape))])


def _operand(t: Statements, a: Value) -> Array | Selection:
    return a if isinstance(a, Selection) else t.array(a)


def _total(
    name: str, t: Statements, a: Value, axis: Value = None, dtype: Value = None, *, keepdims: Value = FALSE
) -> Value:
    return _reduce(t, name, a := _operand(t, a), axis, dtype_of(dtype, widened(a.dtype)), keepdims)


def _extreme(name: str, t: Statements, a: Value, axis: Value = None, *, keepdims: Value = FALSE) -> Value:
    return _reduce(t, name, a := _operand(t, a), axis, a.dtype, keepdims)


def _logical(name: str, t: Statements, a: Value, axis: Value = None, *, keepdims: Value = FALSE) -> Value:
    return _reduce(t, name, _operand(t, a), axis, BOOL, keepdims)


FUNCTIONS |= {"sum": partial(_total, "add"), "prod": partial(_total, "multiply")}
FUNCTIONS |= {name: partial(_extreme, f"{name[-3:]}imum") for name in ("max", "min", "amax", "amin")}
FUNCTIONS |= {"any": partial(_logical, "bitwise_or"), "all": partial(_logical, "bitwise_and")}
FUNCTIONS |= {f"builtins.{name}": FUNCTIONS[name] for name in ("any", "all")}


@known_as("count_nonzero")
def count_nonzero(t: Statements, a: Value, axis: Value = None) -> Value:
    return _reduce(t, "add", t.mapped(t.truth, _operand(t, a)), axis, INT64)


def _divided(t: Statements, total: Value, count: Value) -> Value:
    return t.mapped(lambda x: t.exactly("divide", x, t.converted(count, x.dtype)), total)


@known_as("mean")
def mean(t: Statements, a: Value, axis: Value = None, *, keepdims: Value = FALSE) -> Value:
    a = _operand(t, a)
    total = _reduce(t, "add", a, axis, _inexact(a.dtype), keepdims)
    if isinstance(a, Selection):
        return _divided(t, total, count_nonzero(t, a.mask))
    return _divided(t, total, t.product(a.shape[k] for k in axes_of(t, axis, len(a.shape))))


def _squared_size(t: Statements, x: Value) -> Value:
    z = t.converted(x, _inexact(t.number(x).dtype))
    squares = [t.exactly("square", part) for part in t.parts(z)[: 1 + (z.dtype.kind == "c")]]
    return t.exactly("add", *squares) if squares[1:] else squares[0]


@known_as("var")
def var(t: Statements, a: Value, axis: Value = None, *, keepdims: Value = FALSE) -> Value:
    view = t.view(a)
    centre = t.stored(mean(t, view, axis, keepdims=FALSE if axis is None else t.literal(True)))
    return mean(
        t, t.mapped(partial(_squared_size, t), t.elementwise("subtract", view, centre)), axis, keepdims=keepdims
    )


@known_as("std")
def std(t: Statements, a: Value, axis: Value = None, *, keepdims: Value = FALSE) -> Value:
    return t.elementwise("sqrt", var(t, a, axis, keepdims=keepdims))


@known_as("ptp")
def ptp(t: Statements, a: Value) -> Value:
    view = t.view(a)
    return t.ufunc("subtract", _extreme("maximum", t, view), _extreme("minimum", t, view))


def _position_of(name: str, t: Statements, a: Value, axis: Value = None) -> Value:
    """Two reductions, which run in parallel: the extreme, and the least position that has it or a NaN."""
    view = t.view(t.call("as_vector", a) if axis is None else a)
    (along,) = axes_of(t, axis, len(view.shape))
    extreme = t.broadcast(_extreme(name, t, view, affine(along), keepdims=t.literal(True)), view.shape)

    def position(*index: Affine) -> Value:
        x = t.at(view, index)
        is_found = t.either(t.exactly("equal", x, t.at(extreme, index)), t.exactly("not_equal", x, x))
        return t.select(is_found, index[along], affine(HIGHEST))

    return t.reduced(operations.smaller(INT64), formula(t, view.shape, INT64, position), [along])


FUNCTIONS |= {"argmax": partial(_position_of, "maximum"), "argmin": partial(_position_of, "minimum")}


@known_as("array_equal")
def array_equal(t: Statements, a1: Value, a2: Value) -> Value:
    a, b = t.view(a1), t.view(a2)
    is_alike = t.is_true(t.operate("equal", *(tuple(map(t.pythons, each.shape)) for each in (a, b))))

    def compare() -> Value:
        is_equal = formula(t, a.shape, BOOL, lambda *index: t.ufunc("equal", t.at(a, index), t.at(b, index)))
        return _logical("bitwise_and", t, is_equal)

    return t.either_of(is_alike, compare, lambda: FALSE)


@known_as("linalg.norm")
def norm(t: Statements, x: Value, ord: Value = None) -> Value:
    """Squares that overflow or vanish are scaled, and added again."""
    view, order = t.view(x), t.static(ord, "an order")
    if order is not None and (len(view.shape) != 1 or order not in (1, 2, np.inf)):
        t.decline("this `norm`")
    if order in (1, np.inf):
        sizes = t.mapped(lambda each: t.ufunc("absolute", t.converted(each, _inexact(view.dtype))), view)
        return _total("add", t, sizes) if order == 1 else _extreme("maximum", t, sizes)
    plain = t.ufunc("sqrt", _total("add", t, t.mapped(partial(_squared_size, t), view)))
    tiny = constant(np.sqrt(np.finfo(plain.dtype).tiny / np.finfo(plain.dtype).eps), plain.dtype)

    def scaled() -> Value:
        sizes = t.mapped(lambda each: t.converted(t.ufunc("absolute", each), plain.dtype), view)
        scale = t.exactly(
            "maximum", t.reduced(ufunc("maximum", plain.dtype, plain.dtype), sizes, range(len(view.shape))), tiny
        )
        rest = t.ufunc("sqrt", _total("add", t, t.elementwise("square", t.elementwise("divide", sizes, scale))))
        return t.select(t.exactly("isinf", scale), scale, t.exactly("multiply", scale, rest))

    return t.either_of(t.both(t.exactly("less", tiny, plain), t.exactly("isfinite", plain)), lambda: plain, scaled)


@known_as("trace")
def trace(t: Statements, a: Value) -> Value:
    if len(t.array(a).shape) != 2:
        t.decline("`trace` of a stack")
    return _total("add", t, t.call("diag", a))


def _product_in_blocks(t: Statements, left: View, right: View, dtype: DType, width: int) -> View:
    """The sums of a block of the result stay in a CPU's registers. The last blocks repeat some rows and columns."""
    right = right if right.unit_axis == 1 else t.copy(right)
    (height, depth), length = left.shape, right.shape[1]
    result = t.allocate((height, length), dtype)
    with (
        t.each((t.steps_in(height, affine(_BLOCK_ROWS)),)) as (band,),
        t.each((t.steps_in(length, affine(width)),), is_serial=True) as (block,),
    ):
        rows = [t.extreme(band * _BLOCK_ROWS + i, height - 1, is_larger=False) for i in range(_BLOCK_ROWS)]
        first = t.extreme(block * width, length - width, is_larger=False)
        totals = [[t.cell(constant(0, dtype), "a running total") for _ in range(width)] for _ in rows]
        with t.each((depth,), is_serial=True) as (k,):
            factors = [t.converted(t.at(right, (k, first + j)), dtype) for j in range(width)]
            for row, cells in zip(rows, totals, strict=True):
                scale = t.converted(t.at(left, (row, k)), dtype)
                for cell, factor in zip(cells, factors, strict=True):
                    t.emit(Assign(cell, t.exactly("add", t.read(cell), t.exactly("multiply", scale, factor))))
        for row, cells in zip(rows, totals, strict=True):
            for j, cell in enumerate(cells):
                t.put(result, (row, first + j), t.read(cell))
    return result


@known_as("matmul", "dot")
def matmul(t: Statements, a: Value, b: Value) -> Value:
    left, right = t.array(a), t.array(b)
    rows, columns = left.shape[:-1], right.shape[1:]
    if not left.shape or not right.shape or rows[1:] or columns[1:]:
        t.decline("a product of anything but vectors and matrices")
    t.require_equal(
        left.shape[-1], right.shape[0], "the factors of a product have lengths {} and {}, which must be equal"
    )
    dtype, inner = dtypes.promoted(left.dtype, right.dtype), len(rows)
    if rows and columns:
        width = _BLOCK_BYTES // dtype.itemsize
        in_blocks = t.has_vector_lanes and dtype.char in "fd" and t.holds(columns[0] - width)
        t.note_heavy("a large matrix product", (*rows, *right.shape), 2**22 if in_blocks else 2**18, 2**26)
        if in_blocks:
            return _product_in_blocks(t, t.view(left), t.view(right), dtype, width)
    left, right = (t.view(each) if is_reread else each for each, is_reread in ((left, columns), (right, rows)))
    multiply = ufunc("multiply", dtype, dtype)

    def term(index: Extents) -> Value:
        return t.applied(multiply, t.at(left, index[: inner + 1]), t.at(right, index[inner:]))

    unit_axis = inner + 1 if columns and right.unit_axis == 1 else 0 if rows and left.unit_axis == 0 else inner
    return t.reduced(ufunc("add", dtype, dtype), Lazy((*left.shape, *columns), dtype, term, unit_axis), [inner])


@known_as("vdot")
def vdot(t: Statements, a: Value, b: Value) -> Value:
    return matmul(t, t.elementwise("conjugate", t.call("as_vector", a)), t.call("as_vector", b))


def _outer(name: str, t: Statements, a: Value, b: Value) -> Value:
    left, right = t.array(a), t.array(b)
    return t.elementwise(name, t.rearranged(left, [*range(len(left.shape)), *[None] * len(right.shape)]), right)


@known_as("outer")
def outer(t: Statements, a: Value, b: Value) -> Value:
    return _outer("multiply", t, t.call("as_vector", a), t.call("as_vector", b))


FUNCTIONS |= {f"{name}.outer": partial(_outer, name) for name, row in UFUNCS.items() if row.ufunc.nin == 2}


@known_as("cross")
def cross(t: Statements, a: Value, b: Value) -> View:
    u, v = t.view(a), t.view(b)
    if len(u.shape) != 1 or len(v.shape) != 1:
        t.decline("`cross` of anything but two vectors")
    x, y = (t.unpacked(each, 3) for each in (u, v))
    product: Callable[[int, int], Value] = lambda i, j: t.ufunc("multiply", x[i], y[j])  # noqa: E731
    parts = [t.ufunc("subtract", product(i, j), product(j, i)) for i, j in ((1, 2), (2, 0), (0, 1))]
    return t.view(tuple(parts))
