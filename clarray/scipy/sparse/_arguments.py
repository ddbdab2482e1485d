"""SciPy's checks of arguments, and the way out to SciPy for a call that the device cannot serve."""

import functools
import operator
import sys
from collections.abc import Callable, Container
from typing import Any, TypeVar, cast

import numpy as np
import scipy.sparse

from clarray._core.array import Array
from clarray._core.support.tracebacks import BAD_INPUT, shorten
from clarray.ops.ir.dtypes import FLOAT16, DType, Shape, UnsupportedTypeError
from clarray.scipy._fallbacks import run_in_scipy

Function = TypeVar("Function", bound=Callable[..., Any])


class LeftToSciPy(NotImplementedError):
    """The call starts again in SciPy, as a fallback. Nothing has been changed yet."""


def or_else(fall_back: Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]) -> Callable[[Function], Function]:
    """A decorator. If the function leaves a call to SciPy, `fall_back` gets the function and the arguments."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(*args, **kwargs)
            except (LeftToSciPy, UnsupportedTypeError):
                pass
            except BAD_INPUT as error:
                shorten(error)
                raise
            return fall_back(function, args, kwargs)

        return cast(Function, guarded)

    return decorate


def public(module_name: str) -> Callable[[Function], Function]:
    """For a function that has a namesake in this module of SciPy's."""

    def fall_back(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = function.__name__
        return run_in_scipy(getattr(sys.modules[module_name], name), f"{module_name}.{name}", args, kwargs)

    def decorate(function: Function) -> Function:
        function.__module__ = f"clarray.{module_name}"
        return or_else(fall_back)(function)

    return decorate


def is_scalar(value: Any) -> bool:
    return value.ndim == 0 if isinstance(value, Array | np.ndarray) else np.isscalar(value)


def is_integer(value: Any) -> bool:
    return value.dtype.kind in "iu" and not value.ndim if isinstance(value, Array | np.ndarray) else _is_index(value)


def _is_index(value: Any) -> bool:
    return hasattr(value, "__index__") and not isinstance(value, np.bool_)


def checked_shape(shape: Any, ranks: Container[int] = (2,)) -> Shape:
    extents = (operator.index(shape),) if is_integer(shape) else tuple(map(operator.index, shape))
    if len(extents) not in ranks:
        raise ValueError(f"shape must have length in {ranks}. Got new_shape={extents}")
    if min(extents) < 0:
        raise ValueError("'shape' elements cannot be negative")
    return extents


def check_dtype(dtype: DType) -> None:
    if dtype == FLOAT16 or dtype.kind not in "biufc":
        raise ValueError(f"scipy.sparse does not support dtype {dtype}.")


def checked_axis(axis: Any, ndim: int) -> int | None:
    """One axis, or None for all. Other sets of axes are left to SciPy."""
    if axis is None:
        return None
    axes = axis if isinstance(axis, tuple) else (axis,)
    if not axes:
        raise ValueError("sparse does not accept 0D axis (). Either use toarray (for dense) or copy (for sparse).")
    if not all(map(is_integer, axes)):
        raise TypeError(f"axis must be an integer/tuple of ints, not {type(axis)}")
    if not all(-ndim <= each < ndim for each in axes):
        raise ValueError("axis out of range for ndim")
    if len({int(each) % ndim for each in axes}) < len(axes):
        raise ValueError("duplicate value in axis")
    if len(axes) < ndim != 2:
        raise LeftToSciPy
    return None if len(axes) == ndim else int(axes[0]) % ndim


def is_scipys(value: Any) -> bool:
    return bool(scipy.sparse.issparse(value))
