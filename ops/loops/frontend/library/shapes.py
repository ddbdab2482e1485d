"""Views, and NumPy's functions that only move elements."""

from functools import reduce

from clarray.ops.loops.frontend.library.creation import formula
from clarray.ops.loops.frontend.library.table import axes_of, extent_of, known_as
from clarray.ops.loops.frontend.statements import Statements
from clarray.ops.loops.frontend.values import NUMBERS, Array, Selection, Value, View
from clarray.ops.loops.operands import ONE, TRUE, ZERO, Affine, Operand, affine
from clarray.ops.loops.tree import Base, Extents


@known_as("shape")
def shape(t: Statements, a: Value) -> Value:
    return (size(t, a),) if isinstance(a, Selection) else tuple(map(t.pythons, t.array(a).shape))


@known_as("size")
def size(t: Statements, a: Value) -> Value:
    return t.call("count_nonzero", a.mask) if isinstance(a, Selection) else t.pythons(t.size(t.array(a).shape))


@known_as("ndim")
def ndim(t: Statements, a: Value) -> Value:
    return t.literal(len(t.array(a).shape))


@known_as("transpose")
def transpose(t: Statements, a: Value, axes: Value = None, *more: Value) -> Array:
    array = t.array(a)
    rank = len(array.shape)
    order = range(rank)[::-1] if axes is None else axes_of(t, (axes, *more) if more else axes, rank)
    if len(order) != rank:
        raise ValueError("axes don't match array")
    return t.rearranged(array, order)


@known_as("swapaxes")
def swapaxes(t: Statements, a: Value, axis1: Value, axis2: Value) -> Array:
    order = list(range(len((array := t.array(a)).shape)))
    (i,), (j,) = (axes_of(t, each, len(order)) for each in (axis1, axis2))
    order[i], order[j] = j, i
    return t.rearranged(array, order)


@known_as("expand_dims")
def expand_dims(t: Statements, a: Value, axis: Value) -> Array:
    order: list[int | None] = list(range(len((array := t.array(a)).shape)))
    order.insert(axes_of(t, axis, len(order) + 1)[0], None)
    return t.rearranged(array, order)


@known_as("flip")
def flip(t: Statements, m: Value, axis: Value = None) -> Value:
    view = t.view(m)
    axes = axes_of(t, axis, len(view.shape))
    return t.subscript(
        view, tuple(slice(None, None, affine(-1) if k in axes else None) for k in range(len(view.shape)))
    )


def _is_dense(t: Statements, view: View) -> Operand:
    """Whether it lies in C order."""
    result: Operand = TRUE
    for extent, stride, wanted in zip(view.shape, t.placement(view)[1], t.c_strides(view.shape), strict=True):
        result = t.both(result, t.either(t.compare("equal", stride, wanted), t.compare("less_equal", extent, ONE)))
    return result


def _laid_out(t: Statements, view: View, new: Extents) -> View:
    base = view.base
    return View.of(Base(base.memory, t.placement(view)[0], new, t.c_strides(new), base.is_writeable, name=base.name))


def _reshaped(t: Statements, array: Array, new: Extents) -> Value:
    """A view where the elements lie in order, and else a copy."""
    old = [axis for axis, extent in enumerate(array.shape) if extent != ONE]
    wanted = [extent for extent in new if extent != ONE]
    if len(old) == len(wanted) and all(
        t.are_equal(array.shape[k], extent) for k, extent in zip(old, wanted, strict=True)
    ):
        axes = iter(old)
        return t.rearranged(array, [None if extent == ONE else next(axes) for extent in new])
    view = t.view(array)
    is_dense = TRUE if t.prover.assumes(test := _is_dense(t, view)) else test

    def copied() -> View:
        t.freeze(copy := t.copy(view), "a write to what `reshape` has had to copy")  # NumPy might not have had to
        return _laid_out(t, copy, new)

    return t.either_of(is_dense, lambda: _laid_out(t, view, new), copied)


@known_as("reshape")
def reshape(t: Statements, a: Value, shape: Value, *more: Value) -> Value:
    array = t.array(a)
    given = [t.integer(each) for each in (shape if isinstance(shape, tuple) else (shape, *more))]
    total, stated = t.size(array.shape), [each for each in given if each != affine(-1)]
    for extent in stated:
        t.require(extent, ValueError, "a length of {} is not allowed here: write -1 as a constant", extent)
    known_size = t.product([t.moderate(each) for each in stated])
    if len(stated) < len(given):
        t.require(known_size - 1, ValueError, "cannot work out a length of -1 beside one of 0")
    new = tuple(t.quotient(total, known_size) if each == affine(-1) else t.moderate(each) for each in given)
    t.require_equal(total, t.checked_size(new), "cannot reshape an array of size {} into one of size {}")
    return _reshaped(t, array, new)


@known_as("as_vector")
def as_vector(t: Statements, a: Value) -> Value:
    """For the library, to which it is all one whether this copies."""
    return _reshaped(t, array := t.array(a), (t.size(array.shape),))


@known_as("ravel")
def ravel(t: Statements, a: Value) -> Value:
    """Unlike `reshape`, it copies elements that are evenly spaced."""
    if not isinstance(a, View):
        return as_vector(t, a)
    dense = ascontiguousarray(t, a)
    return dense if len(a.shape) == 1 else _laid_out(t, dense, (t.size(a.shape),))


@known_as("flatten")
def flatten(t: Statements, a: Value) -> Value:
    return as_vector(t, t.copy(t.array(a)))


@known_as("ascontiguousarray")
def ascontiguousarray(t: Statements, a: Value) -> Value:
    view = t.view(a)
    is_dense = TRUE if t.prover.assumes(test := _is_dense(t, view)) else test
    return t.either_of(is_dense, lambda: view, lambda: t.copy(view))


@known_as("diff")
def diff(t: Statements, a: Value) -> Value:
    view = t.view(a)
    later, earlier = (t.subscript(view, (..., part)) for part in (slice(ONE, None), slice(None, affine(-1))))
    return t.elementwise("not_equal" if view.dtype.kind == "b" else "subtract", later, earlier)


@known_as("roll")
def roll(t: Statements, a: Value, shift: Value, axis: Value = None) -> Value:
    view = t.view(a)
    if axis is None and len(view.shape) != 1:
        return reshape(t, roll(t, as_vector(t, view), shift), view.shape)
    (along,) = axes_of(t, axis, len(view.shape))
    extent = view.shape[along]
    back = t.integer(t.exactly("remainder", t.integer(shift), t.extreme(extent, ONE, is_larger=True)))

    def at(*index: Affine) -> Value:
        moved = t.fitted(index[along] - back)
        return t.at(
            view,
            (
                *index[:along],
                t.choose(t.compare("less", moved, ZERO), t.fitted(moved + extent), moved),
                *index[along + 1 :],
            ),
        )

    return formula(t, view.shape, view.dtype, at)


@known_as("repeat")
def repeat(t: Statements, a: Value, repeats: Value, axis: Value = None) -> Value:
    if not isinstance(repeats, NUMBERS):
        t.decline("`repeat` with an array of counts")
    view, count = t.view(as_vector(t, a) if axis is None else a), extent_of(t, repeats)
    (along,) = axes_of(t, axis, len(view.shape))
    length = t.moderate(t.checked_size((view.shape[along], count)))

    def at(*index: Affine) -> Value:
        return t.at(view, (*index[:along], t.quotient(index[along], count), *index[along + 1 :]))

    return formula(t, (*view.shape[:along], length, *view.shape[along + 1 :]), view.dtype, at)


@known_as("take")
def take(t: Statements, a: Value, indices: Value) -> Value:
    positions = t.mapped(lambda k: t.integer(k) if t.number(k).dtype.kind == "b" else k, indices)  # no mask
    return t.subscript(as_vector(t, a), positions)


@known_as("item")
def item(t: Statements, a: Value) -> Value:
    array = t.array(a)
    t.require_equal(reduce(t.times, array.shape, ONE), ONE, "can only convert an array of size 1, not {}, to a number")
    return t.pythons(t.at(array, (ZERO,) * len(array.shape)))
