"""Padding. Kernels look up a narrow border. Others are views or small expressions, joined to the array in one pass."""

from collections.abc import Callable
from math import prod
from typing import Any, get_args

import numpy as np

from clarray._core.array import Array
from clarray._core.support import precision
from clarray._core.values.operands import ArrayLike
from clarray._numpy import quantiles, reductions
from clarray._numpy.creation import asarray, full, linspace
from clarray._numpy.elementwise import round
from clarray._numpy.joining import along, concatenate
from clarray._numpy.rearranging import tile
from clarray._numpy.views import broadcast_to, flip, moveaxis, ndim
from clarray.ops.ir.dtypes import Shape
from clarray.ops.library import assembly
from clarray.ops.library.assembly import Pad

__all__ = ["pad"]

_STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": reductions.max,
    "minimum": reductions.min,
    "mean": reductions.mean,
    "median": quantiles.median,
}
_KEYWORD = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    "reflect": "reflect_type",
    "symmetric": "reflect_type",
    **dict.fromkeys(_STATISTICS, "stat_length"),
    **dict.fromkeys(("edge", "wrap", "empty"), ""),
}
_LOOKED_UP: dict[str, assembly.Border] = {"empty": "constant", **{mode: mode for mode in get_args(assembly.Border)}}

_CHEAPER_TO_FILL = 1 << 20  # elements, below which a launch for each side costs more than filling everything

Pair = tuple[Any, Any]
Pieces = list[tuple[assembly.Corner, Array]]
# What lies before an array along an axis, given a width and the mode's option. The far side is its mirror image.
Border = Callable[[Array, int, int, Any], Array]


def _pairs(given: Any, rank: int) -> list[Pair]:
    """A value for each side of each axis."""
    values: Any = given if isinstance(given, Array) else np.array(given)
    if values.shape == (2, 1) or values.size > 2:
        values = broadcast_to(values, (rank, 2)) if isinstance(given, Array) else np.broadcast_to(values, (rank, 2))
        return [(first, second) for first, second in (values if isinstance(given, Array) else values.tolist())]
    flat = values.ravel()
    return [(flat[0], flat[-1])] * rank


def _widths(pad_width: Any, rank: int) -> list[Pair]:
    if isinstance(pad_width, dict):
        per_axis = [(0, 0)] * rank
        for axis, width in pad_width.items():
            per_axis[axis] = _pairs(width, 1)[0]
        pad_width = per_axis
    if (given := np.asarray(pad_width)).dtype.kind not in "iu":
        raise TypeError("`pad_width` must be of integral type.")
    if (given < 0).any():
        raise ValueError("index can't contain negative values")
    return [(int(before), int(after)) for before, after in _pairs(given, rank)]


def _stretched(layer: ArrayLike, a: Array, axis: int, width: int) -> Array:
    return broadcast_to(asarray(layer, a.dtype), (*a.shape[:axis], width, *a.shape[axis + 1 :]))


def _last(period: Array, axis: int, width: int) -> Array:
    """The end of an endless repetition of `period`."""
    length = period.shape[axis]
    if width > length:
        period = tile(period, [-(-width // length) if each == axis else 1 for each in range(period.ndim)])
    return along(period, axis, period.shape[axis] - width)


def _mirrored(a: Array, axis: int, width: int, is_odd: bool, skipped: int) -> Array:
    """`skipped` is 1 if the mirror stands on the edge, and 0 if it stands beside it."""
    length, edge = a.shape[axis], along(a, axis, 0, 1)
    if length == 1:
        return _stretched(edge, a, axis, width)
    if not is_odd and width > length - skipped:
        there, back = along(a, axis, 0, length - skipped), along(a, axis, -1, skipped - 1 - length, -1)
        return _last(concatenate((there, back), axis), axis, width)
    image = flip(along(a, axis, skipped, skipped + width), axis)
    image = asarray(2 * edge - image, a.dtype) if is_odd else image
    if (missing := width - image.shape[axis]) == 0:
        return image
    return concatenate((_mirrored(concatenate((image, a), axis), axis, missing, is_odd, skipped), image), axis)


def _ramp(a: Array, axis: int, width: int, end: Any) -> Array:
    return linspace(end, along(a, axis, 0, 1).squeeze(axis), width, False, dtype=a.dtype, axis=axis)  # type: ignore[no-any-return]


def _statistic(function: Callable[..., Array]) -> Border:
    def border(a: Array, axis: int, width: int, length: Any) -> Array:
        if length is not None and (length := np.round(length)) < 0:
            raise ValueError("index can't contain negative values")
        part = along(a, axis, 0, None if length is None else int(length))
        with precision.double_if(a.dtype.kind in "iu"):
            value = function(part, axis, keepdims=True)
        return _stretched(round(value) if a.dtype.kind in "iu" else value, a, axis, width)

    return border


_BORDERS: dict[str, Border] = {
    "edge": lambda a, axis, width, _: _stretched(along(a, axis, 0, 1), a, axis, width),
    "wrap": lambda a, axis, width, _: _last(a, axis, width),
    "reflect": lambda a, axis, width, kind: _mirrored(a, axis, width, kind == "odd", 1),
    "symmetric": lambda a, axis, width, kind: _mirrored(a, axis, width, kind == "odd", 0),
    "linear_ramp": _ramp,
    **{mode: _statistic(function) for mode, function in _STATISTICS.items()},
}


def _bordered(a: Array, widths: list[Pair], border: Border, options: list[Pair]) -> Pieces:
    """When an axis has its turn, each piece so far spans it, so that its borders follow from it alone."""
    pieces = [((0,) * a.ndim, a)]
    for axis, ((before, after), (first, last)) in enumerate(zip(widths, options, strict=True)):
        earlier, pieces = pieces, []
        for corner, piece in earlier:
            parts = {before: piece}
            if before:
                parts[0] = border(piece, axis, before, first)
            if after:
                parts[before + a.shape[axis]] = flip(border(flip(piece, axis), axis, after, last), axis)
            pieces += [((*corner[:axis], start, *corner[axis + 1 :]), part) for start, part in parts.items()]
    return pieces


def _framed(a: Array, widths: list[Pair], shape: Shape, values: list[Pair]) -> Pieces:
    """A constant slab on each side. Those of later axes cover the corners."""
    inner = tuple(before for before, _ in widths)
    pieces = [(inner, a)]
    for axis, ((before, after), (first, last)) in enumerate(zip(widths, values, strict=True)):
        for start, width, value in ((0, before, first), (shape[axis] - after, after, last)):
            slab = full((*shape[:axis], width, *a.shape[axis + 1 :]), value, a.dtype)
            pieces.append(((*(0,) * axis, start, *inner[axis + 1 :]), slab))
    return pieces


def _by_function(a: Array, widths: list[Pair], function: Callable[..., Any], options: dict[str, Any]) -> Array:
    padded = pad(a, widths)
    for axis, pair in enumerate(widths):
        lines = moveaxis(padded, axis, -1)
        for index in np.ndindex(lines.shape[:-1]):
            function(lines[index], pair, axis, options)
    return padded


def pad(array: ArrayLike, pad_width: Any, mode: str | Callable[..., Any] = "constant", **kwargs: Any) -> Array:
    """A copy with a border of `pad_width` elements, which `mode` says how to fill.

    The mode "empty" gives zeros. A function as `mode` is called for one line at a time, which is slow.
    """
    a = asarray(array)
    widths = _widths(pad_width, a.ndim)
    if callable(mode):
        return _by_function(a, widths, mode, kwargs)
    if mode not in _KEYWORD:
        raise ValueError(f"mode {mode!r} is not supported")
    if unknown := set(kwargs) - {_KEYWORD[mode]}:
        raise ValueError(f"unsupported keyword arguments for mode {mode!r}: {unknown}")
    if not a.size and mode not in ("constant", "empty"):
        if empty_axes := [axis for axis, pair in enumerate(widths) if any(pair) and not a.shape[axis]]:
            raise ValueError(f"can't extend empty axis {empty_axes[0]} using modes other than 'constant' or 'empty'")
        return pad(a, widths)
    option = kwargs.get(_KEYWORD[mode], None if mode in _STATISTICS else 0)
    is_plain = kwargs.get("reflect_type") == "even" or (type(option) in (int, float) and repr(option) in ("0", "0.0"))
    if is_plain and mode in _LOOKED_UP and (node := assembly.padded(a._read(), Pad(tuple(widths), _LOOKED_UP[mode]))):
        return Array(node)._as_true_array()
    options = _pairs(option, a.ndim)
    shape = tuple(extent + sum(pair) for extent, pair in zip(a.shape, widths, strict=True))
    if mode not in ("constant", "empty"):
        pieces = _bordered(a, widths, _BORDERS[mode], options)
    elif not ndim(option) and prod(shape) <= _CHEAPER_TO_FILL:
        padded = full(shape, option, a.dtype)
        padded[tuple(slice(start, start + extent) for (start, _), extent in zip(widths, a.shape, strict=True))] = a
        return padded
    else:
        pieces = _framed(a, widths, shape, options)
    return Array(assembly.assemble(shape, a.dtype, ((at, piece._read()) for at, piece in pieces)))._as_true_array()
