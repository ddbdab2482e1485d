"""Where a user's call enters clarray, and is handed to NumPy if only NumPy can give NumPy's answer.

No function looks for strings, dates or records: the conversion of its arguments raises `UnsupportedTypeError`, and
the call starts again in NumPy. Calls among clarray's own functions pass through, since they need clarray's arrays.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

import clarray
from clarray._core import labelled
from clarray._core.device import is_internal, made
from clarray._core.handle import Handle
from clarray._core.host import left_to_numpy, reason_of, to_host
from clarray.ops.dtypes import UnsupportedTypeError

if TYPE_CHECKING:
    import clarray as unguarded
else:
    unguarded = SimpleNamespace()  # the functions of `clarray` as they were written, for the methods of `Array`

__all__ = ["answer", "guard", "is_called_by_user", "numpys_views", "unguarded"]

# Their results show the memory of their first argument, or of each argument.
_VIEWS = frozenset((
    "array_split", "as_strided", "broadcast_to", "diagonal", "dsplit", "expand_dims", "flip", "fliplr", "flipud",
    "hsplit", "imag", "matrix_transpose", "moveaxis", "ravel", "real", "real_if_close", "reshape", "rollaxis", "rot90",
    "sliding_window_view", "split", "squeeze", "swapaxes", "transpose", "trim_zeros", "unstack", "vsplit",
))  # fmt: skip
_VIEWS_OF_EACH = frozenset(("atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays"))
_JOINS = frozenset(("column_stack", "concatenate", "dstack", "hstack", "multi_dot", "stack", "vstack"))
# These make a plain array of any subclass.
_CONVERSIONS = frozenset(("array", "asarray", "ascontiguousarray", "asfortranarray", "copy"))
_TAKE_BARE_VALUES = _CONVERSIONS | {"copyto", "full", "ndim", "shape", "size"}
# Their results have their first argument's type, byte order included. Those of all others have the native order.
_KEEP_BYTE_ORDER = _CONVERSIONS | {
    "asanyarray", "asarray_chkfinite", "block", "delete", "diag", "diagflat", "fftshift", "ifftshift", "insert",
    "meshgrid", "nan_to_num", "pad", "partition", "repeat", "require", "resize", "roll", "round", "setdiff1d", "sort",
    "take", "take_along_axis", "tile", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values",
}  # fmt: skip
# These read no values, so every kind of array suits them.
_INQUIRIES = frozenset((
    "can_cast", "common_type", "iscomplexobj", "isfortran", "isrealobj", "isscalar", "may_share_memory",
    "min_scalar_type", "result_type", "shares_memory",
))  # fmt: skip
# These consume a file, which a second call could not read again.
_UNGUARDED_MODULES = ("clarray._numpy.files", "clarray._numpy.host_io")


def is_called_by_user() -> bool:
    """Whether the caller was called from outside clarray, perhaps by way of its guard."""
    frame = sys._getframe(2)
    if frame.f_globals is globals() and frame.f_back is not None:
        frame = frame.f_back
    return not is_internal(frame.f_globals.get("__name__"))


def answer(error: UnsupportedTypeError, function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """For the handler of `error`: the result of NumPy's `function`, if it was the user who called."""
    if is_internal(sys._getframe(2).f_globals.get("__name__")):
        raise error
    return left_to_numpy(function, name, args, kwargs, reason_of(error))


def guard(ours: str, theirs: ModuleType) -> None:
    """Replace each function of our module that NumPy's has too, there and where it is defined, which pickles name."""
    namespace = vars(sys.modules[ours])
    guards: dict[FunctionType, Callable[..., Any]] = {}
    for name, function in list(namespace.items()):
        if name.startswith("_") or not isinstance(function, FunctionType) or not is_internal(function.__module__):
            continue
        if theirs is np:
            setattr(unguarded, name, function)
        if function.__name__ not in vars(theirs) or function.__module__ in _UNGUARDED_MODULES or name in _INQUIRIES:
            continue
        if function not in guards:
            guards[function] = _guarded(function, theirs)
            home = sys.modules[function.__module__]
            if getattr(home, function.__name__, None) is function:
                setattr(home, function.__name__, guards[function])
        namespace[name] = guards[function]


def _guarded(function: FunctionType, theirs: ModuleType) -> Callable[..., Any]:
    name = function.__name__
    title = f"{theirs.__name__}.{name}"
    # `creates` asks who called it, which would now be this module. So the guard takes its place.
    creation = getattr(function, "__wrapped__", None) if function.__code__.co_name == "create" else None
    is_usual = frozenset((clarray.Array, int, float, *(() if name in _JOINS else (tuple, list)))).issuperset

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        if not (args and is_usual(map(type, args))) and is_called_by_user():
            result = _for_host_operand(function, getattr(theirs, name), title, args, kwargs)
            if result is not NotImplemented:
                return result
        try:
            if creation is None:
                return function(*args, **kwargs)
            device = kwargs.pop("device", None)
            if device is None and not is_called_by_user():
                return creation(*args, **kwargs)
            return made(creation, args, kwargs, device)
        except UnsupportedTypeError as error:
            kwargs.pop("device", None)
            return answer(error, getattr(theirs, name), title, args, kwargs)

    return guarded


def _for_host_operand(
    ours: FunctionType, theirs: Any, title: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """NumPy's result, if a copy of an argument on the device would lose something, and else `NotImplemented`."""
    name = ours.__name__
    if (views := numpys_views(ours, theirs, args, kwargs)) is not NotImplemented:
        return views
    first = _first_argument(ours, args, kwargs)
    if name in labelled.FUNCTIONS and labelled.is_labelled(first):
        return labelled.left_to_owner(theirs, title, args, kwargs)
    operands = first if name in _JOINS and isinstance(first, list | tuple) else (first, *args[1:])
    if name not in _TAKE_BARE_VALUES and (owner := next(filter(labelled.has_own_rules, operands), None)) is not None:
        return left_to_numpy(theirs, title, args, kwargs, labelled.reason_of(owner))
    if not isinstance(first, np.ndarray):
        return NotImplemented
    if name == "nan_to_num" and not _argument(ours, "copy", args, kwargs):
        return left_to_numpy(theirs, title, args, kwargs, "was to change a NumPy array in place")
    if not first.dtype.isnative and name in _KEEP_BYTE_ORDER and _argument(ours, "dtype", args, kwargs) is None:
        kwargs.pop("device", None)
        return left_to_numpy(theirs, title, args, kwargs, reason_of(first.dtype))
    return NotImplemented


def numpys_views(ours: FunctionType, theirs: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """NumPy's views of NumPy's arrays, through which writes arrive. For any other call, `NotImplemented`."""
    name = ours.__name__
    if name in _VIEWS_OF_EACH:
        return _views_of_each(ours, theirs, args, kwargs)
    if name == "einsum" and len(args) == 2 and _is_numpys(args[1]):
        return _view_by_einsum(args, kwargs)
    if (name in _VIEWS or name == "diag") and _is_numpys(first := _first_argument(ours, args, kwargs)):
        return theirs(*to_host(args), **to_host(kwargs)) if name != "diag" or first.ndim == 2 else NotImplemented
    return NotImplemented


def _is_numpys(value: object) -> bool:
    return isinstance(value, np.ndarray)


def _first_argument(function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return args[0] if args else kwargs.get(next(iter(inspect.signature(function).parameters), ""))


def _argument(function: FunctionType, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.arguments.get(name)


def _views_of_each(ours: FunctionType, theirs: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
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
    if kwargs or not isinstance(args[0], str):
        return NotImplemented
    given, arrow, kept = args[0].replace(" ", "").replace("...", "").partition("->")
    sums_nothing = set(given) == set(kept) if arrow else len(set(given)) == len(given)
    return np.einsum(*args) if sums_nothing else NotImplemented
