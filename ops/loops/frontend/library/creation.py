"""NumPy's functions that make arrays."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import INT64, DType
from clarray.ops.loops.frontend.library.table import FUNCTIONS, axes_of, dtype_of, extent_of, known_as, shape_of
from clarray.ops.loops.frontend.statements import Statements
from clarray.ops.loops.frontend.values import ARRAYS, NUMBERS, Array, Lazy, List, Value, View
from clarray.ops.loops.operands import ONE, ZERO, Affine, Operand, affine, constant
from clarray.ops.loops.tree import Extents


def formula(t: Statements, shape: Extents, dtype: DType, at: Callable[..., Value]) -> Lazy:
    """The array that has `at(*index)` at each index."""
    return Lazy(shape, dtype, lambda index: t.number(t.converted(at(*index), dtype)), len(shape) - 1 if shape else None)


def _filled(t: Statements, shape: Extents, dtype: DType, value: Value) -> View:
    result = t.allocate(shape, dtype)
    if value is not None:
        t.assign(result, value)
    return result


def _new(fill: int | None, t: Statements, shape: Value, dtype: Value = None) -> View:
    return _filled(t, shape_of(t, shape), dtype_of(dtype), None if fill is None else affine(fill))


def _new_like(fill: int | None, t: Statements, a: Value, dtype: Value = None) -> View:
    model = t.array(a)
    return _filled(t, model.shape, dtype_of(dtype, model.dtype), None if fill is None else affine(fill))


for _name, _fill in (("empty", None), ("zeros", 0), ("ones", 1)):
    FUNCTIONS |= {_name: partial(_new, _fill), f"{_name}_like": partial(_new_like, _fill)}
FUNCTIONS["ndarray"] = FUNCTIONS["Array"] = FUNCTIONS["empty"]


@known_as("full")
def full(t: Statements, shape: Value, fill_value: Value, dtype: Value = None) -> View:
    return _filled(t, shape_of(t, shape), dtype_of(dtype, t.array(fill_value).dtype), fill_value)


@known_as("full_like")
def full_like(t: Statements, a: Value, fill_value: Value, dtype: Value = None) -> View:
    return _filled(t, (model := t.array(a)).shape, dtype_of(dtype, model.dtype), fill_value)


@known_as("copy")
def copy(t: Statements, a: Value) -> View:
    return t.copy(t.array(a))


@known_as("astype")
def astype(t: Statements, x: Value, dtype: Value) -> Value:
    return t.mapped(lambda each: t.converted(each, dtype_of(dtype)), x)


def _leaves(value: Value, index: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Value]]:
    if not isinstance(value, tuple) or (index and not value):
        yield index, value
        return
    for position, item in enumerate(value):
        yield from _leaves(item, (*index, position))


@known_as("array")
def array(t: Statements, object: Value, dtype: Value = None) -> Value:
    if isinstance(object, List):
        columns = t.columns_of(object)
        result = stack(t, tuple(columns), affine(1)) if object.has_tuples else columns[0]
        return t.copy(result, dtype_of(dtype, result.dtype))
    if not isinstance(object, tuple):
        return t.copy(source := t.array(object), dtype_of(dtype, source.dtype))
    leaves = {index: t.array(each) for index, each in _leaves(object)}
    outer = tuple(max(positions) + 1 for positions in zip(*leaves, strict=True)) or (0,)
    kind = dtypes.promoted(*(each.dtype for each in leaves.values())) if leaves else float
    inner = next(iter(leaves.values())).shape if leaves else ()
    if len(leaves) != int(t.product(map(affine, outer)).constant):
        raise ValueError("the nested sequences have different lengths")
    result = t.allocate((*map(affine, outer), *inner), dtype_of(dtype, kind))
    for index, item in leaves.items():
        if len(item.shape) != len(inner):
            raise ValueError("the nested sequences have different depths")
        for pair in zip(inner, item.shape, strict=True):
            t.require_equal(*pair, "the nested sequences have different lengths, {} and {}")
        t.assign_subscript(result, tuple(map(affine, index)), item if item.shape else t.at(item, ()))
    return result


@known_as("asarray")
def asarray(t: Statements, a: Value, dtype: Value = None) -> Value:
    return a if isinstance(a, ARRAYS) and dtype_of(dtype, a.dtype) == a.dtype else array(t, a, dtype)


@known_as("arange")
def arange(t: Statements, start: Value, stop: Value = None, step: Value = None, dtype: Value = None) -> Lazy:
    bounds = [ZERO, start] if stop is None else [start, stop]
    bounds.append(ONE if step is None else step)
    if all(t.number(each).dtype.kind in "iu" for each in bounds):
        items = t.call("builtins.range", *bounds)
        return formula(t, (t.moderate(items.count),), dtype_of(dtype, INT64), items.item)
    if dtype_of(dtype).kind not in "fc":
        t.decline("`arange` of integers from floats")
    first, last, stride = (t.number(t.converted(each, dtype_of(None))) for each in bounds)
    steps = t.exactly("ceil", t.exactly("divide", t.exactly("subtract", last, first), stride))
    t.check(t.exactly("isfinite", steps), ValueError, "arange: cannot compute length")
    count = t.moderate(t.extreme(t.integer(t.cast(steps, INT64)), ZERO, is_larger=True))
    return formula(t, (count,), dtype_of(dtype), partial(_along, t, first, stride))


def _along(t: Statements, first: Operand, stride: Operand, k: Affine) -> Operand:
    return t.exactly("add", first, t.exactly("multiply", t.cast(k, first.dtype), stride))


@known_as("linspace")
def linspace(t: Statements, start: Value, stop: Value, num: Value = None, *, dtype: Value = None) -> Lazy:
    count, real = extent_of(t, affine(50) if num is None else num), dtype_of(None)
    if not all(isinstance(each, NUMBERS) and t.number(each).dtype.kind != "c" for each in (start, stop)):
        t.decline("`linspace` of anything but real numbers")
    if dtype_of(dtype).kind not in "fc":
        t.decline("`linspace` of integers")
    first, last = (t.number(t.converted(each, real)) for each in (start, stop))
    gaps = t.extreme(count - 1, ONE, is_larger=True)
    stride = t.exactly("divide", t.exactly("subtract", last, first), t.cast(gaps, real))
    return formula(
        t, (count,), dtype_of(dtype), lambda k: t.select(t.compare("equal", k, gaps), last, _along(t, first, stride, k))
    )


@known_as("eye")
def eye(t: Statements, N: Value, M: Value = None, k: Value = ZERO, dtype: Value = None) -> Lazy:
    shape, shift = shape_of(t, (N, N if M is None else M)), t.integer(k)
    return formula(t, shape, dtype_of(dtype), lambda i, j: t.compare("equal", j - i, shift))


@known_as("identity")
def identity(t: Statements, n: Value, dtype: Value = None) -> Lazy:
    return eye(t, n, dtype=dtype)


def _triangle(comparison: str, t: Statements, m: Value, k: Value = ZERO) -> Lazy:
    matrix, shift = t.array(m), t.integer(k)
    if len(matrix.shape) < 2:
        t.decline("a triangle of a vector")

    def at(*index: Affine) -> Operand:
        is_kept = t.compare(comparison, index[-1] - index[-2], shift)
        return t.select(is_kept, t.at(matrix, index), constant(0, matrix.dtype))

    return formula(t, matrix.shape, matrix.dtype, at)


FUNCTIONS |= {"triu": partial(_triangle, "greater_equal"), "tril": partial(_triangle, "less_equal")}


@known_as("diag")
def diag(t: Statements, v: Value) -> Lazy:
    source = t.view(v)
    if len(source.shape) == 2:
        return formula(t, (t.extreme(*source.shape, is_larger=False),), source.dtype, lambda k: t.at(source, (k, k)))
    zero = constant(0, source.dtype)
    return formula(
        t, source.shape * 2, source.dtype, lambda i, j: t.select(t.compare("equal", i, j), t.at(source, (i,)), zero)
    )


def _parts(t: Statements, arrays: Value) -> list[Array]:
    if not isinstance(arrays, tuple) or not arrays:
        t.decline("joining anything but a tuple of arrays")
    return list(map(t.array, arrays))


@known_as("concatenate")
def concatenate(t: Statements, arrays: Value, axis: Value = ZERO) -> View:
    parts = _parts(t, arrays)
    if axis is None:
        parts, axis = [t.call("as_vector", each) for each in parts], ZERO
    first = parts[0].shape
    (along,) = axes_of(t, axis, len(first))
    for each in parts:
        if len(each.shape) != len(first):
            raise ValueError("all the input arrays must have the same number of dimensions")
        for k in (k for k in range(len(first)) if k != along):
            t.require_equal(first[k], each.shape[k], f"the arrays' lengths along axis {k} differ: {{}} and {{}}")
    shape = (*first[:along], t.moderate(sum((each.shape[along] for each in parts), ZERO)), *first[along + 1 :])
    result, start = t.allocate(shape, dtypes.promoted(*(each.dtype for each in parts))), ZERO
    for part in parts:
        with t.each(part.shape) as index:
            t.put(result, (*index[:along], start + index[along], *index[along + 1 :]), t.at(part, index))
        start += part.shape[along]
    return result


@known_as("stack")
def stack(t: Statements, arrays: Value, axis: Value = ZERO) -> View:
    return concatenate(t, tuple(t.call("expand_dims", each, axis) for each in _parts(t, arrays)), axis)


def _at_least(t: Statements, order: list[Any], arrays: Value) -> tuple[Array, ...]:
    """With new axes as `order` has them, for those that have too few."""
    parts = _parts(t, arrays)
    return tuple(
        each if len(each.shape) >= len(order) else t.rearranged(each, order if each.shape else [None] * len(order))
        for each in parts
    )


@known_as("hstack")
def hstack(t: Statements, tup: Value) -> View:
    parts = _at_least(t, [0], tup)
    return concatenate(t, parts, affine(int(len(parts[0].shape) > 1)))


@known_as("vstack")
def vstack(t: Statements, tup: Value) -> View:
    return concatenate(t, _at_least(t, [None, 0], tup))


@known_as("column_stack")
def column_stack(t: Statements, tup: Value) -> View:
    return concatenate(t, _at_least(t, [0, None], tup), ONE)


@known_as("append")
def append(t: Statements, arr: Value, values: Value, axis: Value = None) -> View:
    return concatenate(t, (arr, values), axis)


@known_as("fill")
def fill(t: Statements, a: Value, value: Value) -> None:
    t.assign(t.view(a), value)


@known_as("fill_diagonal")
def fill_diagonal(t: Statements, a: Value, val: Value) -> None:
    matrix = t.view(a)
    if len(matrix.shape) != 2 or not isinstance(val, NUMBERS):
        t.decline("this `fill_diagonal`")
    with t.each((t.extreme(matrix.shape[0], matrix.shape[1], is_larger=False),)) as (k,):
        t.put(matrix, (k, k), val)
