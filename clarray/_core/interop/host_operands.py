"""Calls that are left to NumPy because a copy of an operand on the device would lose something.

That may be a view's tie to its array, a byte order, labels, a mask, or units.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from clarray._core.interop import labelled
from clarray._core.interop.host import left_to_numpy, reason_of, to_host
from clarray._core.support.namespace import unguarded
from clarray._core.values.handle import Handle

# Their results show the memory of their first argument, or of each argument.
_VIEWS = frozenset((
    "array_split", "as_strided", "broadcast_to", "diagonal", "dsplit", "expand_dims", "flip", "fliplr", "flipud",
    "hsplit", "imag", "matrix_transpose", "moveaxis", "ravel", "real", "real_if_close", "reshape", "rollaxis", "rot90",
    "sliding_window_view", "split", "squeeze", "swapaxes", "transpose", "trim_zeros", "unstack", "vsplit",
))  # fmt: skip
_VIEWS_OF_EACH = frozenset(("atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays"))
JOINS = frozenset(("block", "column_stack", "concatenate", "dstack", "hstack", "multi_dot", "stack", "vstack"))
# These make a plain array of any subclass.
_CONVERSIONS = frozenset(("array", "asarray", "ascontiguousarray", "asfortranarray", "copy"))
_TAKE_BARE_VALUES = _CONVERSIONS | {"copyto", "full", "ndim", "shape", "size"}
# Their results have an argument's type, byte order included. Arithmetic gives the native order.
_KEEP_BYTE_ORDER = _CONVERSIONS | {
    "asanyarray", "asarray_chkfinite", "block", "choose", "compress", "delete", "diag", "diagflat", "extract",
    "fftshift", "full", "ifftshift", "insert", "ix_", "meshgrid", "nan_to_num", "pad", "partition", "repeat", "require",
    "resize", "roll", "round", "setdiff1d", "sort", "take", "take_along_axis", "tile", "unique", "unique_all",
    "unique_counts", "unique_inverse", "unique_values",
}  # fmt: skip


def usual_types(name: str) -> frozenset[type]:
    """The types of argument for which `numpys_result` need not be asked."""
    usual = {unguarded.Array, int, float, complex, bool, str, type, type(None), np.float32, np.float64, np.int64}
    if name not in JOINS:
        usual |= {list, tuple}
    if name not in (*_VIEWS, *_VIEWS_OF_EACH, *_KEEP_BYTE_ORDER, "einsum"):
        usual.add(np.ndarray)
    return frozenset(usual)


def numpys_result(
    ours: Callable[..., Any], theirs: Any, title: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """NumPy's result, if a copy of an argument on the device would lose something, and else `NotImplemented`."""
    name = ours.__name__
    if (views := numpys_views(ours, theirs, args, kwargs)) is not NotImplemented:
        return views
    first = _first_argument(ours, args, kwargs)
    if name in labelled.FUNCTIONS and labelled.is_labelled(first):
        return labelled.left_to_owner(theirs, title, args, kwargs)
    operands = _leaves(first) if name in JOINS else [first, *args[1:]]
    if name not in _TAKE_BARE_VALUES and (owner := next(filter(labelled.has_own_rules, operands), None)) is not None:
        return left_to_numpy(theirs, title, args, kwargs, labelled.reason_of(owner))
    if name == "nan_to_num" and _is_numpys(first) and not _argument(ours, "copy", args, kwargs):
        return left_to_numpy(theirs, title, args, kwargs, "was to change a NumPy array in place")
    if name in _KEEP_BYTE_ORDER:
        for each in operands:
            if _is_numpys(each) and not each.dtype.isnative and _argument(ours, "dtype", args, kwargs) is None:
                return left_to_numpy(theirs, title, args, kwargs, reason_of(each.dtype))
    return NotImplemented


def _leaves(value: Any) -> list[Any]:
    """The arrays in nested lists. A list of numbers, which may be long, is not searched."""
    if not isinstance(value, list | tuple) or {int, float}.issuperset(map(type, value)):
        return [value]
    return [leaf for item in value for leaf in _leaves(item)]


def numpys_views(ours: Callable[..., Any], theirs: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """NumPy's views of NumPy's arrays, through which writes arrive. For any other call, `NotImplemented`."""
    name = ours.__name__
    if name in _VIEWS_OF_EACH or (name == "meshgrid" and not kwargs.get("copy", True)):
        return _views_of_each(ours, theirs, args, kwargs)
    if name == "einsum" and len(args) <= 3 and sum(map(_is_numpys, args)) == 1:
        return _view_by_einsum(args, kwargs)
    if (name in _VIEWS or name == "diag") and _is_numpys(first := _first_argument(ours, args, kwargs)):
        return theirs(*to_host(args), **to_host(kwargs)) if name != "diag" or first.ndim == 2 else NotImplemented
    return NotImplemented


def _is_numpys(value: object) -> bool:
    return isinstance(value, np.ndarray)


def _first_argument(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return args[0] if args else kwargs.get(next(iter(inspect.signature(function).parameters), ""))


def _argument(function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.arguments.get(name)


def _views_of_each(ours: Callable[..., Any], theirs: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not any(map(_is_numpys, args)):
        return NotImplemented
    if not any(isinstance(each, Handle) for each in args):
        return theirs(*args, **kwargs)
    # Each library needs only the shapes of the other's arrays.
    on_host = theirs(*(each if _is_numpys(each) else np.broadcast_to(0, np.shape(each)) for each in args), **kwargs)
    on_device = ours(*(unguarded.zeros(each.shape) if _is_numpys(each) else each for each in args), **kwargs)
    return tuple(on_host[index] if _is_numpys(each) else on_device[index] for index, each in enumerate(args))


def _view_by_einsum(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """With one operand and nothing to sum, as in "ii->i", the result is a view."""
    is_text = isinstance(args[0], str)
    if kwargs.keys() - {"optimize"} or not _is_numpys(args[is_text]) or (is_text and len(args) > 2):
        return NotImplemented
    if is_text:
        given, *kept = args[0].replace(" ", "").replace("...", "").split("->")
    else:
        given, *kept = ([label for label in each if label is not ...] for each in args[1:] or ((),))
    sums_nothing = set(given) == set(kept[0]) if kept else len(set(given)) == len(given)
    return np.einsum(*args) if sums_nothing else NotImplemented
